-- Usage: against_pytorch.lua PYTHON FIRST_SEED LAST_SEED [RECIPE_PATTERN]
-- Checks random programs against PyTorch, on each instruction set with one thread and with several.
local programs = require "spec.programs.programs"
local support = require "spec.support"
local utils = require "pl.utils"

local SEEDS_AT_ONCE = 25 -- whose results take about 600 MB

local python, first_seed, last_seed, pattern = arg[1], tonumber(arg[2]), tonumber(arg[3]), arg[4]
local all_right = true
io.stdout:setvbuf("line")
for first = first_seed, last_seed, SEEDS_AT_ONCE do
  local last = math.min(first + SEEDS_AT_ONCE - 1, last_seed)
  support.with_folder(function(folder)
    programs.write(folder, first, last, pattern)
    assert(utils.execute(utils.quote_arg({ python, "spec/programs/reference.py", folder })), "PyTorch did not run")
    for place, isa in ipairs({ "baseline", "avx2", "avx512" }) do
      for _, threads in ipairs({ 1, 2 + (place + math.floor(first / SEEDS_AT_ONCE)) % 3 }) do
        local right, output = programs.check_with(folder, isa, threads)
        io.write(("Seeds %d to %d, up to %s, on %d thread(s): %s"):format(first, last, isa, threads, output))
        all_right = all_right and right
      end
    end
  end)
end
os.exit(all_right and 0 or 1)
