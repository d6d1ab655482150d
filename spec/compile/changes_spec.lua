local support = require "spec.support"
local wick = require "wick"
local nn, F, optim, close, raises = wick.nn, wick.nn.functional, wick.optim, support.close, support.raises

local function quietly(fn)
  return wick.compile(fn, { on_retrace = function() end })
end

local function as_it_is(fn)
  return fn
end

-- A story is told twice, and `prepare` compiles its functions the second time.
local function agrees(stories)
  for name, story in pairs(stories) do
    it(name, function()
      local endings = {}
      for i, prepare in ipairs({ as_it_is, quietly }) do
        wick.manual_seed(1)
        endings[i] = story(prepare)
      end
      close(endings[1], endings[2])
    end)
  end
end

local SignDescent = optim.Optimizer:extend("SignDescent")
function SignDescent:step()
  for _, group in ipairs(self.param_groups) do
    for _, parameter in ipairs(group.params) do
      parameter:detach():sub_(parameter.grad:sign() * group.lr)
    end
  end
end

local function training(class, options, change)
  return function(prepare)
    local model = nn.Linear(3, 1)
    local optimizer = class(model:parameters(), options)
    local step = prepare(function(x)
      model:zero_grad()
      F.mse_loss(model(x), x:sum(2, true)):backward()
      optimizer:step()
    end)
    for i = 1, 8 do
      step(wick.randn(4, 3))
      if i == 4 then change(optimizer, model.weight) end
    end
    return model:state_dict()
  end
end

describe("a compiled training step follows", function()
  local options = { lr = 0.1, momentum = 0.9 }
  agrees({
    ["the rate of a rule of the user's"] = training(SignDescent, { lr = 0.1 }, function(optimizer)
      optimizer.param_groups[1].lr = 0.01
    end),
    ["state that is reset"] = training(optim.SGD, options, function(optimizer)
      optimizer.state = {}
    end),
    ["state that is dropped"] = training(optim.SGD, options, function(optimizer, weight)
      optimizer.state[weight] = nil
    end),
    ["an average that is replaced"] = training(optim.SGD, options, function(optimizer, weight)
      optimizer.state[weight].momentum_buffer = wick.ones(1, 3)
    end),
    ["a parameter that leaves its group"] = training(optim.SGD, options, function(optimizer)
      table.remove(optimizer.param_groups[1].params, 1)
    end),
    ["the scale of a GradScaler that steps outside it"] = function(prepare)
      local w, scaler = wick.ones(2, { requires_grad = true }), wick.amp.GradScaler({ growth_interval = 2 })
      local optimizer = optim.SGD({ w }, { lr = 0.1 })
      local backward = prepare(function()
        optimizer:zero_grad()
        scaler:scale(w:square():sum()):backward()
      end)
      for _ = 1, 6 do
        backward()
        scaler:step(optimizer)
        scaler:update()
      end
      return w
    end,
    ["a gradient that it also captured"] = function(prepare)
      local w, grad = wick.ones(2, { requires_grad = true }), wick.zeros(2)
      w.grad = grad
      local step = prepare(function(x)
        (w * x):sum():backward()
        return grad * 2 + x
      end)
      return { step(wick.ones(2)), step(wick.ones(2)), step(wick.ones(2)) }
    end,
  })

  it("a new rate without tracing again, but refuses to set one itself", function()
    local w = wick.zeros(1, { requires_grad = true })
    local optimizer = optim.SGD({ w }, { lr = 1 })
    local step = quietly(function(rate)
      optimizer.param_groups[1].lr = rate or optimizer.param_groups[1].lr
      optimizer:zero_grad()
      w:sum():backward()
      optimizer:step()
    end)
    for rate = 1, 5 do
      optimizer.param_groups[1].lr = rate
      step()
    end
    assert.same({ -15, 2 }, { w:item(), step.traces })
    raises("RuntimeError", "cannot change inside wick.compile", step, 0.5)
  end)
end)

local function around(f, change)
  local x = wick.randn(3)
  local results = { f(x), f(x) }
  change()
  results[3], results[4] = f(x), f(x)
  return results
end

local function on_each_row(fn)
  return function(prepare)
    local prepared, rows, results = prepare(fn), wick.arange(20):view(5, 4):float(), {}
    for i = 1, 4 do
      results[i] = prepared(rows[i])
    end
    return results
  end
end

describe("a compiled function sees the storage of a slice", function()
  agrees({
    ["from its start"] = on_each_row(function(row)
      return row:as_strided({ 2 }, { 1 }, 1) + 0
    end),
    ["past the slice's end"] = on_each_row(function(row)
      return row:as_strided({ 3 }, { 3 }) + 0
    end),
    ["within the slice"] = on_each_row(function(row)
      return row:as_strided({ 2, 2 }, { 1, 2 }) + 0
    end),
    ["by its offset"] = on_each_row(function(row)
      return row + row:storage_offset()
    end),
    ["as a whole"] = on_each_row(function(row)
      return row:as_strided_scatter(wick.zeros(2), { 2 }, { 4 }, 1)
    end),
  })
end)

