---wick.autograd.functional: derivatives of a function at a point. Wherever one tensor goes in or comes out, an array
---of them, or several results, will do too; the answer is then an array with an entry for each.
local core = require "wick.core"
local errors = require "wick.errors"
local names = require "wick.names"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local functional = {}

---@class wick.autograd.FunctionalOptions
---@field create_graph? boolean whether the answer can itself be differentiated
---@field strict? boolean an output that does not depend on an input is an error, rather than a zero

local OPTIONS = { create_graph = true, strict = true }

local function map(list, fn)
  local mapped = {}
  for i, item in ipairs(list) do
    mapped[i] = fn(item, i)
  end
  return mapped
end

---@return wick.Tensor[] tensors
---@return fun(list: any[]): any unwrap gives a list the form that the value had
local function as_list(value, what, call)
  local is_list = type(value) == "table"
  local list = is_list and value or { value }
  for i = 1, math.max(#list, 1) do
    if not core.is_tensor(list[i]) then
      errors.raise("TypeError", ("Expected a tensor or an array of them as %s in call to %s"):format(what, call))
    end
  end
  return list, function(answers)
    return is_list and answers or answers[1]
  end
end

local function gather(...)
  return select("#", ...) > 1 and { ... } or ...
end

---A function, evaluated at inputs that are nodes of their own.
---@class wick.autograd.Evaluation
---@field inputs wick.Tensor[]
---@field outputs wick.Tensor[]
---@field like_inputs function
---@field like_outputs function
---@field options wick.autograd.FunctionalOptions
---@field call string
local Evaluation = {}
Evaluation.__index = Evaluation

local function evaluate(call, fn, inputs, options)
  errors.check_callable(fn, 1, call)
  errors.check_options(options, OPTIONS, call)
  local self = setmetatable({ call = call, options = options or {} }, Evaluation)
  inputs, self.like_inputs = as_list(inputs, "the inputs", call)
  self.inputs = map(inputs, function(input)
    return self.options.create_graph and input.requires_grad and input:view_as(input) or input:detach():requires_grad_()
  end)
  self.outputs, self.like_outputs = as_list(gather(fn(unpack(self.inputs))), "the function's results", call)
  return self
end

---The gradient for each of `inputs` of the outputs weighted by `vectors`, with zeros where there is no dependence.
function Evaluation:pull_back(outputs, vectors, inputs, create_graph)
  local roots, weights = {}, {}
  for i, output in ipairs(outputs) do
    if output.requires_grad then
      roots[#roots + 1], weights[#roots + 1] = output, vectors[i]
    end
  end
  local options = { retain_graph = true, create_graph = create_graph or false, allow_unused = true }
  local grads = roots[1] and wick.autograd.grad(roots, inputs, weights, options) or {}
  return map(inputs, function(input, i)
    if not grads[i] and self.options.strict then
      local message = ("An output does not depend on input %d in call to %s"):format(i, self.call)
      errors.raise("RuntimeError", message, "leave out {strict = true} to get zeros")
    end
    return grads[i] or wick.zeros_like(input)
  end)
end

---The vectors to multiply by: one like each of `tensors`. They may be left out for a single number.
function Evaluation:vectors(v, tensors)
  if v == nil and #tensors == 1 and tensors[1]:numel() == 1 then return { wick.ones_like(tensors[1]) } end
  local vectors = as_list(v, "'v'", self.call)
  if #vectors ~= #tensors then
    errors.raise(
      "ValueError",
      ("Expected %d tensors as 'v' but got %d in call to %s"):format(#tensors, #vectors, self.call)
    )
  end
  return vectors
end

function Evaluation:finish(tensors)
  return map(tensors, function(tensor)
    return self.options.create_graph and tensor or tensor:detach()
  end)
end

---For each input, a tensor of the output's shape followed by the input's.
function Evaluation:jacobians(output)
  local rows, count = map(self.inputs, function()
    return {}
  end), output:numel()
  for k = 1, count do
    local unit = output:new_zeros({ count })
    unit[k] = 1
    for i, grad in
      ipairs(self:pull_back({ output }, { unit:view(output.shape) }, self.inputs, self.options.create_graph))
    do
      rows[i][k] = grad
    end
  end
  return self.like_inputs(map(self.inputs, function(input, i)
    local shape = output.shape
    for _, size in ipairs(input.shape) do
      shape[#shape + 1] = size
    end
    return count > 0 and wick.stack(rows[i]):reshape(shape) or input:new_zeros(shape)
  end))
end

function Evaluation:gradient()
  if #self.outputs > 1 or self.outputs[1]:numel() ~= 1 then
    errors.raise("ShapeError", "Expected a function that gives one number in call to " .. self.call)
  end
  return self:pull_back(self.outputs, self:vectors(nil, self.outputs), self.inputs, true)
end

---A pull-back is linear in its vectors, so its own pull-back is the push-forward.
function Evaluation:push_forward(outputs, v)
  local dummies = map(outputs, function(output)
    return wick.zeros_like(output, { requires_grad = true })
  end)
  local pulled = self:pull_back(outputs, dummies, self.inputs, true)
  return self:pull_back(pulled, self:vectors(v, self.inputs), dummies, self.options.create_graph)
end

local function recording(body)
  return function(...)
    return wick.enable_grad(body, ...)
  end
end

---@alias wick.autograd.Matrix fun(fn: function|table, inputs: any, options?: wick.autograd.FunctionalOptions): any

---The derivative of each element of each output by each element of each input.
---@type wick.autograd.Matrix
functional.jacobian = recording(function(fn, inputs, options)
  local at = evaluate("jacobian", fn, inputs, options)
  return at.like_outputs(map(at.outputs, function(output)
    return at:jacobians(output)
  end))
end)

---The second derivatives of a function that gives one number.
---@type wick.autograd.Matrix
functional.hessian = recording(function(fn, inputs, options)
  local at = evaluate("hessian", fn, inputs, options)
  return at.like_inputs(map(at:gradient(), function(gradient)
    return at:jacobians(gradient)
  end))
end)

---@alias wick.autograd.Product fun(fn: function|table, inputs: any, v?: any, options?: table): any, any

---@param multiply fun(at: wick.autograd.Evaluation, v: any): any
---@return wick.autograd.Product
local function product(call, multiply)
  return recording(function(fn, inputs, v, options)
    if type(v) == "table" and type(next(v)) == "string" then
      v, options = nil, v
    end
    local at = evaluate(call, fn, inputs, options)
    return at.like_outputs(at:finish(at.outputs)), multiply(at, v)
  end)
end

---The function's value, and `v` times its Jacobian.
functional.vjp = product("vjp", function(at, v)
  return at.like_inputs(at:pull_back(at.outputs, at:vectors(v, at.outputs), at.inputs, at.options.create_graph))
end)

---The function's value, and its Jacobian times `v`.
functional.jvp = product("jvp", function(at, v)
  return at.like_outputs(at:push_forward(at.outputs, v))
end)

---The function's value, and `v` times its Hessian.
functional.vhp = product("vhp", function(at, v)
  return at.like_inputs(at:pull_back(at:gradient(), at:vectors(v, at.inputs), at.inputs, at.options.create_graph))
end)

---The function's value, and its Hessian times `v`.
functional.hvp = product("hvp", function(at, v)
  return at.like_inputs(at:push_forward(at:gradient(), v))
end)

return names.guard(functional, "wick.autograd.functional")
