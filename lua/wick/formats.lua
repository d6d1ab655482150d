---The formats other than safetensors that `wick.load` reads, told apart by their first bytes.
local Request = require "wick.formats.request"
local Span = require "wick.formats.span"
local wick = require "wick"

local formats = {}

---Gives the tensors and the metadata.
---@alias wick.FormatReader fun(span: wick.Span, request: wick.LoadRequest): table|wick.Tensor, table

---@type wick.FormatReader
local function read_zip(span, request)
  local files, names = require "wick.formats.zip"(span)
  local has_arrays = #names == 0
  for _, name in ipairs(names) do
    local folder = name:match("^([^/]*/?)data%.pkl$")
    if folder then return require("wick.formats.pytorch").read_archive(files, folder, request) end
    has_arrays = has_arrays or name:find("%.npy$") ~= nil
  end
  if not has_arrays then
    span:fail("it is a zip archive from neither torch.save nor numpy.savez", "unpack it, and load the weights inside")
  end
  return require("wick.formats.numpy").read_archive(files, request)
end

---@return wick.FormatReader?
local function reader_for(start)
  -- A safetensors file starts with a length, which can look like anything.
  if start:sub(5, 9) == "\0\0\0\0{" then return nil end
  if start:find("^PK\3\4") or start:find("^PK\5\6") then return read_zip end
  if start:find("^GGUF") then return (require "wick.formats.gguf") end
  if start:find("^\147NUMPY") then return require("wick.formats.numpy").read_array end
  if start:find("^\128.*\138\10l\252\156F\249 j\168P\25") then return require("wick.formats.pytorch").read_legacy end
end

local function read(span, call)
  local reader = reader_for(span:text(0, math.min(span.size, 32)))
  if reader then return wick.scope(reader, span, Request.new(call)) end
end

---Gives the tensors and the metadata, or nothing if the content is in none of these formats.
---@param call table the arguments of `load` or `deserialize`
---@return table<string, wick.Tensor>|wick.Tensor|nil tensors
---@return table? metadata
function formats.read(call)
  if call.path then return Span.with_file(call.path, read, call) end
  return read(Span.of_string(call.bytes), call)
end

return formats
