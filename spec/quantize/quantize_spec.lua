local support = require "spec.support"
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

-- Whole numbers with 127 in every group, which rounding to 8 bits leaves as they are.
local function exact_activations(shape, channels)
  local x = wick.randint(-127, 128, shape):float()
  for first = 1, x:size(channels), 32 do
    x:select(channels, first):fill_(127)
  end
  return x
end

-- A weight that is levels times scales, and its quantised form.
local function exact_weight(shape, bits)
  local half, groups = 2 ^ (bits - 1), math.ceil(shape[2] / 32)
  local levels = wick.randint(-half, half, shape):float():reshape(shape[1], shape[2], -1)
  local scales = wick.randint(-8, 9, { shape[1], levels:size(3), groups }):float() / 1024
  local tensor = (levels * scales:repeat_interleave(32, 3):narrow(3, 1, shape[2]):transpose(2, 3)):reshape(shape)
  return tensor, wick.QuantizedWeight(tensor, { bits = bits, scales = scales:flatten(2) })
end

local Tied = nn.Module:extend("Tied")

function Tied:init(options)
  self.words = nn.Embedding(50, 64, options)
  self.hidden = nn.Linear(64, 64, options)
  self.head = nn.Linear(64, 50, false, options)
  self.head.weight = self.words.weight
end

function Tied:forward(ids)
  return self.head(F.gelu(self.hidden(self.words(ids))))
end

local function relative_error(expected, actual)
  return ((expected - actual):square():sum() / expected:square():sum()):sqrt():item()
end

before_each(function()
  wick.manual_seed(6)
end)

