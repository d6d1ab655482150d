local support = require "spec.support"
local wick = require "wick"
local F = wick.nn.functional
local close, raises = support.close, support.raises
local NAN, INF = 0 / 0, math.huge

describe("statistics", function()
  it("finds the variance beside a large offset, and none among equals", function()
    local x = wick.tensor({ 99997, 100003 }):repeat_dims(10000)
    close(9, x:var({ correction = 0 }))
    close({ { 3, 3 }, { 100000, 100000 } }, { wick.std_mean(x:view(2, -1).T, 1, false) })
    assert.equal(0, wick.full({ 1001 }, 0.1):std():item())
    close({ 2, 1, NAN }, { wick.tensor({ 1, 3 }):var(), wick.tensor({ 1, 3 }):var(false), wick.ones(1):var() })
  end)

  it("gives equal elements a standard deviation with no gradient", function()
    local x = wick.tensor({ { 2, 2 }, { 1, 3 } }, { requires_grad = true })
    x:std(2, false):sum():backward()
    close({ { 0, 0 }, { -0.5, 0.5 } }, x.grad)
  end)

  it("interpolates quantiles", function()
    local x = wick.tensor({ { 40, 10, 20, 30 }, { 1, NAN, 3, 2 } })
    close({ { 17.5, NAN }, { 40, NAN } }, x:quantile(wick.tensor({ 0.25, 1 }), 2))
    close({ 17.5, 1.5 }, x:nanquantile(0.25, 2))
    for how, expected in pairs({ lower = 10, higher = 20, midpoint = 15, nearest = 20 }) do
      close(expected, x[1]:quantile(0.25, { interpolation = how }))
    end
    raises("ValueError", "from 0 to 1", wick.quantile, x, 1.5)
  end)

  it("finds covariance and correlation", function()
    local x = wick.tensor({ { 0, 1, 2 }, { 4, 2, 0 } })
    close({ { 1, -2 }, { -2, 4 } }, x:cov())
    close({ { 1, -1 }, { -1, 1 } }, x:corrcoef())
    close(2 / 3, x[1]:cov({ fweights = wick.tensor({ 1, 2, 1 }):long() }))
  end)
end)

describe("histograms", function()
  it("count positions", function()
    local positions = wick.tensor({ 1, 3, 3 }):long()
    close({ 1, 0, 2, 0 }, positions:bincount({ minlength = 4 }))
    close({ 0.5, 0, 3 }, positions:bincount(wick.tensor({ 0.5, 1, 2 })))
    raises("IndexError", "start at 1", wick.bincount, positions - 1)
  end)

  it("close the last bin, and leave out what is beyond the edges", function()
    local x = wick.tensor({ -1, 0, 1, 3.5, 4, NAN })
    close({ 1, 1, 0, 2 }, x:histc(4, 0, 4))
    close({ { 1 / 4, 1 / 4 }, { 0, 1, 4 } }, { x:histogram(wick.tensor({ 0, 1, 4 }), { density = true }) })
    close({ { 0, 2 }, { 4.5, 5, 5.5 } }, { wick.tensor({ 5, 5 }):histogram(2) })
    raises("ValueError", "finite", wick.histc, x)
  end)

  it("count points", function()
    local counts, edges = wick.histogramdd(wick.tensor({ { 0, 0 }, { 0, 3 }, { 2, 3 } }), { 2, 3 })
    close({ { 1, 0, 1 }, { 0, 0, 1 } }, counts)
    close({ { 0, 1, 2 }, { 0, 1, 2, 3 } }, edges)
  end)
end)

describe("norms and distances", function()
  it("have every order", function()
    local x = wick.tensor({ 3, 0, -4 })
    for p, expected in pairs({ [0] = 2, [1] = 7, [2] = 5, [3] = 91 ^ (1 / 3), [INF] = 4, [-INF] = 0, fro = 5 }) do
      close(expected, x:norm(p))
    end
    close({ 200, 200 }, wick.linalg.vector_norm(wick.ones(2, 40000), { dim = 2 }))
    close(4, x:dist(wick.tensor({ 3, 0, 0 })))
  end)

  it("sum alike over any dimensions, however they lie in memory", function()
    wick.manual_seed(1)
    local x = wick.randint(-4, 5, { 2, 70, 1030 })
    for _, dtype in ipairs({ "float32", "float64", "bfloat16" }) do
      for _, order in ipairs({ { 1, 2, 3 }, { 3, 2, 1 }, { 2, 3, 1 } }) do
        local whole = x:permute(order)
        local view = whole:to(dtype)
        for _, dims in ipairs({ { 1 }, { 2 }, { 3 }, { 1, 3 }, { 2, 3 }, { 1, 2, 3 } }) do
          assert.is_true(whole:square():sum(dims):float():sqrt():to(dtype):allclose(view:norm(2, dims), 1e-6))
          assert.is_true(whole:abs():sum(dims):to(dtype):equal(view:norm(1, dims)))
          assert.is_true(whole:sum(dims):to(dtype):equal(view:nansum(dims)))
        end
      end
    end
    local centred = x:double() - x:double():mean(2, true)
    close(centred:square():mean(2), x:double():var(2, false), 1e-12)
  end)

  it("have no gradient at zero", function()
    local x = wick.tensor({ { 0, 0 }, { 3, 4 } }, { requires_grad = true })
    x:norm(2, 2):sum():backward()
    close({ { 0, 0 }, { 0.6, 0.8 } }, x.grad)
  end)

  it("scale and compare vectors", function()
    local x = wick.tensor({ { 3, 4 }, { 0, 0 }, { 0, 0.5 } })
    close({ { 0.6, 0.8 }, { 0, 0 }, { 0, 1 } }, F.normalize(x))
    close({ { 0.6, 0.8 }, { 0, 0 }, { 0, 0.5 } }, x:renorm(2, 1, 1))
    close({ 0.8, 0, 1 }, F.cosine_similarity(x, wick.tensor({ 0, 2 })))
    close({ 0, 7, 6.5 }, F.pairwise_distance(x, x[1], 1))
    close({ 7, 6.5, 0.5 }, F.pdist(x, 1))
  end)

  it("differentiate the distances between rows, which may coincide", function()
    for p, slope in pairs({ { 1, 1 }, { 0.6, 0.8 } }) do
      local x = wick.tensor({ { 0, 0 }, { 3, 4 }, { 0, 0 } }, { requires_grad = true })
      F.pdist(x, p):backward(wick.tensor({ 1, 10, 100 }))
      close(wick.tensor({ -1, 101, -100 }):outer(wick.tensor(slope)), x.grad)
    end
  end)

  for _, mode in ipairs({ "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist" }) do
    it("measure all pairs of rows with " .. mode, function()
      local a = wick.tensor({ { 0, 0 }, { 3, 4 } }, { requires_grad = true })
      local distances = wick.cdist(a, wick.tensor({ { 0, 0 }, { 3, 0 } }), 2, mode)
      close({ { 0, 3 }, { 5, 4 } }, distances)
      distances:sum():backward()
      close({ { -1, 0 }, { 0.6, 1.8 } }, a.grad)
    end)
  end
end)

describe("the gradient of the infinity norm", function()
  it("is shared among the largest elements, by their signs", function()
    local x = wick.tensor({ 1, -3, 3 }, { requires_grad = true })
    x:norm(math.huge):backward()
    assert.same({ 0, -0.5, 0.5 }, x.grad:tolist())
  end)
end)
