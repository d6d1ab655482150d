local support = require "spec.support"
local wick = require "wick"
local close, raises = support.close, support.raises
local NAN = 0 / 0

describe("extremes", function()
  for _, dtype in ipairs({ "float32", "float64", "int64", "uint8", "bfloat16" }) do
    it("finds the first of equal peaks of " .. dtype .. " in rows and columns of any length", function()
      for _, size in ipairs({ { 2, 5 }, { 9, 5 }, { 9, 70 }, { 700, 33 }, { 3, 2500 }, { 1, 200000 } }) do
        local m, n = size[1], size[2]
        local at = wick.arange(m) * 7919 % (n - 2) + 2
        local x = wick.full({ m, n }, 5, { dtype = dtype }):scatter_(2, at:view(m, 1), 9)
        x:select(2, n):fill_(9)
        local values, positions = x:max(2)
        assert.is_true(values:eq(9):all():item() and positions:equal(at))
        assert.is_true(x.T:contiguous():argmax(1):equal(at))
        assert.is_true((10 - x).T:argmin(1):equal(at))
        assert.same({ 9, 5 }, { x:amax():item(), x:amin():item() })
      end
    end)
  end

  it("lets the first NaN win", function()
    for _, at in ipairs({ 1, 17, 1025, 199999 }) do
      local x = wick.arange(200000, { dtype = "float32" })
      x[at], x[-1] = NAN, NAN
      close({ NAN, NAN, at, at }, { x:max(), x:min(), x:argmax(), x:argmin() })
    end
  end)

  it("takes a dimension, several, or another tensor", function()
    local x = wick.tensor({ { 1, 8 }, { 4, 2 } })
    close({ { { 1 }, { 2 } }, { { 1 }, { 2 } } }, { x:min(2, true) })
    close({ { 1, 2 }, { 4, 8 } }, { x:aminmax({ dim = 1 }) })
    close({ { 1, 8 }, { 8, 2 } }, x:max(x.T))
    close({ { 2 } }, x:argmax({ keepdim = true }))
  end)

  it("shares the gradient among ties, unless a position is returned", function()
    local x = wick.tensor({ 3, 1, 3 }, { requires_grad = true })
    x:max():backward()
    close({ 0.5, 0, 0.5 }, x.grad)
    x:max(1):backward()
    close({ 1.5, 0, 0.5 }, x.grad)
  end)

  for _, device in ipairs({ "cpu", "meta" }) do
    it("has no extreme of nothing on " .. device, function()
      local x = wick.zeros(0, 3, { device = device })
      raises("IndexError", { "dimension 1", "hint:" }, wick.argmax, x)
      assert.same({ 0 }, x:amax(2).shape)
    end)
  end
end)
