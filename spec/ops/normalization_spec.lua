local support = require "spec.support"
local wick = require "wick"
local F = wick.nn.functional
local close, raises = support.close, support.raises
local NAN, INF = 0 / 0, math.huge

local function waves(shape, phase)
  local x = wick.empty(shape, { dtype = "float64" })
  return x:copy_((wick.arange(x:numel()) * 1.7 + phase):sin():view(shape)):requires_grad_()
end

local function standardized(x, dims)
  local centred = x - x:mean(dims, true)
  return centred / (centred:square():mean(dims, true) + 1e-5):sqrt()
end

local function agree(expected, actual)
  assert.same(expected.shape, actual.shape)
  close(0, (expected - actual):abs():max(), 1e-9)
end

-- Compares a fused operator with its formula: in value, in gradient, and in the gradient of a gradient.
local function follows(formula, fused, inputs)
  local expected, actual = formula(), fused()
  agree(expected, actual)
  local weights = waves(expected.shape, 9):detach()
  local function gradients(y, create_graph)
    return wick.autograd.grad({ (y * weights):sum() }, inputs, { retain_graph = true, create_graph = create_graph })
  end
  local wanted, first, recorded = gradients(expected, true), gradients(actual, false), gradients(actual, true)
  for i = 1, #inputs do
    agree(wanted[i], first[i])
    agree(wanted[i], recorded[i])
  end
  agree(gradients(wanted[1], false)[1], gradients(recorded[1], false)[1])
end

describe("softmax", function()
  for _, shape in ipairs({ { 300, 3 }, { 5, 83 }, { 2, 2500 } }) do
    for dim = 1, 2 do
      it(("follows its formula along dimension %d of %d by %d"):format(dim, shape[1], shape[2]), function()
        local x = waves(shape, 0)
        local function formula()
          return x:exp() / x:exp():sum(dim, true)
        end
        follows(formula, function()
          return x:softmax(dim)
        end, { x })
        follows(function()
          return formula():log()
        end, function()
          return x:log_softmax(dim)
        end, { x })
      end)
    end
  end

  it("takes huge and masked scores", function()
    local x = wick.tensor({ { 1000, 1000, -INF }, { -INF, -INF, -INF }, { 0, NAN, 1 } })
    close({ { 0.5, 0.5, 0 }, { NAN, NAN, NAN }, { NAN, NAN, NAN } }, x:softmax(2))
    close({ 1000 + math.log(2), -INF, NAN }, x:logsumexp(2))
    close({ 0, -500 }, wick.tensor({ 500, 0 }, { dtype = "bfloat16" }):log_softmax(1))
    close({ { 0.75, 0.25 } }, F.softmin(wick.tensor({ { 0, math.log(3) } })))
  end)
end)

describe("layer_norm and rms_norm", function()
  for _, shape in ipairs({ { 4, 2, 3 }, { 400, 5, 17 } }) do
    it("follow their formulas on " .. shape[1] .. " rows", function()
      local row = { shape[2], shape[3] }
      local x, w, b = waves(shape, 0), waves(row, 1), waves(row, 2)
      follows(function()
        return standardized(x, { 2, 3 }) * w + b * x
      end, function()
        return F.layer_norm(x, row, w) + b * x
      end, { x, w })
      agree(standardized(x, { 2, 3 }) * w + b, F.layer_norm(x, row, w, b))
      follows(function()
        return x / (x:square():mean({ 2, 3 }, true) + 0.1):sqrt() * w
      end, function()
        return F.rms_norm(x, row, w, 0.1)
      end, { x, w })
    end)
  end

  it("make zeros of a constant row, whatever its value", function()
    close(wick.zeros(1, 7), F.layer_norm(wick.full({ 1, 7 }, 70000.1), { 7 }))
  end)

  it("name the shape that they expected", function()
    raises("ShapeError", { "{4}", "{2, 3}" }, F.layer_norm, wick.ones(2, 3), { 4 })
  end)
end)

describe("batch_norm", function()
  local layouts = {
    features = function()
      return waves({ 6, 37 }, 0), { 1 }, { 37 }
    end,
    slabs = function()
      return waves({ 2051, 67 }, 0), { 1 }, { 67 }
    end,
    planes = function()
      return waves({ 3, 4, 5, 5 }, 0), { 1, 3, 4 }, { 4, 1, 1 }
    end,
    channels_last = function()
      return waves({ 3, 5, 5, 4 }, 0):permute(1, 4, 2, 3), { 1, 3, 4 }, { 4, 1, 1 }
    end,
  }
  for name, make in pairs(layouts) do
    it("follows its formula on " .. name, function()
      local x, dims, along = make()
      local w, b = waves({ along[1] }, 1), waves({ along[1] }, 2)
      local function formula()
        return (standardized(x, dims) * w:view(along) + b:view(along)):square()
      end
      follows(formula, function()
        return F.batch_norm(x, nil, nil, w, b, true):square()
      end, { x, w, b })
      assert.same(x:stride(), F.batch_norm(x, nil, nil, w, b, true):stride())
    end)
  end

  it("updates the running statistics in training, and uses them otherwise", function()
    local x, statistics = wick.tensor({ { 1, 10 }, { 3, 10 } }), wick.tensor({ { 0, 1 }, { 0, 2 } })
    local mean, variance = statistics:select(2, 1), statistics:select(2, 2)
    close({ { -1, 0 }, { 1, 0 } }, F.batch_norm(x, mean, variance, { training = true, momentum = 0.5 }))
    close({ { 1, 1.5 }, { 5, 1 } }, statistics)
    close({ { 0, 5 }, { 2 / math.sqrt(1.5), 5 } }, F.batch_norm(x, mean, variance))
  end)

  it("lets its result be changed in place before the backward pass", function()
    local bias = wick.zeros(1, { requires_grad = true })
    F.batch_norm(wick.tensor({ { 1 }, { 3 } }), { bias = bias, training = true }):relu_():sum():backward()
    close({ 1 }, bias.grad)
  end)

  it("refuses to train on one value for each channel, and changes nothing", function()
    local mean, variance = wick.zeros(3), wick.ones(3)
    raises("ValueError", { "more than 1 value", "eval" }, F.batch_norm, wick.ones(1, 3), mean, variance, nil, nil, true)
    close({ { 0, 0, 0 }, { 1, 1, 1 } }, { mean, variance })
  end)
end)

describe("the other normalisations", function()
  it("measure groups and planes", function()
    local x, w = waves({ 2, 4, 5 }, 0), waves({ 4 }, 1)
    local function grouped()
      return standardized(x:view(2, 2, 10), { 3 }):view(2, 4, 5) * w:view(4, 1)
    end
    follows(grouped, function()
      return F.group_norm(x, 2, w)
    end, { x, w })
    follows(function()
      return standardized(x, { 3 }) * w:view(4, 1)
    end, function()
      return F.instance_norm(x, { weight = w })
    end, { x, w })
    raises("ShapeError", "3 groups", F.group_norm, x, 3)
  end)

  it("average the samples' statistics into the running ones", function()
    local mean, variance = wick.zeros(1), wick.zeros(1)
    F.instance_norm(wick.tensor({ { { 1, 3 } }, { { 2, 6 } } }), mean, variance, { momentum = 1 })
    close({ { 3 }, { 5 } }, { mean, variance })
  end)

  it("divide by the neighbouring channels' energy", function()
    local x = wick.tensor({ { { 1 }, { 2 }, { 3 } } })
    close({ { { 1 / 6 }, { 2 / 15 }, { 3 / 14 } } }, F.local_response_norm(x, 3, 3, 1, 1))
  end)
end)
