local matrices = require "spec.ops.linalg.support"
local support = require "spec.support"
local wick = require "wick"
local linalg, T, close, raises = wick.linalg, wick.tensor, support.close, support.raises
local random, same, identity = matrices.random, matrices.same, matrices.identity

before_each(function()
  wick.manual_seed(1)
end)

-- A kernel takes the first size, LAPACK the others, and the last halves its triangles twice.
for _, dtype in ipairs(matrices.DTYPES) do
  for _, n in ipairs({ 3, 20, 70 }) do
    describe(("%d %s equations"):format(n, dtype), function()
      it("are solved from either side, with batches that broadcast", function()
        local a, b = random({ 2, 1, n, n }, dtype), random({ 3, n, 67 }, dtype)
        same(b, a:matmul(linalg.solve(a, b)))
        same(b.mT, linalg.solve(a, b.mT, { left = false }):matmul(a))
        same(identity(a, n), a:matmul(a:inverse()))
        local factors, pivots = linalg.lu_factor(a)
        same(b, a.mH:matmul(linalg.lu_solve(factors, pivots, b, { adjoint = true })))
      end)

      it("have a Cholesky factor when positive-definite", function()
        local root, b = random({ 2, n, n }, dtype), random({ n, 2 }, dtype)
        local a = root:matmul(root.mH) + identity(root, n)
        local lower, upper = linalg.cholesky(a:tril()), linalg.cholesky(a:triu(), { upper = true })
        same(a, lower:matmul(upper))
        same(b, a:matmul(b:cholesky_solve(upper, true)))
        same(identity(a, n), a:matmul(lower:cholesky_inverse()))
        same(lower:diagonal(0, -2, -1):log():sum(-1) * 2, a:logdet())
      end)

      it("have LDL factors when symmetric, even with nothing on the diagonal", function()
        local below, b = random({ 2, n, n }, dtype):tril(-1), random({ n, 2 }, dtype)
        for hermitian, a in pairs({ [true] = below + below.mH, [false] = below + below.mT }) do
          local factors, pivots = linalg.ldl_factor(below, { hermitian = hermitian })
          same(b, a:matmul(linalg.ldl_solve(factors, pivots, b, { hermitian = hermitian })))
        end
      end)
    end)
  end

  describe("the gradient in " .. dtype, function()
    local function positive(a)
      return a:matmul(a.mH) + identity(a, 4)
    end
    for name, fn in pairs({
      inv = linalg.inv,
      det = linalg.det,
      slogdet = function(a)
        return wick.mul(linalg.slogdet(a))
      end,
      solve = function(a)
        return linalg.solve(a, a:sin(), { left = false })
      end,
      solve_triangular = function(a)
        return linalg.solve_triangular(a, a, { upper = true, unitriangular = true })
      end,
      cholesky = function(a)
        return linalg.cholesky(positive(a), { upper = true })
      end,
      ["a tall lu_factor"] = function(a)
        return (linalg.lu_factor(a:narrow(-1, 1, 2)))
      end,
      ["a wide lu_factor"] = function(a)
        return (linalg.lu_factor(a:narrow(-2, 1, 2)))
      end,
      matrix_exp = wick.matrix_exp,
      matrix_power = function(a)
        return a:matrix_power(-3)
      end,
    }) do
      it("of " .. name .. " is right, and so is its own", function()
        matrices.differentiates(fn, random({ 2, 4, 4 }, dtype))
      end)
    end
  end)
end

describe("a singular matrix", function()
  local singular = T({ { 1, 2 }, { 2, 4 } })

  it("is an error, or a position from the _ex forms", function()
    raises("RuntimeError", { "singular", "hint:" }, linalg.inv, singular)
    raises("RuntimeError", "singular", linalg.solve, wick.zeros(20, 20), wick.ones(20))
    raises("RuntimeError", "not positive-definite", linalg.cholesky, singular)
    close({ 0, 2 }, select(2, linalg.inv_ex(wick.stack({ wick.eye(2), singular }))))
    close(1, select(2, linalg.cholesky_ex(-wick.eye(20))))
    close(math.huge, linalg.cond(singular, "nuc"))
  end)

  it("has its cofactors as the gradient of its determinant", function()
    local a = singular:clone():requires_grad_()
    a:det():backward()
    close({ { 4, -2 }, { -2, 1 } }, a.grad)
  end)
end)

describe("a system", function()
  it("gives the determinant the sign of its exchanges", function()
    close(-2, T({ { 1, 2 }, { 3, 4 } }):det())
    close(1, wick.ones(0, 0):det())
  end)

  it("is factored without pivots on request", function()
    local p, l, u = linalg.lu(T({ { 1, 2 }, { 3, 4 } }), { pivot = false })
    assert.equal(0, p:numel())
    close({ { 1, 0 }, { 3, 1 } }, l)
    close({ { 1, 2 }, { 0, -2 } }, u)
  end)

  it("may be of tensors", function()
    local a, b = random({ 2, 3, 6 }), random({ 2, 3 })
    same(b, a:matmul(linalg.tensorsolve(a, b)))
    same(linalg.tensorsolve(a, b), wick.tensordot(linalg.tensorinv(a), b))
  end)

  it("refuses pivots that are out of range or unpaired", function()
    raises("IndexError", "Position 3", linalg.lu_solve, wick.eye(2), T({ 3, 2 }):int(), wick.eye(2))
    raises("IndexError", "Position -2", linalg.ldl_solve, wick.eye(2), T({ 1, -2 }):int(), wick.eye(2))
  end)

  for _, device in ipairs({ "cpu", "meta" }) do
    it("is checked on " .. device, function()
      local wide = wick.ones({ 2, 3 }, { device = device })
      raises("ShapeError", "square", linalg.inv, wide)
      raises("ShapeError", "2 rows", linalg.solve, wide:narrow(2, 1, 2), wide.T)
      raises("TypeError", ":float()", linalg.qr, wide:long())
    end)
  end
end)

describe("matrix_exp", function()
  for _, blocks in ipairs({ 1, 10 }) do
    it(("rotates %d planes by each matrix's own angle"):format(blocks), function()
      local angles, eye = T({ 0, 0.1, 40 }, { dtype = "float64" }):view(3, 1, 1), wick.eye(blocks):double()
      local turn = wick.kron(eye, T({ { 0, -1 }, { 1, 0 } }):double())
      same(angles:cos() * identity(eye, 2 * blocks) + angles:sin() * turn, (angles * turn):matrix_exp(), 1e-13)
    end)
  end

  it("ends at once on infinity", function()
    assert.is_false(wick.full({ 20, 20 }, math.huge):matrix_exp():isfinite():any():item())
  end)
end)
