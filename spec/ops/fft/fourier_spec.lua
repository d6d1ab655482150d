local matrices = require "spec.ops.linalg.support"
local support = require "spec.support"
local wick = require "wick"
local fft, T, close, raises = wick.fft, wick.tensor, support.close, support.raises
local random, same = matrices.random, matrices.same

before_each(function()
  wick.manual_seed(4)
end)

---Some terms of the transform along the last dimension, from its definition.
local function by_definition(x, terms)
  local n = x:size(-1)
  local angles = (wick.arange(n):outer(terms - 1) % n):double() * (-2 * math.pi / n)
  return x:to("complex128"):matmul(wick.polar(wick.ones_like(angles), angles))
end

describe("a transform", function()
  -- Each radix, rows in lanes and over them, and primes that need a chirp.
  for _, n in ipairs({ 1, 2, 3, 4, 7, 30, 61, 67, 128, 134, 289, 400, 1001, 4096, 4099, 6006 }) do
    it(("of %d points keeps to the definition"):format(n), function()
      local terms = wick.cat({ wick.randint(1, n + 1, { 12 }), T({ 1, n, math.floor(n / 2) + 1 }):long() })
      for _, rows in ipairs({ 1, 19 }) do
        for dtype, tolerance in pairs({ complex64 = 2e-6, complex128 = 1e-13 }) do
          local z = random({ rows, n }, dtype)
          local x, spectrum = z.real, fft.fft(z)
          same(by_definition(z, terms), spectrum:index_select(2, terms), tolerance)
          same(z, fft.ifft(spectrum.T, { dim = 1 }).T, tolerance)
          same(fft.fft(x):narrow(2, 1, math.floor(n / 2) + 1), fft.rfft(x), tolerance)
          same(x, fft.irfft(fft.rfft(x), n), tolerance)
        end
      end
    end)
  end

  it("pads, cuts and scales", function()
    close({ { 3, 0 }, { 1, -2 }, { -1, 0 } }, wick.view_as_real(fft.rfft(T({ 1, 2 }), 4)))
    close({ { 1.5, 0 }, { -0.5, 0 } }, wick.view_as_real(fft.fft(T({ 1, 2, 9 }):long(), 2, -1, "forward")))
    close({ 2, 0, 0, 0 }, fft.hfft(wick.ones(3), { norm = "ortho" }))
  end)

  it("over several dimensions is one along each", function()
    local x = random({ 3, 4, 5 })
    same(fft.fft(fft.rfft(x, nil, 1), 6, 3), fft.rfftn(x, { 6, -1 }, { 3, 1 }))
    same(x, fft.hfft2(fft.ihfft2(x), { 4, 5 }))
    same(x, fft.ifftn(fft.fftn(x)))
  end)

  it("of a real signal is that of the same as a complex one", function()
    for _, shape in ipairs({ { 3, 4, 5 }, { 2, 5, 6 }, { 2, 3, 1 } }) do
      local x = random(shape)
      for _, dims in ipairs({ { 3 }, { 1, 3 }, { 1, 2, 3 } }) do
        for _, transform in ipairs({ fft.fftn, fft.ifftn }) do
          same(transform(x:cdouble(), nil, dims), transform(x, nil, dims))
        end
      end
      matrices.differentiates(fft.ifft2, x)
    end
  end)

  it("keeps NaN to its own row", function()
    close({ 4, 0, 0 }, fft.rfft(T({ { 1, 1, 1, 1 }, { 0 / 0, 0, 0, 0 } })):abs()[1])
  end)

  for _, n in ipairs({ 1, 5, 6, 67 }) do
    it(("of %d points has a gradient, which has its own"):format(n), function()
      for name, dtype in pairs({
        fft = "complex128",
        irfft = "complex128",
        hfft = "complex128",
        rfft = "float64",
        ihfft = "float64",
      }) do
        matrices.differentiates(function(x)
          return fft[name](x, n, 1)
        end, random({ 5, 2 }, dtype))
      end
    end)
  end

  for _, device in ipairs({ "cpu", "meta" }) do
    it("is checked on " .. device, function()
      local x = wick.ones({ 4 }, { device = device })
      raises("ValueError", "at least 1 point", fft.fft, x, 0)
      raises("TypeError", ":float()", fft.fft, x:half())
      raises("TypeError", "rfft", fft.rfft, fft.fft(x))
      raises("ShapeError", "at least 2 dimensions", fft.fft2, x)
      raises("ValueError", "fft", fft.fft, x, 2 ^ 62)
    end)
  end
end)

describe("frequencies", function()
  it("wrap around, until they are shifted", function()
    close({ 0, 2, 4, -4, -2 }, fft.fftfreq(5, 0.1))
    close({ 0, 0.25, 0.5 }, fft.rfftfreq(4))
    close({ -4, -2, 0, 2, 4 }, fft.fftshift(fft.fftfreq(5, 0.1)))
    close({ 3, 4, 5, 1, 2 }, fft.ifftshift(T({ 1, 2, 3, 4, 5 })))
  end)
end)

describe("a window", function()
  it("is periodic unless told otherwise", function()
    close({ 0, 0.5, 1, 0.5 }, wick.hann_window(4))
    close({ 0.08, 1, 0.08 }, wick.hamming_window(3, false))
    close({ 0, 0.34, 1, 0.34 }, wick.blackman_window(4))
    close({ 0, 2 / 3, 2 / 3, 0 }, wick.bartlett_window(4, false))
    close({ 1 / 2.2795853, 1, 1 / 2.2795853 }, wick.kaiser_window(3, false, 2))
    close({ 1 }, wick.hann_window(1))
  end)
end)

describe("stft", function()
  local window = wick.hann_window(12, { dtype = "float64" })

  it("transforms each windowed frame", function()
    local x = random({ 2, 40 })
    local spectra = x:stft(12, 5, { window = window, center = false })
    assert.same({ 2, 7, 6 }, spectra.shape)
    same(by_definition(x:narrow(2, 11, 12) * window, wick.arange(1, 8)), spectra:select(3, 3))
  end)

  it("is undone by istft", function()
    local x = random({ 2, 43 })
    same(x, x:stft(16, 5, 12, window):istft(16, 5, 12, window, { length = 43 }))
    matrices.differentiates(function(z)
      return z:istft(12, 5, nil, window)
    end, random({ 7, 4 }, "complex128"))
  end)

  it("cannot be undone where the windows leave a gap", function()
    raises("RuntimeError", "gap", wick.istft, random({ 7, 4 }, "complex128"), 12, 12, nil, window)
  end)
end)
