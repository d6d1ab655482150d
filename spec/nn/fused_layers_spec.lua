local support = require "spec.support"
local wick = require "wick"
local nn = wick.nn

describe("a Linear and a ReLU in a Sequential", function()
  it("give the values and gradients of the two called apart", function()
    for _, shape in ipairs({ { 5 }, { 1, 5 }, { 2, 40, 5 } }) do
      local linear, x = nn.Linear(5, 70), wick.randn(shape, { requires_grad = true })
      local together, apart = nn.Sequential(linear, nn.ReLU())(x), linear(x):relu()
      local inputs, grad = { x, linear.weight, linear.bias }, wick.randn_like(apart)
      support.close(apart, together)
      support.close(wick.autograd.grad(apart, inputs, grad), wick.autograd.grad(together, inputs, grad))
    end
  end)

  it("are lowered by autocast", function()
    local model = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    assert.equal(wick.bfloat16, wick.autocast("cpu", { dtype = wick.bfloat16 }, model, wick.ones(2)).dtype)
  end)

  it("keep a NaN", function()
    for _, rows in ipairs({ 1, 40 }) do
      assert.is_true(nn.Sequential(nn.Linear(2, 70), nn.ReLU())(wick.full({ rows, 2 }, 0 / 0)):isnan():all():item())
    end
  end)
end)
