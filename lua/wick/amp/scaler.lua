---wick.amp.GradScaler: multiplies the loss so that small float16 gradients do not vanish.
local Class = require "wick.class"
local errors = require "wick.errors"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local wick = require "wick"

---@class wick.amp.GradScaler
---@field private _scale number
---@field private _streak integer updates since the last overflow or growth
---@field private _checks table<table, {overflowed: boolean, stepped: boolean?}> by optimizer, since the last update
---@field private _enabled boolean
---@field growth_factor number
---@field backoff_factor number
---@field growth_interval integer
---@overload fun(device?: wick.DeviceLike|table, options?: table): wick.amp.GradScaler
local GradScaler = Class("GradScaler")

local INIT = signature.new(
  "GradScaler",
  "any device=None, float init_scale=65536, float growth_factor=2, float backoff_factor=0.5, "
    .. "count growth_interval=2000, bool enabled=true"
)

local function is_between(value, low, high)
  return value > low and value < high
end

function GradScaler:init(...)
  local given = INIT:bind(...)
  local ranges = { init_scale = { 0, math.huge }, growth_factor = { 1, math.huge }, backoff_factor = { 0, 1 } }
  for name, range in pairs(ranges) do
    if not is_between(given[name], range[1], range[2]) then
      INIT:blame(name, "ValueError", ("Expected a number between %s and %s"):format(range[1], range[2]))
    end
  end
  self.growth_factor, self.backoff_factor = given.growth_factor, given.backoff_factor
  self.growth_interval, self._enabled = given.growth_interval, given.enabled
  self._scale, self._streak, self._checks = given.init_scale, 0, {}
end

---@return boolean
function GradScaler:is_enabled()
  return self._enabled
end

---@return number
function GradScaler:get_scale()
  return self._enabled and self._scale or 1
end

---The loss, or each of an array of them, times the scale.
---@param loss wick.Tensor|wick.Tensor[]
---@return any
function GradScaler:scale(loss)
  if not self._enabled then return loss end
  if tracing.current then tracing.watch(self, "_scale") end
  -- As a tensor, the scale widens a float16 loss, which could not hold the product.
  if type(loss) ~= "table" then
    return wick.mul(loss, wick.tensor(self._scale, { dtype = "float32", device = "cpu" }))
  end
  local scaled = {}
  for i, each in ipairs(loss) do
    scaled[i] = self:scale(each)
  end
  return scaled
end

---Reads one value from each device, whatever the number of gradients.
local function unscale(gradients, scale)
  local extremes, overflowed = {}, false
  for _, grad in ipairs(gradients) do
    local list = extremes[grad.device] or {}
    extremes[grad.device], list[#list + 1] = list, wick.linalg.vector_norm(grad:mul_(1 / scale), math.huge):double()
  end
  for _, list in pairs(extremes) do
    overflowed = overflowed or not wick.stack(list):isfinite():all():item()
  end
  return overflowed
end

---Divides the optimizer's gradients by the scale, so that they can be clipped or read before `step`.
---@param optimizer wick.optim.Optimizer
function GradScaler:unscale_(optimizer)
  if not self._enabled then return end
  if self._checks[optimizer] then
    errors.raise("RuntimeError", "These gradients have already been unscaled", "call scaler:update() after each step")
  end
  local gradients = {}
  for _, group in ipairs(optimizer.param_groups) do
    for _, parameter in ipairs(group.params) do
      local grad = parameter.grad
      if grad and grad.dtype == wick.float16 then
        errors.raise("ValueError", "Cannot unscale float16 gradients", "keep the parameters in float32, under autocast")
      end
      gradients[#gradients + 1] = grad and grad:numel() > 0 and grad or nil
    end
  end
  self._checks[optimizer] = { overflowed = wick.no_grad(wick.scope, unscale, gradients, self._scale) }
end

---Unscales the gradients if they have not been, and steps unless one of them is infinite or NaN.
---@param optimizer wick.optim.Optimizer
function GradScaler:step(optimizer)
  if not self._enabled then return optimizer:step() end
  local check = self._checks[optimizer]
  if not check or check.stepped then self:unscale_(optimizer) end
  check = self._checks[optimizer]
  check.stepped = true
  if not check.overflowed then return optimizer:step() end
end

---Ends an iteration: shrinks the scale after an overflow, and grows it after `growth_interval` with none.
---@param new_scale? number sets the scale instead
function GradScaler:update(new_scale)
  if not self._enabled then return end
  if new_scale ~= nil and not (type(new_scale) == "number" and is_between(new_scale, 0, math.huge)) then
    errors.raise("ValueError", "Expected a number above 0 for argument #2 'new_scale' in call to update")
  elseif not (new_scale or next(self._checks)) then
    errors.raise("RuntimeError", "There has been no step since the last update", "call scaler:step(optimizer) first")
  end
  local overflowed = false
  for _, check in pairs(self._checks) do
    overflowed = overflowed or check.overflowed
  end
  self._checks = {}
  if new_scale then
    self._scale = new_scale
  elseif overflowed then
    self._scale, self._streak = self._scale * self.backoff_factor, 0
  elseif self._streak + 1 < self.growth_interval then
    self._streak = self._streak + 1
  else
    local grown = self._scale * self.growth_factor
    self._scale, self._streak = grown <= wick.finfo("float32").max and grown or self._scale, 0
  end
end

local FIELDS = {
  scale = "_scale",
  growth_factor = "growth_factor",
  backoff_factor = "backoff_factor",
  growth_interval = "growth_interval",
  _growth_tracker = "_streak",
}

---@return table<string, wick.Tensor> state which `wick.save` takes
function GradScaler:state_dict()
  local state = {}
  for name, field in pairs(FIELDS) do
    state[name] = wick.tensor(self[field], { dtype = "float64", device = "cpu" })
  end
  return state
end

---@param state table<string, wick.Tensor>
function GradScaler:load_state_dict(state)
  local values = {}
  for name, field in pairs(FIELDS) do
    if type(state) ~= "table" or not wick.is_tensor(state[name]) then
      errors.raise("ValueError", ("The state has no tensor '%s' in call to load_state_dict"):format(name))
    end
    values[field] = state[name]:item()
  end
  for field, value in pairs(values) do
    self[field] = value
  end
end

return GradScaler
