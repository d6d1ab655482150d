-- reference.py made the expected values with PyTorch.
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

local reference = wick.load("spec/optim/reference.safetensors")

local function under(prefix)
  local tensors, names = {}, {}
  for key, tensor in pairs(reference) do
    if key:sub(1, #prefix) == prefix then
      names[#names + 1] = key:sub(#prefix + 1)
      tensors[names[#names]] = tensor
    end
  end
  table.sort(names)
  assert(names[1])
  return tensors, names
end

local function evaluate(expression, variables, namespace)
  setmetatable(variables, { __index = namespace })
  return assert(utils.load("return " .. expression, expression, "t", variables))()
end

local function through_a_file(owner)
  return wick.deserialize(wick.serialize(owner:state_dict()))
end

describe("100 steps follow PyTorch's loss under", function()
  local function trainer(expression)
    local model = nn.Sequential(nn.Linear(5, 19), nn.Tanh(), nn.Linear(19, 2))
    model:load_state_dict((under("model.")))
    local optimizer = evaluate(expression, { p = model:parameters() }, wick.optim)
    return function(x, y)
      optimizer:zero_grad()
      local loss = F.mse_loss(model(x), y)
      loss:backward()
      optimizer:step()
      return loss:detach()
    end
  end

  local function losses_of(train)
    local losses = {}
    for step = 0, 99 do
      losses[step + 1] = train(reference.x[step % 4 + 1], reference.y[step % 4 + 1]):item()
    end
    return losses
  end

  local expected, expressions = under("losses.")
  for _, expression in ipairs(expressions) do
    it(expression .. ", eager and compiled", function()
      support.close(expected[expression], losses_of(trainer(expression)), 1e-4)
      local compiled = wick.compile(trainer(expression))
      support.close(expected[expression], losses_of(compiled), 1e-4)
      assert.is_true(compiled.traces <= 2)
    end)
  end
end)

describe("the rates and momentums are PyTorch's, across a checkpoint, under", function()
  local function inverse(epoch)
    return 1 / (1 + epoch)
  end

  local function build(expression)
    local groups = { { params = { wick.zeros(1) } }, { params = { wick.zeros(1) }, lr = 0.3 } }
    local optimizer = wick.optim.SGD(groups, { lr = 0.1, momentum = 0.5 })
    return optimizer, evaluate(expression, { o = optimizer, inverse = inverse }, wick.optim.lr_scheduler)
  end

  local expected, expressions = under("rates.")
  for _, expression in ipairs(expressions) do
    it(expression, function()
      local rows, optimizer, scheduler = {}, build(expression)
      for epoch, metric in ipairs(reference.metrics:tolist()) do
        if epoch == 13 then
          local saved = { through_a_file(optimizer), through_a_file(scheduler) }
          optimizer, scheduler = build(expression)
          optimizer:load_state_dict(saved[1])
          scheduler:load_state_dict(saved[2])
        elseif epoch == 22 then
          -- The rates are then those of epoch 0, as when a scheduler is built after its optimizer was loaded.
          local saved = through_a_file(scheduler)
          optimizer, scheduler = build(expression)
          scheduler:load_state_dict(saved)
        end
        local rates, groups = scheduler:get_last_lr(), optimizer.param_groups
        rows[epoch] = { rates[1], groups[1].momentum, rates[2], groups[2].momentum }
        scheduler:step(expression:find("Plateau") and metric or nil)
      end
      support.close(expected[expression], rows, 1e-13)
    end)
  end
end)
