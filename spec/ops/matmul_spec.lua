local support = require "spec.support"
local wick = require "wick"
local F, close, raises = wick.nn.functional, support.close, support.raises

local A = { { 1, 2, 3 }, { 4, 5, 6 } }
local B = { { 1, 0 }, { -1, 2 }, { 2, 1 } }
local AB = { { 5, 7 }, { 11, 16 } }

local function leaf(values)
  return wick.tensor(values, { requires_grad = true })
end

describe("matmul", function()
  for _, dtype in ipairs({ "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64" }) do
    it("multiplies " .. dtype, function()
      local a = wick.tensor(A, { dtype = dtype })
      local product = a:mm(a.T)
      assert.equal(a.dtype, product.dtype)
      assert.same({ { 14, 32 }, { 32, 77 } }, product:tolist())
    end)
  end

  it("multiplies many rows of bfloat16 at an odd depth", function()
    local a, b = wick.arange(2 * 70 * 5):view(2, 70, 5) % 7, wick.arange(2 * 9 * 5):view(2, 9, 5).mT % 5
    close((a:unsqueeze(4) * b:unsqueeze(2)):sum(3), a:bfloat16():bmm(b:bfloat16()):float(), 0)
  end)

  it("wraps integers round", function()
    local x = wick.tensor({ 100, 100 }, { dtype = "int8" })
    assert.equal(20000 % 256, x:dot(x):item())
  end)

  it("takes vectors on either side", function()
    local a = wick.tensor(A)
    close({ -2, -2 }, a:mv(wick.tensor({ 1, 0, -1 })))
    close({ 9, 12, 15 }, wick.tensor({ 1, 2 }):matmul(a))
    close(32, a[1]:dot(a[2]))
    close({ { 6, 15 }, { 12, 30 } }, wick.stack({ a, 2 * a }):matmul(wick.ones(3)))
    close({ { 5, 7, 9 }, { 10, 14, 18 } }, wick.ones(2):matmul(wick.stack({ a, 2 * a })))
  end)

  it("sums every element of long vectors", function()
    for _, n in ipairs({ 2 ^ 17, 2 ^ 17 + 5 }) do
      local x = wick.arange(1, 2 * n + 1):double()[{ { 1, -1, 2 } }]
      assert.equal(n * n, x:dot(wick.ones_like(x)):item())
    end
  end)

  it("broadcasts batches", function()
    local a, b = wick.tensor(A), wick.tensor(B)
    local product = wick.stack({ a, 2 * a }):unsqueeze(2):matmul(wick.stack({ b, -b, 3 * b }))
    assert.same({ 2, 3, 2, 2 }, product.shape)
    close(6 * wick.tensor(AB), product[2][3])
    close(-wick.tensor(AB), product[1][2])
  end)

  it("gives zeros for an empty sum, and nothing for an empty result", function()
    close({ { 0, 0 } }, wick.ones(1, 0):mm(wick.ones(0, 2)))
    close({ { 3, 3 } }, F.linear(wick.ones(1, 0), wick.ones(2, 0), wick.full({ 2 }, 3)))
    assert.same({ 2, 0, 4 }, wick.ones(2, 0, 3):matmul(wick.ones(3, 4)).shape)
  end)

  it("may write over a factor", function()
    local x = wick.tensor({ { 1, 2 }, { 3, 4 } })
    wick.mm(x, x, { out = x })
    close({ { 7, 10 }, { 15, 22 } }, x)
  end)

  it("passes gradients to both factors", function()
    local a, b = leaf({ A, A }), leaf(B)
    a:matmul(b):sum():backward()
    close({ { 1, 1, 3 }, { 1, 1, 3 } }, a.grad[2])
    close({ { 10, 10 }, { 14, 14 }, { 18, 18 } }, b.grad)
  end)

  for _, device in ipairs({ "cpu", "meta" }) do
    it("explains a mismatch on " .. device, function()
      local a = wick.ones({ 2, 3 }, { device = device })
      raises("ShapeError", { "{2, 3}", "argument #2 'mat2'", "hint: transpose" }, a.mm, a, a:clone())
      raises("TypeError", "argument #2", a.mm, a, a.T:double())
      raises("TypeError", "bool", a.mm, a:bool(), a.T:bool())
      raises("ShapeError", "batch of 1", a.bmm, a:unsqueeze(1), a.T:expand(4, 3, 2))
      raises("ShapeError", "argument #1", a.matmul, a:sum(), a)
      raises("ShapeError", { "4 features", "argument #1 'input'" }, F.linear, a, a:new_ones({ 5, 4 }))
      raises("ShapeError", "argument #3 'bias'", F.linear, a, a, a[1])
    end)
  end
end)

describe("addmm and its kin", function()
  it("scale both terms, and broadcast the first", function()
    local a, b, row = wick.tensor(A), wick.tensor(B), wick.tensor({ 10, 20 })
    close({ { 15, 24 }, { 27, 42 } }, row:addmm(a, b, { beta = 0.5, alpha = 2 }))
    close({ 16, 35 }, row:addmv(a, wick.ones(3)))
    close({ { 20, 34 }, { 32, 52 } }, row:addbmm(a:expand(2, 2, 3), b:expand(2, 3, 2)))
    close({ { { 15, 27 }, { 21, 36 } } }, row:baddbmm(a:unsqueeze(1), b:unsqueeze(1)))
  end)

  it("ignore a NaN that beta multiplies by 0", function()
    close(AB, wick.full({ 2 }, 0 / 0):addmm(wick.tensor(A), wick.tensor(B), { beta = 0 }))
  end)

  it("take a complex scale", function()
    local one = wick.ones({ 1, 1 }, { dtype = "complex64" })
    close({ { { 1, 2 } } }, one:addmm(one, one, { alpha = wick.complex(wick.tensor(0), wick.tensor(2)) }))
  end)

  it("work in place", function()
    local sum = wick.ones(2, 2)
    assert.equal(sum, sum:addmm_(wick.tensor(A), wick.tensor(B)))
    close({ { 6, 8 }, { 12, 17 } }, sum)
  end)

  it("scale the gradients", function()
    local row, a = leaf({ 10, 20 }), leaf(A)
    row:addmm(a, wick.tensor(B), { beta = 3, alpha = 2 }):sum():backward()
    close({ 6, 6 }, row.grad)
    close({ { 2, 2, 6 }, { 2, 2, 6 } }, a.grad)
  end)
end)

describe("linear", function()
  it("maps the last dimension, and has the three gradients", function()
    local x, weight, bias = leaf({ { { 1, 0, -1 } }, { { 2, 2, 2 } } }), leaf(A), leaf({ 1, -1 })
    local y = F.linear(x, weight, bias)
    close({ { { -1, -3 } }, { { 13, 29 } } }, y)
    y:sum():backward()
    close({ { { 5, 7, 9 } }, { { 5, 7, 9 } } }, x.grad)
    close({ { 3, 2, 1 }, { 3, 2, 1 } }, weight.grad)
    close({ 2, 2 }, bias.grad)
  end)

  it("takes a vector as the weight", function()
    close({ { 7, 17 }, { 7, 17 } }, F.linear(wick.tensor({ A, A }), wick.ones(3), wick.tensor({ 1, 2 })))
  end)
end)
