local calls = require "spec.hostile.calls"
local sequences = require "spec.hostile.sequences"
local wick = require "wick"

describe("hostile", function()
  before_each(function()
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + 2 ^ 26)
  end)

  after_each(function()
    wick.set_memory_limit(nil)
  end)

  it("arguments make every function return or raise one of wick's errors", function()
    local faults = {}
    for _, target in ipairs(calls.targets()) do
      for seed = 1, 25 do
        faults[#faults + 1] = calls.try(target, seed)
      end
    end
    assert.same({}, faults)
  end)

  it("changes to a tensor that is in use do the same, and leak nothing", function()
    local faults = {}
    local leak = sequences.leak_in(function()
      for seed = 1, 1000 do
        faults[#faults + 1] = sequences.try(seed)
      end
    end)
    assert.same({}, faults)
    assert.is_nil(leak)
  end)
end)
