local support = require "spec.support"
local wick = require "wick"

local close, raises, D, log = support.close, support.raises, wick.distributions, math.log

describe("distributions", function()
  before_each(function()
    wick.manual_seed(1)
  end)

  it("have the densities and entropies of their formulas", function()
    local normal, uniform = D.Normal(1, wick.tensor({ 2 })), D.Uniform(1, 5)
    close({ { -0.5 - log(2 * math.sqrt(2 * math.pi)) }, { 0.5 } }, { normal:log_prob(3), normal:cdf(1) })
    close({ { 0.5 * log(8 * math.pi * math.exp(1)) }, { 1 } }, { normal:entropy(), normal:icdf(0.5) })
    close(
      { { -log(4), -math.huge }, log(4), 4 / 3 },
      { uniform:log_prob({ 2, 6 }), uniform:entropy(), uniform.variance }
    )
    local entropy = -0.25 * log(0.25) - 0.75 * log(0.75)
    for _, coin in ipairs({ D.Bernoulli(0.25), D.Bernoulli({ logits = -log(3) }) }) do
      close({ { log(0.25), log(0.75) }, entropy }, { coin:log_prob({ 1, 0 }), coin:entropy() })
    end
    for _, die in ipairs({ D.Categorical({ 1, 0, 3 }), D.Categorical({ logits = { 0, -math.huge, log(3) } }) }) do
      close({ { log(0.75), log(0.25) }, entropy, 3 }, { die:log_prob({ 3, 1 }), die:entropy(), die.mode })
    end
  end)

  it("draw samples of the right shape and moments", function()
    for _, each in ipairs({ D.Normal({ 1, -2 }, 0.5), D.Uniform({ 0, 1 }, 2), D.Bernoulli({ 0.1, 0.7 }) }) do
      local samples = each:sample({ 20000 })
      close({ each.mean, each.stddev }, { samples:mean(1), samples:std(1) }, 0.02)
    end
    local die = D.Categorical({ { 1, 0, 3 }, { 0, 1, 0 } })
    close({ 2.5, 2 }, die:sample({ 100, 200 }):double():mean({ 1, 2 }), 0.02)
    assert.same({ {}, { 2 } }, { D.Categorical({ 1, 1 }):sample().shape, die:sample().shape })
  end)

  it("pass gradients through log_prob and rsample, and not through sample", function()
    local logits = wick.zeros(2, { requires_grad = true })
    close({ -0.5, 0.5 }, wick.autograd.grad(D.Categorical({ logits = logits }):log_prob(2), logits)[1])
    close({ 3, 3 }, wick.autograd.grad(D.Normal(logits, 1):rsample({ 3 }):sum(), logits)[1])
    assert.is_false(D.Normal(logits, 1):sample().requires_grad)
  end)

  it("have divergences", function()
    local kl, coins = D.kl_divergence, 0.5 * log(2) + 0.5 * log(2 / 3)
    close(log(2) + 2 / 8 - 0.5, kl(D.Normal(0, 1), D.Normal(1, 2)))
    close({ log(2), math.huge }, kl(D.Uniform({ 0, -1 }, 1), D.Uniform(0, 2)))
    close(0.5 * log(2 * math.pi) + 1 / 6, kl(D.Uniform(0, 1), D.Normal(0, 1)))
    close({ coins, math.huge }, kl(D.Bernoulli(0.5), D.Bernoulli({ 0.25, 0 })))
    close({ coins, math.huge }, kl(D.Categorical({ 1, 1, 0 }), D.Categorical({ { 1, 3, 0 }, { 0, 1, 1 } })))
    raises("NotImplementedError", "Normal and a Bernoulli", kl, D.Normal(0, 1), D.Bernoulli(0.5))
  end)

  it("refuse parameters that describe nothing", function()
    raises("ValueError", "'scale'", D.Normal, 0, 0)
    raises("ValueError", "'high'", D.Uniform, 1, 1)
    raises("ValueError", "from 0 to 1", D.Bernoulli, 1.5)
    raises("ValueError", "'probs'", D.Categorical, { -1, -1 })
    raises("ValueError", "either", D.Categorical, { probs = { 1 }, logits = { 1 } })
    raises("IndexError", "start at 1", D.Categorical({ 1, 1 }).log_prob, D.Categorical({ 1, 1 }), 0)
  end)
end)
