local calls = require "spec.hostile.calls"
local wick = require "wick"

describe("hostile arguments", function()
  it("make every function return or raise one of wick's errors", function()
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + 2 ^ 26)
    finally(wick.set_memory_limit)
    local faults = {}
    for _, target in ipairs(calls.targets()) do
      for seed = 1, 25 do
        faults[#faults + 1] = calls.try(target, seed)
      end
    end
    assert.same({}, faults)
  end)
end)
