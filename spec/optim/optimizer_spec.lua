local support = require "spec.support"
local wick = require "wick"
local nn, F, optim = wick.nn, wick.nn.functional, wick.optim
local close, raises = support.close, support.raises

local function leaf(values, grad, options)
  local tensor = wick.tensor(values, options):requires_grad_()
  tensor.grad = grad and wick.tensor(grad, options)
  return tensor
end

local EVERY_BUFFER = {
  SGD = { lr = 0.1, momentum = 0.9, weight_decay = 0.1 },
  Adam = { lr = 0.1, amsgrad = true },
  RMSprop = { momentum = 0.5, centered = true },
  Adagrad = { lr = 0.1, initial_accumulator_value = 0.5 },
}

describe("a step", function()
  it("uses each group's options as they are now, and skips parameters with no gradient", function()
    local a, b, idle = leaf({ 1 }, { 1 }), leaf({ 1 }, { 1 }), leaf({ 1 })
    local optimizer = optim.SGD({ { params = { a, idle } } }, { lr = 0.5, weight_decay = 1 })
    optimizer:add_param_group({ params = b, lr = 0.25, weight_decay = 0 })
    optimizer:step()
    optimizer.param_groups[2].lr = 2
    optimizer:step()
    close({ { -0.5 }, { -1.25 }, { 1 } }, { a, b, idle })
  end)

  it("runs a closure with gradients on, and returns its result", function()
    local x = leaf({ 3 })
    local optimizer = optim.SGD({ x }, 0.25)
    local loss = wick.no_grad(optimizer.step, optimizer, function()
      x:square():sum():backward()
      return "loss"
    end)
    assert.equal("loss", loss)
    close({ 1.5 }, x)
  end)

  for name, options in pairs(EVERY_BUFFER) do
    local function after_steps(parameter, grad)
      local optimizer = optim[name]({ parameter }, options)
      for step = 1, 3 do
        parameter.grad = grad / step
        optimizer:step()
      end
      return parameter
    end

    it("of " .. name .. " is the same for any layout, dtype or size", function()
      wick.manual_seed(1)
      local values, grad = wick.randn(6, 5, 2), wick.randn(6, 5, 2)
      local expected = after_steps(values:double(), grad:double())
      close(expected, after_steps(values:clone(), grad))
      close(expected, after_steps(values:transpose(1, 3):contiguous():transpose(1, 3), grad))
      close(expected, after_steps(values:repeat_interleave(2, 2)[{ {}, { 1, -1, 2 } }], grad))
      close(expected, after_steps(values:half(), grad:half()), 0.05)
      close(expected, after_steps(wick.view_as_complex(values:clone()), wick.view_as_complex(grad)))
      local tiled = after_steps(values:repeat_dims(1001, 1, 1), grad:repeat_dims(1001, 1, 1))
      assert.is_true(tiled:allclose(expected:float():repeat_dims(1001, 1, 1), 1e-4, 1e-5))
      assert.same({ 0 }, after_steps(wick.zeros(0), wick.zeros(0)).shape)
      assert.is_true(after_steps(values:to("meta"), grad:to("meta")).is_meta)
      if not options.weight_decay then close({ -1 / 0 }, after_steps(wick.tensor({ -1 / 0 }), wick.zeros(1))) end
    end)
  end

  it("changes nothing if any parameter or option is unfit", function()
    local good, shared = leaf({ 1 }, { 1 }), wick.zeros(1):expand(3):requires_grad_()
    shared.grad = wick.ones(3)
    local optimizer = optim.Adam({ { params = { good } }, { params = { shared } } })
    raises("RuntimeError", "share memory", optimizer.step, optimizer)
    shared.grad, optimizer.param_groups[2].lr = nil, 0 / 0
    raises("ValueError", "'lr'", optimizer.step, optimizer)
    close({ 1 }, good)
    assert.is_nil(next(optimizer.state))
  end)

  it("invalidates a graph that saved the parameter", function()
    local x = leaf({ 2 }, { 1 })
    local y = x:square():sum()
    optim.SGD({ x }):step()
    raises("RuntimeError", "modified in place", y.backward, y)
  end)

  it("takes an average that has decayed away to zero, not to a subnormal number", function()
    local x = leaf({ 1 }, { 1 })
    local optimizer = optim.Adam({ x })
    for _ = 1, 1000 do
      optimizer:step()
      optimizer:zero_grad(false)
    end
    assert.equal(0, optimizer.state[x].exp_avg:item())
  end)
end)

