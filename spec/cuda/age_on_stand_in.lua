local support = require "spec.support"

local function output_with(setting, code)
  return select(2, support.run_lua('local wick = require "wick"\n' .. code, "export " .. setting))
end

describe("equipment that is too old", function()
  it("is not available, and is named, if it is the driver", function()
    local output = output_with("STAND_IN_DRIVER_VERSION=11080", "print(wick.cuda.is_available()) wick.ones(2):cuda()")
    assert.matches("false\n", output)
    assert.matches("DeviceError: CUDA needs NVIDIA's driver, which is too old (it is for CUDA 11,", output, 1, true)
  end)

  it("leaves the other cards usable, if it is a card", function()
    local code = 'print(pcall(wick.ones, {2}, {device = "cuda:1"})) print(wick.ones(3):cuda():sum():item())'
    local output = output_with("STAND_IN_SECOND_CAPABILITY=5", code)
    assert.matches("DeviceError: cuda:1 has compute capability 5.5, and wick needs 6.0.*\n3", output)
  end)
end)

describe("with CUDA 12 beside 13", function()
  -- The library that stands for version 12 has none of NVRTC's functions, so the error shows that it was chosen.
  local SETUP =
    'ln -s "$(gcc -print-file-name=libm.so.6)" libnvrtc.so.12; export LD_LIBRARY_PATH="$LD_LIBRARY_PATH:$PWD"'
  local CODE = 'io.write(require("wick").ones(3):cuda():long():sum():item())'

  it("wick takes the newer", function()
    assert.same({ true, "3" }, { support.run_lua(CODE, SETUP) })
  end)

  it("wick takes the older if the newer leaves a card out", function()
    assert.matches(
      "NVRTC, which is too old",
      select(2, support.run_lua(CODE, SETUP .. " STAND_IN_SECOND_CAPABILITY=6"))
    )
  end)
end)
