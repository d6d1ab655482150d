-- A file past each limit, as {name, what the error says, a function that makes it, the function that loads it}.
-- Making one gives its start, and for a file that goes on with zeros, its size and its end.
local pieces = require "spec.io.pieces"
local wick = require "wick"

local integer, legacy_of, zip_of, field = pieces.integer, pieces.legacy_of, pieces.zip_of, pieces.field
local BYTES, LARGE = "past the limit of 100000000", 130000000
local GGUF_ARRAY, GGUF_STRING, GGUF_INT64 = integer(9, 4), integer(8, 4), integer(11, 4)

local function gguf_array(keys, items)
  return pieces.gguf_start(0, keys) .. pieces.gguf_text("key") .. GGUF_ARRAY .. items
end

local function long_key(bytes)
  return "X" .. integer(bytes, 4) .. ("k"):rep(bytes)
end

local function nested_graphs(depth)
  return depth == 0 and "" or field(1, field(5, field(6, nested_graphs(depth - 1))))
end

local function png_of(width, height)
  return "\137PNG\r\n\26\n\0\0\0\13IHDR" .. integer(width, 4):reverse() .. integer(height, 4):reverse()
end

-- stylua: ignore
return {
  { "a safetensors header", BYTES, function() return integer(100000001, 8) .. "{", LARGE end },
  { "nesting in JSON", "128 deep", function() return integer(9999, 8) .. '{"x":{"y":' .. ("["):rep(9999) end },
  { "a pickle's bytes", BYTES, function() return legacy_of("X" .. integer(100000001, 4)), LARGE end },
  { "a pickle's instructions", "10000000 instructions", function() return legacy_of(("]"):rep(1e7)) end },
  { "an archived pickle's instructions", "10000000 instructions", function()
    return zip_of("data.pkl", ("K\1"):rep(1e7) .. ".")
  end },
  { "a compressed pickle's size", "10000000 bytes", function() return zip_of("data.pkl", ("x"):rep(2e5), 1e7 + 1) end },
  { "a compressed pickle's ratio", "64 times", function() return zip_of("data.pkl", ("x"):rep(2000), 2e5) end },
  { "deflate's ratio", "claims more bytes", function() return zip_of("x.npy", "x", 1033) end },
  { "joined names", BYTES, function()
    return legacy_of(long_key(6e5) .. "K\1" .. ("q\0h\0\134"):rep(60) .. "\134")
  end },
  { "joined names, for their pickle", "200 times", function() return legacy_of("K\1" .. ("q\0h\0\134"):rep(18)) end },
  { "nesting in a pickle", "64 levels", function() return legacy_of("K\1" .. ("\133"):rep(65)) end },
  { "a zip directory", BYTES, function()
    return "PK\3\4", LARGE, "PK\5\6" .. integer(0, 8) .. integer(100000001, 4) .. integer(0, 6)
  end },
  { "a NumPy header", "10000 bytes", function() return "\147NUMPY\2\0" .. integer(10001, 4) end },
  { "GGUF's tensors", "5000000 tensors", function() return pieces.gguf_start(5000001, 0), LARGE end },
  { "GGUF's items", "5000000 tensors", function()
    local strings = GGUF_STRING .. integer(4999990, 8) .. ("\0"):rep(8 * 4999990)
    return gguf_array(2, strings) .. pieces.gguf_text("more") .. GGUF_ARRAY .. GGUF_INT64 .. integer(9, 8), LARGE
  end },
  { "GGUF's bytes", BYTES, function()
    return gguf_array(1, GGUF_STRING .. integer(1, 8) .. integer(1e8, 8)), LARGE
  end },
  { "nesting in GGUF", "8 arrays", function() return gguf_array(1, (GGUF_ARRAY .. integer(1, 8)):rep(99)) end },
  { "ONNX's fields", "5000000 fields", function() return field(7, field(1, ""):rep(5e6)) end, wick.onnx.load },
  { "ONNX's listed numbers", "5000000 fields", function()
    return field(7, field(1, field(5, field(8, ("\1"):rep(5e6)))))
  end, wick.onnx.load },
  { "ONNX's unread fields", "5000000 fields", function() return ("\8\1"):rep(5e6 + 1) end, wick.onnx.load },
  { "nesting in ONNX", "64 messages", function() return field(7, nested_graphs(22)) end, wick.onnx.load },
  { "a JSON file", "over 1 GB", function() return "{", 2 ^ 30 + 1 end, wick.Tokenizer.from_file },
  { "a PNG's pixels", "16385 by 16384", function() return png_of(16385, 16384), LARGE end, wick.image.load },
  { "a PNG's side", "1000001 by 1", function() return png_of(1000001, 1) end, wick.image.load },
  { "a JPEG's pixels", "16384 by 16385", function()
    return "\255\216\255\224\0\4..\255\192\0\17\8\64\1\64\0", LARGE
  end, wick.image.load },
}
