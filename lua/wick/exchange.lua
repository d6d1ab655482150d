---Tensors over the host's memory, and from strings of bytes.
local core = require "wick.core"
local errors = require "wick.errors"
local pins = require "wick.pins"
local signature = require "wick.signature"

local exchange = {}

---@alias wick.Pointer lightuserdata|ffi.cdata*

---@return wick.Pointer pointer in a form that the core reads
---@return integer? bytes how many there are, if it is an array of the FFI's
local function check_pointer(pointer, call, expected)
  if core.is_light(pointer) then return pointer end
  if type(pointer) == "cdata" then
    local ffi = require "ffi"
    local declared = tostring(ffi.typeof(pointer))
    if declared:find("%]>$") and not declared:find("[*&]%)") then
      return ffi.cast("void *", pointer), ffi.sizeof(pointer)
    end
    if declared:find("[*&]") then return ffi.cast("void *", pointer) end
  end
  errors.raise(
    "TypeError",
    ("Expected %s but got %s for argument #1 in call to %s"):format(expected, signature.show(pointer), call),
    type(pointer) == "string" and "wick.frombuffer copies a string's bytes"
      or "a pointer is a light userdata, or a pointer or an array of LuaJIT's FFI"
  )
  return pointer
end

---@class wick.PointerOptions
---@field dtype? wick.DtypeLike float32 by default
---@field strides? integer[] in elements; packed by default
---@field device? wick.DeviceLike where the memory is; the cpu by default
---@field owner? any kept alive while any tensor views the memory

local POINTER_OPTIONS = { dtype = true, strides = true, device = true, owner = true }

---A tensor over the host's memory, with no copy. Each side sees the other's writes.
---@param pointer wick.Pointer kept alive too, so an array of the FFI's needs no owner
---@param shape integer[]
---@param options? wick.PointerOptions
---@return wick.Tensor
function exchange.from_pointer(pointer, shape, options)
  local address, bytes = check_pointer(pointer, "from_pointer", "a pointer")
  errors.check_options(options, POINTER_OPTIONS, "from_pointer")
  options = options or {}
  local tensor = core.from_pointer(address, shape, options.dtype, options.strides, options.device, bytes)
  if options.owner ~= nil or type(pointer) == "cdata" then
    pins.add({ watch = core.watch_memory(tensor), pointer = pointer, owner = options.owner })
  end
  return tensor
end

---A `DLManagedTensor` that can be used once. If it never is, the collector deletes it.
---@class wick.Capsule
---@field package export? userdata
local Capsule = { __name = "wick.Capsule" }
Capsule.__index = Capsule

local function check_unused(capsule, call)
  if getmetatable(capsule) == Capsule and capsule.export then return end
  errors.raise("RuntimeError", "Expected an unused capsule in call to " .. call, "call wick.to_dlpack for each use")
end

---Hands the `DLManagedTensor *` to another library, which must call its deleter.
---@return lightuserdata
function Capsule:take()
  check_unused(self, "take")
  local pointer = core.take_dlpack(self.export)
  self.export = nil
  return pointer
end

---Exports a tensor's memory by DLPack, with no copy and no gradient.
---@param tensor wick.Tensor
---@return wick.Capsule
function exchange.to_dlpack(tensor)
  return setmetatable({ export = core.to_dlpack(tensor) }, Capsule)
end

---A tensor over memory that was exported by DLPack. wick calls its deleter once nothing views it.
---@param source wick.Capsule|wick.Pointer|wick.Tensor a pointer is to a `DLManagedTensor`
---@return wick.Tensor
function exchange.from_dlpack(source)
  if core.is_tensor(source) then
    source = exchange.to_dlpack(source --[[@as wick.Tensor]])
  end
  if getmetatable(source) ~= Capsule then
    return core.from_dlpack((check_pointer(source, "from_dlpack", "a capsule or a pointer")))
  end
  check_unused(source, "from_dlpack")
  local tensor = core.from_dlpack(source.export)
  source.export = nil
  return tensor
end

local FROMBUFFER = signature.new("frombuffer", "string buffer, *, any dtype, int count=-1, int offset=0")

---A 1-D cpu tensor with a copy of a string's bytes, which are in the machine's order.
---@param buffer string
---@param options { dtype: wick.DtypeLike, count?: integer, offset?: integer } `offset` counts the bytes to skip
---@return wick.Tensor
function exchange.frombuffer(buffer, options)
  local call = FROMBUFFER:bind(buffer, options)
  local dtype = core.namespaces.core.dtype_limits(call.dtype)
  local bytes = #call.buffer - call.offset
  if call.offset < 0 or bytes < 0 then
    FROMBUFFER:blame("offset", "ValueError", ("Expected from 0 to %d but got %d"):format(#call.buffer, call.offset))
  end
  local count = call.count < 0 and bytes / dtype.itemsize or call.count
  if count % 1 ~= 0 or count * dtype.itemsize > bytes then
    local wanted = call.count < 0 and "a whole number of" or ("%d"):format(count)
    FROMBUFFER:blame(
      "buffer",
      "ValueError",
      ("%d bytes do not hold %s %s values"):format(bytes, wanted, tostring(dtype))
    )
  end
  return core.from_bytes(call.buffer, dtype, call.offset, count)
end

return exchange
