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

  it("fails when a rank has exited before any other joins", function()
    local status, output = job.run_code(
      2,
      [[
      if os.getenv("OMPI_COMM_WORLD_RANK") == "1" then os.exit(0) end
      require("wick").distributed.init_process_group({ timeout = 0.5 })]]
    )
    -- Either rank 0 or mpirun may be the first to notice.
    assert(status ~= 0 and (output:find("Timed out", 1, true) or output:find("without calling", 1, true)), output)
    assert.not_equal(job.HUNG, status)
  end)

  it("fails if Open MPI makes another world than mpirun described", function()
    support.with_folder(function(folder)
      local setup = "export OMPI_COMM_WORLD_SIZE=2 OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl=self TMPDIR="
        .. utils.quote_arg(folder)
      local _, output = support.run_lua('print(pcall(require("wick").distributed.init_process_group))', setup)
      assert.matches("is 2, but Open MPI made a world of 1", output)
    end)
  end)

  it("runs the manual's example", function()
    local status, output = job.run_code(2, support.program_of("docs/distributed.md", "lua"))
    assert(status == 0, output)
  end)
end)
