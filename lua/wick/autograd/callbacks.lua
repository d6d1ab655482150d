---Keeps the Lua functions that graphs call. C knows a callback only by its number.
local core = require "wick.core"
local errors = require "wick.errors"
local pins = require "wick.pins"

local callbacks = {}

---@class wick.Callback : wick.Pin
---@field run function? gives an array of tensors, with false for nil

---@type table<integer, wick.Callback>
local by_id = setmetatable({}, { __mode = "v" })

core.open_callbacks(function(id, ...)
  local callback = by_id[id]
  -- Only a finaliser can reach a graph that has been collected.
  if not callback then
    errors.raise("RuntimeError", "Cannot call a function of a graph that another Lua state made, or that was collected")
  end
  return callback.run(...)
end)

---Makes a callback, which `attach(watch, ...)` puts into a graph.
---@param run function
---@param attach function
---@return wick.Callback callback
---@return any result of `attach`
function callbacks.add(run, attach, ...)
  local watch, id = core.new_callback()
  local callback = { watch = watch, run = run }
  by_id[id] = callback
  local result = attach(watch, ...)
  pins.add(callback)
  return callback, result
end

---@class wick.RemovableHandle
---@field remove fun() may be called any number of times

---As `add`, for a hook on `tensor`.
---@param tensor wick.Tensor
---@param run function
---@param after_accumulation boolean
---@param call string the name that the user called
---@return wick.RemovableHandle
function callbacks.add_hook(tensor, run, after_accumulation, call)
  local callback = callbacks.add(run, core.add_hook, tensor, after_accumulation, call)
  local weak = setmetatable({ callback = callback, watch = callback.watch, tensor = tensor }, { __mode = "v" })
  return {
    remove = function()
      local removed, watch = weak.callback, weak.watch
      if not (removed and watch) then return end
      core.withdraw(watch, weak.tensor)
      weak.callback, removed.run = nil, nil
      pins.remove(removed)
    end,
  }
end

return callbacks
