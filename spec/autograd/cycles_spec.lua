-- Graphs that lead back to themselves, through Lua or within C.
local support = require "spec.support"
local wick = require "wick"

local close, held_bytes = support.close, support.held_bytes
local collect = held_bytes

local function leaf(size)
  return wick.ones(size or 100, { requires_grad = true })
end

-- In a coroutine, so that no stale slot of this stack refers to what it made.
local function apart(fn)
  return coroutine.wrap(fn)()
end

local Double = wick.autograd.Function:extend("Double")
function Double.forward(ctx, x, notes)
  ctx.notes = notes
  return x * 2
end
function Double.backward(_, grad)
  return grad * 2
end

local function holding(...)
  local values = { ... }
  return function()
    assert(values)
  end
end

local CYCLES = {
  ["a hook that refers to a later tensor"] = function(x)
    local y = x * 2
    y:register_hook(holding(y:exp():sum()))
  end,
  ["a leaf's hook that refers to a result, after backward"] = function(x)
    local loss = (x + 1):sum()
    x:register_post_accumulate_grad_hook(holding(loss))
    loss:backward({ create_graph = true })
  end,
  ["hooks that refer to each other's graphs"] = function(x)
    local a, b = x * 2, leaf() * 3
    a:register_hook(holding(b + 1))
    b:register_hook(holding(a + 1))
  end,
  ["a hook that refers to a view of what its tensor was later written to"] = function(x)
    local buffer = wick.zeros(2, 100)
    local row = buffer[2]
    x:register_hook(holding(row))
    buffer[1]:copy_(x)
  end,
  ["a hook that refers to a coroutine"] = function(x)
    local paused = coroutine.wrap(function(y)
      coroutine.yield()
      return y
    end)
    paused(x * 2)
    x:register_hook(holding(paused))
  end,
  ["a hook that refers to a coroutine that overflowed its stack"] = function(x)
    local function descend(y)
      return descend(y) + 1
    end
    local failed = coroutine.create(descend)
    assert.is_false((coroutine.resume(failed, x * 2)))
    x:register_hook(holding(failed))
  end,
  ["a hook that refers to a compiled step"] = function(x)
    local step = wick.compile(function()
      x.grad = nil
      x:sum():backward()
    end)
    step()
    x:register_hook(holding(step))
  end,
  ["a module that keeps its output, and has a backward hook"] = function(x)
    local layer = wick.nn.Linear(100, 100)
    layer:register_full_backward_hook(holding())
    layer.output = layer(x)
  end,
  ["a context that refers to a later tensor"] = function(x)
    local notes = {}
    notes.loss = Double(x, notes):sum()
  end,
  ["a chain of contexts that refer to their inputs"] = function(x)
    for _ = 1, 100 do
      x = Double(x, { x })
    end
  end,
  ["a checkpoint that refers to its result"] = function(x)
    local notes = {}
    notes.result = wick.utils.checkpoint(function(a)
      return notes and a:exp()
    end, x)
  end,
  ["a leaf that is overwritten with what a compiled function made of it"] = function(x)
    local y = wick.compile(function(a)
      return a * x
    end)(wick.ones(100))
    x:detach_():mul_(y)
  end,
  ["a gradient that is overwritten with what was made of it"] = function(x)
    x:sum():backward()
    local grad = x.grad:requires_grad_()
    local y = grad * 2
    grad:detach_():mul_(y)
    grad:free()
  end,
  ["a gradient that is overwritten with what was made of its freed leaf"] = function(x)
    x:sum():backward()
    local grad, y = x.grad, x * 2
    x:free()
    grad:mul_(y)
  end,
  ["a leaf that a hook makes of a gradient, overwrites and frees"] = function(x)
    local y = x * 2
    y:register_hook(function(grad)
      wick.enable_grad(function()
        local later = grad:requires_grad_() * 2
        grad:detach_():mul_(later)
      end)
      grad:free()
    end)
    y:mul(3):sum():backward()
  end,
  ["an owner of memory that holds a tensor over it"] = function()
    local owner = { memory = wick.ones(100) }
    owner.view = wick.from_pointer(owner.memory:data_ptr(), { 100 }, { owner = owner })[{ { 1, 2 } }]
  end,
}

describe("the collector frees", function()
  for name, make in pairs(CYCLES) do
    it(name, function()
      local before = held_bytes()
      apart(function()
        make(leaf())
      end)
      assert.equal(before, held_bytes())
    end)
  end

  it("cycles that are too long for a sweep to follow, before it runs out of memory", function()
    wick.set_memory_limit(held_bytes() + 2 ^ 20)
    finally(wick.set_memory_limit)
    for _ = 1, 20 do
      local x = leaf(2 ^ 15)
      local chain = x * 2
      for _ = 1, 2000 do
        chain = { chain }
      end
      x:register_hook(holding(chain))
    end
  end)
end)

