local wick = require "wick"
local F = wick.nn.functional

describe("padding", function()
  it("gives an image with its channels last the same values and gradient, in PyTorch's layout", function()
    local x, amounts = wick.randn(2, 3, 40, 50), { 2, -1, 3, 1 }
    local seed = wick.randint(5, { 2, 3, 44, 51 }):float()
    for _, mode in ipairs({ "constant", "reflect", "replicate", "circular" }) do
      local plain, turned = x:clone():requires_grad_(), x:contiguous({ memory_format = wick.channels_last })
      local expected, actual = F.pad(plain, amounts, mode), F.pad(turned:requires_grad_(), amounts, mode)
      assert.is_true(actual:equal(expected))
      assert.equal(mode == "circular" and 44 * 51 or 1, actual:stride(2))
      expected:backward(seed)
      actual:backward(seed:contiguous({ memory_format = wick.channels_last }))
      assert.is_true(turned.grad:equal(plain.grad))
    end
  end)

  it("reflects every row of a matrix that takes several items", function()
    local x = wick.arange(300 * 200):view(300, 200)
    local rows = wick.cat({ x:narrow(1, 2, 1), x, x:narrow(1, 298, 2):flip(1) })
    assert.is_true(F.pad(x, { 0, 1, 1, 2 }, "reflect"):equal(wick.cat({ rows, rows:narrow(2, 199, 1) }, 2)))
  end)
end)
