---Activations and dropout.

local F = require "wick.nn.functional"
local init = require "wick.nn.init"
local layer = require "wick.nn.layer"

local layers, define = layer.family()

local INPLACE = "bool inplace=false"

define("CELU", "float alpha=1, " .. INPLACE, { calls = "celu", shows = "alpha inplace?" })
define("ELU", "float alpha=1, " .. INPLACE, { calls = "elu", shows = "alpha inplace?" })
define("GELU", "{none|tanh} approximate=none", { calls = "gelu", shows = "approximate" })
define("GLU", "int dim=-1", { calls = "glu", shows = "dim" })
define("Hardshrink", "float lambd=0.5", { calls = "hardshrink", shows = "$lambd" })
define("Hardsigmoid", INPLACE, { calls = "hardsigmoid" })
define("Hardswish", INPLACE, { calls = "hardswish" })
define(
  "LeakyReLU",
  "float negative_slope=0.01, " .. INPLACE,
  { calls = "leaky_relu", shows = "negative_slope inplace?" }
)
define("LogSigmoid", "", { calls = "logsigmoid" })
define("LogSoftmax", "int dim=None", { calls = "log_softmax", shows = "dim" })
define("Mish", INPLACE, { calls = "mish" })
define("ReLU", INPLACE, { calls = "relu" })
define("ReLU6", INPLACE, { calls = "relu6" })
define("SELU", INPLACE, { calls = "selu" })
define("SiLU", INPLACE, { calls = "silu" })
define("Sigmoid", "", { calls = "sigmoid" })
define("Softmax", "int dim=None", { calls = "softmax", shows = "dim" })
define("Softmin", "int dim=None", { calls = "softmin", shows = "dim" })
define("Softplus", "float beta=1, float threshold=20", { calls = "softplus", shows = "beta threshold" })
define("Softshrink", "float lambd=0.5", { calls = "softshrink", shows = "$lambd" })
define("Softsign", "", { calls = "softsign" })
define("Tanh", "", { calls = "tanh" })
define("Tanhshrink", "", { calls = "tanhshrink" })
define("Threshold", "float threshold, float value, " .. INPLACE, { calls = "threshold" })

define("RReLU", "float lower=0.125, float upper=0.3333333333333333, " .. INPLACE, {
  calls = "rrelu",
  passes = "lower upper training inplace",
  shows = "lower upper inplace?",
})

define("Softmax2d", "", {
  forward = function(self, input)
    layer.check_ndim(self, input, 3, 4)
    return F.softmax(input, -3)
  end,
})

local Hardtanh = define("Hardtanh", "float min_val=-1, float max_val=1, " .. INPLACE, {
  calls = "hardtanh",
  shows = "min_val max_val inplace?",
})

function Hardtanh:build()
  if self.max_val <= self.min_val then self.constructor:blame("max_val", "ValueError", "Expected more than min_val") end
end

local PReLU = define("PReLU", "size num_parameters=1, float init=0.25" .. layer.OPTIONS, {
  calls = "prelu",
  passes = "weight",
  shows = "num_parameters",
})

function PReLU:build(settings)
  self.weight = layer.parameter({ self.num_parameters }, settings)
end

function PReLU:reset_parameters()
  init.constant_(self.weight, self.init)
end

for name, call in pairs({
  Dropout = "dropout",
  Dropout1d = "dropout1d",
  Dropout2d = "dropout2d",
  Dropout3d = "dropout3d",
  AlphaDropout = "alpha_dropout",
  FeatureAlphaDropout = "feature_alpha_dropout",
}) do
  define(name, "probability p=0.5, " .. INPLACE, { calls = call, passes = "p training inplace", shows = "p inplace" })
end

return layers
