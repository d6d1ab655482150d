---Convolution, pooling, normalisation, attention, resizing and recurrent networks.
local errors = require "wick.errors"
local known = require "wick.onnx.known"
local operator = require "wick.onnx.operator"
local positions = require "wick.onnx.positions"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack
local F, define, allowing = wick.nn.functional, operator.define, operator.allowing

local function spatial(family, x)
  if x.ndim < 3 or x.ndim > 5 then
    errors.raise("ShapeError", ("Expected 3 to 5 dimensions but got %d"):format(x.ndim))
  end
  return F[("%s%dd"):format(family, x.ndim - 2)]
end

---A sliding window's settings, with `before` and `after` for its padding, and that as F.pad takes it in `widths`.
local function window_of(node, x, kernel)
  local window = { stride = {}, dilation = {}, before = {}, after = {}, none = {}, widths = {}, is_even = true }
  for i, taps in ipairs(kernel) do
    local stride, dilation = node.strides and node.strides[i] or 1, node.dilations and node.dilations[i] or 1
    local before, after = node.pads and node.pads[i] or 0, node.pads and node.pads[#kernel + i] or 0
    if node.auto_pad == "SAME_UPPER" or node.auto_pad == "SAME_LOWER" then
      local size = x:size(i + 2)
      local total = math.max((math.ceil(size / stride) - 1) * stride + (taps - 1) * dilation + 1 - size, 0)
      before = node.auto_pad == "SAME_UPPER" and math.floor(total / 2) or math.ceil(total / 2)
      after = total - before
    end
    window.stride[i], window.dilation[i], window.before[i], window.after[i] = stride, dilation, before, after
    window.widths[2 * (#kernel - i) + 1], window.widths[2 * (#kernel - i) + 2] = before, after
    window.none[i], window.is_even = 0, window.is_even and before == after
    window.is_wide = window.is_wide or before > taps / 2
  end
  return window
end

define("Conv", "tensor tensor tensor?", function(node, x, weight, bias)
  local window = window_of(node, x, { unpack(weight.shape, 3) })
  local padded, padding = window.is_even and x or F.pad(x, window.widths), window.is_even and window.before or 0
  return spatial("conv", x)(padded, weight, bias, window.stride, padding, window.dilation, node.group or 1)
end, {
  role = function(_, input)
    return input == 2 and "rows"
  end,
})

define("ConvTranspose", "tensor tensor tensor?", function(node, x, weight, bias)
  local window = window_of(node, x, { unpack(weight.shape, 3) })
  local padding, extra = window.is_even and window.before or 0, node.output_padding or 0
  local y =
    spatial("conv_transpose", x)(x, weight, bias, window.stride, padding, extra, node.group or 1, window.dilation)
  for i = 1, window.is_even and 0 or x.ndim - 2 do
    y = y:narrow(i + 2, window.before[i] + 1, y:size(i + 2) - window.before[i] - window.after[i])
  end
  return y
end, {
  refuses = function(node)
    return node.output_shape and "output_shape" or allowing({ auto_pad = "NOTSET VALID" })(node)
  end,
})

---With padding done apart, ceil_mode could start a last window inside it, which ONNX leaves out.
local function without_late_windows(y, x, window)
  for i, stride in ipairs(window.stride) do
    y = y:narrow(i + 2, 1, math.min(y:size(i + 2), math.ceil((x:size(i + 2) + window.before[i]) / stride)))
  end
  return y
end

define("MaxPool", "tensor", function(node, x)
  local window = window_of(node, x, node.kernel_shape)
  local function pool(input, padding)
    return spatial("max_pool", x)(
      input,
      node.kernel_shape,
      window.stride,
      padding,
      window.dilation,
      node.ceil_mode == 1
    )
  end
  if window.is_even and not window.is_wide then return pool(x, window.before) end
  return without_late_windows(pool(F.pad(x, window.widths, "constant", -math.huge), window.none), x, window)
end)

define("AveragePool", "tensor", function(node, x)
  local window, counts_padding = window_of(node, x, node.kernel_shape), node.count_include_pad == 1
  local function pool(input, padding)
    return spatial("avg_pool", x)(input, node.kernel_shape, window.stride, padding, node.ceil_mode == 1, counts_padding)
  end
  if window.is_even and not window.is_wide then return pool(x, window.before) end
  local function pool_padded(input)
    return without_late_windows(pool(F.pad(input, window.widths), window.none), x, window)
  end
  return counts_padding and pool_padded(x) or pool_padded(x) / pool_padded(x:new_ones({ 1, 1, unpack(x.shape, 3) }))
end, {
  refuses = function(node)
    return node.dilations and positions.product(node.dilations) ~= 1 and "dilations"
  end,
})

for name, family in pairs({ GlobalAveragePool = "adaptive_avg_pool", GlobalMaxPool = "adaptive_max_pool" }) do
  define(name, "tensor", function(_, x)
    return (spatial(family, x)(x, 1))
  end)
end

define("BatchNormalization", "tensor tensor tensor tensor tensor", function(node, x, weight, bias, mean, variance)
  return F.batch_norm(x, mean:detach(), variance:detach(), weight, bias, false, 0, node.epsilon or 1e-5)
end, { refuses = allowing({ training_mode = "0" }), first_statistic = 4 })

define("InstanceNormalization", "tensor tensor tensor", function(node, x, weight, bias)
  return F.group_norm(x, x:size(2), weight, bias, node.epsilon or 1e-5)
end)

define("LayerNormalization", "tensor tensor tensor?", function(node, x, weight, bias)
  local shape = { unpack(x.shape, positions.dim(node.axis or -1, x.ndim)) }
  return F.layer_norm(x, shape, weight:expand(shape), bias and bias:expand(shape), node.epsilon or 1e-5)
end)

define("GroupNormalization", "tensor tensor tensor", function(node, x, weight, bias)
  return F.group_norm(x, node.num_groups, weight, bias, node.epsilon or 1e-5)
end, {
  refuses = function(node)
    return node.opset < 21 and "before opset 21"
  end,
})

define("RMSNormalization", "tensor tensor", function(node, x, weight)
  local shape = { unpack(x.shape, positions.dim(node.axis or -1, x.ndim)) }
  return F.rms_norm(x, shape, weight:expand(shape), node.epsilon or 1e-5)
end)

define("Attention", "tensor tensor tensor tensor? any? any? any?", function(node, query, key, value, mask)
  local function heads(x, count)
    return x.ndim == 3 and x:unflatten(3, { count, -1 }):transpose(2, 3) or x
  end
  local options = { attn_mask = mask, is_causal = node.is_causal == 1, scale = node.scale, enable_gqa = true }
  key, value = heads(key, node.kv_num_heads), heads(value, node.kv_num_heads)
  local y = F.scaled_dot_product_attention(heads(query, node.q_num_heads), key, value, options)
  return query.ndim == 3 and y:transpose(2, 3):flatten(3) or y
end, {
  refuses = function(node, has_input)
    return (has_input[5] or has_input[6] or has_input[7]) and "a cache"
      or has_input[4] and node.is_causal == 1 and "a mask with is_causal"
      or (node.softcap or 0) ~= 0 and "softcap"
      or allowing({ left_window_size = "-1", right_window_size = "-1" })(node)
  end,
})

define("LpNormalization", "tensor", function(node, x)
  return F.normalize(x, node.p or 2, positions.dim(node.axis or -1, x.ndim))
end)

define("Dropout", "tensor any? numbers?", function(_, x, _, training)
  if training and training[1] ~= 0 then
    errors.raise("NotImplementedError", "The model was exported in training mode", "export it after model.eval()")
  end
  return x
end)

---Where an output's position falls in the input, from the position, the scale and both sizes.
-- stylua: ignore
local COORDINATES = {
  asymmetric = function(i, scale) return i / scale end,
  half_pixel = function(i, scale) return (i + 0.5) / scale - 0.5 end,
  pytorch_half_pixel = function(i, scale, _, new) return new > 1 and (i + 0.5) / scale - 0.5 or i * 0 end,
  align_corners = function(i, _, old, new) return i * (old - 1) / math.max(new - 1, 1) end,
}
-- stylua: ignore
local ROUNDINGS = {
  floor = wick.floor, ceil = wick.ceil,
  round_prefer_floor = function(at) return (at - 0.5):ceil() end,
  round_prefer_ceil = function(at) return (at + 0.5):floor() end,
}

local function resize_along(node, x, dim, new, scale)
  local old, is_early = x:size(dim), node.opset < 11
  local locate = COORDINATES[is_early and "asymmetric" or node.coordinate_transformation_mode or "half_pixel"]
  local at = locate(wick.arange(new, { dtype = wick.float32, device = x.device }), scale, old, new):clamp(0, old - 1)
  local function pick(rounding)
    return x:index_select(dim, ROUNDINGS[rounding](at):long() + 1)
  end
  if node.mode ~= "linear" then
    return pick(is_early and (scale < 1 and "ceil" or "floor") or node.nearest_mode or "round_prefer_floor")
  end
  local shape = { new }
  for i = 2, x.ndim - dim + 1 do
    shape[i] = 1
  end
  return pick("floor"):lerp(pick("ceil"), at:frac():to(x.dtype):view(shape))
end

local function resize(node, x, region, scales, sizes)
  scales = node.opset < 11 and region or scales
  for i, wanted in ipairs(sizes or scales) do
    local dim = positions.dim(node.axes and node.axes[i] or i - 1, x.ndim)
    local old = x:size(dim)
    local new, scale = sizes and wanted or math.floor(known.as_float32(old * wanted)), sizes and wanted / old or wanted
    if scale ~= 1 then x = resize_along(node, x, dim, new, scale) end
  end
  return x
end

for _, name in ipairs({ "Resize", "Upsample" }) do
  define(name, "tensor numbers? numbers? numbers?", resize, {
    refuses = allowing({
      mode = "nearest linear",
      coordinate_transformation_mode = "asymmetric half_pixel pytorch_half_pixel align_corners",
      antialias = "0",
      keep_aspect_ratio_policy = "stretch",
    }),
  })
end

---`gates` gives ONNX's place for each of PyTorch's gates.
local NETWORKS = {
  LSTM = { gates = { 1, 3, 4, 2 }, operators = { SigmoidTanhTanh = "lstm" }, usual = "lstm" },
  GRU = { gates = { 2, 1, 3 }, operators = { SigmoidTanh = "gru" }, usual = "gru" },
  RNN = { gates = { 1 }, operators = { Tanh = "rnn_tanh", Relu = "rnn_relu" }, usual = "rnn_tanh" },
}

local function operator_of(network, node)
  if not node.activations then return network.usual end
  for activations, name in pairs(network.operators) do
    if table.concat(node.activations) == activations:rep(node.direction == "bidirectional" and 2 or 1) then
      return name
    end
  end
end

local function network_weights(gates, input_weights, hidden_weights, biases)
  local weights = {}
  for direction = 1, #input_weights do
    local each =
      { input_weights[direction], hidden_weights[direction], unpack(biases and biases[direction]:chunk(2) or {}) }
    for _, stacked in ipairs(each) do
      local parts, ordered = stacked:chunk(#gates), {}
      for i, place in ipairs(gates) do
        ordered[i] = parts[place]
      end
      weights[#weights + 1] = wick.cat(ordered)
    end
  end
  return weights
end

for name, network in pairs(NETWORKS) do
  local function run(node, x, input_weights, hidden_weights, biases, _, h, c)
    local is_reversed, state = node.direction == "reverse", h
    if name == "LSTM" and (h or c) then state = { h or wick.zeros_like(c), c or wick.zeros_like(h) } end
    local weights = network_weights(network.gates, input_weights, hidden_weights, biases)
    local run_network, y = wick[operator_of(network, node)], is_reversed and x:flip({ 1 }) or x
    y, h, c = run_network(y, state, weights, biases ~= nil, 1, 0, false, node.direction == "bidirectional", false)
    y = y:unflatten(3, { #input_weights, -1 }):transpose(2, 3)
    return is_reversed and y:flip({ 1 }) or y, h, c
  end

  local function refuses(node, has_input)
    return has_input[5] and "sequence_lens"
      or has_input[8] and "peepholes"
      or node.clip and "clip"
      or not operator_of(network, node) and "other activations"
      or name == "GRU" and node.linear_before_reset ~= 1 and "linear_before_reset = 0"
      or allowing({ layout = "0", input_forget = "0" })(node)
  end

  local inputs = "tensor tensor tensor tensor? any? tensor? tensor? any?"
  define(name, inputs, run, { refuses = refuses, max_outputs = name == "LSTM" and 3 or 2 })
end
