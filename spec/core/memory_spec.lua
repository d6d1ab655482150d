local support = require "spec.support"
local wick = require "wick"
local raises = support.raises

local MiB = 2 ^ 20

local function allocated()
  return wick.memory_stats().allocated_bytes
end

local function settled()
  collectgarbage()
  collectgarbage()
  return allocated()
end

describe("memory", function()
  after_each(function()
    wick.set_memory_limit(nil)
  end)

  it("counts a storage once, for as long as any view of it lives", function()
    local before = settled()
    local x = wick.zeros(1000)
    local view = x:view(10, 100)
    x:free()
    assert.equal(before + 4000, allocated())
    view:free()
    assert.equal(before, allocated())
    raises("TypeError", { "freed", "hint:" }, wick.sum, x)
  end)

  it("stays bounded in a loop that never collects, in a scope or out of one", function()
    local x = wick.zeros(MiB / 4)
    local function loop()
      for _ = 1, 1000 do
        local _ = x + 1
      end
    end
    for _, run in ipairs({ pcall, wick.scope }) do
      local before = settled()
      wick.reset_peak_memory_stats()
      run(loop)
      assert.is_true(wick.memory_stats().peak_bytes < before + 250 * MiB)
    end
  end)

  it("collects garbage at the limit, and fails only if that is not enough", function()
    wick.set_memory_limit(settled() + 3 * MiB)
    for _ = 1, 20 do
      wick.empty(MiB / 4)
    end
    raises("OutOfMemoryError", "set_memory_limit", wick.empty, MiB)
    assert.same({ 2 }, (wick.ones(1) + 1):tolist())
  end)

  for how, tie in pairs({
    ["backward with create_graph"] = function(x)
      x:pow(3):sum():backward({ create_graph = true })
    end,
    ["such a backward after it was freed"] = function(x)
      local cubes = x:pow(3)
      x:free()
      cubes:sum():backward({ create_graph = true })
    end,
    ["a recorded write to its gradient"] = function(x)
      x:sum():backward()
      x.grad:add_(x, { alpha = 0.1 })
    end,
    ["a write of its own square"] = function(x)
      local square = x * x
      x:detach_():copy_(square)
    end,
  }) do
    it("is given back by a leaf that refers to itself through " .. how, function()
      local before = settled()
      tie(wick.ones(1000):requires_grad_())
      assert.equal(before, settled())
    end)
  end

  it("refuses impossible sizes", function()
    raises("ValueError", "overflows", wick.empty, 2 ^ 32, 2 ^ 32)
    raises("ValueError", "overflows", wick.empty, 2 ^ 62)
    raises("ValueError", "overflows", wick.broadcast_to, wick.ones(1), { 2 ^ 62 })
    raises("ValueError", "negative", wick.empty, -1)
    raises("OutOfMemoryError", "hint:", wick.empty, 2 ^ 56, { dtype = "uint8" })
  end)

  it("loads after to_empty without a second copy, and keeps the two apart", function()
    local layer = wick.nn.Linear(100, 100, { bias = false, device = "meta" }):to_empty("cpu")
    local weight = wick.ones(100, 100)
    local before = settled()
    layer:load_state_dict({ weight = weight })
    assert.equal(before - 40000, settled())
    weight[1]:fill_(2)
    layer.weight:detach()[2]:fill_(3)
    assert.same({ 10100, 10200 }, { weight:sum():item(), layer.weight:sum():item() })
  end)
end)

describe("wick.scope", function()
  it("frees all but what is returned or kept", function()
    local before, dropped, kept = settled(), nil, nil
    local first, nested = wick.scope(function(n)
      dropped, kept = wick.ones(n), wick.keep(wick.ones(n))
      return dropped + 1, { deep = { dropped + 2 } }
    end, 100)
    assert.equal(before + 3 * 400, allocated())
    assert.same({ 1, 2, 3 }, { kept[1], first[1], nested.deep[1][1] })
    raises("RuntimeError", "wick.keep", function()
      return dropped[1]
    end)
  end)

  it("passes results to the scope around it, and leaves older tensors alone", function()
    local older, inner = wick.ones(1), nil
    wick.scope(function()
      inner = wick.scope(function()
        return wick.ones(1), older
      end)
      assert.equal(1, inner:item())
    end)
    assert.equal("tensor(freed)", tostring(inner))
    assert.equal(1, older:item())
  end)

  it("frees on an error too", function()
    local before = settled()
    raises("IndexError", "Dimension 3", wick.scope, function()
      wick.ones(1000):sum(3)
    end)
    assert.equal(before, allocated())
  end)

  it("spares gradients", function()
    local w = wick.ones(2, { requires_grad = true })
    wick.scope(function()
      (w * 3):sum():backward()
    end)
    assert.same({ 3, 3 }, w.grad:tolist())
  end)
end)

describe("a finaliser that frees a tensor", function()
  local function on_collection(fn)
    if not newproxy then return setmetatable({}, { __gc = fn }) end
    getmetatable(newproxy(true)).__gc = fn
  end

  it("does not take it from the operator that ran out of memory", function()
    collectgarbage()
    collectgarbage("stop")
    wick.set_collector_pacing(false)
    local x, finalised = wick.ones(1e5), false
    wick.empty(2e5) -- garbage, which makes room once it is collected
    on_collection(function()
      finalised = true
      x:free()
    end)
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + 1000)
    local _, result = pcall(wick.add, x, 1)
    wick.set_memory_limit(nil)
    wick.set_collector_pacing(true)
    collectgarbage("restart")
    assert.is_true(finalised)
    assert.same({ 2e5, 1e5 }, { result:sum():item(), x:sum():item() })
  end)
end)
