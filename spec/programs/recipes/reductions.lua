local writer = require "spec.programs.writer"

local call, at, offsets, words = writer.call, writer.at, writer.offsets, writer.words

local recipes = {}

local function along(p, dtype, kind, use)
  local sizes = p:any_shape(1)
  local dim = p:integer(1, #sizes)
  return p:tensor(sizes, dtype, kind, use), at(p:chance(2) and dim or dim - #sizes - 1), sizes[dim]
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
  local dtype = name == "logcumsumexp" and p:pick({ "float32", "float64" }) or p:any_dtype()
  local x, dim = along(p, dtype, name:find("prod") and "unit" or "normal")
  p:keep(call(name, x, dim))
end

-- Factors near 1, of which a few are zero, keep long products and their gradients in sight.
function recipes.product(p)
  local sizes, dtype = p:any_shape(1), p:pick({ "float32", "float64", "complex128" })
  local dim = p:integer(1, #sizes)
  local factors = call("add", call("div", p:tensor(sizes, dtype), sizes[dim] + 4), 1)
  local kept = call("gt", p:tensor(sizes, "float32", "unit", "constant"), 0.01 + p:pick({ 0, 1 }) / (sizes[dim] + 1))
  p:keep(call(p:pick({ "prod", "cumprod" }), call("mul", factors, kept), at(dim)))
end

function recipes.distance(p)
  local dtype, order = p:pick({ "float32", "float64" }), p:pick({ 1, 2, 2, 3 })
  local sizes = p:shape(4, p.budget / 4)
  -- The gradient of a single element's direction is all rounding.
  for d = 1, 4 do
    sizes[d] = sizes[d] + 2
  end
  local a, b = p:tensor({ sizes[1], sizes[2], sizes[4] }, dtype), p:tensor({ sizes[1], sizes[3], sizes[4] }, dtype)
  local rows = call("narrow", call("select", a, at(1), at(1)), at(1), at(1), math.min(sizes[2], 50))
  local first = call("narrow", b, at(2), at(1), 1)
  p:keep(p:pick({
    call("cdist", a, b, order, "donot_use_mm_for_euclid_dist"),
    call("pdist", rows, order),
    call("pairwise_distance", a, first, order),
    call("cosine_similarity", a, first, at(3)),
    call("nn.functional.normalize", a, order, at(p:integer(1, 3))),
  }))
end

function recipes.integral(p)
  local x, dim, size = along(p, p:floating())
  local spacing = p:chance(2) and { dx = 0.5, dim = dim } or { x = p:tensor({ size }, p:floating()), dim = dim }
  p:keep(call(p:pick({ "trapezoid", "cumulative_trapezoid" }), x, spacing))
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

-- Which of two equal elements is chosen is left open, and so then is the gradient. PyTorch's median reads past the end
-- of an expanded input, which a written one never is.
function recipes.rank(p)
  local x, dim, size = along(p, p:real(), p:any_kind(), "written")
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