describe("a compiled function is as eager code", function()
  agrees({
    ["when a layer of a clone is replaced"] = function(prepare)
      local model, x = nn.Sequential(nn.Tanh(), nn.ReLU()):clone(), wick.randn(3)
      local run = prepare(model)
      run(x)
      model[2] = nn.Sigmoid()
      return run(x)
    end,
    ["when it sets a module's field"] = function(prepare)
      local module = nn.Module()
      module.sign = 1
      local f = prepare(function(x)
        module.sign = -module.sign
        return x * module.sign
      end)
      return around(f, function() end)
    end,
    ["when an empty container grows"] = function(prepare)
      local model = nn.Sequential()
      return around(prepare(model), function()
        model:append(nn.Tanh())
      end)
    end,
    ["when a child that it uses without calling is replaced"] = function(prepare)
      local list = nn.ModuleList({ nn.Linear(3, 3):requires_grad_(false) })
      local f = prepare(function(x)
        return x * list[1].bias
      end)
      return around(f, function()
        list[1] = nn.Linear(3, 3):requires_grad_(false)
      end)
    end,
    ["when an object that it is given changes"] = function(prepare)
      local object = setmetatable({ shift = wick.ones(3) }, {})
      local f = prepare(function(x, given)
        return x + given.shift
      end)
      local function call(x)
        return f(x, object)
      end
      return around(call, function()
        object.shift = wick.zeros(3)
      end)
    end,
    ["when it returns an object"] = function(prepare)
      local f = prepare(function(x)
        return wick.distributions.Normal(x * 2, 1)
      end)
      return { f(wick.randn(2)).loc, f(wick.randn(2)).loc, f(wick.randn(2)).loc }
    end,
    ["when a weight leaves meta"] = function(prepare)
      local model = nn.Linear(3, 1, { device = "meta" }):requires_grad_(false)
      local f = prepare(function()
        return model.weight * 2
      end)
      f()
      model:to_empty("cpu").weight:fill_(1)
      return f()
    end,
    ["when its argument is a weight that it captured"] = function(prepare)
      local w = wick.ones(2, { requires_grad = true })
      local f = prepare(function(x)
        return (x * w * w):sum()
      end)
      f(w):backward()
      f(w):backward()
      return w.grad
    end,
    ["when it makes its argument need a gradient"] = function(prepare)
      local f = prepare(function(x)
        x:requires_grad_():square():sum():backward()
      end)
      local first, second = wick.randn(2), wick.randn(2)
      f(first)
      f(second)
      return { first.grad, second.grad }
    end,
    ["when a batch norm reads its statistics and then updates them"] = function(prepare)
      local norm = nn.BatchNorm1d(2)
      local f = prepare(function(x)
        local y = norm:eval()(x)
        norm:train()(x)
        y:square():sum():backward()
      end)
      for _ = 1, 3 do
        f(wick.randn(4, 2))
      end
      return norm.weight.grad
    end,
    ["when backward is outside the call's autocast"] = function(prepare)
      local model = nn.Linear(30, 30)
      local f = prepare(model)
      for _ = 1, 2 do
        wick.autocast("cpu", {}, f, wick.randn(4, 30)):float():square():sum():backward()
      end
      return model.weight.grad
    end,
  })

  it("or refuses a backward pass after a buffer has changed", function()
    local w, shift = wick.ones(2, { requires_grad = true }), wick.ones(2)
    local y = quietly(function(x)
      return (w * (x + shift)):sum()
    end)(wick.ones(2))
    shift:add_(5)
    raises("RuntimeError", "modified", y.backward, y)
  end)
end)

describe("a plan", function()
  it("does not keep other models' tensors alive", function()
    local f, seen, module = quietly(wick.neg), setmetatable({}, { __mode = "v" }), nn.Module()
    local function trace_beside_others()
      local list = nn.ParameterList({ wick.ones(1) })
      module.weight = wick.ones(1)
      seen[1], seen[2] = list[1], module.weight
      f(wick.ones(1))
      module.weight = nil
    end
    coroutine.wrap(trace_beside_others)()
    for _ = 1, 3 do
      collectgarbage()
    end
    assert.same({ {}, -1 }, { seen, f(wick.ones(1)):item() })
  end)

  it("gives a job's results the gradients of the arguments as they were", function()
    local model, x = nn.Linear(2, 1), wick.tensor({ 3, 4 })
    local f = quietly(model)
    f(x)
    local job = f:start(x)
    x:zero_()
    job:result():backward()
    assert.same({ { 3, 4 } }, model.weight.grad:tolist())
  end)
end)

describe("a call with out", function()
  local function allocations_of(f, x, options)
    f(x, options)
    f(x, options)
    local before = wick.memory_stats().allocations
    f(x, options)
    return wick.memory_stats().allocations - before
  end

  it("allocates no working memory for convolutions, attention or large products", function()
    local cnn = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 32, 3))
    local block = nn.TransformerEncoderLayer(128, 4, 512, { batch_first = true }):eval()
    for model, x in pairs({ [cnn] = wick.randn(2, 3, 20, 20), [block] = wick.randn(2, 16, 128) }) do
      local expected = wick.no_grad(model, x)
      local options = { out = wick.empty_like(expected) }
      assert.equal(0, allocations_of(quietly(model), x, options))
      close(expected, options.out, 1e-4)
    end
  end)

  it("may write over its argument", function()
    local swap, state = wick.tensor({ { 0, 2 }, { 1, 0 } }), wick.tensor({ { 1, 10 } })
    local f = quietly(function(x)
      return x:mm(swap)
    end)
    f(state, { out = wick.empty(1, 2) })
    assert.equal(0, allocations_of(f, state, { out = state }))
    assert.same({ { 20, 4 } }, state:tolist())
  end)

  it("may swap its arguments", function()
    local a, b = wick.zeros(1), wick.ones(1)
    local f = quietly(function(x, y)
      return y, x
    end)
    for _ = 1, 3 do
      f(a, b, { out = { a, b } })
    end
    assert.same({ 1, 0 }, { a[1], b[1] })
  end)

  it("says why it has no plan when out is a part of its argument", function()
    local f, x = quietly(wick.neg), wick.ones(2)
    f(x, { out = x:view(2) })
    f(x, { out = x:view(2) })
    assert.same({ { 1, 1 }, "it writes to memory that two of its tensors share" }, { x:tolist(), f.reason })
  end)
end)
