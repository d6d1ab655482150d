local writer = require "spec.programs.writer"

local words = writer.words

local recipes = {}

local function F(name, ...)
  return writer.call("nn.functional." .. name, ...)
end

local function each_axis(axes, make)
  local list = {}
  for axis = 1, axes do
    list[axis] = make(axis)
  end
  return list
end

local function joined(first, second, rest)
  local sizes = writer.with(rest)
  table.insert(sizes, 1, second)
  table.insert(sizes, 1, first)
  return sizes
end

-- Half are the plain 1 and 3 wide windows, which have kernels of their own.
local function window(p, axes)
  local plain = p:maybe(p:pick({ 1, 3, 3 }))
  local w = {}
  for name, most in ("taps5 stride3 dilation2"):gmatch("(%a+)(%d)") do
    w[name] = each_axis(axes, function()
      return plain and (name == "taps" and plain or 1) or p:integer(1, tonumber(most) - (axes == 3 and 1 or 0))
    end)
  end
  w.padding = each_axis(axes, function(axis)
    return plain and math.floor(plain / 2) or p:integer(0, math.floor(w.taps[axis] / 2))
  end)
  return w
end

-- PyTorch's max pool writes out of bounds for a window that steps over the whole input, so none can.
local function image(p, batch, channels, w)
  local space = p:shape(#w.taps, math.max(1, p.budget / 4 / batch / channels))
  for axis, size in ipairs(space) do
    space[axis] = math.max(size, w.dilation[axis], (w.taps[axis] - 1) * w.dilation[axis] + 1 - 2 * w.padding[axis])
  end
  return joined(batch, channels, space)
end

local function convolution(p, transposed)
  local axes, dtype, groups = p:pick({ 1, 2, 2, 2, 2, 3 }), p:floating(), p:pick({ 1, 1, 1, 1, 2, 3, 16, 19 })
  local most = groups > 3 and 2 or math.min(p.budget / 4, axes == 3 and 20 or 80) / groups
  local inputs, outputs, w = p:integer(1, math.max(most, 1)), p:integer(1, math.max(most, 1)), window(p, axes)
  if groups == 1 and most >= 64 and p:chance(2) then
    inputs, outputs = 16 * p:integer(1, 4), 16 * p:integer(1, 4)
  end
  local sizes = image(p, p:integer(1, 3), math.max(inputs, outputs) * groups, w)
  local x = p:tensor(writer.with(sizes, 2, inputs * groups), dtype)
  local filter = transposed and joined(inputs * groups, outputs, w.taps) or joined(outputs * groups, inputs, w.taps)
  local weight, bias = p:tensor(filter, dtype), p:maybe(p:tensor({ outputs * groups }, dtype))
  local options = { stride = w.stride, padding = w.padding, dilation = w.dilation, groups = groups }
  for _ = 1, p:pick({ 1, 1, 3 }) do
    p:keep(p:activate(F(("conv%s%dd"):format(transposed and "_transpose" or "", axes), x, weight, bias, options)))
  end
end

function recipes.convolution(p)
  convolution(p, false)
end

function recipes.transposed_convolution(p)
  convolution(p, true)
end

function recipes.pool(p)
  local axes, name = p:pick({ 1, 2, 2, 3 }), p:pick(words "max max avg adaptive_avg adaptive_max")
  local w = window(p, axes)
  local sizes = image(p, p:integer(1, 3), p:integer(1, math.min(p.budget, 40)), w)
  local x, path = p:tensor(sizes, p:floating(), p:any_kind()), ("%s_pool%dd"):format(name, axes)
  if name == "max" then return p:keep(F(path, x, w.taps, w.stride, w.padding, w.dilation, p:chance(2))) end
  if name == "avg" then return p:keep(F(path, x, w.taps, w.stride, w.padding, p:chance(2), p:chance(2))) end
  local output = each_axis(axes, function(axis)
    return p:integer(1, sizes[axis + 2])
  end)
  p:keep(F(path, x, output))
end

function recipes.patches(p)
  local w = window(p, 2)
  local sizes = image(p, p:integer(1, 2), p:integer(1, 8), w)
  local patches = p:let(F("unfold", p:tensor(sizes, p:floating()), w.taps, w.dilation, w.padding, w.stride))
  p:keep(patches, F("fold", patches, { sizes[3], sizes[4] }, w.taps, w.dilation, w.padding, w.stride))
end

function recipes.sample(p)
  local sizes = p:shape(4, p.budget / 2)
  local x, grid = p:tensor(sizes, "float64"), p:tensor({ sizes[1], sizes[4], p:integer(1, sizes[3]), 2 }, "float64")
  p:keep(
    F("grid_sample", x, grid, p:pick(words "bilinear bicubic"), p:pick(words "zeros border reflection"), p:chance(2))
  )
end

function recipes.resize(p)
  local sizes, mode = p:shape(4, p.budget / 2), p:pick(words "nearest nearest-exact bilinear bicubic area")
  local options = { size = { p:integer(1, 2 * sizes[3]), p:integer(1, 2 * sizes[4]) }, mode = mode }
  if mode:find("^bi") then
    options.align_corners, options.antialias = p:chance(2), p:chance(4)
  end
  -- In float64, PyTorch's own kernels disagree about the nearest of two.
  p:keep(F("interpolate", p:tensor(sizes, mode:find("^nearest") and "float32" or p:floating()), options))
end

-- Over very few elements, the result hangs on rounding.
function recipes.normalize(p)
  local sizes, dtype, name = p:shape(p:integer(3, 4)), p:floating(), p:pick(words "layer rms batch group instance")
  local groups, last = p:integer(1, 3), math.max(sizes[#sizes], 5)
  sizes[#sizes], sizes[2] = last, math.ceil(sizes[2] / groups) * groups
  local width = { (name == "layer" or name == "rms") and last or sizes[2] }
  local x, weight, bias = p:tensor(sizes, dtype), p:tensor(width, dtype), p:tensor(width, dtype)
  if name == "layer" then return p:keep(F("layer_norm", x, width, p:maybe(weight), p:maybe(bias))) end
  if name == "rms" then return p:keep(F("rms_norm", x, width, p:maybe(weight), 1e-5)) end
  if name == "group" then return p:keep(F("group_norm", x, groups, weight, bias)) end
  local mean, variance = p:tensor(width, dtype, "normal", "written"), p:tensor(width, dtype, "unit", "written")
  p:keep(F(name .. "_norm", x, mean, variance, p:maybe(weight), p:maybe(bias), p:chance(2)))
end

function recipes.loss(p)
  local name = p:pick(words "mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits kl_div")
  local sizes, dtype = p:shape(p:integer(1, 3)), p:floating()
  p:keep(F(name, p:tensor(sizes, dtype), p:tensor(sizes, dtype, "unit"), { reduction = p:pick(words "none mean sum") }))
end

function recipes.class_loss(p)
  local sizes, dtype, name =
    p:shape(p:integer(2, 3)), p:floating(), p:pick(words "cross_entropy cross_entropy nll_loss")
  local scores, classes = p:tensor(sizes, dtype), table.remove(sizes, 2)
  p:keep(F(name, scores, p:index(sizes, classes), {
    weight = p:maybe(p:tensor({ classes }, dtype, "unit", "constant")),
    ignore_index = p:maybe(writer.at(p:integer(1, classes))),
    reduction = p:pick(words "none mean sum"),
    label_smoothing = name == "cross_entropy" and p:maybe(0.25) or nil,
  }))
end

function recipes.recurrent(p)
  local name, dtype = p:pick(words "lstm gru rnn_tanh"), p:pick({ "float32", "float32", "float64" })
  local most = math.min(p.budget ^ 0.5, 70)
  local steps, batch, inputs, width = p:integer(1, 6), p:integer(1, most), p:integer(1, most), p:integer(1, most)
  local rows, directions, weights = width * ({ lstm = 4, gru = 3, rnn_tanh = 1 })[name], p:integer(1, 2), {}
  for _ = 1, directions do
    for _, sizes in ipairs({ { rows, inputs }, { rows, width }, { rows }, { rows } }) do
      weights[#weights + 1] = writer.call("div", p:tensor(sizes, dtype), 8)
    end
  end
  local x, state = p:tensor({ steps, batch, inputs }, dtype), p:tensor({ directions, batch, width }, dtype)
  if name == "lstm" then state = { state, p:tensor({ directions, batch, width }, dtype) } end
  p:keep(writer.call(name, x, state, weights, true, 1, 0, true, directions == 2, false))
end

return recipes
