local support = require "spec.support"
local wick = require "wick"
local nn, close, raises = wick.nn, support.close, support.raises

local function quietly(fn, options)
  options = options or {}
  options.on_retrace = options.on_retrace or function() end
  return wick.compile(fn, options)
end

-- The first call is the traced one, so only the second shows the plan.
local function replayed(compiled, ...)
  compiled(...)
  return compiled(...)
end

local function frozen(module)
  return module:eval():requires_grad_(false)
end

describe("wick.compile", function()
  it("runs the function once for each form of its arguments", function()
    local calls = 0
    local f = quietly(function(x, scale, extra)
      calls = calls + 1
      return x * scale + extra.shift, { label = "sum", x:sum() }
    end)
    for i = 1, 3 do
      local y, info = f(wick.full({ 2 }, i), 10, { shift = wick.tensor(i) })
      assert.same({ { 11 * i, 11 * i }, "sum", 2 * i }, { y:tolist(), info.label, info[1]:item() })
    end
    assert.equal(1, calls)
    assert.same({ 21 }, f(wick.ones(1), 20, { shift = wick.tensor(1) }):tolist())
    assert.same({ 2, 2 }, { calls, f.traces })
  end)

  it("stands in for its module", function()
    local model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(1))
    local compiled, x = wick.compile(model), wick.ones(2)
    close({ 0, 0 }, wick.no_grad(compiled, x))
    assert.equal(compiled, compiled:eval())
    close(model[1](x), wick.no_grad(compiled, x))
    assert.equal(model[1].weight, compiled:parameters()[1])
    assert.equal(model[1], compiled[1])
  end)

  it("tells an argument from the same tensor captured", function()
    local x = wick.tensor({ 1 })
    local f = quietly(function(a)
      return a * 10 + x
    end)
    assert.same({ 11, 21 }, { f(x):item(), f(wick.tensor({ 2 })):item() })
  end)

  it("gives fresh results, even of an argument or a constant", function()
    local x = wick.ones(2)
    local f = quietly(function(a)
      return a, wick.zeros(2)
    end)
    for _ = 1, 3 do
      local same, zeros = f(x)
      assert.same({ 2, 0 }, { same:sum():item(), zeros:sum():item() })
      same:add_(1)
      zeros:add_(1)
    end
  end)

  it("refuses to read a value, and leaves tracing cleanly", function()
    local branching = quietly(function(x)
      return x:sum():item() > 0 and x or -x
    end)
    raises("RuntimeError", { "while tracing", "wick.where" }, branching, wick.ones(2))
    raises("RuntimeError", "while tracing", quietly(wick.nonzero), wick.ones(2))
    assert.equal(2, wick.ones(2):sum():item())
    local constant = quietly(function(x)
      return x * wick.arange(4):sum():item()
    end)
    assert.equal(6, replayed(constant, wick.ones(1)):item())
  end)

  it("still checks positions", function()
    local f, rows = quietly(wick.index_select), wick.eye(2)
    replayed(f, rows, 1, wick.tensor({ 2 }, { dtype = "int64" }))
    raises("IndexError", "out of range", f, rows, 1, wick.tensor({ 3 }, { dtype = "int64" }))
    assert.same({ { 1, 0 } }, f(rows, 1, wick.tensor({ 1 }, { dtype = "int64" })):tolist())
  end)

  it("draws the numbers that eager code draws", function()
    local function noisy(x)
      return nn.functional.dropout(x + wick.randn(8), 0.5)
    end
    local runs = {}
    for i, fn in ipairs({ noisy, quietly(noisy) }) do
      wick.manual_seed(3)
      runs[i] = { fn(wick.ones(8)), fn(wick.ones(8)), fn(wick.ones(8)), wick.rand(2) }
    end
    close(runs[1], runs[2], 0)
  end)

  it("does not replay the making of state", function()
    local counter = nn.Module()
    local f = quietly(function(x)
      counter.total = counter.total or wick.zeros(1)
      return counter.total:add_(x)
    end)
    for i = 1, 4 do
      assert.equal(i, f(wick.ones(1)):item())
    end
    assert.equal(2, f.traces)
  end)

  it("runs eagerly what it cannot replay, and says why", function()
    local state = { steps = 0 }
    local f = quietly(function(x, given)
      given.steps = given.steps + 1
      return x * given.steps
    end)
    assert.same({ 1, 2 }, { f(wick.ones(1), state):item(), f(wick.ones(1), state):item() })
    assert.truthy(tostring(f):find("runs eagerly, because it changes a table", 1, true))
    local x = wick.ones(2, 3)
    quietly(wick.unsqueeze_)(x, 1)
    assert.same({ 1, 2, 3 }, x.shape)
  end)

  it("bounds its plans, and says why it keeps tracing", function()
    local reasons = {}
    local f = wick.compile(wick.exp, {
      max_plans = 2,
      on_retrace = function(reason)
        reasons[#reasons + 1] = reason
      end,
    })
    for size = 1, 4 do
      f(wick.ones(size))
    end
    assert.equal("its arguments are (float32 {4} on cpu)", reasons[3])
    assert.truthy(tostring(f):find("with 2 plans", 1, true))
    local _, output = support.run_lua [[
      local wick = require "wick"
      local f = wick.compile(wick.mul)
      for i = 1, 30 do f(wick.ones(1), i) end]]
    assert.equal(1, select(2, output:gsub("could not use a plan", "")))
  end)

  it("allocates nothing when given out", function()
    local f = quietly(frozen(nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 8))))
    local x, options = wick.randn(200, 64), { out = wick.empty(200, 8) }
    for _ = 1, 300 do
      assert(rawequal(options.out, f(x, options)))
    end
    collectgarbage("stop")
    local allocations, kilobytes = wick.memory_stats().allocations, collectgarbage("count")
    for _ = 1, 2000 do
      f(x, options)
    end
    kilobytes = collectgarbage("count") - kilobytes
    collectgarbage("restart")
    assert.equal(allocations, wick.memory_stats().allocations)
    assert.is_true(kilobytes < 16, kilobytes) -- LuaJIT's traces are on the heap too
    close(f(x), options.out, 0)
  end)
