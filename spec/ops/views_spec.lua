local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises

local function counting(...)
  local x = wick.empty(...)
  return x:copy_(wick.arange(1, x:numel() + 1):view(x.shape))
end

local function gradient(x, fn)
  fn(x:requires_grad_()):sum():backward()
  return x.grad
end

describe("views", function()
  it("share memory with their base", function()
    local x = wick.zeros(2, 3)
    x:view(3, -1):t():select(1, 2):fill_(1)
    assert.same({ { 0, 1, 0 }, { 1, 0, 1 } }, x:tolist())
  end)

  it("split and merge dimensions of a strided tensor where no copy is needed", function()
    local x = counting(4, 2, 6):narrow(3, 1, 4)
    assert.same({ 24, 6, 2, 1 }, x:view(2, 4, 2, 2):stride())
    raises("ShapeError", "use reshape", x.view, x, 4, 8)
    assert.same({ 1, 2, 3, 4, 7, 8, 9, 10 }, x:reshape(4, 8)[1]:tolist())
  end)

  it("refuse shapes of another size", function()
    local x = wick.zeros(6)
    raises("ShapeError", "size 6", x.view, x, 4, -1)
    raises("ValueError", "-1", x.view, x, -1, -1)
    raises("ValueError", "too many elements", x.view, x, 2 ^ 32, 2 ^ 32)
    raises("ShapeError", "any size", wick.reshape, wick.zeros(0), 0, -1)
  end)

  it("read bytes as another dtype", function()
    local one = wick.ones(1)
    assert.same({ 0x3F800000 }, one:view(wick.int32):tolist())
    assert.same({ 1 }, one:view(wick.uint8):view(wick.float32):tolist())
    raises("ShapeError", "does not divide", one.view, one, wick.float64)
  end)

  it("slice with an inclusive end, and clamp", function()
    local x = counting(5)
    assert.same({ 2, 3, 4 }, x:slice(1, 2, 4):tolist())
    assert.same({ 1, 3, 5 }, x:slice(1, -99, 99, 2):tolist())
    assert.same({}, x:slice(1, 4, 2):tolist())
    assert.same({ 5 }, x:slice(1, -1, -1, 2 ^ 62):tolist())
    raises("ValueError", "flip", x.slice, x, 1, 5, 1, -1)
  end)

  it("stay inside the tensor", function()
    local x = counting(3)
    raises("IndexError", "past", x.narrow, x, 1, 2, 3)
    raises("IndexError", "start at 1", x.select, x, 1, 0)
    raises("ShapeError", "window", x.unfold, x, 1, 4, 1)
    assert.has_error(function()
      x:as_strided({ 2 }, { 3 })
    end)
    assert.same({}, counting(2, 2):diagonal(-2 ^ 62):tolist())
  end)

  it("change a tensor's own geometry in their in-place forms", function()
    local x = counting(2, 3)
    assert.equal(x, x:t_():unsqueeze_(1))
    assert.same({ { { 1, 4 }, { 2, 5 }, { 3, 6 } } }, x:tolist())
    assert.same({ 3, 2 }, x:squeeze_().shape)
  end)

  it("move dimensions", function()
    local x = wick.empty(2, 3, 4, 5)
    assert.same({ 5, 3, 2, 4 }, x:movedim({ 1, -1 }, { 3, 1 }).shape)
    assert.same({ 2, 3, 5, 4 }, x.mT.shape)
    assert.same({ 2, 2, 6, 5 }, x:flatten(2, 3):unflatten(2, { 2, -1 }).shape)
    assert.same({ 4, 2, 3 }, wick.broadcast_shapes({ 2, 1 }, 3, { 4, 1, 1 }))
  end)

  it("write through to the parts of complex numbers", function()
    local z = wick.view_as_complex(counting(2, 2))
    wick.imag(z):zero_()
    close({ { 1, 0 }, { 3, 0 } }, z)
  end)

  it("count each use of an element in its gradient", function()
    close(
      { 1, 2, 3, 2, 1 },
      gradient(counting(5), function(x)
        return x:unfold(1, 3, 1)
      end)
    )
    close(
      { 0, 1, 2, 1 },
      gradient(counting(4), function(x)
        return x:as_strided({ 2, 2 }, { 1, 1 }, 1)
      end)
    )
    close(
      { 3, 3 },
      gradient(counting(2), function(x)
        return x:expand(3, 2):as_strided({ 3, 2 }, { 0, 1 })
      end)
    )
    close(
      { { 0, 1 }, { 0, 0 } },
      gradient(counting(2, 2), function(x)
        return x:diagonal(1)
      end)
    )
  end)

  it("replace part of a copy", function()
    local x = wick.zeros(2, 3)
    assert.same({ { 1, 0, 2 }, { 3, 0, 4 } }, x:slice_scatter(counting(2, 2), 2, 1, 3, 2):tolist())
    assert.same({ { 0, 0, 0 }, { 1, 2, 3 } }, x:select_scatter(counting(3), 1, -1):tolist())
    assert.same({ { 0, 1, 0 }, { 0, 0, 2 } }, x:diagonal_scatter(counting(2), 1):tolist())
    assert.equal(0, x:sum():item())
  end)
end)

