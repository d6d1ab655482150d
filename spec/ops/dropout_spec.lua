local support = require "spec.support"
local wick = require "wick"

local F = wick.nn.functional
local close, raises = support.close, support.raises

describe("dropout", function()
  before_each(function()
    wick.manual_seed(2)
  end)

  it("zeroes a share, scales the rest, and passes the gradient through the same", function()
    local x = wick.ones(20000):requires_grad_()
    local y = F.dropout(x, 0.75)
    assert.same({ 0, 4 }, y:detach():unique():tolist())
    close(1, y:mean():item(), 0.03)
    y:sum():backward()
    assert.is_true(x.grad:equal(y))
  end)

  it("keeps everything outside training, and nothing at p = 1", function()
    local x = wick.ones(2)
    assert.equal(x, F.dropout(x, 0.5, false))
    assert.equal(x, F.dropout(x, 1, true, true))
    assert.same({ 0, 0 }, x:tolist())
    raises("ValueError", "probability", F.dropout, x, 1.5, false)
  end)

  for name, shape in pairs({ dropout1d = { 40, 6 }, dropout2d = { 4, 10, 2, 3 }, dropout3d = { 40, 1, 2, 3 } }) do
    it(name .. " drops whole channels", function()
      assert.same({ 0, 12 }, F[name](wick.ones(shape)):reshape(40, 6):sum(2):unique():tolist())
    end)
  end

  it("keeps the mean and the variance in its alpha form", function()
    local y = F.alpha_dropout(wick.randn(40000), 0.3, true)
    close({ 0, 1 }, { y:mean():item(), y:var():item() }, 0.02)
    local channels = F.feature_alpha_dropout(wick.ones(2, 20, 5), 0.5, true)
    assert.is_true(channels:amax(3):equal(channels:amin(3)))
    assert.equal(2, #channels:unique())
  end)

  it("draws one-hot categories by their softmax, with a gradient", function()
    local logits = wick.tensor({ 1, 3 }):log():requires_grad_()
    local drawn = F.gumbel_softmax(logits:expand(10000, 2), { hard = true })
    assert.same({ 0, 1 }, drawn:detach():unique():tolist())
    close({ 0.25, 0.75 }, drawn:mean(1), 0.02)
    drawn:select(2, 1):mean():backward()
    assert.is_true(logits.grad[1] > 0 and logits.grad[2] < 0)
  end)
end)
