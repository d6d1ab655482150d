---wick.nn.init: functions that fill a tensor in place, with no gradient recorded, and return it.

local errors = require "wick.errors"
local names = require "wick.names"
local signature = require "wick.signature"
local wick = require "wick"

---@class wick.nn.init
local init = {}

local GENERATOR = ", any generator=None"

local function initialiser(name, takes, fill)
  local formal = signature.new(name, "Tensor tensor" .. takes)
  return function(...)
    local settings = formal:bind(...)
    wick.no_grad(fill, settings.tensor, settings, formal)
    return settings.tensor
  end
end

local function check_ndim(formal, tensor, least, most)
  if tensor.ndim >= least and tensor.ndim <= most then return end
  local wanted = least == most and least or most == math.huge and least .. " or more" or least .. " to " .. most
  formal:blame("tensor", "ShapeError", ("Expected a tensor with %s dimensions but got %d"):format(wanted, tensor.ndim))
end

local function fans(formal, tensor)
  check_ndim(formal, tensor, 2, math.huge)
  local shape, field = tensor.shape, 1
  for dim = 3, #shape do
    field = field * shape[dim]
  end
  return shape[2] * field, shape[1] * field
end

local GAINS = { linear = 1, sigmoid = 1, tanh = 5 / 3, relu = math.sqrt(2), selu = 3 / 4 }
for dims = 1, 3 do
  GAINS["conv" .. dims .. "d"], GAINS["conv_transpose" .. dims .. "d"] = 1, 1
end

local CALCULATE_GAIN = signature.new("calculate_gain", "string nonlinearity, float param=0.01")

---The scale that keeps a signal's variance through a nonlinearity. `param` is leaky_relu's slope.
---@type fun(nonlinearity: string, param?: number): number
function init.calculate_gain(...)
  local nonlinearity, slope = CALCULATE_GAIN:unpack(...)
  if nonlinearity == "leaky_relu" then return math.sqrt(2 / (1 + slope ^ 2)) end
  local hint = 'use "linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu" or "selu"'
  return GAINS[nonlinearity] or errors.raise("ValueError", ('Unsupported nonlinearity "%s"'):format(nonlinearity), hint)
end

---@alias wick.nn.Initialiser fun(tensor: wick.Tensor, ...: any): wick.Tensor

---@type wick.nn.Initialiser
init.constant_ = initialiser("constant_", ", any val", function(tensor, settings)
  tensor:fill_(settings.val)
end)

---@type wick.nn.Initialiser
init.ones_ = initialiser("ones_", "", function(tensor)
  tensor:fill_(1)
end)

---@type wick.nn.Initialiser
init.zeros_ = initialiser("zeros_", "", function(tensor)
  tensor:zero_()
end)

---@type wick.nn.Initialiser
init.uniform_ = initialiser("uniform_", ", float a=0, float b=1" .. GENERATOR, function(tensor, settings)
  tensor:uniform_(settings.a, settings.b, { generator = settings.generator })
end)

---@type wick.nn.Initialiser
init.normal_ = initialiser("normal_", ", float mean=0, float std=1" .. GENERATOR, function(tensor, settings)
  tensor:normal_(settings.mean, settings.std, { generator = settings.generator })
end)

---A normal distribution cut off at the values `a` and `b`.
---@type wick.nn.Initialiser
init.trunc_normal_ = initialiser(
  "trunc_normal_",
  ", float mean=0, float std=1, float a=-2, float b=2" .. GENERATOR,
  function(tensor, settings, formal)
    local mean, a, b, scale = settings.mean, settings.a, settings.b, settings.std * math.sqrt(2)
    if scale <= 0 then formal:blame("std", "ValueError", "Expected a number above 0") end
    if a > b then formal:blame("b", "ValueError", "Expected a number no less than a") end
    -- Uniform values between the bounds' probabilities, sent back through the inverse of the distribution function.
    -- In fewer bits than float64's, the tails would collapse on to the bounds.
    local ends = wick.tensor({ (a - mean) / scale, (b - mean) / scale }, { dtype = "float64", device = "cpu" }):erf()
    local values = wick.empty_like(tensor, { dtype = "float64" })
    values:uniform_(ends[1], ends[2], { generator = settings.generator })
    tensor:copy_(values:erfinv_():mul_(scale):add_(mean):clamp_(a, b))
  end
)

