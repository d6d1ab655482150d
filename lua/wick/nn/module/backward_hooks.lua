---Runs a module's backward hooks, by passing its arguments and its outputs through a function that changes nothing.
local Function = require "wick.autograd.function"
local core = require "wick.core"
local errors = require "wick.errors"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local Tap = Function:extend("module_backward_hook")

function Tap.forward(ctx, on_gradients, ...)
  ctx.on_gradients = on_gradients
  ctx:set_materialize_grads(false)
  return ...
end

function Tap.backward(ctx, ...)
  return nil, ctx.on_gradients(...)
end

---`visit` gets an array with a gradient or nil for each value, and returns one.
---@return table values with those that require gradients replaced
---@return boolean any
local function tap(values, visit)
  local count, tensors, places = values.n or #values, {}, {}
  local tapped = { n = count, unpack(values, 1, count) }
  for i = 1, count do
    if core.is_tensor(values[i]) and values[i].requires_grad then
      tensors[#tensors + 1], places[#places + 1] = values[i], i
    end
  end
  if not places[1] then return tapped, false end
  local results = {
    Tap.apply(function(...)
      local grads = { ... }
      local placed = {}
      for i, place in ipairs(places) do
        placed[place] = grads[i]
      end
      placed = visit(placed)
      for i, place in ipairs(places) do
        grads[i] = placed[place]
      end
      return unpack(grads, 1, #places)
    end, unpack(tensors)),
  }
  for i, place in ipairs(places) do
    tapped[place] = results[i]
  end
  return tapped, true
end

local function run_hooks(entries, module, grads, ...)
  for _, entry in ipairs(entries) do
    local changed = entry.hook(module, grads, ...)
    if changed ~= nil and type(changed) ~= "table" then
      errors.raise("TypeError", "A backward hook returns an array of gradients or nothing", "write return {grad}")
    end
    grads = changed or grads
  end
  return grads
end

---@param module wick.nn.Module
---@param before table[] the entries of its backward pre-hooks
---@param after table[] and of its backward hooks
---@param args table
---@return table args to call forward with
---@return (fun(outputs: table): table)? watch_outputs
return function(module, before, after, args)
  if not wick.is_grad_enabled() then return args, nil end
  local grad_outputs, has_inputs = nil, false
  if after[1] then
    args, has_inputs = tap(args, function(grads)
      local given = grad_outputs or {}
      grad_outputs = nil
      return run_hooks(after, module, grads, given)
    end)
  end
  return args,
    function(outputs)
      return (
        tap(outputs, function(grads)
          grads = run_hooks(before, module, grads)
          if has_inputs then
            grad_outputs = wick.keep(grads)
          else
            run_hooks(after, module, {}, grads)
          end
          return grads
        end)
      )
    end
end
