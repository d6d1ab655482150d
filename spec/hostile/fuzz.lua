-- The long run of spec/hostile/calls.lua: `fuzz.lua FIRST_SEED LAST_SEED [FIRST_TARGET [NAME_PATTERN]]`.
-- Each call is first written to the file that FUZZ_LOG names, whose last line is then the cause of a crash or a hang.
local calls = require "spec.hostile.calls"
local wick = require "wick"

local log = assert(io.open(os.getenv("FUZZ_LOG") or "fuzz.log", "w"))
local targets, faults = calls.targets(), 0
wick.set_memory_limit(2 ^ 26)
for number = tonumber(arg[3] or 1), #targets do
  local target = targets[number]
  for seed = tonumber(arg[1]), target.path:find(arg[4] or "") and tonumber(arg[2]) or 0 do
    local fault = calls.try(target, seed, function(source)
      log:write(("%d %s, seed %d: %s\n"):format(number, target.path, seed, source))
      log:flush()
    end)
    if fault then
      faults = faults + 1
      print(fault)
      break
    end
  end
end
log:close()
if faults > 0 then os.exit(3) end
