---Compares a function's gradients with central differences. A complex number counts as two real ones.
local core = require "wick.core"
local errors = require "wick.errors"
local template = require "wick.template"
local varargs = require "wick.varargs"
local wick = require "wick"

local pack, unpack = varargs.pack, varargs.unpack

local gradcheck = {}

---@class wick.autograd.GradcheckOptions
---@field eps? number the step; 1e-6
---@field atol? number 1e-5
---@field rtol? number 1e-3
---@field raise_exception? boolean with false, a mismatch gives false and the message

local DEFAULTS = { eps = 1e-6, atol = 1e-5, rtol = 1e-3, raise_exception = true }

local function as_real(tensor)
  return tensor.dtype.is_complex and wick.view_as_real(tensor) or tensor
end

---The floating and complex tensors that `fn` gives, also inside tables.
local function outputs_of(fn, inputs)
  local outputs = {}
  for _, output in ipairs(select(2, template.of(pack(fn(unpack(inputs, 1, inputs.n or #inputs)))))) do
    if output.dtype.is_floating_point or output.dtype.is_complex then outputs[#outputs + 1] = output end
  end
  return outputs
end

local function variables_of(inputs, call)
  local variables = {}
  for _, input in ipairs(select(2, template.of(pack(unpack(inputs, 1, inputs.n or #inputs))))) do
    if input.requires_grad then variables[#variables + 1] = input end
  end
  if not variables[1] then
    local hint = "make one with {dtype = wick.float64, requires_grad = true}"
    errors.raise("ValueError", "Expected an input that requires a gradient in call to " .. call, hint)
  end
  return variables
end

local function flat(tensor)
  return as_real(tensor):reshape({ -1 })
end

---For each variable, a row of gradients for each element of the output.
local function analytic_rows(output, variables)
  local elements, rows = flat(output), {}
  for i = 1, #variables do
    rows[i] = {}
  end
  for k = 1, output.requires_grad and #elements or 0 do
    local grads = wick.autograd.grad(elements:at(k), variables, { retain_graph = true, materialize_grads = true })
    for i, grad in ipairs(grads) do
      rows[i][k] = flat(grad):tolist()
    end
  end
  return rows
end

---Writes to the variable itself, as the function may reach it by other ways than its arguments.
local function outputs_with(values, at, step, variable, evaluate)
  local data, moved, lists = as_real(variable:detach()), values:clone(), {}
  moved[at] = values[at] + step
  data:copy_(moved:view(data.shape))
  local ok, failure = pcall(function()
    for o, output in ipairs(evaluate()) do
      lists[o] = flat(output:detach()):tolist()
    end
  end)
  data:copy_(values:view(data.shape))
  if not ok then error(failure, 0) end
  return lists
end

local MISMATCH =
  "The derivative of element %d of output %d by element %d of input %d is %.9g, but differences give %.9g"

local function first_mismatch(fn, inputs, variables, options)
  local function evaluate()
    return outputs_of(fn, inputs)
  end
  local analytic, outputs = {}, evaluate()
  for o, output in ipairs(outputs) do
    analytic[o] = analytic_rows(output, variables)
  end
  for i, variable in ipairs(variables) do
    local values = flat(variable:detach()):clone()
    for at = 1, #values do
      local above = outputs_with(values, at, options.eps, variable, evaluate)
      local below = outputs_with(values, at, -options.eps, variable, evaluate)
      for o, list in ipairs(above) do
        for k = 1, (outputs[o].requires_grad or options.checks_constants) and #list or 0 do
          local numeric = list[k] == below[o][k] and 0 or (list[k] - below[o][k]) / (2 * options.eps)
          local given = analytic[o][i][k] and analytic[o][i][k][at] or 0
          local agrees = math.abs(given - numeric) <= options.atol + options.rtol * math.abs(numeric)
          if not agrees then return MISMATCH:format(k, o, at, i, given, numeric) end
        end
      end
    end
  end
end

local function check(call, fn, inputs, given_options)
  errors.check_options(given_options, DEFAULTS, call)
  local options, variables = {}, variables_of(inputs, call)
  for name, default in pairs(DEFAULTS) do
    options[name] = default
  end
  for name, value in pairs(given_options or {}) do
    options[name] = value
  end
  -- Outputs with no gradient are passed over, unless the function has lost them all.
  options.checks_constants = true
  for _, output in ipairs(outputs_of(fn, inputs)) do
    if output.requires_grad and call == "gradcheck" then options.checks_constants = false end
  end
  local mismatch = first_mismatch(fn, inputs, variables, options)
  if not mismatch then return true end
  if not options.raise_exception then return false, mismatch end
  local hint
  for _, variable in ipairs(variables) do
    if as_real(variable:detach()).dtype ~= wick.float64 then hint = "differences need float64 inputs" end
  end
  errors.raise("RuntimeError", mismatch .. " in call to " .. call, hint)
end

local function as_arguments(fn, inputs, call)
  errors.check_callable(fn, 1, call)
  return type(inputs) == "table" and inputs or { inputs }
end

---Checks the gradients of `fn` at `inputs`, by each tensor among them that requires one.
---@param fn function|table
---@param inputs any a tensor, or an array of fn's arguments
---@param options? wick.autograd.GradcheckOptions
---@return boolean agrees
---@return string? mismatch
function gradcheck.gradcheck(fn, inputs, options)
  return wick.enable_grad(check, "gradcheck", fn, as_arguments(fn, inputs, "gradcheck"), options)
end

local function differentiable_outputs(fn, inputs)
  local outputs = {}
  for _, output in ipairs(outputs_of(fn, inputs)) do
    if output.requires_grad then outputs[#outputs + 1] = output end
  end
  return outputs
end

local function check_second_order(fn, inputs, weights, options)
  local variables = variables_of(inputs, "gradgradcheck")
  if not weights then
    local generator = wick.Generator("cpu"):manual_seed(1)
    weights = {}
    for o, output in ipairs(differentiable_outputs(fn, inputs)) do
      local drawn = wick.randn(output.shape, { dtype = output.dtype, device = "cpu", generator = generator })
      weights[o] = drawn:to(output.device):requires_grad_()
    end
  end
  return check("gradgradcheck", function()
    local outputs = differentiable_outputs(fn, inputs)
    return wick.autograd.grad(outputs, variables, weights, { create_graph = true, materialize_grads = true })
  end, { variables, weights }, options)
end

---As `gradcheck`, for the gradients of the gradients.
---@param fn function|table
---@param inputs any
---@param grad_outputs? any a weight for each output; random by default
---@param options? wick.autograd.GradcheckOptions
---@return boolean agrees
---@return string? mismatch
---@overload fun(fn: function|table, inputs: any, options: wick.autograd.GradcheckOptions): boolean, string?
function gradcheck.gradgradcheck(fn, inputs, grad_outputs, options)
  if core.is_tensor(grad_outputs) then
    grad_outputs = { grad_outputs }
  elseif type(grad_outputs) == "table" and not grad_outputs[1] then
    grad_outputs, options = nil, grad_outputs
  end
  return wick.enable_grad(check_second_order, fn, as_arguments(fn, inputs, "gradgradcheck"), grad_outputs, options)
end

return gradcheck
