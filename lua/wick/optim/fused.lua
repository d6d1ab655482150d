---Optimizers whose step is one call of a kernel in src/ops/training/optimizers.c.
local Optimizer = require "wick.optim.optimizer"
local core = require "wick.core"
local errors = require "wick.errors"
local flat = require "wick.optim.flat"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack
local step, tune = core.namespaces.core.step, core.namespaces.core.tune

local SETTINGS, BUFFERS, NOTHING = 8, 3, {}

---@class wick.optim.Rule
---@field kernel string
---@field signature wick.Signature
---@field settings fun(group: wick.optim.Group): ... what the kernel reads
---@field buffers fun(group: wick.optim.Group): ... the name of each of the kernel's buffers, or false
---@field check? fun(group: wick.optim.Group): string? what is wrong with the options together
---@field lists? table<string, number[]> the defaults that a signature cannot spell
---@field initial? string the option that the buffers start from, if not from zero

---@class wick.optim.Tuning a group's options as the kernel has them
---@field values any[] as they were last read
---@field buffers (string|false)[]
---@field on table<string, wick.Tensor> the settings on each device
---@field of table<wick.Tensor, wick.Tensor> those of each parameter

---@class wick.optim.Fused : wick.optim.Optimizer
---@field rule wick.optim.Rule
---@field private _tunings table<wick.optim.Group, wick.optim.Tuning>
---@field private _entries any[]
local Fused = Optimizer:extend("Fused")

local IGNORED = { params = true, foreach = true, fused = true, capturable = true, differentiable = true }

function Fused:init(...)
  local defaults = self.rule.signature:bind(...)
  if defaults.differentiable then
    errors.raise(
      "NotImplementedError",
      "An optimizer's step has no gradient",
      "write the update with operators, from wick.autograd.grad(loss, parameters, {create_graph = true})"
    )
  end
  local params = defaults.params
  for name in pairs(IGNORED) do
    defaults[name] = nil
  end
  for name, list in pairs(self.rule.lists or NOTHING) do
    if defaults[name] == nil then defaults[name] = { unpack(list) } end
  end
  self._tunings, self._entries = {}, {}
  Optimizer.init(self, params, defaults)
end

local function is_fraction(value)
  return type(value) == "number" and value >= 0 and value < 1
end

---@return string? wanted what the option should be, if it is not
local function misfit(name, value, default)
  if name == "betas" then
    local fits = type(value) == "table" and #value == 2 and is_fraction(value[1]) and is_fraction(value[2])
    return not fits and "two numbers from 0 up to 1" or nil
  end
  if type(default) == "boolean" then return type(value) ~= "boolean" and "true or false" or nil end
  return not (type(value) == "number" and value >= 0 and value < math.huge) and "a finite number, 0 or more" or nil
end

local function check_options(self, group)
  for name, default in pairs(self.defaults) do
    local value = group[name]
    local wanted = misfit(name, value, default)
    if wanted then
      local is_typed = type(value) == (name == "betas" and "table" or type(default))
      local message = "Expected %s but got %s for the option '%s' of %s"
      errors.raise(
        is_typed and "ValueError" or "TypeError",
        message:format(wanted, signature.show(value), name, self.class_name)
      )
    end
  end
  local problem = self.rule.check and self.rule.check(group)
  if problem then errors.raise("ValueError", problem .. " in the options of " .. self.class_name) end
end

---A group may have fields of the user's own, but one that is an edit away from an option is taken for a slip.
function Fused:check_group(group)
  for name in pairs(group) do
    if self.defaults[name] == nil and not IGNORED[name] then
      local nearest, distance = errors.nearest(name, self.defaults)
      if distance <= 1 and #nearest > 3 then errors.check_options({ [name] = true }, self.defaults, self.class_name) end
    end
  end
  check_options(self, group)
end

local function misshapen(state, parameter)
  for name, value in pairs(state) do
    local is_unfit = wick.is_tensor(value)
      and (name == "step" and value:numel() ~= 1 or name ~= "step" and not value:is_same_size(parameter))
    if is_unfit then
      return ("has '%s' of shape %s for a parameter of shape %s"):format(
        name,
        signature.show(value.shape),
        signature.show(parameter.shape)
      )
    end
  end
end

function Fused:check_state(state, parameter)
  local problem = misshapen(state, parameter)
  if problem then flat.refuse(problem, self.class_name) end
end

---Every plan that took a step read some settings, and finds itself stale once they have other memory.
local function retire(tuning)
  for _, settings in pairs(tuning.on) do
    core.rebind(settings, wick.empty_like(settings))
  end
end

function Fused:_forget()
  for group, tuning in pairs(self._tunings) do
    retire(tuning)
    self._tunings[group] = nil
  end
