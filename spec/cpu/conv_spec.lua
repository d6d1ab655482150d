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

---`least_scale` is for results so few that all of them may be small beside their terms.
local function agrees(expected, actual, least_scale)
  local excess = ((actual:double() - expected):abs():max() / expected:abs():max():clamp_min(least_scale or 0)):item()
  assert.is_true(excess < 1e-5, "the relative error is " .. excess)
end

local cases = {
  ["large Winograd tiles"] = { { 2, 17, 13, 22 }, { 70, 17, 3, 3 }, { padding = 1 } },
  ["rows of more tiles than a block"] = { { 1, 32, 6, 150 }, { 32, 32, 3, 3 }, { padding = 0 } },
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
  ["few filters over many channels"] = { { 2, 70, 30, 41 }, { 3, 70, 3, 3 }, { padding = 1 } },
  ["planes side by side"] = { { 1, 200, 9, 400 }, { 2, 200, 3, 2 }, { stride = { 1, 2 }, padding = { 2, 3 } } },
  ["more filters than are summed together"] = { { 2, 1, 10, 21 }, { 53, 1, 2, 2 }, { stride = 1 } },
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

  it("agrees with the portable one on random problems, whichever method each takes", function()
    local function pick(list)
      return list[math.random(#list)]
    end
    for _ = 1, 150 do
      local axes, groups, transposes = math.random(3), pick({ 1, 1, 3 }), math.random(4) == 1
      local depth, width = pick({ 1, 1, 2, 3, 9, 20 }), pick({ 1, 1, 3, 5, 8, 18 })
      local x = { math.random(3), groups * depth }
      local w = transposes and { groups * depth, width } or { groups * width, depth }
      local options = { groups = groups, stride = {}, padding = {}, dilation = {} }
      for a = 1, axes do
        w[a + 2], options.stride[a], options.dilation[a] = math.random(4), pick({ 1, 1, 2, 3 }), pick({ 1, 1, 2 })
        options.padding[a] = math.random(0, w[a + 2] - 1)
        x[a + 2] = w[a + 2] * options.dilation[a] + math.random(a < axes and 5 or pick({ 8, 40, 150 }))
      end
      local convolve = F[(transposes and "conv_transpose" or "conv") .. axes .. "d"]
      local operands = { wick.randn(x), wick.randn(w), wick.randn(groups * width) }
      if math.random(4) == 1 then operands[1] = operands[1]:movedim(2, -1):contiguous():movedim(-1, 2) end
      local expected = with_gradients(convolve, operands, "float64", options)
      for i, actual in ipairs(with_gradients(convolve, operands, "float32", options)) do
        agrees(expected[i], actual, 10)
      end
    end
  end)

  it("adds and activates along the pixels too, once compiled", function()
    for _, shape in ipairs({ { 2, 2, 1, 90 }, { 2, 2, 20, 30 } }) do
      local x, w, bias = wick.randn(shape), wick.randn(2, 2, 1, 3), wick.randn(2)
      for _, adds in ipairs({ false, true }) do
        local function layer(input)
          local y = F.conv2d(input, w:to(input.dtype), bias:to(input.dtype), { padding = { 0, 1 } })
          return (adds and y + input or y):relu()
        end
        agrees(layer(x:double()), wick.compile(layer)(x))
      end
    end
  end)

  it("keeps an infinity or a NaN to the outputs that it reaches", function()
    local x, w = wick.ones(1, 64, 20, 20), wick.ones(64, 64, 3, 3)
    x[{ 1, 2, 6, 7 }], x[{ 1, 9, 15, 12 }] = math.huge, 0 / 0
    local y = F.conv2d(x, w)
    assert.same({ 64 * 9, 64 * 9 }, { y:isposinf():sum():item(), y:isnan():sum():item() })
    assert.equal(64 * (18 * 18 - 2 * 9), y:eq(64 * 9):sum():item())
  end)

  it("sees a write to weights that it has packed", function()
    local x, w = wick.ones(1, 16, 3, 3), wick.ones(16, 16, 3, 3)
    for _ = 1, 3 do
      assert.equal(16 * 9, F.conv2d(x, w):max():item())
    end
    w:select(2, 1):zero_()
    assert.equal(15 * 9, F.conv2d(x, w):max():item())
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
