local support = require "spec.support"
local wick = require "wick"

local special, close = wick.special, support.close
local INF, NAN = math.huge, 0 / 0

local function double(values)
  return wick.tensor(values, { dtype = "float64" })
end

local function trigamma(x)
  return x:polygamma(1)
end

-- Arguments and then the value, from mpmath, in each of the ranges that has its own method.
local REFERENCE = {
  ndtri = {
    { 1e-300, -37.0470962993612 },
    { 1e-09, -5.99780701500769 },
    { 0.3, -0.524400512708041 },
    { 0.999, 3.09023230616781 },
  },
  erfinv = { { 1e-09, 8.86226925452758e-10 }, { -0.6, -0.595116081449995 }, { 0.999999999999, 5.0420318985727 } },
  erfcx = {
    { -5, 144009798674.661 },
    { 0.5, 0.615690344192926 },
    { 24, 0.0234875460636826 },
    { 300, 0.00188062149737806 },
  },
  log_ndtr = { { -60, -1805.01356068057 }, { -0.5, -1.17591176159362 }, { 6, -9.86587645524376e-10 } },
  ndtr = { { -20, 2.75362411860623e-89 }, { 0.5, 0.691462461274013 } },
  entr = { { 0.3, 0.361191841297781 } },
  logit = { { 0.3, -0.847297860387204 } },
  gammaln = { { -2.5, -0.0562437164976741 }, { 30, 71.257038967168 } },
  digamma = { { -7.3, 4.33730730551005 }, { 0.01, -100.560885457869 }, { 50, 3.90198967342789 } },
  zeta = {
    { 2, 1, 1.64493406684823 },
    { 1.01, 30, 96.6721928290015 },
    { 60, 2, 8.67361738011993e-19 },
    { 3, 1e150, 5e-301 },
    { 3, -40.25, -62.0122523031262 },
  },
  gammainc = { { 0.5, 0.001, 0.0356705917296799 }, { 3, 9, 0.993767804893623 }, { 900, 880, 0.254454374008727 } },
  gammaincc = {
    { 1e-20, 0.001, 6.33153936413615e-20 },
    { 1e-7, 1, 2.19383956843024e-8 },
    { 0.5, 80, 1.1314837902433e-36 },
    { 3, 1, 0.919698602928606 },
    { 20000, 20001, 0.496238841629646 },
    { 20000, 20500, 0.000225028035642341 },
  },
  i0 = { { -0.5, 1.06348337074132 }, { 19, 16446190.4406117 }, { -40, 1.48947747934199e+16 } },
  i0e = { { 3, 0.243000354161825 }, { 5000, 0.00564203689874459 } },
  modified_bessel_k0 = { { 0.001, 7.02368880056238 }, { 1.9, 0.128845979276047 }, { 2.1, 0.100783740889967 } },
  scaled_modified_bessel_k0 = { { 0.5, 1.52410938577391 }, { 5000, 0.0177240954454323 } },
  bessel_j0 = { { -3, -0.260051954901933 }, { 40, 0.00736689058423729 } },
  bessel_y0 = { { 0.1, -1.53423865135037 }, { 40, 0.125936417058261 } },
  i1 = { { -0.5, -0.257894305390896 }, { 19, 16007373.785837 }, { -40, -1.47073961632594e+16 } },
  i1e = { { 3, 0.196826713297301 }, { 5000, 0.00564147266683889 } },
  modified_bessel_k1 = { { 0.001, 999.996238156086 }, { 1.9, 0.159660153032668 }, { 2.1, 0.122746411533508 } },
  scaled_modified_bessel_k1 = { { 0.5, 2.73100970821179 }, { 5000, 0.0177258677663741 } },
  bessel_j1 = { { -3, -0.339058958525936 }, { 40, 0.126038318037585 } },
  bessel_y1 = { { 0.1, -6.45895109470203 }, { 40, -0.00579350582154963 } },
  spherical_bessel_j0 = { { 2, 0.454648713412841 } },
  airy_ai = {
    { -50, -0.161881423612321 },
    { -7.1, 0.254036328561978 },
    { -6.8, 0.0121045242773649 },
    { 0, 0.355028053887817 },
    { 2.2, 0.0256104044217732 },
    { 30, 3.2082175915505e-49 },
  },
  chebyshev_polynomial_t = { { 0.3, 5, 0.99888 }, { -0.3, 101, 0.598773193034757 }, { -1.01, 101, -789009.418872293 } },
  chebyshev_polynomial_u = { { 0.3, 5, 1.01376 }, { -1, 101, -102 } },
  chebyshev_polynomial_v = { { 0.3, 5, 0.96416 } },
  shifted_chebyshev_polynomial_w = { { 0.3, 80, 0.718583821476839 } },
  hermite_polynomial_h = { { 0.3, 9, 7010.287658496 } },
  hermite_polynomial_he = { { 0.3, 9, 250.390686483 } },
  laguerre_polynomial_l = { { 2.5, 9, -0.757432914074556 } },
  legendre_polynomial_p = { { 0.3, 9, 0.0637003817578125 } },
}

