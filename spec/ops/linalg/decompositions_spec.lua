local matrices = require "spec.ops.linalg.support"
local support = require "spec.support"
local wick = require "wick"
local linalg, T, close, raises = wick.linalg, wick.tensor, support.close, support.raises
local random, same, identity = matrices.random, matrices.same, matrices.identity

before_each(function()
  wick.manual_seed(2)
end)

local function assert_orthonormal(columns)
  same(identity(columns, columns:size(-1)), columns.mH:matmul(columns))
end

describe("a very wide matrix", function()
  it("is factored in little more memory than its own", function()
    local a = wick.ones(1, 1e6)
    collectgarbage()
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + 20e6)
    finally(wick.set_memory_limit)
    assert.is_true(a:geqrf():equal(a))
  end)
end)

for _, dtype in ipairs(matrices.DTYPES) do
  for _, shape in ipairs({ { 40, 5, 3 }, { 2, 3, 5 }, { 140, 133 } }) do
    describe(("%s matrices of %s"):format(dtype, table.concat(shape, " by ")), function()
      it("are Q R", function()
        local a = random(shape, dtype)
        local q, r = linalg.qr(a, "complete")
        assert_orthonormal(q)
        same(a, q:matmul(r:triu()))
        same(a, wick.matmul(linalg.qr(a)))
        local packed, tau = a:geqrf()
        same(a, packed:ormqr(tau, r))
        same(r, packed:ormqr(tau, a, true, true))
      end)

      it("are U S Vh", function()
        local a = random(shape, dtype)
        local u, s, vh = linalg.svd(a, false)
        same(a, (u * s:unsqueeze(-2)):matmul(vh))
        same(s, linalg.svdvals(a))
        u, s, vh = linalg.svd(a)
        assert_orthonormal(u)
        assert_orthonormal(vh)
        same(s:sum(-1), linalg.matrix_norm(a, "nuc"))
      end)

      it("leave residuals of least squares at right angles to their columns", function()
        local a = random(shape, dtype)
        local b = random({ a:size(-2), 2 }, dtype)
        for _, driver in ipairs({ "gels", "gelsd" }) do
          same(a.mH:matmul(b), a.mH:matmul(a:matmul((linalg.lstsq(a, b, { driver = driver })))))
        end
      end)
    end)
  end

  describe("eigenvectors in " .. dtype, function()
    it("are only scaled by their matrix", function()
      local a = random({ 3, 30, 30 }, dtype)
      local values, vectors = linalg.eig(a)
      same(vectors * values:unsqueeze(-2), a:to(vectors.dtype):matmul(vectors))
      same(a:diagonal(0, -2, -1):sum(-1), linalg.eigvals(a):sum(-1))
    end)

    it("are orthonormal for a Hermitian matrix, of which one triangle is read", function()
      local a = random({ 3, 30, 30 }, dtype)
      a = a + a.mH
      local values, vectors = linalg.eigh(a:triu() + wick.full_like(a, 0 / 0):tril(-1), "U")
      assert_orthonormal(vectors)
      same(vectors * values:unsqueeze(-2), a:matmul(vectors))
      same(values, linalg.eigvalsh(a))
    end)
  end)

  describe("the gradient in " .. dtype, function()
    local function square(a)
      return a:narrow(-1, 1, 3):narrow(-2, 1, 3)
    end
    -- Each result is one that the phases of the vectors do not change.
    for name, fn in pairs({
      qr = function(a)
        local q, r = linalg.qr(a)
        return q:sin():matmul(r)
      end,
      svd = function(a)
        local u, s, vh = linalg.svd(a, false)
        return u:matmul(vh) * s:sum()
      end,
      eigh = function(a)
        local values, vectors = linalg.eigh(a:matmul(a.mH):narrow(-1, 1, 3):narrow(-2, 1, 3))
        return (vectors * values:sin():unsqueeze(-2)):matmul(vectors.mH)
      end,
      eig = function(a)
        local values, vectors = linalg.eig(square(a))
        return vectors:abs():sum(-1) * values:sin():sum()
      end,
      pinv = linalg.pinv,
      householder_product = function(a)
        return linalg.householder_product(square(a), a:select(-1, 1):narrow(-1, 1, 2))
      end,
    }) do
      it("of " .. name .. " is right, and so is its own", function()
        matrices.differentiates(fn, random({ 2, 5, 3 }, dtype))
        matrices.differentiates(fn, random({ 3, 5 }, dtype))
      end)
    end
  end)
