local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises

describe("factories", function()
  it("take sizes as numbers or as a list", function()
    assert.same({ { 0, 0, 0 }, { 0, 0, 0 } }, wick.zeros(2, 3):tolist())
    assert.same({ { 1 }, { 1 } }, wick.ones({ 2, 1 }):tolist())
    assert.same({}, wick.empty({}).shape)
  end)

  it("give a number the default dtype, and a boolean bool", function()
    assert.equal(wick.float32, wick.full({ 2 }, 1).dtype)
    assert.same({ true, true }, wick.full({ 2 }, true):tolist())
  end)

  it("refuse a value that the dtype cannot hold", function()
    raises("ValueError", "overflow", wick.full, { 1 }, 300, { dtype = "int8" })
    raises("ValueError", "overflow", wick.full, { 1 }, 0 / 0, { dtype = "int64" })
    raises("ValueError", "overflow", wick.fill_, wick.zeros(1), 1e39)
    assert.same({ -math.huge }, wick.full({ 1 }, -math.huge, { dtype = "float16" }):tolist())
  end)

  it("keep the layout and options of a model", function()
    local model = wick.empty(2, 3, { dtype = "int16" }):t()
    assert.same({ 1, 3 }, wick.ones_like(model):stride())
    assert.same({ 2, 1 }, wick.ones_like(model, { memory_format = wick.contiguous_format }):stride())
    assert.equal(wick.int16, model:new_full({ 1 }, 7).dtype)
    assert.is_true(wick.zeros_like(model, { device = "meta" }).is_meta)
  end)

  it("lay out memory as asked", function()
    assert.same({ 60, 1, 15, 3 }, wick.empty(2, 3, 4, 5, { memory_format = wick.channels_last }):stride())
    assert.same({ 1, 4 }, wick.empty_strided({ 2, 3 }, { 1, 4 }):stride())
  end)

  it("make an identity matrix of any shape", function()
    assert.same({ { 1, 0, 0 }, { 0, 1, 0 } }, wick.eye(2, 3):tolist())
  end)

  it("fill through a view and leave the rest", function()
    local x = wick.ones(2, 2)
    x:select(2, 1):fill_(5)
    x:select(1, 2):zero_()
    assert.same({ { 5, 1 }, { 0, 0 } }, x:tolist())
  end)
end)

describe("ranges", function()
  it("count in int64 when every argument is whole", function()
    assert.same({ 0, 1, 2 }, wick.arange(3):tolist())
    assert.same({ 7, 4, 1 }, wick.arange(7, 0, -3):tolist())
    assert.equal(wick.int64, wick.arange(3).dtype)
    assert.same({ 1, 1.5 }, wick.arange(1, 2, 0.5):tolist())
  end)

  it("run on across the stretches of a long range", function()
    local x = wick.arange(5, 60005, 3)
    assert.same({ 20000, 5 + 3 * 8192, 60002 }, { #x, x[8193], x[-1] })
  end)

  it("refuse a range that never ends", function()
    raises("ValueError", "step", wick.arange, 0, 1, 0)
    raises("ValueError", "negative step", wick.arange, 3, 1)
    raises("ValueError", "finite", wick.arange, math.huge)
    raises("ValueError", "too many", wick.arange, 0, 1, 1e-300)
  end)

  it("end linspace and logspace exactly on the end", function()
    assert.equal(0.3, wick.linspace(0.1, 0.3, 7, { dtype = "float64" })[-1])
    close({ 2, 1, 0 }, wick.linspace(wick.tensor(2), 0, 3))
    close({ 4 }, wick.linspace(4, 9, 1))
    close({ 1, 2, 4, 8 }, wick.logspace(0, 3, 4, 2))
  end)
end)
