local support = require "spec.support"
local wick = require "wick"

local close, raises, F = support.close, support.raises, wick.nn.functional

describe("autocast", function()
  local x = wick.ones(2, 2)

  it("lowers products, keeps losses in float32, and leaves the rest", function()
    wick.autocast("cpu", function()
      local y = F.linear(x, x, x[1])
      assert.equal(wick.bfloat16, y.dtype)
      assert.equal(wick.bfloat16, F.conv1d(x, x:view(1, 2, 2)).dtype)
      assert.equal(wick.bfloat16, y:relu().dtype)
      assert.equal(wick.float32, F.mse_loss(y, y).dtype)
      assert.equal(wick.float32, wick.dot(y[1], x[1]).dtype)
      assert.equal(wick.float32, x:clone():addmm_(x, x).dtype)
      assert.equal(wick.float64, x:double():mm(x:double()).dtype)
    end)
  end)

  it("gives float32 parameters float32 gradients", function()
    local layer = wick.nn.Sequential(wick.nn.Linear(2, 1), wick.nn.Identity())
    local y = wick.autocast("cpu", { dtype = "float16" }, layer, x)
    y:sum():backward()
    assert.equal(wick.float16, y.dtype)
    assert.equal(wick.float32, layer[1].weight.grad.dtype)
    close({ { 2, 2 } }, layer[1].weight.grad)
  end)

  it("belongs to one type of device and one coroutine, nests, and ends at an error", function()
    assert.equal(wick.float32, wick.autocast("cuda", wick.mm, x, x).dtype)
    wick.autocast("cpu", function()
      assert.is_true(wick.is_autocast_enabled("cpu"))
      assert.equal(wick.float32, wick.autocast("cpu", { enabled = false }, wick.mm, x, x).dtype)
      assert.equal(
        wick.float32,
        coroutine.wrap(function()
          return x:mm(x)
        end)().dtype
      )
    end)
    raises("ShapeError", "mm", wick.autocast, "cpu", wick.mm, x, wick.ones(3, 3))
    assert.is_false(wick.is_autocast_enabled("cpu"))
    raises("ValueError", "float64", wick.autocast, "cpu", { dtype = "float64" }, print)
  end)

  it("is part of what a compiled plan is for", function()
    local square = wick.compile(wick.mm)
    for _ = 1, 2 do
      assert.equal(wick.float32, square(x, x).dtype)
      assert.equal(wick.bfloat16, wick.autocast("cpu", square, x, x).dtype)
    end
  end)
end)

describe("GradScaler", function()
  local function trainer(options)
    local w, scaler = wick.zeros(1, { requires_grad = true }), wick.amp.GradScaler("cpu", options)
    local optimizer = wick.optim.SGD({ w }, { lr = 1 })
    return scaler,
      function(slope)
        optimizer:zero_grad()
        scaler:scale((w * slope):sum()):backward()
        scaler:step(optimizer)
        scaler:update()
        return { w:item(), scaler:get_scale() }
      end,
      optimizer
  end

  it("steps by the true gradient, skips an overflow, and adapts", function()
    local _, step = trainer({ init_scale = 8, growth_interval = 2 })
    close(
      { { -1, 8 }, { -1, 4 }, { -1, 2 }, { -3, 2 }, { -4, 4 } },
      { step(1), step(1e38), step(0 / 0), step(2), step(1) }
    )
  end)

  it("resumes from its state", function()
    local first, step = trainer({ init_scale = 8, growth_interval = 2 })
    step(1)
    local second, resumed = trainer()
    second:load_state_dict(wick.deserialize(wick.serialize(first:state_dict())))
    close({ -1, 16 }, resumed(1))
  end)

  it("does nothing when it is off", function()
    close({ -3, 1 }, select(2, trainer({ enabled = false }))(3))
  end)

  it("refuses calls out of order", function()
    local scaler, _, optimizer = trainer()
    raises("RuntimeError", "no step", scaler.update, scaler)
    scaler:unscale_(optimizer)
    raises("RuntimeError", "already", scaler.unscale_, scaler, optimizer)
    raises("ValueError", "backoff_factor", wick.amp.GradScaler, { backoff_factor = 2 })
  end)
end)
