local support = require "spec.support"
local wick = require "wick"

local close, F = support.close, wick.nn.functional

local function long(values)
  return wick.tensor(values, { dtype = "int64" })
end

local function within_kilobytes(fn)
  collectgarbage()
  wick.reset_peak_memory_stats()
  local before = wick.memory_stats().allocated_bytes
  local result = fn()
  assert.is_true(wick.memory_stats().peak_bytes - before < 4096)
  return result
end

describe("using a few rows of a large table takes memory only for those:", function()
  for _, dtype in ipairs({ "uint8", "int32", "bfloat16", "float32" }) do
    local values = wick.tensor({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, { dtype = dtype })
    for name, add in pairs({
      index_add_ = function(x)
        x:index_add_(1, long({ 9000, 2, 9000 }), values)
      end,
      scatter_add_ = function(x)
        x:scatter_add_(1, long({ { 9000, 9000 }, { 2, 2 }, { 9000, 9000 } }), values)
      end,
      index_put_ = function(x)
        x:index_put_({ long({ { 9000 }, { 2 }, { -1 } }), long({ 1, -1 }) }, values, true)
      end,
    }) do
      it(name .. " in " .. dtype, function()
        local x = wick.ones({ 9000, 2 }, { dtype = dtype })
        within_kilobytes(function()
          add(x)
        end)
        assert.same({ { 4, 5 }, { 7, 9 } }, x:index_select(1, long({ 2, 9000 })):tolist())
        assert.equal(18000 + 21, x:double():sum():item())
      end)
    end
  end

  -- What 2 becomes on meeting 1 and 5, with and without itself.
  local REDUCED = { sum = { 8, 6 }, prod = { 10, 5 }, mean = { 8 / 3, 3 }, amax = { 5, 5 }, amin = { 1, 1 } }
  for how, expected in pairs(REDUCED) do
    for i, include_self in ipairs({ true, false }) do
      it(
        ("scatter_reduce_ and index_reduce_ by %s, %s self"):format(how, include_self and "with" or "without"),
        function()
          local options, values = { include_self = include_self }, wick.tensor({ { 1, 5 }, { 2, 2 }, { 5, 1 } })
          local x, y = wick.full({ 9000, 2 }, 2), wick.full({ 2, 9000 }, 2)
          within_kilobytes(function()
            x:scatter_reduce_(1, long({ { 9000, 7 }, { 7, 3 }, { 9000, 7 } }), values, how, options)
            if how ~= "sum" then y:index_reduce_(2, long({ 9000, 3, 9000 }), values.T, how, options) end
          end)
          local doubled = include_self and (how == "sum" or how == "prod") and 4 or 2
          close({ { 2, doubled }, { doubled, expected[i] }, { expected[i], 2 } }, x[{ long({ 3, 7, 9000 }) }])
          assert.equal(18000 - 2, x:eq(2):sum():item() + x:eq(4):sum():item())
          if how ~= "sum" then
            close({ { doubled, expected[i] }, { doubled, expected[i] } }, y[{ {}, long({ 3, 9000 }) }])
          end
        end
      )
    end
  end

  it("a scatter_reduce_ that fails, and changes nothing", function()
    local x = wick.ones(9000)
    support.raises("IndexError", "9001", x.scatter_reduce_, x, 1, long({ 1, 9001 }), wick.zeros(2), "amin")
    assert.equal(1, x[1])
  end)

  it("additions to a half, which are rounded once", function()
    local x = wick.full({ 9000 }, 256, { dtype = "bfloat16" })
    within_kilobytes(function()
      x:index_add_(1, long({ 5, 5 }), wick.ones({ 2 }, { dtype = "bfloat16" }))
    end)
    assert.equal(258, x[5])
  end)

  it("embedding_bag of a half or a view", function()
    local rows = wick.arange(1, 9001):remainder(100):unsqueeze(2):expand(9000, 2)
    for _, weight in ipairs({ rows:bfloat16(), rows:float():t():contiguous():t() }) do
      local sums = within_kilobytes(function()
        return F.embedding_bag(long({ { 1, 8999, 7 }, { 7, 7, 3 } }), weight, { mode = "sum", padding_idx = 7 })
      end)
      assert.same({ { 100, 100 }, { 3, 3 } }, sums:tolist())
    end
  end)
end)
