local support = require "spec.support"
local wick = require "wick"

local F, special, close = wick.nn.functional, wick.special, support.close
local unpack = table.unpack or unpack -- luacheck: ignore 113 143

local STEP = 1e-6

local function double(values)
  return wick.tensor(values, { dtype = "float64" })
end

-- The gradient of the sum with respect to one argument, which can itself be differentiated.
local function gradient_of(fn, position)
  return function(...)
    local arguments = { ... }
    local x = arguments[position]
    if not x.requires_grad then x = x:clone():requires_grad_() end
    arguments[position] = x
    return wick.autograd.grad(fn(unpack(arguments)):sum(), { x }, { create_graph = true })[1]
  end
end

local function check_gradient(fn, arguments, position)
  local function moved_by(step)
    local moved = { unpack(arguments) }
    moved[position] = moved[position] + step
    return fn(unpack(moved)):detach()
  end
  local difference = (moved_by(STEP) - moved_by(-STEP)) / (2 * STEP)
  close(difference, gradient_of(fn, position)(unpack(arguments)):detach(), 1e-6)
end

-- Squaring a sum with the arguments makes each gradient depend on all of them, and varies what the derivative is given.
local function check_twice(fn, arguments)
  local function squared(...)
    return (fn(...) + wick.stack({ ... }):sum(1)):square()
  end
  for first = 1, #arguments do
    check_gradient(fn, arguments, first)
    for second = 1, #arguments do
      check_gradient(gradient_of(squared, first), arguments, second)
    end
  end
end

describe("the first two derivatives match finite differences for", function()
  local wide, other, unit = { -3.4, -0.7, 0.2, 1.6 }, { 1.3, -2.1, 0.9, -0.6 }, { 0.15, 0.4, 0.65, 0.9 }
  local above_one = { 1.2, 1.7, 2.5, 4.1 }
  -- Namespace, names, then the values of each argument.
  local groups = {
    { wick, "neg abs square reciprocal exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh sinc frac", wide },
    { wick, "deg2rad rad2deg sigmoid erf erfc lgamma digamma i0 nan_to_num", wide },
    { wick, "sqrt rsqrt log log2 log10 log1p asin acos atanh erfinv logit", unit },
    { wick, "acosh", above_one },
    { special, "erfcx ndtr log_ndtr i0e i1 i1e", other },
    { special, "ndtri entr bessel_j0 bessel_j1 bessel_y0 bessel_y1 spherical_bessel_j0", unit },
    { special, "modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1", above_one },
    { F, "relu relu6 hardtanh leaky_relu elu celu selu logsigmoid softplus hardsigmoid softsign gelu silu", wide },
    { F, "mish hardswish hardshrink softshrink tanhshrink", wide },
    { wick, "add sub mul div remainder fmod ldexp logaddexp logaddexp2 copysign atan2 hypot", wide, other },
    { wick, "maximum minimum fmax fmin clamp_min clamp_max", wide, other },
    { wick, "pow float_power xlogy", unit, above_one },
    { wick, "lerp addcmul addcdiv clamp", wide, other, unit },
  }
  for _, group in ipairs(groups) do
    for name in group[2]:gmatch("%S+") do
      it(name, function()
        local arguments = {}
        for i = 3, #group do
          arguments[i - 2] = double(group[i])
        end
        check_twice(group[1][name], arguments)
      end)
    end
  end

  local with_constants = {
    ["gelu's approximation"] = function(x)
      return F.gelu(x - 2, { approximate = "tanh" })
    end,
    ["a number as the exponent"] = function(x)
      return x ^ 2 + x ^ 3 + x ^ -0.5 + x ^ 0
    end,
    ["a number as the base"] = function(x)
      return 3 ^ x
    end,
    ["mvlgamma"] = function(x)
      return x:mvlgamma(3)
    end,
    ["polygamma"] = function(x)
      return wick.polygamma(2, x)
    end,
    ["the incomplete gamma functions"] = function(x)
      return wick.igamma(double(unit), x) - wick.igammac(double(2), x)
    end,
    ["zeta"] = function(x)
      return special.zeta(2.5, x)
    end,
    ["glu"] = function(x)
      return F.glu(wick.stack({ x, 2 - x }), 1)[1]
    end,
    ["prelu"] = function(x)
      return F.prelu((x - 2):unsqueeze(1), x)[1]
    end,
  }
  for name, fn in pairs(with_constants) do
    it(name, function()
      check_twice(fn, { double(above_one) })
    end)
  end

  for name in ("exp log sqrt sin tan asin acosh atanh tanh sigmoid square reciprocal sgn conj"):gmatch("%S+") do
    it("complex " .. name, function()
      check_twice(function(re, im)
        local z = wick[name](wick.complex(re, im))
        return z:abs() + z:angle() + wick.imag(z * wick.polar(re, im))
      end, { double(unit), double(other) })
    end)
  end
end)

describe("at a kink", function()
  local function gradient_at(values, fn, ...)
    local x = wick.tensor(values, { requires_grad = true })
    fn(x, ...):sum():backward()
    return x.grad:tolist()
  end

  it("abs and relu are flat", function()
    assert.same({ { 0 }, { 0 } }, { gradient_at({ 0 }, wick.abs), gradient_at({ 0 }, wick.relu) })
  end)

  it("maximum splits the gradient", function()
    assert.same({ 0.5 }, gradient_at({ 1 }, wick.maximum, wick.ones(1)))
  end)

  it("clamp is flat at a number, and shares with a tensor", function()
    assert.same({ 0, 0, 1, 0 }, gradient_at({ -1, 0, 0.5, 1 }, wick.clamp, 0, 1))
    assert.same({ 0, 0.5, 1, 0.5 }, gradient_at({ -1, 0, 0.5, 1 }, wick.clamp, wick.zeros(1), wick.ones(1)))
  end)

  it("zero to a power is flat in both", function()
    assert.same({ 0 }, gradient_at({ 0 }, wick.pow, wick.zeros(1)))
    assert.same(
      { 0, 0 },
      gradient_at({ 0, 2 }, function(x)
        return 0 ^ x
      end)
    )
  end)
end)