end

local function differs(values, ...)
  for i = 1, select("#", ...) do
    if values[i] ~= select(i, ...) then return true end
  end
  return false
end

local function as_numbers(values)
  local numbers = {}
  for i = 1, SETTINGS do
    numbers[i] = values[i] == true and 1 or values[i] or 0
  end
  return numbers
end

---Brings a group's options into its tensors, if they have changed.
---@return wick.optim.Tuning
local function refresh(self, group)
  local rule, tuning = self.rule, self._tunings[group]
  if tuning and not differs(tuning.values, rule.settings(group)) then return tuning end
  check_options(self, group)
  if tuning and differs(tuning.buffers, rule.buffers(group)) then
    retire(tuning)
    tuning = nil
  end
  tuning = tuning or { buffers = { rule.buffers(group) }, on = {}, of = {} }
  local values = { rule.settings(group) }
  for _, settings in pairs(tuning.on) do
    tune(settings, as_numbers(values))
  end
  self._tunings[group], tuning.values = tuning, values
  return tuning
end

---Lists each parameter with its tensors, for the kernel. `true` stands for one that is missing.
local function list_entries(self)
  local entries, states, groups, at = self._entries, self.state, self.param_groups, 0
  for g = 1, #groups do
    local tuning, params = refresh(self, groups[g]), groups[g].params
    local buffers = tuning.buffers
    local first, second, third = buffers[1] or false, buffers[2] or false, buffers[3] or false
    for i = 1, #params do
      local parameter = params[i]
      local state = states[parameter] or NOTHING
      entries[at + 1], entries[at + 2] = parameter, tuning.of[parameter] or true
      entries[at + 3] = first and (state.step or true)
      entries[at + 4] = first and (state[first] or true)
      entries[at + 5] = second and (state[second] or true)
      entries[at + 6] = third and (state[third] or true)
      at = at + 3 + BUFFERS
    end
  end
  for i = #entries, at + 1, -1 do
    entries[i] = nil
  end
  return entries
end

local function settings_for(tuning, parameter)
  local device = tostring(parameter.device)
  if not tuning.on[device] then
    local settings = wick.empty(SETTINGS, { dtype = "float64", device = device })
    tune(settings, as_numbers(tuning.values))
    tuning.on[device] = wick.keep(settings)
  end
  return tuning.on[device]
end

local function new_buffer(parameter, value)
  local buffer = wick.empty_like(parameter)
  local parts = buffer:is_complex() and wick.view_as_real(buffer) or buffer
  parts:fill_(value)
  return wick.keep(buffer)
end

local function settle_state(self, group, parameter, buffers)
  local state = self.state[parameter] or {}
  local problem = misshapen(state, parameter)
  if problem then
    errors.raise("ShapeError", "The optimizer " .. problem, "drop it with optimizer.state[parameter] = nil")
  end
  for name, value in pairs(state) do
    -- A plan may hold the memory of state that is in place, so that stays as it is.
    if wick.is_tensor(value) and not Optimizer.is_placed(name, value, parameter) then
      local has_values = parameter.is_meta or not value.is_meta
      state[name] = has_values and Optimizer.place_state(name, value, parameter) or nil
    end
  end
  state.step = state.step or wick.keep(parameter:new_zeros({}, { dtype = "float64" }))
  for i = 1, BUFFERS do
    local name = buffers[i]
    if name then state[name] = state[name] or new_buffer(parameter, group[self.rule.initial] or 0) end
  end
  self.state[parameter] = state
end

---Makes the tensors that a step lacks, and moves those whose parameter has moved.
local function settle(self)
  for _, group in ipairs(self.param_groups) do
    local tuning = self._tunings[group]
    for _, parameter in ipairs(group.params) do
      if parameter.grad then
        tuning.of[parameter] = settings_for(tuning, parameter)
        if tuning.buffers[1] then settle_state(self, group, parameter, tuning.buffers) end
      end
    end
  end
end

---Updates each parameter that has a gradient.
---@param closure? fun(): any computes the loss and its gradients first
---@return any loss what the closure gave
function Fused:step(closure)
  local loss = closure ~= nil and wick.enable_grad(closure) or nil
  if not step(self.rule.kernel, list_entries(self)) then
    wick.scope(settle, self)
    if not step(self.rule.kernel, list_entries(self)) then
      errors.raise("TypeError", "The optimizer's state has something that is not a tensor with elements of its own")
    end
  end
  if tracing.current then
    tracing.before_replay(function()
      for g = 1, #self.param_groups do
        refresh(self, self.param_groups[g])
      end
    end)
  end
  return loss
end

Fused._tuned_step = Fused.step

return Fused
