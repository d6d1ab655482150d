---Losses and distances, each the module form of a function in nn.functional.

local layer = require "wick.nn.layer"

local layers, define = layer.family()

local PAIR = "Tensor input, Tensor target"
local TWO_AND_TARGET = "Tensor input1, Tensor input2, Tensor target"
local TRIPLET = "Tensor anchor, Tensor positive, Tensor negative"

local WEIGHT = "Tensor weight=None, "
local REDUCTION = "{none|mean|sum} reduction=mean"
-- PyTorch's older spelling of the reduction still holds two places among the arguments.
local SIZE_AVERAGE, REDUCE = "bool size_average=None, ", "bool reduce=None, "
local REDUCTIONS = SIZE_AVERAGE .. REDUCE .. REDUCTION
local CLASSES = WEIGHT .. SIZE_AVERAGE .. "int ignore_index=-100, " .. REDUCE .. REDUCTION

---The constructor's arguments are the function's, after its inputs.
local function loss(name, call, inputs, takes)
  return define(name, takes, { calls = call, inputs = inputs })
end

loss("BCELoss", "binary_cross_entropy", PAIR, WEIGHT .. REDUCTIONS)
loss("BCEWithLogitsLoss", "binary_cross_entropy_with_logits", PAIR, WEIGHT .. REDUCTIONS .. ", Tensor pos_weight=None")
loss("CosineEmbeddingLoss", "cosine_embedding_loss", TWO_AND_TARGET, "float margin=0, " .. REDUCTIONS)
loss("CrossEntropyLoss", "cross_entropy", PAIR, CLASSES .. ", probability label_smoothing=0")
loss("GaussianNLLLoss", "gaussian_nll_loss", PAIR .. ", any var", "*, bool full=false, float eps=1e-6, " .. REDUCTION)
loss("HingeEmbeddingLoss", "hinge_embedding_loss", PAIR, "float margin=1, " .. REDUCTIONS)
loss("HuberLoss", "huber_loss", PAIR, REDUCTION .. ", float delta=1")
loss("L1Loss", "l1_loss", PAIR, REDUCTIONS)
loss("MarginRankingLoss", "margin_ranking_loss", TWO_AND_TARGET, "float margin=0, " .. REDUCTIONS)
loss("MSELoss", "mse_loss", PAIR, REDUCTIONS)
loss("MultiLabelMarginLoss", "multilabel_margin_loss", PAIR, REDUCTIONS)
loss("MultiLabelSoftMarginLoss", "multilabel_soft_margin_loss", PAIR, WEIGHT .. REDUCTIONS)
loss("MultiMarginLoss", "multi_margin_loss", PAIR, "count p=1, float margin=1, " .. WEIGHT .. REDUCTIONS)
loss("NLLLoss", "nll_loss", PAIR, CLASSES)
loss("SmoothL1Loss", "smooth_l1_loss", PAIR, REDUCTIONS .. ", float beta=1")
loss("SoftMarginLoss", "soft_margin_loss", PAIR, REDUCTIONS)

loss(
  "CTCLoss",
  "ctc_loss",
  "Tensor log_probs, Tensor targets, any input_lengths, any target_lengths",
  "int blank=1, " .. REDUCTION .. ", bool zero_infinity=false"
)
loss(
  "KLDivLoss",
  "kl_div",
  PAIR,
  SIZE_AVERAGE .. REDUCE .. "{none|mean|sum|batchmean} reduction=mean, bool log_target=false"
)
loss(
  "PoissonNLLLoss",
  "poisson_nll_loss",
  "Tensor log_input, Tensor target",
  "bool log_input=true, bool full=false, " .. SIZE_AVERAGE .. "float eps=1e-8, " .. REDUCE .. REDUCTION
)
loss(
  "TripletMarginLoss",
  "triplet_margin_loss",
  TRIPLET,
  "float margin=1, float p=2, float eps=1e-6, bool swap=false, " .. REDUCTIONS
)

local WithDistance = loss(
  "TripletMarginWithDistanceLoss",
  "triplet_margin_with_distance_loss",
  TRIPLET,
  "*, callable distance_function=None, float margin=1, bool swap=false, " .. REDUCTION
)

function WithDistance:build(settings)
  self.distance_function = settings.distance_function
end

loss("CosineSimilarity", "cosine_similarity", "Tensor x1, Tensor x2", "int dim=2, float eps=1e-8")
loss("PairwiseDistance", "pairwise_distance", "Tensor x1, Tensor x2", "float p=2, float eps=1e-6, bool keepdim=false")

return layers
