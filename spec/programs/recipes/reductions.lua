local writer = require "spec.programs.writer"

local call, at, offsets, words = writer.call, writer.at, writer.offsets, writer.words

local recipes = {}

local function along(p, dtype, kind)
  local sizes = p:any_shape(1)
  local dim = p:integer(1, #sizes)
  return p:tensor(sizes, dtype, kind), at(p:chance(2) and dim or dim - #sizes - 1), sizes[dim]
end

local function some_dims(p, ndim)
  local dims, order = {}, p:order(ndim)
  for i = 1, p:integer(1, ndim) do
    dims[i] = at(order[i])
  end
  return dims
end

function recipes.reduction(p)
  local name = p:pick(words "sum sum sum mean mean amax amin all any nansum nanmean logsumexp var std")
  local sizes = p:any_shape(1)
  local x = p:tensor(sizes, p:any_dtype(), p:any_kind())
  p:keep(call(name, x, { dim = some_dims(p, #sizes), keepdim = p:chance(2) }))
end

function recipes.total(p)
  local name = p:pick(words "sum mean max min count_nonzero median var norm argmax argmin")
  local result = call(name, p:tensor(p:any_shape(0), p:real(), p:any_kind()))
  p:keep(name:find("^arg") and offsets(result) or result)
end

function recipes.norm(p)
  local sizes = p:any_shape(1)
  local x = p:tensor(sizes, p:chance(6) and "complex64" or p:floating(), p:any_kind())
  p:keep(call("linalg.vector_norm", x, p:pick({ 0, 1, 2, 2, 3 }), some_dims(p, #sizes)))
end

function recipes.extreme(p)
  local x, dim = along(p, p:real(), p:any_kind())
  local values, positions = p:let(call(p:pick(words "max min max min cummax cummin"), x, dim), 2)
  p:keep(values, offsets(positions))
end

function recipes.scan(p)
  local name = p:pick(words "cumsum cumsum cumprod prod logcumsumexp")
  local x, dim = along(p, p:any_dtype(), name:find("prod") and "unit" or "normal")
  p:keep(call(name, x, dim))
end

function recipes.softmax(p)
  local x, dim = along(p, p:floating(), p:any_kind())
  p:keep(call(p:pick({ "softmax", "log_softmax" }), x, dim))
end

function recipes.sort(p)
  local x, dim = along(p, p:real(), p:any_kind())
  local values, positions = p:let(call("sort", x, { dim = dim, descending = p:chance(2), stable = true }), 2)
  p:keep(values, offsets(positions))
end

-- Which of two equal elements is chosen is left open, and so then is the gradient.
function recipes.rank(p)
  p.wants_gradients = false
  local x, dim, size = along(p, p:real(), p:any_kind())
  local name, k = p:pick(words "topk topk kthvalue median"), p:integer(1, p:chance(2) and size or math.min(size, 9))
  local ranked = name == "median" and call(name, x, dim) or call(name, x, k, dim)
  local values, positions = p:let(name == "topk" and call(name, x, k, dim, p:chance(2)) or ranked, 2)
  p:keep(values, call("gather", x, dim, name == "topk" and positions or call("unsqueeze", positions, dim)))
end

function recipes.search(p)
  local dtype = p:real()
  local edges = p:let(call("sort", p:tensor(p:shape(1), dtype, p:pick({ "normal", "coarse" }), "constant")), 2)
  p:keep(offsets(call("bucketize", p:tensor(p:any_shape(1), dtype, "coarse"), edges, { right = p:chance(2) })))
end

function recipes.unique(p)
  local x = p:tensor(p:any_shape(1), p:real(), p:pick({ "normal", "coarse" }), "constant")
  local name = p:pick({ "unique", "unique_consecutive" })
  local values, inverse, counts = p:let(call(name, x, { return_inverse = true, return_counts = true }), 3)
  p:keep(values, offsets(inverse), counts)
end

return recipes
