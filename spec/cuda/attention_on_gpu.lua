-- Attention that is large enough to go through cuDNN, against the cpu's.
local support = require "spec.support"
local wick = require "wick"

local attention = wick.nn.functional.scaled_dot_product_attention
local TOLERANCES = { float16 = 5e-3, bfloat16 = 4e-2 }
local BATCH, HEADS = 2, 8

---With the heads side by side, as a projection leaves them.
local function draw(heads, length, dtype, depth)
  return wick.randn(BATCH, length, heads, depth or 8):to(dtype or "bfloat16")
end

local function attend(q, k, v, mask, options)
  options = options or {}
  options.enable_gqa = true
  return attention(q:transpose(2, 3), k:transpose(2, 3), v:transpose(2, 3), mask, options)
end

---Any other way keeps six bytes for each score.
local function without_scores(fn, q, k, ...)
  collectgarbage()
  wick.cuda.reset_peak_memory_stats()
  local before = wick.cuda.memory_allocated()
  local result = fn(q, k, ...)
  local scores = q:size(1) * q:size(2) * q:size(3) * k:size(2)
  assert.is_true(wick.cuda.max_memory_allocated() - before < 3 * scores, "cuDNN 9.19 or later did not take it")
  return result
end

local function agrees(fn, q, k, v, mask, options)
  local expected =
    fn(q:float(), k:float(), v:float(), mask and mask:is_floating_point() and mask:float() or mask, options)
  local actual = without_scores(fn, q:cuda(), k:cuda(), v:cuda(), mask and mask:cuda(), options)
  assert.equal(q.dtype, actual.dtype)
  support.close(expected, actual:float(), TOLERANCES[tostring(q.dtype)])
  return actual
end

describe("attention through cuDNN", function()
  if wick.cuda.get_device_capability() < 8 then return pending("needs compute capability 8") end

  before_each(function()
    wick.manual_seed(5)
  end)

  for _, lengths in ipairs({ { 256, 256 }, { 257, 300 }, { 700, 100 } }) do
    local queries, keys = lengths[1], lengths[2]
    it(("takes %d queries and %d keys, causal or not"):format(queries, keys), function()
      local q, k, v = draw(HEADS, queries), draw(2, keys), draw(2, keys)
      agrees(attend, q, k, v)
      agrees(attend, q, k, v, nil, { is_causal = true, scale = 0.7 })
    end)
  end

  it("takes float16, and values of another depth", function()
    agrees(attend, draw(HEADS, 256, "half", 16), draw(HEADS, 384, "half", 16), draw(HEADS, 384, "half", 8))
  end)

  it("takes operands that are misaligned or repeated", function()
    agrees(function(q, k, v)
      return attend(q:narrow(4, 2, 8), k:expand(BATCH, 256, 2, 8), v:narrow(4, 1, 8))
    end, draw(HEADS, 256, "half", 16), draw(1, 256, "half"), draw(2, 256, "half", 9))
  end)

  for _, shape in ipairs({ { 260, 270 }, { BATCH, 1, 1, 270 }, { HEADS, 260, 1 } }) do
    it("adds a mask of " .. table.concat(shape, " by "), function()
      agrees(attend, draw(HEADS, 260), draw(1, 270), draw(1, 270), (wick.randn(shape) * 2):bfloat16())
    end)
  end

  it("gives zeros to a query that sees no key, and skips hidden keys at the start", function()
    local seen = wick.ones({ 256, 256 }, { dtype = "bool" }):tril()
    seen[{ {}, { 1, 150 } }] = false
    local result = agrees(attend, draw(HEADS, 256), draw(1, 256), draw(1, 256), seen)
    assert.equal(0, result:narrow(3, 1, 150):abs():max():item())
  end)

  it("gives equal weights, as PyTorch does, where a mask lowers a whole row past the scores' reach", function()
    local mask, lowest = wick.zeros(256, 256):bfloat16(), wick.finfo("bfloat16").min
    mask[{ {}, { 1, 150 } }] = lowest
    mask[2], mask[3], mask[4] = -1e9, lowest, -2e4
    local v = draw(1, 256)
    local result = agrees(attend, draw(HEADS, 256) * 4, draw(1, 256), v, mask)
    for row = 2, 3 do
      support.close(v:float():mean(2), result[{ {}, { 1, 1 }, row }]:float(), 2e-3)
    end
  end)

  it("takes a batch of any size, each with its own mask", function()
    local x = wick.randn(3, 7, 200, 4, 8):half()
    local seen = wick.arange(200):lt(wick.arange(1, 8):view(7, 1, 1, 1) * 25)
    agrees(attend, x[1], x[2], x[3], seen)
  end)

  it("is a step of a graph", function()
    local function layer(q, k, v)
      return (attend(q, k, v, nil, { is_causal = true }) + 1):cumsum(4):softmax(4):cumsum(4)
    end
    local compiled = wick.compile(layer)
    for _ = 1, 4 do
      local q, k, v = draw(HEADS, 260), draw(1, 260), draw(1, 260)
      local actual = compiled(q:cuda(), k:cuda(), v:cuda())
      support.close(layer(q:float(), k:float(), v:float()), actual:float(), TOLERANCES.bfloat16)
    end
    assert.truthy(tostring(compiled):find("one graph launch", 1, true), tostring(compiled))
  end)
end)
