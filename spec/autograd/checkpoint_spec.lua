local support = require "spec.support"
local wick = require "wick"

local close, raises, nn = support.close, support.raises, wick.nn
local checkpoint = wick.utils.checkpoint

describe("checkpoint", function()
  it("replays random numbers, and leaves the generator as it was", function()
    local x = wick.ones(100, { requires_grad = true })
    local y = checkpoint(nn.functional.dropout, x, 0.5, { use_reentrant = false })
    wick.rand(3)
    local state = wick.get_rng_state()
    y:sum():backward()
    close(y, x.grad)
    close(state, wick.get_rng_state())
  end)

  it("reaches parameters that are no arguments, nested, and to second order", function()
    local w = wick.tensor({ 0.3, -0.7 }, { dtype = "float64", requires_grad = true })
    local x = wick.tensor({ 1.1, 0.4 }, { dtype = "float64", requires_grad = true })
    local function inner(a)
      return (a * w):sin():mul_(a)
    end
    local function outer()
      return checkpoint(function(a)
        return { first = checkpoint(inner, a:exp()):tanh() }, a * a
      end, x)
    end
    assert.is_true(wick.autograd.gradcheck(outer, { x, w }))
    assert.is_true(wick.autograd.gradgradcheck(outer, { x, w }))
  end)

  it("keeps no activations, and runs the function once more", function()
    local x, runs = wick.zeros(10000, { requires_grad = true }), 0
    collectgarbage()
    local before = wick.memory_stats().allocated_bytes
    local loss = wick.scope(checkpoint, function(a)
      runs = runs + 1
      return a:sin():sin():sin():sum()
    end, x)
    assert.is_true(wick.memory_stats().allocated_bytes - before < x.nbytes)
    close(10000, wick.autograd.grad(loss, x)[1]:sum())
    assert.equal(2, runs)
  end)

  it("replays autocast", function()
    local w = wick.ones({ 2, 2 }, { requires_grad = true })
    wick.autocast("cpu", checkpoint, wick.mm, w, w):sum():backward()
    close({ { 4, 4 }, { 4, 4 } }, w.grad)
  end)

  it("runs a Sequential in pieces", function()
    local model, x = nn.Sequential(nn.Tanh(), nn.Tanh(), nn.Sigmoid()), wick.zeros(1, { requires_grad = true })
    checkpoint.checkpoint_sequential(model, 3, x):backward()
    close({ 0.25 }, x.grad)
  end)

  it("refuses arguments, parameters or work that have changed", function()
    local w, x, op = wick.ones(1, { requires_grad = true }), wick.ones(1), "sin"
    local changes = {
      ["argument of a checkpointed"] = function()
        x:add_(1)
      end,
      ["mul saved"] = function()
        w:detach():add_(1)
      end,
      ["other work"] = function()
        op = op == "sin" and "cos" or "sin"
      end,
    }
    for message, change in pairs(changes) do
      local y = checkpoint(function(a)
        return wick[op](a + w) * w
      end, x)
      change()
      raises("RuntimeError", message, y.backward, y)
    end
  end)
end)
