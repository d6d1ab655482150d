---Weight and spectral normalisation: a weight becomes a plain field, computed from other parameters before each call.
local F = require "wick.nn.functional"
local Parameter = require "wick.nn.parameter"
local hooks = require "wick.nn.module.hooks"
local signature = require "wick.signature"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

local weights = {}

---@class wick.nn.DerivedWeight
---@field name string
---@field remover string the function that undoes it
---@field parts string[] the suffixes of the members that it is made from
---@field compute fun(module: wick.nn.Module, learns: boolean): wick.Tensor

---By hook. A module's clone shares its hooks, and so these too.
---@type table<function, wick.nn.DerivedWeight>
local derived = setmetatable({}, { __mode = "k" })

local function derive(module, weight)
  local name, compute = weight.name, weight.compute
  local function hook(owner)
    owner[name] = compute(owner, owner.training)
  end
  derived[hook] = weight
  module[name] = nil
  module[name] = compute(module, false)
  module:register_forward_pre_hook(hook)
  return module
end

local function remover(call)
  local formal = signature.new(call, "Module module, string name=weight")
  return function(...)
    local module, name = formal:unpack(...)
    for _, entry in ipairs((tree.state(module).hooks or {}).before or {}) do
      local weight = derived[entry.hook]
      if weight and weight.name == name and weight.remover == call then
        module[name] = Parameter(weight.compute(module, false))
        for _, suffix in ipairs(weight.parts) do
          tree.register(module, name .. suffix, nil, nil)
        end
        hooks.remove(module, "before", entry)
        return module
      end
    end
    formal:blame("name", "ValueError", ("%s has no such normalisation of '%s'"):format(module.class_name, name))
  end
end

local function checked_dim(formal, dim, ndim)
  if dim == 0 or math.abs(dim) > ndim then
    local message = ("Dimension %d is out of range for %d dimensions"):format(dim, ndim)
    formal:blame("dim", "IndexError", message, "positions start at 1, and -1 is the last")
  end
  return dim < 0 and dim + ndim + 1 or dim
end

local function norm_but_for(tensor, kept)
  if not kept then return tensor:norm() end
  local dims = {}
  for dim = 1, tensor.ndim do
    dims[#dims + 1] = dim ~= kept and dim or nil
  end
  return dims[1] and tensor:norm(2, dims, true) or tensor:abs()
end

local WEIGHT_NORM = signature.new("weight_norm", "Module module, string name=weight, int? dim=1")

---Splits a weight into its length, `weight_g`, and its direction, `weight_v`, for each position of `dim`. With `dim`
---false, or -1 as in PyTorch, there is one length for the whole.
---@param ... any the module, the weight's `name` and `dim`
---@return wick.nn.Module
function weights.weight_norm(...)
  local module, name, dim = WEIGHT_NORM:unpack(...)
  local weight = module:get_parameter(name):detach()
  dim = dim and dim ~= -1 and checked_dim(WEIGHT_NORM, dim, weight.ndim)
  module:register_parameter(name .. "_g", Parameter(norm_but_for(weight, dim)))
  module:register_parameter(name .. "_v", Parameter(weight))
  local function compute(owner)
    local direction = owner[name .. "_v"]
    return direction * (owner[name .. "_g"] / norm_but_for(direction, dim))
  end
  return derive(module, { name = name, remover = "remove_weight_norm", parts = { "_g", "_v" }, compute = compute })
end

local SPECTRAL_NORM = signature.new(
  "spectral_norm",
  "Module module, string name=weight, count n_power_iterations=1, float eps=1e-12, int dim=None"
)

---Divides a weight, kept as `weight_orig`, by its largest singular value. Each call in training refines the estimate.
---@param ... any the module, the weight's `name`, `n_power_iterations`, `eps`, and `dim`, that of the outputs
---@return wick.nn.Module
function weights.spectral_norm(...)
  local module, name, iterations, eps, dim = SPECTRAL_NORM:unpack(...)
  local weight = module:get_parameter(name)
  dim = checked_dim(SPECTRAL_NORM, dim or module.class_name:find("ConvTranspose") and 2 or 1, weight.ndim)
  local function as_matrix(tensor)
    return tensor:movedim(dim, 1):reshape(tensor:size(dim), -1)
  end
  local function unit(vector)
    return F.normalize(vector, 2, 1, eps)
  end
  local shape = as_matrix(weight).shape
  module:register_parameter(name .. "_orig", weight)
  module:register_buffer(name .. "_u", unit(weight:new_empty({ shape[1] }):normal_()))
  module:register_buffer(name .. "_v", unit(weight:new_empty({ shape[2] }):normal_()))
  local function compute(owner, learns)
    local original, u, v = owner[name .. "_orig"], owner[name .. "_u"], owner[name .. "_v"]
    local matrix = as_matrix(original)
    for _ = 1, learns and iterations or 0 do
      v:copy_(unit(matrix:detach().T:mv(u)))
      u:copy_(unit(matrix:detach():mv(v)))
    end
    -- Clones, so that a second call before backward does not change what the first one saved.
    return original / wick.dot(u:clone(), matrix:mv(v:clone()))
  end
  local parts = { "_orig", "_u", "_v" }
  return derive(module, { name = name, remover = "remove_spectral_norm", parts = parts, compute = compute })
end

---Each makes the weight a parameter again, with the value that it has now.
---@type fun(module: wick.nn.Module, name?: string): wick.nn.Module
weights.remove_weight_norm = remover("remove_weight_norm")
---@type fun(module: wick.nn.Module, name?: string): wick.nn.Module
weights.remove_spectral_norm = remover("remove_spectral_norm")

return weights