end)

describe("a plan", function()
  local function network()
    local model = nn.Sequential(
      nn.Conv2d(2, 4, 3),
      nn.BatchNorm2d(4),
      nn.ReLU(true),
      nn.Conv2d(4, 4, 3, { bias = false }),
      nn.BatchNorm2d(4),
      nn.Flatten(),
      nn.Linear(16, 3),
      nn.BatchNorm1d(3)
    )
    model(wick.randn(5, 2, 6, 6) * 3 + 1)
    return frozen(model)
  end

  it("folds batch norms and activations into the layers before them", function()
    local model, x = network(), wick.randn(2, 2, 6, 6)
    local f = quietly(model)
    close(model(x), replayed(f, x))
    assert.truthy(tostring(f):find("3 steps", 1, true), tostring(f))
    assert.truthy(tostring(f):find("convolution + relu", 1, true))
  end)

  it("takes a residual into a convolution", function()
    local first, second, x = frozen(nn.Conv2d(4, 4, 3, 1, 1)), frozen(nn.Conv2d(4, 4, 3, 1, 1)), wick.randn(1, 4, 9, 9)
    local function block(input)
      local hidden = first(input)
      return first((second(hidden) + hidden):relu())
    end
    local f = quietly(block)
    close(block(x), replayed(f, x))
    assert.truthy(tostring(f):find("convolution + add + relu", 1, true))
  end)

  local changes = {
    ["a weight is written"] = function(model)
      model[1].weight:mul_(2)
    end,
    ["a buffer is written"] = function(model)
      model[2].running_mean:add_(1)
    end,
    ["weights are loaded"] = function(model)
      model:load_state_dict(network():state_dict())
    end,
    ["weights are assigned"] = function(model)
      model:load_state_dict(network():state_dict(), { assign = true })
    end,
    ["it goes to float64 and back"] = function(model)
      model:double():float()[7].bias:add_(1)
    end,
    ["a parameter is replaced"] = function(model)
      model[7].bias = nn.Parameter(wick.ones(3), false)
    end,
    ["a layer is replaced"] = function(model)
      model[3] = nn.Tanh()
    end,
    ["a layer is added"] = function(model)
      model:append(nn.Tanh())
    end,
    ["a setting is changed"] = function(model)
      model[2].eps = 1
    end,
    ["it is put in training"] = function(model)
      model:train()
    end,
    ["a hook is added"] = function(model)
      model[7]:register_forward_hook(function(_, _, y)
        return y * 2
      end)
    end,
  }
  for name, change in pairs(changes) do
    it("follows the model when " .. name, function()
      local model, x = network(), wick.randn(2, 2, 6, 6)
      local f = quietly(model)
      local before = replayed(f, x)
      change(model)
      close(model(x), f(x), 1e-4)
      close(model(x), f(x), 1e-4)
      assert.is_false(wick.allclose(before, f(x)))
    end)
  end

  it("is kept for each mode of a model that switches between them", function()
    local model, x = network(), wick.randn(2, 2, 6, 6)
    local f = quietly(model)
    for round = 1, 6 do
      model:train(round % 2 == 0)
      network()
      f(x)
    end
    assert.equal(2, f.traces)
  end)

  it("gives no gradient for another number than its result was computed with", function()
    local x, scale = wick.ones(1, { requires_grad = true }), 2
    local inner = quietly(wick.square)
    local f = quietly(function(a, b)
      return inner(wick.utils.checkpoint(wick.mul, a, scale)) + b * 5
    end)
    local function slope()
      return wick.autograd.grad(f(x, x:clone():detach():requires_grad_()), x)[1]:item()
    end
    assert.same({ 8, 8 }, { slope(), slope() })
    scale = 3
    raises("RuntimeError", "other numbers", slope)
  end)

  it("takes a batch norm's running statistics for constants, as an eager call does", function()
    local x, variance = wick.ones(3, 1, { requires_grad = true }), wick.full({ 1 }, 4, { requires_grad = true })
    local f = quietly(function(a)
      return nn.functional.batch_norm(a, wick.zeros(1), variance, { eps = 0 }):sum()
    end)
    close({ { 0.5 }, { 0.5 }, { 0.5 } }, wick.autograd.grad(replayed(f, x), x)[1])
  end)

  it("accumulates gradients as backward does", function()
    local w = wick.ones(2, { requires_grad = true })
    local f = quietly(function(x)
      (w * x):sum():backward()
    end)
    for i = 1, 4 do
      f(wick.tensor({ 1, 10 }))
      assert.same({ i, 10 * i }, w.grad:tolist())
    end
    w.grad = nil
    f(wick.tensor({ 2, 3 }))
    assert.same({ { 2, 3 }, 2 }, { w.grad:tolist(), f.traces })
  end)
end)

