local support = require "spec.support"
local wick = require "wick"
local raises = support.raises

local function set(x, key, value)
  x[key] = value
end

describe("assigning to a tensor's", function()
  it("requires_grad starts and stops recording", function()
    local x = wick.ones(2)
    x.requires_grad = true
    x:mul(3):sum():backward()
    x.requires_grad = false
    assert.same({ { 3, 3 }, false }, { x.grad:tolist(), x:mul(3).requires_grad })
  end)

  it("data gives it other memory, and leaves it a leaf", function()
    local x, other = wick.ones(2):requires_grad_(), wick.tensor({ 1, 2, 3 })
    x.data = other
    other[1] = 5
    x:square():sum():backward()
    assert.same({ 10, 4, 6 }, x.grad:tolist())
    raises("TypeError", "dtype int64", set, x, "data", other:long())
  end)

  it("grad takes only what fits", function()
    local x = wick.ones(2):requires_grad_()
    raises("TypeError", "a tensor or nil", set, x, "grad", 0)
    raises("ShapeError", "{3}", set, x, "grad", wick.ones(3))
    assert.is_nil(x.grad)
  end)

  it("other fields is refused", function()
    raises("TypeError", "only grad, data and requires_grad", set, wick.ones(2), "name", "bias")
  end)

  it("row takes a table", function()
    local x = wick.zeros({ 2, 2 }, { dtype = "int16" })
    x[2] = { 3, 4 }
    assert.same({ { 0, 0 }, { 3, 4 } }, x:tolist())
  end)
end)
