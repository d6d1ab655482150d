local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises

local N = 20000

-- Kolmogorov and Smirnov's test. A true sample exceeds the bound about once in 100,000 seeds.
local function follows(cdf, sample)
  local values, worst = sample:flatten():sort():tolist(), 0
  for i, value in ipairs(values) do
    worst = math.max(worst, cdf(value) - (i - 1) / #values, i / #values - cdf(value))
  end
  assert.is_true(worst * math.sqrt(#values) < 2.5, "the distributions differ by " .. worst)
end

-- Each value's count must be within five standard deviations of what its chance gives.
local function occurs(chances, sample)
  local counts, total = {}, sample:numel()
  for _, value in ipairs(sample:flatten():tolist()) do
    counts[value] = (counts[value] or 0) + 1
  end
  for value, p in pairs(chances) do
    local excess = math.abs((counts[value] or 0) - total * p)
    local report = ("%s came %s times"):format(tostring(value), counts[value] or 0)
    assert.is_true(excess <= 5 * math.sqrt(total * p * (1 - p)), report)
  end
end

local function normal_cdf(mean, std)
  return function(x)
    return (1 + wick.tensor((x - mean) / std / math.sqrt(2), { dtype = "float64" }):erf():item()) / 2
  end
end

describe("random numbers", function()
  before_each(function()
    wick.manual_seed(7)
  end)

  it("are Philox's published ones for a zero key and counter", function()
    wick.manual_seed(0)
    local drawn = wick.rand(128) * 2 ^ 24
    assert.same({ 0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db }, { drawn[1], drawn[33], drawn[65], drawn[97] })
  end)

  for _, dtype in ipairs({ "float32", "float64" }) do
    it("follow each continuous distribution in " .. dtype, function()
      local x = wick.empty(N, { dtype = dtype })
      follows(function(v)
        return (v + 2) / 5
      end, x:uniform_(-2, 3))
      follows(normal_cdf(1, 3), x:normal_(1, 3))
      follows(normal_cdf(0.5, 0.25), x:log_normal_(0.5, 0.25):log())
      follows(function(v)
        return 1 - math.exp(-2 * v)
      end, x:exponential_(2))
      follows(function(v)
        return 0.5 + math.atan((v - 1) / 2) / math.pi
      end, x:cauchy_(1, 2))
    end)
  end

  it("are uncorrelated between the rows of a block", function()
    local rows = wick.randn(400, 4, 32):transpose(1, 2):reshape(4, -1)
    close(wick.eye(4), rows:matmul(rows:t()) / 12800, 0.05)
  end)

  it("stay below the upper bound after rounding to a half", function()
    assert.equal(1 - 2 ^ -8, wick.rand(N, { dtype = "bfloat16" }):max():item())
    assert.equal(3 - 2 ^ -9, wick.empty(N, { dtype = "float16" }):uniform_(2, 3):max():item())
  end)

  it("split a complex normal's variance between its parts", function()
    follows(normal_cdf(0, math.sqrt(0.5)), wick.view_as_real(wick.randn(N / 4, { dtype = "complex64" })))
  end)

  it("give each element its own mean and deviation", function()
    local drawn = wick.normal(wick.tensor({ { -5 }, { 5 } }), wick.full({ N / 4 }, 2))
    follows(normal_cdf(-5, 2), drawn[1])
    follows(normal_cdf(5, 2), drawn[2])
    assert.same({ 2, 3 }, wick.normal(0, 1, { 2, 3 }).shape)
  end)

  it("draw whole numbers evenly, without the upper bound", function()
    occurs({ [-2] = 0, [-1] = 1 / 3, [0] = 1 / 3, [1] = 1 / 3, [2] = 0 }, wick.randint(-1, 2, { N }))
    occurs({ [0] = 0.5, [1] = 0.5 }, wick.randint_like(wick.empty(N), 2))
    occurs({ [true] = 0.5 }, wick.empty(N, { dtype = "bool" }):random_())
    occurs({ [0] = 1 / 3, [2] = 1 / 3 }, wick.randint(3 * 2 ^ 50, { N }):floor_divide(2 ^ 50))
  end)

  it("count trials and events", function()
    occurs({ [0] = 0, [1] = 0.25, [2] = 0.1875 }, wick.empty(N):geometric_(0.25))
    for _, rate in ipairs({ 0.5, 9, 10, 60 }) do
      local chances = { [0] = math.exp(-rate) }
      for n = 1, rate + 5 do
        chances[n] = chances[n - 1] * rate / n
      end
      occurs(chances, wick.poisson(wick.full({ N }, rate)))
    end
    local extremes = wick.tensor({ 0, math.huge }):tile(50)
    assert.same(extremes:tolist(), wick.poisson(extremes):tolist())
  end)

  it("toss coins with one chance or with many", function()
    occurs({ [1] = 0.2, [0] = 0.8 }, wick.empty(N, { dtype = "int8" }):bernoulli_(0.2))
    local tosses = wick.tensor({ { 0 }, { 0.7 }, { 1 } }):expand(3, N):bernoulli()
    occurs({ [0] = 1 }, tosses[1])
    occurs({ [1] = 0.7 }, tosses[2])
    occurs({ [1] = 1 }, tosses[3])
  end)

  it("shuffle positions into every order alike", function()
    local codes = {}
    for i = 1, 3000 do
      local order = wick.randperm(3)
      codes[i] = order[1] * 100 + order[2] * 10 + order[3]
    end
    local p = 1 / 6
    occurs(
      { [123] = p, [132] = p, [213] = p, [231] = p, [312] = p, [321] = p },
      wick.tensor(codes, { dtype = "int64" })
    )
  end)

  it("pick categories by weight, with replacement or without", function()
    local weights = wick.tensor({ 0, 1, 3, 0, 4, 0 })
    occurs({ 0, 1 / 8, 3 / 8, 0, 4 / 8, 0 }, weights:multinomial(N, true))
    local pairs = weights:expand(N, 6):multinomial(2)
    occurs({ [22] = 0, [23] = 1 / 8 * 3 / 7, [53] = 4 / 8 * 3 / 4 }, pairs:select(2, 1) * 10 + pairs:select(2, 2))
  end)

  it("fill a view and leave the rest", function()
    local x = wick.zeros(3, 2)
    x:select(2, 2):uniform_(1, 2)
    assert.same({ { 0, 1 }, { 0, 1 }, { 0, 1 } }, x:floor():tolist())
  end)

  it("refuse impossible parameters", function()
    local x = wick.zeros(2)
    raises("ValueError", "'to'", x.uniform_, x, 1, 0)
    raises("ValueError", "'std'", x.normal_, x, 0, -1)
    raises("ValueError", "probability", x.bernoulli_, x, 0 / 0)
    raises("ValueError", "not included", wick.randint, 3, 3, { 1 })
    raises("ValueError", "wider", wick.randint, 300, { 1 }, { dtype = "uint8" })
    raises("TypeError", "randint", wick.rand, 2, { dtype = "int64" })
    raises("ValueError", "softmax", wick.multinomial, wick.tensor({ 1, -1 }), 1)
    raises("ValueError", "every row", wick.multinomial, x, 1)
    raises("ValueError", "replacement", wick.multinomial, wick.ones(2), 3)
    assert.same({ 0, 0 }, x:tolist())
  end)

  it("have only shapes on meta", function()
    local weights = wick.rand(2, 5, { device = "meta" })
    assert.same({ 2, 3 }, weights:multinomial(3).shape)
    assert.is_true(wick.randperm(4, { device = "meta" }).is_meta)
  end)
end)