describe("a quantised weight", function()
  for _, bits in ipairs({ 4, 6, 8 }) do
    it(("holds levels and scales of %d bits exactly"):format(bits), function()
      local tensor, weight = exact_weight({ 37, 70, 3 }, bits)
      assert.is_true(weight:dequantize():equal(tensor))
    end)

    it(("of %d bits multiplies any number of rows"):format(bits), function()
      for _, size in ipairs({ { 1, 32, 16 }, { 1, 100, 50 }, { 2, 33, 17 }, { 9, 64, 33 }, { 23, 200, 130 } }) do
        local tensor, weight = exact_weight({ size[3], size[2] }, bits)
        local x, bias = exact_activations({ size[1], size[2] }, 2), wick.randn(size[3])
        local expected = F.linear(x:double(), tensor:double(), bias:double())
        support.close(expected, F.linear(x, weight, bias), 1e-4)
        support.close(expected, F.linear(x.T:contiguous().T, weight, { bias = bias }), 1e-4)
        support.close(expected, F.linear(x:double(), weight, bias:double()), 1e-9)
      end
    end)

    it(("of %d bits is within half a level of the original"):format(bits), function()
      local tensor = wick.randn(48, 96) * wick.logspace(-4, 4, 48):unsqueeze(2)
      local rounded = wick.QuantizedWeight(tensor, bits):dequantize()
      local level = tensor:abs():amax(2) / (2 ^ (bits - 1) - 1)
      assert.is_true((rounded - tensor):square():mean(2):sqrt():lt(level / 2):all():item())
    end)
  end

  it("gives the same products with each instruction set #posix", function()
    for _, isa in ipairs({ "baseline", "avx2" }) do
      local ok, output = support.run_lua(
        [[
        local wick = require "wick"
        wick.manual_seed(1)
        for _, bits in ipairs({ 4, 6, 8 }) do
          for rows = 1, 8 do
            local levels = wick.randint(-2 ^ (bits - 1), 2 ^ (bits - 1), { 43, 64 }):float()
            local x = wick.randint(0, 2, { rows, 64 }):float() * 254 - 127
            local weight = wick.QuantizedWeight(levels, { bits = bits, scales = wick.ones(43, 2) })
            assert(wick.nn.functional.linear(x, weight):equal(x:matmul(levels.T)))
          end
        end]],
        "export WICK_ISA=" .. isa
      )
      assert(ok, output)
    end
  end)

  it("shares a large product among threads", function()
    local tensor, weight = exact_weight({ 300, 2048 }, 4)
    local x = exact_activations({ 2, 130, 2048 }, 3)
    assert.is_true(relative_error(F.linear(x, tensor), F.linear(x, weight)) < 1e-5)
  end)

  it("convolves in one to three dimensions", function()
    for _, case in ipairs({
      { "conv1d", { 2, 40, 19 }, { 20, 40, 4 }, { padding = "same" } },
      { "conv2d", { 3, 64, 15, 17 }, { 70, 64, 3, 3 }, { stride = 2, padding = 1 } },
      { "conv2d", { 1, 33, 9, 9 }, { 130, 33, 1, 1 }, { stride = 2 } },
      { "conv2d", { 1, 32, 8, 8 }, { 16, 32, 2, 3 }, { dilation = 2, padding = 40 } },
      { "conv3d", { 1, 32, 4, 5, 6 }, { 17, 32, 2, 3, 2 }, { padding = 1 } },
    }) do
      local convolve, x, options = F[case[1]], exact_activations(case[2], 2), case[4]
      local tensor, weight = exact_weight(case[3], 8)
      local bias = wick.randn(case[3][1])
      local expected = convolve(x:double(), tensor:double(), bias:double(), options)
      assert.is_true(relative_error(expected, convolve(x, weight, bias, options)) < 1e-6)
      assert.is_true(relative_error(expected, convolve(x:double(), weight, bias:double(), options)) < 1e-12)
    end
  end)

  it("passes gradients to the input and the bias", function()
    for name, shape in pairs({ linear = { 20, 40 }, conv1d = { 20, 40, 3 } }) do
      local tensor, weight = exact_weight(shape, 4)
      local x = wick.randn(name == "linear" and { 2, 5, 40 } or { 2, 40, 5 }):requires_grad_()
      local inputs = { x, wick.randn(20):requires_grad_() }
      local expected = wick.autograd.grad(F[name](x, tensor, inputs[2]):sum(), inputs)
      support.close(expected, wick.autograd.grad(F[name](x, weight, inputs[2]):sum(), inputs))
    end
  end)

  it("keeps a NaN or an infinity to its own row, and takes no rows at all", function()
    local _, weight = exact_weight({ 16, 64 }, 8)
    local x = wick.zeros(3, 64)
    x[1][5], x[2][40] = 0 / 0, math.huge
    local y = F.linear(x, weight)
    assert.same({ false, false, true }, y:isfinite():any(2):tolist())
    assert.same({ 0, 16 }, F.linear(wick.zeros(0, 64), weight).shape)
  end)

  it("reads as the tensor that it stands for, and cannot be written", function()
    local tensor, weight = exact_weight({ 20, 40 }, 6)
    local ids, x = wick.tensor({ { 20, 1 } }, { dtype = "int64" }), exact_activations({ 3, 40 }, 2)
    assert.same({ { 20, 40 }, { 40, 20 }, 40 }, { weight.shape, weight.T.shape, weight:size(2) })
    support.close(F.embedding(ids, tensor), F.embedding(ids, weight), 0)
    support.close(tensor:narrow(1, 17, 3), weight:narrow(1, 17, 3), 0)
    support.close({ tensor[3], tensor[-1] }, { weight[3], weight[-1] }, 0)
    support.close(wick.cat({ tensor, tensor }), wick.cat({ weight, tensor }), 0)
    support.close(x:matmul(tensor.T), x:matmul(weight.T), 1e-4)
    support.close(F.embedding(ids, tensor), F.embedding(ids, weight, 1, { scale_grad_by_freq = true }), 0)
    support.raises("NotImplementedError", "max_norm", F.embedding, ids, weight, 1, { max_norm = 2 })
    support.raises("IndexError", { "21", "in call to embedding" }, F.embedding, ids + 1, weight)
    support.raises("ShapeError", "{20, 40}", F.linear, wick.ones(3, 41), weight)
    support.raises("RuntimeError", "quantised", weight.zero_, weight)
    support.raises("RuntimeError", "quantised", nn.Linear.reset_parameters, wick.quantize(nn.Linear(32, 32)))
  end)

  it("reads as a tensor does by every route, and so does its transpose", function()
    local tensor, weight = exact_weight({ 20, 40 }, 8)
    local load = loadstring or load
    for _, expression in ipairs({
      "w * 2",
      "1 - w",
      "-w",
      "w[3]",
      "w[{ {}, 2 }]",
      "w:t()[3]",
      "w.data[2]",
      "w:clone():add_(1)",
      "w:tolist()",
      "w:double():sum(1)",
      "w:to(wick.bool):sum(1)",
      "w:new_ones(w.shape)",
      "w:requires_grad_(false):numel()",
    }) do
      local read = assert(load("local wick, w = ...; return " .. expression))
      support.close(read(wick, tensor), read(wick, weight), 0)
      support.close(read(wick, tensor.T), read(wick, weight.T), 0)
    end
    assert.is_true(weight.T:dequantize():equal(tensor.T))
    assert.is_true((weight:clone() * 1):equal(nn.ModuleList({ weight }):clone()[1] * 1))
    support.raises("TypeError", "whole number", function()
      return weight[1.5]
    end)
  end)

  it("is converted as a tensor is, and stays quantised", function()
    local layer = wick.quantize(nn.Embedding(50, 64))
    local weight, half = layer.weight, layer.weight:half()
    assert.equal(weight, weight:to(wick.float32))
    assert.same({ wick.float32, wick.float16, 8 }, { weight.dtype, half.dtype, half.bits })
    assert.is_true(weight:to("meta").is_meta and not weight.is_meta)
    assert.is_true(half:dequantize():equal(layer:half().weight:dequantize()))
  end)

  it("refuses assignment, training and a pointer", function()
    local tensor, weight = exact_weight({ 20, 40 }, 8)
    for key, value in pairs({ 0, [{ 1, 1 }] = 0, data = tensor, requires_grad = true }) do
      for _, target in ipairs({ weight, weight.T }) do
        support.raises("RuntimeError", "quantised", function()
          target[key] = value
        end)
      end
    end
    support.raises("RuntimeError", "adapters", weight.requires_grad_, weight)
    support.raises("RuntimeError", "dequantize", weight.data_ptr, weight)
    support.raises("TypeError", "got a quantised weight", nn.init.zeros_, weight)
    assert.is_true(weight:dequantize():equal(tensor))
  end)
end)

