local support = require "spec.support"
local wick = require "wick"

local close, raises, autograd = support.close, support.raises, wick.autograd
local functional = autograd.functional

local function doubles(values, requires_grad)
  return wick.tensor(values, { dtype = "float64", requires_grad = requires_grad })
end

local function running_sum(x)
  return x:cumsum(1)
end

local function cubic(x)
  return x:at(1) ^ 2 * x:at(2)
end

describe("autograd.functional", function()
  local x, v = doubles({ 2, 3 }), doubles({ 1, 10 })

  it("gives a Jacobian for each output and input", function()
    close({ { 1, 0 }, { 1, 1 } }, functional.jacobian(running_sum, x))
    local jacobians = wick.no_grad(functional.jacobian, function(a, b)
      return a * b, b * 2
    end, { x, doubles(5) })
    close({ { { { 5, 0 }, { 0, 5 } }, { 2, 3 } }, { { 0, 0 }, 2 } }, jacobians)
  end)

  it("gives a Hessian that can be differentiated", function()
    local point = doubles({ 2, 3 }, true)
    local hessian = functional.hessian(cubic, point, { create_graph = true })
    close({ { 6, 4 }, { 4, 0 } }, hessian)
    close({ 4, 2 }, autograd.grad(hessian:sum(), point)[1])
  end)

  it("multiplies by vectors on either side", function()
    close({ { 2, 5 }, { 11, 10 } }, { functional.vjp(running_sum, x, v) })
    close({ { 2, 5 }, { 1, 11 } }, { functional.jvp(running_sum, x, v) })
    close({ 12, { 12, 4 } }, { functional.vjp(cubic, x) })
    close({ 12, { 46, 4 } }, { functional.vhp(cubic, x, v) })
    close({ 12, { 46, 4 } }, { functional.hvp(cubic, x, v) })
  end)

  it("refuses an unused input when strict, and a Hessian of several numbers", function()
    raises("RuntimeError", "input 2", functional.jacobian, cubic, { x, v }, { strict = true })
    raises("ShapeError", "one number", functional.hessian, wick.sin, x)
  end)
end)

describe("gradcheck", function()
  local function square_with(backward)
    local Square = autograd.Function:extend("Square")
    function Square.forward(ctx, x)
      ctx:save_for_backward(x)
      return x * x
    end
    function Square.backward(ctx, grad)
      return backward(ctx.saved_tensors[1], grad)
    end
    return Square
  end

  it("finds a wrong gradient, and leaves the input as it was", function()
    local x = doubles({ 0, 3 }, true)
    raises("RuntimeError", "element 2 of input 1 is 3,", autograd.gradcheck, square_with(wick.mul), x)
    assert.is_false((autograd.gradcheck(wick.detach, x, { raise_exception = false })))
    assert.same({ 0, 3 }, x:tolist())
    assert.is_nil(x.grad)
  end)

  it("finds a gradient that is right only to first order", function()
    local Square = square_with(function(x, grad)
      return 2 * x:detach() * grad
    end)
    assert.is_true(autograd.gradcheck(Square, doubles({ 1, 3 }, true)))
    raises("RuntimeError", "gradgradcheck", autograd.gradgradcheck, Square, doubles({ 1, 3 }, true))
  end)

  it("checks complex functions", function()
    local z = wick.complex(doubles({ 1, 2 }), doubles({ 3, -1 })):requires_grad_()
    assert.is_true(autograd.gradcheck(wick.square, z))
    assert.is_false((autograd.gradcheck(
      square_with(function(x, grad)
        return 2 * x * grad
      end),
      z,
      { raise_exception = false }
    )))
  end)
end)
