-- CUDA's own routines against the cpu's, at the sizes and layouts where they change course.
local fixtures = require "spec.models.fixtures"
local support = require "spec.support"
local wick = require "wick"

local F = wick.nn.functional
local unpack = table.unpack or unpack
local TOLERANCES = { float16 = 5e-3, bfloat16 = 4e-2, float64 = 1e-10 }

local function each_result(fn, inputs, device)
  local moved = {}
  for i, input in ipairs(inputs) do
    moved[i] = input:detach():to(device):requires_grad_(input.requires_grad)
  end
  local results = { fn(unpack(moved)) }
  if results[1].requires_grad then
    results[1]:sin():sum():backward()
    for _, input in ipairs(moved) do
      results[#results + 1] = input.grad
    end
  end
  return results
end

---`fn` takes any views itself, so that both devices see the same strides.
local function agrees(fn, ...)
  local expected, actual = each_result(fn, { ... }, "cpu"), each_result(fn, { ... }, "cuda")
  for i, result in ipairs(expected) do
    assert.is_true(actual[i].is_cuda)
    assert.equal(result.dtype, actual[i].dtype)
    support.close(result, actual[i], TOLERANCES[tostring(result.dtype)] or 1e-4)
  end
end

local randn = wick.randn

local function gelu_tanh(x)
  return F.gelu(x, { approximate = "tanh" })
end

before_each(function()
  wick.manual_seed(3)
end)

describe("a map", function()
  it("takes packs, what is left over, and one element", function()
    for _, count in ipairs({ 1, 3, 1024, 1031 }) do
      agrees(wick.add, randn(count), randn(count))
    end
    agrees(wick.add, randn(2051):bfloat16(), randn(2051):bfloat16())
  end)

  it("broadcasts, along the packs and across them", function()
    for _, shape in ipairs({ { 8 }, { 5, 1 }, { 3, 1, 8 }, {} }) do
      agrees(wick.add, randn(3, 5, 8), randn(shape))
    end
  end)

  it("takes misaligned and transposed views", function()
    agrees(function(x, y)
      return x[{ { 2, -1 } }] + y[{ { 1, -2 } }], x:view(7, 11, 27):permute(3, 1, 2) + y:view(27, 7, 11)
    end, randn(2079), randn(2079))
  end)

  for _, dtype in ipairs({ "float16", "bfloat16" }) do
    it("gives activations over the range of " .. dtype .. " to within its rounding", function()
      local x = wick.arange(-32768, 32768, 5, { dtype = "int16" }):view(wick[dtype])
      x = x:masked_select(x:isfinite())
      local info = wick.finfo(dtype)
      for _, activate in ipairs({ F.gelu, gelu_tanh, F.silu, wick.sigmoid, wick.special.ndtr }) do
        local exact = activate(x:double())
        local allowed = exact:abs() * info.eps * 0.51 + math.max(info.tiny * info.eps, 1e-35)
        assert.is_true((activate(x:cuda()):cpu():double() - exact):abs():le(allowed):all():item())
      end
    end)
  end

  it("gives a polynomial of one degree", function()
    agrees(function(x)
      return wick.special.legendre_polynomial_p(x, 7), wick.special.shifted_chebyshev_polynomial_t(x:t():abs(), 3)
    end, wick.rand(20, 30) * 2 - 1)
  end)

  it("converts between all sorts of dtype", function()
    local x = wick.tensor({ 0, -1.5, 300.7, 1e-7, 65520, math.huge, 0 / 0 })
    for _, dtype in ipairs({ "bool", "int8", "int64", "float16", "bfloat16", "complex64" }) do
      support.close(x:to(dtype), x:cuda():to(dtype), 0)
    end
  end)
end)

describe("a reduction", function()
  it("sums along any dimensions", function()
    for _, dims in ipairs({ { 1 }, { 2 }, { 3 }, { 1, 3 }, { 1, 2, 3 } }) do
      agrees(function(x)
        return x:sum(dims), x[{ {}, {}, { 2, -1 } }]:sum(dims)
      end, randn(5, 70, 12))
    end
  end)

  it("shares a long sum out among blocks", function()
    for _, shape in ipairs({ { 70000, 1 }, { 40001, 1 }, { 9000, 3 }, { 600, 70 } }) do
      agrees(function(x)
        return x:sum(1)
      end, wick.rand(shape))
    end
  end)

  it("gives each of many rows one warp", function()
    agrees(function(x)
      return x:sum(2)
    end, wick.randint(-2, 3, { 8 * wick.cuda.get_device_properties().multi_processor_count * 8, 300 }):double())
  end)

  it("takes narrow columns a pack at a time", function()
    for _, shape in ipairs({ { 1, 3, 8 }, { 3, 70, 40 }, { 1, 9000, 16 }, { 1, 600, 272 } }) do
      local x = wick.randint(-2, 3, shape)
      agrees(function(halves, bytes)
        local every_other = halves[{ {}, { 1, -1, 2 } }]
        return halves:sum(2), every_other:sum({ 1, 2 }), halves:amax(2), bytes:sum(2), bytes:gt(1):any(2)
      end, x:half(), x:to("int8"))
    end
  end)

  it("finds the first extreme, and NaN before any", function()
    for _, shape in ipairs({ { 3, 9, 5 }, { 2, 40000, 1 }, { 1, 5000, 3 } }) do
      local x = wick.randint(0, 50, shape):float()
      x[{ 1, { 7, 8 }, 1 }] = 0 / 0
      agrees(function(on)
        return on:argmin(2), on:max(2)
      end, x)
    end
  end)
end)

describe("a sort", function()
  for _, shape in ipairs({ { 300, 5 }, { 2, 1024 }, { 2, 4500 } }) do
    it("is stable for " .. table.concat(shape, " by "), function()
      local x = wick.randint(-40, 40, shape):float()
      x[{ 1, { 1, 4 } }] = wick.tensor({ 0 / 0, math.huge, 0, -1 / math.huge })
      agrees(function(on)
        return on:argsort({ stable = true }), on:sort({ descending = true, stable = true })
      end, x)
    end)
  end

  it("keeps the top few, or more than a tile", function()
    for _, k in ipairs({ 3, 1500 }) do
      agrees(function(x)
        return x:topk(k)
      end, wick.stack({ wick.randperm(5200), -wick.randperm(5200) }))
    end
  end)
end)

describe("softmax and layer norm", function()
  for _, shape in ipairs({ { 70, 3 }, { 5, 768 }, { 3, 1031 }, { 1, 20000 } }) do
    it("take rows of " .. shape[2], function()
      agrees(function(x, weight, bias)
        local row = { shape[2] }
        return x:softmax(2) * shape[2], x:log_softmax(2), F.layer_norm(x, row, weight, bias), F.rms_norm(x, row)
      end, randn(shape) * 3 + 10, randn(shape[2]), randn(shape[2]))
    end)
  end

  it("take halves", function()
    agrees(function(x)
      return x:softmax(2), F.layer_norm(x, { 64 })
    end, randn(3, 64):half())
  end)
end)

describe("what the cpu takes side by side", function()
  it("is scanned a column at a time, or in blocks", function()
    for _, shape in ipairs({ { 2, 5, 3 }, { 1, 3000, 2 } }) do
      agrees(function(x)
        return x:cumsum(2), x:cumprod(2), x:logcumsumexp(2)
      end, 1 + randn(shape) / 100)
    end
  end)

  it("is normalised a channel at a time, in slabs", function()
    local function draw(shape)
      return wick.rand(shape, { dtype = "float64" })
    end
    for _, shape in ipairs({ { 6, 3 }, { 700, 3 }, { 9, 3, 70 } }) do
      agrees(function(x, weight, mean, variance)
        mean, variance = mean:clone(), variance:clone()
        return F.batch_norm(x, mean, variance, weight, nil, true), mean, variance
      end, draw(shape):requires_grad_(), draw(3):requires_grad_(), draw(3), draw(3))
    end
  end)
end)

describe("a matrix product", function()
  it("takes every layout of its operands", function()
    agrees(function(a, b)
      local strided = a[{ { 1, 6, 2 }, { 1, 6, 2 } }]
      return a:mm(b), a:t():mm(b), b:t():mm(a:t()), strided:mm(strided), a[{ { 2, 2 } }]:expand(4, 6):mm(b), a:mv(a[2])
    end, randn(6, 6), randn(6, 5))
  end)

  it("broadcasts batches", function()
    for _, batch in ipairs({ { 2, 3 }, { 1, 3 }, { 2, 1 }, { 1, 1 } }) do
      agrees(wick.matmul, randn(2, 3, 4, 5), randn(batch[1], batch[2], 5, 6))
      agrees(wick.matmul, randn(batch[1], batch[2], 1, 5), randn(2, 3, 5, 1))
    end
  end)

  for _, dtype in ipairs({ "float32", "float64", "bfloat16", "complex64", "int32" }) do
    it("adds a bias or a matrix in " .. dtype, function()
      local function draw(...)
        return (dtype == "complex64" and randn({ ... }, { dtype = dtype }) or wick.randint(-3, 4, { ... })):to(dtype)
      end
      agrees(function(a, b, c)
        local no_depth = c:addmm(a:narrow(2, 1, 0), b:narrow(1, 1, 0), { beta = 2 })
        return c[2]:addmm(a, b), c:addmm(a, b, { alpha = 2, beta = 3 }), c:clone():addmm_(a, b), no_depth
      end, draw(3, 5), draw(5, 7), draw(3, 7))
    end)
  end
end)

describe("attention", function()
  local function attend(options)
    return function(q, k, v, mask)
      return F.scaled_dot_product_attention(q:transpose(2, 3), k, v, mask, options)
    end
  end

  for _, size in ipairs({ { 1, 600, 8 }, { 3, 5, 3 }, { 20, 24, 8 }, { 9, 7, 3 }, { 1, 3, 260 } }) do
    local queries, keys, depth = unpack(size)
    it(("takes %d queries and %d keys of %d"):format(queries, keys, depth), function()
      local q, k, v = randn(2, queries, 4, depth), randn(2, 2, keys, depth), randn(2, 2, keys, 5)
      local mask = wick.rand(queries, keys):lt(0.7)
      mask[1] = queries == 1
      agrees(attend({ enable_gqa = true, is_causal = true }), q, k, v)
      agrees(attend({ enable_gqa = true }), q, k, v, mask)
    end)
  end

  it("takes halves", function()
    for _, queries in ipairs({ 2, 16 }) do
      agrees(attend({}), randn(1, queries, 2, 8):half(), randn(1, 2, 16, 8):half(), randn(1, 2, 16, 8):half())
    end
  end)
end)

describe("a convolution and its gradients", function()
  local function trained(...)
    return randn(...):requires_grad_()
  end

  it("slide along one, two and three axes", function()
    local options = { stride = 2, padding = 1, dilation = 2, groups = 2 }
    for axes, convolve in ipairs({ F.conv1d, F.conv2d, F.conv3d }) do
      agrees(function(x, weight, bias)
        return convolve(x, weight, bias, options)
      end, trained(2, 4, unpack({ 5, 6, 4 }, 1, axes)), trained(6, 2, unpack({ 2, 3, 2 }, 1, axes)), trained(6))
    end
  end)

  it("take channels last, and are transposed", function()
    local function last(x)
      return x:contiguous({ memory_format = wick.channels_last })
    end
    agrees(function(x, weight, bias)
      return F.conv_transpose2d(last(F.conv2d(last(x), weight)), last(weight), bias, 2, 0, 1)
    end, trained(2, 3, 5, 4), trained(4, 3, 2, 2), trained(3))
  end)
end)

describe("a compiled function", function()
  ---The first call traces, and the second replays.
  local function replayed(fn)
    return function(...)
      local compiled = wick.compile(fn)
      compiled(...)
      return compiled(...)
    end
  end

  it("runs a chain of maps as one kernel", function()
    agrees(
      replayed(function(x, y)
        return ((x * 0.1 + y):sigmoid() - 2):abs():gt(1.5)
      end),
      randn(3, 8),
      randn(8)
    )
  end)

  for name, activate in pairs({ relu = F.relu, gelu = F.gelu, gelu_tanh = gelu_tanh, silu = F.silu, tanh = F.tanh }) do
    it("ends a product and a convolution with " .. name, function()
      agrees(
        replayed(function(x, weight, bias, filter)
          return activate(F.linear(x, weight, bias)),
            activate(x:matmul(x:transpose(3, 4))),
            activate(F.conv2d(x, filter) + x)
        end),
        randn(2, 2, 3, 4),
        randn(5, 4),
        randn(5),
        randn(2, 2, 1, 1)
      )
    end)

    it("keeps NaN through a product and " .. name, function()
      local layer = replayed(function(x, weight, bias)
        return activate(F.linear(x, weight, bias))
      end)
      local x = randn(2, 8)
      x[{ 2, 3 }] = 0 / 0
      assert.same({ 0, 16 }, layer(x:cuda(), randn(16, 8):cuda(), randn(16):cuda()):isnan():sum(2):tolist())
    end)
  end
end)

describe("a language model", function()
  for _, name in ipairs({ "gpt2", "llama" }) do
    it("gives transformers' logits and tokens as " .. name, function()
      local files, expected = fixtures.read(name)
      local model, tokens = fixtures.load(files, { device = "cuda", model_only = true }), expected.tokens:tolist()
      support.close(expected.logits, model(expected.ids:cuda()), 1e-4)
      for _, compile in ipairs({ false, true }) do
        assert.same(tokens, model:generate(expected.ids[1]:tolist(), #tokens, { compile = compile }))
      end
    end)
  end
end)

describe("a quantised weight", function()
  for _, bits in ipairs({ 4, 6, 8 }) do
    it(("of %d bits is made, read and multiplied as on the cpu"):format(bits), function()
      local levels = wick.randint(-8, 8, { 21, 150 }):float()
      for _, rows in ipairs({ 1, 3, 20 }) do
        agrees(function(x, tensor, bias)
          local weight = wick.QuantizedWeight(tensor, { bits = bits, scales = tensor:new_ones({ 21, 5 }) })
          return F.linear(x, weight, bias), weight.blocks, weight:narrow(1, 15, 4)
        end, randn(rows, 150):double():requires_grad_(), levels, randn(21):double())
      end
    end)
  end

  it("serves a whole module", function()
    local nn, x = wick.nn, randn(2, 32, 3, 3)
    local model = nn.Sequential(nn.Conv2d(32, 32, 3), nn.Flatten(), nn.Linear(32, 16))
    local expected = model(x)
    support.close(expected, wick.quantize(model:cuda())(x:cuda()), 0.02)
    local broken = nn.Linear(32, 16):cuda()
    broken.weight:detach():fill_(math.huge)
    support.raises("ValueError", '"weight"', wick.quantize, broken)
  end)
end)
