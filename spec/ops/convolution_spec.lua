local support = require "spec.support"
local wick = require "wick"

local F = wick.nn.functional
local close, raises = support.close, support.raises

local function row(values, options)
  return wick.tensor({ { values } }, options)
end

local function doubles(...)
  return wick.randn({ ... }, { dtype = "float64" })
end

describe("convolution", function()
  for _, dtype in ipairs({ "float32", "float64", "float16", "int64" }) do
    it("slides, strides, pads and dilates in " .. dtype, function()
      local options = { dtype = dtype }
      local x, w = row({ 1, 2, 3, 4, 5 }, options), row({ 10, 1 }, options)
      close({ { { 112, 123, 134, 145 } } }, F.conv1d(x, w, wick.tensor({ 100 }, options)))
      close({ { { 1, 23, 45 } } }, F.conv1d(x, w, { stride = 2, padding = 1 }))
      close({ { { 14, 25 } } }, F.conv1d(x, w, { dilation = 3 }))
      close({ { 12, 23, 34, 45, 50 } }, F.conv1d(x[1], w, { padding = "same" }))
      close({ { { 1, 20, 2, 0 } } }, F.conv_transpose1d(row({ 1, 2, 0 }, options), w, { stride = 2, padding = 1 }))
    end)
  end

  it("keeps groups apart", function()
    local x, w = wick.tensor({ { 1 }, { 2 }, { 3 }, { 4 } }), wick.tensor({ { { 1 }, { 10 } }, { { 100 }, { 1000 } } })
    close({ { 21 }, { 4300 } }, F.conv1d(x, w, { groups = 2 }))
  end)

  it("sums a box in two and three dimensions", function()
    local sums = F.conv2d(wick.arange(1, 7):float():view(1, 2, 3), wick.ones(1, 1, 2, 2), { padding = { 0, 1 } })
    close({ { { 5, 12, 16, 9 } } }, sums)
    close({ { { { 28 } } } }, F.conv3d(wick.arange(8):float():view(1, 2, 2, 2), wick.ones(1, 1, 2, 2, 2)))
  end)

  it("multiplies complex numbers without conjugating", function()
    local x, w = wick.complex(row({ 1, 0 }), row({ 2, 1 })), wick.complex(row({ 3, 0 }), row({ 4, 1 }))
    close({ { { { -6, 10 } } } }, F.conv1d(x, w))
  end)

  it("is the adjoint of its transpose", function()
    wick.manual_seed(1)
    local x, w, y = doubles(2, 4, 8, 7), doubles(6, 2, 3, 2), doubles(2, 6, 4, 2)
    local options = { stride = { 2, 3 }, padding = { 1, 0 }, dilation = { 1, 2 }, groups = 2 }
    local forward = (F.conv2d(x, w, options) * y):sum()
    options.output_padding = 1
    close(forward, (F.conv_transpose2d(y, w, options) * x):sum(), 1e-12)
  end)

  it("has gradients that have gradients", function()
    local x, w = row({ 1, 2, 3 }):requires_grad_(), row({ 10, 1 }):requires_grad_()
    local bias = wick.zeros(1):requires_grad_()
    local grads = wick.autograd.grad(F.conv1d(x, w, bias):sum(), { x, w, bias }, { create_graph = true })
    close({ { { { 10, 11, 1 } } }, { { { 3, 5 } } }, { 2 } }, grads)
    local loss = grads[1]:square():sum() + grads[2]:square():sum()
    loss:backward()
    close({ { { { 6, 16, 10 } } }, { { { 42, 24 } } } }, { x.grad, w.grad })
  end)

  it("keeps channels last, and an empty batch empty", function()
    local x = wick.ones(2, 3, 4, 4):contiguous({ memory_format = wick.channels_last })
    assert.same({ 45, 1, 15, 5 }, F.conv2d(x, wick.ones(5, 3, 2, 2)):stride())
    assert.same({ 0, 5, 3, 3 }, F.conv2d(wick.ones(0, 3, 4, 4), wick.ones(5, 3, 2, 2)).shape)
  end)

  it("stores no padding that a huge stride skips", function()
    local far = { stride = 2 ^ 30, padding = 2 ^ 30 }
    close({ { { 0, 0, 0 }, { 0, 6, 0 }, { 0, 0, 0 } } }, F.conv2d(wick.full({ 1, 1, 1 }, 2), row({ { 3 } }), far))
  end)

  for _, device in ipairs({ "cpu", "meta" }) do
    it("says what is wrong on " .. device, function()
      local x, w = wick.ones(1, 8, 8, 3, { device = device }), wick.ones(4, 3, 3, 3, { device = device })
      raises("ShapeError", { "Expected 3 channels", "movedim" }, F.conv2d, x, w)
      x = x:movedim(-1, 2)
      raises("ShapeError", "does not fit", F.conv2d, x, w, { dilation = 4 })
      raises("ValueError", "'stride'", F.conv2d, x, w, { stride = 0 })
      raises("ValueError", "'groups'", F.conv2d, x, w, { groups = 0 })
      raises("ValueError", "stride of 1", F.conv2d, x, w, { stride = 2, padding = "same" })
      raises("TypeError", "Double", F.conv2d, x:double(), w)
      raises("ValueError", "'output_padding'", F.conv_transpose2d, x, w:transpose(1, 2), { output_padding = 1 })
    end)
  end
end)

describe("unfold and fold", function()
  local image = wick.arange(1, 7):float():view(1, 2, 3)

  it("lay patches out as columns", function()
    close({ { 1, 2 }, { 2, 3 }, { 4, 5 }, { 5, 6 } }, F.unfold(image, 2))
    close({ { 0, 0, 0, 0, 5, 0 } }, F.unfold(image, 1, { padding = 1, stride = 2 }))
  end)

  it("sum where patches overlap", function()
    close({ { { 1, 4, 3 }, { 4, 10, 6 } } }, F.fold(F.unfold(image, 2), { 2, 3 }, 2))
    raises("ShapeError", "places", F.fold, wick.ones(4, 3), { 2, 3 }, 2)
  end)
end)
