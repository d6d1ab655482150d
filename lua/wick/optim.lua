---wick.optim: optimizers, and schedules for their learning rates.
local names = require "wick.names"

---@class wick.optim
local optim = { Optimizer = require "wick.optim.optimizer", lr_scheduler = require "wick.optim.lr_scheduler" }

for name, class in pairs(require "wick.optim.rules") do
  optim[name] = class
end

return names.guard(optim, "wick.optim")
