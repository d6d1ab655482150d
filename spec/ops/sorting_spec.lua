local support = require "spec.support"
local wick = require "wick"
local close, raises = support.close, support.raises
local NAN, INF = 0 / 0, math.huge

-- Whole numbers from a fixed sequence, with many ties and magnitudes that float32 holds exactly.
local function scattered(n)
  local values, state = {}, 1
  for i = 1, n do
    state = state * 16807 % 2147483647
    values[i] = (state % 401 - 200) * 2 ^ (state % 7 * 5)
  end
  return values
end

local function stable_order(values, descending)
  local order = {}
  for i = 1, #values do
    order[i] = i
  end
  table.sort(order, function(a, b)
    if values[a] == values[b] then return a < b end
    return (values[a] > values[b]) == descending
  end)
  return order
end

describe("sorting", function()
  for _, dtype in ipairs({ "float32", "float64", "int64" }) do
    it("orders and selects " .. dtype .. " as a stable sort does", function()
      for _, n in ipairs({ 7, 100, 3000 }) do
        local values = scattered(n)
        local x = wick.tensor(values, { dtype = dtype })
        for _, descending in ipairs({ false, true }) do
          local order = stable_order(values, descending)
          close(order, x:argsort(1, descending), 0)
          close(wick.tensor(order):narrow(1, 1, 5), select(2, x:topk(5, 1, descending)), 0)
        end
        local order = stable_order(values, false)
        for _, k in ipairs({ 1, 4, math.ceil(n / 2), n }) do
          close({ values[order[k]], order[k] }, { x:kthvalue(k) }, 0)
        end
      end
    end)
  end

  it("puts NaN last and keeps the zeros in their order", function()
    local x = wick.tensor({ NAN, 0, INF, -1 / INF, -INF })
    close({ { -INF, 0, 0, INF, NAN }, { 5, 2, 4, 3, 1 } }, { x:sort() })
    close({ NAN, INF }, (x:topk(2)))
  end)

  it("sorts columns, and sends each gradient back to its element", function()
    local x = wick.tensor({ { 3, 1 }, { 2, 4 } }, { requires_grad = true })
    close({ { 2, 1 }, { 3, 4 } }, x:msort())
    x:sort(1):mul_(10):backward(wick.tensor({ { 1, 2 }, { 3, 4 } }))
    close({ { 30, 20 }, { 10, 40 } }, x.grad)
  end)

  it("finds lower medians and modes", function()
    local x = wick.tensor({ { 4, 1, 3, 2 }, { 9, NAN, 5, 7 } })
    close({ { 2, NAN }, { 4, 2 } }, { x:median(2) })
    close({ { 2, 7 }, { 4, 4 } }, { x:nanmedian(2) })
    close({ NAN, 4 }, { x:median(), x:nanmedian() })
    close({ 2, 4 }, { wick.tensor({ 5, 2, 5, 2, 1 }):mode() })
  end)

  it("finds the middle of the numbers in a long row, however many are NaN", function()
    wick.manual_seed(1)
    local ranks = wick.randperm(2001):float()
    for _, numbers in ipairs({ 2001, 2000, 1200, 1 }) do
      assert.equal(math.ceil(numbers / 2), ranks:masked_fill(ranks:gt(numbers), NAN):nanmedian():item())
    end
  end)

  it("refuses a k beyond the size", function()
    raises("ValueError", { "'k'", "3" }, wick.topk, wick.ones(3), 4)
    raises("ValueError", "'k'", wick.kthvalue, wick.ones(3), 0)
  end)
end)

describe("searching", function()
  local sorted = wick.tensor({ 1, 3, 3, 5 })

  it("gives the place that table.insert would take", function()
    close({ 1, 2, 5, 5 }, wick.searchsorted(sorted, wick.tensor({ 0, 3, 6, NAN })))
    close(4, wick.searchsorted(sorted, 3, { side = "right" }))
    close({ 2, 4 }, wick.bucketize(wick.tensor({ 1, 3 }), sorted, { right = true }))
    close({ { 2 }, { 1 } }, wick.searchsorted(sorted:view(2, 2), wick.tensor({ { 2 }, { 2 } })))
  end)

  it("tests membership", function()
    close({ false, true, true, false, false }, wick.isin(wick.tensor({ 0, 1, 5, 6, NAN }), sorted))
    close(true, wick.isin(2, sorted, { invert = true }))
  end)

  it("finds distinct elements, rows and runs", function()
    local all = { return_inverse = true, return_counts = true }
    close({ { 1, 2, 7 }, { { 3, 1 }, { 2, 3 } }, { 1, 1, 2 } }, { wick.tensor({ { 7, 1 }, { 2, 7 } }):unique(all) })
    close({ { 7, 1, 7 }, { 1, 1, 2, 3 }, { 2, 1, 1 } }, { wick.tensor({ 7, 7, 1, 7 }):unique_consecutive(all) })
    local rows = wick.tensor({ { 2, 0 }, { 1, 9 }, { 2, 0 }, { 1, 3 } })
    close({ { { 1, 3 }, { 1, 9 }, { 2, 0 } }, { 1, 1, 2 } }, { rows:unique({ dim = 1, return_counts = true }) })
  end)
end)