describe("wick.quantize", function()
  local ids = wick.tensor({ 1, 7, 50 }, { dtype = "int64" })

  it("keeps ties, and the results to within the rounding", function()
    for bits, tolerance in pairs({ [8] = 0.02, [4] = 0.15 }) do
      local model = Tied()
      local expected = model(ids)
      assert.equal(model, wick.quantize(model, { bits = bits }))
      assert.equal(model.words.weight, model.head.weight)
      assert.same({ bits, math.max(bits, 6) }, { model.hidden.weight.bits, model.words.weight.bits })
      assert.is_true(relative_error(expected, model(ids)) < tolerance)
    end
  end)

  it("keeps a table accurate as an output layer, where a constant column meets a huge input", function()
    local layer, x, bias = nn.Embedding(100, 64), wick.randn(2, 3, 64), wick.randn(100)
    layer.weight:detach():select(2, 5):mul_(0.001):add_(3)
    x:select(3, 5):mul_(1000)
    local expected = F.linear(x, layer.weight, bias)
    wick.quantize(layer)
    assert.is_true((F.linear(x, layer.weight, bias) - expected):abs():max():item() < 0.5)
  end)

  it("keeps a table whose squares overflow", function()
    local table = wick.randn(50, 64):double() * 1e22
    local layer = wick.quantize(nn.Embedding.from_pretrained(table:float()))
    assert.is_true(relative_error(table, layer.weight:dequantize():double()) < 0.01)
  end)

  it("keeps a padding row at zero", function()
    local layer = wick.quantize(nn.Embedding(50, 64, { padding_idx = 7 }), 4)
    assert.same({ true, false, true }, layer(ids):any(2):tolist())
  end)

  it("leaves what is skipped, what is tied to that, and what would not shrink", function()
    local model = wick.quantize(Tied(), {
      skip = function(path)
        return path == "head"
      end,
    })
    assert.is_true(wick.is_tensor(model.words.weight))
    assert.is_false(wick.is_tensor(model.hidden.weight))
    assert.is_true(wick.is_tensor(wick.quantize(nn.Conv2d(3, 64, 7)).weight))
  end)

  it("serves a layer that keeps its inputs first", function()
    local Projection = nn.Module:extend("Projection")
    function Projection.quantizable()
      return { weight = "columns" }
    end
    local layer, x = Projection(), wick.randn(3, 64)
    layer.weight = nn.Parameter(wick.randn(64, 48))
    local expected = x:matmul(layer.weight)
    wick.quantize(layer)
    assert.same({ 64, 48 }, layer.weight.shape)
    for _, actual in ipairs({
      F.linear(x, layer.weight.T),
      x:matmul(layer.weight),
      wick.addmm(wick.zeros(48), x, layer.weight),
    }) do
      assert.is_true(relative_error(expected, actual) < 0.02)
    end
  end)

  it("changes nothing if it fails", function()
    local model = Tied()
    model.hidden.weight:detach()[3][4] = 0 / 0
    support.raises("ValueError", '"hidden.weight"', wick.quantize, model)
    support.raises("ValueError", "4, 6 or 8", wick.quantize, model, { bits = 5 })
    assert.is_true(wick.is_tensor(model.words.weight))
  end)

  it("saves, and loads by way of meta", function()
    local model = wick.quantize(Tied(), 4)
    local state = wick.deserialize(wick.serialize(model:state_dict()))
    local empty, assigned = wick.quantize(Tied({ device = "meta" }), 4), wick.quantize(Tied({ device = "meta" }), 4)
    assert.same({ 3, 50 }, empty(ids:to("meta")).shape)
    empty:to_empty("cpu"):load_state_dict(state)
    assigned:load_state_dict(state, { assign = true })
    local late = wick.quantize(Tied({ device = "meta" }):to_empty("cpu"), 4)
    late:load_state_dict(state)
    for _, copy in ipairs({ empty, assigned:to("cpu"), late, model:clone() }) do
      assert.is_true(copy(ids):equal(model(ids)))
    end
  end)

  it("refuses the state of a module that was quantised otherwise, and says how", function()
    local function layer(inputs, bits)
      local linear = nn.Linear(inputs, 48)
      return bits and wick.quantize(linear, bits) or linear
    end
    for _, case in ipairs({
      { layer(64, 8), layer(64), "RuntimeError", "quantise afterwards" },
      { layer(64), layer(64, 8), "RuntimeError", "call wick.quantize" },
      { layer(64, 8), layer(64, 4), "ShapeError", "the bits" },
      { layer(64, 8), layer(60, 8), "ShapeError", "48, 60}" },
    }) do
      support.raises(case[3], case[4], case[1].load_state_dict, case[1], case[2]:state_dict())
    end
  end)

  it("does what an earlier call skipped, but rounds no weight twice", function()
    local model = wick.quantize(nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32)), {
      skip = function(path)
        return path == "1"
      end,
    })
    wick.quantize(model, 4)
    assert.same({ 8, 4 }, { model[1].weight.bits, model[2].weight.bits })
    support.raises("ValueError", '"0.weight" is already quantised, to 8 bits', wick.quantize, model, 4)
  end)

  it("follows a cast of the module", function()
    local model = wick.quantize(Tied())
    local expected, actual = model(ids), model:bfloat16()(ids)
    assert.equal(wick.bfloat16, actual.dtype)
    assert.is_true(relative_error(expected, actual:float()) < 0.03)
  end)

  it("takes input of another precision than its bias, as under autocast", function()
    for _, layer in ipairs({ nn.Linear(32, 32), nn.Conv1d(32, 32, 1) }) do
      local x = wick.randn(32, 32)
      local expected = layer(x)
      assert.is_true(relative_error(expected, wick.quantize(layer)(x:bfloat16()):float()) < 0.02)
    end
    local table = wick.quantize(nn.Embedding(50, 64)).weight
    assert.equal(wick.bfloat16, F.linear(wick.ones(2, 64):bfloat16(), table, wick.zeros(50)).dtype)
  end)

  it("compiles with its epilogues joined, and does not leave a plan stale", function()
    local Block = nn.Module:extend("Block")
    function Block:init()
      self.conv, self.norm, self.linear = nn.Conv2d(32, 32, 3, 1, 1), nn.BatchNorm2d(32), nn.Linear(32, 16)
    end
    function Block:forward(x)
      return F.gelu(self.linear((self.norm(self.conv(x)) + x):relu():mean({ 3, 4 })))
    end
    local model, x = Block():eval(), wick.randn(2, 32, 6, 6)
    wick.no_grad(function()
      model.norm.weight:normal_()
      model.norm.running_mean:normal_()
      local compiled = wick.compile(model)
      compiled(x)
      wick.quantize(model, 4)
      support.close(model(x), compiled(x), 1e-3)
      assert.truthy(tostring(compiled):find("quantized convolution + add + relu", 1, true))
      assert.truthy(tostring(compiled):find("quantized matmul + add + gelu", 1, true))
    end)
  end)
end)
