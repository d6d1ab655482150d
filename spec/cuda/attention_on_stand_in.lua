local support = require "spec.support"

-- With equal scores, each query's result is the mean of the values.
local PRELUDE = [[
  local wick = require "wick"
  local function attend(x) return wick.nn.functional.scaled_dot_product_attention(x, x, x) end
  local function twos(batch, length, device)
    return wick.full({ batch, 1, length, 8 }, 2, { dtype = "half", device = device or "cuda" })
  end
]]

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
  }) do
    it("goes through products if " .. reason, function()
      assert.equal("true", output_of(HOLDS_SCORES:format(case[1], case[1]), case[2]))
    end)
  end

  it("keeps a graph's plan when other shapes have pushed it out", function()
    local code = [[
      local compiled = wick.compile(function(x) return attend(x):cumsum(4):softmax(4):cumsum(4) end)
      local x = twos(1, 1024)
      for _ = 1, 3 do compiled(x) end
      assert(tostring(compiled):find("one graph launch"))
      wick.cuda.stream(wick.cuda.Stream(), function()
        local many = twos(200, 256)
        for batch = 16, 200 do attend(many:narrow(1, 1, batch)) end
      end)
      io.write(("%g"):format(compiled(x)[{ 1, 1, 1, 8 }]))
      io.flush()
      os.exit(0)
    ]]
    assert.equal("1", output_of(code))
  end)
end)
