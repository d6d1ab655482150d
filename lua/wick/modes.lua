---Running a function in a mode: without gradients, on a device, or in a scope. Each mode belongs to the coroutine.
local core = require "wick.core"
local errors = require "wick.errors"

local finally = errors.finally

local modes = {}

local function with_grad(name, enabled)
  return function(fn, ...)
    if type(fn) ~= "function" then errors.check_callable(fn, 1, name) end
    return finally(core.swap_grad_enabled, core.swap_grad_enabled(enabled), pcall(fn, ...))
  end
end

---Calls `fn(...)` without recording gradients, and returns its results.
---@type fun(fn: function|table, ...: any): ...
modes.no_grad = with_grad("no_grad", false)

---As `no_grad`.
---@type fun(fn: function|table, ...: any): ...
modes.inference_mode = with_grad("inference_mode", false)

---Calls `fn(...)` with gradients recorded, and returns its results.
---@type fun(fn: function|table, ...: any): ...
modes.enable_grad = with_grad("enable_grad", true)

---Turns the recording of gradients on or off for this coroutine.
---@param enabled boolean
function modes.set_grad_enabled(enabled, ...)
  if type(enabled) ~= "boolean" then
    errors.raise("TypeError", "Expected a boolean for argument #1 'enabled' in call to set_grad_enabled")
  elseif select("#", ...) > 0 then
    local hint = "to set it for one call, use wick.no_grad(fn) or wick.enable_grad(fn)"
    errors.raise("TypeError", "Expected only one argument in call to set_grad_enabled", hint)
  end
  core.swap_grad_enabled(enabled)
end

---@return boolean
function modes.is_grad_enabled()
  return core.swap_grad_enabled()
end

local DEVICE_PLACE = errors.place(1, "device", "with_device")

---Calls `fn(...)` with `device` as the place for new tensors, and returns its results.
---@param device wick.DeviceLike
---@param fn function|table
---@return any ...
function modes.with_device(device, fn, ...)
  errors.check_callable(fn, 2, "with_device")
  return finally(
    core.swap_device,
    core.swap_device(errors.on_behalf(DEVICE_PLACE, core.namespaces[""].device, device)),
    pcall(fn --[[@as function]], ...)
  )
end

---Visits the values, and all that the tables among them hold, with no recursion.
local function each_tensor(visit, ...)
  local pending, count, seen = nil, 0, nil
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    if type(value) == "table" then
      pending, count = pending or {}, count + 1
      pending[count] = value
    else
      visit(value)
    end
  end
  while pending and count > 0 do
    local container = pending[count]
    seen, count = seen or {}, count - 1
    for key, value in next, container do
      for side = 1, 2 do
        local held = side == 1 and key or value
        if type(held) ~= "table" then
          visit(held)
        elseif not seen[held] then
          seen[held], count = true, count + 1
          pending[count] = held
        end
      end
    end
  end
end

local function close_scope(scope, ok, ...)
  local passed, failure = pcall(each_tensor, core.pass_outward, ...)
  core.close_scope(scope)
  if not (ok and passed) then error(ok and failure or ..., 0) end
  return ...
end

---Calls `fn(...)`, then frees every tensor that it made, but for those that it returns (also inside tables), passes to
---`wick.keep`, or leaves with a module, an optimizer or a gradient.
---@param fn function|table
---@return any ...
function modes.scope(fn, ...)
  errors.check_callable(fn, 1, "scope")
  return close_scope(core.open_scope(), pcall(fn --[[@as function]], ...))
end

---Exempts tensors, also inside tables, from every enclosing scope. Returns its arguments.
---@param ... any
---@return any ...
function modes.keep(...)
  each_tensor(core.keep, ...)
  return ...
end

return modes
