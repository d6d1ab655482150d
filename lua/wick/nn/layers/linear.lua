---Linear maps and lookup tables.

local F = require "wick.nn.functional"
local Parameter = require "wick.nn.parameter"
local init = require "wick.nn.init"
local layer = require "wick.nn.layer"
local signature = require "wick.signature"
local wick = require "wick"

local layers, define = layer.family()

local Linear = define("Linear", "size in_features, size out_features, bool bias=true" .. layer.OPTIONS, {
  calls = "linear",
  passes = "weight bias",
  shows = "in_features out_features bias",
})

function Linear:build(settings)
  self.weight = layer.parameter({ self.out_features, self.in_features }, settings)
  self.bias = settings.bias and layer.parameter({ self.out_features }, settings) or nil
end

function Linear:reset_parameters()
  layer.reset_uniform(self, self.in_features)
end

function Linear:quantizable()
  return { weight = "rows" }
end

local Bilinear =
  define("Bilinear", "count in1_features, size in2_features, size out_features, bool bias=true" .. layer.OPTIONS, {
    inputs = "Tensor input1, Tensor input2",
    calls = "bilinear",
    passes = "weight bias",
    shows = "in1_features in2_features out_features bias",
  })

function Bilinear:build(settings)
  self.weight = layer.parameter({ self.out_features, self.in1_features, self.in2_features }, settings)
  self.bias = settings.bias and layer.parameter({ self.out_features }, settings) or nil
end

function Bilinear:reset_parameters()
  layer.reset_uniform(self, self.in1_features)
end

local TABLE_SIZE = "size num_embeddings, size embedding_dim, "
local RENORMING = "float max_norm=None, float norm_type=2, bool scale_grad_by_freq=false, "

local Embedding = define(
  "Embedding",
  TABLE_SIZE
    .. "int padding_idx=None, "
    .. RENORMING
    .. "bool sparse=false, Tensor _weight=None, bool _freeze=false"
    .. layer.OPTIONS,
  {
    calls = "embedding",
    passes = "weight padding_idx max_norm norm_type scale_grad_by_freq sparse",
    shows = "$num_embeddings $embedding_dim padding_idx? max_norm? norm_type? scale_grad_by_freq? sparse?",
  }
)

local EmbeddingBag = define(
  "EmbeddingBag",
  TABLE_SIZE
    .. RENORMING
    .. "{sum|mean|max} mode=mean, bool sparse=false, Tensor _weight=None, bool include_last_offset=false, "
    .. "int padding_idx=None"
    .. layer.OPTIONS,
  {
    inputs = "Tensor input, Tensor offsets=None, Tensor per_sample_weights=None",
    forward = function(self, input, offsets, per_sample_weights)
      return F.embedding_bag(input, self.weight, offsets, {
        max_norm = self.max_norm,
        norm_type = self.norm_type,
        scale_grad_by_freq = self.scale_grad_by_freq,
        mode = self.mode,
        sparse = self.sparse,
        per_sample_weights = per_sample_weights,
        include_last_offset = self.include_last_offset,
        padding_idx = self.padding_idx,
      })
    end,
    shows = "$num_embeddings $embedding_dim max_norm? norm_type? scale_grad_by_freq? mode padding_idx?",
  }
)

local function build_table(self, settings)
  local rows, padding, weight = self.num_embeddings, self.padding_idx, settings._weight
  local shape = { rows, self.embedding_dim }
  if padding and (padding == 0 or math.abs(padding) > rows) then
    local message = ("Position %d is out of range for %d rows"):format(padding, rows)
    self.constructor:blame("padding_idx", "IndexError", message, padding == 0 and "positions start at 1" or nil)
  end
  if weight and signature.show(weight.shape) ~= signature.show(shape) then
    local message = ("Expected shape %s but got %s"):format(signature.show(shape), signature.show(weight.shape))
    self.constructor:blame("_weight", "ShapeError", message)
  end
  if padding and padding < 0 then self.padding_idx = padding + rows + 1 end
  self.weight = Parameter(weight or wick.empty(shape, layer.options(settings)), not settings._freeze)
end

local function reset_table(self)
  init.normal_(self.weight)
  if self.padding_idx then self.weight:detach():select(1, self.padding_idx):zero_() end
end

---Makes `Class.from_pretrained(embeddings, freeze, ...)`, where the rest are the named settings.
local function from_pretrained(class, settings_taken)
  local formal = signature.new("from_pretrained", "Tensor embeddings, bool freeze=true, " .. settings_taken)
  return function(first, ...)
    local settings = first == class and formal:bind(...) or formal:bind(first, ...)
    local weight, freeze = settings.embeddings, settings.freeze
    if weight.ndim ~= 2 then
      formal:blame("embeddings", "ShapeError", "Expected 2 dimensions but got shape " .. signature.show(weight.shape))
    end
    settings._weight, settings.embeddings, settings.freeze = weight, nil, nil
    return class(weight:size(1), weight:size(2), settings):requires_grad_(not freeze)
  end
end

function Embedding:quantizable()
  return { weight = not self.max_norm and "table" or nil }
end

Embedding.build, Embedding.reset_parameters = build_table, reset_table
Embedding.from_pretrained = from_pretrained(Embedding, "int padding_idx=None, " .. RENORMING .. "bool sparse=false")
EmbeddingBag.build, EmbeddingBag.reset_parameters = build_table, reset_table
EmbeddingBag.from_pretrained = from_pretrained(
  EmbeddingBag,
  RENORMING .. "string mode=mean, bool sparse=false, bool include_last_offset=false, int padding_idx=None"
)

return layers
