local support = require "spec.support"
local wick = require "wick"
local close, raises = support.close, support.raises
local NAN = 0 / 0

local function counting(rows, columns, dtype)
  return wick.arange(1, rows * columns + 1, { dtype = dtype }):view(rows, columns)
end

describe("sum", function()
  -- The sizes fall on either side of a vector, a tile, a leaf and a thread's share.
  for _, size in ipairs({ { 3, 5 }, { 70, 3 }, { 9001, 2 }, { 2, 9001 }, { 600, 37 }, { 300, 1100 }, { 1, 300007 } }) do
    local m, n = size[1], size[2]
    for _, dtype in ipairs({ "float64", "int32" }) do
      it(("adds up a %d by %d matrix of %s in every direction"):format(m, n, dtype), function()
        local x = counting(m, n, dtype)
        local rows = wick.arange(m) * (n * n) + n * (n + 1) / 2
        local columns = wick.arange(1, n + 1) * m + n * m * (m - 1) / 2
        assert.equal(m * n * (m * n + 1) / 2, x:sum():item())
        assert.is_true(x:sum(2):long():equal(rows))
        assert.is_true(x:sum(1):long():equal(columns))
        assert.is_true(x.T:sum(1):long():equal(rows))
      end)
    end
  end

  it("reduces several dimensions of a strided view", function()
    local x = wick.arange(48):view(2, 3, 8)[{ {}, {}, { 1, 8, 2 } }]
    close({ { { 120 }, { 184 }, { 248 } } }, x:sum({ 1, 3 }, true))
    close({ 6, 6 }, wick.tensor({ { 2 } }):expand(2, 3):sum(2))
  end)

  it("keeps small terms in a long float32 sum", function()
    local x = wick.full({ 2 ^ 20, 2 }, 0.1)
    close({ 104857.6, 104857.6 }, x:sum(1), 4e-6)
    close(0.1, x:mean(), 4e-6)
  end)

  it("adds halves in float32, and small integers in int64", function()
    assert.equal(6000, wick.ones(6000, { dtype = "float16" }):sum():item())
    assert.equal(60000, wick.full({ 300 }, 200, { dtype = "uint8" }):sum():item())
    assert.equal(3, wick.tensor({ 1.9, 2.9 }):sum({ dtype = "int64" }):item())
  end)

  it("gives the same bits on any number of threads", function()
    local x, threads = wick.arange(2 ^ 20):sin():view(-1, 64), wick.get_num_threads()
    wick.set_num_threads(1)
    local all, columns = x:sum(), x:sum(1)
    wick.set_num_threads(3)
    local same = x:sum():equal(all) and x:sum(1):equal(columns)
    wick.set_num_threads(threads)
    assert.is_true(same)
  end)
end)

describe("the other totals", function()
  it("have their identities for no elements", function()
    local x = wick.zeros(0, 2)
    close({ { 0, 0 }, { 1, 1 }, { NAN, NAN } }, { x:sum(1), x:prod(1), x:mean(1) })
    assert.same({ false, true }, { x:any():item(), x:all():item() })
  end)

  it("skip NaN on request", function()
    local x = wick.tensor({ { 1, NAN, 3 }, { NAN, NAN, NAN } })
    close({ { 4, 0 }, { 2, NAN } }, { x:nansum(2), x:nanmean(2) })
  end)

  it("test and count nonzero elements", function()
    local x = wick.tensor({ { 0, 0.5 }, { -1, NAN } })
    close({ { false, true }, { true, true }, 3 }, { x:all(2), x:any(1), x:count_nonzero() })
    close({ { false, true }, { true, true } }, x:any({ dim = {} }))
  end)

  it("multiply complex numbers and add a diagonal", function()
    close({ -5, 10 }, wick.complex(wick.tensor({ 1, 3 }), wick.tensor({ 2, 4 })):prod())
    close(6, counting(2, 3):trace())
  end)

  it("give a zero factor the product of the others as its gradient", function()
    local x = wick.tensor({ { 2, 0, 5 }, { 0, 3, 0 } }, { requires_grad = true })
    x:prod(2):sum():backward()
    close({ { 0, 10, 0 }, { 0, 0, 0 } }, x.grad)
  end)

  it("refuse a mean of integers, and say how to get one", function()
    raises("TypeError", { "hint:", "dtype" }, wick.mean, wick.arange(4))
    close(1.5, wick.arange(4):mean({ dtype = "float32" }))
  end)
end)
