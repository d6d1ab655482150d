local support = require "spec.support"
local wick = require "wick"
local raises = support.raises

local DTYPES = {
  "bool",
  "uint8",
  "int8",
  "int16",
  "int32",
  "int64",
  "float16",
  "bfloat16",
  "float32",
  "float64",
  "complex64",
  "complex128",
}

describe("conversion", function()
  it("carries small whole numbers between every pair of dtypes, packed or strided", function()
    for _, from in ipairs(DTYPES) do
      for _, to in ipairs(DTYPES) do
        local x = wick.tensor({ { 0, 1, 100 }, { 7, 0, 1 } }):to(from)
        local truth = from == "bool" or to == "bool"
        local a, b = truth and 1 or 100, truth and 1 or 7
        assert.equal(wick[to], x:to(to).dtype)
        assert.same({ { 0, 1, a }, { b, 0, 1 } }, x:to(to):double():tolist())
        assert.same({ { 0, b }, { 1, 0 }, { a, 1 } }, wick.empty(3, 2, { dtype = to }):copy_(x.T):double():tolist())
      end
    end
  end)

  it("round-trips every float16, and rounds halfway cases to even", function()
    local bits = wick.arange(-2 ^ 15, 2 ^ 15):to(wick.int16)
    local halves = bits:view(wick.float16)
    assert.is_true(halves:float():half():view(wick.int16):eq(bits):logical_or(halves:isnan()):all():item())
    local x = wick.tensor({ 1 + 2 ^ -11, 1 + 3 * 2 ^ -11, 2 ^ -24, 2 ^ -25, 3 * 2 ^ -25, 65519, 65520 })
    assert.same({ 1, 1 + 2 ^ -9, 2 ^ -24, 0, 2 ^ -23, 65504, math.huge }, x:half():tolist())
  end)

  it("returns the tensor itself unless something changes or a copy is asked for", function()
    local x = wick.ones(2)
    for _, same in ipairs({ x:to("cpu"), x:float(), x:to(wick.ones(1)), x:type("wick.FloatTensor"), x:contiguous() }) do
      assert.is_true(rawequal(x, same))
    end
    x:to({ copy = true }):fill_(5)
    assert.same({ 1, 1 }, x:tolist())
  end)

  it("keeps channels_last through a change of dtype and through arithmetic", function()
    local x = wick.ones(2, 3, 4, 5):contiguous({ memory_format = wick.channels_last })
    assert.same({ 60, 1, 15, 3 }, x:double():stride())
    assert.same({ 60, 1, 15, 3 }, (x + wick.ones(3, 1, 1)):stride())
    raises("ShapeError", "4-D", wick.ones(2).to, wick.ones(2), { memory_format = wick.channels_last })
  end)

  it("goes to meta but not back", function()
    local x = wick.ones(2, 3):to("meta", wick.int8)
    assert.same({ "meta", "int8", "wick.meta.CharTensor" }, { tostring(x.device), tostring(x.dtype), x:type() })
    for _, read in ipairs({ x.cpu, x.tolist, x.item }) do
      raises("NotImplementedError", "Cannot copy out of meta tensor; no data!", read, x:sum())
    end
  end)

  it("promotes as PyTorch does", function()
    local function sum_of(a, b)
      return tostring((a + b).dtype)
    end
    local function ones(dtype, shape)
      return wick.ones(shape or { 2 }, { dtype = dtype })
    end
    assert.equal("int16", sum_of(ones "uint8", ones "int8"))
    assert.equal("float32", sum_of(ones "float16", ones "bfloat16"))
    assert.equal("float16", sum_of(ones "float16", ones "int64"))
    assert.equal("complex128", sum_of(ones "float64", ones "complex64"))
    assert.equal("int8", sum_of(ones "int8", ones("int64", {})))
    assert.equal("float64", sum_of(ones "int8", ones("float64", {})))
    assert.equal("int64", sum_of(ones "bool", 1))
    assert.equal("int32", sum_of(ones "int32", -1 / math.huge))
    assert.equal("float32", sum_of(ones "int32", 0.5))
  end)

  it("compares with a number's true value, and with a fraction as it would be stored", function()
    assert.same({ true }, wick.tensor({ 255 }, { dtype = "uint8" }):lt(256):tolist())
    assert.same({ true }, wick.tensor({ 2 ^ 24 + 1 }, { dtype = "int64" }):gt(2 ^ 24 + 0.5):tolist())
    assert.same({ false }, wick.tensor({ 2 ^ 24 }):eq(2 ^ 24 + 1):tolist())
    assert.same({ true }, wick.tensor({ math.huge }, { dtype = "float16" }):gt(1e300):tolist())
    for _, dtype in ipairs({ "float16", "bfloat16", "float32", "float64" }) do
      assert.same({ true }, wick.tensor({ 0.1 }, { dtype = dtype }):eq(0.1):tolist())
    end
  end)
end)

describe("wick.tensor", function()
  it("makes float32 of numbers and bool of booleans", function()
    assert.equal(wick.float32, wick.tensor({ 1, 2 }).dtype)
    assert.equal(wick.bool, wick.tensor({ { true }, { false } }).dtype)
    assert.same({ 2, 0 }, wick.tensor({ {}, {} }).shape)
    assert.same({ 1, 2 }, wick.tensor({ wick.tensor(1), 2 }):tolist())
  end)

  it("names the place of a bad entry", function()
    raises("ShapeError", "{2}", wick.tensor, { { 1, 2 }, { 3 } })
    raises("ShapeError", "{2}", wick.tensor, { 1, { 3 } })
    raises("TypeError", "{1, 2}", wick.tensor, { { 1, "2" } })
    raises("ValueError", "300", wick.tensor, { 300 }, { dtype = "uint8" })
    raises("ValueError", "int64", wick.tensor, { 0 / 0 }, { dtype = "int64" })
    local cycle = {}
    cycle[1] = cycle
    raises("ValueError", "itself", wick.tensor, cycle)
  end)

  it("never rounds an int64", function()
    local odd = wick.tensor({ 2 ^ 53 }, { dtype = "int64" }) + 1
    if rawget(math, "type") then
      assert.equal("9007199254740993", tostring(wick.tensor(odd:tolist(), { dtype = "int64" }):item()))
    else
      raises("ValueError", { "9007199254740993", "hint:" }, odd.item, odd)
      raises("ValueError", "9007199254740993", odd.tolist, odd)
    end
  end)
end)
