local support = require "spec.support"
local wick = require "wick"

local nn = wick.nn

local function renamer(from, to)
  return function(_, state, prefix)
    state[prefix .. to], state[prefix .. from] = state[prefix .. from], nil
  end
end

describe("a module's state-dict hooks", function()
  it("rename a child's keys on the way out and back in, leaving the caller's table alone", function()
    local saved, loaded = nn.Sequential(nn.Linear(2, 2)), nn.Sequential(nn.Linear(2, 2))
    local handle = saved[1]:register_state_dict_post_hook(renamer("weight", "kernel"))
    loaded[1]:register_load_state_dict_pre_hook(renamer("kernel", "weight"))
    local state = saved:state_dict()
    loaded:load_state_dict(state)
    support.close(saved[1].weight, loaded[1].weight)
    assert.is_nil(state["0.weight"])
    handle:remove()
    assert.is_nil(saved:state_dict()["0.kernel"])
  end)

  it("run around their children's, with each module's prefix", function()
    local model, log = nn.Sequential(nn.Linear(2, 2)), {}
    for _, module in ipairs(model:modules()) do
      module:register_state_dict_pre_hook(function(_, prefix)
        log[#log + 1] = "before " .. prefix
      end)
      module:register_state_dict_post_hook(function(_, _, prefix)
        log[#log + 1] = "after " .. prefix
      end)
    end
    model:state_dict({ prefix = "net." })
    assert.same({ "before net.", "before net.0.", "after net.0.", "after net." }, log)
  end)

  it("see the loaded values and the keys that did not match", function()
    local layer, seen = nn.Linear(1, 1), nil
    layer:register_load_state_dict_post_hook(function(module, keys)
      seen = { module.bias:item(), keys.missing_keys, keys.unexpected_keys }
    end)
    layer:load_state_dict({ bias = wick.tensor({ 5 }), extra = wick.ones(1) }, { strict = false })
    assert.same({ 5, { "weight" }, { "extra" } }, seen)
  end)
end)
