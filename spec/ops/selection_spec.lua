local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises
local F = wick.nn.functional

local function long(values)
  return wick.tensor(values, { dtype = "int64" })
end

describe("selecting by position", function()
  for _, dtype in ipairs({ "uint8", "int16", "bfloat16", "float32", "int64", "complex128" }) do
    it("moves and adds " .. dtype, function()
      local function tensor(values)
        return wick.tensor(values):to(dtype)
      end
      local x = tensor({ { 1, 2 }, { 3, 4 } })
      close(tensor({ { 3, 4 }, { 3, 4 }, { 1, 2 } }), x:index_select(1, long({ 2, 2, 1 })))
      close(tensor({ { 2 }, { 3 } }), x:gather(2, long({ { 2 }, { 1 } })))
      close(tensor({ { 1, 2 }, { 11, 16 } }), x:index_add(1, long({ 2, 2 }), x, { alpha = 2 }))
      close(tensor({ { 1, 9 }, { 9, 4 } }), x:scatter(2, long({ { 2 }, { 1 } }), 9))
    end)
  end

  it("covers rows longer than one piece of work", function()
    local n = 20001
    local x, backwards = wick.arange(2 * n):view(2, n), wick.arange(n, 0, -1)
    local expected = wick.stack({ backwards - 1, backwards - 1 + n })
    assert.is_true(expected:equal(x:index_select(2, backwards)))
    assert.is_true(wick.stack({ x[2], x[1] }):equal(x:index_select(1, long({ 2, 1 }))))
    close({ 8 * n }, wick.zeros(1):scatter_add(1, long({ 1 }):expand(8 * n), wick.ones(8 * n)), 0)
  end)

  it("counts take and put through the rows, whatever the layout", function()
    local x = wick.tensor({ { 1, 2 }, { 3, 4 } }):t()
    close({ 3, 4 }, x:take(long({ 2, -1 })))
    close({ { 1, 8 }, { 2, 4 } }, x:put_(long({ 2, 2 }), wick.tensor({ 2, 3 }), true))
    close({ { 8 }, { 4 } }, x:take_along_dim(long({ { -1 } }), 2))
  end)

  it("refuses a bad position before it writes", function()
    local x, out = wick.zeros(3), wick.ones(2)
    raises("IndexError", "start at 1", x.index_fill_, x, 1, long({ 1, 0 }), 5)
    raises("IndexError", "4", x.scatter_add_, x, 1, long({ 1, 4 }), out)
    raises("IndexError", "-1", wick.index_select, x, 1, long({ 1, -1 }), { out = out })
    close({ { 0, 0, 0 }, { 1, 1 } }, { x, out })
  end)

  it("reduces with and without the tensor's own values", function()
    local x, index, src = wick.tensor({ 4, 5, 6 }), long({ 1, 1, 2 }), wick.tensor({ 2, 3, 7 })
    local expected = {
      sum = { { 9, 12, 6 }, { 5, 7, 6 } },
      prod = { { 24, 35, 6 }, { 6, 7, 6 } },
      mean = { { 3, 6, 6 }, { 2.5, 7, 6 } },
      amax = { { 4, 7, 6 }, { 3, 7, 6 } },
      amin = { { 2, 5, 6 }, { 2, 7, 6 } },
    }
    for how, results in pairs(expected) do
      close(results[1], x:scatter_reduce(1, index, src, how))
      close(results[2], x:scatter_reduce(1, index, src, how, { include_self = false }))
    end
    close({ 24, 35, 6 }, x:scatter(1, index, src, { reduce = "multiply" }))
    close({ 6, 6, 6 }, x:scatter(1, index, 1, { reduce = "add" }))
  end)

  it("reduces whole rows, in which NaN wins", function()
    local source = wick.tensor({ { 1, 0 / 0, 5 }, { 3, 2, -1 } })
    for how, row in pairs({ amax = { 3, 0 / 0, 5 }, amin = { 1, 0 / 0, -1 }, prod = { 6, 0 / 0, -10 } }) do
      close({ { 2, 2, 2 }, row }, wick.full({ 2, 3 }, 2):index_reduce(1, long({ 2, 2 }), source, how))
    end
  end)

  it("differentiates a product that has zeros in it", function()
    local src = wick.tensor({ 0, 3, 0, 0 }, { requires_grad = true })
    wick.tensor({ 2, 2 }):scatter_reduce(1, long({ 1, 1, 2, 2 }), src, "prod"):sum():backward()
    close({ 6, 0, 0, 0 }, src.grad)
  end)
end)

