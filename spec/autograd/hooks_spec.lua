local support = require "spec.support"
local wick = require "wick"

local close, raises, nn = support.close, support.raises, wick.nn

local function variable(values)
  return wick.tensor(values, { requires_grad = true })
end

local function collect()
  for _ = 1, 4 do
    collectgarbage()
  end
end

local function times(factor)
  return function(grad)
    return grad * factor
  end
end

describe("a tensor's hooks", function()
  it("see the whole gradient, in order, until they are removed", function()
    local x = variable(3)
    local first = x:register_hook(times(10))
    x:register_hook(function(grad)
      return grad + 1
    end)
    wick.mul(x, x):backward()
    close(61, x.grad)
    first:remove()
    first:remove()
    close(7, wick.autograd.grad(x * x, x)[1])
  end)

  it("outlive the handle that they were put on", function()
    local x = variable(1)
    local loss = coroutine.wrap(function()
      local y, factor = x * 2, wick.tensor(5)
      y:register_hook(times(factor))
      collect()
      return y + 1
    end)()
    collect()
    loss:backward()
    close(10, x.grad)
  end)

  it("do not keep alive a tensor that they refer to", function()
    collect()
    local before = wick.memory_stats().allocated_bytes
    coroutine.wrap(function()
      local x = wick.ones(1000, { requires_grad = true })
      local y = x * 2
      x:register_hook(times(x))
      y:register_hook(times(y))
      y:sum():backward()
    end)()
    collect()
    collect()
    assert.equal(before, wick.memory_stats().allocated_bytes)
  end)

  it("may remove themselves", function()
    local x, handle = variable(1), nil
    handle = x:register_hook(function(grad)
      handle:remove()
      collect()
      return grad * 2
    end)
    x:backward()
    x:backward()
    close(3, x.grad)
  end)

  it("run after accumulation with the user's own handle", function()
    local x, seen = variable(2), {}
    x:register_post_accumulate_grad_hook(function(leaf)
      seen[leaf] = leaf.grad:item()
    end)
    wick.mul(x, 3):backward()
    wick.mul(x, 4):backward({ inputs = x })
    assert.equal(7, seen[x])
    raises("RuntimeError", "Only a leaf", x.register_post_accumulate_grad_hook, x * 1, print)
  end)

  it("make a compiled function trace again", function()
    local x = variable(1)
    local step = wick.compile(function()
      return wick.autograd.grad(x * 2, x)[1]
    end)
    close(2, step())
    local handle = x:register_hook(times(3))
    close({ 6, 6 }, { step(), step() })
    handle:remove()
    close(2, step())
  end)

  it("refuse what is no gradient", function()
    raises("RuntimeError", "does not require", wick.ones(1).register_hook, wick.ones(1), print)
    for kind, wrong in pairs({ ShapeError = wick.ones(2), TypeError = 1 }) do
      local x = variable(1)
      x:register_hook(function()
        return wrong
      end)
      raises(kind, "hook", x.backward, x)
      assert.is_nil(x.grad)
    end
  end)
end)

describe("retain_grad", function()
  it("keeps the gradient of the latest values, after the hooks", function()
    local x = variable({ 1, 2 })
    local y = x * 2
    y:retain_grad()
    y:mul_(3):register_hook(times(5))
    y:sum():backward()
    assert.is_true(y.retains_grad)
    close({ { 5, 5 }, { 30, 30 } }, { y.grad, x.grad })
  end)

  it("does not need its tensor to live", function()
    local x = variable(1)
    local y = x * 2
    y:retain_grad()
    local z = y + 1
    y:free()
    z:backward()
    close(2, x.grad)
  end)
end)

describe("a module's backward hooks", function()
  local function doubler()
    local layer = nn.Linear(1, 1, false)
    nn.init.constant_(layer.weight, 2)
    return layer
  end

  it("see and replace the gradients at both ends", function()
    local layer, x, seen = doubler(), variable({ 3 }), nil
    layer:register_full_backward_pre_hook(function(_, grads)
      return { grads[1] * 5 }
    end)
    local handle = layer:register_full_backward_hook(function(_, grad_inputs, grad_outputs)
      seen = { grad_inputs[1], grad_outputs[1] }
      return { -grad_inputs[1] }
    end)
    layer(x):relu_():backward()
    close({ { 10 }, { 5 } }, seen)
    close({ { -10 }, { { 15 } } }, { x.grad, layer.weight.grad })
    handle:remove()
    close({ 10 }, wick.autograd.grad(layer(x), x)[1])
  end)

  it("run when no argument requires a gradient", function()
    local layer, seen = doubler(), nil
    layer:register_full_backward_hook(function(_, grad_inputs, grad_outputs)
      seen = { #grad_inputs, grad_outputs[1] }
    end)
    nn.Sequential(layer)(wick.ones(1)):backward()
    close({ 0, { 1 } }, seen)
  end)
end)

describe("a hook that frees a tensor whose gradient was asked for", function()
  it("does not take it from the pass", function()
    local x = wick.tensor({ 1, 2 }, { requires_grad = true })
    local middle = x * 3
    local squares = middle:square()
    squares:register_hook(function()
      middle:free()
      wick.zeros(2) -- would take over its memory
    end)
    assert.same({ 6, 12 }, wick.autograd.grad(squares:sum(), middle)[1]:tolist())
  end)
end)