describe("an optimizer", function()
  it("explains bad arguments", function()
    local x = leaf({ 1 })
    raises("TypeError", "parameters()", optim.Adam, nn.Linear(1, 1))
    raises("TypeError", "put it in a list", optim.Adam, x)
    raises("ValueError", "empty", optim.Adam, nn.ReLU():parameters())
    raises("ValueError", "not a leaf", optim.Adam, { x * 2 })
    raises("ValueError", "twice", optim.Adam, { { params = { x } }, { params = { x } } })
    raises("ValueError", "'betas'", optim.Adam, { x }, { betas = { 0.9, 1 } })
    raises("ValueError", "Nesterov", optim.SGD, { x }, { nesterov = true })
    raises("TypeError", "did you mean 'momentum'", optim.SGD, { x }, { momentun = 0.9 })
    raises("TypeError", "did you mean 'weight_decay'", optim.SGD, { { params = { x }, weightdecay = 1 } })
  end)

  it("drops gradients, or zeroes them", function()
    local x = leaf({ 1 }, { 5 })
    local optimizer = optim.SGD({ x })
    optimizer:zero_grad({ set_to_none = false })
    close({ 0 }, x.grad)
    optimizer:zero_grad()
    assert.is_nil(x.grad)
  end)

  it("keeps the state of a rule of the user's from a scope", function()
    local Counter = optim.Optimizer:extend("Counter")
    function Counter:step()
      local parameter = self.param_groups[1].params[1]
      self.state[parameter] = self.state[parameter] or { count = wick.zeros(1) }
      return self.state[parameter].count:add_(1):item()
    end
    local counter = Counter({ wick.zeros(1) }, {})
    assert.same({ 1, 2 }, { wick.scope(counter.step, counter), wick.scope(counter.step, counter) })
  end)

  it("keeps its tensors from a scope", function()
    local optimizer = wick.scope(function()
      local made = optim.SGD({ leaf({ 0 }, { 1 }) }, 1, 0.5)
      made:step()
      made:load_state_dict(made:state_dict())
      made:step()
      return function()
        return made
      end
    end)()
    optimizer:step()
    close({ -1 - 1.5 - 1.75 }, optimizer.param_groups[1].params[1])
  end)

  it("moves its state after the parameter, and starts afresh from meta", function()
    local model = nn.Linear(1, 1, { bias = false, device = "meta" })
    local optimizer = optim.SGD(model:parameters(), 1, 0.5)
    local function step()
      model.weight.grad = wick.ones_like(model.weight)
      optimizer:step()
    end
    step()
    model:to_empty("cpu"):load_state_dict({ weight = wick.zeros(1, 1) })
    step()
    model:double()
    step()
    assert.equal(wick.float64, optimizer.state[model.weight].momentum_buffer.dtype)
    close({ { -2.5 } }, model.weight)
  end)

  it("can be extended, and saves a class's own state", function()
    local Sign = optim.Optimizer:extend("Sign")
    function Sign:step()
      local group = self.param_groups[1]
      local x = group.params[1]
      self.state[x] = { visits = 1, last = x.grad:clone() }
      x:detach():sub_(x.grad:sign() * group.lr)
    end
    local x = leaf({ 0 }, { -7 })
    local first, second = Sign({ x }, { lr = 2, name = "sign" }), Sign({ x }, { lr = 1 })
    first:step()
    second:load_state_dict(wick.deserialize(wick.serialize(first:state_dict())))
    close({ { 2 }, { -7 }, 1, 2 }, { x, second.state[x].last, second.state[x].visits, second.param_groups[1].lr })
    assert.equal("sign", second.param_groups[1].name)
  end)

  it("refuses another's state dict, and stays as it was", function()
    local function stepped(class, x)
      local optimizer = class({ x }, 0.5)
      optimizer:step()
      return optimizer
    end
    local optimizer = optim.Adam({ leaf({ 1 }) })
    local load = optimizer.load_state_dict
    raises("ValueError", "of shape {2}", load, optimizer, stepped(optim.Adam, leaf({ 1, 2 }, { 1, 2 })):state_dict())
    raises("ValueError", "lacks", load, optimizer, stepped(optim.SGD, leaf({ 1 }, { 1 })):state_dict())
    raises("ValueError", "1 parameters", load, optimizer, optim.Adam({ leaf({ 1 }), leaf({ 1 }) }):state_dict())
    raises("ValueError", "unexpected key", load, optimizer, nn.Linear(1, 1):state_dict())
    raises("TypeError", "state_dict()", load, optimizer, optimizer)
    assert.equal(0.001, optimizer.param_groups[1].lr)
    assert.is_nil(next(optimizer.state))
  end)
end)

