local support = require "spec.support"
local wick = require "wick"

local Function, close, raises = wick.autograd.Function, support.close, support.raises
local unpack = table.unpack or unpack

local function variable(values)
  return wick.tensor(values, { dtype = "float64", requires_grad = true })
end

local function define(name, forward, backward)
  local class = Function:extend(name)
  class.forward, class.backward = forward, backward
  return class
end

local Exp = define("Exp", function(ctx, x)
  local y = x:exp()
  ctx:save_for_backward(y)
  return y
end, function(ctx, grad)
  return grad * ctx.saved_tensors[1]
end)

local Scale = define("Scale", function(ctx, factor, a, b)
  ctx.factor = factor
  ctx:save_for_backward(a, nil, b)
  return a * b * factor, "label"
end, function(ctx, grad)
  local a, b, needs = ctx.saved_tensors[1], ctx.saved_tensors[3], ctx.needs_input_grad
  return nil, needs[2] and grad * b * ctx.factor or nil, needs[3] and grad * a * ctx.factor or nil
end)

local function identity(_, ...)
  return ...
end

describe("autograd.Function", function()
  it("uses its own backward, however it is called", function()
    local Reverse = define("Reverse", identity, function(_, grad)
      return -grad
    end)
    local x = variable({ 1, 2 })
    local y = Reverse.apply(x)
    assert.equal("Reverse", y.grad_fn)
    assert.is_true(x.is_leaf)
    wick.sum(y + Reverse:apply(x) + Reverse(x):mul_(2)):backward()
    close({ -4, -4 }, x.grad)
    close({ 1, 2 }, x)
  end)

  it("takes and gives values that are no tensors, and sums a broadcast gradient", function()
    local a, b = variable({ 1, 2 }), variable({ 5 })
    local y, label = Scale.apply(3, a, b)
    assert.equal("label", label)
    y:sum():backward()
    close({ { 15, 15 }, { 9 } }, { a.grad, b.grad })
  end)

  it("is differentiated again through saved inputs and results", function()
    assert.is_true(wick.autograd.gradgradcheck(Exp.apply, variable({ 0.5, -1 })))
    assert.is_true(wick.autograd.gradgradcheck(Scale.apply, { 2, variable({ 1, 2 }), variable({ 3, 4 }) }))
  end)

  it("is told which gradients are wanted, and records only for create_graph", function()
    local seen
    local Spy = define("Spy", function(_, a, b)
      assert.is_false(wick.is_grad_enabled())
      return a + b
    end, function(ctx, grad)
      seen = { wick.is_grad_enabled(), unpack(ctx.needs_input_grad) }
      return grad, grad
    end)
    local a, b = variable(1), variable(2)
    wick.autograd.grad(Spy(a, b), b)
    assert.same({ false, false, true }, seen)
    wick.autograd.grad(Spy(a, b), { a, b }, { create_graph = true })
    assert.same({ true, true, true }, seen)
    assert.is_false(wick.no_grad(Spy, a, b).requires_grad)
  end)

  it("has any number of inputs and results, with zeros for those unused", function()
    local Many, inputs = define("Many", identity, identity), {}
    for i = 1, 300 do
      inputs[i] = variable(i)
    end
    local results = { Many.apply(unpack(inputs)) }
    wick.add(results[300] * 2, results[7]):backward()
    close({ 2, 1, 0 }, { inputs[300].grad, inputs[7].grad, inputs[44].grad })
  end)

  it("marks results as not differentiable, and can leave their gradients nil", function()
    local Pair = define("Pair", function(ctx, x)
      local sign = x:sign()
      ctx:mark_non_differentiable(sign)
      ctx:set_materialize_grads(false)
      return x * 2, sign
    end, function(_, grad, none)
      assert.is_nil(none)
      return grad * 2
    end)
    local x = variable(-3)
    local y, sign = Pair(x)
    assert.is_false(sign.requires_grad)
    y:backward()
    close(2, x.grad)
  end)

  it("rebases an argument that it marks dirty", function()
    local Triple = define("Triple", function(ctx, x)
      ctx:mark_dirty(x)
      return x:mul_(3)
    end, function(_, grad)
      return grad * 3
    end)
    local x = variable({ 1, 2 })
    local y = x * 1
    Triple(y[{ { 2, 2 } }])
    y:sum():backward()
    close({ 1, 3 }, x.grad)
    raises("RuntimeError", "a leaf", Triple, x)
  end)

  it("names itself when a saved tensor has changed or been freed", function()
    local y = Exp(variable(1))
    y:backward()
    raises("RuntimeError", "freed what Exp saved", y.backward, y)
    y = Exp(variable(1)):add_(1)
    raises("RuntimeError", { "Exp saved", "modified in place" }, y.backward, y)
  end)

  it("refuses gradients that do not fit", function()
    for kind, wrong in pairs({ ShapeError = wick.ones(3), TypeError = 1 }) do
      local y = define("Wrong", identity, function()
        return wrong
      end)(variable({ 1, 2 })):sum()
      raises(kind, "Wrong.backward", y.backward, y)
    end
  end)

  it("passes any error on whole, and restores the grad mode", function()
    local thrown = { code = 7 }
    local y = define("Fails", identity, function()
      error(thrown)
    end)(variable(1))
    assert.equal(thrown, select(2, pcall(y.backward, y)))
    assert.is_true(wick.is_grad_enabled())
    raises("ShapeError", "in call to add", wick.add, wick.ones(2), wick.ones(3))
  end)

  it("stops a backward that sets itself off for ever", function()
    local Endless = define("Endless", identity)
    function Endless.backward()
      wick.enable_grad(Endless, variable(1)):backward()
    end
    raises("RuntimeError", "nested", Endless.backward)
  end)

  it("outlives the scope of its forward, and runs in a coroutine", function()
    local Masked = define("Masked", function(ctx, x)
      ctx.mask = x:gt(0)
      return x * ctx.mask
    end, function(ctx, grad)
      return grad * ctx.mask
    end)
    local x = variable({ -1, 2 })
    local y = wick.scope(Masked, x):sum()
    collectgarbage()
    coroutine.wrap(function()
      y:backward()
    end)()
    close({ 0, 1 }, x.grad)
  end)

  it("lets go of its context with the graph", function()
    local contexts = setmetatable({}, { __mode = "k" })
    local Noted = define("Noted", function(ctx, x)
      contexts[ctx], ctx.result = true, x * 2
      return ctx.result
    end, identity)
    coroutine.wrap(function()
      Noted(variable(1))
    end)()
    for _ = 1, 4 do
      collectgarbage()
    end
    assert.is_nil(next(contexts))
  end)

  it("is safe while Lua closes", function()
    assert(support.run_lua([[
      local wick = require "wick"
      local x = wick.ones(1, { requires_grad = true })
      local late = newproxy and newproxy(true) or setmetatable({}, { __gc = true })
      local F = wick.autograd.Function:extend("F")
      function F.forward(_, a) return a * 2 end
      function F.backward(_, g) return g * 2 end
      local y = F(x)
      x:register_hook(function() return x end)
      getmetatable(late).__gc = function() pcall(y.backward, y) end
      held = { late, y }]]))
  end)
end)
