---Keeps the Lua functions that graphs call.
---
---C knows a callback only by its number, and the collector cannot see into C. So a callback is pinned here while C may
---call it, and a sweep after each collection unpins the rest. A hook often refers to its own tensor, which a pin would
---keep for ever. So the tensor's handle keeps the hook too, and there is no pin while only that handle leads to it.
local core = require "wick.core"

local callbacks = {}

---@class wick.Callback
---@field id integer
---@field token userdata
---@field run function gives an array of tensors, with false for nil

---@type table<integer, wick.Callback>
local by_id = setmetatable({}, { __mode = "v" })
---@type table<integer, wick.Tensor>
local handles = setmetatable({}, { __mode = "v" })
---@type table<wick.Tensor, table<wick.Callback, true>>
local kept_by = setmetatable({}, { __mode = "kv" })
---@type table<wick.Callback, true>
local pinned = {}
local count, is_sweep_due = 0, false

local SENTINEL = {}

local function await_collection()
  if is_sweep_due or not next(pinned) then return end
  core.new_userdata(SENTINEL)
  is_sweep_due = true
end

function SENTINEL.__gc()
  is_sweep_due = false
  for callback in pairs(pinned) do
    if not core.needs_pin(callback.token, handles[callback.id]) then pinned[callback] = nil end
  end
  await_collection()
end

local function pin(callback)
  pinned[callback] = true
  await_collection()
end

core.open_callbacks(function(id, is_call, ...)
  local callback = by_id[id]
  if not callback then return nil end
  if not is_call then return pin(callback) end
  return callback.run(...)
end)

---Makes a callback, which `attach(token, ...)` puts into a graph.
---@param run function
---@param attach function
---@return wick.Callback callback
---@return any result of `attach`
function callbacks.add(run, attach, ...)
  count = count + 1
  local callback = { id = count, run = run }
  callback.token = core.new_token(callback.id)
  by_id[callback.id] = callback
  local result = attach(callback.token, ...)
  pin(callback)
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
  local kept, id = kept_by[tensor] or {}, callback.id
  core.anchor(tensor, kept)
  kept[callback], kept_by[tensor], handles[id] = true, kept, tensor
  if not core.needs_pin(callback.token, tensor) then pinned[callback] = nil end
  return {
    remove = function()
      local removed, handle = by_id[id], handles[id]
      if not removed then return end
      core.withdraw(removed.token, handle)
      if handle then kept_by[handle][removed] = nil end
      by_id[id], handles[id], pinned[removed] = nil, nil, nil
    end,
  }
end

return callbacks