-- The same to full precision, where a series is at its limit or gives way to another.
local AT_THE_SEAMS = {
  erf = {
    bound = 2,
    only_float64 = true,
    { 9.313225746154785e-10, 1.050884991041862e-09 },
    { 0.3125, 0.341468633501595 },
    { 0.96875, 0.8293191505933152 },
    { 1, 0.8427007929497149 },
    { -2.5, -0.999593047982555 },
  },
  erfc = {
    bound = 5,
    only_float64 = true,
    { -1.5, 1.9661051464753108 },
    { 0.015625, 0.982370510217358 },
    { 0.75, 0.28884436634648486 },
    { 3.3125, 2.8053126041729303e-06 },
    { 8.875, 3.918013810172091e-36 },
    { 26.3125, 4.4481887530465425e-303 },
  },
  i0e = {
    bound = 12,
    { 0.25, 0.7910171621397194 },
    { 9.875, 0.12866268539224784 },
    { 10.125, 0.1270198509179449 },
    { 19.875, 0.09006593080300508 },
    { -20.125, 0.08949739411287086 },
  },
  i1 = {
    bound = 12,
    { 0.25, 0.12597910894546793 },
    { 9.875, 2370.7532947729965 },
    { 10.125, 3009.4387851278743 },
    { 19.875, 37579346.51282866 },
    { -20.125, -47964035.54323981 },
  },
  bessel_j0 = {
    bound = 4,
    { 0.25, 0.9844359292958527 },
    { -3, -0.26005195490193345 },
    { 7.875, 0.19978864744709898 },
    { 1.75, 0.36903253018515075 },
    { 2, 0.22389077914123567 },
    { 1000000, 0.00033104301373987376 },
    { 2000000, 3.9612851313854426e-05 },
  },
  bessel_j1 = {
    bound = 4,
    { 0.25, 0.12402597732272692 },
    { -3, -0.3390589585259365 },
    { 7.875, 0.21494032069496063 },
    { 1.75, 0.5801561976389925 },
    { 2, 0.5767248077568734 },
    { 1000000, -0.000725968356813763 },
    { 2000000, -0.0005627972077467921 },
  },
  bessel_y0 = {
    bound = 4,
    { 0.25, -0.9315730249300587 },
    { 3, 0.3768500100127904 },
    { 7.875, 0.20190658897428201 },
    { 1.75, 0.46549262864690605 },
    { 2, 0.5103756726497451 },
    { 1000000, -0.0007259685223351791 },
    { 2000000, -0.0005627972176499873 },
  },
  bessel_y1 = {
    bound = 4,
    { 0.25, -2.7041052293152825 },
    { 3, 0.3246744247918 },
    { 7.875, -0.18741174490551302 },
    { 1.75, -0.2539729859462457 },
    { 2, -0.10703243154093754 },
    { 1000000, -0.00033104337672417626 },
    { 2000000, -3.961299201316008e-05 },
  },
  modified_bessel_k0 = {
    bound = 8,
    { 0.25, 1.5415067512483027 },
    { 2, 0.11389387274953344 },
    { 2.125, 0.0977642576540254 },
    { 30, 2.1324774964630563e-14 },
  },
  scaled_modified_bessel_k1 = {
    bound = 8,
    { 0.25, 4.811276588171025 },
    { 2, 1.0334768470686886 },
    { 2.125, 0.9949963018338276 },
    { 30, 0.2316541293777118 },
  },
  erfcx = {
    bound = 4,
    { -8.125, 9.359478533706428e+28 },
    { -0.25, 1.358642370104722 },
    { 26.875, 0.020978598049133428 },
    { 27.125, 0.020785510027128144 },
    { 1000000000, 5.641895835477563e-10 },
  },
  airy_ai = {
    bound = 100,
    { -6.5, -0.2380203019971158 },
    { -2.125, 0.14692191656424264 },
    { -2, 0.22740742820168558 },
    { 2, 0.03492413042327438 },
    { 2.125, 0.028810683246957205 },
  },
  trigamma = {
    bound = 4,
    { 0.0009765625, 1048577.6425893921 },
    { 0.75, 2.5418796476716063 },
    { 300, 0.0033388950617146778 },
  },
}

