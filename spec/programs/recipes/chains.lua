-- Several steps, with views, writes and values that are used twice. Every step is smooth and keeps values near 1, so
-- rounding does not grow.
local writer = require "spec.programs.writer"

local call, method, at, with = writer.call, writer.method, writer.at, writer.with

-- Each takes a value and its sizes, with a dimension and the dtype to use, and gives the next value and its sizes.
local STEPS = {
  function(p, x, sizes)
    return call(p:pick(writer.words "sin tanh sigmoid nn.functional.gelu nn.functional.silu"), x), sizes
  end,
  function(p, x, sizes, _, dtype)
    return call(p:pick({ "add", "sub", "mul" }), x, p:tensor(p:broadcast(sizes), dtype, "unit")), sizes
  end,
  function(_, x, sizes, dim)
    return call("sub", x, call("mean", x, at(dim), true)), sizes
  end,
  function(_, x, sizes, dim)
    return call("add", x, call("softmax", x, at(dim))), sizes
  end,
  function(p, x, sizes, dim)
    local other = p:integer(1, #sizes)
    return call("transpose", x, at(dim), at(other)), with(with(sizes, dim, sizes[other]), other, sizes[dim])
  end,
  function(p, x, sizes, dim)
    local length = p:integer(math.ceil(sizes[dim] / 2), sizes[dim])
    return call("narrow", x, at(dim), at(p:integer(1, sizes[dim] - length + 1)), length), with(sizes, dim, length)
  end,
  function(p, x, sizes)
    local other = p:shuffled(sizes)
    return call("reshape", x, other), other
  end,
  function(p, x, sizes, _, dtype)
    local k = sizes[#sizes]
    local n = math.max(1, math.min(p:integer(1, 2 * k), math.floor(p.budget / k)))
    return call("div", call("matmul", x, p:tensor({ k, n }, dtype)), k ^ 0.5), with(sizes, #sizes, n)
  end,
  function(p, x, sizes, dim, dtype)
    local copy = p:let(call("clone", x))
    local part = call("select", copy, at(dim), at(p:integer(1, sizes[dim])))
    local smaller = with(sizes)
    table.remove(smaller, dim)
    p:let(method(p:pick({ "add_", "mul_", "copy_" }), part, p:tensor(p:broadcast(smaller), dtype)))
    return copy, sizes
  end,
  function(_, x, sizes, dim)
    return call("cat", { x, call("narrow", x, at(dim), at(1), 1) }, at(dim)), with(sizes, dim, sizes[dim] + 1)
  end,
}

local recipes = {}

function recipes.chain(p)
  local sizes, dtype = p:shape(p:integer(1, 4), p.budget / 2), p:pick({ "float32", "float64" })
  local x = p:tensor(sizes, dtype)
  for _ = 1, p:integer(3, 9) do
    x, sizes = p:pick(STEPS)(p, x, sizes, p:integer(1, #sizes), dtype)
    x = p:let(x)
    if p:chance(5) then p:keep(x) end
  end
  p:keep(x)
end

return recipes
