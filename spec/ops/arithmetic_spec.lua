local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises
local INF, NAN = math.huge, 0 / 0

local function long(values)
  return wick.tensor(values, { dtype = "int64" })
end

describe("arithmetic", function()
  local x = wick.tensor({ 1, -2, 4 })

  it("takes a number on either side of Lua's operators", function()
    close({ { 3, 0, 6 }, { 1, 4, -2 }, { 2, -4, 8 }, { 2, -1, 0.5 } }, { x + 2, 2 - x, 2 * x, 2 / x })
    close({ { 1, 1, 1 }, { 2, 0.25, 16 }, { -1, 2, -4 } }, { x % 3, 2 ^ x, -x })
  end)

  it("scales the second operand by alpha", function()
    close({ 1.5, -3, 6 }, x:add(x, { alpha = 0.5 }))
    close({ -2, 4, -8 }, x:sub(x, { alpha = 3 }))
    close({ 8, 14, 2 }, wick.rsub(x, 10, { alpha = 2 }))
    assert.same({ -5 }, long({ 1 }):sub(long({ 2 }), { alpha = 3 }):tolist())
  end)

  it("refuses a fractional alpha for integers", function()
    raises("TypeError", "alpha", wick.add, long({ 1 }), long({ 1 }), { alpha = 0.5 })
  end)

  it("adds bools as or, and refuses to subtract them", function()
    local mask = wick.tensor({ true, false })
    assert.same({ true, false }, (mask + mask):tolist())
    raises("TypeError", "logical_not", wick.sub, 1, mask)
  end)

  it("wraps small integers", function()
    assert.same({ 44, 255 }, (wick.tensor({ 200, 155 }, { dtype = "uint8" }) + 100):tolist())
  end)

  it("fuses a product or a quotient into a sum", function()
    close({ 1.5, 0, 12 }, x:addcmul(x, x, { value = 0.5 }))
    close({ 3, 0, 6 }, x:addcdiv(x, x, { value = 2 }))
    raises("TypeError", "float()", wick.addcdiv, x, long({ 1 }), long({ 2 }))
  end)

  it("interpolates exactly at both ends", function()
    local start, finish = wick.tensor({ 1e8, 1e8, 0 }), wick.tensor({ 1, 1, 8 })
    assert.same({ 1e8, 1, 2 }, start:lerp(finish, wick.tensor({ 0, 1, 0.25 })):tolist())
  end)

  it("takes and gives signs", function()
    close({ { 1, 2, 4 }, { 1, -1, 1 }, { -1, -2, -4 } }, { x:abs(), x:sign(), x:copysign(-1) })
  end)
end)

describe("division", function()
  for _, dtype in ipairs({ "int8", "int64", "float32", "float64" }) do
    it("rounds by each rule in " .. dtype, function()
      local a, b = wick.tensor({ 7, -7, 7, -7 }, { dtype = dtype }), wick.tensor({ 2, 2, -2, -2 }, { dtype = dtype })
      assert.same({ 3.5, -3.5, -3.5, 3.5 }, (a / b):tolist())
      assert.same({ 3, -4, -4, 3 }, a:div(b, { rounding_mode = "floor" }):tolist())
      assert.same({ 3, -3, -3, 3 }, a:div(b, { rounding_mode = "trunc" }):tolist())
      assert.same({ 1, 1, -1, -1 }, (a % b):tolist())
      assert.same({ 1, -1, 1, -1 }, a:fmod(b):tolist())
    end)
  end

  it("gives the exact remainder, for quotients small and huge", function()
    for _, scale in ipairs({ 1, 1e30 }) do
      local dividends, divisor = wick.arange(1, 700) * (0.1 * scale), wick.tensor(0.1)
      local expected = {}
      for i, value in ipairs(dividends:tolist()) do
        expected[i] = math.fmod(value, divisor:item())
      end
      assert.same(expected, dividends:fmod(divisor):tolist())
    end
  end)

  it("floors the true quotient rather than the rounded one", function()
    assert.same({ 9 }, wick.ones(1, { dtype = "float64" }):floor_divide(0.1):tolist())
  end)

  it("refuses an integer zero before it writes", function()
    for _, name in ipairs({ "floor_divide_", "remainder_", "fmod_" }) do
      local x = long({ 5, 7 })
      raises("RuntimeError", "division by zero", x[name], x, long({ 2, 0 }))
      raises("RuntimeError", "division by zero", x[name], x, 0)
      assert.same({ 5, 7 }, x:tolist())
    end
    close({ INF, NAN }, long({ 1, 0 }) / 0)
  end)

  it("wraps the lowest integer over -1", function()
    local lowest = long({ 1 }):bitwise_left_shift(63)
    assert.is_true(lowest:floor_divide(-1):equal(lowest))
    assert.same({ 0 }, (lowest % -1):tolist())
  end)

  it("finds the divisors that Euclid does", function()
    wick.manual_seed(1)
    local numbers = wick.randint(-3000, 3000, { 300, 2 }) * wick.randint(0, 1000, { 300, 1 })
    for _, pair in ipairs(numbers:tolist()) do
      local a, b = math.abs(pair[1]), math.abs(pair[2])
      while b > 0 do
        a, b = b, a % b
      end
      assert.equal(a, wick.gcd(long(pair[1]), pair[2]):item())
    end
  end)

  it("finds common divisors and multiples", function()
    local a, b = long({ 12, -12, 0, 0 }), long({ 18, 8, 5, 0 })
    assert.same({ { 6, 4, 5, 0 }, { 36, 24, 0, 0 } }, { a:gcd(b):tolist(), a:lcm(b):tolist() })
  end)
end)

