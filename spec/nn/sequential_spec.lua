local support = require "spec.support"
local wick = require "wick"
local nn, close = wick.nn, support.close

local function doubler()
  local layer = nn.Linear(1, 1, { bias = false })
  nn.init.constant_(layer.weight, 2)
  return layer
end

describe("a Sequential of built-in layers", function()
  it("runs any number, and passes gradients back", function()
    local model = nn.Sequential()
    for _ = 1, 20 do
      model:append(doubler()):append(nn.ReLU())
    end
    local y = model(wick.tensor({ { 1 }, { -1 } }))
    close({ { 2 ^ 20 }, { 0 } }, y)
    y:sum():backward()
    close({ { 2 ^ 19 } }, model[1].weight.grad)
  end)

  it("sees each later change to a layer", function()
    local model, x = nn.Sequential(doubler(), doubler(), doubler()), wick.ones(1)
    close({ 8 }, model(x))
    model[1].bias = nn.Parameter(wick.ones(1))
    close({ 12 }, model(x))
    local hook = model[2]:register_forward_hook(function(_, _, output)
      return -output
    end)
    close({ -12 }, model(x))
    hook:remove()
    model[2].forward = function(_, input)
      return input + 10
    end
    close({ 26 }, model(x))
  end)

  it("gives back its input where the layers do", function()
    local x = wick.tensor({ -1, 1 })
    assert.is_true(rawequal(x, nn.Sequential(nn.ReLU(true), nn.ReLU(true))(x)))
    close({ 0, 1 }, x)
  end)

  it("names the layer that fails", function()
    local model = nn.Sequential(doubler(), nn.ReLU(), nn.Linear(3, 1))
    support.raises("ShapeError", { "in call to linear", "in module 2" }, model, wick.ones(1))
    support.raises("TypeError", "in module 0", model, "text")
  end)
end)

describe("a Sequential whose item was overwritten", function()
  it("says that it is not a module", function()
    local sequence = nn.Sequential(nn.ReLU(), nn.ReLU())
    sequence[1] = 5
    support.raises("TypeError", "Expected a module but got 5", sequence, wick.ones(1))
  end)
end)
