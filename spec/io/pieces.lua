-- For writing files by hand.
local pieces = {}

function pieces.integer(value, size)
  local bytes = {}
  for i = 1, size do
    bytes[i], value = string.char(value % 256), math.floor(value / 256)
  end
  return table.concat(bytes)
end
local integer = pieces.integer

function pieces.gguf_text(value)
  return integer(#value, 8) .. value
end

function pieces.gguf_start(tensor_count, key_count)
  return "GGUF" .. integer(3, 4) .. integer(tensor_count, 8) .. integer(key_count, 8)
end

---A file of one tensor, "w".
function pieces.gguf_of(type, size, data)
  local entry = pieces.gguf_text("w") .. integer(1, 4) .. integer(size, 8) .. integer(type, 4) .. integer(0, 8)
  local start = pieces.gguf_start(1, 0) .. entry
  return start .. ("\0"):rep(-#start % 32) .. data
end

---A file as PyTorch wrote them before 1.6.
function pieces.legacy_of(pickle, storages)
  return "\128\2\138\10l\252\156F\249 j\168P\25.N.N." .. pickle .. "." .. (storages or "].")
end

---An archive of one file. Its bytes are said to be deflated if `unpacked_size` is given.
function pieces.zip_of(name, bytes, unpacked_size)
  local facts = integer(unpacked_size and 8 or 0, 2)
    .. integer(0, 8)
    .. integer(#bytes, 4)
    .. integer(unpacked_size or #bytes, 4)
    .. integer(#name, 4)
  local file = "PK\3\4" .. integer(0, 4) .. facts .. name .. bytes
  local directory = "PK\1\2" .. integer(0, 6) .. facts .. integer(0, 14) .. name
  return file .. directory .. "PK\5\6\0\0\0\0\1\0\1\0" .. integer(#directory, 4) .. integer(#file, 4) .. "\0\0"
end

local function varint(value)
  return value < 128 and string.char(value) or string.char(128 + value % 128) .. varint(math.floor(value / 128))
end

---A field of Protocol Buffers that holds a string or a message.
function pieces.field(number, bytes)
  return varint(number * 8 + 2) .. varint(#bytes) .. bytes
end

return pieces