describe("powers", function()
  it("agree with Lua for every exponent that has its own kernel", function()
    for _, exponent in ipairs({ 0, 1, 2, 3, 0.5, -0.5, -1, -2, 2.5 }) do
      close({ 0.25 ^ exponent, 9 ^ exponent }, wick.tensor({ 0.25, 9 }) ^ exponent)
    end
  end)

  it("follow C for negative bases and limits", function()
    local base = wick.tensor({ -2, -2, -2, 0, 1, NAN, -1, -INF })
    close({ -32, 16, NAN, INF, 1, 1, 1, -INF }, base ^ wick.tensor({ 5, 4, 0.5, -1, NAN, 0, INF, 3 }))
  end)

  it("stay integers", function()
    assert.same({ 81, 0, -1, 1 }, (long({ 3, 2, -1, 0 }) ^ long({ 4, -1, -3, 0 })):tolist())
    raises("RuntimeError", "negative", wick.pow, long({ 2 }), -1)
    assert.equal(wick.float64, long({ 2 }):float_power(-1).dtype)
  end)

  it("add exponentials without overflow", function()
    local x = wick.tensor({ 1000, -INF, INF })
    close({ { 1000 + math.log(2), -INF, INF }, { 1001, -INF, INF } }, { x:logaddexp(x), x:logaddexp2(x) })
  end)

  it("take zero times any logarithm as zero", function()
    close({ 0, NAN, 2 * math.log(3) }, wick.xlogy(wick.tensor({ 0, 0, 2 }), wick.tensor({ 0, NAN, 3 })))
  end)
end)

describe("rounding", function()
  it("goes in each direction, and to even on a tie", function()
    local x = wick.tensor({ -1.5, 0.5, 2.75 })
    close({ { -2, 0, 2 }, { -1, 1, 3 }, { -1, 0, 2 } }, { x:floor(), x:ceil(), x:trunc() })
    close({ { -2, 0, 3 }, { -0.5, 0.5, 0.75 } }, { x:round(), x:frac() })
    assert.equal(wick.int64, long({ 3 }):floor().dtype)
  end)

  it("keeps a number of decimals", function()
    local x = wick.tensor({ 1234.567, 3e38 })
    close({ { 1234.57, 3e38 }, { 1200, 3e38 } }, { x:round({ decimals = 2 }), x:round({ decimals = -2 }) }, 1e-6)
  end)

  it("splits off the exponent and puts it back", function()
    local x = wick.tensor({ 12, 0, -1.5 * 2 ^ 127, 2 ^ -149 })
    local mantissa, exponent = x:frexp()
    assert.same({ { 0.75, 0, -0.75, 0.5 }, { 4, 0, 128, -148 } }, { mantissa:tolist(), exponent:tolist() })
    assert.same(x:tolist(), mantissa:ldexp(exponent):tolist())
  end)

  for dtype, epsilon in pairs({ bfloat16 = 2 ^ -7, float16 = 2 ^ -10, float32 = 2 ^ -23, float64 = 2 ^ -52 }) do
    it("steps to the neighbour in " .. dtype, function()
      local options = { dtype = dtype }
      local stepped = wick.ones(3, options):nextafter(wick.tensor({ 2, 0, 1 }, options))
      assert.same({ 1 + epsilon, 1 - epsilon / 2, 1 }, stepped:tolist())
    end)
  end
end)

describe("a scalar that an integer dtype cannot hold", function()
  it("is used at its true value, and only the result wraps", function()
    local x = wick.tensor({ 1, 200 }, { dtype = "uint8" })
    assert.same(
      { { 1, 200 }, { 1, 200 }, { 45, 244 } },
      { (x % 256):tolist(), x:clamp(-2, 300):tolist(), (x + 300):tolist() }
    )
  end)
end)
