local support = require "spec.support"
local wick = require "wick"

local F, close, raises = wick.nn.functional, support.close, support.raises
local log, exp, tensor = math.log, math.exp, wick.tensor

local NONE = { reduction = "none" }

local function long(values)
  return tensor(values, { dtype = "int64" })
end

local function random(...)
  return wick.rand({ ... }, { dtype = "float64" }):mul_(0.8):add_(0.1)
end

describe("element-wise losses", function()
  local input, target = tensor({ 1, 5 }), tensor({ 0.5, 2 })

  it("follow their formulas", function()
    close({ 0.5, 3 }, F.l1_loss(input, target, NONE))
    close({ 0.25, 9 }, F.mse_loss(input, target, NONE))
    close({ 0.125, 4 }, F.huber_loss(input, target, "none", 2))
    close({ 0.0625, 2 }, F.smooth_l1_loss(input, target, { reduction = "none", beta = 2 }))
    close({ exp(1) - 0.5, exp(5) - 10 }, F.poisson_nll_loss(input, target, NONE))
    close({ log(2) / 2 + 0.0625, log(2) / 2 + 2.25 }, F.gaussian_nll_loss(input, target, 2, NONE))
    close((0.5 * (log(0.5) - 1) + 2 * (log(2) - 5)) / 2, F.kl_div(input, target, { reduction = "batchmean" }))
    local signs = tensor({ -1, 1 })
    close({ log(1 + exp(1)), log(1 + exp(-5)) }, F.soft_margin_loss(input, signs, NONE))
    close({ 2, 5 }, F.hinge_embedding_loss(input, signs, 3, NONE))
    close({ 1.5, 0 }, F.margin_ranking_loss(input, target, signs, 1, NONE))
    close(0.4, F.cosine_embedding_loss(tensor({ 3, 4 }), tensor({ 2, 0 }), tensor(1)))
    close(5 - 2 + 1, F.triplet_margin_loss(tensor({ 0, 0 }), tensor({ 3, 4 }), tensor({ 2, 0 })))
  end)

  it("reduce by name, by weight, or by the older flags", function()
    close({ 4.625, 9.25 }, { F.mse_loss(input, target), F.mse_loss(input, target, { reduction = "sum" }) })
    close({ 9.25, { 0.25, 9 } }, { F.mse_loss(input, target, false), F.mse_loss(input, target, { reduce = false }) })
    close((0.75 + 9) / 4, F.mse_loss(input, target, { weight = tensor({ 3, 1 }) }))
  end)

  it("stay finite for sure and wrong predictions", function()
    close({ 100, 100, 0 }, F.binary_cross_entropy(tensor({ 0, 1, 1 }), tensor({ 1, 0, 1 }), NONE))
    close({ 1000, 0 }, F.binary_cross_entropy_with_logits(tensor({ -1000, 1000 }), tensor({ 1, 1 }), NONE))
  end)

  it("give no gradient of l1_loss at a missing target", function()
    for _, create_graph in ipairs({ false, true }) do
      local x = tensor({ 1, 5 }):requires_grad_()
      local loss = F.l1_loss(x, tensor({ 0 / 0, 2 }), NONE):nansum()
      close({ 0, 1 }, wick.autograd.grad(loss, { x }, { create_graph = create_graph })[1])
    end
  end)

  it("take an infinite variance, and a subnormal beta", function()
    for _, create_graph in ipairs({ false, true }) do
      local x = tensor({ 1, 5 }):requires_grad_()
      local loss = F.gaussian_nll_loss(x, target, tensor({ math.huge, 2 }), { reduction = "sum" })
      close({ 0, 1.5 }, wick.autograd.grad(loss, { x }, { create_graph = create_graph })[1])
    end
    close({ 0, 3 }, F.smooth_l1_loss(input, tensor({ 1, 2 }), { reduction = "none", beta = 1e-40 }))
  end)

  it("sum halves without overflow", function()
    local half = wick.full({ 1000 }, 200, { dtype = "float16" })
    assert.equal(40000, F.mse_loss(half, wick.zeros_like(half)):item())
  end)

  it("refuse values outside their domains", function()
    raises("ValueError", "with_logits", F.binary_cross_entropy, input, tensor({ 0, 1 }))
    raises("ValueError", "variance", F.gaussian_nll_loss, input, target, -1)
    raises("ValueError", "'delta'", F.huber_loss, input, target, { delta = 0 })
    raises("ShapeError", "'target'", F.binary_cross_entropy_with_logits, input, tensor({ { 0 }, { 1 } }))
  end)
end)