describe("a hook in a cycle still runs", function()
  -- Nothing keeps the hook but the result, whose gradient for x it takes from 2 to 10.
  local function hooked_result(x)
    local box = apart(function()
      local y, box = x * 2, {}
      y:register_hook(function(grad)
        return box and grad * 5
      end)
      box[1] = y + 1
      return { box[1] }
    end)
    collect()
    return box
  end

  local WAYS = {
    ["a later tensor"] = function(box)
      return box[1] + 1
    end,
    ["a view"] = function(box)
      return box[1][{ {} }]
    end,
    ["a tensor made from a list"] = wick.cat,
    ["a tensor that was written to through a view"] = function(box)
      local buffer = wick.zeros(2, 1)
      buffer[1]:copy_(box[1])
      return buffer
    end,
  }
  for name, derive in pairs(WAYS) do
    it("for " .. name .. ", once the cycle has been dropped", function()
      local x = leaf(1)
      local later = apart(function()
        return derive(hooked_result(x))
      end)
      collect()
      later:sum():backward()
      close({ 10 }, x.grad)
    end)
  end

  it("for a result that was being computed when memory ran short", function()
    local x, wide = leaf(1), wick.ones(2 ^ 18)
    local later = apart(function()
      local box = hooked_result(x)
      wick.set_memory_limit(held_bytes() + 1.5 * wide.nbytes)
      finally(wick.set_memory_limit)
      apart(function()
        wide:clone()
      end)
      return wick.cat({ box[1], wide })
    end)
    wick.set_memory_limit(nil)
    collect()
    later:sum():backward()
    close({ 10 }, x.grad)
  end)

  it("when an earlier hook drops the roots of the pass", function()
    local x = leaf(1)
    apart(function()
      local box = hooked_result(x)
      box[1]:register_hook(function()
        box[1] = nil
        collect()
      end)
      collect()
      wick.autograd.backward(box)
    end)
    close({ 10 }, x.grad)
  end)
end)

describe("a hook whose cycle is being collected", function()
  it("can be removed at any stage of that", function()
    for cycles = 0, 3 do
      local handle = apart(function()
        local x = leaf()
        return x:register_hook(holding(x * 2))
      end)
      for _ = 1, cycles do
        collectgarbage()
      end
      assert.has_no.errors(handle.remove)
    end
  end)
end)

describe("collecting at any moment", function()
  local STEPS = {
    function(pool, a, b, c)
      pool[a] = pool[b] + pool[c]
    end,
    function(pool, a, b, c)
      pool[a] = Double(pool[b], { pool[a], pool[c] })
    end,
    function(pool, a, b)
      pool[a] = pool[b][{ {} }]
    end,
    function(pool, a, b)
      pcall(pool[a].add_, pool[a], pool[b]) -- refused for a leaf and its views
    end,
    function(pool, a)
      pool[a] = leaf(1)
    end,
    function(pool, a, b, c, log)
      local id, kept = #log, { pool[b], pool[c] }
      pool[a]:register_hook(function()
        log[#log + 1] = kept and id
      end)
    end,
    function(pool, a, _, _, log)
      log[#log + 1] = "backward"
      pool[a]:backward({ retain_graph = true })
    end,
  }

  local function hooks_run(seed, between_steps)
    local pool, log = { leaf(1), leaf(1) }, {}
    local draws = wick.randint(0, 2 * #STEPS, { 60, 5 }, { generator = wick.Generator():manual_seed(seed) }):tolist()
    for _, draw in ipairs(draws) do
      STEPS[draw[1] % #STEPS + 1](pool, draw[2] % 2 + 1, draw[3] % 2 + 1, draw[4] % 2 + 1, log)
      between_steps(draw[5])
    end
    return log
  end

  it("changes nothing about which hooks run, and leaves nothing", function()
    local before = held_bytes()
    for seed = 1, 10 do
      collectgarbage("stop")
      local expected = hooks_run(seed, function() end)
      collectgarbage("restart")
      assert.same(
        expected,
        hooks_run(seed, function(draw)
          if draw % 2 == 0 then collectgarbage() end
        end)
      )
    end
    assert.equal(before, held_bytes())
  end)
end)

describe("a leaf that has since been given a history", function()
  it("still takes the gradient of its old graph", function()
    local x = leaf(1)
    local y = x * 2
    x:detach_():mul_(leaf(1)):retain_grad()
    y:backward()
    close({ 2 }, x.grad)
  end)
end)

describe("a freed leaf", function()
  it("still adds to a gradient that was read from it", function()
    local x = leaf(1)
    x:backward()
    local grad, y = x.grad, x * 2
    x:free()
    y:backward()
    close({ 3 }, grad)
  end)
end)
