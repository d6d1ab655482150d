local damage = require "spec.parsers.damage"
local support = require "spec.support"
local targets = require "spec.parsers.targets"
local wick = require "wick"

describe("a damaged file gives a result or one of wick's errors:", function()
  for _, name in ipairs(targets.names) do
    it(name, function()
      wick.set_memory_limit(wick.memory_stats().allocated_bytes + 2 ^ 26)
      finally(wick.set_memory_limit)
      support.with_folder(function(folder)
        local target = targets.by_name[name]
        local seeds = target.seeds()
        for _, bytes in ipairs(seeds) do
          target.read(bytes, folder)
        end
        for seed = 1, 200 do
          local bytes = damage.apply(seeds[seed % #seeds + 1], target.is_text, seed)
          assert.is_nil(damage.fault_in(target, bytes, folder), "seed " .. seed)
        end
      end)
    end)
  end
end)
