local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

describe("printing", function()
  after_each(function()
    wick.set_printoptions({ profile = "default" })
  end)

  for case in (utils.readfile("spec/printing/reference.txt") .. "\n"):gsub("\n> ", "\n\n> "):gmatch("> (.-%))\n\n") do
    local expression, expected = case:match("^(.-)\n(.*)$")
    it("matches PyTorch for " .. expression, function()
      local x, options = assert((loadstring or load)("local wick = ...; return " .. expression))(wick)
      wick.set_printoptions(options)
      assert.equal(expected, tostring(x))
    end)
  end

  it("keeps the options that a later call leaves out", function()
    wick.set_printoptions(1)
    wick.set_printoptions({ threshold = 2, edgeitems = 1 })
    assert.equal("tensor([0.5,  ..., 2.5])", tostring(wick.tensor({ 0.5, 1.5, 2.5 })))
  end)

  it("changes no option if any is wrong", function()
    support.raises("ValueError", "'linewidth'", wick.set_printoptions, { precision = 1, linewidth = -1 })
    support.raises("ValueError", "'precision'", wick.set_printoptions, { precision = 1000 })
    support.raises("ValueError", "short", wick.set_printoptions, { profile = "brief" })
    support.raises("TypeError", "'sci_mode'", wick.set_printoptions, { sci_mode = "yes" })
    support.raises("TypeError", "precision", wick.set_printoptions, { precison = 1 })
    assert.equal("tensor(0.5000)", tostring(wick.tensor(0.5)))
  end)

  it("refuses to write out more than memory could hold", function()
    wick.set_printoptions({ profile = "full" })
    support.raises("ValueError", "hint:", tostring, wick.ones(1):expand(2 ^ 40))
  end)

  it("leaves no tensors behind", function()
    local x = wick.arange(2000)
    collectgarbage()
    local before = wick.memory_stats().allocated_bytes
    assert.matches("1999", tostring(x))
    assert.is_true(wick.memory_stats().allocated_bytes <= before)
  end)
end)
