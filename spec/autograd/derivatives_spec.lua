-- Every declared derivative against finite differences, to first and second order. An operator that takes only tensors
-- and dimensions is called from its declaration. Any other needs a case here that reaches it, or the last test fails.
local core = require "wick.core"
local wick = require "wick"

local F, autograd = wick.nn.functional, wick.autograd
local unpack = table.unpack or unpack

local generator = wick.Generator("cpu"):manual_seed(1)

local function between(low, high, ...)
  return (wick.rand({ ... }, { dtype = "float64", generator = generator }) * (high - low) + low):requires_grad_()
end

local function X(...)
  return between(-1.5, 1.5, ...)
end

local function unit(...)
  return between(0.1, 0.9, ...)
end

local function Z(...)
  return wick.complex(unit(...), X(...)):detach():requires_grad_()
end

local function P(values)
  return wick.tensor(values, { dtype = "int64" })
end

local NAMESPACES = { F = F, Tensor = core.methods, core = core.namespaces.core }

local function lookup(path)
  local value = wick
  for name in path:gmatch("[^.]+") do
    value = NAMESPACES[name] or value[name]
  end
  return value
end

local function recurrent_weights(gates, input, hidden, output)
  return { X(gates * hidden, input), X(gates * hidden, output), X(gates * hidden), X(gates * hidden) }
end

local MASK = wick.tensor({ { true, false, true }, { true, true, false } })
local PICKS = P({ { 1, 3, 3 }, { 2, 1, 2 } })
local projected = recurrent_weights(4, 2, 3, 2)
projected[5] = X(2, 3)

