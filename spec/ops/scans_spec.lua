local support = require "spec.support"
local wick = require "wick"
local close, raises = support.close, support.raises
local NAN, INF = 0 / 0, math.huge

describe("running totals", function()
  it("run along any dimension", function()
    local x = wick.ones(2, 21, 35, { dtype = "int8" })
    assert.is_true(x:cumsum(2):equal(wick.arange(1, 22):view(21, 1):expand(2, 21, 35)))
    close({ { 1, 2, 6 }, { 4, 0, 0 } }, wick.tensor({ { 1, 2, 3 }, { 4, 0, 6 } }):cumprod(2))
  end)

  it("do not stall in float32", function()
    local x = wick.ones(5)
    x[1] = 2 ^ 24
    assert.equal(2 ^ 24 + 4, x:cumsum_(1)[5])
  end)

  it("add exponentials without overflow", function()
    close({ -INF, -INF, 1000, 1000 + math.log(2), INF }, wick.tensor({ -INF, -INF, 1000, 1000, INF }):logcumsumexp(1))
  end)

  it("give the latest position of a running extreme", function()
    close({ { 2, 2, 2, NAN, NAN }, { 1, 1, 3, 4, 4 } }, { wick.tensor({ 2, 1, 2, NAN, 7 }):cummax(1) })
    close({ { 2, 1, 1 }, { 1, 2, 2 } }, { wick.tensor({ 2, 1, 2 }):cummin(1) })
  end)

  it("differentiate a product that passes through zero", function()
    local x = wick.tensor({ 2, 3, 0, 5, 7 }, { requires_grad = true })
    x:cumprod(1):sum():backward()
    close({ 1 + 3, 2, 6 + 6 * 5 + 6 * 35, 0, 0 }, x.grad)
  end)

  for _, create_graph in ipairs({ false, true }) do
    it("differentiate products down columns, " .. (create_graph and "by operators" or "by kernels"), function()
      local x = wick.tensor({ { 2, 0, 0 }, { 3, 4, 1 }, { 5, 6, 0 } }, { requires_grad = true })
      local function gradient(y)
        return wick.autograd.grad({ y:sum() }, { x }, { create_graph = create_graph })[1]
      end
      close({ { 15, 24, 0 }, { 10, 0, 0 }, { 6, 0, 0 } }, gradient(x:prod(1)))
      close({ { 19, 29, 2 }, { 12, 0, 0 }, { 6, 0, 0 } }, gradient(x:cumprod(1)))
    end)
  end
end)

describe("differences and integrals", function()
  local squares = wick.tensor({ 1, 4, 9, 16 })

  it("take repeated differences, with added ends", function()
    close({ 2, 2 }, squares:diff(2))
    close({ 1, 3, 5, 7 }, squares:diff({ prepend = wick.zeros(1) }))
    assert.same({ 0 }, squares:diff(2 ^ 40).shape)
    assert.same({ 0, 2 ^ 40 }, wick.empty(0, 2 ^ 41):diff(2 ^ 40).shape)
  end)

  it("find the exact slope of a parabola with second-order edges", function()
    close({ { 2, 4, 6, 8 } }, wick.gradient(squares, { edge_order = 2 }))
    close({ { 6, 8, 12, 14 } }, wick.gradient(squares, { spacing = 0.5 }))
    local x = wick.tensor({ 0, 1, 4, 6 })
    close({ { 0, 2, 8, 12 } }, wick.gradient(x * x, { spacing = { x }, edge_order = 2 }))
    raises("ShapeError", "at least 3 samples", wick.gradient, wick.ones(2), { edge_order = 2 })
  end)

  it("integrate by trapezoids", function()
    close(43, wick.trapezoid(squares, { dx = 2 }))
    close({ 2.5, math.huge }, wick.trapezoid(wick.tensor({ { 1, 1 }, { 1, 1 }, { 2, math.huge } }), { dim = 1 }))
    close({ 2.5, 15.5, 28 }, wick.cumulative_trapezoid(squares, wick.tensor({ 0, 1, 3, 4 })))
  end)
end)
