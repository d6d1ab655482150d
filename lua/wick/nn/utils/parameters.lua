---Tools that treat a module's parameters as a whole, or fold one layer into another.
local Parameter = require "wick.nn.parameter"
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"

local parameters = {}

local function tensors_of(formal, list)
  for _, item in ipairs(list) do
    formal:check_as("parameters", "Tensor", item)
  end
  return list
end

local TO_VECTOR = signature.new("parameters_to_vector", "table parameters")

---Lays tensors end to end.
---@param ... any a list of them
---@return wick.Tensor
function parameters.parameters_to_vector(...)
  local flat = {}
  for i, parameter in ipairs(tensors_of(TO_VECTOR, TO_VECTOR:unpack(...))) do
    flat[i] = parameter:flatten()
  end
  return wick.cat(flat)
end

local FROM_VECTOR = signature.new("vector_to_parameters", "Tensor vec, table parameters")

---Copies the stretches of a vector into tensors.
---@param ... any the vector, and a list of tensors with as many elements in all
function parameters.vector_to_parameters(...)
  local vector, list = FROM_VECTOR:unpack(...)
  local lengths, total = {}, 0
  for i, parameter in ipairs(tensors_of(FROM_VECTOR, list)) do
    lengths[i], total = parameter:numel(), total + parameter:numel()
  end
  if vector.ndim ~= 1 or #vector ~= total then
    FROM_VECTOR:blame(
      "vec",
      "ShapeError",
      ("Expected shape {%d} but got %s"):format(total, signature.show(vector.shape))
    )
  end
  for i, piece in ipairs(vector:detach():split_with_sizes(lengths)) do
    list[i]:detach():copy_(piece:reshape(list[i].shape))
  end
end

---Makes a module on the default device without initialising its parameters.
---@param class wick.nn.Module
---@param ... any its arguments
---@return wick.nn.Module
function parameters.skip_init(class, ...)
  errors.check_callable(class, 1, "skip_init")
  local module = wick.with_device("meta", class, ...)
  local first = module:parameters()[1] or module:buffers()[1]
  return module:to_empty(first and not first.is_meta and first.device or wick.get_default_device())
end

local function fuse(formal, layer, norm, transpose)
  if layer.training or norm.training then
    errors.raise("ValueError", "Expected modules in eval mode in call to " .. formal.call, "call :eval() on both")
  end
  if not (norm.running_mean and norm.running_var) then
    formal:blame("bn", "ValueError", "Expected a batch norm that has running statistics")
  end
  local fused, shape = layer:clone(), {}
  for dim = 1, layer.weight.ndim do
    shape[dim] = dim == (transpose and 2 or 1) and -1 or 1
  end
  local scale = (norm.running_var + norm.eps):rsqrt() * (norm.weight or 1)
  local bias = ((layer.bias or 0) - norm.running_mean) * scale + (norm.bias or 0)
  local dtype, trains = layer.weight.dtype, layer.weight.requires_grad
  fused.weight = Parameter((layer.weight * scale:view(shape)):to(dtype), trains)
  fused.bias = Parameter(bias:to(dtype), (layer.bias or layer.weight).requires_grad)
  return fused
end

local FUSE_CONV = signature.new("fuse_conv_bn_eval", "Module conv, Module bn, bool transpose=false")
local FUSE_LINEAR = signature.new("fuse_linear_bn_eval", "Module linear, Module bn")

---A new convolution that also does the work of the batch norm after it.
---@param ... any both modules, in eval mode, and `transpose` for a transposed convolution
---@return wick.nn.Module
function parameters.fuse_conv_bn_eval(...)
  return wick.no_grad(fuse, FUSE_CONV, FUSE_CONV:unpack(...))
end

---A new linear layer that also does the work of the batch norm after it.
---@param ... any both modules, in eval mode
---@return wick.nn.Module
function parameters.fuse_linear_bn_eval(...)
  return wick.no_grad(fuse, FUSE_LINEAR, FUSE_LINEAR:unpack(...))
end

return parameters
