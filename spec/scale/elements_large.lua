local wick = require "wick"

local ROWS, COLUMNS = 2 ^ 15 + 1, 2 ^ 16
local COUNT = ROWS * COLUMNS

describe("a tensor of more than 2^31 elements", function()
  local x, matrix
  local far = wick.tensor({ COUNT - 1 }, { dtype = "int64" })

  -- No operator here may need more than one other tensor of its size.
  setup(function()
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + 2.1 * COUNT)
    x = wick.zeros({ COUNT }, { dtype = "uint8" })
    matrix = x:view(ROWS, COLUMNS)
    x[5], x[COUNT - 1] = 2, 7
  end)

  teardown(function()
    wick.set_memory_limit(nil)
  end)

  it("is reduced, whole and along each dimension", function()
    assert.same({ 9, 7, COUNT - 1, 2 }, { x:sum():item(), x:max():item(), x:argmax():item(), x:count_nonzero():item() })
    assert.same({ 7, 7 }, { matrix:sum(1)[COLUMNS - 1], matrix:sum(2)[ROWS] })
    assert.equal(ROWS, matrix:argmax(1)[COLUMNS - 1])
  end)

  it("is mapped", function()
    assert.equal(COUNT + 9, (x + 1):sum():item())
    assert.equal(COUNT - 2, x:eq(0):sum():item())
  end)

  it("is rearranged", function()
    assert.equal(7, x:flip(1)[2])
    assert.equal(7, wick.cat({ x:narrow(1, 1, 9), x })[COUNT + 8])
    assert.equal(7, matrix:t():contiguous()[{ COLUMNS - 1, ROWS }])
  end)

  it("is indexed", function()
    assert.same({ { 5 }, { COUNT - 1 } }, x:nonzero():tolist())
    assert.same({ 2, 7 }, x[x:gt(0)]:tolist())
    assert.equal(8, x:clone():index_add_(1, far, x:new_ones({ 1 })):gather(1, far):item())
  end)

  it("prints its ends", function()
    assert.equal("tensor([0, 0, 0,  ..., 0, 7, 0], dtype=wick.uint8)", tostring(x))
  end)
end)
