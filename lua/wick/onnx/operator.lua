---Declaring an ONNX operator.
local file = require "wick.onnx.file"

local operator = {}

---@class wick.onnx.Operator
---@field forms string[] how each input is passed: as a "tensor"; as "numbers", in an array; as an "operand", which is a
---number if it can be and else a tensor; or as "any", which may also be a known value
---@field required integer how many inputs must be given
---@field is_variadic boolean whether the last form repeats
---@field max_outputs number
---@field run fun(node: wick.onnx.Attributes, ...): ...
---@field refuses? fun(node: wick.onnx.Attributes, has_input: boolean[]): string|false|nil a feature that it lacks
---@field first_statistic? integer the inputs from this one on are not trained
---@field role? fun(node: wick.onnx.Attributes, input: integer, weight: wick.Tensor): wick.WeightRole|false|nil

---A node's attributes, and three more fields.
---@class wick.onnx.Attributes
---@field opset integer
---@field output_count integer
---@field context wick.onnx.Context
---@field [string] any

---@type table<string, wick.onnx.Operator>
operator.all = {}

---@param name string
---@param inputs string forms; one that is optional ends in "?", and one that repeats in "..."
---@param run function takes the node and its inputs
---@param more? table any other fields
function operator.define(name, inputs, run, more)
  local new = more or {}
  new.forms, new.required, new.is_variadic, new.run = {}, 0, inputs:find("%.%.%.$") ~= nil, run
  new.max_outputs = new.max_outputs or 1
  for form, optional in inputs:gmatch("(%a+)(%??)") do
    new.forms[#new.forms + 1], new.required = form, new.required + (optional == "" and 1 or 0)
  end
  operator.all[name] = new
end

---A `refuses` for attributes that may have only certain values, which are given as words.
---@param allowed table<string, string>
---@return fun(node: table): string?
function operator.allowing(allowed)
  return function(node)
    for name, words in pairs(allowed) do
      local value = node[name] ~= nil and tostring(node[name])
      if value and not (" " .. words .. " "):find(" " .. value .. " ", 1, true) then return name .. " = " .. value end
    end
  end
end

---A `refuses` for an attribute that names a dtype.
---@param name string
---@return fun(node: table): string|false
function operator.needing_dtype(name)
  return function(node)
    return node[name] ~= nil and not file.DTYPES[node[name]] and name .. " = type " .. tostring(node[name])
  end
end

return operator
