---PyTorch's functions that are not operators, because they take Lua's own values or functions.
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"

local compatibility = {}

---A shape is a plain array.
---@param ... any the sizes
---@return integer[]
function compatibility.Size(...)
  return signature.new("Size", "ints sizes"):match(...)[1]
end

for name, dtype in pairs({
  BFloat16Tensor = "bfloat16",
  BoolTensor = "bool",
  ByteTensor = "uint8",
  CharTensor = "int8",
  DoubleTensor = "float64",
  FloatTensor = "float32",
  HalfTensor = "float16",
  IntTensor = "int32",
  LongTensor = "int64",
  ShortTensor = "int16",
}) do
  ---Takes values in a table, or else sizes.
  compatibility[name] = function(first, ...)
    local options = { dtype = dtype, device = "cpu" }
    if type(first) == "number" then return wick.empty({ first, ... }, options) end
    if select("#", ...) > 0 then
      errors.raise("TypeError", "Expected sizes, or one table of values, in call to " .. name, "use wick.tensor")
    end
    return wick.tensor(first == nil and {} or first, options)
  end
end

local function map_elements(formal, self, fn, other)
  if self.requires_grad then
    formal:blame(
      "self",
      "RuntimeError",
      "Cannot pass the elements of a tensor that requires grad to Lua",
      "detach() it"
    )
  end
  local values, others = self:reshape(self:numel()):tolist(), other and other:expand_as(self):flatten():tolist()
  for i, value in ipairs(values) do
    if others then
      values[i] = fn(value, others[i])
    else
      values[i] = fn(value)
    end
    if type(values[i]) ~= "number" and type(values[i]) ~= "boolean" then
      formal:blame("callable", "TypeError", "Expected the function to return a number but got " .. type(values[i]))
    end
  end
  return self:copy_(wick.tensor(values, { dtype = self.dtype, device = "cpu" }):view(self.shape))
end

local APPLY = signature.new("apply_", "Tensor self, callable callable")
local MAP = signature.new("map_", "Tensor self, Tensor tensor, callable callable")

---Replaces each element by `fn(element)`. Operators are far quicker.
---@param ... any the tensor and `fn`
---@return wick.Tensor self
function compatibility.apply_(...)
  return map_elements(APPLY, APPLY:unpack(...))
end

---Replaces each element by `fn(element, other)`, with the element of another tensor that broadcasts.
---@param ... any the tensor, the other and `fn`
---@return wick.Tensor self
function compatibility.map_(...)
  local self, other, fn = MAP:unpack(...)
  return map_elements(MAP, self, fn, other)
end

return compatibility
