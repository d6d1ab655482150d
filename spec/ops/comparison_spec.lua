local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises
local INF, NAN = math.huge, 0 / 0

local function marks(mask)
  return table.concat(mask:long():tolist(), " "):gsub("%.0", "")
end

describe("comparisons", function()
  local x = wick.tensor({ -INF, 1, 2, INF, NAN })
  local expected =
    { eq = "0 1 0 0 0", ne = "1 0 1 1 1", lt = "1 0 0 0 0", le = "1 1 0 0 0", gt = "0 0 1 1 0", ge = "0 1 1 1 0" }
  for name, pattern in pairs(expected) do
    it("answer " .. name .. " for each element", function()
      assert.equal(pattern, (marks(x[name](x, 1))))
    end)
  end

  local classes = {
    isnan = "0 0 0 0 1",
    isinf = "1 0 0 1 0",
    isfinite = "0 1 1 0 0",
    isposinf = "0 0 0 1 0",
    isneginf = "1 0 0 0 0",
    isreal = "1 1 1 1 1",
  }
  for name, pattern in pairs(classes) do
    it("answer " .. name .. " for each element", function()
      assert.equal(pattern, (marks(x[name](x))))
    end)
  end

  it("allow a tolerance relative to the second operand", function()
    local a, b = wick.tensor({ 9, 10, INF, 1, NAN }), wick.tensor({ 10, 9, INF, INF, NAN })
    assert.equal("1 0 1 0 0", (marks(a:isclose(b, { rtol = 0.105 }))))
    assert.equal("1 1 1 0 1", (marks(a:isclose(b, { atol = 1, equal_nan = true }))))
    assert.is_true(a:long()[{ { 1, 2 } }]:allclose(b:long()[{ { 1, 2 } }], 0.2))
    raises("ValueError", "rtol", wick.isclose, a, b, -1)
  end)

  it("call tensors equal only with one shape", function()
    assert.is_true(wick.ones(2):equal(wick.ones(2)))
    assert.is_false(wick.ones(2):equal(wick.ones(1, 2)))
    assert.is_false(x:equal(x))
  end)
end)

describe("logic", function()
  it("takes anything but zero as true", function()
    local a, b = wick.tensor({ 0, 0, 1e-300, NAN }, { dtype = "float64" }), wick.tensor({ 0, 2, 0, -1 }):long()
    assert.equal("0 0 0 1", (marks(a:logical_and(b))))
    assert.equal("0 1 1 1", (marks(a:logical_or(b))))
    assert.equal("0 1 1 0", (marks(a:logical_xor(b))))
    assert.equal("1 1 0 0", (marks(a:logical_not())))
  end)

  for _, dtype in ipairs({ "int8", "int32", "int64" }) do
    it("combines the bits of " .. dtype, function()
      local x = wick.tensor({ 12, -7 }, { dtype = dtype })
      close({ { 8, 8 }, { 14, -5 }, { 6, -13 } }, { x:bitwise_and(10), x:bitwise_or(10), x:bitwise_xor(10) })
      close(
        { { -13, 6 }, { 48, -28 }, { 3, -2 } },
        { x:bitwise_not(), x:bitwise_left_shift(2), x:bitwise_right_shift(2) }
      )
      close({ { 0, 0 }, { 0, -1 } }, { x:bitwise_left_shift(64), x:bitwise_right_shift(-1) })
    end)
  end

  it("combines masks that are broadcast or strided", function()
    local mask = wick.arange(3000):view(3, 1000):remainder(3):eq(0)
    for _, name in ipairs({ "logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "mul" }) do
      local expected = wick[name](mask:long(), mask[1]:long()):bool()
      assert.is_true(wick[name](mask, mask[1]):equal(expected))
      assert.is_true(wick[name](mask.T, mask[1]:unsqueeze(2)):equal(expected.T))
    end
  end)

  it("inverts bools, and refuses floats", function()
    assert.same({ false, true }, wick.tensor({ true, false }):bitwise_not():tolist())
    raises("TypeError", "bitwise_not", wick.bitwise_not, wick.ones(1))
  end)
end)

describe("choosing", function()
  local x, mask = wick.tensor({ -3, 0, NAN, 5 }), wick.tensor({ true, false, true, false })

  it("follows a condition, with promotion", function()
    close({ { -3, 7, NAN, 7 }, { 7, 0, 7, 5 } }, { x:where(mask, 7), wick.where(mask, 7, x) })
    assert.equal(wick.int64, wick.where(mask, 1, 2).dtype)
    raises("TypeError", "bool()", wick.where, x, x, x)
  end)

  it("fills under a mask without promotion", function()
    close({ -INF, 0, -INF, 5 }, x:masked_fill(mask, -INF))
    local counts = wick.zeros(4, { dtype = "uint8" })
    assert.same({ 2, 0, 2, 0 }, counts:masked_fill(mask, 2.5):tolist())
    raises("ValueError", "uint8", counts.masked_fill_, counts, mask, 256)
    raises("ValueError", "overflow", wick.masked_fill, x:half(), mask, -1e9)
  end)

  it("spreads NaN in maximum and passes over it in fmax", function()
    local one = wick.ones(1)
    close({ { 1, 1, NAN, 5 }, { -3, 0, NAN, 1 } }, { one:maximum(x), one:minimum(x) })
    close({ { 1, 1, 1, 5 }, { -3, 0, 1, 1 } }, { x:fmax(one), one:fmin(x) })
  end)

  it("clamps from either side, and max wins", function()
    close({ { -1, 0, NAN, 2 }, { -1, 0, NAN, 5 } }, { x:clamp(-1, 2), x:clamp(-1) })
    close({ { -3, 0, NAN, 2 }, { 2, 2, NAN, 2 } }, { x:clamp({ max = 2 }), x:clamp(3, 2) })
    raises("ValueError", "min and max", wick.clamp, x)
  end)

  it("steps at zero", function()
    close({ 0, 0.5, 1 }, wick.tensor({ -2, 0, 2 }):heaviside(wick.tensor(0.5)))
  end)

  it("replaces what is not finite", function()
    local odd = wick.tensor({ NAN, INF, -INF, 1 }, { dtype = "float16" })
    close({ { 0, 65504, -65504, 1 }, { 7, 8, 9, 1 } }, { odd:nan_to_num(), odd:nan_to_num(7, 8, 9) })
  end)
end)
