---wick.autograd.Function: an operation whose derivative is written in Lua.
local callbacks = require "wick.autograd.callbacks"
local core = require "wick.core"
local errors = require "wick.errors"
local varargs = require "wick.varargs"
local wick = require "wick"

local is_tensor = core.is_tensor
local pack, unpack = varargs.pack, varargs.unpack

-- As wk_result_role.
local COMPUTED, WRITTEN_INPUT, NOT_DIFFERENTIABLE = 0, 1, 2

---What forward leaves for backward. Any other field is the function's own.
---@class wick.autograd.Context
---@field needs_input_grad boolean[] for each argument
---@field saved_tensors wick.Tensor[] in backward, what `save_for_backward` was given
---@field [any] any
local Context = {}
Context.__index = Context

local function check_tensors(call, takes_nil, ...)
  local given = pack(...)
  for i = 1, given.n do
    if not (is_tensor(given[i]) or takes_nil and given[i] == nil) then
      local message = ("Expected a tensor but got %s for argument #%d in call to %s"):format(
        type(given[i]),
        i + 1,
        call
      )
      errors.raise("TypeError", message, takes_nil and "keep other values as fields, as ctx.scale = scale" or nil)
    end
  end
  return given
end

---Keeps tensors, or nils, for `saved_tensors`. Changing one in place before backward is then an error.
---@param ... wick.Tensor?
function Context:save_for_backward(...)
  self._saved = check_tensors("save_for_backward", true, ...)
end

local function marker(call, role)
  return function(self, ...)
    self._roles = self._roles or {}
    for _, tensor in ipairs(check_tensors(call, false, ...)) do
      self._roles[tensor] = role
    end
  end
end

---Says that these results have no gradient.
---@type fun(self: wick.autograd.Context, ...: wick.Tensor)
Context.mark_non_differentiable = marker("mark_non_differentiable", NOT_DIFFERENTIABLE)

---Says that forward has written to these arguments, which it must also return.
---@type fun(self: wick.autograd.Context, ...: wick.Tensor)
Context.mark_dirty = marker("mark_dirty", WRITTEN_INPUT)

---With false, a result that had no gradient gives backward nil, rather than zeros.
---@param materializes boolean
function Context:set_materialize_grads(materializes)
  self._gives_nil = not materializes
end

