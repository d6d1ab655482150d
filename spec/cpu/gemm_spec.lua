local support = require "spec.support"
local wick = require "wick"
local F = wick.nn.functional

-- Small whole numbers multiply and add exactly in any order, so a sum of element-wise products must be equal.
local RANDOM_PRODUCTS = [[
local wick = require "wick"
wick.manual_seed(1)
local function pick(list) return list[wick.randint(1, #list + 1, { 1 })[1] ] end
local function matrix(rows, columns, dtype)
  local layout = pick({ "rows", "rows", "columns", "columns", "gaps", "repeated" })
  local shape = layout == "columns" and { columns, rows } or { rows, columns * (layout == "gaps" and 2 or 1) }
  local x = wick.randint(-2, 3, shape):to(dtype)
  if x:is_complex() then x = wick.complex(wick.real(x), wick.real(x):flip(1)) end
  if layout == "gaps" then return x[{ {}, { 1, -1, 2 } }] end
  if layout == "repeated" then return x:narrow(1, 1, 1):expand(rows, columns) end
  return layout == "columns" and x.T or x
end
local SIZES = { 1, 1, 2, 3, 5, 7, 9, 16, 17, 33, 50, 64, 70, 130, 270, 530 }
for _ = 1, 250 do
  local m, n, k = pick(SIZES), pick(SIZES), pick(SIZES)
  local dtype = pick({ "float32", "float32", "float32", "float64", "int64", "float16", "bfloat16", "complex64" })
  if m * n * k < 3e6 then
    local a, b, c = matrix(m, k, dtype), matrix(k, n, dtype), matrix(pick({ 1, m }), pick({ 1, n }), dtype)
    local wide = a:is_complex() and dtype or "float32"
    local expected = (2 * (a:to(wide):unsqueeze(3) * b:to(wide)):sum(2) + 3 * c:to(wide)):to(dtype)
    for use = 1, 2 do -- The second finds b packed.
      assert(c:addmm(a, b, { alpha = 2, beta = 3 }):equal(expected), table.concat({ dtype, m, n, k, use }, " "))
    end
    local batch = wick.stack({ a, -a }):unsqueeze(2):matmul(wick.stack({ b, b, 2 * b }))
    assert(batch[2][3]:equal(a:mm(-2 * b)), table.concat({ dtype, m, n, k, "in a batch" }, " "))
  end
end
]]

describe("the cpu's matrix product", function()
  for isa, threads in pairs({ baseline = 1, avx2 = 3, avx512 = 2 }) do
    it("is exact for any shape, layout and dtype with up to " .. isa .. " #posix", function()
      local setup = ("export WICK_ISA=%s WICK_NUM_THREADS=%d"):format(isa, threads)
      assert(support.run_lua(RANDOM_PRODUCTS, setup))
    end)
  end

  it("stores a narrow product a block at a time", function()
    for _, sizes in ipairs({ { 1000, 600, 70 }, { 3, 20, 5000 }, { 100, 7, 600 } }) do
      local a, b = wick.randint(-2, 3, { sizes[1], sizes[2] }), wick.randint(-2, 3, { sizes[2], sizes[3] })
      for _, dtype in ipairs({ "bfloat16", "float16", "int32" }) do
        assert.is_true(a:to(dtype):mm(b:to(dtype)):equal(a:float():mm(b:float()):to(dtype)))
      end
    end
  end)

  it("gives the same bits whether or not the weights are packed, on any number of threads", function()
    wick.manual_seed(2)
    local x, weight, threads = wick.randn(60, 700), wick.randn(300, 700), wick.get_num_threads()
    finally(function()
      wick.set_num_threads(threads)
    end)
    local first = F.linear(x, weight)
    for count = 1, 4 do
      wick.set_num_threads(count)
      assert.is_true(first:equal(F.linear(x, weight)))
      assert.is_true(first:equal(F.linear(x, weight:clone())))
    end
  end)

  it("sees a write to packed weights, through any view", function()
    local x, weight = wick.ones(16, 128), wick.ones(128, 128)
    for round = 1, 3 do
      for _ = 1, 3 do
        assert.equal(127 + round, F.linear(x, weight)[16][128])
      end
      weight[128]:narrow(1, 1, 1):add_(1)
    end
  end)

  it("stays exact as weights take each other's room for packed copies", function()
    local x, weights = wick.ones(16, 512), {}
    for i = 1, 4 do
      weights[i] = wick.full({ 512, 512 }, i)
    end
    collectgarbage()
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + 2.5 * weights[1].nbytes)
    finally(function()
      wick.set_memory_limit(nil)
    end)
    for turn = 0, 11 do
      local i = turn % 4 + 1
      for _ = 1, 7 do
        assert.equal(512 * i, wick.scope(F.linear, x, weights[i])[16][512])
      end
    end
  end)

  it("tells apart the views of one storage", function()
    local x, weight = wick.ones(16, 128), wick.arange(1, 7):view(6, 1, 1) * wick.ones(128, 128)
    for _ = 1, 3 do
      for i = 1, 6 do
        assert.equal(128 * i, F.linear(x, weight[i])[1][1])
      end
    end
  end)
end)
