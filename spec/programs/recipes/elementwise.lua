local writer = require "spec.programs.writer"

local call, method, dtype, words = writer.call, writer.method, writer.dtype, writer.words

local recipes = {}

local UNARY = words [[
  abs neg sign sgn square reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
  tanh asinh acosh atanh sigmoid erf erfc ceil floor round trunc frac relu sinc angle conj_physical isnan isinf isfinite
  signbit logical_not nan_to_num deg2rad clone
]]
local ACTIVATIONS = words [[
  relu relu6 gelu silu mish elu selu celu softplus softsign softshrink hardshrink hardtanh hardswish hardsigmoid
  leaky_relu logsigmoid tanhshrink
]]
local SPECIAL = words [[
  erfinv logit gammaln digamma i0 i0e i1 i1e erfcx ndtr ndtri log_ndtr entr modified_bessel_k0 modified_bessel_k1
  spherical_bessel_j0
]]
local POLYNOMIALS = words "chebyshev_polynomial_t chebyshev_polynomial_u legendre_polynomial_p laguerre_polynomial_l"
local BINARY = words [[
  add add sub mul mul div div pow maximum minimum fmax fmin atan2 hypot copysign logaddexp xlogy remainder fmod
  floor_divide logical_and logical_or logical_xor
]]
local SCALAR = words "add sub mul div pow remainder fmod floor_divide eq lt ge clamp_min clamp_max"
local COMPARISONS = words "eq ne lt le gt ge"
local BITWISE = words "bitwise_and bitwise_or bitwise_xor gcd lcm"

function recipes.unary(p)
  p:keep(call(p:pick(UNARY), p:tensor(p:any_shape(0), p:any_dtype(), p:any_kind())))
end

function recipes.activation(p)
  -- PyTorch's slope of hardsigmoid is a sixth in float32, whatever the dtype.
  local name = p:pick(ACTIVATIONS)
  local x = p:tensor(p:any_shape(0), name == "hardsigmoid" and "float32" or p:floating(), p:any_kind())
  p:keep(call("nn.functional." .. name, x))
  if name == "gelu" then p:keep(call("nn.functional.gelu", x, { approximate = "tanh" })) end
end

function recipes.special(p)
  local name = p:pick(SPECIAL)
  local without_gradient_in_pytorch = name:find("bessel") and "constant"
  local x = p:tensor(p:any_shape(0), p:floating(), "unit", without_gradient_in_pytorch)
  local takes_more = name:find("^i%d") or name:find("bessel") or name:find("gamma")
  p:keep(call("special." .. name, takes_more and call("mul", x, 16) or x))
end

function recipes.polynomial(p)
  local sizes, of = p:any_shape(0), p:pick({ "float32", "float64" })
  local x, degree = p:tensor(sizes, of, "unit", "constant"), p:tensor(p:broadcast(sizes), of, "coarse", "constant")
  p:keep(call("special." .. p:pick(POLYNOMIALS), x, call("abs", degree)))
end

function recipes.parts(p)
  local sizes, of = p:any_shape(0), p:pick({ "float32", "float64" })
  local z = p:let(call(p:pick({ "complex", "polar" }), p:tensor(sizes, of, "unit"), p:tensor(p:broadcast(sizes), of)))
  p:keep(z, call("real", z), call("imag", z))
end

-- PyTorch wraps a negative scalar into uint8 before it computes, and wick does not. So none is put beside one.
local function pair(p, first, second)
  local sizes, kind = p:any_shape(0), (first .. second):find("complex") and "normal" or p:any_kind()
  local shapes = { p:broadcast(sizes), p:broadcast(sizes) }
  if (first == "uint8" or second == "uint8") and #shapes[1] * #shapes[2] == 0 then first = second end
  return p:tensor(shapes[1], first, kind), p:tensor(shapes[2], second, kind)
end

function recipes.binary(p)
  local first = p:any_dtype()
  p:keep(call(p:pick(BINARY), pair(p, first, p:chance(3) and p:any_dtype() or first)))
end

function recipes.scalar(p)
  local of, number = p:any_dtype(), p:pick({ 0.5, -0.5, 1, 2, 3, -1, -2, 0.25, 1.5 })
  local x = p:tensor(p:any_shape(0), of, p:any_kind())
  p:keep(call(p:pick(SCALAR), x, of == "uint8" and math.abs(number) or number))
end

function recipes.comparison(p)
  local first = p:real()
  p:keep(call(p:pick(COMPARISONS), pair(p, first, p:chance(3) and p:integral() or first)))
end

function recipes.bitwise(p)
  p:keep(call(p:pick(BITWISE), pair(p, p:integral(), p:integral())))
end

function recipes.ternary(p)
  local sizes, of, kind = p:any_shape(0), p:any_dtype(), p:any_kind()
  local x, y = p:tensor(sizes, of, kind), p:tensor(p:broadcast(sizes), of, kind)
  local name = p:pick(words "addcmul addcdiv lerp clamp where masked_fill")
  if name == "where" then return p:keep(call(name, p:tensor(p:broadcast(sizes), "bool"), x, y)) end
  if name == "masked_fill" then return p:keep(call(name, x, p:tensor(p:broadcast(sizes), "bool"), 1)) end
  p:keep(call(name, x, y, p:tensor(p:broadcast(sizes), of, name == "addcdiv" and "normal" or kind)))
end

-- A float that an integer cannot hold has no defined conversion.
function recipes.conversion(p)
  local to = p:any_dtype()
  local kind = writer.is_inexact(to) and p:any_kind() or to == "uint8" and "unit" or "normal"
  p:keep(method("to", p:tensor(p:any_shape(0), p:any_dtype(), kind), dtype(to)))
end

function recipes.write(p)
  local sizes, of = p:any_shape(0), p:any_dtype()
  local x = p:tensor(sizes, of, "normal", "written")
  local y = p:tensor(p:broadcast(sizes), p:chance(3) and p:integral() or of, "normal", "constant")
  local name = p:pick(words "copy_ add_ sub_ mul_ fill_ neg_ out")
  if name == "out" then
    p:let(call("mul", p:tensor(sizes, of, "normal", "constant"), y, { out = x }))
  else
    p:let(name == "neg_" and method(name, x) or method(name, x, name == "fill_" and 1 or y))
  end
end

return recipes
