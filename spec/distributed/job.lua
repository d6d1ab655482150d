-- Runs Lua as a job of several ranks.
local support = require "spec.support"
local tablex = require "pl.tablex"
local utils = require "pl.utils"

-- The status that `timeout` gives.
local job = { HUNG = 124 }

local MPIRUN = "timeout 120 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader"
  .. " --mca odls_base_sigkill_timeout 0"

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
  local output
  for _, check in ipairs(require(module)(device)) do
    it(check.name, function()
      if not output then
        support.with_folder(function(folder)
          output = select(2, job.run(ranks, folder, "spec/distributed/rank.lua", module, device))
        end)
      end
      for rank = 0, ranks - 1 do
        assert(output:find(("rank %d passed: %s\n"):format(rank, check.name), 1, true), output)
      end
    end)
  end
end

return job
