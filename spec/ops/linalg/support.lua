local support = require "spec.support"
local wick = require "wick"

local matrices = { DTYPES = { "float64", "complex128" } }

function matrices.random(shape, dtype)
  return wick.randn(shape, { dtype = dtype or "float64" })
end

function matrices.identity(like, n)
  return wick.eye(n, { dtype = like.dtype })
end

function matrices.same(expected, actual, tolerance)
  if actual:is_complex() then expected = expected:to(actual.dtype) end
  expected = wick.broadcast_tensors(expected, actual)[1]
  support.close(0, (expected - actual):abs():max() / (1 + expected:abs():max()), tolerance or 1e-9)
end

local function pairing(a, b)
  return (a:conj() * b):sum().real
end

---Holds the gradient of fn, and that of the gradient, to central differences in a random direction.
function matrices.differentiates(fn, x)
  local weights = wick.randn_like(fn(x))
  local function slope(at)
    at = at:detach():requires_grad_()
    local y = fn(at)
    local loss = pairing(weights, y + y * y)
    return loss, wick.autograd.grad(loss, { at }, { create_graph = true })[1], at
  end
  local direction, step = wick.randn_like(x), 1e-6
  local _, gradient, at = slope(x)
  local above, gradient_above = slope(x + direction * step)
  local below, gradient_below = slope(x - direction * step)
  matrices.same((above - below) / (2 * step), pairing(direction, gradient), 1e-5)
  local curvature = wick.autograd.grad(pairing(direction, gradient), { at })[1]
  matrices.same((gradient_above - gradient_below) / (2 * step), curvature, 1e-5)
end

return matrices
