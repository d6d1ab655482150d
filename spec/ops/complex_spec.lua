local support = require "spec.support"
local wick = require "wick"

local close = support.close

local function complex(pairs_of_parts)
  return wick.view_as_complex(wick.tensor(pairs_of_parts, { dtype = "float64" }))
end

-- From mpmath, at 0.25 + 0.125i and -2 - 3i.
local REFERENCE = {
  exp = { { 1.274007023101, 0.1600855264854 }, { -0.1339809149295, -0.01909851626114 } },
  expm1 = { { 0.2740070231007, 0.1600855264854 }, { -1.13398091493, -0.01909851626114 } },
  log = { { -1.274722585463, 0.4636476090008 }, { 1.282474678731, -2.158798930342 } },
  log1p = { { 0.2281187167408, 0.09966865249116 }, { 1.151292546497, -1.892546881192 } },
  sqrt = { { 0.5145427568179, 0.1214670679392 }, { 0.8959774761298, -1.674149228036 } },
  rsqrt = { { 1.84088413052, -0.4345737935033 }, { 0.2484994409113, 0.4643254526508 } },
  reciprocal = { { 3.2, -1.6 }, { -0.1538461538462, 0.2307692307692 } },
  sin = { { 0.2493393207206, 0.1214297003916 }, { -9.154499146911, 4.168906959967 } },
  cos = { { 0.976491911427, -0.03100609299129 }, { -4.189625690969, -9.109227893755 } },
  tan = { { 0.2511401928277, 0.1323273393791 }, { 0.003764025641504, -1.003238627354 } },
  sinh = { { 0.2506413514505, 0.1285911532375 }, { 3.590564589986, -0.5309210862485 } },
  cosh = { { 1.02336567165, 0.03149437324788 }, { -3.724545504915, 0.5118225699874 } },
  tanh = { { 0.2485503288399, 0.118005928629 }, { -0.9653858790221, 0.009884375038322 } },
  asin = { { 0.2505579941524, 0.1286736648967 }, { -0.5706527843211, -1.983387029917 } },
  acos = { { 1.320238332643, -0.1286736648967 }, { 2.141449111116, 1.983387029917 } },
  atan = { { 0.2484843024395, 0.1180898357345 }, { -1.409921049597, -0.2290726829685 } },
  asinh = { { 0.2492677327285, 0.1215134748409 }, { -1.968637925793, -0.9646585044076 } },
  acosh = { { 0.1286736648967, 1.320238332643 }, { 1.983387029917, -2.141449111116 } },
  atanh = { { 0.2510506510493, 0.1324086649529 }, { -0.1469466662255, -1.338972522294 } },
  sigmoid = { { 0.5624162316474, 0.03080501828999 }, { -0.154147649614, -0.02545268116361 } },
}

describe("complex numbers", function()
  for name, expected in pairs(REFERENCE) do
    it("have " .. name, function()
      close(expected, wick[name](complex({ { 0.25, 0.125 }, { -2, -3 } })), 1e-12)
    end)
  end

  local z, w = complex({ 3, 4 }), complex({ 1, -2 })

  it("add, multiply, divide and raise", function()
    close({ { 4, 2 }, { 2, 6 }, { 11, -2 }, { -1, 2 } }, { z + w, z - w, z * w, z / w })
    close({ { -7, 24 }, { -527, -336 }, { 1, 0 } }, { z ^ 2, z ^ 4, (z * 0) ^ 0 })
  end)

  it("divide without overflow", function()
    close({ -1, 2 }, (z * 1e200) / (w * 1e200))
  end)

  it("have a size, an angle, a sign and a conjugate", function()
    close({ 5, math.atan(4 / 3), { 0.6, 0.8 }, { 3, -4 } }, { z:abs(), z:angle(), z:sgn(), z:conj() })
    close({ 3, 4 }, wick.polar(z:abs(), z:angle()))
  end)

  it("take the side of a branch cut from the sign of zero", function()
    local above = complex({ -4, 0 })
    close({ { 0, 2 }, { 0, -2 } }, { above:sqrt(), above:conj():sqrt() })
  end)

  it("are made from parts of one floating dtype", function()
    assert.equal(wick.complex64, wick.complex(wick.ones(2), wick.ones(1)).dtype)
    support.raises("TypeError", "imag", wick.complex, wick.ones(1), wick.ones(1):double())
  end)

  it("can be equal but not ordered", function()
    assert.same({ true, false }, { z:eq(z):item(), z:eq(z:conj()):item() })
    support.raises("TypeError", "in call to lt", wick.lt, z, w)
  end)
end)

describe("a write through a view that changes between complex and real", function()
  it("reaches the gradient of the base, either way", function()
    local pairs_of = wick.tensor({ { 1, 2 }, { 3, 4 } }, { requires_grad = true })
    local real = pairs_of:clone()
    local viewed = wick.view_as_complex(real)
    viewed:narrow(1, 2, 1):mul_(wick.complex(wick.tensor(0), wick.tensor(1)))
    real:select(2, 1):sum():backward()
    assert.same({ { 1, 0 }, { 0, -1 } }, pairs_of.grad:tolist())

    local z = wick.view_as_complex(pairs_of:detach()):requires_grad_()
    viewed = z:clone()
    viewed.imag:mul_(3)
    wick.view_as_real(viewed):sum():backward()
    assert.same({ { 1, 3 }, { 1, 3 } }, wick.view_as_real(z.grad):tolist())
  end)
end)

describe("a complex function at infinity", function()
  local INF, PI = math.huge, math.pi
  -- From annex G of the C standard, at inf + i, -inf + i inf and -i inf.
  for name, expected in pairs({
    asin = { { PI / 2, INF }, { -PI / 4, INF }, { 0, -INF } },
    acos = { { 0, -INF }, { 3 * PI / 4, -INF }, { PI / 2, INF } },
    atan = { { PI / 2, 0 }, { -PI / 2, 0 }, { PI / 2, 0 } },
    asinh = { { INF, 0 }, { -INF, PI / 4 }, { INF, -PI / 2 } },
    acosh = { { INF, 0 }, { INF, 3 * PI / 4 }, { INF, -PI / 2 } },
    atanh = { { 0, PI / 2 }, { 0, PI / 2 }, { 0, -PI / 2 } },
    tanh = { { 1, 0 }, { -1, 0 }, { 0 / 0, 0 / 0 } },
  }) do
    it("has its limit for " .. name, function()
      close(expected, wick[name](complex({ { INF, 1 }, { -INF, INF }, { 0, -INF } })))
    end)
  end
end)
