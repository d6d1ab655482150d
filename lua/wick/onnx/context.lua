---One run of a model: the values in its slots, and where its tensors are.
local errors = require "wick.errors"
local known = require "wick.onnx.known"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

---@class wick.onnx.Context
---@field values table<integer, any> tensors, quantised weights and known values
---@field device wick.Device
---@field stored_float wick.Dtype the floating dtype that the file computes in
---@field float wick.Dtype what that has become, through the module's `to`
---@field step? wick.onnx.Step the one that is running
local Context = {}
Context.__index = Context

---The options for a tensor that the file says is of this dtype.
---@param dtype wick.Dtype
---@return {dtype: wick.Dtype, device: wick.Device}
function Context:options(dtype)
  return { dtype = dtype == self.stored_float and self.float or dtype, device = self.device }
end

---Masks are made of the least finite float32, and must stay finite in a narrower dtype.
local function finite_in(dtype, value)
  if math.abs(value) < 65504 or math.abs(value) == math.huge or value ~= value then return value end
  local most = wick.finfo(dtype).max
  return math.max(-most, math.min(value, most))
end

---@return wick.Tensor
function Context:tensor(value)
  if not known.is(value) then return value end
  if value.exact then return value.exact:to(self.device, { copy = true }) end
  local options, numbers = self:options(value.dtype), {}
  for i, number in ipairs(value.values) do
    if value.dtype == wick.int64 and math.abs(number) >= 2 ^ 53 then
      errors.raise("NotImplementedError", "Cannot compute exactly with a rearranged constant beyond 2^53")
    end
    numbers[i] = options.dtype.is_floating_point and finite_in(options.dtype, number) or number
  end
  return #numbers == 1 and wick.full(value.shape, numbers[1], options)
    or wick.tensor(numbers, options):view(value.shape)
end

---@return number[]
function Context.numbers(value)
  return known.is(value) and value.values or known.numbers_in(value)
end

local function convert(self, form, value)
  if form == "any" then return value end
  if form == "numbers" then return self.numbers(value) end
  if form == "operand" and known.is(value) and value.ndim == 0 and not value.exact and value.dtype ~= wick.bool then
    local dtype = self:options(value.dtype).dtype
    return dtype.is_floating_point and finite_in(dtype, value.values[1]) or value.values[1]
  end
  return self:tensor(value)
end

local function evaluate(self, step)
  local inputs, count, all_known, forms = {}, #step.inputs, true, step.operator.forms
  for i, slot in ipairs(step.inputs) do
    inputs[i] = slot and self.values[slot] or nil
    all_known = all_known and (not slot or known.is(inputs[i]))
  end
  local fold = all_known and known.folds[step.name]
  local folded = fold and fold(step.attributes, unpack(inputs, 1, count))
  if folded then return folded end
  for i = 1, count do
    inputs[i] = inputs[i] and convert(self, forms[i] or forms[#forms], inputs[i])
  end
  return step.operator.run(setmetatable({ context = self }, step.node_metatable), unpack(inputs, 1, count))
end

---@param graph wick.onnx.Graph
---@return any ... its outputs
function Context:run(graph)
  local values, outputs = self.values, {}
  for _, step in ipairs(graph.steps) do
    self.step = step
    local results = { evaluate(self, step) }
    for i, slot in ipairs(step.outputs) do
      if slot and not results[i] and i <= step.operator.max_outputs then
        errors.raise("ShapeError", ("Expected %d results but got %d"):format(#step.outputs, #results))
      end
      if slot then values[slot] = results[i] end
    end
    for _, slot in ipairs(step.releases) do
      values[slot] = nil
    end
  end
  for i, slot in ipairs(graph.outputs) do
    outputs[i] = values[slot]
  end
  return unpack(outputs)
end

return Context
