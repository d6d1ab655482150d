local support = require "spec.support"
local wick = require "wick"

local F = wick.nn.functional
local close, raises = support.close, support.raises

local row = wick.tensor({ { 3, 1, 4, 1, 5 } })
local image = wick.tensor({ { { 1, 9, 2 }, { 9, 3, 7 }, { 4, 8, 6 } } })

describe("max pooling", function()
  it("slides, pads, dilates and overhangs", function()
    close({ { 3, 4 } }, F.max_pool1d(row, 2))
    close({ { 3, 4, 5 } }, F.max_pool1d(row, 2, { ceil_mode = true }))
    close({ { -1, -1, -1 } }, F.max_pool1d(-row, 3, 2, 1))
    close({ { 4, 1, 5 } }, F.max_pool1d(row, 2, 1, { dilation = 2 }))
    close({ { { { 9 } } } }, F.max_pool3d(image:unsqueeze(1), { 1, 3, 3 }))
    assert.same({ { 3, 4 } }, F.max_pool1d(row:to("int8"), 2):tolist())
  end)

  it("pools long rows, as does averaging", function()
    local x = wick.arange(11 * 150):view(11, 150):float():sin()
    for stride = 1, 2 do
      local lowest, zeros = F.pad(x, { 1, 1 }, "constant", -math.huge), F.pad(x, { 1, 1 })
      close(lowest:unfold(2, 3, stride):amax(3), F.max_pool1d(x, 3, stride, 1))
      close(zeros:unfold(2, 3, stride):mean(3), F.avg_pool1d(x, 3, stride, 1))
    end
    F.adaptive_avg_pool1d(x:requires_grad_(), 2):sum():backward()
    close(wick.full({ 11, 150 }, 1 / 75), x.grad)
  end)

  it("gives the first maximum's flat position, which max_unpool takes", function()
    local values, positions = F.max_pool2d(image, 2, 1, { return_indices = true })
    close({ { { { 9, 9 }, { 9, 8 } } }, { { { 2, 2 }, { 4, 8 } } } }, { values, positions })
    close({ { { 0, 9, 0 }, { 9, 0, 0 }, { 0, 8, 0 } } }, F.max_unpool2d(values, positions, 2, 1))
    raises("IndexError", "start at 1", F.max_unpool2d, values, positions * 0, 2, 1)
  end)

  it("lets NaN win, with or without positions", function()
    local x = wick.tensor({ { 1, 0 / 0, 2 } })
    close({ { 0 / 0 } }, F.max_pool1d(x, 3))
    close({ { { 0 / 0 } }, { { 2 } } }, { F.max_pool1d(x, 3, { return_indices = true }) })
  end)

  it("sends the gradient to the maxima, even after the result is overwritten", function()
    local x = image:clone():requires_grad_()
    F.max_pool2d(x, 2, 1):relu_():sum():backward()
    close({ { { 0, 2, 0 }, { 1, 0, 0 }, { 0, 1, 0 } } }, x.grad)
  end)

  it("adapts its windows to a size", function()
    close({ { { 3, 4, 5 } }, { { 1, 3, 5 } } }, { F.adaptive_max_pool1d(row, 3, true) })
    close({ { { 9, 9, 7 } } }, F.adaptive_max_pool2d(image, { 1, false }))
  end)

  it("places fractional windows by a sample", function()
    local ramp = wick.arange(1, 9):float():view(1, 1, 8)
    local function pooled(sample)
      return F.fractional_max_pool2d(ramp, { 1, 2 }, { 1, 5 }, { _random_samples = wick.full({ 1, 1, 2 }, sample) })
    end
    close({ { { 2, 3, 5, 6, 8 } } }, pooled(0))
    close({ { { 2, 4, 5, 7, 8 } } }, pooled(0.5))
    assert.same({ 2, 3, 3, 3 }, F.fractional_max_pool3d(wick.ones(2, 6, 6, 6), 2, { output_ratio = 0.5 }).shape)
  end)
end)

describe("average pooling", function()
  it("counts the padding or not, and never the overhang", function()
    close({ { 4 / 3, 2, 2 } }, F.avg_pool1d(row, 3, 2, 1))
    close({ { 2, 2, 3 } }, F.avg_pool1d(row, 3, 2, 1, { count_include_pad = false }))
    close({ { 2, 2.5, 5 } }, F.avg_pool1d(row, 2, { ceil_mode = true }))
    close({ { { 11 } } }, F.avg_pool2d(image, 2, { divisor_override = 2 }))
  end)

  it("truncates integers exactly", function()
    assert.same({ { { -5 } } }, F.avg_pool2d(-image:long(), 3):tolist())
    assert.same({ { { 7 } } }, F.avg_pool2d(wick.full({ 1, 7, 7 }, 7):long(), 7):tolist())
  end)

  it("adapts, and spreads the gradient evenly", function()
    local x = row:clone():requires_grad_()
    local y = F.adaptive_avg_pool1d(x, 2)
    close({ { 8 / 3, 10 / 3 } }, y)
    y:sum():backward()
    close({ { 1 / 3, 1 / 3, 2 / 3, 1 / 3, 1 / 3 } }, x.grad)
    close({ { { 49 / 9 } } }, F.adaptive_avg_pool2d(image, 1))
  end)

  it("takes roots of sums of powers, with no gradient at zero", function()
    local x = wick.tensor({ { 3, 4, 0, 0 } }):requires_grad_()
    local y = F.lp_pool1d(x, 2, 2)
    y:sum():backward()
    close({ { { 5, 0 } }, { { 0.6, 0.8, 0, 0 } } }, { y, x.grad })
  end)
end)

describe("pooling", function()
  it("gives the same, packed, for sequences that have their channels last", function()
    local x = wick.arange(42):float():sin():view(2, 7, 3).mT
    for _, pool in ipairs({ F.max_pool1d, F.avg_pool1d, F.adaptive_avg_pool1d }) do
      close(pool(x:contiguous(), 2), pool(x, 2))
      assert.is_true(pool(x, 2):is_contiguous())
    end
  end)

  it("gives the same in channels-last order, and keeps it", function()
    local x = wick.arange(300):float():sin():view(2, 3, 10, 5)
    local last = x:contiguous({ memory_format = wick.channels_last })
    for _, pool in ipairs({ F.max_pool2d, F.avg_pool2d }) do
      for _, input in ipairs({ last, last:clone():requires_grad_() }) do
        close(pool(x, 3, 2, 1), pool(input, 3, 2, 1))
        assert.same({ 45, 1, 9, 3 }, pool(input, 3, 2, 1):stride())
      end
    end
  end)

  for _, device in ipairs({ "cpu", "meta" }) do
    it("says what is wrong on " .. device, function()
      local x = image:to(device)
      raises("ShapeError", "does not fit", F.max_pool2d, x, 4)
      raises("ShapeError", "depth, height, width", F.avg_pool3d, x, 1)
      raises("ValueError", "half", F.max_pool2d, x, 2, 2, 2)
      raises("ValueError", "'stride'", F.avg_pool2d, x, 2, 0)
      raises("ValueError", "'output_size'", F.adaptive_avg_pool2d, x, { 1, 2, 3 })
    end)
  end
end)
