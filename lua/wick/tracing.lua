---What modules and optimizers tell `wick.compile`, so that no plan goes stale.
local core = require "wick.core"
local errors = require "wick.errors"

local tracing = {}

tracing.WEAK = { __mode = "v" }

---@class wick.Trace
---@field read table<table, true> the containers, and children of containers, that have been used
---@field snapshots wick.Snapshot[] of tables that must stay as they are
---@field at_start table<table, wick.Snapshot> of each of `tracing.groups`
---@field preludes function[] what to run before each replay

---The trace being made, if any.
---@type wick.Trace?
tracing.current = nil

---Whether the running function is one that backward calls again. Compiled functions inside it run eagerly, as a replay
---would hide which buffers are read, and record another graph.
tracing.is_repeated = false

local function swap_repeated(is_repeated)
  local before = tracing.is_repeated
  tracing.is_repeated = is_repeated
  return before
end

---Calls `fn`, which cannot yield, with `is_repeated` set.
---@param fn function
---@return any ...
function tracing.call_repeated(fn)
  return errors.finally(swap_repeated, swap_repeated(true), core.call_unyielding(fn))
end

---How many traces have begun. An object made after a trace began is not something that it read.
tracing.traces = 0

---Every module that holds another, or a tensor.
---@type table<table, true>
tracing.holders = setmetatable({}, { __mode = "k" })

---Every optimizer's groups.
---@type table<table, true>
tracing.groups = setmetatable({}, { __mode = "k" })

---@class wick.Snapshot
---@field of table
---@field values table a shallow copy
---@field size? integer nil if other keys may come and go

local function snapshot(of)
  local values, size = {}, 0
  for key, value in next, of do
    values[key], size = value, size + 1
  end
  return { of = of, values = values, size = size }
end

---@param taken wick.Snapshot
---@return boolean
function tracing.is_current(taken)
  local of, size = taken.of, 0
  for key, value in next, taken.values do
    local now = rawget(of, key)
    if not rawequal(now, value) and (type(now) ~= "number" or now == now or value == value) then return false end
  end
  if not taken.size then return true end
  for _ in next, of do
    size = size + 1
  end
  return size == taken.size
end

---@return wick.Trace
function tracing.new_trace()
  local at_start = {}
  for group in pairs(tracing.groups) do
    at_start[group] = snapshot(group)
  end
  return { read = {}, preludes = {}, snapshots = {}, at_start = at_start }
end

---While tracing, makes the plan depend on what a table holds now.
---@param fields table
---@param key? any the only one that matters
function tracing.watch(fields, key)
  local snapshots = assert(tracing.current).snapshots
  snapshots[#snapshots + 1] = key and { of = fields, values = { [key] = fields[key] } } or snapshot(fields)
end

local function put_back(indexes)
  for state, index in pairs(indexes) do
    state.__index = index
  end
end

---Calls `fn(...)`, which must not yield, and tells `hear` of each field that is read from some modules.
---@param states table<wick.nn.ModuleState, true> the modules' metatables
---@param hear fun(module: wick.nn.Module, key: any)
---@param fn function
---@return any ...
function tracing.hearing_reads(states, hear, fn, ...)
  local indexes = {}
  local function hearing(module, key)
    hear(module, key)
    local index = indexes[getmetatable(module)]
    if type(index) == "function" then return index(module, key) end
    return index[key]
  end
  for state in pairs(states) do
    indexes[state] = state.__index
  end
  for state in pairs(states) do
    state.__index = hearing
  end
  return errors.finally(put_back, indexes, pcall(fn, ...))
end

---@class wick.Watcher
---@field trace integer which trace made its plan
---@field touched? boolean something has changed since it last looked
---@field was table<table, table<any, {[1]: any, is_set: boolean}>> for each changed table and key, the value at that
---trace. It is held weakly, or any plan would keep alive the old weights of every model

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
      local was, value = watcher.was[fields] or {}, rawget(fields, key)
      was[key] = was[key] or setmetatable({ value, is_set = value ~= nil }, tracing.WEAK)
      watcher.was[fields], watcher.touched = was, true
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
