local support = require "spec.support"
local wick = require "wick"

describe("the default generator", function()
  it("repeats from a seed, and moves on after each draw", function()
    wick.manual_seed(3)
    local first, second = wick.rand(4):tolist(), wick.rand(4):tolist()
    assert.are_not.same(first, second)
    wick.manual_seed(3)
    assert.same(first, wick.rand(4):tolist())
    assert.equal(3, wick.initial_seed())
  end)

  it("resumes from a saved state", function()
    wick.manual_seed(5)
    wick.rand(1)
    local state = wick.get_rng_state()
    local expected = wick.randn(3):tolist()
    assert.equal(wick.seed(), wick.initial_seed())
    wick.set_rng_state(state)
    assert.same(expected, wick.randn(3):tolist())
    assert.equal(5, wick.initial_seed())
    support.raises("ValueError", "get_rng_state", wick.set_rng_state, wick.zeros(16))
  end)

  it("draws the same on any number of threads", function()
    local threads, draws = wick.get_num_threads(), {}
    for count = 1, 3 do
      wick.set_num_threads(count)
      wick.manual_seed(1)
      draws[count] = wick.randn(300001)
    end
    wick.set_num_threads(threads)
    assert.is_true(draws[1]:equal(draws[2]) and draws[1]:equal(draws[3]))
  end)

  it("starts differently in each process", function()
    local code = 'print(require("wick").initial_seed())'
    assert.are_not.equal(select(2, support.run_lua(code)), select(2, support.run_lua(code)))
  end)
end)

describe("a generator of one's own", function()
  it("leaves the default one alone", function()
    wick.manual_seed(9)
    local own = wick.rand(3, { generator = wick.Generator():manual_seed(9) })
    assert.same(own:tolist(), wick.rand(3):tolist())
  end)

  it("has a device, a seed and a state", function()
    local generator, twin = wick.Generator("cpu"), wick.Generator()
    assert.equal(generator, generator:manual_seed(4))
    assert.equal("cpu", tostring(generator.device))
    assert.equal(4, generator:initial_seed())
    wick.rand(1, { generator = generator })
    twin:set_state(generator:get_state())
    assert.same(wick.randperm(9, { generator = generator }):tolist(), wick.randperm(9, { generator = twin }):tolist())
  end)

  it("must be on the device that it fills", function()
    support.raises("DeviceError", "wick.Generator", wick.rand, 1, { generator = wick.Generator("meta") })
  end)
end)
