---wick.optim.lr_scheduler. Epochs are counts, from 0. As in PyTorch, most schedules multiply the rate that they find,
---so that several can work on one optimizer.
local LRScheduler = require "wick.optim.scheduler"
local errors = require "wick.errors"
local names = require "wick.names"
local signature = require "wick.signature"
local wick = require "wick"

local cos, floor, pi = math.cos, math.floor, math.pi

---@class wick.optim.lr_scheduler
---@field [string] fun(...: any): wick.optim.LRScheduler
local schedulers = { LRScheduler = LRScheduler }

---A class whose arguments become its fields. Its `prepare`, if it has one, checks and completes them.
---@return any
local function define(name, parameters)
  local class = LRScheduler:extend(name)
  class.formal = signature.new(name, parameters)
  function class:init(...)
    for key, value in pairs(class.formal:bind(...)) do
      self[key] = value
    end
    self:attach(self.optimizer)
    if self.prepare then self:prepare() end
    if class.formal:names().last_epoch then LRScheduler.init(self, self.optimizer, self.last_epoch) end
  end
  schedulers[name] = class
  return class
end

local function schedule(name, parameters)
  return define(name, "table optimizer, " .. parameters .. ", int last_epoch=-1")
end

local function expect(self, name, holds, wanted)
  if not holds then
    self.formal:blame(name, "ValueError", ("Expected %s but got %s"):format(wanted, signature.show(self[name])))
  end
end

