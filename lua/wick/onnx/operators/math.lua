---Element-wise operators, reductions, products and random numbers.
local file = require "wick.onnx.file"
local operator = require "wick.onnx.operator"
local positions = require "wick.onnx.positions"
local wick = require "wick"

local F, define, dim_of = wick.nn.functional, operator.define, positions.dim

local function define_plain(name, inputs, fn)
  define(name, inputs, function(_, ...)
    return fn(...)
  end)
end

local UNARY = {
  [wick] = [[Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsNaN Log Neg Reciprocal Round Sigmoid
    Sign Sin Sinh Sqrt Tan Tanh]],
  [F] = "HardSwish Mish Relu Softplus Softsign",
}
for namespace, names in pairs(UNARY) do
  for name in names:gmatch("%S+") do
    define_plain(name, "tensor", namespace[name:lower()])
  end
end

-- stylua: ignore
local BINARY = {
  Add = "add", Sub = "sub", Mul = "mul", Equal = "eq", Less = "lt", LessOrEqual = "le", Greater = "gt",
  GreaterOrEqual = "ge", And = "bitwise_and", Or = "bitwise_or", Xor = "bitwise_xor", BitwiseAnd = "bitwise_and",
  BitwiseOr = "bitwise_or", BitwiseXor = "bitwise_xor",
}
for name, own in pairs(BINARY) do
  define_plain(name, "tensor operand", wick[own])
end
define_plain("Not", "tensor", wick.logical_not)
define_plain("BitwiseNot", "tensor", wick.bitwise_not)
define_plain("Where", "tensor tensor tensor", wick.where)

define("Div", "tensor operand", function(_, x, y)
  return x:is_floating_point() and x / y or x:div(y, { rounding_mode = "trunc" })
end)

define("Mod", "tensor operand", function(node, x, y)
  return node.fmod == 1 and x:fmod(y) or x:remainder(y)
end)

define("Pow", "tensor operand", function(_, x, y)
  return x:pow(y):to(x.dtype)
end)

for name, combine in pairs({ Max = wick.maximum, Min = wick.minimum, Sum = wick.add, Mean = wick.add }) do
  define(name, "tensor...", function(_, result, ...)
    for _, x in ipairs({ ... }) do
      result = combine(result, x)
    end
    return name == "Mean" and result / (select("#", ...) + 1) or result
  end)
end

define("IsInf", "tensor", function(node, x)
  if node.detect_negative == 0 and node.detect_positive == 0 then return wick.zeros_like(x, { dtype = wick.bool }) end
  return node.detect_negative == 0 and x:isposinf() or node.detect_positive == 0 and x:isneginf() or x:isinf()
end)

define("Clip", "tensor operand? operand?", function(node, x, least, most)
  least, most = least or node.min, most or node.max
  if type(least) == type(most) then return least and x:clamp(least, most) or x end
  x = least and x:clamp_min(least) or x
  return most and x:clamp_max(most) or x
end)

for name, activation in pairs({ Elu = { F.elu, 1 }, Celu = { F.celu, 1 }, LeakyRelu = { F.leaky_relu, 0.01 } }) do
  define(name, "tensor", function(node, x)
    return activation[1](x, node.alpha or activation[2])
  end)
end

define("Selu", "tensor", function(node, x)
  return F.elu(x, node.alpha or 1.6732632423543772) * (node.gamma or 1.0507009873554805)
end)

define("ThresholdedRelu", "tensor", function(node, x)
  return F.threshold(x, node.alpha or 1, 0)
end)

define("HardSigmoid", "tensor", function(node, x)
  return (x * (node.alpha or 0.2) + (node.beta or 0.5)):clamp(0, 1)
end)

define("Swish", "tensor", function(node, x)
  return x * (x * (node.alpha or 1)):sigmoid()
end)

define("PRelu", "tensor tensor", function(_, x, slope)
  return wick.where(x:lt(0), x * slope, x)
end)

define("Gelu", "tensor", function(node, x)
  return F.gelu(x, { approximate = node.approximate or "none" })
end)

for name, normalize in pairs({ Softmax = wick.softmax, LogSoftmax = wick.log_softmax }) do
  define(name, "tensor", function(node, x)
    if node.opset >= 13 then return normalize(x, dim_of(node.axis or -1, x.ndim)) end
    local dim = dim_of(node.axis or 1, x.ndim)
    return normalize(x:flatten(dim), dim):reshape(x.shape)
  end)
