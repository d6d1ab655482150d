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
local SPECIAL =
  words "erfinv logit lgamma digamma i0 special.i1 special.erfcx special.ndtr special.log_ndtr special.entr"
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
  local name, x = p:pick(ACTIVATIONS), p:tensor(p:any_shape(0), p:floating(), p:any_kind())
  p:keep(call("nn.functional." .. name, x))
  if name == "gelu" then p:keep(call("nn.functional.gelu", x, { approximate = "tanh" })) end
end

function recipes.special(p)
  p:keep(call(p:pick(SPECIAL), p:tensor(p:any_shape(0), p:floating(), "unit")))
end

-- PyTorch wraps a negative scalar into uint8 before it computes, and wick does not. So none is put beside one.
local function pair(p, first, second)
  local sizes, kind = p:any_shape(0), p:any_kind()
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
  p:keep(call(name, x, y, p:tensor(p:broadcast(sizes), of, kind)))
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
