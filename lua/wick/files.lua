---Saving and loading tables of tensors, as files or strings.
local core = require "wick.core"
local errors = require "wick.errors"
local formats = require "wick.formats"
local signature = require "wick.signature"
local tree = require "wick.nn.module.tree"

local files = {}

---@class wick.LoadOptions
---@field device? wick.DeviceLike the cpu by default; on meta only the header is read
---@field dtype? wick.DtypeLike for the floating tensors
---@field metadata? boolean whether to give the metadata as a second result
---@field names? string[] no tensors but these are read

---@class wick.SaveOptions
---@field metadata? table<string, string>

local LOAD_OPTIONS = ", *, any device=None, any dtype=None, bool metadata=false, table names=None"
local SAVE_OPTIONS = ", *, table metadata=None"
local LOAD = signature.new("load", "string path" .. LOAD_OPTIONS)
local DESERIALIZE = signature.new("deserialize", "string bytes" .. LOAD_OPTIONS)
local SAVE = signature.new("save", "table tensors, string path" .. SAVE_OPTIONS)
local SERIALIZE = signature.new("serialize", "table tensors" .. SAVE_OPTIONS)

local function check_path(formal, path)
  if path:find("\0", 1, true) then formal:blame("path", "ValueError", "Expected a path with no zero byte") end
end

local function read(call, read_safetensors)
  local tensors, metadata = formats.read(call)
  if not tensors then
    tensors, metadata = read_safetensors(call.path or call.bytes, call.device, call.dtype, call.names)
  end
  if call.metadata then return tensors, metadata end
  return tensors
end

---Reads a safetensors, PyTorch, NumPy or GGUF file into a table from names to tensors. One that holds a lone tensor
---with no name, as .npy does, gives that tensor.
---@param path string
---@param options? wick.LoadOptions
---@return table<string, wick.Tensor> tensors
---@return table<string, any>? metadata strings, but for GGUF's
function files.load(path, options)
  local call = LOAD:bind(path, options)
  check_path(LOAD, call.path)
  return read(call, core.load)
end

---As `load`, from the contents of a file.
---@param bytes string
---@param options? wick.LoadOptions
---@return table<string, wick.Tensor> tensors
---@return table<string, any>? metadata strings, but for GGUF's
function files.deserialize(bytes, options)
  return read(DESERIALIZE:bind(bytes, options), core.deserialize)
end

local function bind_saving(formal, tensors, ...)
  local hint = tree.is_module(tensors) and "pass its state_dict()"
    or core.is_tensor(tensors) and "give it a name: {x = tensor}"
    or type(tensors) == "string" and "the tensors come first"
  if hint then
    formal:blame("tensors", "TypeError", "Expected a table of tensors but got " .. signature.show(tensors), hint)
  end
  local call = formal:bind(tensors, ...)
  for name, value in next, call.tensors do
    if type(name) ~= "string" then
      local message = "Expected a string as each tensor's name but got " .. signature.show(name)
      formal:blame("tensors", "TypeError", message, "name them: {weight = w, bias = b}")
    elseif not core.is_tensor(value) then
      local message = ("Expected a tensor under '%s' but got a %s"):format(name, type(value))
      formal:blame(
        "tensors",
        "TypeError",
        message,
        "the table is flat; other values go in {metadata = ...}, as strings"
      )
    elseif core.is_freed(value) then
      formal:blame("tensors", "RuntimeError", ("Cannot use the freed tensor '%s'"):format(name), "pass it to wick.keep")
    end
  end
  for key, value in next, call.metadata or {} do
    if type(key) ~= "string" or type(value) ~= "string" then
      local message = "Expected only strings in metadata but got %s = %s in call to %s"
      errors.raise("TypeError", message:format(tostring(key), signature.show(value), formal.call), "use tostring")
    end
  end
  return call
end

---Writes a table from names to tensors as a safetensors file. After a failure, any file that was there is whole.
---@param tensors table<string, wick.Tensor>
---@param path string
---@param options? wick.SaveOptions
function files.save(tensors, path, options)
  local call = bind_saving(SAVE, tensors, path, options)
  check_path(SAVE, call.path)
  core.save(call.tensors, call.metadata or {}, call.path)
end

---As `save`, to a string.
---@param tensors table<string, wick.Tensor>
---@param options? wick.SaveOptions
---@return string
function files.serialize(tensors, options)
  local call = bind_saving(SERIALIZE, tensors, options)
  return (core.serialize(call.tensors, call.metadata or {}))
end

return files
