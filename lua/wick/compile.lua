---wick.compile: plans a function once for each form of its arguments, and replays the plan in one C call.
local Job = require "wick.compile.job"
local core = require "wick.core"
local errors = require "wick.errors"
local plans = require "wick.compile.plan"
local template = require "wick.template"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack
local match, replay = template.match, core.replay
local modules_unchanged, objects_unchanged = plans.modules_unchanged, plans.objects_unchanged

---How many calls in a row may fail to use a plan before the function says why.
local PATIENCE = 8

---The tensors of the call in hand. It is weak, so that they do not outlive the call.
local tensors = setmetatable({}, { __mode = "v" })

---@class wick.Compiled
---@field traces integer how many times the function has been traced
---@field reason? string why the latest call that could not use a plan could not
---@field private fn function|table
---@field private plans wick.Plan[] the most recently used first
---@field private max_plans integer
---@field private on_retrace? fun(reason: string)
---@field private misses integer calls in a row that used no plan
---@field [string] any a compiled module's fields and methods
---@overload fun(...): ...
local Compiled = {}

---The fields that may be nil, and are not the module's to answer.
local OWN_FIELDS = { reason = true, on_retrace = true, unsettled = true, has_complained = true }

---A compiled module stands in for the module, whose fields it shows and whose methods it passes on.
function Compiled:__index(key)
  local module = self._stands_for
  if Compiled[key] or OWN_FIELDS[key] or not module then return Compiled[key] end
  local value = module[key]
  if type(value) ~= "function" then return value end
  local function in_its_place(first, ...)
    return rawequal(first, module) and self or first, ...
  end
  return function(receiver, ...)
    return in_its_place(value(rawequal(receiver, self) and module or receiver, ...))
  end
end

---The tensors that a last argument `{out = ...}` names, which is how a call asks to allocate nothing.
local function out_of(...)
  local count = select("#", ...)
  local last = count > 0 and select(count, ...)
  if type(last) == "table" and not getmetatable(last) and next(last) == "out" and not next(last, "out") then
    return last.out
  end
end

local function store(out, ...)
  local targets = wick.is_tensor(out) and { out } or out
  if type(targets) ~= "table" or #targets ~= select("#", ...) then
    errors.raise("TypeError", "Expected 'out' to have a tensor for each result of the compiled function")
  end
  -- A later result may be an earlier target, so it is set aside before that is written.
  local results = { ... }
  for i = 2, #results do
    if wick.is_tensor(results[i]) then results[i] = results[i]:clone() end
  end
  for i, target in ipairs(targets) do
    core.namespaces.core.store(results[i], { out = target })
  end
end

local function spread(out)
  if type(out) == "table" then return unpack(out) end
  return out
end

local function writing_to_out(fn)
  return function(...)
    local arguments = { ... }
    wick.no_grad(store, out_of(...), wick.no_grad(fn, unpack(arguments, 1, select("#", ...) - 1)))
  end
end

local function run_eagerly(self, ...)
  if not out_of(...) then return self.fn(...) end
  writing_to_out(self.fn)(...)
  return spread(out_of(...))
end

---Turns what a replay gave into what the function returned.
local function results_of(self, plan, outcome, ...)
  if plan.has_out then return spread(out_of(...)) end
  local results = type(outcome) == "table" and outcome or { outcome }
  if plan.leaves then results = require("wick.compile.recompute")(self.fn, plan, results, ...) end
  local values = template.build(plan.results, results)
  return unpack(values, 1, values.n)
end

local MISFITS = {
  arguments = "its arguments are %s",
  modes = "its arguments are %s, or autocast or the default device or dtype has changed",
  gradients = "the gradients that it reads have come or gone",
  stale = "a tensor that it uses has been moved, reshaped or frozen",
  modules = "a module has been changed, or put in another mode",
  objects = "an optimizer, or an object that it is given, has been changed",
  overlaps = "it writes to memory that two of its tensors share",
}

local function complain(self, reason)
  self.reason, self.misses = reason, self.misses + 1
  if self.on_retrace then return self.on_retrace(reason) end
  local io = rawget(_G, "io")
  if self.misses == PATIENCE and not self.has_complained and io then
    self.has_complained = true
    io.stderr:write(
      ("wick.compile: %d calls in a row could not use a plan; the last because %s\n"):format(PATIENCE, reason)
    )
    if reason:find("^its arguments") then
      io.stderr:write("hint: keep shapes fixed, and pass a number that changes as a tensor\n")
    end
  end
end

local function promote(list, position)
  table.insert(list, 1, table.remove(list, position))
end

---Offers the call to each plan through `attempt`, which gives a string if the plan does not fit.
---@return wick.Plan? plan
---@return any outcome what `attempt` gave, or why no plan would do
local function find(self, attempt, option, ...)
  local list, why, position = self.plans, nil, 1
  while list[position] do
    local plan = list[position]
    local count = plan.handle and match(plan.arguments, tensors, ...)
    local outcome = not count and "arguments" or not modules_unchanged(plan) and "modules"
    outcome = outcome or not objects_unchanged(plan) and "objects"
    if not outcome then
      for i = 1, #plan.preludes do
        plan.preludes[i]()
      end
      outcome = attempt(plan.handle, tensors, count, option)
    end
    if type(outcome) ~= "string" then
      if position > 1 then promote(list, position) end
      self.misses = 0
      return plan, outcome
    end
    if outcome == "busy" or outcome == "overlaps" then return nil, outcome end
    if outcome == "stale" or outcome == "objects" then
      table.remove(list, position)
    else
      position = position + 1
    end
    if not why or why == "arguments" then why = outcome end
  end
  return nil, why