-- A function's path and its arguments. `order = 1` marks one that has no second derivative.
local CASES = {
  { "acosh", between(1.2, 3, 3) },
  { "addmm", X(2), X(3, 2), X(2, 2), { beta = 0.5, alpha = 2 } },
  { "addmv", X(2), X(2, 3), X(3) },
  { "as_strided", X(6), { 2, 3 }, { 1, 1 }, 1 },
  { "baddbmm", X(2), X(2, 1, 3), X(2, 3, 2) },
  { "bmm", X(2, 1, 3), X(2, 3, 2) },
  { "cat", { X(2, 1), X(2, 2) }, 2 },
  { "clamp", X(2, 3), -0.5, 0.5 },
  { "clamp", X(2, 3), between(-1, 0, 3), unit(3) },
  { "constant_pad_nd", X(2, 3), { 1, -1, 0, 1 } },
  { "dot", X(3), X(3) },
  { "Tensor.expand", X(2, 1), { 2, 2, 3 } },
  { "fill", X(2, 3), X() },
  { "flip", X(2, 3), { 2 } },
  { "gather", X(2, 3), 2, PICKS },
  { "igamma", unit(3):detach(), unit(3) },
  { "igammac", unit(3):detach(), unit(3) },
  { "index_add", X(3, 2), 1, P({ 3, 3 }), X(2, 2) },
  { "index_put", X(3, 2), { P({ 3, 1 }) }, X(2) },
  { "index_put", X(3, 2), { P({ 3, 3 }) }, X(2, 2), true },
  { "index_select", X(2, 3), 2, P({ 3, 1, 3 }) },
  { "kthvalue", X(2, 3), 2 },
  { "logsumexp", X(2, 3), { 2 } },
  { "masked_fill", X(2, 3), MASK, X() },
  { "masked_select", X(2, 3), MASK },
  { "matmul", X(2, 1, 2, 3), X(2, 3, 1) },
  { "mm", X(2, 3), X(3, 2) },
  { "mv", X(2, 3), X(3) },
  { "mvlgamma", between(2, 3, 3), 3 },
  { "narrow", X(2, 3), 2, 2, 2 },
  { "permute", X(2, 3, 1), { 2, 3, 1 } },
  { "polygamma", 2, unit(3) },
  { "scatter", X(2, 3), 2, P({ { 3 }, { 1 } }), X(2, 1) },
  { "scatter", X(2, 3), 2, P({ { 3 }, { 1 } }), { value = 2 } },
  { "scatter_add", X(2, 3), 2, PICKS, X(2, 3) },
  { "select", X(2, 3), 2, 2 },
  { "special.zeta", between(2, 3, 3):detach(), unit(3) },
  { "stack", { X(2), X(2) }, 2 },
  { "take", X(2, 3), P({ 6, 1, 6 }) },
  { "Tensor.to", X(3), "complex128" },
  { "topk", X(2, 3), 2 },
  { "transpose", X(2, 3), 1, 2 },
  { "Tensor.unfold", X(5), 1, 3, 1 },
  { "Tensor.view", X(2, 3), { 3, 2 } },
  { "view_as_complex", X(3, 2) },
  { "view_as_real", Z(3) },
  { "where", MASK, X(2, 3), X(3) },

  { "F.adaptive_avg_pool2d", X(1, 3, 4), { 2, 3 } },
  { "F.adaptive_max_pool1d", X(2, 5), 3 },
  { "F.avg_pool2d", X(1, 3, 4), 2, 1, 1 },
  { "F.batch_norm", X(3, 2, 2), nil, nil, X(2), X(2), true, n = 7 },
  { "F.batch_norm", X(3, 2), X(2):detach(), unit(2):detach(), X(2), X(2) },
  { "F.binary_cross_entropy", unit(4), unit(4) },
  { "F.binary_cross_entropy_with_logits", X(4), unit(4), { pos_weight = unit(4):detach() } },
  { "F.conv1d", X(1, 2, 5), X(2, 1, 2), X(2), { stride = 2, padding = 1, groups = 2 } },
  { "F.conv2d", X(1, 2, 3, 3), X(1, 2, 2, 2), X(1) },
  { "F.conv_transpose1d", X(1, 2, 3), X(2, 1, 2), X(1), { stride = 2 } },
  { "F.cross_entropy", X(3, 3), P({ 1, 3, -100 }), unit(3):detach() },
  { "F.ctc_loss", X(4, 1, 3), P({ { 2, 3 } }), { 4 }, { 2 }, order = 1, via = F.log_softmax },
  { "F.embedding", PICKS, X(3, 2) },
  { "F.embedding_bag", PICKS, X(3, 2), { mode = "sum", per_sample_weights = X(2, 3) } },
  { "F.embedding_bag", PICKS, X(3, 2), { mode = "mean" } },
  { "F.fold", X(1, 4, 4), { 3, 3 }, 2 },
  { "F.gaussian_nll_loss", X(4), X(4), between(0.5, 1.5, 4) },
  { "F.gelu", X(4) },
  { "F.gelu", X(4), { approximate = "tanh" } },
  { "F.glu", X(2, 4) },
  { "F.grid_sample", X(1, 2, 3, 3), between(-0.9, 0.9, 1, 1, 2, 2), { align_corners = false } },
  { "F.group_norm", X(2, 4, 2), 2, X(4), X(4) },
  { "F.huber_loss", X(6), X(6) },
  { "F.interpolate", X(1, 1, 2, 3), { size = { 3, 2 }, mode = "bicubic" } },
  { "F.layer_norm", X(2, 3), { 3 }, X(3), X(3) },
  { "F.linear", X(2, 2, 3), X(2, 3), X(2) },
  { "F.max_pool2d", X(1, 3, 4), 2, 1 },
  { "F.mse_loss", X(4), X(4) },
  { "F.multilabel_margin_loss", X(1, 4), P({ { 3, 1, -1, 2 } }) },
  { "F.nll_loss", X(2, 3), P({ 1, 3 }) },
  { "F.pad", X(1, 2, 3), { 2, 1 }, "reflect" },
  { "F.prelu", X(2, 3), unit(3) },
  { "F.rms_norm", X(2, 3), { 3 }, X(3) },
  { "F.scaled_dot_product_attention", X(1, 1, 2, 2), X(1, 1, 3, 2), X(1, 1, 3, 2), X(2, 3) },
  { "F.scaled_dot_product_attention", X(1, 1, 2, 2), X(1, 1, 2, 2), X(1, 1, 2, 2), { is_causal = true } },
  { "F.threshold", X(2, 3), 0.2, 2 },
  { "F.unfold", X(1, 1, 3, 3), 2 },

  { "fft.irfft", Z(3) },
  { "fft.rfft", X(5) },
  { "istft", Z(3, 3), 4, 2 },
  { "linalg.inv_ex", X(2, 2) },
  { "linalg.lu_factor_ex", X(2, 3) },
  { "linalg.lu_solve", X(2, 2), wick.tensor({ 2, 2 }, { dtype = "int32" }), X(2, 1) },

  { "gru", X(2, 1, 2), X(1, 1, 2), recurrent_weights(3, 2, 2, 2), true, 1, 0, false, false },
  { "lstm", X(2, 1, 2), { X(1, 1, 2), X(1, 1, 3) }, projected, true, 1, 0, false, false },
  { "rnn_tanh", X(3, 1, 2), X(1, 1, 2), recurrent_weights(1, 2, 2, 2), true, 1, 0, false, false },
}