---The tensors among some values, and where each was.
local function tensors_in(values)
  local tensors, places = {}, { n = values.n }
  for i = 1, values.n do
    if is_tensor(values[i]) then
      tensors[#tensors + 1], places[#tensors + 1] = values[i], i
    end
  end
  return tensors, places
end

local function spread(tensors, places)
  local values = { n = places.n }
  for i, place in ipairs(places) do
    values[place] = tensors[i]
  end
  return values
end

local function gradients_for(name, returned, input_places)
  local gradients, is_input = {}, {}
  for i, place in ipairs(input_places) do
    gradients[i], is_input[place] = returned[place] or false, true
  end
  for place = 1, returned.n do
    local grad = returned[place]
    if grad ~= nil and not (is_input[place] and is_tensor(grad) and not core.is_freed(grad)) then
      local message = is_input[place] and "%s.backward gave a %s, not a live tensor, for argument #%d"
        or "%s.backward gave a %s for argument #%d, which was no tensor"
      errors.raise(
        "TypeError",
        message:format(name, is_tensor(grad) and "tensor" or type(grad), place),
        "it returns one gradient, or nil, for each argument of forward, in order"
      )
    end
  end
  return gradients
end

---It holds none of the call's tensors, so the node alone decides how long they live.
local function backward_of(class, ctx, input_places, saved_places, result_places)
  return function(saved, grads, wanted)
    ctx.saved_tensors = spread(saved, saved_places)
    for _, place in ipairs(input_places) do
      ctx.needs_input_grad[place] = false
    end
    for _, input in ipairs(wanted) do
      ctx.needs_input_grad[input_places[input]] = true
    end
    local returned = pack(class.backward(ctx, unpack(spread(grads, result_places), 1, result_places.n)))
    ctx.saved_tensors = nil
    return gradients_for(class.class_name, returned, input_places)
  end
end

local function roles_of(name, marked, inputs, results)
  local roles, is_input, is_result = {}, {}, {}
  for i, result in ipairs(results) do
    roles[i], is_result[result] = marked[result] or COMPUTED, true
  end
  for _, input in ipairs(inputs) do
    is_input[input] = true
  end
  for tensor, role in pairs(marked) do
    if role == WRITTEN_INPUT and not (is_input[tensor] and is_result[tensor]) then
      errors.raise("RuntimeError", name .. ".forward must mark dirty only arguments that it also returns")
    end
  end
  return roles
end

local function record(class, ctx, arguments, returned)
  local inputs, input_places = tensors_in(arguments)
  local saved, saved_places = tensors_in(ctx._saved or { n = 0 })
  local results, result_places = tensors_in(returned)
  local roles, holds_tensors = roles_of(class.class_name, ctx._roles or {}, inputs, results), false
  ctx._saved, ctx._roles = nil, nil
  for _, value in pairs(ctx) do
    if is_tensor(value) then holds_tensors = wick.keep(value) ~= nil end
  end
  local _, recorded = callbacks.add(
    backward_of(class, ctx, input_places, saved_places, result_places),
    core.record_custom,
    class.class_name,
    inputs,
    saved,
    results,
    roles,
    not ctx._gives_nil,
    holds_tensors
  )
  for i, place in ipairs(result_places) do
    if roles[i] ~= WRITTEN_INPUT then returned[place] = recorded[i] end
  end
end

local function run_forward(class, ctx, arguments)
  if not class.setup_context then return pack(class.forward(ctx, unpack(arguments, 1, arguments.n))) end
  local returned = pack(class.forward(unpack(arguments, 1, arguments.n)))
  class.setup_context(ctx, arguments, returned.n == 1 and returned[1] or returned)
  return returned
end

local function apply(class, ...)
  local arguments, needs_grad, records = pack(...), {}, false
  local is_enabled = wick.is_grad_enabled()
  for i = 1, arguments.n do
    if core.wrapper_fields(arguments[i]) then
      errors.raise("NotImplementedError", "A Function cannot take a nested tensor", "pass its x:values()")
    end
    needs_grad[i] = is_enabled and is_tensor(arguments[i]) and arguments[i].requires_grad
    records = records or needs_grad[i]
  end
  local ctx = setmetatable({ needs_input_grad = needs_grad }, Context)
  local returned = wick.no_grad(run_forward, class, ctx, arguments)
  if records then record(class, ctx, arguments, returned) end
  return unpack(returned, 1, returned.n)
end

---@class wick.autograd.Function
---@field class_name string
---@field apply fun(...: any): ... runs forward and records it; `F.apply(x)`, `F:apply(x)` and `F(x)` are the same
---@field forward fun(ctx: wick.autograd.Context, ...: any): ... runs with recording off
---@field backward fun(ctx: wick.autograd.Context, ...: wick.Tensor?): ... from the results' gradients to the arguments'
---@field setup_context? fun(ctx: wick.autograd.Context, inputs: any[], output: any) with it, forward gets no ctx
local Function = { class_name = "Function" }

local function missing(class, method)
  return function()
    local name = class.class_name
    local hint = ("define function %s.%s(ctx, ...)"):format(name, method)
    errors.raise("NotImplementedError", ("%s has no %s"):format(name, method), hint)
  end
end

---Makes a class, to which `forward` and `backward` are then added.
---@param name string what errors and `grad_fn` call it
---@return wick.autograd.Function
function Function:extend(name)
  if type(self) ~= "table" or type(name) ~= "string" then
    errors.raise("TypeError", "Expected a class and a name in call to extend", 'write Function:extend("Name")')
  end
  local class = setmetatable({ class_name = name }, { __index = self, __call = apply })
  if self == Function then
    class.forward, class.backward = missing(class, "forward"), missing(class, "backward")
  end
  function class.apply(...)
    if rawequal(..., class) then return apply(...) end
    return apply(class, ...)
  end
  return class
end

return Function
