---The optimizers, each as its options and what its kernel makes of them.
local Fused = require "wick.optim.fused"
local signature = require "wick.signature"

---@class wick.optim
---@field SGD fun(params: table, ...: any): wick.optim.Optimizer
---@field Adam fun(params: table, ...: any): wick.optim.Optimizer
---@field AdamW fun(params: table, ...: any): wick.optim.Optimizer
---@field RMSprop fun(params: table, ...: any): wick.optim.Optimizer
---@field Adagrad fun(params: table, ...: any): wick.optim.Optimizer
---@field Adadelta fun(params: table, ...: any): wick.optim.Optimizer
---@field Adamax fun(params: table, ...: any): wick.optim.Optimizer
local optimizers = {}

-- All but `maximize` choose between PyTorch's implementations, and wick has one.
local SHARED = ", *, bool maximize=false, bool foreach=None, bool fused=None, bool capturable=None, "
  .. "bool differentiable=None"

local function define(name, options, rule)
  optimizers[name] = Fused:extend(name)
  optimizers[name].rule = setmetatable(
    { signature = signature.new(name, "any params, " .. options) },
    { __index = rule }
  )
end

define(
  "SGD",
  "float lr=0.001, float momentum=0, float dampening=0, float weight_decay=0, bool nesterov=false" .. SHARED,
  {
    kernel = "sgd",
    settings = function(g)
      return g.lr, g.weight_decay, g.maximize, g.momentum, g.dampening, g.nesterov
    end,
    buffers = function(g)
      return g.momentum ~= 0 and "momentum_buffer"
    end,
    check = function(g)
      return g.nesterov and (g.momentum == 0 or g.dampening ~= 0) and "Nesterov needs a momentum and no dampening"
        or nil
    end,
  }
)

local BETAS = { betas = { 0.9, 0.999 } }

local function adam_settings(g)
  local betas = type(g.betas) == "table" and g.betas or {}
  return g.lr, g.weight_decay, g.maximize, betas[1], betas[2], g.eps, g.decoupled_weight_decay, g.amsgrad
end

local adam = {
  kernel = "adam",
  lists = BETAS,
  settings = adam_settings,
  buffers = function(g)
    return "exp_avg", "exp_avg_sq", g.amsgrad and "max_exp_avg_sq"
  end,
}
local ADAM = "float lr=0.001, any betas=None, float eps=1e-8, float weight_decay=%s, bool amsgrad=false"
  .. SHARED
  .. ", bool decoupled_weight_decay=%s"
define("Adam", ADAM:format("0", "false"), adam)
define("AdamW", ADAM:format("0.01", "true"), adam)

define("Adamax", "float lr=0.002, any betas=None, float eps=1e-8, float weight_decay=0" .. SHARED, {
  kernel = "adamax",
  lists = BETAS,
  settings = adam_settings,
  buffers = function()
    return "exp_avg", "exp_inf"
  end,
})

local RMSPROP = "float lr=0.01, float alpha=0.99, float eps=1e-8, float weight_decay=0, float momentum=0, "
  .. "bool centered=false"
define("RMSprop", RMSPROP .. SHARED, {
  kernel = "rmsprop",
  settings = function(g)
    return g.lr, g.weight_decay, g.maximize, g.alpha, g.eps, g.momentum, g.centered
  end,
  buffers = function(g)
    return "square_avg", g.momentum ~= 0 and "momentum_buffer", g.centered and "grad_avg"
  end,
})

local ADAGRAD = "float lr=0.01, float lr_decay=0, float weight_decay=0, float initial_accumulator_value=0, "
  .. "float eps=1e-10"
define("Adagrad", ADAGRAD .. SHARED, {
  kernel = "adagrad",
  initial = "initial_accumulator_value",
  settings = function(g)
    return g.lr, g.weight_decay, g.maximize, g.lr_decay, g.eps
  end,
  buffers = function()
    return "sum"
  end,
})

define("Adadelta", "float lr=1, probability rho=0.9, float eps=1e-6, float weight_decay=0" .. SHARED, {
  kernel = "adadelta",
  settings = function(g)
    return g.lr, g.weight_decay, g.maximize, g.rho, g.eps
  end,
  buffers = function()
    return "square_avg", "acc_delta"
  end,
})

return optimizers
