local support = require "spec.support"
local wick = require "wick"

local INF, NAN = math.huge, 0 / 0
local abs, exp, log, sqrt = math.abs, math.exp, math.log, math.sqrt

-- References in double precision, from the C library's functions that every Lua has.
local sin, cos = math.sin, math.cos
if jit and jit.os == "Windows" then
  -- A LuaJIT from mingw-w64 has the x87's, which are wrong for huge angles.
  local ffi = require "ffi"
  ffi.cdef "double sin(double); double cos(double);"
  sin, cos = ffi.C.sin, ffi.C.cos
end

local function log1p(x)
  local sum = 1 + x
  return sum == 1 and x or log(sum) * (x / (sum - 1))
end

local function expm1(x)
  local power = exp(x)
  if abs(x) > 1 then return power - 1 end
  return power == 1 and x or (power - 1) * x / log(power)
end

local function odd(fn)
  return function(x)
    return x < 0 and -fn(-x) or fn(x)
  end
end

local erf = odd(function(x)
  local term, sum = x, x
  for k = 1, x < 6 and 120 or 0 do
    term = term * 2 * x * x / (2 * k + 1)
    sum = sum + term
  end
  return x < 6 and sum * exp(-x * x) * 2 / sqrt(math.pi) or 1
end)

local tanh = odd(function(x)
  return x > 20 and 1 or expm1(2 * x) / (expm1(2 * x) + 2)
end)

local FORMATS = {
  float32 = { digits = 24, least = -149, most = 127 },
  float64 = { digits = 53, least = -1074, most = 1023 },
}

-- Half are spread over the logarithm of the range, subnormals included, and half over the part nearest zero.
local function samples(dtype, low, high)
  local format, values, count = FORMATS[dtype], {}, 2000
  local top = math.min(log(high) / log(2), format.most)
  for i = 1, count do
    local share = i * 0.6180339887498949 % 1
    local size = 2 ^ (format.least + share * (top - format.least))
    values[i] = (low < 0 and i % 2 == 0 and -size > low) and -size or size
    values[count + i] = math.max(low, -110) + share * (math.min(high, 110) - math.max(low, -110))
  end
  return wick.tensor(values, { dtype = dtype })
end

local function worst_error(dtype, inputs, outputs, reference)
  local format, worst = FORMATS[dtype], 0
  for i, x in ipairs(inputs) do
    local exact = reference(x)
    local exponent = math.floor(log(math.max(abs(exact), 2 ^ format.least)) / log(2))
    local ulps = abs(outputs[i] - exact) / 2 ^ math.max(exponent - format.digits + 1, format.least)
    worst = math.max(worst, ulps == ulps and ulps or INF)
  end
  return worst
end

