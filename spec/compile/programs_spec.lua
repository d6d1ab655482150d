local support = require "spec.support"
local wick = require "wick"

-- A generator of its own, so that every Lua makes the same programs.
local function generator(seed)
  return function(n)
    seed = seed * 16807 % 2147483647
    return math.floor(seed % n) + 1
  end
end

-- Every value is 4 by 4, so any instruction can take any of them. Each keeps its numbers small.
local INSTRUCTIONS = {
  function(a, b)
    return a + b
  end,
  function(a, b)
    return (a * b):tanh()
  end,
  function(a)
    return a * 0.5 - 0.25
  end,
  function(a)
    return a:relu()
  end,
  function(a)
    return a:sigmoid():double():float()
  end,
  function(a, b)
    return wick.where(a:gt(1000), a, b)
  end,
  function(a, b)
    return a:mm(b):tanh()
  end,
  function(a, b)
    return (a:mm(b) + a):relu():clamp(0, 2)
  end,
  function(a, b)
    return (a:mm(b.T) + b[1]):tanh()
  end,
  function(a)
    return a:softmax(2)
  end,
  function(a)
    return a.T
  end,
  function(a)
    return a:view_as(a)
  end,
  function(a)
    return a:flip(1)
  end,
  function(a)
    return a:sum(1, true):expand(4, 4) / 4
  end,
  function(a)
    return a:clone()
  end,
  function(a, b)
    return wick.cat({ a:narrow(1, 1, 1), b:narrow(1, 2, 3) })
  end,
  function()
    return wick.arange(16):view(4, 4) / 16
  end,
  function()
    return wick.zeros(4, 4)
  end,
  function(a, b)
    return a:add_(b):tanh_()
  end,
  function(a)
    return a:mul_(0.75)
  end,
  function(a)
    return a:relu_()
  end,
  function(a, b)
    return a:copy_(b * 0.5)
  end,
  function(a, b)
    return a:copy_(a:mm(b)):tanh_()
  end,
  function(a, b)
    return wick.mm(b, b, { out = a }):sin_()
  end,
  function(a, b)
    a[2] = b[3]
    return a
  end,
  function(a, b)
    a[{ {}, { 2, 4 } }] = b[{ {}, { 1, 3 } }]
    return a
  end,
  function(a)
    a:diagonal():fill_(0.5)
    return a
  end,
}

local function random_program(random)
  local steps, count = {}, 4
  for i = 1, 2 + random(14) do
    local recent = count - random(2) + 1
    steps[i] = { INSTRUCTIONS[random(#INSTRUCTIONS)], random(3) > 1 and recent or random(count), random(count) }
    count = count + 1
  end
  local also = random(count)
  return function(x, y, weight, constant)
    local values = { x, y, weight, constant }
    for _, step in ipairs(steps) do
      values[#values + 1] = step[1](values[step[2]], values[step[3]])
    end
    return values[#values], values[also]
  end
end

describe("random programs with views and in-place writes", function()
  it("give the same results, arguments and captured tensors when compiled", function()
    wick.manual_seed(1)
    for seed = 1, 600 do
      local program = random_program(generator(seed * 7919))
      local sides = { { wick.randn(4, 4), wick.randn(4, 4) } }
      sides[2] = { sides[1][1]:clone(), sides[1][2]:clone() }
      local function closure(side)
        return function(x, y)
          return program(x, y, side[1], side[2])
        end
      end
      local calls = { closure(sides[1]), wick.compile(closure(sides[2]), { on_retrace = function() end }) }
      for round = 1, 5 do
        local inputs, outcomes = wick.randn(2, 4, 4), {}
        for i, call in ipairs(calls) do
          local own = inputs:clone()
          if round == 3 then sides[i][2]:mul_(0.5) end
          local first, second = call(own[1], round == 4 and own[1] or round == 5 and sides[i][1] or own[2])
          outcomes[i] = { first, second, own, sides[i] }
        end
        local ok, err = pcall(support.close, outcomes[1], outcomes[2], 1e-4)
        assert(ok, ("seed %d, round %d: %s\n%s"):format(seed, round, tostring(err), ok and "" or tostring(calls[2])))
      end
      assert.equal(1, calls[2].traces)
    end
  end)
end)
