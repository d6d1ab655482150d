local support = require "spec.support"
local wick = require "wick"

local nn, F, close, raises = wick.nn, wick.nn.functional, support.close, support.raises

local function long(values)
  return wick.tensor(values, { dtype = "int64" })
end

describe("a layer's arguments", function()
  it("come by position or by name", function()
    local layer = nn.Linear(2, { out_features = 3, bias = false, dtype = "float64" })
    assert.same({ { 3, 2 }, "float64", 1 }, { layer.weight.shape, tostring(layer.weight.dtype), #layer:parameters() })
    assert.same({ 0, 2 }, nn.ReLU()({ input = wick.tensor({ -1, 2 }) }):tolist())
  end)

  it("are checked, and named in errors", function()
    raises("TypeError", "argument #2 'out_features' in call to Linear", nn.Linear, 2)
    raises("TypeError", "#1 'in_features'", nn.Linear, 1.5, 2)
    raises("ValueError", "#2 'out_features'", nn.Linear, 2, -1)
    raises("TypeError", "bias", nn.Linear, 2, 2, { bais = false })
    raises("TypeError", "two values", nn.Linear, 2, 2, { in_features = 2 })
    raises("TypeError", "at most 1", nn.ReLU, true, true)
    raises("TypeError", "'input' in call to BatchNorm1d", nn.BatchNorm1d(2), 3)
    raises("ValueError", "'p'", nn.Dropout, 2)
    raises("ValueError", "'kernel_size'", nn.Conv2d, 1, 1, { 3, 3, 3 })
    raises("ValueError", "'groups'", nn.Conv2d, 3, 4, 1, { groups = 2 })
    raises("ValueError", '"reflect"', nn.Conv1d, 1, 1, 1, { padding_mode = "mirror" })
  end)
end)

describe("the layers", function()
  before_each(function()
    wick.manual_seed(1)
  end)

  -- A layer's name and arguments, then the shapes of its input and output.
  for _, case in ipairs({
    { "AdaptiveAvgPool2d", { { 1, 2 } }, { 3, 4, 4 }, { 3, 1, 2 } },
    { "AdaptiveMaxPool1d", { 2 }, { 3, 5 }, { 3, 2 } },
    { "AlphaDropout", {}, { 2, 3 }, { 2, 3 } },
    { "AvgPool3d", { 2 }, { 1, 4, 4, 4 }, { 1, 2, 2, 2 } },
    { "ChannelShuffle", { 2 }, { 1, 4, 3 }, { 1, 4, 3 } },
    { "CircularPad1d", { { 1, 2 } }, { 2, 3 }, { 2, 6 } },
    { "ConstantPad2d", { 1, 7 }, { 2, 3 }, { 4, 5 } },
    { "Conv3d", { 2, 4, 3, { padding = "same", groups = 2 } }, { 2, 3, 3, 3 }, { 4, 3, 3, 3 } },
    { "ConvTranspose2d", { 2, 3, 2, 2 }, { 1, 2, 3, 3 }, { 1, 3, 6, 6 } },
    { "Dropout2d", {}, { 2, 3, 2, 2 }, { 2, 3, 2, 2 } },
    { "Flatten", {}, { 2, 3, 4 }, { 2, 12 } },
    { "Fold", { { 3, 3 }, 2 }, { 1, 4, 4 }, { 1, 1, 3, 3 } },
    { "FractionalMaxPool2d", { 2, { output_size = 3 } }, { 1, 1, 8, 8 }, { 1, 1, 3, 3 } },
    { "GLU", {}, { 2, 6 }, { 2, 3 } },
    { "GroupNorm", { 2, 4 }, { 3, 4 }, { 3, 4 } },
    { "InstanceNorm1d", { 2, { affine = true } }, { 2, 5 }, { 2, 5 } },
    { "LPPool1d", { 2, 2 }, { 1, 2, 4 }, { 1, 2, 2 } },
    { "MaxPool2d", { 3, 2, { ceil_mode = true } }, { 1, 6, 6 }, { 1, 3, 3 } },
    { "PixelShuffle", { 2 }, { 4, 1, 3 }, { 1, 2, 6 } },
    { "PixelUnshuffle", { 2 }, { 1, 2, 6 }, { 4, 1, 3 } },
    { "PReLU", { 3 }, { 2, 3 }, { 2, 3 } },
    { "RMSNorm", { { 2, 3 } }, { 2, 3 }, { 2, 3 } },
    { "RReLU", {}, { 4 }, { 4 } },
    { "Unflatten", { 2, { 2, -1 } }, { 1, 6 }, { 1, 2, 3 } },
    { "Unfold", { 2 }, { 1, 1, 3, 3 }, { 1, 4, 4 } },
    { "Upsample", { { scale_factor = 2, mode = "linear" } }, { 1, 1, 3 }, { 1, 1, 6 } },
    { "UpsamplingBilinear2d", { { 3, 5 } }, { 1, 1, 2, 2 }, { 1, 1, 3, 5 } },
    { "UpsamplingNearest2d", { { scale_factor = 2 } }, { 1, 1, 2, 2 }, { 1, 1, 4, 4 } },
  }) do
    it(case[1] .. " gives the same shape on cpu and meta", function()
      for _, device in ipairs({ "cpu", "meta" }) do
        local layer = wick.with_device(device, nn[case[1]], (table.unpack or unpack)(case[2]))
        assert.same(case[4], layer(wick.rand(case[3], { device = device })).shape)
        assert.matches("^" .. case[1] .. "%(", tostring(layer))
      end
    end)
  end

  it("start uniform within one over the root of the fan-in", function()
    for _, layer in ipairs({ nn.Linear(100, 50), nn.Conv2d(4, 50, 5), nn.ConvTranspose2d(50, 4, 5) }) do
      close({ -0.1, 0.1 }, { layer.weight:min(), layer.weight:max() }, 0.001)
    end
  end)

  it("start as a subclass says, and leave its own parameters alone", function()
    local Gated = nn.Linear:extend("Gated")
    function Gated:init()
      self.gate = nn.Parameter(wick.ones(1))
      nn.Linear.init(self, 2, 1)
    end
    function Gated:reset_parameters()
      nn.Linear.reset_parameters(self)
      nn.init.constant_(self.bias, 5)
    end
    close({ { 1 }, { 5 } }, { Gated().gate, Gated().bias })
  end)

  it("pad a convolution's input by its mode", function()
    local conv = nn.Conv1d(1, 1, 2, { padding = "same", padding_mode = "circular", bias = false })
    nn.init.ones_(conv.weight)
    close({ { 3, 6, 5 } }, conv(wick.tensor({ { 1, 2, 4 } })))
  end)

  it("reach a transposed convolution's output size", function()
    local conv, x = nn.ConvTranspose1d(1, 1, 3, 2), wick.ones(1, 4)
    assert.same({ 1, 10 }, conv(x, { 10 }).shape)
    raises("ValueError", "from 9 to 10", conv, x, { 11 })
  end)

  it("unpool to the positions that pooling gave", function()
    local values, positions = nn.MaxPool1d(2, { return_indices = true })(wick.tensor({ { 1, 5, 7, 2 } }))
    assert.same({ { 0, 5, 7, 0 } }, nn.MaxUnpool1d(2)(values, positions):tolist())
  end)

  it("keep an embedding's padding row at zero", function()
    local embedding = nn.Embedding(3, 2, { padding_idx = -1 })
    embedding(long({ 1, 3 })):sum():backward()
    assert.same({ 0, 0 }, embedding.weight:tolist()[3])
    assert.same({ { 1, 1 }, { 0, 0 }, { 0, 0 } }, embedding.weight.grad:tolist())
    raises("IndexError", "start at 1", nn.Embedding, 3, 2, 0)
  end)

  it("take a trained table, frozen", function()
    local bag = nn.EmbeddingBag.from_pretrained(wick.tensor({ { 1 }, { 10 }, { 100 } }), { mode = "sum" })
    assert.same({ { 101 }, { 10 } }, bag(long({ 1, 3, 2 }), long({ 1, 3 })):tolist())
    assert.is_false(bag.weight.requires_grad)
  end)

  it("average batch statistics evenly when there is no momentum", function()
    local norm = nn.BatchNorm1d(1, { momentum = false })
    norm(wick.tensor({ { 0 }, { 2 } }))
    norm(wick.tensor({ { 3 }, { 7 } }))
    close({ { 3 }, { 5 }, 2 }, { norm.running_mean, norm.running_var, norm.num_batches_tracked })
    close({ { 5 / math.sqrt(5) } }, norm:eval()(wick.tensor({ { 8 } })))
  end)

  it("take their size lazily, from an input or a state", function()
    local model = nn.Sequential(nn.LazyConv1d(4, 2, { groups = 2 }), nn.LazyBatchNorm1d(), nn.LazyLinear(3)):double()
    local copy, weight, x = model:clone(), model:parameters()[1], wick.randn({ 2, 6, 5 }, { dtype = "float64" })
    local y = model(x)
    assert.same({ { 2, 4, 3 }, { 4, 3, 2 }, "Linear" }, { y.shape, weight.shape, model[3].class_name })
    copy:load_state_dict(model:state_dict())
    close(y, copy(x))
  end)

  it("score clustered classes as the full distribution does", function()
    local softmax, x, target = nn.AdaptiveLogSoftmaxWithLoss(8, 7, { 2, 5 }, 2), wick.randn(4, 8), long({ 2, 7, 3, 6 })
    local all, output, loss = softmax:log_prob(x), softmax(x, target)
    close({ 1, 1, 1, 1 }, all:exp():sum(2))
    close({ -F.nll_loss(all, target, { reduction = "none" }), F.nll_loss(all, target) }, { output, loss })
    raises("IndexError", "8", softmax, x[1], long(8))
  end)

  it("drop out only in training", function()
    local dropout = nn.Dropout(1)
    assert.same({ { 0 }, { 1 } }, { dropout(wick.ones(1)):tolist(), dropout:eval()(wick.ones(1)):tolist() })
  end)

  it("pass a loss its settings", function()
    local scores, target = wick.tensor({ { -1, -2 }, { -3, -4 } }), long({ 2, 1 })
    close({ 20, 3 }, nn.NLLLoss({ weight = wick.tensor({ 1, 10 }), reduction = "none" })(scores, target))
    close(3, nn.NLLLoss({ ignore_index = 2 })(scores, target))
    local function gap(a, b)
      return (a - b):abs()
    end
    local triplet = nn.TripletMarginWithDistanceLoss({ distance_function = gap, swap = true })
    close(3 - 1 + 1, triplet(wick.tensor({ 0 }), wick.tensor({ 3 }), wick.tensor({ 4 })))
  end)
end)

describe("attention", function()
  before_each(function()
    wick.manual_seed(1)
  end)

  it("averages the values of the keys that it may see", function()
    local attention = nn.MultiheadAttention(2, 2, { bias = false })
    attention:load_state_dict({
      in_proj_weight = wick.cat({ wick.zeros(4, 2), wick.eye(2) }),
      ["out_proj.weight"] = wick.eye(2),
    })
    local x = wick.tensor({ { 1, 2 }, { 3, 4 }, { 8, 9 } })
    for _, need_weights in ipairs({ true, false }) do
      close({ { 1, 2 }, { 2, 3 }, { 4, 5 } }, (attention(x, x, x, { is_causal = true, need_weights = need_weights })))
    end
    local output, weights = attention(x, x, x, wick.tensor({ false, true, false }))
    close({ { 4.5, 5.5 }, { 0.5, 0, 0.5 } }, { output[1], weights[1] })
  end)

  it("gives the same with or without its weights, in either layout", function()
    local options = { kdim = 3, vdim = 5, add_bias_kv = true, add_zero_attn = true }
    local attention, mask = nn.MultiheadAttention(4, 2, options), wick.randn(4, 3, 6)
    local q, k, v = wick.randn(3, 2, 4), wick.randn(6, 2, 3), wick.randn(6, 2, 5)
    local output, weights = attention(q, k, v, { attn_mask = mask, average_attn_weights = false })
    assert.same({ 2, 2, 3, 8 }, weights.shape)
    attention.batch_first = true
    local turned = attention(q:transpose(1, 2), k:transpose(1, 2), v:transpose(1, 2), nil, false, mask)
    close(output, turned:transpose(1, 2))
  end)

  it("names the argument whose shape is wrong", function()
    local attention, x = nn.MultiheadAttention(4, 2), wick.ones(3, 2, 4)
    raises("ShapeError", { "{2, 3}", "'key_padding_mask'" }, attention, x, x, x, wick.ones(3, 2))
    raises("ShapeError", "'value'", attention, x, x, wick.ones(5, 2, 4))
    raises("ValueError", "'num_heads'", nn.MultiheadAttention, 4, 3)
  end)

  it("hides later targets from a transformer's earlier outputs", function()
    local model = nn.Transformer(4, 2, 1, 2, 8, 0, { activation = F.silu, norm_first = true })
    local source, target = wick.randn(5, 4), wick.randn(3, 4)
    local whole = model(source, target, { tgt_mask = nn.Transformer.generate_square_subsequent_mask(3) })
    close(whole:narrow(1, 1, 2), model(source, target:narrow(1, 1, 2), { tgt_is_causal = true }))
    assert.is_truthy(model:state_dict()["decoder.layers.1.multihead_attn.out_proj.bias"])
  end)
end)
