---Making a plan from one call, and telling whether the modules that it read are still as they were.
local core = require "wick.core"
local template = require "wick.template"
local tracing = require "wick.tracing"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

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
---@field fingerprint integer of the constants in the graph of its results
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
---the containers whose children it read, so the trace listens to every such child.
---@return table<wick.nn.ModuleState, true>
local function states_of_children()
  local states = {}
  for holder in pairs(tracing.holders) do
    for i = 1, #holder do
      local state = type(rawget(holder, i)) == "table" and getmetatable(rawget(holder, i))
      if type(state) == "table" and state.born then states[state] = true end
    end
  end
  return states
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
  local since = core.next_serial()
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
  plan.needs_grad, plan.fingerprint = {}, core.fingerprint(results, since)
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
  local children = states_of_children()
  local function note_read(module)
    trace.read[module] = true
  end
  tracing.watchers[plan] = true
  tracing.current = trace
  local ok, results =
    pcall(tracing.hearing_reads, children, note_read, wick.scope, watch, plan, fn, arguments, tensors, held)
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
