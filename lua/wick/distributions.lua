---wick.distributions: random variables that can be sampled, and whose densities can be differentiated.
local Class = require "wick.class"
local errors = require "wick.errors"
local names = require "wick.names"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local wick = require "wick"

local F = wick.nn.functional
local HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

---A batch of independent variables. `mean`, `variance`, `stddev` and `mode` are computed as they are read.
---@class wick.distributions.Distribution
---@field batch_shape integer[]
---@field has_rsample boolean
---@field sample fun(self: any, shape?: integer[]): wick.Tensor of `shape` followed by `batch_shape`, with no gradient
---@field rsample? fun(self: any, shape?: integer[]): wick.Tensor the same, with a gradient for the parameters
---@field log_prob fun(self: any, value: wick.Operand): wick.Tensor
---@field entropy fun(self: any): wick.Tensor
---@field [string] any

local distributions = {}

---@param computed table<string, fun(self: any): any> the fields that are computed as they are read
local function define(name, computed)
  local class = Class(name)
  class.event_shape, class.has_rsample = {}, false
  function class.__index(self, key)
    if computed[key] then return computed[key](self) end
    return class[key]
  end
  function class:sample(shape)
    return wick.no_grad(self.draw, self, shape)
  end
  distributions[name] = class
  return class
end