describe("a run with dropout, clipping and a schedule", function()
  local function new_run(options)
    wick.manual_seed(3)
    local model =
      nn.Sequential(nn.Linear(3, 8, options), nn.BatchNorm1d(8, options), nn.Dropout(0.3), nn.Linear(8, 1, options))
    local optimizer = optim.AdamW(model:parameters())
    local run = { model = model, optimizer = optimizer, scheduler = optim.lr_scheduler.OneCycleLR(optimizer, 0.05, 40) }
    function run.train(x)
      optimizer:zero_grad()
      F.mse_loss(model(x), x:sum(2, true)):backward()
      nn.utils.clip_grad_norm_(model:parameters(), 0.5)
      optimizer:step()
    end
    return run
  end

  local function advance(run, steps)
    for _ = 1, steps do
      run.train(wick.randn(6, 3))
      run.scheduler:step()
    end
    return nn.utils.parameters_to_vector(run.model:parameters()):tolist()
  end

  local function save(run)
    local files = { generator = wick.serialize({ state = wick.get_rng_state() }) }
    for _, part in ipairs({ "model", "optimizer", "scheduler" }) do
      files[part] = wick.serialize(run[part]:state_dict())
    end
    return files
  end

  local function resume(run, files)
    run.optimizer:load_state_dict(wick.deserialize(files.optimizer))
    run.scheduler:load_state_dict(wick.deserialize(files.scheduler))
    if run.model[1].weight.is_meta then run.model:to_empty("cpu") end
    run.model:load_state_dict(wick.deserialize(files.model))
    wick.set_rng_state(wick.deserialize(files.generator).state)
    return run
  end

  it("resumes bit for bit, in a model built on meta", function()
    local run = new_run()
    advance(run, 7)
    local files = save(run)
    local expected = advance(run, 9)
    assert.same(expected, advance(resume(new_run({ device = "meta" }), files), 9))
  end)

  it("is the same when compiled, through a change of options and a return to a checkpoint", function()
    local function history(run)
      local weights = { advance(run, 8) }
      local files = save(run)
      run.optimizer.param_groups[1].amsgrad = true
      weights[2] = advance(run, 5)
      weights[3] = advance(resume(run, files), 5)
      -- The bias before a batch norm has a gradient of rounding errors alone, which Adam magnifies.
      for _, vector in ipairs(weights) do
        for i = 25, 32 do
          vector[i] = 0
        end
      end
      return weights
    end
    local expected, run = history(new_run()), new_run()
    run.train = wick.compile(run.train)
    close(expected, history(run), 1e-4)
    assert.is_true(run.train.traces <= 6)
  end)

  it("refuses to step its scheduler inside a compiled function", function()
    local scheduler = new_run().scheduler
    raises(
      "RuntimeError",
      "between calls",
      wick.compile(function()
        scheduler:step()
      end)
    )
  end)
end)

describe("a compiled step", function()
  it("shares its state with eager steps, when another parameter first has a gradient", function()
    local a, late = wick.zeros(2, 2):t():requires_grad_(), leaf({ 0 })
    local optimizer = optim.SGD({ a, late }, 1, 1)
    local function train(loss)
      optimizer:zero_grad()
      loss():backward()
      optimizer:step()
    end
    local function of_a()
      return a:sum()
    end
    local compiled = wick.compile(function()
      train(of_a)
    end)
    for step = 1, 7 do
      if step == 4 then
        train(function()
          return a:sum() + late:sum()
        end)
      else
        compiled()
      end
    end
    close({ -28, -28 }, a[1]) -- 1 + 2 + ... + 7
  end)

  it("takes up a group that is added later", function()
    local a, b = leaf({ 0 }), leaf({ 0 })
    local optimizer = optim.SGD({ a }, 1)
    local train = wick.compile(function()
      optimizer:zero_grad()
      wick.add(a, b):sum():backward()
      optimizer:step()
    end)
    for step = 1, 8 do
      if step == 5 then optimizer:add_param_group({ params = { b } }) end
      train()
    end
    close({ { -8 }, { -4 } }, { a, b })
  end)
end)
