---Making a plan from one call, and telling whether the modules that it read are still as they were.
local core = require "wick.core"
local template = require "wick.compile.template"
local tracing = require "wick.tracing"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = rawget(table, "unpack") or rawget(_G, "unpack")

local plans = {}

---@class wick.Plan : wick.Watcher
---@field arguments wick.Template[]
---@field signature string the arguments and the grad mode in words
---@field handle? userdata nil if such calls run eagerly
---@field obstacle? string why they do
---@field unsettled? string why the traced call was not typical, and so gave no plan
---@field results wick.Template[]
---@field gives_tensor boolean its one result is a tensor, just as a replay gives it
---@field is_simple boolean it also takes one tensor, and has nothing to run before it
---@field has_out? boolean it writes its results to `out`
---@field leaves? wick.Tensor[] what its results need gradients for, beside the arguments
---@field needs_grad boolean[] for each tensor among its results
---@field preludes function[]
---@field lists table[] each has a `container`, and the `n` numbered children that it had
---@field snapshots wick.Snapshot[]

---@param templates wick.Template[]
---@param tensors wick.Tensor[]
---@return string
function plans.signature(templates, tensors)
  return template.text(templates, tensors) .. (wick.is_grad_enabled() and "" or " in no_grad")
end

---Numbered children are plain entries of their container, so replacing one cannot be seen as it happens. A plan checks
---the containers whose children it read. To learn which those are, each child's `__index` is replaced for the trace.
---@return table<table, function|table> indexes what each child's metatable had
local function indexes_of_children()
  local indexes = {}
  for holder in pairs(tracing.holders) do
    for i = 1, #holder do
      local state = type(rawget(holder, i)) == "table" and getmetatable(rawget(holder, i))
      if type(state) == "table" and state.born then indexes[state] = state.__index end
    end
  end
  return indexes
end

local function noting_reads(read, indexes)
  return function(module, key)
    read[module] = true
    local index = indexes[getmetatable(module)]
    if type(index) == "function" then return index(module, key) end
    return index[key]
  end
end

local function set_indexes(indexes, replacement)
  for state, index in pairs(indexes) do
    state.__index = replacement or index
  end
end

---A read of a tensor cannot be noted, so every list of them counts. The lists are weak, as a plan may outlive those.
local function lists_used(read)
  local lists = {}
  for holder in pairs(tracing.holders) do
    local children, used = setmetatable({ container = holder, n = #holder }, tracing.WEAK), read[holder]
    for i = 1, #holder do
      children[i] = rawget(holder, i)
      used = used or read[children[i]] or core.is_tensor(children[i])
    end
    if used and children[1] then lists[#lists + 1] = children end
  end
  return lists
end

local function fields_unchanged(plan)
  for fields, values in pairs(plan.was) do
    for key, was in pairs(values) do
      if was.is_set ~= (was[1] ~= nil) or not rawequal(rawget(fields, key), was[1]) then return false end
    end
  end
  plan.touched = false
  return true
end

---@param plan wick.Plan
---@return boolean
function plans.modules_unchanged(plan)
  local lists = plan.lists
  for i = 1, #lists do
    local children = lists[i]
    local list = children.container
    if list then
      if rawget(list, children.n + 1) ~= nil then return false end
      for k = 1, children.n do
        if children[k] == nil or not rawequal(rawget(list, k), children[k]) then return false end
      end
    end
  end
  return not plan.touched or fields_unchanged(plan)
end

---@param plan wick.Plan
---@return boolean
function plans.objects_unchanged(plan)
  local snapshots = plan.snapshots
  for i = 1, #snapshots do
    if not tracing.is_current(snapshots[i]) then return false end
  end
  return true
end

local function is_unchanged(plan, arguments, tensors)
  local now = {}
  local count = template.match(plan.arguments, now, unpack(arguments, 1, arguments.n))
  for i = 1, count or 0 do
    if not rawequal(now[i], tensors[i]) then return false end
  end
  return count ~= nil
end

local function pack_outcome(ok, ...)
  return ok, varargs.pack(...)
end

---Runs in a scope, so that all the function's tensors but those returned are gone when the trace ends.
local function watch(plan, fn, arguments, tensors, held)
  local stand_ins
  held.trace, stand_ins = core.begin_trace(tensors, #tensors)
  template.substitute(plan.arguments, arguments, tensors, stand_ins)
  for _, object in ipairs(template.objects(plan.arguments)) do
    tracing.watch(object)
  end
  local ok, outcome = pack_outcome(core.call_unyielding(fn, unpack(arguments, 1, arguments.n)))
  template.substitute(plan.arguments, arguments, stand_ins, tensors)
  if not ok then error(outcome[1], 0) end

  local results, leaves
  plan.results, results = template.of(outcome)
  if not is_unchanged(plan, arguments, tensors) then
    plan.obstacle = "it changes a table that it is given"
  elseif not (fields_unchanged(plan) and plans.objects_unchanged(plan)) then
    plan.unsettled = "its last call changed a module, an optimizer or an object that it was given"
  elseif template.objects(plan.results)[1] then
    plan.obstacle = "it returns an object, whose tensors a plan cannot replace"
  end
  if plan.obstacle or plan.unsettled then
    wick.keep(arguments)
    return results, outcome
  end
  plan.needs_grad = {}
  for i, result in ipairs(results) do
    plan.needs_grad[i] = result.requires_grad
  end
  results, plan.obstacle, leaves = core.take_trace_results(held.trace, results, #results)
  plan.leaves = wick.keep(leaves)
  return results
end

local function is_one_tensor(templates)
  return #templates == 1 and templates[1].is_tensor == true
end

---Calls `fn` and plans what it did.
---@param fn function|table
---@param arguments table with a count in `n`
---@return wick.Plan plan with a handle or an obstacle, or else unsettled
---@return wick.Tensor[] results the tensors among the call's results
function plans.trace(fn, arguments)
  tracing.traces = tracing.traces + 1
  local templates, tensors = template.of(arguments)
  local plan = { arguments = templates, signature = plans.signature(templates, tensors), trace = tracing.traces }
  -- The trace's place is made first, as it must be closed even if Lua then runs out of memory.
  local trace, held = tracing.new_trace(), { trace = false }
  plan.was, plan.preludes, plan.snapshots = setmetatable({}, { __mode = "k" }), trace.preludes, trace.snapshots
  local indexes = indexes_of_children()
  local noting = noting_reads(trace.read, indexes)
  tracing.watchers[plan] = true
  tracing.current = trace
  set_indexes(indexes, noting)
  local ok, results = pcall(wick.scope, watch, plan, fn, arguments, tensors, held)
  set_indexes(indexes)
  tracing.current = nil
  if ok and not (plan.obstacle or plan.unsettled) then
    local ended, handle = pcall(core.end_trace, held.trace)
    ok, results, plan.handle = ended, ended and results or handle, ended and handle or nil
  end
  core.close_compiled(held.trace)
  if not ok then error(results, 0) end
  if not (plan.handle or plan.obstacle or plan.unsettled) then
    plan.unsettled = "its last call made a tensor that is still held elsewhere"
  end
  plan.lists = lists_used(trace.read)
  plan.gives_tensor = is_one_tensor(plan.results) and not plan.leaves
  local has_checks = plan.preludes[1] or plan.snapshots[1]
  plan.is_simple = plan.gives_tensor and is_one_tensor(templates) and plan.handle ~= nil and not has_checks
  return plan, results
end

return plans
