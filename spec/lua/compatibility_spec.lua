local support = require "spec.support"
local wick = require "wick"

local close, raises, F = support.close, support.raises, wick.nn.functional

describe("PyTorch's lesser names", function()
  it("include constants and fields", function()
    close({ 1, -1 }, { math.log(wick.e), math.cos(wick.pi) })
    assert.is_true(wick.nan ~= wick.nan and wick.inf > 1e308)
    assert.same({ false, wick.strided, { 2, 3 } }, { wick.ones(1).is_sparse, wick.ones(1).layout, wick.Size({ 2, 3 }) })
  end)

  it("make typed tensors from values or sizes", function()
    local ids = wick.LongTensor({ { 1, 2 } })
    assert.same({ wick.int64, { { 1, 2 } } }, { ids.dtype, ids:tolist() })
    assert.same({ { 2, 3 }, { 0 } }, { wick.FloatTensor(2, 3).shape, wick.ByteTensor().shape })
    assert.same({ wick.float32, 0 }, { wick.scalar_tensor(3).dtype, wick.scalar_tensor(3).ndim })
    assert.equal(2 ^ 40 + 1, wick.scalar_tensor(2 ^ 40 + 1, { dtype = "int64" }):item())
  end)

  it("pass elements to Lua, and change nothing if that fails", function()
    local x = wick.tensor({ { 1, 4 }, { 9, 16 } }).T
    close({ { 1, 3 }, { 2, 4 } }, x:apply_(math.sqrt))
    close({ { 2, 3 }, { 2, 4 } }, x:map_(wick.tensor({ 2, 0 }), math.max))
    raises("TypeError", "got nil", x.apply_, x, function(value)
      return value == 2 and 0 or nil
    end)
    close({ { 2, 3 }, { 2, 4 } }, x)
  end)

  it("stand for other operators", function()
    local x = wick.tensor({ { { { 0, 3 } } } })
    close({ { { { 0, 1, 2, 3 } } } }, F.upsample_bilinear(x, { 1, 4 }))
    close({ { { { 0, 0, 3, 3 } } } }, F.upsample_nearest(x, { scale_factor = { 1, 2 } }))
    close(
      { { { 4, 2, 1 }, { 9, 3, 1 } }, { { 1 } } },
      { wick.vander(wick.tensor({ 2, 3 }), 3), wick.vander(wick.ones(1)) }
    )
    close({ { { { 3 } } } }, wick.max_pool2d(x, { 1, 2 }))
    close({ { { { 4 } } } }, x:narrow_copy(4, 2, 1):add_(1))
    close({ { { { 0, 3 } } } }, wick.dropout(x:to_dense(), 0.5, false))
  end)
end)

describe("wick.testing.assert_close", function()
  local assert_close, x = wick.testing.assert_close, wick.tensor({ 1, 2 })

  it("allows the dtype's rounding, or the tolerance given", function()
    assert.has_no.errors(function()
      assert_close({ x + 1e-6, n = 1 }, { x, n = 1 + 1e-9 })
      assert_close(x:double() + 0.1, x, { rtol = 0, atol = 0.2, check_dtype = false })
    end)
  end)

  it("says where the two differ", function()
    raises("ValueError", { 'actual["w"]', "1 of 2", "{2}" }, assert_close, { w = x:square() }, { w = x })
    raises("ValueError", "dtype float64, not float32", assert_close, x:double(), x)
    raises("ValueError", "shape {1, 2}, not {2}", assert_close, x:unsqueeze(1), x)
    raises("ValueError", "actual[2] is a tensor, not nil", assert_close, { x, x }, { x })
    raises("ValueError", "1 of 1", assert_close, wick.nan, wick.nan)
  end)
end)