for _, reduce in ipairs({ "sum", "prod", "mean", "amax", "amin" }) do
  CASES[#CASES + 1] = { "scatter_reduce", X(2, 3), 2, PICKS, X(2, 3), reduce }
end

local function add_case(name, fn, ...)
  CASES[#CASES + 1] = { name, ... }
  CASES[#CASES].fn = fn
  return CASES[#CASES]
end

add_case("an assignment", function(x, row)
  local y = x * 2
  y[1] = row * x[2]
  y:select(2, 1):zero_()
  return y
end, X(2, 3), X(3))

local reached = {}

local function note_graph(outputs)
  for _, id in ipairs(core.operators_behind(outputs)) do
    reached[id] = true
  end
  return outputs
end

add_case("batch_norm while it is traced", function(...)
  return wick.compile(function(...)
    return note_graph({ F.batch_norm(...) })
  end)(...)
end, X(3, 2), X(2):detach(), unit(2):detach(), X(2), X(2)).order =
  1

-- These round their inputs, but are otherwise linear, so a step that dwarfs the inputs gives the slope.
for name, shape in pairs({ linear = { 2, 3 }, conv1d = { 2, 2, 2 } }) do
  local weight = wick.QuantizedWeight(X(unpack(shape)):detach():float(), 8)
  add_case("quantized " .. name, function(x, bias)
    return F[name](x:float(), weight, bias:float())
  end, X(1, 2, 3), X(2)).options =
    { eps = 1e4, atol = 1e-4 }
end

-- This kernel is for float32, so the steps are long and the bounds loose.
add_case("fused attention", function(q, k, v, mask)
  return F.scaled_dot_product_attention(q:float(), k:float(), v:float(), mask:detach():float())
end, X(1, 2, 2, 2), X(1, 2, 3, 2), X(1, 2, 3, 2), X(2, 3):detach()).options =
  { eps = 1e-2, atol = 1e-3 }

-- Eigenvectors and singular vectors have an arbitrary phase, which their magnitudes do not show.
local function magnitudes(fn)
  return function(A)
    local results = { fn(A) }
    for i, result in ipairs(results) do
      results[i] = result:abs()
    end
    return results
  end
end

local function hermitian(fn)
  return function(A)
    return fn(A:mm(A.mH) + wick.eye(3))
  end
end

for _, make in ipairs({ X, Z }) do
  for _, name in ipairs({ "det", "slogdet", "inv", "matrix_exp", "lu", "lu_factor" }) do
    CASES[#CASES + 1] = { "linalg." .. name, make(3, 3) }
  end
  for _, shape in ipairs({ { 3, 2 }, { 2, 3 } }) do
    CASES[#CASES + 1] = { "linalg.qr", make(unpack(shape)) }
    CASES[#CASES + 1] = { "linalg.pinv", make(unpack(shape)) }
    add_case(
      "linalg.svd",
      magnitudes(function(A)
        return wick.linalg.svd(A, false)
      end),
      make(unpack(shape))
    )
  end
  CASES[#CASES + 1] = { "linalg.solve", make(3, 3), make(3, 2) }
  CASES[#CASES + 1] = { "linalg.solve_triangular", make(3, 3), make(3, 2), { upper = true } }
  CASES[#CASES + 1] = { "fft.fft", make(5) }
  add_case("linalg.cholesky_ex", hermitian(wick.linalg.cholesky_ex), make(3, 3))
  add_case("linalg.eigh", magnitudes(hermitian(wick.linalg.eigh)), make(3, 3))
  add_case("linalg.eig", magnitudes(wick.linalg.eig), make(3, 3))
end

local has_case = {}
for _, case in ipairs(CASES) do
  local fn = core.declaration((case[1]:gsub("^F%.", "nn.functional.")))
  for _, overload in ipairs(fn and fn.overloads or {}) do
    has_case[overload.id] = true
  end
end

-- Rounding is flat, and many functions are defined only from 0 to 1, so each is tried there; most also on either side.
local function add_declared_cases(path, overload)
  for _, make in ipairs({ unit, X, Z }) do
    local case = { path, is_optional = make ~= unit }
    for _, parameter in ipairs(overload.parameters) do
      if not parameter.required then break end
      local is_tensor = parameter.type == "Tensor" or parameter.type == "Operand"
      if not (is_tensor or parameter.type:find("dim")) then return end
      case[#case + 1] = is_tensor and make(2, 3) or type(case[#case]) == "number" and 1 or 2
    end
    CASES[#CASES + 1] = case
  end
end

for _, fn in ipairs(core.declarations()) do
  for _, overload in ipairs(fn.overloads) do
    if overload.has_derivative and not (fn.inplace or has_case[overload.id]) then
      has_case[overload.id] = true
      add_declared_cases(fn.path, overload)
    end
  end
end

local function tensors_in(values, found)
  for _, value in pairs(values) do
    if type(value) == "table" then
      tensors_in(value, found)
    elseif wick.is_tensor(value) then
      found[#found + 1] = value
    end
  end
  return found
end

local function is_defined(fn, arguments)
  local ok, result = pcall(fn, unpack(arguments, 1, arguments.n))
  return ok and result:isfinite():all():item()
end

describe("finite differences agree with the derivatives of", function()
  -- Gradients use operators that nothing else does, so their graphs count too.
  local function note_gradients(results, variables)
    local outputs, weights = {}, {}
    for _, result in ipairs(tensors_in(results, {})) do
      if result.requires_grad then
        outputs[#outputs + 1], weights[#outputs + 1] = result, wick.ones_like(result):requires_grad_()
      end
    end
    local wanted = {}
    for _, variable in ipairs(variables) do
      wanted[#wanted + 1] = variable.requires_grad and variable or nil
    end
    note_graph(tensors_in(autograd.grad(outputs, wanted, weights, { create_graph = true, allow_unused = true }), {}))
  end

  for _, case in ipairs(CASES) do
    local call, count = case.fn or lookup(case[1]), (case.n or #case) - 1
    local arguments = { n = count, unpack(case, 2, count + 1) }
    local function fn(first, ...)
      return call(case.via and case.via(first, -1) or first, ...)
    end
    if not case.is_optional or is_defined(fn, arguments) then
      it(("%s, of %s"):format(case[1], tostring(tensors_in(arguments, {})[1].dtype)), function()
        assert.is_true(autograd.gradcheck(fn, arguments, case.options or { atol = 1e-6, rtol = 1e-4 }))
        local results = { fn(unpack(arguments, 1, count)) }
        note_graph(tensors_in(results, {}))
        if case.order == 1 then return end
        note_gradients(results, tensors_in(arguments, {}))
        assert.is_true(autograd.gradgradcheck(fn, arguments, case.options or { rtol = 1e-4 }))
      end)
    end
  end

  it("every operator that declares one", function()
    -- Pinned memory needs a GPU.
    local missed = {}
    for _, id in ipairs(core.differentiable_operators()) do
      if not reached[id] and id ~= "pinned_copy" then missed[#missed + 1] = id end
    end
    assert.equal("", table.concat(missed, " "))
  end)
end)
