local job = require "spec.distributed.job"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

describe("among three ranks on the cpu,", function()
  job.specs(it, 3, "spec.distributed.collectives", "cpu")
end)

for _, device in ipairs({ "cpu", "cuda" }) do
  describe("between two ranks on " .. device .. ",", function()
    job.specs(it, 2, "spec.distributed.collectives", device)
    job.specs(it, 2, "spec.distributed.training", device)
  end)
end

describe("a job", function()
  local function train(folder, ...)
    return job.run(2, folder, "spec/distributed/resumable.lua", folder .. "/checkpoint.safetensors", ...)
  end

  local function last_checkpoint(folder)
    return wick.serialize(wick.load(folder .. "/checkpoint.safetensors"))
  end

  local uninterrupted
  setup(function()
    support.with_folder(function(folder)
      local status, output = train(folder)
      assert(status == 0, output)
      uninterrupted = last_checkpoint(folder)
    end)
  end)

  for fate, explanation in pairs({
    killed = "signal 9",
    error = "rank 1 has a fault",
    exit = "but rank 1 has exited",
    stuck = "Timed out after 0.2 seconds",
  }) do
    it("fails when a rank is lost (" .. fate .. "), and its last checkpoint resumes bit for bit", function()
      support.with_folder(function(folder)
        local status, output = train(folder, fate)
        assert(status ~= 0 and output:find(explanation, 1, true), output)
        assert.not_equal(job.HUNG, status)
        status, output = train(folder)
        assert(status == 0 and output:find("resuming after step 3", 1, true), output)
        assert.is_true(uninterrupted == last_checkpoint(folder))
      end)
    end)
  end

  it("runs the manual's example", function()
    support.with_folder(function(folder)
      local program = ("require('lfs').chdir(%q)"):format(folder) .. support.program_of("docs/distributed.md", "lua")
      assert(utils.writefile(folder .. "/example.lua", program))
      local status, output = job.run(2, folder, folder .. "/example.lua")
      assert(status == 0, output)
    end)
  end)
end)
