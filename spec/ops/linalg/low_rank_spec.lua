local matrices = require "spec.ops.linalg.support"
local support = require "spec.support"
local wick = require "wick"
local random, same = matrices.random, matrices.same

before_each(function()
  wick.manual_seed(3)
end)

local function rebuilt(u, s, v)
  return (u * s:unsqueeze(-2)):matmul(v.mH)
end

describe("svd_lowrank", function()
  for _, dtype in ipairs({ "float64", "complex128" }) do
    it("recovers tall and wide matrices of low rank in " .. dtype, function()
      local a, shift = random({ 2, 9, 3 }, dtype):matmul(random({ 3, 7 }, dtype)), random({ 7 }, dtype)
      same(a, rebuilt(wick.svd_lowrank(a)))
      same(a.mT, rebuilt(wick.svd_lowrank(a.mT, 3, 0)))
      same(a, rebuilt(wick.svd_lowrank(a + shift, { q = 3, M = shift })))
    end)
  end

  it("gives no more values than the shorter side has, on meta too", function()
    local u, s, v = wick.svd_lowrank(wick.empty({ 9, 4 }, { device = "meta" }))
    assert.same({ { 9, 4 }, { 4 }, { 4, 4 } }, { u.shape, s.shape, v.shape })
  end)

  it("has the gradient of the exact values at full rank", function()
    local a = random({ 5, 3 }, "float64"):requires_grad_()
    local _, s = wick.svd_lowrank(a)
    same(2 * a:detach(), wick.autograd.grad(s:square():sum(), { a })[1])
  end)
end)

describe("pca_lowrank", function()
  it("finds the line that points lie on, wherever it is", function()
    local points = wick.tensor({ { -1 }, { 0 }, { 1 } }) * wick.tensor({ 3, 4 }) + 10
    local _, s, v = wick.pca_lowrank(points, 1)
    support.close({ math.sqrt(50) }, s)
    support.close({ { 0.6 }, { 0.8 } }, v:abs())
    support.close(points, rebuilt(wick.pca_lowrank(points, { center = false })), 1e-4)
  end)

  it("refuses counts out of range", function()
    for _, options in ipairs({ { q = 3 }, { q = -1 }, { niter = -1 } }) do
      local _, err = pcall(wick.pca_lowrank, wick.ones(4, 2), options)
      assert.equal("ValueError", wick.error_kind(err))
    end
  end)
end)
