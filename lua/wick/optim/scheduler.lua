---The base of the schedules for learning rates.
local errors = require "wick.errors"
local flat = require "wick.optim.flat"
local signature = require "wick.signature"
local tracing = require "wick.tracing"

---@class wick.optim.LRScheduler
---@field class_name string
---@field optimizer wick.optim.Optimizer
---@field base_lrs number[] each group's rate before any schedule
---@field last_epoch integer how many times it has stepped
---@field is_resuming? boolean in the first step from a given `last_epoch`, whose rate the groups already have
---@field schedulers? wick.optim.LRScheduler[] those that it is made of
---@field extend fun(self: wick.optim.LRScheduler, name: string): any
---@field [string] any
local LRScheduler = require "wick.class"("LRScheduler")

---@param optimizer any
function LRScheduler:attach(optimizer)
  if type(optimizer) ~= "table" or not rawget(optimizer, "param_groups") then
    local message = "Expected an optimizer but got %s for argument #1 'optimizer' in call to %s"
    errors.raise("TypeError", message:format(signature.show(optimizer), self.class_name))
  end
  self.optimizer = optimizer
end

---One of the groups' fields, as a list.
---@param name string
---@return any[]
function LRScheduler:gather(name)
  local values = {}
  for i, group in ipairs(self.optimizer.param_groups) do
    values[i] = group[name]
  end
  return values
end

---Takes the first step, which sets the rates of epoch 0.
---@param optimizer wick.optim.Optimizer
---@param last_epoch? integer to go on from, with an optimizer that has been scheduled before
function LRScheduler:init(optimizer, last_epoch)
  self:attach(optimizer)
  self.last_epoch = last_epoch or -1
  for _, group in ipairs(optimizer.param_groups) do
    if self.last_epoch ~= -1 and not group.initial_lr then
      local hint = "leave it out, and resume with load_state_dict"
      errors.raise("ValueError", "With last_epoch, each group needs 'initial_lr' in call to " .. self.class_name, hint)
    end
    group.initial_lr = group.initial_lr or group.lr
  end
  self.base_lrs = self:gather("initial_lr")
  self.is_resuming = self.last_epoch ~= -1
  self:advance(self.last_epoch + 1)
  self.is_resuming = nil
end

---A group's rate at `last_epoch`. A class overrides this, or `get_lr`.
---@param lr number the group's rate now
---@param base number its rate before any schedule
---@param group integer
---@return number
function LRScheduler:rate(lr, base, group) -- luacheck: ignore 212
  errors.raise("NotImplementedError", self.class_name .. " has no get_lr method")
  return lr
end

---The rates at `last_epoch`.
---@return number[]
function LRScheduler:get_lr()
  local rates = self:gather("lr")
  if #rates ~= #self.base_lrs then
    errors.raise("RuntimeError", "The optimizer has a group that its scheduler lacks", "add groups before scheduling")
  end
  for i, lr in ipairs(rates) do
    rates[i] = self:rate(lr, self.base_lrs[i], i)
  end
  return rates
end

---@param epoch number
function LRScheduler:advance(epoch)
  local was = self.last_epoch
  self.last_epoch = epoch
  local ok, rates = pcall(self.get_lr, self)
  if not ok then
    self.last_epoch = was
    error(rates, 0)
  end
  for i, group in ipairs(self.optimizer.param_groups) do
    group.lr = rates[i]
  end
end

---Raises if a schedule may not step here.
function LRScheduler:check_step()
  if type(self) ~= "table" then errors.raise("TypeError", "Expected a scheduler", "write scheduler:step()") end
  if tracing.current then
    local hint = "call it between calls of the compiled function, which follows the rate"
    errors.raise("RuntimeError", "A scheduler cannot step inside wick.compile, as a replay runs no Lua", hint)
  end
end

---Moves on by one epoch.
function LRScheduler:step(epoch)
  LRScheduler.check_step(self)
  if epoch ~= nil then errors.raise("TypeError", "Expected no arguments in call to step of " .. self.class_name) end
  self:advance(self.last_epoch + 1)
end

---The groups' rates.
---@return number[]
function LRScheduler:get_last_lr()
  return self:gather("lr")
end

---A scheduler and those inside it, by the prefix of their names.
local function parts_of(scheduler, prefix, parts)
  parts[prefix] = scheduler
  for i, inner in ipairs(scheduler.schedulers or {}) do
    parts_of(inner, ("%sschedulers.%d."):format(prefix, i - 1), parts)
  end
  return parts
end

local function group_prefix(position)
  return ("param_groups.%d."):format(position - 1)
end

---Its fields as a flat table of tensors, without its functions. What it has set in the groups is there too, as a
---scheduler that is built after its optimizer was loaded sets that back to the start.
---@return table<string, wick.Tensor>
function LRScheduler:state_dict()
  local dict, sets_momentum = {}, false
  for prefix, part in pairs(parts_of(self, "", {})) do
    flat.write(dict, prefix, part)
    sets_momentum = sets_momentum or part.cycle_momentum
  end
  for i, group in ipairs(self.optimizer.param_groups) do
    flat.write(dict, group_prefix(i), { lr = group.lr })
    if sets_momentum then flat.write(dict, group_prefix(i), { momentum = group.momentum, betas = group.betas }) end
  end
  return dict
end

---@param dict table<string, wick.Tensor> from `state_dict`
function LRScheduler:load_state_dict(dict)
  flat.check(dict)
  local own, values = self:state_dict(), {}
  for key in pairs(own) do
    if not dict[key] then flat.refuse(("lacks '%s'"):format(key), self.class_name) end
  end
  for key, tensor in pairs(dict) do
    if not own[key] then flat.refuse(("has the unexpected key '%s'"):format(key), self.class_name) end
    local is_per_group = key:find("lrs$")
    if tensor.ndim ~= own[key].ndim or tensor.dtype ~= own[key].dtype or is_per_group and #tensor ~= #own[key] then
      flat.refuse(("has '%s' in another shape or dtype"):format(key), self.class_name)
    end
    values[key] = flat.decode(tensor)
  end
  local parts = parts_of(self, "", {})
  for i, group in ipairs(self.optimizer.param_groups) do
    parts[group_prefix(i)] = group
  end
  for key, value in pairs(values) do
    local prefix, name = key:match("^(.-)([^.]*)$")
    parts[prefix][name] = value
  end
end

return LRScheduler