---Takes an argument that is one value for all groups, or a list with one for each, and gives the list.
local function per_group(self, name, kind)
  local given, list, count = self[name], {}, #self.optimizer.param_groups
  local is_list = type(given) == "table" and not getmetatable(given)
  expect(self, name, not is_list or #given == count, ("one value, or one for each of %d groups,"):format(count))
  for i = 1, count do
    list[i] = self.formal:check_as(name, kind, is_list and given[i] or given)
  end
  self[name] = nil
  return list
end

local function take_lambdas(self)
  self.lr_lambdas = per_group(self, "lr_lambda", "callable")
end

local LambdaLR = schedule("LambdaLR", "any lr_lambda")
LambdaLR.prepare = take_lambdas
function LambdaLR:rate(_, base, group)
  return base * self.lr_lambdas[group](self.last_epoch)
end

local MultiplicativeLR = schedule("MultiplicativeLR", "any lr_lambda")
MultiplicativeLR.prepare = take_lambdas
function MultiplicativeLR:rate(lr, _, group)
  return self.last_epoch > 0 and lr * self.lr_lambdas[group](self.last_epoch) or lr
end

---Makes a class multiply the rate by a factor for each epoch.
local function scaling(class, factor)
  function class:rate(lr)
    return self.is_resuming and lr or lr * factor(self, self.last_epoch)
  end
end

local StepLR = schedule("StepLR", "count step_size, float gamma=0.1")
function StepLR:rate(lr)
  return self.last_epoch > 0 and self.last_epoch % self.step_size == 0 and lr * self.gamma or lr
end

local MultiStepLR = schedule("MultiStepLR", "ints milestones, float gamma=0.1")
function MultiStepLR:rate(lr)
  for _, milestone in ipairs(self.milestones) do
    if milestone == self.last_epoch then lr = lr * self.gamma end
  end
  return lr
end

scaling(schedule("ExponentialLR", "float gamma"), function(self, epoch)
  return epoch > 0 and self.gamma or 1
end)

local ConstantLR = schedule("ConstantLR", "probability factor=None, size total_iters=5")
function ConstantLR:prepare()
  self.factor = self.factor or (1 / 3)
  expect(self, "factor", self.factor > 0, "a factor above 0")
end
function ConstantLR:rate(lr)
  if self.total_iters == 0 then return lr end
  return self.last_epoch == 0 and lr * self.factor or self.last_epoch == self.total_iters and lr / self.factor or lr
end

local LinearLR = schedule("LinearLR", "probability start_factor=None, probability end_factor=1, size total_iters=5")
function LinearLR:prepare()
  self.start_factor = self.start_factor or (1 / 3)
  expect(self, "start_factor", self.start_factor > 0, "a factor above 0")
end
scaling(LinearLR, function(self, epoch)
  local start, rise = self.start_factor, self.end_factor - self.start_factor
  if epoch == 0 then return start end
  return epoch > self.total_iters and 1 or math.max(0, 1 + rise / (self.total_iters * start + (epoch - 1) * rise))
end)

scaling(schedule("PolynomialLR", "size total_iters=5, float power=1"), function(self, epoch)
  if epoch == 0 or epoch > self.total_iters then return 1 end
  return ((1 - epoch / self.total_iters) / (1 - (epoch - 1) / self.total_iters)) ^ self.power
end)

---Half a wave from `from` to `to`.
local function cosine(from, to, fraction)
  return to + (from - to) / 2 * (1 + cos(pi * fraction))
end

local function linear(from, to, fraction)
  return from + (to - from) * fraction
end

local CosineAnnealingLR = schedule("CosineAnnealingLR", "count T_max, float eta_min=0")
function CosineAnnealingLR:rate(lr, base)
  local epoch, period, least = self.last_epoch, self.T_max, self.eta_min
  if epoch == 0 or self.is_resuming then return lr end
  if (epoch - 1 - period) % (2 * period) == 0 then return lr + cosine(0, base - least, 1 / period) end
  return least + (lr - least) * (1 + cos(pi * epoch / period)) / (1 + cos(pi * (epoch - 1) / period))
end

local WarmRestarts = schedule("CosineAnnealingWarmRestarts", "count T_0, count T_mult=1, float eta_min=0")
function WarmRestarts:rate(_, base)
  local into, period = self.last_epoch, self.T_0
  if self.T_mult == 1 then into = into % period end
  while into >= period do
    into, period = into - period, period * self.T_mult
  end
  return cosine(base, self.eta_min, into / period)
end

local RESTART_STEP = signature.of_method("step", "float epoch=None")

---@param epoch? number where to go to, which may be part of the way through one
function WarmRestarts:step(epoch)
  LRScheduler.check_step(self)
  epoch = RESTART_STEP:unpack(epoch) or self.last_epoch + 1
  if not (epoch >= 0 and epoch < 2 ^ 53) then RESTART_STEP:blame("epoch", "ValueError", "Expected 0 or more") end
  self:advance(epoch)
  self.last_epoch = floor(epoch)
end

local function take_momentums(self)
  self.base_momentums, self.max_momentums =
    per_group(self, "base_momentum", "float"), per_group(self, "max_momentum", "float")
  local defaults = self.optimizer.defaults
  expect(
    self,
    "cycle_momentum",
    not self.cycle_momentum or defaults.betas or defaults.momentum,
    "false, as the optimizer has no momentum,"
  )
end

---The momentum goes down as the rate goes up.
local function set_momentum(self, position, momentum)
  local group = self.optimizer.param_groups[position]
  if self.cycle_momentum and group.betas then
    group.betas = { momentum, group.betas[2] }
  elseif self.cycle_momentum then
    group.momentum = momentum
  end
end

local function start_from(self, rates)
  for i, group in ipairs(self.last_epoch == -1 and self.optimizer.param_groups or {}) do
    group.initial_lr = rates[i]
  end
end

local CyclicLR = schedule(
  "CyclicLR",
  "any base_lr, any max_lr, count step_size_up=2000, size step_size_down=None, "
    .. "{triangular|triangular2|exp_range} mode=triangular, float gamma=1, callable scale_fn=None, "
    .. "{cycle|iterations} scale_mode=cycle, bool cycle_momentum=true, any base_momentum=0.8, any max_momentum=0.9"
)
function CyclicLR:prepare()
  self.step_size_down, self.max_lrs = self.step_size_down or self.step_size_up, per_group(self, "max_lr", "float")
  take_momentums(self)
  start_from(self, per_group(self, "base_lr", "float"))
end
function CyclicLR:rate(_, base, group)
  local epoch, up, down = self.last_epoch, self.step_size_up, self.step_size_down
  local cycle, into = floor(epoch / (up + down)) + 1, epoch % (up + down)
  local scale = self.scale_fn and self.scale_fn(self.scale_mode == "cycle" and cycle or epoch)
    or self.mode == "triangular2" and 0.5 ^ (cycle - 1)
    or self.mode == "exp_range" and self.gamma ^ epoch
    or 1
  local height = scale * (into <= up and into / up or 1 - (into - up) / down)
  set_momentum(self, group, linear(self.max_momentums[group], self.base_momentums[group], height))
  return linear(base, self.max_lrs[group], height)
end

local OneCycleLR = schedule(
  "OneCycleLR",
  "any max_lr, count total_steps=None, count epochs=None, count steps_per_epoch=None, probability pct_start=0.3, "
    .. "{cos|linear} anneal_strategy=cos, bool cycle_momentum=true, any base_momentum=0.85, any max_momentum=0.95, "
    .. "float div_factor=25, float final_div_factor=1e4, bool three_phase=false"
)
function OneCycleLR:prepare()
  self.total_steps = self.total_steps or self.epochs and self.steps_per_epoch and self.epochs * self.steps_per_epoch
  expect(self, "total_steps", self.total_steps, "a count, or both 'epochs' and 'steps_per_epoch',")
  expect(self, "div_factor", self.div_factor > 0, "a number above 0")
  expect(self, "final_div_factor", self.final_div_factor > 0, "a number above 0")
  self.max_lrs = per_group(self, "max_lr", "float")
  take_momentums(self)
  local starts = {}
  for i, peak in ipairs(self.max_lrs) do
    starts[i] = peak / self.div_factor
  end
  start_from(self, starts)
end
function OneCycleLR:rate(_, base, group)
  local epoch, total = self.last_epoch, self.total_steps
  if epoch > total then
    errors.raise("ValueError", ("OneCycleLR has taken all of its %d steps"):format(total), "raise total_steps")
  end
  local top, high, low = self.pct_start * total - 1, self.max_momentums[group], self.base_momentums[group]
  -- Each corner is an epoch, a rate and a momentum.
  local corners =
    { { 0, base, high }, { top, self.max_lrs[group], low }, { total - 1, base / self.final_div_factor, high } }
  if self.three_phase then table.insert(corners, 3, { 2 * top, base, high }) end
  local at = 2
  while at < #corners and epoch > corners[at][1] do
    at = at + 1
  end
  local from, to, anneal = corners[at - 1], corners[at], self.anneal_strategy == "cos" and cosine or linear
  local fraction = to[1] > from[1] and (epoch - from[1]) / (to[1] - from[1]) or 1
  set_momentum(self, group, anneal(from[3], to[3], fraction))
  return math.max(0, anneal(from[2], to[2], fraction))
end

local Plateau = define(
  "ReduceLROnPlateau",
  "table optimizer, {min|max} mode=min, float factor=0.1, size patience=10, float threshold=1e-4, "
    .. "{rel|abs} threshold_mode=rel, size cooldown=0, any min_lr=0, float eps=1e-8"
)
function Plateau:prepare()
  expect(self, "factor", self.factor >= 0 and self.factor < 1, "a factor from 0 up to 1")
  self.min_lrs, self.best = per_group(self, "min_lr", "float"), self.mode == "min" and math.huge or -math.huge
  self.last_epoch, self.num_bad_epochs, self.cooldown_counter = 0, 0, 0
end

local PLATEAU_STEP = signature.of_method("step", "float metrics")

---Lowers the rates once the metric has not improved for more than `patience` epochs.
---@param metrics any a number, or a tensor that has one
function Plateau:step(metrics)
  LRScheduler.check_step(self)
  local metric = PLATEAU_STEP:unpack(wick.is_tensor(metrics) and metrics:item() or metrics)
  local sign, best = self.mode == "min" and -1 or 1, self.best
  local bar = self.threshold_mode == "rel" and best * (1 + sign * self.threshold) or best + sign * self.threshold
  local is_better, is_cooling = sign * metric > sign * bar, self.cooldown_counter > 0
  self.last_epoch, self.best = self.last_epoch + 1, is_better and metric or best
  self.num_bad_epochs = (is_better or is_cooling) and 0 or self.num_bad_epochs + 1
  if is_cooling then self.cooldown_counter = self.cooldown_counter - 1 end
  if self.num_bad_epochs <= self.patience then return end
  for i, group in ipairs(self.optimizer.param_groups) do
    local lowered = math.max(group.lr * self.factor, self.min_lrs[math.min(i, #self.min_lrs)])
    if group.lr - lowered > self.eps then group.lr = lowered end
  end
  self.num_bad_epochs, self.cooldown_counter = 0, self.cooldown
end

local function take_schedulers(self)
  local given = self.schedulers
  self.schedulers = {}
  for i = 1, math.max(#given, 1) do
    local inner = given[i]
    if type(inner) ~= "table" or inner.optimizer ~= self.optimizer or inner.formal == Plateau.formal then
      local message = "Expected a list of schedulers of one optimizer, none of them a ReduceLROnPlateau,"
      self.formal:blame("schedulers", "ValueError", message)
    end
    self.schedulers[i] = inner
  end
end

---Takes a scheduler, and those inside it, to epoch 0 from the groups' present rates.
local function begin(scheduler)
  if scheduler.begin then return scheduler:begin() end
  scheduler:advance(0)
end

local SequentialLR = define("SequentialLR", "table optimizer, table schedulers, ints milestones")
function SequentialLR:prepare()
  take_schedulers(self)
  local fits = #self.milestones == #self.schedulers - 1
  for i, milestone in ipairs(self.milestones) do
    fits = fits and milestone >= (self.milestones[i - 1] or 0)
  end
  expect(self, "milestones", fits, "an epoch, in order, between each two schedulers")
  self:begin()
end
function SequentialLR:begin()
  self.last_epoch = -1
  self:step()
end
function SequentialLR:step()
  LRScheduler.check_step(self)
  local epoch, at = self.last_epoch + 1, 1
  while epoch >= (self.milestones[at] or math.huge) do
    at = at + 1
  end
  if epoch == (self.milestones[at - 1] or 0) then
    for _, group in ipairs(self.optimizer.param_groups) do
      group.lr = group.initial_lr or group.lr
    end
    begin(self.schedulers[at])
  else
    self.schedulers[at]:step()
  end
  self.last_epoch = epoch
end

local Chained = LRScheduler:extend("ChainedScheduler")
schedulers.ChainedScheduler, Chained.formal =
  Chained, signature.new("ChainedScheduler", "table schedulers, table optimizer=None")
function Chained:init(...)
  self.schedulers, self.optimizer = Chained.formal:unpack(...)
  self.optimizer = self.optimizer or type(self.schedulers[1]) == "table" and self.schedulers[1].optimizer
  take_schedulers(self)
end
function Chained:begin()
  for _, inner in ipairs(self.schedulers) do
    begin(inner)
  end
end
function Chained:step()
  LRScheduler.check_step(self)
  for _, inner in ipairs(self.schedulers) do
    inner:step()
  end
end

return names.guard(schedulers, "wick.optim.lr_scheduler")
