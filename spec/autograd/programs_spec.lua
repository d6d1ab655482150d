-- Random programs of views and in-place writes, whose gradients must match finite differences.
local wick = require "wick"

local function numbers(seed)
  return function(count)
    seed = seed * 48271 % 2147483647
    return math.floor(seed % count) + 1
  end
end

-- Each keeps a tensor's number of dimensions at two or less, and none makes elements share memory.
local VIEWS = {
  function(x, pick)
    return x.ndim > 0 and x:select(pick(x.ndim), 1) or x
  end,
  function(x, pick)
    local dim = x.ndim > 0 and pick(x.ndim)
    return dim and x:narrow(dim, pick(x:size(dim)), 1) or x
  end,
  function(x)
    return x:t()
  end,
  function(x)
    return x.ndim == 2 and x:diagonal() or x:unsqueeze(1)
  end,
  function(x)
    return x.ndim > 0 and x[{ { 1, -1, 2 } }] or x
  end,
  function(x)
    return x:reshape(-1)
  end,
  function(x, pick)
    local pieces = x.ndim > 0 and x:chunk(2) or { x }
    return pieces[pick(#pieces)]
  end,
}

-- Operands are cloned where the operator saves them, as a later write to those is rightly an error.
local WRITES = {
  function(x, y)
    x:add_(y, { alpha = 0.5 })
  end,
  function(x, y)
    x:copy_(y)
  end,
  function(x, y)
    x:mul_(y:clone())
  end,
  function(x)
    x:sin_()
  end,
  function(x)
    x:zero_()
  end,
  function(x, y)
    x:fill_(y:sum())
  end,
  function(x, y)
    wick.sub(y, x, { out = x })
  end,
  function(x)
    x:masked_fill_(wick.arange(x:numel()):view(x.shape):remainder(2):eq(1), 0.25)
  end,
}

local function operand_for(x, y)
  return y:numel() == x:numel() and y:reshape(x.shape) or y:mean()
end

local function program(seed)
  return function(a, b)
    local pick = numbers(seed * 7919)
    local values = { a * 1, b * 1, wick.ones_like(a) }
    for _ = 1, 14 do
      local x, y, kind = values[pick(#values)], values[pick(#values)], pick(5)
      if kind <= 2 then
        values[#values + 1] = VIEWS[pick(#VIEWS)](x, pick)
      elseif kind <= 4 then
        WRITES[pick(#WRITES)](x, operand_for(x, y))
      else
        values[#values + 1] = x:clone():cos() + operand_for(x, y)
      end
    end
    local total = a:sum() * b:sum()
    for i, value in ipairs(values) do
      total = total + (value * wick.arange(i, i + value:numel()):view(value.shape):double():sin()):sum()
    end
    return total
  end
end

describe("a random program of views and writes", function()
  it("has the first and second derivatives that finite differences give", function()
    local options = { dtype = "float64", requires_grad = true, generator = wick.Generator("cpu"):manual_seed(1) }
    local inputs = { wick.rand({ 2, 3 }, options), wick.rand({ 2, 2 }, options) }
    for seed = 1, 60 do
      for _, check in ipairs({ "gradcheck", "gradgradcheck" }) do
        local ok, failure = pcall(wick.autograd[check], program(seed), inputs)
        assert.is_true(ok, ("seed %d: %s"):format(seed, tostring(failure)))
      end
    end
  end)
end)

describe("a loss", function()
  local F, positions = wick.nn.functional, wick.tensor({ { 2, -1 } }, { dtype = "int64" })
  for name, case in pairs({
    cross_entropy = { positions:select(2, 1), { { 0.25, -0.25 } } },
    nll_loss = { positions:select(2, 1), { { 0, -0.5 } } },
    multilabel_margin_loss = { positions, { { 0.25, -0.25 } } },
  }) do
    it("from " .. name .. " can be scaled in place", function()
      local x = wick.zeros({ 1, 2 }, { requires_grad = true })
      F[name](x, case[1], { reduction = "none" }):div_(2):backward()
      assert.same(case[2], x.grad:tolist())
    end)
  end
end)
