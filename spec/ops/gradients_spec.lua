local support = require "spec.support"
local wick = require "wick"
local utils = wick.nn.utils
local close, raises = support.close, support.raises

local function with_grads(...)
  local parameters = { wick.zeros(1) }
  for i, grad in ipairs({ ... }) do
    grad = wick.is_tensor(grad) and grad or wick.tensor(grad)
    parameters[i + 1] = wick.zeros_like(grad)
    parameters[i + 1].grad = grad
  end
  return parameters
end

describe("clip_grad_norm_", function()
  it("scales all gradients by their joint norm, and returns it", function()
    local p = with_grads({ 3, 0 }, wick.tensor({ { -4 } }):double())
    close(5, utils.clip_grad_norm_(p, 10))
    close({ { 3, 0 }, { { -4 } } }, { p[2].grad, p[3].grad }, 0)
    close(7, utils.clip_grad_norm_(p, 3.5, 1))
    close({ { 1.5, 0 }, { { -2 } } }, { p[2].grad, p[3].grad })
    close(2, utils.clip_grad_norm_(p[3], 1, math.huge))
    close(0, utils.clip_grad_norm_({ p[1] }, 1))
  end)

  it("takes complex gradients, and halves whose norm is beyond a half", function()
    local p = with_grads(wick.view_as_complex(wick.tensor({ { 3, 4 } })))
    utils.clip_grad_norm_(p, 1)
    close({ { 0.6, 0.8 } }, p[2].grad)
    p = with_grads(wick.full({ 4 }, 60000):half())
    close(120000, utils.clip_grad_norm_(p, 1))
    close({ 0.5, 0.5, 0.5, 0.5 }, p[2].grad)
  end)

  it("can refuse a norm that is not finite, before it writes", function()
    local p = with_grads({ 2 }, { 1 / 0 })
    raises("RuntimeError", "not finite", utils.clip_grad_norm_, p, 1, { error_if_nonfinite = true })
    raises("ValueError", "max_norm", utils.clip_grad_norm_, p, -1)
    close({ 2 }, p[2].grad)
  end)
end)

describe("clip_grad_value_", function()
  it("clamps each element", function()
    local p = with_grads({ 3, -0.25 }, { -4 })
    utils.clip_grad_value_(p, 0.5)
    close({ { 0.5, -0.25 }, { -0.5 } }, { p[2].grad, p[3].grad })
  end)
end)

describe("parameters as a vector", function()
  it("are in row-major order, and are copied back", function()
    local p = { wick.tensor({ { 1, 3 }, { 2, 4 } }):t():requires_grad_(), wick.tensor(5):requires_grad_() }
    close({ 1, 2, 3, 4, 5 }, utils.parameters_to_vector(p))
    local vector = wick.tensor({ 5, 6, 7, 8, 9 })
    utils.vector_to_parameters(vector, p)
    vector:zero_()
    raises("ShapeError", "{5}", utils.vector_to_parameters, wick.zeros(6), p)
    close({ { { 5, 6 }, { 7, 8 } }, 9 }, p)
  end)
end)
