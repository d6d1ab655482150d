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

  it("does the same for a generator of one's own", function()
    local x, generator = wick.ones(100, { requires_grad = true }), wick.Generator()
    local y = checkpoint(function(a)
      return a * wick.rand(100, { generator = generator })
    end, x)
    local state = generator:get_state()
    y:sum():backward()
    close(y, x.grad)
    close(state, generator:get_state())
  end)

  it("refuses a number or a mode that has changed since", function()
    local x, norm, shift = wick.randn(4, 2, { requires_grad = true }), nn.BatchNorm1d(2), 1
    local normalised, shifted = checkpoint(norm, x), checkpoint(function(a)
      return (a + shift):exp()
    end, x)
    norm:eval()
    shift = 2
    raises("RuntimeError", "other work", normalised.backward, normalised:sum())
    raises("RuntimeError", "other work", shifted.backward, shifted:sum())
    assert.is_nil(x.grad)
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

  describe("gives the gradients and the buffers of a plain call to", function()
    local Average = nn.Module:extend("Average")
    function Average:init()
      self.weight = nn.Parameter(wick.randn(3))
      self:register_buffer("written", wick.ones(3))
      self:register_buffer("replaced", wick.ones(3))
    end
    function Average:forward(x)
      self.written:add_(x:detach():mean(1))
      self.replaced = self.replaced * 0.5 + x:detach():mean(1)
      return (x * self.weight * self.written * self.replaced):sin()
    end

    local function twice(fn, x)
      return checkpoint(checkpoint, fn, x)
    end
    local function compiled(fn, x)
      return checkpoint(wick.compile(fn), x)
    end
    local calls = { ["a model"] = checkpoint, ["one inside another"] = twice, ["a compiled one"] = compiled }
    for name, call in pairs(calls) do
      it(name, function()
        wick.manual_seed(1)
        local norm = nn.BatchNorm1d(3, { momentum = call ~= compiled and 0.3 })
        local plain = nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 3)), norm, Average())
        local copy = plain:clone()
        for _ = 1, 2 do
          local x = wick.randn(8, 4)
          plain(x):sum():backward()
          call(copy, x):sum():backward()
        end
        assert.equal(2, copy[2].num_batches_tracked:item())
        for key, tensor in pairs(plain:state_dict()) do
          close(tensor, copy:state_dict()[key])
        end
        for key, parameter in plain:named_parameters() do
          close(parameter.grad, copy:get_parameter(key).grad)
        end
      end)
    end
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