describe("losses over classes", function()
  local logits = tensor({ { 1, 1, 2 }, { 1, 3, 4 } }):log()

  it("count classes from 1, weigh them and ignore one", function()
    close({ log(2), log(8) }, F.cross_entropy(logits, long({ 3, 1 }), NONE))
    close((3 * log(2) + log(8)) / 4, F.cross_entropy(logits, long({ 3, 1 }), tensor({ 1, 2, 3 })))
    close(log(8), F.cross_entropy(logits, long({ 3, 1 }), { ignore_index = 3 }))
    close(log(8), F.cross_entropy(logits, long({ -100, 1 })))
    close(0 / 0, F.cross_entropy(logits, long({ -100, -100 })))
  end)

  it("smooth labels as if they were probabilities", function()
    local expected = -0.1 * log(0.25) * 2 - 0.8 * log(0.5)
    close(expected, F.cross_entropy(logits[1], long(3), { label_smoothing = 0.3 }))
    close(expected, F.cross_entropy(logits[1], tensor({ 0.1, 0.1, 0.8 })))
  end)

  it("take classes from the second dimension, over any number of samples", function()
    local targets = wick.ones({ 2, 300 }, { dtype = "int64" })
    close((log(4) + log(8)) / 2, F.cross_entropy(logits:unsqueeze(3):expand(2, 3, 300), targets))
  end)

  it("refuse a target that is no class", function()
    raises("IndexError", "start at 1", F.cross_entropy, logits, long({ 0, 1 }))
    raises("IndexError", "4", F.nll_loss, logits, long({ 1, 4 }))
    raises("IndexError", "hint:", F.nll_loss, logits, long({ 1, 1 }), { ignore_index = 0 })
    raises("IndexError", "-1", F.multi_margin_loss, logits, long({ 1, -1 }))
    raises("TypeError", "long()", F.cross_entropy, logits, tensor({ 1, 2 }))
    raises("ShapeError", "'target'", F.cross_entropy, logits, long({ 1 }))
  end)

  it("measure margins", function()
    local scores = tensor({ 1, 2, 4, 0 })
    close((0 + 9 + 0) / 4, F.multi_margin_loss(scores, long(2), { p = 2 }))
    close((2 + 0 + 0 + 0) / 4, F.multilabel_margin_loss(scores, long({ 3, 1, -1, 2 })))
  end)
end)

describe("ctc_loss", function()
  -- Two steps over {blank, a}. "a" is aa, a-, or -a; "aa" needs a blank between and so three steps.
  local log_probs = tensor({ { 0.25, 0.75 }, { 0.4, 0.6 } }):log():unsqueeze(2):expand(2, 3, 2)

  it("sums over alignments, for padded or joined targets", function()
    local expected = { -log(0.9), -log(0.1), math.huge }
    close(expected, F.ctc_loss(log_probs, long({ { 2, 0 }, { 0, 0 }, { 2, 2 } }), { 2, 2, 2 }, { 1, 0, 2 }, NONE))
    close(expected, F.ctc_loss(log_probs, long({ 2, 2, 2 }), long({ 2, 2, 2 }), long({ 1, 0, 2 }), NONE))
    close(-log(0.09) / 3, F.ctc_loss(log_probs, long({ 2, 2, 2 }), { 2, 2, 2 }, { 1, 0, 2 }, { zero_infinity = true }))
  end)

  it("checks lengths and labels", function()
    raises("ValueError", "'input_lengths'", F.ctc_loss, log_probs, long({ 2, 2, 2 }), { 2, 3, 2 }, { 1, 1, 1 })
    raises("ValueError", "'target_lengths'", F.ctc_loss, log_probs, long({ 2, 2 }), { 2, 2, 2 }, { 1, 1, 1 })
    raises("IndexError", "3", F.ctc_loss, log_probs, long({ 2, 3, 2 }), { 2, 2, 2 }, { 1, 1, 1 })
  end)
end)

describe("the losses' own derivatives", function()
  wick.manual_seed(1)
  local classes, weight = long({ 2, 1, 3 }), random(4)
  -- A loss, what follows its input, and whether it has a second derivative.
  for _, case in ipairs({
    { "mse_loss", { random(4) }, true },
    { "l1_loss", { random(3, 4), NONE }, true },
    { "huber_loss", { random(4), { delta = 0.3, weight = random(3, 4) } }, true },
    { "gaussian_nll_loss", { random(3, 4), random(3, 4) }, true },
    { "smooth_l1_loss", { random(3, 4), { beta = 0.3 } }, true },
    { "binary_cross_entropy", { random(3, 4), weight }, true },
    { "binary_cross_entropy_with_logits", { random(3, 4), { pos_weight = weight } }, true },
    { "nll_loss", { classes, weight, NONE }, true },
    { "cross_entropy", { classes, weight, { ignore_index = 1 } }, true },
    { "cross_entropy", { classes, weight, { label_smoothing = 0.2 } }, true },
    { "multilabel_margin_loss", { long({ { 2, 4, -1, 1 }, { -1, 1, 1, 1 }, { 1, 2, 3, -1 } }) }, true },
    { "ctc_loss", { long({ 2, 3 }), { 3 }, { 2 } }, false },
  }) do
    it(case[1] .. " agrees with finite differences", function()
      local function loss(x)
        return F[case[1]](x, (table.unpack or unpack)(case[2])):square():sum()
      end
      local function gradient(x, create_graph)
        x = x:requires_grad_()
        return wick.autograd.grad(loss(x), { x }, { create_graph = create_graph })[1]
      end
      local x, direction, step = random(3, 4), random(3, 4), 1e-6
      local ahead, behind = x + direction * step, x - direction * step
      close((loss(ahead) - loss(behind)) / (2 * step), (gradient(x) * direction):sum())
      if not case[3] then return end
      local curvature = wick.autograd.grad((gradient(x, true) * direction):sum(), { x })[1]
      close((gradient(ahead) - gradient(behind)) / (2 * step), curvature)
    end)
  end
end)
