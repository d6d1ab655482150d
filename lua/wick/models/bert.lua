---BERT (Devlin et al., 2018), DistilBERT and RoBERTa, for features, sentence embeddings, and classifying texts or their
---tokens.
local EncoderLayer = require "wick.models.encoder"
local Model = require "wick.models.model"
local errors = require "wick.errors"
local json = require "wick.json"
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

---@class wick.models.BERT : wick.models.Model
---@field labels? string[] the name of each class
---@field context integer the most tokens in a text
---@field pooling "mean"|"cls"|string how `embed` sums up a text
---@field normalizes boolean whether `embed` scales to length 1
---@overload fun(config?: table, options?: wick.TensorOptions): wick.models.BERT
local BERT = Model:extend("BERT")

BERT.RENAMES = {
  { "^%a*berta?%.", "" },
  { "^cls%.", false },
  { "^lm_head", false },
  { "^vocab_", false },
  { "position_ids$", false },
  { "%.gamma$", ".weight" },
  { "%.beta$", ".bias" },
  { "^embeddings%.LayerNorm", "norm" },
  { "^embeddings%.", "" },
  { "^encoder%.layer", "layers" },
  { "attention%.self%.", "" },
  { "attention%.output%.dense", "mix" },
  { "attention%.output%.LayerNorm", "norm1" },
  { "intermediate%.dense", "up" },
  { "output%.dense", "down" },
  { "output%.LayerNorm", "norm2" },
  { "^pooler%.dense", "pooler" },
  -- DistilBERT's
  { "^transformer%.layer", "layers" },
  { "attention%.(%a+)_lin", { q = "query", k = "key", v = "value", out = "mix" } },
  { "ffn%.lin(%d)", { ["1"] = "up", ["2"] = "down" } },
  { "sa_layer_norm", "norm1" },
  { "output_layer_norm", "norm2" },
  { "^pre_classifier", "pooler" },
  -- RoBERTa's
  { "^classifier%.dense", "pooler" },
  { "^classifier%.out_proj", "classifier" },
}

function BERT:own_name(name)
  local is_unused = name:find("pooler%.dense") and not (self.pooler and self.config.model_type == "bert")
  return not is_unused and Model.own_name(self, name) or nil
end

local CONFIG = EncoderLayer.CONFIG
  .. ", count vocab_size=30522, count max_position_embeddings=512, size type_vocab_size=2, table architectures=None, "
  .. "size pad_token_id=None, {bert|distilbert|roberta} model_type=bert"

local function from_distilbert(given)
  local renamed = {
    hidden_size = given.dim,
    intermediate_size = given.hidden_dim,
    num_attention_heads = given.n_heads,
    num_hidden_layers = given.n_layers or 6,
    hidden_act = given.activation,
    type_vocab_size = 0,
  }
  return setmetatable(renamed, { __index = given })
end

---@param config? table the fields of a config.json, whose `architectures` says whether there is a classifier
---@param options? wick.TensorOptions device and dtype of the weights
function BERT:init(config, options)
  local given = config or {}
  json.require(given, { position_embedding_type = "absolute", is_decoder = false })
  config, options = json.fields("BERT", CONFIG, given), options or {}
  if config.model_type == "distilbert" then config = json.fields("BERT", CONFIG, from_distilbert(given)) end
  local width, head = config.hidden_size, tostring(config.architectures and config.architectures[1]):match("For(%a+)$")
  self.config, self.pooling, self.normalizes = config, "mean", true
  -- RoBERTa's positions start after its padding token's id.
  local unused = config.model_type == "roberta" and (config.pad_token_id or 1) + 1 or 0
  self.context = math.max(config.max_position_embeddings - unused, 0)
  self.word_embeddings = nn.Embedding(config.vocab_size, width, options)
  self.position_embeddings = nn.Embedding(config.max_position_embeddings, width, options)
  if config.type_vocab_size > 0 then
    self.token_type_embeddings = nn.Embedding(config.type_vocab_size, width, options)
  end
  self.norm = nn.LayerNorm(width, config.layer_norm_eps, options)
  self.layers = nn.ModuleList()
  for _ = 1, config.num_hidden_layers do
    self.layers:append(EncoderLayer(config, false, options))
  end
  if head == "SequenceClassification" then self.pooler = nn.Linear(width, width, options) end
  if self.pooler or head == "TokenClassification" then
    self.labels = self.labels_in(given)
    self.classifier = nn.Linear(width, #self.labels, options)
  end
end

local BATCH = "Tensor input_ids, Tensor attention_mask=None, Tensor token_type_ids=None"

---The tensors of a batch, on the model's device.
function BERT:inputs(batch)
  batch = type(batch) == "table" and batch or { input_ids = batch }
  if not (wick.is_tensor(batch.input_ids) and batch.input_ids.ndim == 2) then
    errors.raise("TypeError", "Expected a batch, or ids of shape {texts, tokens}", "pass tokenizer(texts)")
  end
  local inputs = json.fields("BERT", BATCH, batch)
  for name, tensor in pairs(inputs) do
    inputs[name] = tensor:to(self.norm.weight.device)
  end
  local count, room = inputs.input_ids:size(2), self.context
  if count > room then
    local message = ("%d tokens do not fit in the model's context of %d"):format(count, room)
    errors.raise("ValueError", message, "pass {truncation = true} to the tokenizer, or split the text")
  end
  return inputs.input_ids, inputs.attention_mask, inputs.token_type_ids
end

---@param batch wick.Batch|wick.Tensor from a tokenizer, or only ids {texts, tokens}
---@return wick.Tensor features shape {texts, tokens, hidden_size}
function BERT:features(batch)
  local ids, mask, types = self:inputs(batch)
  local x, kinds = self.word_embeddings(ids + 1), self.token_type_embeddings
  if kinds then x = x + (types and kinds(types + 1) or kinds.weight[1]) end
  x = self.norm(x + self.position_embeddings.weight:narrow(1, -self.context, ids:size(2)))
  mask = mask and x:new_zeros(mask.shape):masked_fill_(mask:eq(0), -math.huge):view(#ids, 1, 1, -1)
  for _, layer in ipairs(self.layers) do
    x = wick.scope(layer, x, mask)
  end
  return x
end

---@param batch wick.Batch|wick.Tensor
---@return wick.Tensor logits {texts, labels}, or {texts, tokens, labels}; with no classifier, the features
function BERT:forward(batch)
  local x = self:features(batch)
  local activation = self.config.model_type == "distilbert" and wick.relu or wick.tanh
  if self.pooler then x = activation(self.pooler(x:select(2, 1))) end
  return self.classifier and self.classifier(x) or x
end

local POOLINGS = {
  cls = function(x)
    return x:select(2, 1)
  end,
  mean = function(x, mask)
    if not mask then return x:mean(2) end
    local weights = mask:to(x):unsqueeze(3)
    return (x * weights):sum(2) / weights:sum(2):clamp_min(1)
  end,
}

---One vector for each text, as sentence-transformers makes it.
---@param batch wick.Batch|wick.Tensor
---@return wick.Tensor shape {texts, hidden_size}
function BERT:embed(batch)
  local pool = json.choose("pooling", POOLINGS, self.pooling)
  local pooled = pool(self:features(batch), not wick.is_tensor(batch) and batch.attention_mask)
  return self.normalizes and F.normalize(pooled) or pooled
end

return BERT