end

local function product(x, dims, keepdim)
  table.sort(dims)
  for i = #dims, 1, -1 do
    x = x:prod(dims[i], keepdim)
  end
  return x
end

local function summing(before, after)
  return function(x, dims, keepdim)
    local sum = (before and before(x) or x):sum(dims, keepdim)
    return after and after(sum) or sum
  end
end

-- stylua: ignore
local REDUCTIONS = {
  Sum = wick.sum, Mean = wick.mean, Max = wick.amax, Min = wick.amin, Prod = product, LogSumExp = wick.logsumexp,
  L1 = summing(wick.abs), L2 = summing(wick.square, wick.sqrt), SumSquare = summing(wick.square),
  LogSum = summing(nil, wick.log),
}
for name, reduce in pairs(REDUCTIONS) do
  define("Reduce" .. name, "tensor numbers?", function(node, x, axes)
    local dims = positions.dims(axes or node.axes or {}, x.ndim)
    if not dims[1] and node.noop_with_empty_axes == 1 then return reduce(x:unsqueeze(1), { 1 }, false):to(x.dtype) end
    for dim = 1, dims[1] and 0 or x.ndim do
      dims[dim] = dim
    end
    return reduce(x, dims, node.keepdims ~= 0):to(x.dtype)
  end)
end

for name, find in pairs({ ArgMax = wick.argmax, ArgMin = wick.argmin }) do
  define(name, "tensor", function(node, x)
    local dim, keepdim = dim_of(node.axis or 0, x.ndim), node.keepdims ~= 0
    if node.select_last_index == 1 then return x:size(dim) - find(x:flip({ dim }), dim, keepdim) end
    return find(x, dim, keepdim) - 1
  end)
end

define("TopK", "tensor numbers?", function(node, x, k)
  local values, indices = x:topk(k and k[1] or node.k, dim_of(node.axis or -1, x.ndim), node.largest ~= 0)
  return values, indices - 1
end, { max_outputs = 2 })

define("CumSum", "tensor numbers", function(_, x, axis)
  return x:cumsum(dim_of(axis[1], x.ndim)):to(x.dtype)
end, { refuses = operator.allowing({ exclusive = "0", reverse = "0" }) })

define("MatMul", "tensor tensor", function(_, x, y)
  return wick.matmul(x, y)
end, {
  role = function(_, input, weight)
    return input == 2 and weight.ndim == 2 and "columns"
  end,
})

define("Gemm", "tensor tensor tensor?", function(node, x, y, bias)
  local alpha, beta = node.alpha or 1, node.beta or 1
  x, y = node.transA == 1 and x.T or x, node.transB == 1 and y or y.T
  if alpha == 1 and beta == 1 and (not bias or bias.ndim == 1 and #bias == y.shape[1]) then
    return F.linear(x, y, bias)
  end
  local scaled = F.linear(x, y) * alpha
  return bias and beta ~= 0 and scaled + bias * beta or scaled
end, {
  role = function(node, input, weight)
    return input == 2 and weight.ndim == 2 and (node.transB == 1 and "rows" or "columns")
  end,
})

define("Einsum", "tensor...", function(node, ...)
  return wick.einsum(node.equation, { ... })
end)

local function normal(node, x)
  return x:normal_(node.mean or 0, node.scale or 1)
end

local function uniform(node, x)
  return x:uniform_(node.low or 0, node.high or 1)
end

for name, fill in pairs({ RandomNormal = normal, RandomUniform = uniform }) do
  define(name, "", function(node)
    return fill(node, wick.empty(node.shape, node.context:options(file.DTYPES[node.dtype or 1])))
  end, { refuses = operator.needing_dtype("dtype") })
  define(name .. "Like", "any", function(node, like)
    return fill(node, wick.empty(like.shape, node.context:options(file.DTYPES[node.dtype] or like.dtype)))
  end, { refuses = operator.needing_dtype("dtype") })
end

define("Multinomial", "tensor", function(node, logits)
  return (logits:softmax(-1):multinomial(node.sample_size or 1, true) - 1):to(file.DTYPES[node.dtype or 6])
end, { refuses = operator.needing_dtype("dtype") })
