-- Every file and every spec starts from one seed, so that no outcome depends on luck or on what ran before.
local busted = require "busted"
local wick = require "wick"

for _, element in ipairs({ "file", "test" }) do
  busted.subscribe({ element, "start" }, function()
    wick.manual_seed(0)
    math.randomseed(1)
    return nil, true
  end)
end
