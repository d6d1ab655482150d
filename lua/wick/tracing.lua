---What modules and optimizers tell `wick.compile`, so that no plan goes stale.
local tracing = {}

---@class wick.Trace
---@field called table<table, true> the modules that have been called
---@field preludes function[] what to run before each replay

---The trace being made, if any.
---@type wick.Trace?
tracing.current = nil

---How many traces have begun. An object made after a trace began is not something that it read.
tracing.traces = 0

---Every module that holds another, or a tensor.
---@type table<table, true>
tracing.holders = setmetatable({}, { __mode = "k" })

---@class wick.Watcher
---@field trace integer which trace made its plan
---@field touched? boolean something has changed since it last looked
---@field was table<table, table<any, {[1]: any}>> for each changed table and key, the value at that trace

---@type table<wick.Watcher, true>
tracing.watchers = setmetatable({}, { __mode = "k" })

---Call before changing `fields[key]`, which a trace may have read.
---@param fields table
---@param key any
---@param born integer `tracing.traces` when the fields' owner was made
function tracing.before_change(fields, key, born)
  if born == tracing.traces then return end
  for watcher in pairs(tracing.watchers) do
    if born < watcher.trace then
      local was = watcher.was[fields] or {}
      watcher.was[fields], was[key], watcher.touched = was, was[key] or { rawget(fields, key) }, true
    end
  end
end

---While tracing, asks for `prelude` to run before each replay, to bring Lua state such as a learning rate into tensors.
---@param prelude function
function tracing.before_replay(prelude)
  local preludes = tracing.current and tracing.current.preludes
  if preludes then preludes[#preludes + 1] = prelude end
end

return tracing
