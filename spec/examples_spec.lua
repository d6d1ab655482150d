local path = require "pl.path"
local support = require "spec.support"

local function output_of(name, setup)
  local ok, output =
    support.run_lua(("arg[0] = %q; %s dofile(arg[0])"):format(path.abspath("examples/" .. name), setup or ""))
  assert(ok, output)
  return output
end

describe("the example", function()
  it("demo.lua shows the hint for to(), and classifies with the weights that it reloads", function()
    local output = output_of("demo.lua")
    assert.matches("Please use wick.nn.Module:to_empty()", output, 1, true)
    assert.is_true(tonumber(output:match("(%d+) of 30 are right")) >= 27)
  end)

  it("char_transformer.lua learns to count", function()
    local output = output_of("char_transformer.lua", "arg[2] = 200")
    assert.is_true(tonumber(output:match("step  200: loss (%S+)")) < 0.6) -- guessing among 19 characters scores 2.9
    assert.matches("\ntwenty, twenty%-one, twenty%-two, [%a, -]+\n", output)
  end)

  it("cart_pole.lua balances the pole", function()
    assert.matches("balanced", output_of("cart_pole.lua"), 1, true)
  end)
end)