describe("the results of a compiled forward pass", function()
  it("have eager's gradients, also when one call feeds another", function()
    local model = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
    local x, grads = wick.randn(2, 3, { requires_grad = true }), {}
    for i, f in ipairs({ model, quietly(model) }) do
      for _ = 1, 2 do
        grads[i] = wick.autograd.grad(f(f(x * 2)):square():sum(), { x, model[1].weight, model[1].bias })
      end
    end
    close(grads[1], grads[2])
  end)

  it("refuse a backward pass after a weight has changed", function()
    local model = nn.Linear(2, 1)
    local y = replayed(quietly(model), wick.ones(2))
    wick.no_grad(model.weight.zero_, model.weight)
    raises("RuntimeError", "modified", y.backward, y)
  end)

  it("come from an eager call if it drops out", function()
    local model = nn.Sequential(nn.Linear(2, 50), nn.Dropout())
    local y = replayed(quietly(model), wick.ones(2))
    y:sum():backward()
    close(y:ne(0):float() * 2, model[1].bias.grad)
  end)
end)

describe("a job", function()
  local weight = wick.randn(8, 8)
  local function deep(x)
    for _ = 1, 5 do
      x = x:mm(weight):tanh()
    end
    return x
  end

  it("advances a step at a time, on the arguments as they were", function()
    local f, x = quietly(deep), wick.randn(2, 8)
    local expected = f(x)
    local job, advances = f:start(x), 1
    x:zero_()
    while not job:advance(0) do
      advances = advances + 1
      close(deep(x), f(x))
    end
    assert.equal(5, advances)
    close(expected, job:result())
  end)

  it("runs on a thread", function()
    local f, x = quietly(deep), wick.randn(2, 8)
    for _ = 1, 20 do
      local job = f:spawn(x)
      repeat
      until job:poll()
      close(deep(x), job:result())
    end
  end)

  it("can be cancelled or dropped, which frees the plan", function()
    local f, x = quietly(deep), wick.randn(2, 8)
    f(x)
    local job = f:start(x)
    job:advance(0)
    job:cancel()
    raises("RuntimeError", "cancelled", job.result, job)
    f:spawn(x)
    collectgarbage()
    collectgarbage()
    assert.is_false(f:start(x):advance(0))
  end)

  it("is finished by a cancel that would leave tensors half changed", function()
    local a, b = wick.zeros(1), wick.zeros(2)
    local f = quietly(function()
      a:add_(1)
      b:add_(1)
    end)
    f()
    local job = f:start()
    job:advance(0)
    job:cancel()
    assert.same({ 2, 2 }, { a[1], b[1] })
  end)

  it("fails if a weight changes under it", function()
    local f, x = quietly(deep), wick.randn(2, 8)
    f(x)
    local job = f:start(x)
    job:advance(0)
    weight:mul_(1)
    raises("RuntimeError", "changed while it ran", job.result, job)
  end)
end)