local function fill_uniform(tensor, std, generator)
  tensor:uniform_(-math.sqrt(3) * std, math.sqrt(3) * std, { generator = generator })
end

local function fill_normal(tensor, std, generator)
  tensor:normal_(0, std, { generator = generator })
end

local function xavier(name, fill)
  return initialiser(name, ", float gain=1" .. GENERATOR, function(tensor, settings, formal)
    local fan_in, fan_out = fans(formal, tensor)
    fill(tensor, settings.gain * math.sqrt(2 / math.max(fan_in + fan_out, 1)), settings.generator)
  end)
end

local function kaiming(name, fill)
  local takes = ", float a=0, {fan_in|fan_out} mode=fan_in, string nonlinearity=leaky_relu" .. GENERATOR
  return initialiser(name, takes, function(tensor, settings, formal)
    local fan_in, fan_out = fans(formal, tensor)
    local fan = math.max(settings.mode == "fan_in" and fan_in or fan_out, 1)
    fill(tensor, init.calculate_gain(settings.nonlinearity, settings.a) / math.sqrt(fan), settings.generator)
  end)
end

---@type wick.nn.Initialiser, wick.nn.Initialiser
init.xavier_uniform_, init.xavier_normal_ =
  xavier("xavier_uniform_", fill_uniform), xavier("xavier_normal_", fill_normal)
---@type wick.nn.Initialiser
init.kaiming_uniform_ = kaiming("kaiming_uniform_", fill_uniform)
---@type wick.nn.Initialiser
init.kaiming_normal_ = kaiming("kaiming_normal_", fill_normal)

---The identity matrix.
---@type wick.nn.Initialiser
init.eye_ = initialiser("eye_", "", function(tensor, _, formal)
  check_ndim(formal, tensor, 2, 2)
  tensor:zero_():diagonal():fill_(1)
end)

---The convolution weight that passes each group's channels through.
---@type wick.nn.Initialiser
init.dirac_ = initialiser("dirac_", ", count groups=1", function(tensor, settings, formal)
  check_ndim(formal, tensor, 3, 5)
  if #tensor % settings.groups ~= 0 then
    formal:blame("groups", "ValueError", ("Expected a divisor of the first size, %d,"):format(#tensor))
  end
  local centres = tensor:zero_()
  if tensor:numel() == 0 then return end
  while centres.ndim > 2 do
    centres = centres:select(-1, math.floor(centres:size(-1) / 2) + 1)
  end
  centres:unflatten(1, { settings.groups, -1 }):diagonal(0, 2, 3):fill_(1)
end)

---Orthonormal rows or columns, whichever are fewer, with the dimensions after the first taken as one.
---@type wick.nn.Initialiser
init.orthogonal_ = initialiser("orthogonal_", ", float gain=1" .. GENERATOR, function(tensor, settings, formal)
  check_ndim(formal, tensor, 2, math.huge)
  if tensor:numel() == 0 then return end
  local shape = { #tensor, tensor:numel() / #tensor }
  local dtype = wick.promote_types(tensor.dtype, wick.float32)
  local random = tensor:new_empty(shape, { dtype = dtype }):normal_(0, 1, { generator = settings.generator })
  local wide = shape[1] < shape[2]
  local q, r = wick.linalg.qr(wide and random.T or random)
  q = q * r:diagonal():sgn() * settings.gain -- with these signs, every orthogonal matrix is as likely
  tensor:copy_((wide and q.T or q):reshape(tensor.shape))
end)

---Normal values, with a fraction `sparsity` of each column set to zero.
---@type wick.nn.Initialiser
init.sparse_ = initialiser(
  "sparse_",
  ", probability sparsity, float std=0.01" .. GENERATOR,
  function(tensor, settings, formal)
    check_ndim(formal, tensor, 2, 2)
    local options = { generator = settings.generator }
    local ranks = wick.empty_like(tensor, { dtype = "float32" }):uniform_(0, 1, options):argsort(1)
    tensor:normal_(0, settings.std, options):masked_fill_(ranks:le(math.ceil(settings.sparsity * #tensor)), 0)
  end
)

return names.guard(init, "wick.nn.init")