describe("resize_", function()
  it("keeps the elements in storage order", function()
    local x = counting(2, 2)
    assert.same({ 1, 2, 3 }, x:resize_(3):tolist())
    assert.same({ 1, 2, 3, 4 }, x:resize_(2, 4)[1]:tolist())
    assert.same({ 5 }, x:resize_as_(wick.empty(5)).shape)
  end)

  it("refuses a tensor that requires a gradient", function()
    local x = wick.ones(2, { requires_grad = true }) * 2
    raises("RuntimeError", "gradient", x.resize_, x, 3)
  end)
end)

describe("joining", function()
  it("joins along any dimension, and skips an empty vector", function()
    local a, b = counting(2, 1), counting(2, 2):t()
    assert.same({ { 1, 1, 3 }, { 2, 2, 4 } }, wick.cat({ wick.empty(0), a, b }, -1):tolist())
    assert.same({ { 1, 1 }, { 2, 2 } }, wick.stack({ counting(2), counting(2) }, 2):tolist())
    assert.same({ { 1, 1 }, { 2, 2 } }, wick.column_stack({ counting(2), a }):tolist())
    assert.same({ 1, 2, 2 }, wick.dstack({ counting(2), counting(2) }).shape)
  end)

  it("refuses integers among floats, and names the odd shape", function()
    local x = counting(2, 2)
    raises("TypeError", "parentheses", wick.cat, { x[1], x:max(2) })
    raises("ShapeError", "{3, 3} at position 2", wick.cat, { x, counting(3, 3) })
    assert.equal(wick.float64, wick.stack({ x, x:double() }).dtype)
  end)

  it("keeps channels last", function()
    local x = wick.zeros(2, 3, 4, 5):contiguous({ memory_format = wick.channels_last })
    assert.same({ 120, 1, 30, 6 }, wick.cat({ x, x }, 2):stride())
  end)

  it("may write over its own input", function()
    local x = counting(4)
    wick.cat({ x:narrow(1, 3, 2), x:narrow(1, 1, 2) }, { out = x })
    assert.same({ 3, 4, 1, 2 }, x:tolist())
  end)

  it("hands each part its own stretch of the gradient", function()
    local a, b = counting(1):requires_grad_(), counting(2):requires_grad_()
    wick.cat({ a, wick.zeros(2), b }):backward(counting(5))
    close({ { 1 }, { 4, 5 } }, { a.grad, b.grad })
  end)
end)

describe("splitting", function()
  it("cuts by length, by count and at positions", function()
    local x = counting(5)
    close({ { 1, 2 }, { 3, 4 }, { 5 } }, x:split(2))
    close({ { 1 }, {}, { 2, 3, 4, 5 } }, x:split({ 1, 0, 4 }))
    close({ { 1, 2, 3 }, { 4, 5 } }, x:chunk(2))
    close({ { 1, 2 }, { 3 }, { 4 }, { 5 } }, x:tensor_split(4))
    close({ { 1 }, { 2, 3, 4 }, { 5 } }, x:tensor_split({ 2, -1 }))
    close({ { 1, 2, 3 }, {}, { 2, 3, 4, 5 } }, x:tensor_split(wick.tensor({ 4, 2 }):long()))
    close({ { { 1, 2 } }, { { 3 } } }, counting(1, 3):hsplit({ 3 }))
  end)

  it("refuses cuts that do not fit", function()
    local x = counting(5)
    raises("ShapeError", "add up", x.split, x, { 2, 2 })
    raises("ShapeError", "tensor_split", x.hsplit, x, 2)
    raises("IndexError", "start at 1", x.tensor_split, x, { 0 })
    raises("ValueError", "limit", x.tensor_split, x, 2 ^ 40)
  end)

  it("returns the gradients of many pieces to their places", function()
    local x = wick.zeros(2, 23, { requires_grad = true })
    local total = 0
    for i, column in ipairs(x:unbind(2)) do
      total = column:sum() * i + total
    end
    total:backward()
    close(counting(23):expand(2, 23), x.grad)
  end)
end)
