local writer = require "spec.programs.writer"

local call, method, at, words = writer.call, writer.method, writer.at, writer.words

local recipes = {}

-- Sizes m, k and n of which no two make a matrix beyond the budget.
local function product_sizes(p, budget)
  local sizes = p:shape(3, budget * 40)
  for i = 1, 3 do
    local j = i % 3 + 1
    local larger, smaller = sizes[i] > sizes[j] and i or j, math.min(sizes[i], sizes[j])
    sizes[larger] = math.max(1, math.min(sizes[larger], math.floor(budget / smaller)))
  end
  return sizes[1], sizes[2], sizes[3]
end

function recipes.matmul(p)
  local batch, dtype = p:chance(2) and {} or p:shape(p:integer(1, 2), math.min(p.budget / 4, 40)), p:any_dtype()
  local m, k, n = product_sizes(p, p.budget / writer.product(batch))
  local function operand(rows, columns)
    if p:chance(8) then return p:tensor({ k }, dtype) end
    local sizes = writer.with(p:broadcast(batch))
    sizes[#sizes + 1], sizes[#sizes + 2] = rows, columns
    return p:tensor(sizes, dtype)
  end
  p:keep(call("matmul", operand(m, k), operand(k, n)))
end

function recipes.addmm(p)
  local dtype, m, k, n = p:any_dtype(), product_sizes(p, p.budget)
  local c, a, b = p:tensor(p:broadcast({ m, n }), dtype), p:tensor({ m, k }, dtype), p:tensor({ k, n }, dtype)
  p:keep(call("addmm", c, a, b, { alpha = p:integer(1, 2), beta = p:integer(0, 2) }))
end

-- A weight that is used again may be packed by then.
function recipes.linear(p)
  local dtype, m, k, n = p:floating(), product_sizes(p, p.budget)
  local weight, bias = p:tensor({ n, k }, dtype), p:maybe(p:tensor({ n }, dtype))
  for _, sizes in ipairs({ { m, k }, { m, k }, { 1, math.min(m, p:integer(1, 20)), k } }) do
    p:keep(p:activate(call("nn.functional.linear", p:tensor(sizes, dtype), weight, bias)))
  end
end

function recipes.einsum(p)
  local equation = p:pick(words "bij,bjk->bik bij,bkj->ikb bi,bj->ij bij,jk,k->bi bii->bi ij,ij->j i,j->ji")
  local sizes, dtype, operands = p:shape(4), p:any_dtype(), {}
  for term in equation:match("(.*)%->"):gmatch("%a+") do
    local shape = {}
    for d = 1, #term do
      shape[d] = math.min(sizes[("bijk"):find(term:sub(d, d))], equation:find("ii") and 40 or math.huge)
    end
    operands[#operands + 1] = p:tensor(shape, dtype)
  end
  p:keep(call("einsum", equation, operands))
end

function recipes.attention(p)
  local dtype, batch, shared, group = p:floating(), p:integer(1, 2), p:integer(1, 2), p:pick({ 1, 1, 2, 3 })
  local queries, depth, keys = product_sizes(p, p.budget / 4)
  local heads, is_causal = shared * group, p:chance(3)
  local q = p:tensor({ batch, heads, queries, depth }, dtype)
  local k = p:tensor({ batch, shared, keys, depth }, dtype)
  local v = p:tensor({ batch, shared, keys, p:chance(3) and p:integer(1, depth) or depth }, dtype)
  local mask_sizes = p:pick({ { queries, keys }, { batch, 1, 1, keys }, { 1, heads, queries, keys } })
  local mask = not is_causal and p:maybe(p:tensor(mask_sizes, p:pick({ dtype, "bool" }), "normal", "constant")) or nil
  local options = { is_causal = is_causal, enable_gqa = group > 1 }
  p:keep(call("nn.functional.scaled_dot_product_attention", q, k, v, mask, options))
end

function recipes.fourier(p)
  local name = p:pick(words "fft ifft rfft irfft hfft fft2 rfft2 irfft2")
  local dtype = p:pick(name:find("^r") and { "float32", "float64" } or { "float32", "complex64", "complex128" })
  local sizes = p:shape(p:integer(2, 3))
  local x, norm = p:tensor(sizes, dtype), p:pick(words "backward ortho")
  p:keep(call("fft." .. name, x, { norm = norm, dim = not name:find("2") and at(p:integer(1, #sizes)) or nil }))
end

-- The matrices are Hermitian with eigenvalues from 1 to about 5, so that rounding stays small.
function recipes.decomposition(p)
  local dtype, n = p:pick(words "float32 float64 complex64 complex128"), p:integer(1, math.min(p.budget ^ 0.5, 90))
  local batch = p:integer(1, math.min(p.budget / n ^ 2, 200))
  local root = p:tensor({ batch, n, n }, dtype)
  local gram = call("div", call("matmul", root, call("adjoint", root)), n)
  local a = p:let(call("add", gram, method("to", call("eye", n), writer.dtype(dtype))))
  local b = p:tensor({ batch, n, p:integer(1, n) }, dtype)
  local name = p:pick(words "inv cholesky eigvalsh svdvals slogdet pinv solve solve_triangular matrix_exp")
  if name == "solve" then return p:keep(call("linalg.solve", a, b)) end
  if name == "solve_triangular" then return p:keep(call("linalg." .. name, a, b, { upper = p:chance(2) })) end
  p:keep(call("linalg." .. name, name == "matrix_exp" and call("neg", a) or a))
end

return recipes
