local writer = require "spec.programs.writer"

local call, method, at, with, words = writer.call, writer.method, writer.at, writer.with, writer.words

local recipes = {}

-- A source, a dimension of it, and its shape with another size there.
local function source(p, dtype, most)
  local sizes = p:shape(p:integer(1, 4))
  local dim = p:integer(1, #sizes)
  return p:tensor(sizes, dtype), dim, sizes[dim], with(sizes, dim, p:integer(1, most * sizes[dim]))
end

function recipes.select(p)
  local x, dim, size, sizes = source(p, p:any_dtype(), 2)
  if p:chance(2) then return p:keep(call("index_select", x, at(dim), p:index({ sizes[dim] }, size))) end
  p:keep(call("gather", x, at(dim), p:index(sizes, size)))
end

function recipes.accumulate(p)
  local dtype = p:any_dtype()
  local x, dim, size, sizes = source(p, dtype, 2)
  local name, values = p:pick(words "scatter_add index_add scatter_reduce"), p:tensor(sizes, dtype)
  local index = p:index(name == "index_add" and { sizes[dim] } or sizes, size)
  if name ~= "scatter_reduce" then return p:keep(call(name, x, at(dim), index, values)) end
  -- PyTorch's gradient counts a tie with an element that was not included.
  local reduce = p:pick(words "sum mean amax amin")
  local include_self = p:chance(2) or p.wants_gradients and reduce:find("^am") ~= nil
  p:keep(call(name, x, at(dim), index, values, reduce, { include_self = include_self }))
end

function recipes.accumulate_few(p)
  local dtype, sizes = p:any_dtype(), p:shape(p:integer(1, 3))
  local x, dim = p:tensor(sizes, dtype, "normal", "written"), p:integer(1, #sizes)
  local name, few = p:pick(words "scatter_add_ index_add_ index_put_"), with(sizes, dim, p:integer(1, 6))
  if name == "index_put_" then
    few, dim = with(sizes, 1, few[dim]), 1
  end
  local index = p:index(name == "scatter_add_" and few or { few[dim] }, math.min(sizes[dim], 3))
  local values = p:tensor(few, dtype, "normal", "constant")
  p:let(name == "index_put_" and method(name, x, { index }, values, true) or method(name, x, at(dim), index, values))
end

function recipes.scatter(p)
  local dtype = p:any_dtype()
  local x, dim, size, sizes = source(p, dtype, 1)
  local values = p:tensor(sizes, dtype)
  if p:chance(2) then return p:keep(call("scatter", x, at(dim), p:distinct_index(sizes, dim, size), values)) end
  local index = p:distinct_index({ sizes[dim] }, 1, size)
  p:keep(call("index_copy", x, at(dim), index, values), call("index_fill", x, at(dim), index, 1))
end

function recipes.mask(p)
  local sizes, dtype = p:any_shape(1), p:any_dtype()
  local x, mask = p:tensor(sizes, dtype), p:tensor(p:broadcast(sizes), "bool")
  p:keep(call("masked_select", x, mask), call("masked_scatter", x, mask, p:tensor(sizes, dtype)))
  p:keep(writer.offsets(call("nonzero", p:tensor(sizes, dtype, "coarse", "constant"))))
end

function recipes.embedding(p)
  local sizes = p:shape(3)
  local rows = p:integer(1, sizes[1] * sizes[2] * 2)
  local weight, ids = p:tensor({ rows, sizes[3] }, p:floating()), p:index({ sizes[1], sizes[2] }, rows)
  if p:chance(2) then return p:keep(call("nn.functional.embedding", ids, weight)) end
  p:keep(call("nn.functional.embedding_bag", ids, weight, { mode = p:pick({ "sum", "mean" }) }))
end

function recipes.join(p)
  local sizes, dtype, parts = p:any_shape(1), p:any_dtype(), {}
  local dim, stacks = p:integer(1, #sizes), p:chance(3)
  for i = 1, p:integer(1, 4) do
    parts[i] = p:tensor(stacks and sizes or with(sizes, dim, p:integer(0, sizes[dim])), dtype)
  end
  p:keep(call(stacks and "stack" or "cat", parts, at(stacks and dim + p:integer(0, 1) or dim)))
end

function recipes.rearrange(p)
  local sizes = p:any_shape(2)
  local x, dim, order = p:tensor(sizes, p:any_dtype()), p:integer(1, #sizes), p:order(#sizes)
  for i, d in ipairs(order) do
    order[i] = at(d)
  end
  p:keep(p:pick({
    method("contiguous", call("permute", x, order)),
    call("reshape", call("permute", x, order), { -1 }),
    call("flip", x, p:chance(2) and order or { at(dim) }),
    call("roll", x, p:integer(-sizes[dim], sizes[dim]), at(dim)),
    call("tile", x, { p:integer(1, 2), p:integer(1, 3) }),
    call("repeat_interleave", x, p:integer(1, 3), at(dim)),
    call(p:pick({ "tril", "triu" }), x, p:integer(-3, 3)),
    call("diff", x, 1, at(dim)),
    call("chunk", x, 3, at(dim)),
    method("unfold", x, at(dim), math.min(sizes[dim], 3), p:integer(1, 3)),
  }))
end

function recipes.pad(p)
  local axes, widths = p:integer(1, 3), {}
  local sizes = p:shape(axes + 2)
  for i = 1, 2 * axes do
    widths[i] = p:integer(0, math.min(3, sizes[#sizes + 1 - math.ceil(i / 2)] - 1))
  end
  local mode = p:pick(words "constant reflect replicate circular")
  p:keep(call("nn.functional.pad", p:tensor(sizes, p:any_dtype()), widths, mode))
end

return recipes
