local wick = require "wick"

-- Element i, j, k of each operand is a known function of its position, so any mistake in a stride shows.
local function ramp(shape, order, dtype)
  local stored, back = {}, {}
  for d, from in ipairs(order) do
    stored[d], back[from] = shape[from], d
  end
  local values = wick.arange(shape[1] * shape[2] * shape[3]):remainder(97):view(shape)
  return wick.empty(stored, { dtype = dtype }):permute(back):copy_(values)
end

describe("the strided loop", function()
  local ORDERS = { { 1, 2, 3 }, { 3, 2, 1 }, { 2, 3, 1 }, { 1, 3, 2 } }
  local DTYPES = { "float32", "float64", "int16", "float16" }

  for _, shape in ipairs({ { 2, 3, 5 }, { 3, 700, 3 }, { 2, 3, 2500 }, { 5, 130, 131 }, { 700, 3, 4 } }) do
    it("adds operands of any layout, dtype and broadcast at " .. table.concat(shape, "x"), function()
      for trial = 0, 7 do
        local narrow = { shape[1], shape[2], shape[3] }
        if trial % 4 > 0 then narrow[trial % 4] = 1 end
        local a = ramp(shape, ORDERS[trial % 3 + 1], DTYPES[trial % 2 + 1])
        local b = ramp(narrow, ORDERS[math.floor(trial / 2) + 1], DTYPES[math.floor(trial / 2) + 1])
        local sum, wrong = (a + b):tolist(), 0
        for i = 0, shape[1] - 1 do
          for j = 0, shape[2] - 1 do
            for k = 0, shape[3] - 1 do
              local left = (i * shape[2] + j) * shape[3] + k
              local right = (i % narrow[1] * narrow[2] + j % narrow[2]) * narrow[3] + k % narrow[3]
              wrong = wrong + (sum[i + 1][j + 1][k + 1] == left % 97 + right % 97 and 0 or 1)
            end
          end
        end
        assert.equal(0, wrong)
      end
    end)
  end

  it("transposes elements of every size, into any dtype, with ragged edges", function()
    local rows, columns = wick.arange(77):view(77, 1), wick.arange(43)
    for _, from in ipairs({ "uint8", "bfloat16", "float32", "int64", "complex128" }) do
      local turned = (columns:view(43, 1) * 2 + rows:t()):to(from):t()
      for _, to in ipairs({ from, "float64", "int16" }) do
        assert.same((rows + columns * 2):tolist(), wick.empty(77, 43, { dtype = to }):copy_(turned):long():tolist())
      end
    end
  end)

  it("copies and repeats rows of every short length, and touches nothing beside them", function()
    for _, dtype in ipairs({ "uint8", "bfloat16", "float32", "float64" }) do
      for length = 2, 70 do
        local values, column = wick.randint(1, 100, { 5, length + 1 }):to(dtype), wick.randint(1, 100, { 5, 1 })
        local rows = values:tolist()
        for _, source in ipairs({ values:narrow(2, 2, length), column:to(dtype):expand(5, length) }) do
          local target, expected = wick.zeros({ 5, length + 2 }, { dtype = dtype }), {}
          target:narrow(2, 2, length):copy_(source)
          for i = 1, 5 do
            expected[i] = { 0, [length + 2] = 0 }
            for j = 2, length + 1 do
              expected[i][j] = source:stride(2) == 0 and column[i][1] or rows[i][j]
            end
          end
          assert.same(expected, target:tolist())
        end
      end
    end
  end)
end)
