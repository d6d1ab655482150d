---The Vision Transformer (Dosovitskiy et al., 2020), for features and for classifying images.
local EncoderLayer = require "wick.models.encoder"
local Model = require "wick.models.model"
local errors = require "wick.errors"
local json = require "wick.json"
local wick = require "wick"
local nn = wick.nn

---@class wick.models.ViT : wick.models.Model
---@field labels? string[] the name of each class
---@overload fun(config?: table, options?: wick.TensorOptions): wick.models.ViT
local ViT = Model:extend("ViT")

ViT.RENAMES = {
  { "^vit%.", "" },
  { "^pooler", false },
  { "^embeddings%.", "" },
  { "^patch_embeddings%.projection", "patches" },
  { "^encoder%.layer", "layers" },
  { "attention%.attention%.", "" },
  { "attention%.output%.dense", "mix" },
  { "intermediate%.dense", "up" },
  { "output%.dense", "down" },
  { "layernorm_before", "norm1" },
  { "layernorm_after", "norm2" },
  { "^layernorm", "norm" },
}

local CONFIG = EncoderLayer.CONFIG
  .. ", count image_size=224, count patch_size=16, count num_channels=3, table architectures=None"

---@param config? table the fields of a config.json, whose `architectures` says whether there is a classifier
---@param options? wick.TensorOptions device and dtype of the weights
function ViT:init(config, options)
  local given = config or {}
  config, options = json.fields("ViT", CONFIG, given), options or {}
  local width, across = config.hidden_size, math.floor(config.image_size / config.patch_size)
  self.config = config
  self.patches = nn.Conv2d(config.num_channels, width, config.patch_size, config.patch_size, options)
  self.cls_token = nn.Parameter(wick.zeros({ 1, 1, width }, options))
  self.position_embeddings = nn.Parameter(wick.empty({ 1, 1 + across * across, width }, options))
  nn.init.normal_(self.position_embeddings, 0, 0.02)
  self.layers = nn.ModuleList()
  for _ = 1, config.num_hidden_layers do
    self.layers:append(EncoderLayer(config, true, options))
  end
  self.norm = nn.LayerNorm(width, config.layer_norm_eps, options)
  if config.architectures and config.architectures[1] == "ViTForImageClassification" then
    self.labels = self.labels_in(given)
    self.classifier = nn.Linear(width, #self.labels, options)
  end
end

---@param images wick.Tensor shape {batch, channels, image_size, image_size}, normalised
---@return wick.Tensor features shape {batch, 1 + patches, hidden_size}; the first stands for the whole image
function ViT:features(images)
  local size = self.config.image_size
  if self.check_images(images):size(3) ~= size or images:size(4) ~= size then
    errors.raise("ShapeError", ("Expected images of %d by %d"):format(size, size), "resize them with wick.image.resize")
  end
  local patches = self.patches(images):flatten(3):transpose(2, 3)
  local x = wick.cat({ self.cls_token:expand(#images, -1, -1), patches }, 2) + self.position_embeddings
  for _, layer in ipairs(self.layers) do
    x = wick.scope(layer, x)
  end
  return self.norm(x)
end

---@param images wick.Tensor
---@return wick.Tensor logits {batch, labels}; with no classifier, the features
function ViT:forward(images)
  local x = self:features(images)
  return self.classifier and self.classifier(x:select(2, 1)) or x
end

return ViT
