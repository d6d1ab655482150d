local support = require "spec.support"
local wick = require "wick"
local raises = support.raises

describe("a call", function()
  local x = wick.tensor({ { 1, 2 }, { 3, 4 } })

  it("takes arguments by position or by keyword, and nil for a default", function()
    for _, sum in ipairs({ x:sum(2, true), x:sum({ 2 }, { keepdim = true }), x:sum({ dim = -1, keepdim = true }) }) do
      assert.same({ { 3 }, { 7 } }, sum:tolist())
    end
    assert.same({ { 10 } }, x:sum(nil, true):tolist())
    assert.same({ 2, 3 }, wick.zeros(2, 3, {}).shape)
    assert.same({ 2, 3 }, wick.zeros({ 2, 3 }, nil).shape)
    assert.same({}, wick.zeros({}).shape)
  end)

  it("names the argument, the call and the user's line in an error", function()
    local line = debug.getinfo(1, "l").currentline + 2
    local err = raises("TypeError", "for argument #2 'other' in call to multiply", function()
      x:multiply("2")
    end)
    assert.truthy(err:find("calls_spec.lua:" .. line .. ": TypeError", 1, true))
  end)

  it("explains what is wrong with its arguments", function()
    raises("TypeError", "did you mean 'keepdim'", x.sum, x, { keep_dim = true })
    raises("TypeError", "last table of their own", x.sum, x, { 1, keepdim = true })
    raises("TypeError", "two values", x.sum, x, 1, { dim = 2 })
    raises("TypeError", "colon", x.sum)
    raises("TypeError", "wick.tensor", wick.exp, { 1, 2 })
    raises("TypeError", "math.floor", x.sum, x, 1.5)
    raises("IndexError", "start at 1", x.sum, x, 0)
    raises("IndexError", "1 to 2", x.sum, x, 3)
    raises("ValueError", "twice", x.sum, x, { 2, -1 })
  end)

  it("writes to out, resizing it only if it is empty", function()
    local out, values, positions = wick.empty(0), wick.empty(2), wick.empty(2, { dtype = "int64" })
    assert.is_true(rawequal(out, wick.add(x, 1, { out = out })))
    assert.same({ { 2, 3 }, { 4, 5 } }, out:tolist())
    assert.is_true(rawequal(positions, select(2, x:max(2, { out = { values, positions } }))))
    assert.same({ { 2, 4 }, { 2, 2 } }, { values:tolist(), positions:tolist() })
    raises("ShapeError", "{2}", wick.add, x, 1, { out = values })
    raises("TypeError", "int64", wick.exp, values, { out = positions })
  end)

  it("gives the out-of-place result when a write overlaps its input", function()
    local y = x:clone()
    assert.same({ { 0, -1 }, { 1, 0 } }, y:sub_(y.T):tolist())
    y = x:clone()
    assert.same({ { 7, 10 }, { 15, 22 } }, wick.mm(y, y, { out = y }):tolist())
    local v = wick.arange(5)
    v[{ { 2, 5 } }] = v[{ { 1, 4 } }]
    assert.same({ 0, 0, 1, 2, 3 }, v:tolist())
    raises("RuntimeError", "clone", wick.add_, wick.ones(1):expand(3), 1)
  end)
end)

describe("a tensor in Lua", function()
  it("compares as a boolean only with one element, and is equal only to itself", function()
    local one, two = wick.tensor(1), wick.tensor({ 2 })
    assert.same({ true, false, false }, { one < two, two <= one, one == one:clone() })
    raises("ShapeError", "a:lt(b)", function()
      return one < wick.ones(2)
    end)
  end)

  it("indexes down to a Lua value unless that would cut a graph", function()
    local w = wick.tensor({ 5, 6 }, { requires_grad = true })
    local function second(t)
      return t[2]
    end
    raises("RuntimeError", { "x:item", "x:at" }, second, w)
    raises("NotImplementedError", { "x:item", "x:at" }, second, w:detach():to("meta"))
    assert.same({ 6, 6, 2 }, { wick.no_grad(second, w), w:item(2), #w })
  end)

  it("hands Lua only the plain NaN", function()
    local value = wick.tensor({ -1 }, { dtype = "int64" }):view(wick.float64):item()
    assert.is_true(type(value) == "number" and value ~= value)
  end)
end)

describe("a list that holds more than its items", function()
  local function ones(count, extra)
    for i = 1, count do
      extra[i] = 1
    end
    return extra
  end

  for _, count in ipairs({ 2, 32 }) do
    it("is refused at a length of " .. count, function()
      support.raises("IndexError", "item at 0", wick.tensor, ones(count, { [0] = 1 }))
      support.raises("TypeError", "nil at position " .. count + 1, wick.tensor, ones(count, { [1000] = 1 }))
      local with_keyword = ones(count, {})
      with_keyword.dtype = "int64"
      support.raises("TypeError", "keyword 'dtype'", wick.tensor, with_keyword)
    end)
  end

  it("is refused as a row of data", function()
    support.raises("IndexError", "item at 0", wick.tensor, { { 1 }, { [0] = 1, 1 } })
    support.raises("TypeError", "named fields", wick.tensor, { { x = 1, y = 2 } })
    support.raises("TypeError", "named fields", wick.tensor, { x = 1 }, { dtype = "int64" })
  end)

  it("is refused as a subscript", function()
    support.raises("TypeError", "nil at position 2", function()
      return wick.ones(2, 2)[{ 1, [3] = 1 }]
    end)
  end)

  it("may be data with fields that are not keywords", function()
    assert.same({ 1, 2 }, wick.tensor({ 1, 2, name = "origin" }):tolist())
  end)
end)

describe("a function that passes its argument to an operator", function()
  it("gives its own name in the error", function()
    support.raises("DeviceError", "#1 'device' in call to with_device", wick.with_device, "gpu", print)
    support.raises("DeviceError", "#1 'device' in call to set_default_device", wick.set_default_device, "gpu")
    for _, name in ipairs({ "finfo", "iinfo", "set_default_dtype" }) do
      support.raises("TypeError", "#1 'dtype' in call to " .. name, wick[name], "real")
    end
  end)
end)
