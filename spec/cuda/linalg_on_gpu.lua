-- cuSOLVER and cuFFT against the cpu, by results that do not depend on the signs of vectors.
local support = require "spec.support"
local wick = require "wick"

local linalg, fft = wick.linalg, wick.fft

local function agrees(fn, x)
  local expected, actual = fn(x), fn(x:to("cuda:" .. wick.cuda.device_count() - 1))
  assert.is_true(actual.is_cuda)
  support.close(0, (actual:cpu() - expected):abs():max() / expected:abs():max(), 1e-3)
end

before_each(function()
  wick.manual_seed(5)
end)

for _, dtype in ipairs({ "float32", "complex128" }) do
  describe("in " .. dtype, function()
    for name, fn in pairs({
      inv = linalg.inv,
      cholesky = function(a)
        return linalg.cholesky(a:matmul(a.mH))
      end,
      qr = function(a)
        return wick.matmul(linalg.qr(a))
      end,
      eigh = function(a)
        return select(2, linalg.eigh(a)):abs()
      end,
      eig = function(a)
        return select(2, linalg.eig(a)):abs():sum(-1)
      end,
      svd = function(a)
        return linalg.pinv(a:narrow(-2, 1, 9))
      end,
      fftn = fft.fftn,
      rfft = function(a)
        return fft.rfft(a.real:flatten():narrow(1, 2, 30))
      end,
      irfft = function(a)
        return fft.irfft(a, 8, 2)
      end,
    }) do
      it(name .. " agrees with the cpu's", function()
        agrees(fn, wick.randn({ 2, 35, 35 }, { dtype = dtype }) + 8 * wick.eye(35))
      end)
    end
  end)
end

describe("cuFFT", function()
  it("is planned for more lengths than are kept", function()
    for n = 1, 40 do
      agrees(fft.fft, wick.randn({ n }, { dtype = "complex64" }))
    end
  end)
end)

describe("a singular matrix", function()
  it("is reported by the next synchronisation", function()
    support.raises("RuntimeError", "singular", function()
      linalg.inv(wick.zeros({ 20, 20 }, { device = "cuda" }))
      wick.cuda.synchronize()
    end)
  end)
end)