end

local function known_obstacle(self, signature, ...)
  for _, plan in ipairs(self.plans) do
    if
      plan.obstacle
      and plan.signature == signature
      and match(plan.arguments, tensors, ...)
      and modules_unchanged(plan)
    then
      return plan.obstacle
    end
  end
end

local function call_unplanned(self, why, ...)
  if why == "busy" then return run_eagerly(self, ...) end
  local arguments = varargs.pack(...)
  local signature = plans.signature(template.of(arguments))
  local obstacle = why == "overlaps" and MISFITS.overlaps or known_obstacle(self, signature, ...)
  if obstacle then
    complain(self, obstacle)
    return run_eagerly(self, ...)
  end
  if self.traces > 0 then complain(self, self.unsettled or MISFITS[why or "arguments"]:format(signature)) end

  local has_out = out_of(...) ~= nil
  local plan, results = plans.trace(has_out and writing_to_out(self.fn) or self.fn, arguments)
  self.traces, plan.has_out = self.traces + 1, has_out
  self.unsettled = plan.unsettled
  if not self.unsettled then
    table.insert(self.plans, 1, plan)
    self.plans[self.max_plans + 1] = nil
  end
  return results_of(self, plan, results, ...)
end

function Compiled:__call(...)
  if tracing.current or tracing.is_repeated then return run_eagerly(self, ...) end
  -- One tensor to one tensor, by the plan used last, is most calls, and is worth sparing the search.
  local last = self.plans[1]
  if last and last.is_simple and select("#", ...) == 1 and modules_unchanged(last) then
    local outcome = replay(last.handle, ...)
    if type(outcome) ~= "string" then
      self.misses = 0
      return outcome
    end
  end
  local plan, outcome = find(self, replay, nil, ...)
  if not plan then return call_unplanned(self, outcome, ...) end
  if plan.gives_tensor then return outcome end
  return results_of(self, plan, outcome, ...)
end

---Backward calls the function again, by when the caller may have changed the arguments.
local function copies_of(plan, ...)
  local copies = template.gather(plan.arguments, ...)
  for i, tensor in ipairs(copies) do
    copies[i] = wick.keep(tensor:clone())
  end
  return template.build(plan.arguments, copies)
end

local function begin(self, on_thread, ...)
  local plan, outcome ---@type wick.Plan?, any
  if not (tracing.current or tracing.is_repeated) then
    plan, outcome = find(self, core.start_job, on_thread, ...)
  end
  local arguments = varargs.pack(...)
  if plan then
    if plan.leaves then arguments = copies_of(plan, ...) end
    return Job.new(outcome, function(results)
      return results_of(self, plan, results, unpack(arguments, 1, arguments.n))
    end)
  end
  local results = wick.keep(varargs.pack(self(...)))
  return Job.new(nil, function()
    return unpack(results, 1, results.n)
  end)
end

---Begins a call that `job:advance(seconds)` takes further. With no plan free for it, the whole call is made at once.
---@return wick.Job
function Compiled:start(...)
  return begin(self, false, ...)
end

---As `start`, but a thread of its own does the work; ask `job:poll()`.
---@return wick.Job
function Compiled:spawn(...)
  return begin(self, true, ...)
end

function Compiled:__tostring()
  local lines = { ("compiled function with %d plan%s"):format(#self.plans, #self.plans == 1 and "" or "s") }
  for _, plan in ipairs(self.plans) do
    local steps = plan.handle and core.describe_plan(plan.handle) or { "runs eagerly, because " .. plan.obstacle }
    lines[#lines + 1] = ("for %s: %s"):format(plan.signature, table.concat(steps, "\n  "))
  end
  if self.reason then
    lines[#lines + 1] = ("traced %d times; the last call without a plan: %s"):format(self.traces, self.reason)
  end
  return table.concat(lines, "\n")
end

---@class wick.CompileOptions
---@field max_plans? integer how many plans are kept; 16 by default
---@field on_retrace? fun(reason: string) hears why a call after the first uses no plan, in place of a warning

---A callable with the results of `fn`, which is planned once for each form of its arguments.
---@param fn function|table a function or a module
---@param options? wick.CompileOptions
---@return wick.Compiled
local function compile(fn, options)
  errors.check_callable(fn, 1, "compile")
  errors.check_options(options, { max_plans = true, on_retrace = true }, "compile")
  options = options or {}
  local max_plans = options.max_plans or 16
  if type(max_plans) ~= "number" or max_plans < 1 or max_plans % 1 ~= 0 then
    errors.raise("ValueError", "Expected a whole number above 0 for 'max_plans' in call to compile")
  end
  if options.on_retrace ~= nil then errors.check_callable(options.on_retrace, 2, "compile") end
  local compiled =
    { fn = fn, plans = {}, traces = 0, misses = 0, max_plans = max_plans, on_retrace = options.on_retrace }
  compiled._stands_for = tree.is_module(fn) and fn
  return setmetatable(compiled, Compiled --[[@as table]])
end

return compile
