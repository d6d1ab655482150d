---wick.nn: modules and layers. Each file loads when one of its names is first read.

local names = require "wick.names"

local WHOLE_FILES =
  { Module = "module", Parameter = "parameter", functional = "functional", init = "init", utils = "utils" }

-- A # stands for each of 1, 2 and 3.
local LAYER_FILES = {
  activation = [[CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax Mish PReLU
    ReLU ReLU6 RReLU SELU Sigmoid SiLU Softmax Softmax2d Softmin Softplus Softshrink Softsign Tanh Tanhshrink Threshold
    AlphaDropout Dropout Dropout#d FeatureAlphaDropout]],
  adaptive_softmax = "AdaptiveLogSoftmaxWithLoss",
  containers = "ModuleDict ModuleList ParameterDict ParameterList Sequential",
  convolution = "Conv#d ConvTranspose#d",
  lazy = "LazyBatchNorm#d LazyConv#d LazyConvTranspose#d LazyInstanceNorm#d LazyLinear",
  linear = "Bilinear Embedding EmbeddingBag Linear",
  loss = [[BCELoss BCEWithLogitsLoss CosineEmbeddingLoss CosineSimilarity CrossEntropyLoss CTCLoss GaussianNLLLoss
    HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss MarginRankingLoss MSELoss MultiLabelMarginLoss
    MultiLabelSoftMarginLoss MultiMarginLoss NLLLoss PairwiseDistance PoissonNLLLoss SmoothL1Loss SoftMarginLoss
    TripletMarginLoss TripletMarginWithDistanceLoss]],
  normalization = "BatchNorm#d GroupNorm InstanceNorm#d LayerNorm LocalResponseNorm RMSNorm",
  parallel = "DistributedDataParallel",
  pooling = [[AdaptiveAvgPool#d AdaptiveMaxPool#d AvgPool#d FractionalMaxPool2d FractionalMaxPool3d LPPool#d MaxPool#d
    MaxUnpool#d]],
  recurrent = "GRU GRUCell LSTM LSTMCell RNN RNNCell",
  shape = [[ChannelShuffle CircularPad#d ConstantPad#d Flatten Fold Identity PixelShuffle PixelUnshuffle
    ReflectionPad#d ReplicationPad#d Unflatten Unfold Upsample UpsamplingBilinear2d UpsamplingNearest2d ZeroPad#d]],
  transformer = [[MultiheadAttention Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder
    TransformerEncoderLayer]],
}

local deferred = {}
for name, file in pairs(WHOLE_FILES) do
  deferred[name] = "wick.nn." .. file
end
for file, list in pairs(LAYER_FILES) do
  for dims = 1, 3 do
    names.held_by(deferred, "wick.nn.layers." .. file, (list:gsub("#", dims)))
  end
end

---@class wick.nn
---@field Module wick.nn.Module
---@field Parameter fun(data?: wick.Tensor, requires_grad?: boolean|table): wick.Tensor
---@field init wick.nn.init
---@field Sequential wick.nn.Sequential
---@field ModuleList wick.nn.ModuleList
---@field ModuleDict wick.nn.ModuleDict
---@field ParameterList wick.nn.ParameterList
---@field ParameterDict wick.nn.ParameterDict
---@field [string] any
local nn = {}

return names.defer(nn, "wick.nn", deferred)
