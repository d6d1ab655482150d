local support = require "spec.support"
local wick = require "wick"
local attention, T = wick.nn.functional.scaled_dot_product_attention, wick.tensor
local close, raises = support.close, support.raises

-- The definition, in float64.
local function defined(q, k, v, mask)
  local group = q:size(2) / k:size(2)
  k, v = k:double():repeat_interleave(group, 2), v:double():repeat_interleave(group, 2)
  return (q:double():matmul(k:transpose(3, 4)) / math.sqrt(q:size(4)) + mask):softmax(4):matmul(v)
end

local function agree(expected, actual, tolerance)
  assert.same(expected.shape, actual.shape)
  close(0, (expected - actual):abs():max(), tolerance)
end

local function inputs(queries, keys, dtype)
  wick.manual_seed(queries)
  local function leaf(...)
    return wick.randn({ 2, ... }, { dtype = dtype, requires_grad = true })
  end
  return leaf(4, queries, 12), leaf(2, keys, 12), leaf(2, keys, 20)
end

local function agree_with_gradients(expected, actual, leaves, tolerance)
  agree(expected, actual, tolerance)
  local direction = wick.randn_like(actual)
  local wanted = wick.autograd.grad((expected * direction):sum(), leaves)
  local gradients = wick.autograd.grad((actual * direction):sum(), leaves)
  for i = 1, #leaves do
    agree(wanted[i], gradients[i], 2 * tolerance)
  end
end

describe("scaled_dot_product_attention", function()
  it("weighs values by the softmax of the scaled products", function()
    close({ { 7 } }, attention(T({ { 1 } }), T({ { 0 }, { 1 } }), T({ { 4 }, { 8 } }), { scale = math.log(3) }))
  end)

  for dtype, tolerance in pairs({ float32 = 1e-4, float64 = 1e-10, bfloat16 = 0.1, float16 = 0.02 }) do
    for queries, keys in pairs({ [1] = 37, [5] = 3, [110] = 131 }) do
      it(("follows the definition for %d queries and %d keys in %s"):format(queries, keys, dtype), function()
        local q, k, v = inputs(queries, keys, dtype)
        local causal = attention(q, k, v, { is_causal = true, enable_gqa = true })
        local mask = wick.full({ queries, keys }, -math.huge):triu(1)
        agree_with_gradients(defined(q, k, v, mask), causal, { q, k, v }, tolerance)
        local hiding_tails = attention(q, k, v, mask:eq(0), { enable_gqa = true })
        agree_with_gradients(defined(q, k, v, mask), hiding_tails, { q, k, v }, tolerance)
        mask = wick.randn({ 4, 1, keys }, { dtype = dtype })
        local masked = attention(q, k, v, mask, { enable_gqa = true })
        agree_with_gradients(defined(q, k, v, mask), masked, { q, k, v }, tolerance)
      end)
    end
  end

  it("passes a gradient to the mask, and has second derivatives", function()
    local q, k, v = inputs(3, 5)
    local mask = wick.randn({ 3, 5 }, { requires_grad = true })
    local function curvature(result)
      local slope = wick.autograd.grad(result:square():sum(), { mask }, { create_graph = true })[1]
      return wick.autograd.grad(slope:square():sum(), { k })[1]
    end
    agree(curvature(defined(q, k, v, mask)), curvature(attention(q, k, v, mask, { enable_gqa = true })), 1e-2)
  end)

  for _, dtype in ipairs({ "float32", "float64" }) do
    it("gives zeros to a query that sees no key in " .. dtype, function()
      local x = T({ { 1 }, { 2 } }, { dtype = dtype })
      close({ { 2 }, { 0 } }, attention(x, x, x, T({ { false, true }, { false, false } })))
      close({ { 0 }, { 0 } }, attention(x, x:narrow(1, 1, 0), x:narrow(1, 1, 0)))
    end)
  end

  it("drops weights and scales the rest", function()
    wick.manual_seed(1)
    local result = attention(wick.ones(1000, 1), wick.ones(1, 1), wick.ones(1, 1), { dropout_p = 0.5 })
    assert.equal(1000, result:eq(0):sum():item() + result:eq(2):sum():item())
    close(1, result:mean(), 0.1)
  end)

  for _, device in ipairs({ "cpu", "meta" }) do
    it("explains bad arguments on " .. device, function()
      local x = wick.ones({ 4, 3, 2 }, { device = device })
      raises("ShapeError", "argument #2 'key'", attention, x, x:narrow(3, 1, 1), x)
      raises("ShapeError", "argument #3 'value'", attention, x, x, x:narrow(2, 1, 1))
      raises("ShapeError", "enable_gqa", attention, x, x:narrow(1, 1, 2), x:narrow(1, 1, 2))
      raises("ShapeError", "argument #4 'attn_mask'", attention, x, x, x, x:clone())
      raises("TypeError", "argument #3", attention, x, x, x:double())
      raises("ValueError", "is_causal", attention, x, x, x, x:new_ones({ 3 }), 0, true)
      raises("ValueError", "dropout_p", attention, x, x, x, nil, 2)
    end)
  end
end)

describe("the gradient of attention over many queries in float64", function()
  it("is the definition's, under a mask or a causal one", function()
    wick.manual_seed(1)
    local options = { dtype = "float64", requires_grad = true }
    local leaves = { wick.randn({ 1, 2, 300, 3 }, options), wick.randn({ 1, 1, 200, 3 }, options) }
    leaves[3] = wick.randn({ 1, 1, 200, 3 }, options)
    local q, k, v = leaves[1], leaves[2], leaves[3]
    local noise, future = wick.randn(300, 200):double(), wick.full({ 300, 200 }, -math.huge):triu(1)
    for mask, keywords in pairs({ [noise] = { attn_mask = noise }, [future] = { is_causal = true } }) do
      keywords.enable_gqa = true
      local expected = wick.autograd.grad(defined(q, k, v, mask):square():sum(), leaves)
      close(expected, wick.autograd.grad(attention(q, k, v, keywords):square():sum(), leaves), 1e-10)
    end
  end)
end)
