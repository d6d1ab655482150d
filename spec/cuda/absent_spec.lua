local support = require "spec.support"

describe("with no CUDA device #posix", function()
  local function run(code)
    local ok, output = support.run_lua('local wick = require "wick"\n' .. code, "export CUDA_VISIBLE_DEVICES=")
    assert(ok, output)
    return output
  end

  it("wick.cuda answers, and starts nothing", function()
    local output = run([[
      wick.cuda.manual_seed(1)
      wick.cuda.manual_seed_all(1)
      wick.cuda.empty_cache()
      print(wick.cuda.is_available(), wick.cuda.device_count(), wick.cuda.is_initialized())
    ]])
    assert.equal("false\t0\tfalse\n", output)
  end)

  for _, request in ipairs({ "wick.ones(2):cuda()", "wick.ones(2):pin_memory()", "wick.cuda.Stream()" }) do
    it(request .. " names what is missing, and the cpu goes on", function()
      local output = run(("print(pcall(function() %s end)) print(wick.ones(3):sum():item())"):format(request))
      assert.matches("script.lua:2: DeviceError: CUDA needs NVIDIA's driver.*\nhint: .*is_available.*\n3", output)
    end)
  end
end)