end

describe("a small qr", function()
  it("takes columns whose squares would overflow or vanish", function()
    for _, scale in ipairs({ 1e-30, 1e30 }) do
      local q, r = linalg.qr(T({ { 3 }, { 4 } }) * scale)
      close({ { -0.6 }, { -0.8 } }, q)
      close({ { -5 } }, r / scale)
    end
  end)
end)

describe("singular values", function()
  local a = T({ { 3, 0, 0 }, { 0, -0.5, 0 } })

  it("give ranks, norms and pseudoinverses", function()
    close(2, linalg.matrix_rank(a))
    close(1, linalg.matrix_rank(a, { rtol = 0.2 }))
    close(6, linalg.cond(a))
    close(0.5, linalg.norm(a, -2))
    close(3.5, a:norm("nuc"))
    close({ { 1 / 3, 0 }, { 0, 0 }, { 0, 0 } }, linalg.pinv(a, { atol = 1 }))
  end)

  it("are cut by pinv where the bounds from QR leave a doubt", function()
    local q = linalg.qr(random({ 30, 3 }))
    for _, small in ipairs({ 1e-2, 1.01e-4, 0.99e-4, 0 }) do
      local tall = q * T({ 1, 1, small }):double()
      local expected = q * T({ 1, 1, small > 1e-4 and 1 / small or 0 }):double()
      same(expected.T, linalg.pinv(tall, { rtol = 1e-4 }), 1e-6)
      same(expected, linalg.pinv(tall.T, { rtol = 1e-4 }), 1e-6)
    end
  end)

  it("give the shortest solution where the rank is low", function()
    local x, residuals, rank = linalg.lstsq(wick.ones(3, 2), T({ 1, 2, 3 }), { driver = "gelsd" })
    close({ 1, 1 }, x)
    close(1, rank)
    assert.equal(0, residuals:numel())
  end)

  it("of nothing come with a full basis", function()
    close(wick.eye(2), (linalg.svd(wick.ones(2, 0))))
    close(wick.eye(2), (linalg.qr(wick.ones(2, 0), "complete")))
  end)
end)

describe("LAPACK", function()
  it("is not shown NaN", function()
    for _, fn in ipairs({ linalg.svd, linalg.eigvalsh, linalg.eig, linalg.pinv }) do
      raises("RuntimeError", "NaN", fn, wick.full({ 3, 3 }, 0 / 0))
    end
  end)

  it("starts no threads and leaves the caller's processors as they were", function()
    local ok, output = support.run_lua([[
      local wick = require "wick"
      wick.set_num_threads(1)
      local function status()
        local text = assert(io.open("/proc/self/status")):read("*a")
        return text:match("Threads:%s*%d+") .. text:match("Cpus_allowed:%s*%S+")
      end
      local matrix = wick.randn(200, 200)
      local before = status()
      wick.linalg.svd(matrix)
      assert(status() == before, status())
    ]])
    assert(ok, output)
  end)

  it("is not called with too little address space, in which it would hang #posix", function()
    local _, output = support.run_lua(
      [[
      local wick = require "wick"
      local x, pid = wick.eye(300), io.open("/proc/self/stat"):read("*n")
      local bytes = io.open("/proc/self/status"):read("*a"):match("VmSize:%s*(%d+)") * 1024
      os.execute(("prlimit --pid %d --as=%.0f --cpu=20"):format(pid, bytes + 100e6))
      print(pcall(wick.linalg.svdvals, x))
    ]],
      "export WICK_NUM_THREADS=1"
    )
    assert.matches("OutOfMemoryError: OpenBLAS needs", output)
  end)

  it("is named when it is missing, and small systems do without", function()
    local _, output = support.run_lua(
      [[
      local wick = require "wick"
      print(wick.eye(3):det():item() == 1, pcall(wick.linalg.svd, wick.eye(3)))
    ]],
      "touch libopenblas.so.0; export LD_LIBRARY_PATH=.:$LD_LIBRARY_PATH"
    )
    assert.matches("^true\tfalse\t.*NotImplementedError.*hint: install the package libopenblas0", output)
  end)
end)
