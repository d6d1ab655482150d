local wick = require "wick"

local COUNT = 2 ^ 23

local function bytes_taken_by(fn, ...)
  collectgarbage()
  wick.reset_peak_memory_stats()
  local before = wick.memory_stats().allocated_bytes
  local first, second = fn(...)
  return wick.memory_stats().peak_bytes - before, first, second
end

describe("a large tensor of bytes is not widened all at once by", function()
  it("topk, whose ties keep their order", function()
    local x = wick.ones({ COUNT / 2 + 3, 2 }, { dtype = "uint8" })
    x[{ -1, 1 }], x[{ 3000000, 1 }], x[{ 7, 1 }], x[{ 2000000, 2 }] = 9, 8, 8, 5
    local bytes, values, positions = bytes_taken_by(x.topk, x, 3, 1)
    assert.is_true(bytes < 2 * COUNT)
    assert.same({ { 9, 5 }, { 8, 1 }, { 8, 1 } }, values:tolist())
    assert.same({ { #x, 2000000 }, { 7, 1 }, { 3000000, 2 } }, positions:tolist())
    assert.same({ { 1, 1 }, { 2, 2 } }, select(2, x:topk(2, 1, false)):tolist())
  end)

  it("cumsum, but for its result", function()
    local bytes, sums = bytes_taken_by(wick.cumsum, wick.full({ 1000, 100 }, 200, { dtype = "uint8" }), 1)
    assert.is_true(bytes < 1.1 * sums.nbytes)
    assert.same({ 200, 200000 }, { sums[1][1], sums[1000][100] })
  end)

  it("random_, whose pieces differ", function()
    local x = wick.zeros({ COUNT + 5 }, { dtype = "uint8" })
    assert.is_true(bytes_taken_by(x.random_, x, 1, 9) < 5 * COUNT)
    assert.same({ 1, 8 }, { x:min():item(), x:max():item() })
    assert.near(
      1 / 8,
      x:narrow(1, 1, COUNT / 2):eq(x:narrow(1, COUNT / 2 + 1, COUNT / 2)):sum():item() / (COUNT / 2),
      0.001
    )
  end)
end)

describe("printing modules inside one another", function()
  it("makes garbage in proportion to the text", function()
    local model = wick.nn.ReLU()
    for _ = 1, 300 do
      model = wick.nn.Sequential(model)
    end
    collectgarbage("stop")
    local before = collectgarbage("count")
    local text = tostring(model)
    local kilobytes = collectgarbage("count") - before
    collectgarbage("restart")
    assert.truthy(text:find("\n" .. ("  "):rep(300) .. "(0): ReLU()\n", 1, true))
    assert.is_true(kilobytes * 1024 < 20 * #text)
  end)
end)
