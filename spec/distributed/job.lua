-- Runs Lua as a job of several ranks.
local support = require "spec.support"
local tablex = require "pl.tablex"
local utils = require "pl.utils"

-- The status that `timeout` gives.
local job = { HUNG = 124 }

local MPIRUN = "timeout 600 env -u WICK_NUM_THREADS mpirun --allow-run-as-root --oversubscribe --bind-to none"
  .. " --mca btl self,vader --mca odls_base_sigkill_timeout 0"

---Runs a script with its arguments, and with its temporary files in `folder`. Gives the exit status and all output.
function job.run(ranks, folder, ...)
  local log = folder .. "/output.txt"
  local command = ("TMPDIR=%s %s -n %d %s %s </dev/null >%s 2>&1"):format(
    utils.quote_arg(folder),
    MPIRUN,
    ranks,
    support.interpreter(),
    utils.quote_arg({ ... }),
    utils.quote_arg(log)
  )
  local _, status = utils.execute(command)
  return status, utils.readfile(log)
end

---As `run`, for Lua code, in a folder of its own.
function job.run_code(ranks, code)
  local status, output
  support.with_folder(function(folder)
    assert(utils.writefile(folder .. "/script.lua", ("require('lfs').chdir(%q)"):format(folder) .. code))
    status, output = job.run(ranks, folder, folder .. "/script.lua")
  end)
  return status, output
end

---Starts a file of checks, which every rank makes in order. The file returns the first result, which gives those for a
---type of device. The second adds one, whose name may end in #cpu or #cuda to keep it to that.
function job.checks()
  local all = {}
  local function checks_on(device)
    return tablex.filter(all, function(check)
      return (check.name:match("#(%a+)$") or device) == device
    end)
  end
  return checks_on, function(name, run)
    all[#all + 1] = { name = name, run = run }
  end
end

---Declares a spec for each of a file's checks, all of which one job makes.
function job.specs(it, ranks, module, device)
  local status, output, passed
  local function run(folder)
    status, output = job.run(ranks, folder, "spec/distributed/rank.lua", module, device)
    passed = math.huge
    for rank = 0, ranks - 1 do
      passed = math.min(passed, tonumber(utils.readfile(("%s/passed-%d"):format(folder, rank)) or "") or 0)
    end
  end
  local checks = require(module)(device)
  for i, check in ipairs(checks) do
    it(check.name, function()
      if not output then support.with_folder(run) end
      assert(passed >= i and (i < #checks or status == 0), output)
    end)
  end
end

return job
