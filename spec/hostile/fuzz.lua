-- The long run of this folder: `fuzz.lua FIRST_SEED LAST_SEED [FIRST_TARGET [NAME_PATTERN]]`.
-- Each call is first written to the file that FUZZ_LOG names, whose last line is then the cause of a crash or a hang.
local calls = require "spec.hostile.calls"
local sequences = require "spec.hostile.sequences"
local wick = require "wick"

local log = assert(io.open(os.getenv("FUZZ_LOG") or "fuzz.log", "w"))
local faults = 0

local function fuzz(label, try)
  for seed = tonumber(arg[1]), label:find(arg[4] or "") and tonumber(arg[2]) or 0 do
    local fault = try(seed, function(source)
      log:write(("%s, seed %d: %s\n"):format(label, seed, source))
      log:flush()
    end)
    if fault then
      faults = faults + 1
      return print(fault)
    end
  end
end

wick.set_memory_limit(2 ^ 26)
local targets = calls.targets()
for number = tonumber(arg[3] or 1), #targets do
  fuzz(number .. " " .. targets[number].path, function(seed, announce)
    return calls.try(targets[number], seed, announce)
  end)
end
local leak = sequences.leak_in(function()
  fuzz("sequence", sequences.try)
end)
log:close()
if leak then print(leak) end
if leak or faults > 0 then os.exit(3) end
