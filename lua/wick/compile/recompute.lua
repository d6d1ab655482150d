---Gives a replay's results a history. A plan keeps nothing for backward, so backward calls the function again, eagerly.
---That is sound because only a plan that writes to nothing and draws no random numbers gets here.
local autocast = require "wick.amp.autocast"
local core = require "wick.core"
local errors = require "wick.errors"
local plans = require "wick.compile.plan"
local template = require "wick.template"
local tracing = require "wick.tracing"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local Replay = wick.autograd.Function:extend("compiled")

---How many of forward's arguments come before the tensors, which are the call's and then the plan's leaves.
local LEADING = 3

function Replay.forward(ctx, fn, plan, results, ...)
  ctx.fn, ctx.plan, ctx.autocast = fn, plan, autocast.settings()
  ctx.version = plan.handle and core.plan_version(plan.handle)
  ctx:save_for_backward(...)
  ctx:set_materialize_grads(false)
  for i, result in ipairs(results) do
    if not plan.needs_grad[i] then ctx:mark_non_differentiable(result) end
  end
  return unpack(results)
end

local function check_repeatable(plan, version)
  if wick.is_grad_enabled() then
    local hint = "compile the function that takes the gradient, or call this one eagerly"
    errors.raise("NotImplementedError", "The results of a compiled function have no second derivative", hint)
  elseif not (plans.modules_unchanged(plan) and plans.objects_unchanged(plan)) then
    local message =
      "A module or an object was changed, or put in another mode, between a compiled call and its backward"
    errors.raise("RuntimeError", message, "call backward first")
  elseif version and version ~= core.plan_version(plan.handle) then
    local message = "A tensor that a compiled function reads was modified between its call and its backward"
    errors.raise("RuntimeError", message, "call backward first")
  end
end

local function call_again(ctx, arguments)
  local since = core.next_serial()
  local results = tracing.call_repeated(function()
    return template.gather(
      ctx.plan.results,
      autocast.with_settings(ctx.autocast, wick.enable_grad, ctx.fn, unpack(arguments, 1, arguments.n))
    )
  end)
  if core.fingerprint(results, since) ~= ctx.plan.fingerprint then
    local message = "A compiled function used other numbers when backward called it again than when it was traced"
    errors.raise("RuntimeError", message, "a plan fixes upvalues, so pass what changes as an argument")
  end
  return results
end

function Replay.backward(ctx, ...)
  local plan, inputs, wanted, places = ctx.plan, ctx.saved_tensors, {}, {}
  check_repeatable(plan, ctx.version)
  local argument_count = #inputs - #plan.leaves
  for i = 1, #inputs do
    -- An argument is cut from its own history, which the pass that called this one will follow.
    inputs[i] = plan.leaves[i - argument_count] or inputs[i]:detach():requires_grad_(inputs[i].requires_grad)
    if ctx.needs_input_grad[LEADING + i] then
      wanted[#wanted + 1], places[#wanted + 1] = inputs[i], LEADING + i
    end
  end
  local results, roots, gradients = call_again(ctx, template.build(plan.arguments, inputs)), {}, {}
  for i, result in ipairs(results) do
    local gradient = select(i, ...)
    if gradient and result.requires_grad then
      roots[#roots + 1], gradients[#roots + 1] = result, gradient
    end
  end
  local found, grads = wick.autograd.grad(roots, wanted, gradients, { allow_unused = true }), {}
  for i, place in ipairs(places) do
    grads[place] = found[i]
  end
  return unpack(grads, 1, LEADING + #inputs)
end

---@param fn function|table
---@param plan wick.Plan
---@param results wick.Tensor[] of the call with the arguments that follow
---@return wick.Tensor[]
return function(fn, plan, results, ...)
  local inputs = template.gather(plan.arguments, ...)
  for _, leaf in ipairs(plan.leaves) do
    inputs[#inputs + 1] = leaf
  end
  return { Replay.apply(fn, plan, results, unpack(inputs)) }
end
