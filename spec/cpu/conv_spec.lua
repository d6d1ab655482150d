-- Float32 has the cpu's own routines, and float64 the portable path, which is their reference here.
local wick = require "wick"

local F = wick.nn.functional

local function with_gradients(convolve, operands, dtype, options)
  local leaves = {}
  for i, operand in ipairs(operands) do
    leaves[i] = operand:to(dtype):detach():requires_grad_()
  end
  local y = convolve(leaves[1], leaves[2], leaves[3], options)
  y:backward(wick.randn(y.shape, { generator = wick.Generator() }):to(dtype))
  return { y, leaves[1].grad, leaves[2].grad, leaves[3].grad }
end

local function agrees(expected, actual)
  local excess = ((actual:double() - expected):abs():max() / expected:abs():max()):item()
  assert.is_true(excess < 1e-5, "the relative error is " .. excess)
end

local cases = {
  ["large Winograd tiles"] = { { 2, 17, 13, 22 }, { 70, 17, 3, 3 }, { padding = 1 } },
  ["rows of more tiles than a block"] = { { 1, 16, 5, 150 }, { 16, 16, 3, 3 }, { padding = 0 } },
  ["small Winograd tiles"] = { { 1, 32, 7, 7 }, { 128, 32, 3, 3 }, { padding = 1 } },
  ["a stem"] = { { 1, 3, 37, 41 }, { 24, 3, 7, 7 }, { stride = 2, padding = 3 } },
  ["many small images"] = { { 33, 2, 12, 12 }, { 9, 2, 5, 5 }, { padding = 4 } },
  ["long patches"] = { { 1, 80, 9, 9 }, { 128, 80, 3, 3 }, { stride = 2 } },
  ["one tap"] = { { 3, 20, 9, 8 }, { 33, 20, 1, 1 }, { stride = 1 } },
  ["one tap with a stride"] = { { 2, 20, 9, 8 }, { 8, 20, 1, 1 }, { stride = { 2, 3 } } },
  ["groups"] = {
    { 2, 15, 10, 11 },
    { 6, 5, 2, 3 },
    { groups = 3, stride = { 4, 2 }, dilation = { 2, 3 }, padding = 2 },
  },
  ["depthwise"] = { { 2, 70, 39, 37 }, { 70, 1, 3, 3 }, { groups = 70, padding = 1 } },
  ["depthwise with a stride"] = { { 1, 3, 11, 9 }, { 3, 1, 5, 5 }, { groups = 3, stride = 2, padding = 2 } },
  ["depthwise in several tiles"] = { { 1, 2, 40, 301 }, { 2, 1, 3, 4 }, { groups = 2, dilation = 2, padding = 5 } },
  ["one dimension"] = { { 2, 9, 300 }, { 10, 9, 4 }, { stride = 3, padding = 2 } },
  ["three dimensions"] = { { 2, 4, 5, 6, 9 }, { 8, 4, 2, 3, 3 }, { stride = { 2, 1, 1 }, padding = 1 } },
}

describe("the cpu's convolution", function()
  for name, case in pairs(cases) do
    it("agrees with the portable one on " .. name, function()
      wick.manual_seed(1)
      local convolve = F["conv" .. (#case[1] - 2) .. "d"]
      local x, w, bias = wick.randn(case[1]), wick.randn(case[2]), wick.randn(case[2][1], 2):select(2, 1)
      local expected = with_gradients(convolve, { x, w, bias }, "float64", case[3])
      local channels_last =
        { x:movedim(2, -1):contiguous():movedim(-1, 2), w:movedim(2, -1):contiguous():movedim(-1, 2) }
      for _, operands in ipairs({ { x, w, bias }, { channels_last[1], channels_last[2], bias } }) do
        for i, actual in ipairs(with_gradients(convolve, operands, "float32", case[3])) do
          agrees(expected[i], actual)
        end
      end
    end)

    it("rounds only once in bfloat16 on " .. name, function()
      wick.manual_seed(1)
      local convolve = F["conv" .. (#case[1] - 2) .. "d"]
      local x, w, bias =
        wick.randn(case[1]):bfloat16(), wick.randn(case[2]):bfloat16(), wick.randn(case[2][1]):bfloat16()
      local expected = convolve(x:float(), w:float(), bias:float(), case[3])
      for _, input in ipairs({ x, x:movedim(2, -1):contiguous():movedim(-1, 2), x }) do
        assert.is_true(convolve(input, w, bias, case[3]):float():allclose(expected, 2 ^ -8, 1e-2))
      end
    end)
  end

  it("keeps an infinity or a NaN to the outputs that it reaches", function()
    local x, w = wick.ones(1, 16, 20, 20), wick.ones(16, 16, 3, 3)
    x[{ 1, 2, 6, 7 }], x[{ 1, 9, 15, 12 }] = math.huge, 0 / 0
    local y = F.conv2d(x, w)
    assert.same({ 16 * 9, 16 * 9 }, { y:isposinf():sum():item(), y:isnan():sum():item() })
    assert.equal(16 * (18 * 18 - 2 * 9), y:eq(16 * 9):sum():item())
  end)

  it("sees a write to weights that it has packed", function()
    local x, w = wick.ones(1, 2, 3, 3), wick.ones(1, 2, 3, 3)
    for _ = 1, 3 do
      assert.equal(18, F.conv2d(x, w):item())
    end
    w:select(2, 1):zero_()
    assert.equal(9, F.conv2d(x, w):item())
  end)

  it("gives the same on any number of threads", function()
    local x, w, threads = wick.randn(3, 32, 20, 20), wick.randn(128, 32, 3, 3), wick.get_num_threads()
    local results = {}
    for i, count in ipairs({ 1, 2, 64 }) do
      wick.set_num_threads(count)
      results[i] = F.conv2d(x, w)
    end
    wick.set_num_threads(threads)
    assert.is_true(results[1]:equal(results[2]) and results[1]:equal(results[3]))
  end)
end)
