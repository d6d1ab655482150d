---The formats other than safetensors that `wick.load` reads, told apart by their first bytes.
local Span = require "wick.formats.span"
local errors = require "wick.errors"
local wick = require "wick"

local formats = {}

---@class wick.LoadRequest
---@field shapes_only boolean
---@field wants fun(name: string): boolean
---@field place fun(tensor: wick.Tensor): wick.Tensor takes it to the device and dtype that were asked for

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

---@return wick.LoadRequest
local function new_request(call)
  local sample = wick.empty({ 0 }, { device = call.device or "cpu", dtype = call.dtype })
  local device, dtype, wanted = sample.device, call.dtype and sample.dtype, {}
  if not sample:is_floating_point() then
    local hint = "it applies to the floating tensors alone; convert any other after loading"
    errors.raise("TypeError", ("Expected a floating dtype but got %s for option 'dtype'"):format(tostring(dtype)), hint)
  end
  for _, name in ipairs(call.names or {}) do
    if type(name) ~= "string" then errors.raise("TypeError", "Expected only strings in option 'names'") end
    wanted[name] = true
  end
  return {
    shapes_only = sample.is_meta,
    wants = function(name)
      return not call.names or wanted[name] == true
    end,
    place = function(tensor)
      return tensor:to(device, tensor:is_floating_point() and dtype or tensor.dtype)
    end,
  }
end

local function read(span, call)
  local reader = reader_for(span:text(0, math.min(span.size, 32)))
  if reader then return wick.scope(reader, span, new_request(call)) end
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
