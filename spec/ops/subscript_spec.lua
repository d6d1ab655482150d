local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises

local function long(values)
  return wick.tensor(values, { dtype = "int64" })
end

-- The element at {i, j, k} is the number with the digits i, j and k.
local function digits()
  return wick.arange(100, 201, 100):view(2, 1, 1) + wick.arange(10, 31, 10):view(3, 1) + wick.arange(1, 5):float()
end

local function read(x, key)
  return x[key]
end
local function write(x, key, values)
  x[key] = values
end

describe("reading x[key]", function()
  it("takes positions, ranges and {}", function()
    local x = digits()
    assert.equal(234, x[2][-1][4])
    assert.equal(123, x[{ 1, 2, 3 }])
    close({ { 211, 213 }, { 221, 223 } }, x[{ 2, { 1, 2 }, { 1, -1, 2 } }])
    close({ 132, 232 }, x[{ {}, 3, 2 }])
    close({ 133, 134 }, x[{ 1, 3, { 3, 99 } }])
  end)

  it('lets "..." stand for the other dimensions', function()
    close({ 114, 124, 134 }, digits()[{ 1, "...", -1 }])
  end)

  it("gives a 0-dim view from at", function()
    local x = digits()
    x:at(2, 1, -1):zero_()
    close({ 211, 212, 213, 0 }, x[2][1])
    raises("IndexError", "each dimension", x.at, x, 1)
  end)

  it("broadcasts index tensors together", function()
    close({ { 111, 114 }, { 131, 134 } }, digits()[{ 1, long({ { 1 }, { -1 } }), long({ 1, 4 }) }])
    close({ { 122, 133 }, { 222, 233 } }, digits()[{ {}, long({ 2, 3 }), long({ 2, 3 }):int() }])
  end)

  it("puts the selected shape first when a range parts the index tensors", function()
    close({ { 214, 224, 234 } }, digits()[{ long({ 2 }), {}, long({ 4 }) }])
    close({ { 214 }, { 224 }, { 234 } }, digits()[{ long(2), {}, long({ 4 }) }])
  end)

  it("selects by a mask of several dimensions, packed or not", function()
    local x = digits()
    close({ 233, 234 }, x[x:gt(232)])
    local turned = x:permute(3, 2, 1)
    close({ 232, 233, 234 }, turned[turned:gt(231)])
    close({ { 133, 134 }, { 233, 234 } }, x[{ {}, x[1]:gt(132) }])
    assert.same({ 0 }, x[x:lt(0)].shape)
  end)

  it("says what is wrong with a key", function()
    local x = digits()
    raises("IndexError", "start at 1", read, x, 0)
    raises("IndexError", "start at 1", read, x, { { 0, 1 } })
    raises("IndexError", "start at 1", read, x, long({ 0 }))
    raises("IndexError", "4", read, x, { long({ 1 }), long({ 4 }) })
    raises("IndexError", "Too many", read, x, { 1, 1, 1, 1 })
    raises("TypeError", "whole number", read, x, 1.5)
    raises("TypeError", "long", read, x, wick.ones(1))
    raises("ValueError", "{first, last}", read, x, { { 1 } })
    raises("ShapeError", "mask", read, x, wick.ones(3):bool())
    raises("IndexError", "size 0", read, wick.empty(0, 2), long({ 1 }))
  end)

  it("sums the gradient of repeated positions", function()
    local x = wick.zeros(2, 2, { requires_grad = true })
    x[{ long({ 1, 1, 2 }), long({ 2, 2, 1 }) }]:backward(wick.tensor({ 1, 2, 4 }))
    close({ { 0, 3 }, { 4, 0 } }, x.grad)
  end)

  it("works out shapes on meta", function()
    local x = wick.empty(5, 6, 7, { device = "meta" })
    assert.same({ 3, 2 }, x[{ long({ 1, 2, 3 }), { 2, 3 }, long({ 1 }) }].shape)
    x[x:gt(0)] = 1
  end)
end)

describe("writing x[key]", function()
  it("broadcasts and converts the values", function()
    local x = wick.zeros(2, 3)
    x[1] = 1
    x[{ {}, { 2, 3 } }] = long({ { { 5, 6 } } })
    x[{ long({ 2 }), long({ 1 }) }] = long({ 9 })
    close({ { 1, 5, 6 }, { 9, 5, 6 } }, x)
  end)

  it("writes under a mask", function()
    local x = wick.tensor({ { 1, 2 }, { 3, 4 } })
    x[x:gt(2)] = wick.tensor({ 7, 8 })
    x[wick.tensor({ true, false })] = 0
    close({ { 0, 0 }, { 7, 8 } }, x)
  end)

  it("reads all of its input before it writes", function()
    local x = long({ 2, 3, 1 })
    x[x] = x
    close({ 1, 2, 3 }, x)
  end)

  it("changes nothing when a position is out of range", function()
    local x = wick.zeros(3)
    raises("IndexError", "4", write, x, long({ 1, 4 }), 5)
    raises("ShapeError", "broadcast", write, x, long({ 1, 2 }), wick.ones(3))
    close({ 0, 0, 0 }, x)
  end)

  it("sends the gradient to what was written, not to what it replaced", function()
    local old, new = wick.ones(2, 2, { requires_grad = true }), wick.ones(1, { requires_grad = true })
    local x = old * 1
    x[{ 2, long({ 1 }) }] = new
    x:backward(wick.tensor({ { 1, 2 }, { 3, 4 } }))
    close({ { { 1, 2 }, { 0, 4 } }, { 3 } }, { old.grad, new.grad })
  end)

  it("accumulates with index_put", function()
    close({ 3, 1 }, wick.ones(2):index_put({ long({ 1, 1 }) }, wick.ones(2), true))
  end)
end)