describe("the elementary functions", function()
  -- Name, reference, range, then the bound in ULPs for float32 and, where the reference is that good, float64.
  local functions = {
    { "exp", exp, -INF, 88, 1.1, 2 },
    {
      "exp2",
      function(x)
        return 2 ^ x
      end,
      -INF,
      127,
      1.5,
      2,
    },
    { "expm1", expm1, -INF, 88, 2, 4 },
    { "log", log, 0, INF, 1.5, 2 },
    {
      "log2",
      function(x)
        return log(x) / log(2)
      end,
      0,
      INF,
      2,
      3,
    },
    {
      "log10",
      function(x)
        return log(x) / log(10)
      end,
      0,
      INF,
      2,
      4,
    },
    { "log1p", log1p, -1, INF, 1.5, 4 },
    { "sin", sin, -INF, INF, 2, 3 },
    { "cos", cos, -INF, INF, 2, 3 },
    { "tan", math.tan, -INF, INF, 4, 5 },
    { "asin", math.asin, -1, 1, 3, 3 },
    { "acos", math.acos, -1, 1, 2, 2 },
    { "atan", math.atan, -INF, INF, 2, 3 },
    {
      "sinh",
      function(x)
        return (expm1(x) - expm1(-x)) / 2
      end,
      -89,
      89,
      3,
      5,
    },
    {
      "cosh",
      function(x)
        return (exp(x) + exp(-x)) / 2
      end,
      -89,
      89,
      2,
      3,
    },
    { "tanh", tanh, -INF, INF, 2.5, 5 },
    { "asinh", odd(function(x)
      return log1p(x + x * x / (1 + sqrt(1 + x * x)))
    end), -INF, INF, 2.5 },
    {
      "atanh",
      function(x)
        return (log1p(x) - log1p(-x)) / 2
      end,
      -1,
      1,
      2.5,
    },
    { "erf", erf, -INF, INF, 1.5 },
    {
      "sigmoid",
      function(x)
        return 1 / (1 + exp(-x))
      end,
      -87,
      INF,
      3,
      4,
    },
  }
  for _, row in ipairs(functions) do
    local name, reference, low, high = row[1], row[2], row[3], row[4]
    for dtype, bound in pairs({ float32 = row[5], float64 = row[6] }) do
      it(("keep %s within %s ULP in %s"):format(name, bound, dtype), function()
        local x = samples(dtype, low, high)
        local worst = worst_error(dtype, x:tolist(), wick[name](x):tolist(), reference)
        assert(worst <= bound, ("the error reaches %.2f ULP"):format(worst))
      end)
    end
  end

  it("keep pow within 1 ULP in float32", function()
    local x = samples("float32", 0, 1e7)
    assert.is_true(worst_error("float32", x:tolist(), x:pow(4.25):tolist(), function(v)
      return v ^ 4.25
    end) <= 1)
  end)

  it("keep pow within 1 ULP of the C library's in float64", function()
    for exponent, high in pairs({ [4.25] = 1e70, [-0.3] = INF, [101.7] = 100 }) do
      local x = samples("float64", 0, high)
      assert.is_true(worst_error("float64", x:tolist(), x:pow(exponent):tolist(), function(v)
        return v ^ exponent
      end) <= 1)
    end
  end)

  it("raise to whole powers exactly in float64, and give pow's limits", function()
    for base = 2, 40 do
      local powers = { base }
      while powers[#powers] * base < 2 ^ 53 do
        powers[#powers + 1] = powers[#powers] * base
      end
      assert.same(powers, wick.pow(base, wick.arange(1, #powers + 1, { dtype = "float64" })):tolist())
    end
    local x = wick.tensor({ -2, -2, 0, 0, -INF, -1, 0.5, NAN, 1, 10, 10, 2 }, { dtype = "float64" })
    local y = wick.tensor({ 3, 0.5, -1, 5e-324, 3, INF, INF, 0, NAN, 400, -400, NAN }, { dtype = "float64" })
    support.close({ -8, NAN, INF, 0, -INF, 1, 0, 1, 1, INF, 0, NAN }, x:pow(y), 0)
  end)

  it("take huge angles among modest ones, even in place", function()
    local angles, sines = {}, {}
    for i = 1, 1100 do
      angles[i] = (i % 7 < 2 or i > 1024) and i * 1e15 or i
      sines[i] = sin(angles[i])
    end
    support.close(sines, wick.tensor(angles, { dtype = "float64" }):sin_(), 1e-15)
  end)

  it("keep the slope of sinc from cancelling near zero", function()
    for dtype, tolerance in pairs({ bfloat16 = 2 ^ -8, float32 = 1e-7, float64 = 1e-11 }) do
      local x = wick.tensor({ 2 ^ -20, 0.5 }, { dtype = dtype, requires_grad = true })
      x:sinc():sum():backward()
      local expected = wick.tensor({ -math.pi ^ 2 / 3 * 2 ^ -20, -4 / math.pi }, { dtype = "float64" })
      support.close({ 1, 1 }, x.grad:double() / expected, tolerance)
    end
  end)

  it("reduce huge angles inside a fused expression", function()
    local x = wick.tensor({ 1e5 + 0.25, 3e9, 1e20, 1e37 })
    local angles, values = (x * math.pi):tolist(), x:sinc():tolist()
    for i, angle in ipairs(angles) do
      support.close(sin(angle), values[i] * angle, 1e-5)
    end
  end)

  for _, dtype in ipairs({ "float32", "float64" }) do
    it("give the limits at infinities, zero and NaN in " .. dtype, function()
      local x = wick.tensor({ -INF, -1, 0, INF, NAN }, { dtype = dtype })
      support.close({ 0, exp(-1), 1, INF, NAN }, x:exp())
      support.close({ -1, expm1(-1), 0, INF, NAN }, x:expm1())
      support.close({ NAN, NAN, -INF, INF, NAN }, x:log())
      support.close({ NAN, -INF, 0, INF, NAN }, x:log1p())
      support.close({ -1, tanh(-1), 0, 1, NAN }, x:tanh())
      support.close({ -1, erf(-1), 0, 1, NAN }, x:erf())
      support.close({ NAN, sin(-1), 0, NAN, NAN }, x:sin())
      support.close({ 0, 1 / (1 + exp(1)), 0.5, 1, NAN }, x:sigmoid())
    end)

    it("keep the sign of zero in " .. dtype, function()
      local negative_zero = -wick.zeros(1, { dtype = dtype })
      for name in ("sin tan tanh sinh asin asinh atan atanh erf expm1 log1p sqrt"):gmatch("%S+") do
        assert.same({ name, true }, { name, wick[name](negative_zero):signbit():item() })
      end
    end)

    it("are exact where the answer is whole in " .. dtype, function()
      local whole = wick.arange(-10, 11, { dtype = dtype })
      assert.same(whole:tolist(), whole:exp2():log2():tolist())
      assert.same({ 0, 1, 3, 10 }, wick.tensor({ 1, 10, 1000, 1e10 }, { dtype = dtype }):log10():tolist())
      assert.same({ 1 }, wick.zeros(1, { dtype = dtype }):cos():tolist())
    end)
  end
end)
