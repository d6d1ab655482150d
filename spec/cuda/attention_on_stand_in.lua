local support = require "spec.support"

-- With equal scores, each query's result is the mean of the values.
local PRELUDE = [[
  local wick = require "wick"
  local function attend(x) return wick.nn.functional.scaled_dot_product_attention(x, x, x) end
  local function twos(batch, length, device)
    return wick.full({ batch, 1, length, 8 }, 2, { dtype = "half", device = device or "cuda" })
  end
]]

local WITHOUT_A_PART = 'LD_LIBRARY_PATH="$PWD:$LD_LIBRARY_PATH"; touch libcudnn_cnn.so.9'

local function output_of(code, setting)
  local ok, output = support.run_lua(PRELUDE .. code, setting and "export " .. setting)
  assert(ok, output)
  return output
end

describe("attention that cuDNN would take", function()
  -- Only the work's memory is looked at, as the stand-in would be slow to do it.
  local HOLDS_SCORES = "attend(twos(1, 1024, %q)) io.write(tostring(wick.cuda.max_memory_allocated(%q) > 2^22))"

  for reason, case in pairs({
    ["it is too old"] = { "cuda:0", "STAND_IN_CUDNN_VERSION=91801" },
    ["none of its engines will do"] = { "cuda:0", "STAND_IN_CUDNN_ENGINES=2" },
    ["the card is too old"] = { "cuda:1" },
    ["it lacks one of its parts"] = { "cuda:0", WITHOUT_A_PART },
    ["it does not start"] = { "cuda:0", "STAND_IN_CUDNN_FAILS=cudnnCreate" },
    ["it makes no descriptor"] = { "cuda:0", "STAND_IN_CUDNN_FAILS=cudnnBackendCreateDescriptor" },
    ["it accepts no descriptor"] = { "cuda:0", "STAND_IN_CUDNN_FAILS=cudnnBackendFinalize" },
    ["it ranks no engines"] = { "cuda:0", "STAND_IN_CUDNN_FAILS=cudnnBackendGetAttribute" },
    ["it does not run its plan"] = { "cuda:0", "STAND_IN_CUDNN_FAILS=cudnnBackendExecute" },
  }) do
    it("goes through products if " .. reason, function()
      assert.equal("true", output_of(HOLDS_SCORES:format(case[1], case[1]), case[2]))
    end)
  end

  it("is right when cuDNN takes only the start of the batch", function()
    local code = [[
      local x = twos(3, 600) * wick.arange(1, 4):half():cuda():view(3, 1, 1, 1)
      local y = attend(x)
      io.write(tostring(wick.cuda.max_memory_allocated() > 2^22), " ", tostring(y:allclose(x, { rtol = 2e-3 })))
    ]]
    assert.equal("true true", output_of(code, "STAND_IN_CUDNN_PLANS=1"))
  end)

  it("makes few plans as the batch and the length grow", function()
    local code = [[
      for batch = 17, 40 do
        attend(twos(batch, 240 + batch))
        collectgarbage()
      end
      io.write(tostring(wick.cuda.max_memory_allocated() < 2^22))
    ]]
    assert.equal("true", output_of(code, "STAND_IN_CUDNN_PLANS=6"))
  end)

  it("keeps a graph's plan when other shapes have pushed it out", function()
    local code = [[
      local compiled = wick.compile(function(x) return attend(x):cumsum(4):softmax(4):cumsum(4) end)
      local x = twos(1, 1024)
      for _ = 1, 3 do compiled(x) end
      assert(tostring(compiled):find("one graph launch"))
      wick.cuda.stream(wick.cuda.Stream(), function()
        local many = twos(200, 256):transpose(1, 2)
        for heads = 16, 200 do attend(many:narrow(2, 1, heads)) end
      end)
      io.write(("%g"):format(compiled(x)[{ 1, 1, 1, 8 }]))
      io.flush()
      os.exit(0)
    ]]
    assert.equal("1", output_of(code))
  end)
end)

describe("a convolution", function()
  it("goes through products if cuDNN lacks one of its parts", function()
    local code = [[
      local x = wick.ones(1, 2, 3, 3):cuda()
      io.write(("%g"):format(wick.nn.functional.conv2d(x, x):item()))
    ]]
    assert.equal("18", output_of(code, "STAND_IN_CUDNN_FAILS=cudnnCreate " .. WITHOUT_A_PART))
  end)
end)
