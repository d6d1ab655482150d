local support = require "spec.support"
local wick = require "wick"
local raises = support.raises

local function nested(depth, value)
  for _ = 1, depth do
    value = { value }
  end
  return value
end

describe("the limit", function()
  it("on dimensions is 16, by every route", function()
    local widest = wick.tensor(nested(16, 1))
    assert.equal(16, widest.ndim)
    raises("ValueError", "at most 16", wick.unsqueeze, widest, 1)
    raises("ValueError", "at most 16", wick.stack, { widest, widest })
    raises("ValueError", "at most 16", wick.zeros, wick.ones(100000):tolist())
    raises("ValueError", "at most 16", wick.einsum, ("a"):rep(100000), widest)
    raises("ValueError", "more than 16 deep", wick.tensor, nested(100000, 1))
  end)

  local function one()
    return wick.ones(1)
  end

  it("on a compiled function's nested arguments is 1,000", function()
    assert.same({ 1 }, wick.compile(one)(nested(50, one())):tolist())
    raises("ValueError", "more than 1000 deep", wick.compile(one), nested(1001, one()))
  end)

  it("on the ways through linked tables stops what would never end", function()
    local pair = { one() }
    assert.same({ 1 }, wick.compile(one)({ pair, pair }):tolist())
    for _ = 1, 60 do
      pair = { pair, pair }
    end
    raises("ValueError", { "link to one another", "metatable" }, wick.compile(one), pair)
    assert.same({ 1 }, wick.compile(one)(setmetatable(pair, {})):tolist())
  end)
end)