describe("special functions", function()
  for name, rows in pairs(REFERENCE) do
    it("give " .. name .. " to ten digits", function()
      for _, row in ipairs(rows) do
        local value = row[3] and special[name](double(row[1]), double(row[2])) or special[name](double(row[1]))
        close(1, value:item() / row[#row], 1e-10)
      end
    end)
  end

  for name, rows in pairs(AT_THE_SEAMS) do
    local fn = name == "trigamma" and trigamma or special[name]
    it(("keep %s within %d epsilons in float64, and 1 in float32"):format(name, rows.bound), function()
      for _, row in ipairs(rows) do
        close(1, double(fn(double(row[1])):item() / row[2]), rows.bound * 2 ^ -53)
        if not rows.only_float64 then close(1, double(fn(double(row[1]):float()):item() / row[2]), 2 ^ -24) end
      end
    end)
  end

  it("invert erf in float32", function()
    local x = wick.linspace(-0.9999, 0.9999, 501)
    close(x, x:erfinv():erf(), 2e-7)
    close({ -INF, INF, NAN }, wick.tensor({ -1, 1, 1.5 }):erfinv())
  end)

  it("give the incomplete gamma functions of floats as their doubles round", function()
    local a, x = wick.tensor({ { 0.02 }, { 0.04 }, { 1 }, { 7.5 }, { 20 } }), wick.linspace(0.5, 9, 18)
    for _, fn in ipairs({ special.gammainc, special.gammaincc }) do
      close(wick.ones(5, 18), fn(a, x) / fn(a:double(), x:double()), 1e-7)
    end
  end)

  it("give a polynomial alike for a degree that is a number or a tensor", function()
    local x = wick.linspace(-1.5, 1.5, 600, { dtype = "float64" }):view(20, 30).T
    for name in pairs(REFERENCE) do
      for _, degree in ipairs(name:find("polynomial") and { -1, 0, 1, 2.5, 12 } or {}) do
        close(special[name](x, double(degree)), special[name](x, degree), 1e-9)
      end
    end
  end)

  it("give the polygamma and multivariate gamma functions", function()
    close({ math.pi ^ 2 / 6, math.pi ^ 4 / 15 }, { special.polygamma(1, double(1)), double(1):polygamma(3) }, 1e-13)
    close(math.log(math.pi / 2), special.multigammaln(double(2), 2), 1e-13)
    support.raises("ValueError", "'p'", special.multigammaln, double(2), 0)
    support.raises("ValueError", "'n'", special.polygamma, -1, double(2))
  end)

  it("give lgamma of negative floats, and infinity at its poles", function()
    local root = math.sqrt(math.pi)
    local expected = { math.log(2 * root), math.log(4 * root / 3), math.log(8 * root / 15), math.log(root) }
    close(expected, wick.tensor({ -0.5, -1.5, -2.5, 0.5 }):lgamma(), 1e-6)
    close({ INF, INF, INF }, wick.tensor({ 0, -3, -1e9 }):lgamma())
  end)

  it("give the limits at poles and edges", function()
    close({ -INF, NAN }, double({ 0, -2 }):digamma())
    close({ INF, NAN, INF }, special.zeta(double({ 1, 0.5, 2 }), double({ 1, 1, -3 })))
    close({ 1, 0, 1, NAN }, special.gammainc(double({ 0, 2, 2, -1 }), double({ 1, 0, INF, 1 })))
    close({ -INF, INF, NAN }, special.ndtri(double({ 0, 1, 2 })))
  end)

  it("finish, whatever the arguments", function()
    local extreme = double({ -INF, -1e300, -1e15 - 0.5, -1e-300, 0, 1e-300, 1, 1e15, 1e300, INF, NAN })
    for name, rows in pairs(REFERENCE) do
      local result = rows[1][3] and special[name](extreme:unsqueeze(2), extreme) or special[name](extreme)
      assert.equal(#extreme, result:size(-1))
    end
  end)
end)
