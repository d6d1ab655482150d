local wick = require "wick"
local nn = wick.nn

-- Each step of a model's life, in order. A layer adds 1 to its input, so the results are known.
local STEPS = {
  function(life)
    life.model = nn.Sequential()
    for _ = 1, life.layers do
      life.model:append(nn.Linear(1, 1, { device = "meta" }))
    end
  end,
  function(life)
    life.model:to_empty("cpu"):double()
  end,
  function(life)
    life.state = life.model:state_dict()
    for name in pairs(life.state) do
      life.state[name] = wick.ones(life.state[name].shape)
    end
  end,
  function(life)
    life.model:load_state_dict(wick.deserialize(wick.serialize(life.state)))
    life.model = life.model:float():clone()
  end,
  function(life)
    assert.equal(life.layers, select(2, tostring(life.model):gsub("Linear", "")))
  end,
  function(life)
    local y = life.model(wick.zeros(1))
    y:backward()
    assert.same({ life.layers, life.layers - 1 }, { y:item(), life.model[life.layers].weight.grad:item() })
  end,
  function(life)
    local compiled = wick.compile(life.model)
    for start = 1, 3 do
      assert.equal(start + life.layers, wick.no_grad(compiled, wick.full({ 1 }, start)):item())
    end
  end,
  function(life)
    wick.optim.Adam(life.model:parameters(), { lr = 0.25 }):step()
    assert.near(0.75, life.model[1].bias:item(), 1e-6)
  end,
}

-- Counts stand for time, as they do not depend on the machine.
local function costs_of(step, life)
  local hundreds, before = 0, wick.memory_stats().allocations
  collectgarbage()
  collectgarbage("stop")
  local kilobytes = collectgarbage("count")
  debug.sethook(function()
    hundreds = hundreds + 1
  end, "", 100)
  step(life)
  debug.sethook()
  kilobytes = collectgarbage("count") - kilobytes
  collectgarbage("restart")
  return { instructions = hundreds, garbage = kilobytes, tensors = wick.memory_stats().allocations - before }
end

describe("a model of 10,000 layers", function()
  it("costs at each step about ten times what one of 1,000 does", function()
    if jit then jit.off() end
    wick.set_collector_pacing(false)
    finally(function()
      if jit then jit.on() end
      wick.set_collector_pacing(true)
    end)
    local small, large = { layers = 1000 }, { layers = 10000 }
    for number, step in ipairs(STEPS) do
      local usual = costs_of(step, small)
      for what, cost in pairs(costs_of(step, large)) do
        assert.is_true(
          cost <= 20 * usual[what],
          ("step %d: %s went from %g to %g"):format(number, what, usual[what], cost)
        )
      end
    end
  end)
end)