describe("masks", function()
  it("find positions from 1", function()
    local x = wick.tensor({ { 0, 5 }, { 0 / 0, 0 } })
    close({ { 1, 2 }, { 2, 1 } }, x:nonzero())
    close({ { 1, 2 }, { 2, 1 } }, wick.where(x))
    close({ { 1, 2 }, { 2, 1 }, { -1, -1 } }, x:nonzero_static({ size = 3 }))
    close({ { 1, 2 }, { 3, 1 } }, wick.unravel_index(long({ 3, 4 }), { 2, 3 }))
    raises("IndexError", "7", wick.unravel_index, long({ 7 }), { 2, 3 })
  end)

  it("find the row and the column of each of many elements", function()
    wick.manual_seed(1)
    local mask = wick.rand(3, 700, 9):lt(0.6)
    local places = wick.stack(wick.meshgrid(wick.arange(3), wick.arange(700), wick.arange(9)), -1) + 1
    assert.is_true(places:masked_select(mask:unsqueeze(-1)):view(-1, 3):equal(mask:nonzero()))
  end)

  it("keep the order across a long tensor", function()
    local positions = wick.arange(1, 50001)
    assert.is_true(wick.arange(7, 50001, 7):equal(positions:masked_select((positions % 7):eq(0))))
  end)

  it("scatter a source in order, if it is long enough", function()
    local x, mask = wick.zeros(2, 2), wick.tensor({ false, true })
    close({ { 0, 7 }, { 0, 8 } }, x:masked_scatter(mask, wick.tensor({ 7, 8, 9 })))
    raises("ShapeError", "fewer", x.masked_scatter_, x, mask, wick.ones(1))
  end)
end)

describe("embeddings", function()
  local function table_of_rows()
    return wick.tensor({ { 3, 4 }, { 1, 0 }, { 0, 2 } }, { requires_grad = true })
  end

  it("give padding no gradient, and can scale the rest by frequency", function()
    local weight = table_of_rows()
    local rows = F.embedding(long({ { 1, 3, 3, 2 } }), weight, { padding_idx = 2, scale_grad_by_freq = true })
    close({ { { 3, 4 }, { 0, 2 }, { 0, 2 }, { 1, 0 } } }, rows)
    rows:sum():backward()
    close({ { 1, 1 }, { 0, 0 }, { 1, 1 } }, weight.grad)
  end)

  it("shrink only the rows in use to max_norm", function()
    local weight = table_of_rows()
    F.embedding(long({ 1, 2 }), weight, { max_norm = 1.5 })
    close({ { 0.9, 1.2 }, { 1, 0 }, { 0, 2 } }, weight)
  end)

  it("start each bag at its offset", function()
    local weight, ids, offsets = table_of_rows(), long({ 1, 2, 3, 3 }), long({ 1, 3, 3 })
    close({ { 4, 4 }, { 0, 0 }, { 0, 4 } }, F.embedding_bag(ids, weight, offsets, { mode = "sum" }))
    close({ { 2, 2 }, { 0, 0 }, { 0, 2 } }, F.embedding_bag(ids, weight, offsets))
    close({ { 3, 4 }, { 0, 0 }, { 0, 2 } }, F.embedding_bag(ids, weight, offsets, { mode = "max" }))
    close({ { 1, 0 }, { 0, 0 }, { 0, 2 } }, F.embedding_bag(ids, weight, offsets, { padding_idx = 1 }))
    close({ { 2, 2 }, { 0, 0 } }, F.embedding_bag(ids, weight, offsets, { include_last_offset = true }))
    raises("IndexError", "start at 1", F.embedding_bag, ids, weight, long({ 0, 2 }))
    raises("IndexError", "never fall", F.embedding_bag, ids, weight, long({ 1, 3, 2 }))
  end)

  it("differentiate bags by the table and by the weights", function()
    local weight, scales = table_of_rows(), wick.tensor({ 2, 3, 5 }, { requires_grad = true })
    local bags =
      F.embedding_bag(long({ 1, 3, 1 }), weight, long({ 1, 3 }), { mode = "sum", per_sample_weights = scales })
    bags:backward(wick.tensor({ { 1, 1 }, { 10, 10 } }))
    close({ { { 52, 52 }, { 0, 0 }, { 3, 3 } }, { 7, 2, 70 } }, { weight.grad, scales.grad })
  end)

  it("count one_hot's classes from 1", function()
    close({ { 0, 0, 1 }, { 1, 0, 0 } }, F.one_hot(long({ 3, 1 })))
    raises("IndexError", "start at 1", F.one_hot, long({ 0 }), 2)
  end)
end)

describe("scatter_reduce of integers that leaves self out", function()
  it("finds extremes at the ends of the dtype's range", function()
    local index = wick.tensor({ 1, 1, 3 }, { dtype = "int64" })
    for _, dtype in ipairs({ "int8", "int64" }) do
      local x, src = wick.ones({ 3 }, { dtype = dtype }), wick.tensor({ -128, -5, 127 }, { dtype = dtype })
      assert.same({ -5, 1, 127 }, x:scatter_reduce(1, index, src, "amax", { include_self = false }):tolist())
      assert.same({ -128, 1, 127 }, x:scatter_reduce(1, index, src, "amin", { include_self = false }):tolist())
    end
  end)
end)
