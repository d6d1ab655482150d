local support = require "spec.support"
local wick = require "wick"

local F = wick.nn.functional
local close, raises = support.close, support.raises
local exp, log, max, min = math.exp, math.log, math.max, math.min

local function sigmoid(x)
  return 1 / (1 + exp(-x))
end
local function tanh(x)
  return 2 * sigmoid(2 * x) - 1
end
local function elu(x, alpha)
  return x > 0 and x or alpha * (exp(x) - 1)
end

describe("activations", function()
  local points = { -200, -3.5, -0.75, -0.25, 0, 0.25, 2, 7, 200 }
  -- Name, definition, options.
  local definitions = {
    {
      "relu",
      function(x)
        return max(x, 0)
      end,
    },
    {
      "relu6",
      function(x)
        return min(max(x, 0), 6)
      end,
    },
    {
      "hardtanh",
      function(x)
        return min(max(x, -1), 3)
      end,
      { max_val = 3 },
    },
    {
      "threshold",
      function(x)
        return x > 0.25 and x or 9
      end,
      { threshold = 0.25, value = 9 },
    },
    {
      "leaky_relu",
      function(x)
        return max(x, 0.01 * x)
      end,
    },
    {
      "rrelu",
      function(x)
        return max(x, 0.2 * x)
      end,
      { lower = 0.1, upper = 0.3 },
    },
    {
      "elu",
      function(x)
        return elu(x, 2)
      end,
      { alpha = 2 },
    },
    {
      "celu",
      function(x)
        return 2 * elu(x / 2, 1)
      end,
      { alpha = 2 },
    },
    {
      "selu",
      function(x)
        return 1.050700987 * elu(x, 1.673263242)
      end,
    },
    { "sigmoid", sigmoid },
    {
      "logsigmoid",
      function(x)
        return log(sigmoid(x))
      end,
    },
    {
      "hardsigmoid",
      function(x)
        return min(max(x / 6 + 0.5, 0), 1)
      end,
    },
    {
      "softplus",
      function(x)
        return log(1 + exp(2 * x)) / 2
      end,
      { beta = 2 },
    },
    {
      "softsign",
      function(x)
        return x / (1 + math.abs(x))
      end,
    },
    {
      "silu",
      function(x)
        return x * sigmoid(x)
      end,
    },
    {
      "mish",
      function(x)
        return x * tanh(log(1 + exp(x)))
      end,
    },
    {
      "hardswish",
      function(x)
        return x * min(max(x / 6 + 0.5, 0), 1)
      end,
    },
    {
      "gelu",
      function(x)
        return x / 2 * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x ^ 3)))
      end,
      { approximate = "tanh" },
    },
    {
      "hardshrink",
      function(x)
        return math.abs(x) > 0.5 and x or 0
      end,
    },
    {
      "softshrink",
      function(x)
        return x - min(max(x, -0.5), 0.5)
      end,
    },
    {
      "tanhshrink",
      function(x)
        return x - tanh(x)
      end,
    },
  }
  for _, row in ipairs(definitions) do
    local name, definition, options = row[1], row[2], row[3] or {}
    it("compute " .. name .. " by its definition, and keep NaN", function()
      local expected = {}
      for i, x in ipairs(points) do
        expected[i] = definition(x)
      end
      close(expected, F[name](wick.tensor(points), options), 1e-6)
      close(expected, F[name](wick.tensor(points, { dtype = "float64" }), options), 1e-9)
      close({ 0 / 0 }, F[name](wick.tensor({ 0 / 0 }), options))
    end)
  end

  it("weigh gelu by the normal distribution", function()
    close({ -2 * 0.022750132, 0, 0.841344746, 50 }, F.gelu(wick.tensor({ -2, 0, 1, 50 })), 1e-6)
  end)

  it("write to their input when asked, and still give its gradient", function()
    local leaf = wick.tensor({ -1, 2 }, { requires_grad = true })
    local x = leaf * 1
    assert.equal(x, F.leaky_relu(x, 0.5, true))
    x:sum():backward()
    close({ { -0.5, 2 }, { 0.5, 1 } }, { x:detach(), leaf.grad })
  end)

  it("gate the first half by the second in glu", function()
    close({ { 1, 2 * sigmoid(1) } }, F.glu(wick.tensor({ { 2, 2 }, { 0, 1 } }), 1))
    raises("ShapeError", "even", F.glu, wick.ones(3))
  end)

  it("give each channel its slope in prelu", function()
    close({ { { -1, 3 }, { -4, 0 } } }, F.prelu(wick.tensor({ { { -2, 3 }, { -2, 0 } } }), wick.tensor({ 0.5, 2 })))
    raises("ShapeError", "per channel", F.prelu, wick.ones(1, 3), wick.ones(2))
  end)

  it("draw rrelu's slopes in training", function()
    wick.manual_seed(1)
    local slopes = -F.rrelu(-wick.ones(1000), 0.2, 0.4, true)
    close({ 0.2, 0.3, 0.4 }, { slopes:min(), slopes:mean(), slopes:max() }, 0.01)
  end)

  it("refuse parameters that make no sense", function()
    local x = wick.ones(1)
    raises("ValueError", "min_val", F.hardtanh, x, 2, 1)
    raises("ValueError", "lambd", F.softshrink, x, -1)
    raises("ValueError", "alpha", F.celu, x, 0)
    raises("TypeError", "gelu", F.gelu, x:long())
  end)
end)
