---Normalisation over features, groups, batches and instances.

local F = require "wick.nn.functional"
local init = require "wick.nn.init"
local layer = require "wick.nn.layer"
local wick = require "wick"

local layers, define = layer.family()

local function build_affine(self, settings, shape, affine)
  self.weight = affine and layer.parameter(shape, settings) or nil
  self.bias = affine and settings.bias and layer.parameter(shape, settings) or nil
end

local function reset_affine(self)
  if self.weight then init.ones_(self.weight) end
  if self.bias then init.zeros_(self.bias) end
end

local function build_elementwise(self, settings)
  build_affine(self, settings, self.normalized_shape, self.elementwise_affine)
end

local LayerNorm = define(
  "LayerNorm",
  "ints normalized_shape, float eps=1e-5, bool elementwise_affine=true, bool bias=true" .. layer.OPTIONS,
  {
    calls = "layer_norm",
    passes = "normalized_shape weight bias eps",
    shows = "$normalized_shape eps elementwise_affine",
  }
)
LayerNorm.build, LayerNorm.reset_parameters = build_elementwise, reset_affine

local RMSNorm = define(
  "RMSNorm",
  "ints normalized_shape, float eps=None, bool elementwise_affine=true" .. layer.OPTIONS,
  { calls = "rms_norm", passes = "normalized_shape weight eps", shows = "$normalized_shape eps elementwise_affine" }
)
RMSNorm.build, RMSNorm.reset_parameters = build_elementwise, reset_affine

local GroupNorm = define(
  "GroupNorm",
  "count num_groups, size num_channels, float eps=1e-5, bool affine=true" .. layer.OPTIONS .. ", *, bool bias=true",
  { calls = "group_norm", passes = "num_groups weight bias eps", shows = "$num_groups $num_channels eps affine" }
)
GroupNorm.reset_parameters = reset_affine

function GroupNorm:build(settings)
  if self.num_channels % self.num_groups ~= 0 then
    local message = ("Expected a divisor of num_channels, which is %d,"):format(self.num_channels)
    self.constructor:blame("num_groups", "ValueError", message)
  end
  build_affine(self, settings, { self.num_channels }, self.affine)
end

define("LocalResponseNorm", "count size, float alpha=1e-4, float beta=0.75, float k=1", {
  calls = "local_response_norm",
  shows = "$size alpha beta k",
})

---What the batch and instance norms share: statistics that run across calls.
local Running = require("wick.nn.module"):extend("RunningNorm")
Running._optional_state = { num_batches_tracked = true }

function Running:build(settings)
  build_affine(self, settings, { self.num_features }, self.affine)
  local tracks, options = self.track_running_stats, layer.options(settings)
  self:register_buffer("running_mean", tracks and wick.empty({ self.num_features }, options) or nil)
  self:register_buffer("running_var", tracks and wick.empty({ self.num_features }, options) or nil)
  self:register_buffer(
    "num_batches_tracked",
    tracks and wick.empty({}, { dtype = "int64", device = options.device }) or nil
  )
end

function Running:reset_running_stats()
  if not self.running_mean then return end
  self.running_mean:zero_()
  self.running_var:fill_(1)
  self.num_batches_tracked:zero_()
end

function Running:reset_parameters()
  self:reset_running_stats()
  reset_affine(self)
end

local function batch_norm(self, input)
  if self.eps <= 0 then self.constructor:blame("eps", "ValueError", "Expected a number above 0") end
  local training, mean, variance, momentum = self.training, self.running_mean, self.running_var, self.momentum
  local updates = training and mean and self.track_running_stats
  if training and not updates then
    mean, variance = nil, nil
  elseif updates and not momentum then
    local batches = self.num_batches_tracked
    momentum = batches.is_meta and 0 or 1 / (batches:item() + 1)
  end
  local output =
    F.batch_norm(input, mean, variance, self.weight, self.bias, training or not mean, momentum or 0, self.eps)
  if updates then self.num_batches_tracked:add_(1) end
  return output
end

local function instance_norm(self, input)
  local own_statistics, momentum = self.training or not self.track_running_stats, self.momentum or 0
  return F.instance_norm(
    input,
    self.running_mean,
    self.running_var,
    self.weight,
    self.bias,
    own_statistics,
    momentum,
    self.eps
  )
end

local RUNNING = "size num_features, float eps=1e-5, float? momentum=0.1, bool affine=%s, bool track_running_stats=%s"
  .. layer.OPTIONS
  .. ", *, bool bias=true"
local SHOWS = "$num_features eps momentum affine track_running_stats"

for dims = 1, 3 do
  define("BatchNorm" .. dims .. "d", RUNNING:format("true", "true"), {
    extends = Running,
    forward = function(self, input)
      layer.check_ndim(self, input, dims == 1 and 2 or dims + 2, dims + 2)
      return batch_norm(self, input)
    end,
    shows = SHOWS,
  })

  define("InstanceNorm" .. dims .. "d", RUNNING:format("false", "false"), {
    extends = Running,
    forward = function(self, input)
      layer.check_ndim(self, input, dims + 1, dims + 2)
      if input.ndim == dims + 2 then return instance_norm(self, input) end
      return instance_norm(self, input:unsqueeze(1)):squeeze(1)
    end,
    shows = SHOWS,
  })
end

return layers