local function sample_shape(self, shape)
  local sizes = {}
  for _, list in ipairs({ type(shape) == "number" and { shape } or shape or {}, self.batch_shape }) do
    for _, size in ipairs(list) do
      sizes[#sizes + 1] = size
    end
  end
  return sizes
end

local function like(value, tensor)
  return wick.as_tensor(value, { dtype = tensor.dtype, device = tensor.device })
end

local function floating(value)
  local tensor = wick.as_tensor(value, wick.is_tensor(value) and { device = value.device } or nil)
  return tensor.dtype.is_floating_point and tensor or tensor:to(wick.get_default_dtype())
end

local function broadcast_pair(a, b)
  if wick.is_tensor(a) or not wick.is_tensor(b) then a = floating(a) end
  b = wick.is_tensor(b) and floating(b) or like(b, a)
  local pair = wick.broadcast_tensors(wick.is_tensor(a) and a or like(a, b), b)
  return pair[1], pair[2]
end

---Values are checked only where reading them is free and possible, unless `validate_args` says otherwise.
local function validate(init, wanted, name, tensor, expected, holds)
  if wanted == nil then wanted = tensor.is_cpu and not tracing.current end
  if wanted and not holds(tensor):all():item() then init:blame(name, "ValueError", "Expected " .. expected) end
end

local function is_number(tensor)
  return tensor:eq(tensor)
end

local function exactly_one(init, probs, logits)
  if (probs == nil) == (logits == nil) then
    init:blame("probs", "ValueError", "Expected either probabilities or logits", "write {logits = x} or {probs = p}")
  end
  return floating(probs or logits)
end

local function clamp_probs(probs)
  local eps = wick.finfo(probs.dtype).eps
  return probs:clamp(eps, 1 - eps)
end

local function field(name)
  return function(self)
    return self[name]
  end
end

local function root_of_variance(self)
  return self.variance:sqrt()
end

local Normal = define("Normal", {
  mean = field("loc"),
  mode = field("loc"),
  stddev = field("scale"),
  variance = function(self)
    return self.scale:square()
  end,
})

local NORMAL = signature.new("Normal", "any loc, any scale, bool validate_args=None")

function Normal:init(...)
  local loc, scale, validates = NORMAL:unpack(...)
  self.loc, self.scale = broadcast_pair(loc, scale)
  self.batch_shape, self.has_rsample = self.loc.shape, true
  validate(NORMAL, validates, "loc", self.loc, "numbers but got NaN", is_number)
  validate(NORMAL, validates, "scale", self.scale, "numbers above 0", function(tensor)
    return tensor:gt(0)
  end)
end

function Normal:rsample(shape)
  return wick.addcmul(self.loc, self.loc:new_empty(sample_shape(self, shape)):normal_(), self.scale)
end
Normal.draw = Normal.rsample

function Normal:log_prob(value)
  return ((value - self.loc) / self.scale):square() * -0.5 - self.scale:log() - HALF_LOG_TWO_PI
end

function Normal:entropy()
  return self.scale:log() + (0.5 + HALF_LOG_TWO_PI)
end

function Normal:cdf(value)
  return wick.special.ndtr((value - self.loc) / self.scale)
end

function Normal:icdf(value)
  return self.loc + self.scale * wick.special.ndtri(like(value, self.loc))
end

local Uniform = define("Uniform", {
  mean = function(self)
    return (self.low + self.high) / 2
  end,
  variance = function(self)
    return (self.high - self.low):square() / 12
  end,
  stddev = root_of_variance,
})

local UNIFORM = signature.new("Uniform", "any low, any high, bool validate_args=None")

function Uniform:init(...)
  local low, high, validates = UNIFORM:unpack(...)
  self.low, self.high = broadcast_pair(low, high)
  self.batch_shape, self.has_rsample = self.low.shape, true
  validate(UNIFORM, validates, "high", self.high, "numbers above 'low'", function(tensor)
    return (tensor - self.low):gt(0)
  end)
end

function Uniform:icdf(value)
  return self.low + value * (self.high - self.low)
end

function Uniform:rsample(shape)
  return self:icdf(self.low:new_empty(sample_shape(self, shape)):uniform_())
end
Uniform.draw = Uniform.rsample

function Uniform:log_prob(value)
  value = like(value, self.low)
  return wick.where(self.low:le(value):logical_and(self.high:gt(value)), -self:entropy(), -math.huge)
end

function Uniform:entropy()
  return (self.high - self.low):log()
end

function Uniform:cdf(value)
  return ((value - self.low) / (self.high - self.low)):clamp(0, 1)
end

local Bernoulli = define("Bernoulli", {
  probs = function(self)
    return self.logits:sigmoid()
  end,
  logits = function(self)
    return clamp_probs(self.probs):logit()
  end,
  mean = field("probs"),
  mode = function(self)
    return self.probs:ge(0.5):to(self.probs.dtype):masked_fill_(self.probs:eq(0.5), 0 / 0)
  end,
  variance = function(self)
    return self.probs * (1 - self.probs)
  end,
  stddev = root_of_variance,
})

local CHANCES = "any probs=None, any logits=None, bool validate_args=None"
local BERNOULLI = signature.new("Bernoulli", CHANCES)

function Bernoulli:init(...)
  local probs, logits, validates = BERNOULLI:unpack(...)
  local given = exactly_one(BERNOULLI, probs, logits)
  self[probs and "probs" or "logits"], self.batch_shape = given, given.shape
  if logits then return validate(BERNOULLI, validates, "logits", given, "numbers but got NaN", is_number) end
  validate(BERNOULLI, validates, "probs", given, "numbers from 0 to 1", function(tensor)
    return tensor:clamp(0, 1):eq(tensor)
  end)
end

function Bernoulli:draw(shape)
  return wick.bernoulli(self.probs:expand(sample_shape(self, shape)))
end

function Bernoulli:log_prob(value)
  local logits = self.logits
  local pair = wick.broadcast_tensors(logits, like(value, logits))
  return -F.binary_cross_entropy_with_logits(pair[1], pair[2], { reduction = "none" })
end

function Bernoulli:entropy()
  return F.binary_cross_entropy_with_logits(self.logits, self.probs, { reduction = "none" })
end

---Its values are positions along the last dimension, from 1.
local Categorical = define("Categorical", {
  probs = function(self)
    return self.logits:exp()
  end,
  logits = function(self)
    return clamp_probs(self.probs):log()
  end,
  mode = function(self)
    return self.probs:argmax(-1)
  end,
})

local CATEGORICAL = signature.new("Categorical", CHANCES)

function Categorical:init(...)
  local probs, logits, validates = CATEGORICAL:unpack(...)
  local given, name = exactly_one(CATEGORICAL, probs, logits), probs and "probs" or "logits"
  self.batch_shape = given.shape
  if (table.remove(self.batch_shape) or 0) == 0 then
    CATEGORICAL:blame(name, "ShapeError", "Expected a last dimension with one or more categories")
  end
  self[name] = probs and given / given:sum(-1, true) or given:log_softmax(-1)
  if logits then
    return validate(CATEGORICAL, validates, name, self.logits, "a finite maximum and no NaN", is_number)
  end
  validate(CATEGORICAL, validates, name, self.probs, "finite numbers from 0 up, with a sum above 0", function(tensor)
    return tensor:minimum(given):ge(0)
  end)
end

function Categorical:draw(shape)
  local probs, sizes, count = self.probs, sample_shape(self, shape), 1
  for i = 1, #sizes - #self.batch_shape do
    count = count * sizes[i]
  end
  if count == 0 then return probs:new_empty(sizes, { dtype = "int64" }) end
  return wick.multinomial(probs:reshape(-1, probs:size(-1)), count, true):t():reshape(sizes)
end

function Categorical:log_prob(value)
  local logits = self.logits
  value = wick.as_tensor(value, { dtype = "int64", device = logits.device })
  local pair = wick.broadcast_tensors(logits, value:unsqueeze(-1))
  return pair[1]:gather(-1, pair[2]:narrow(-1, 1, 1)):squeeze(-1)
end

---An impossible category adds nothing, where the product of 0 and an infinite logit would be NaN.
local function finite(logits)
  return logits:clamp_min(wick.finfo(logits.dtype).min)
end

function Categorical:entropy()
  return -(finite(self.logits) * self.probs):sum(-1)
end

local function divergence_term(p, q, log_p, log_q)
  local term = p * (log_p - log_q):nan_to_num(0, 0, 0)
  return term:masked_fill(q:eq(0):logical_and(p:ne(0)), math.huge)
end

local DIVERGENCES = {
  ["Normal Normal"] = function(p, q)
    local ratio = (p.scale / q.scale):square()
    return 0.5 * (ratio + ((p.loc - q.loc) / q.scale):square() - 1 - ratio:log())
  end,
  ["Uniform Uniform"] = function(p, q)
    return (q:entropy() - p:entropy()):masked_fill(q.low:gt(p.low):logical_or(q.high:lt(p.high)), math.huge)
  end,
  ["Uniform Normal"] = function(p, q)
    return -p:entropy() - q:log_prob(p.mean) + p.variance / (2 * q.variance)
  end,
  ["Bernoulli Bernoulli"] = function(p, q)
    local ones = divergence_term(p.probs, q.probs, F.logsigmoid(p.logits), F.logsigmoid(q.logits))
    return ones + divergence_term(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits), F.logsigmoid(-q.logits))
  end,
  ["Categorical Categorical"] = function(p, q)
    return divergence_term(p.probs, q.probs, p.logits, q.logits):sum(-1)
  end,
}

local function name_of(value)
  return type(value) == "table" and value.class_name or type(value)
end

---The Kullback-Leibler divergence of `p` from `q`, for each variable of the batch.
---@param p wick.distributions.Distribution
---@param q wick.distributions.Distribution
---@return wick.Tensor
function distributions.kl_divergence(p, q)
  local divergence = DIVERGENCES[name_of(p) .. " " .. name_of(q)]
  if not divergence then
    local message = ("There is no formula for a %s and a %s in call to kl_divergence"):format(name_of(p), name_of(q))
    errors.raise("NotImplementedError", message, "estimate it as (p:log_prob(x) - q:log_prob(x)):mean(), with x from p")
  end
  return divergence(p, q)
end

return names.guard(distributions, "wick.distributions")
