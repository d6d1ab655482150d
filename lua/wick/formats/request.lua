---What a call of `wick.load` asks for: which tensors, on what device and in what dtype.
local errors = require "wick.errors"
local wick = require "wick"

---@class wick.LoadRequest
---@field device wick.Device
---@field dtype? wick.Dtype for the floating tensors
---@field shapes_only boolean
---@field wanted? table<string, boolean>
local Request = {}
Request.__index = Request

local STAGED_VALUES = 1024 * 1024

---@param call table the arguments of `load` or `deserialize`
---@return wick.LoadRequest
function Request.new(call)
  local sample = wick.empty({ 0 }, { device = call.device or "cpu", dtype = call.dtype })
  local self = { device = sample.device, dtype = call.dtype and sample.dtype, shapes_only = sample.is_meta }
  if not sample:is_floating_point() then
    local message = ("Expected a floating dtype but got %s for option 'dtype'"):format(tostring(self.dtype))
    errors.raise("TypeError", message, "it applies to the floating tensors alone; convert any other after loading")
  end
  self.wanted = call.names and {}
  for _, name in ipairs(call.names or {}) do
    if type(name) ~= "string" then errors.raise("TypeError", "Expected only strings in option 'names'") end
    self.wanted[name] = true
  end
  return setmetatable(self, Request)
end

---@param name string
---@return boolean
function Request:wants(name)
  return not self.wanted or self.wanted[name] == true
end

---@param stored wick.Dtype
---@return wick.Dtype
function Request:dtype_for(stored)
  return stored.is_floating_point and self.dtype or stored
end

---Makes a tensor a few megabytes at a time, so that the whole is never held twice.
---@param count integer
---@param stored wick.Dtype
---@param read_part fun(before: integer, length: integer): wick.Tensor
---@return wick.Tensor values in one dimension
function Request:assemble(count, stored, read_part)
  local values = wick.empty({ count }, { device = self.device, dtype = self:dtype_for(stored) })
  local function fill(before, length)
    values:narrow(1, before + 1, length):copy_(read_part(before, length))
  end
  for before = 0, self.shapes_only and -1 or count - 1, STAGED_VALUES do
    wick.scope(fill, before, math.min(STAGED_VALUES, count - before))
  end
  return values
end

---As Span:tensor, on the device and in the dtype that were asked for.
---@param span wick.Span
---@param offset integer
---@param count integer
---@param encoding wick.Encoding
---@return wick.Tensor
function Request:read(span, offset, count, encoding)
  local stored = encoding.dtype
  local function read_part(before, length)
    return span:tensor(offset + before * stored.itemsize, length, encoding)
  end
  span:check_range(offset, count * 1.0 * stored.itemsize)
  local is_final = self.device.type == "cpu" and self:dtype_for(stored) == stored
  -- Deflated data can only be read from its start.
  if self.shapes_only or not (is_final or span.packed_size) then return self:assemble(count, stored, read_part) end
  return read_part(0, count):to(self.device, self:dtype_for(stored))
end

return Request
