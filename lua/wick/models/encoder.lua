---The transformer layer of BERT and ViT, without dropout.
local Model = require "wick.models.model"
local json = require "wick.json"
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

---@class wick.models.EncoderLayer : wick.nn.Module
---@overload fun(config: table, norm_first: boolean, options: wick.TensorOptions): wick.models.EncoderLayer
local EncoderLayer = nn.Module:extend("EncoderLayer")

---The fields of a config.json that it uses, with the defaults of both base models.
EncoderLayer.CONFIG = "count hidden_size=768, count intermediate_size=3072, count num_attention_heads=12, "
  .. "depth num_hidden_layers=12, float layer_norm_eps=1e-12, string hidden_act=gelu, bool qkv_bias=true"

local TANH = { approximate = "tanh" }
local function tanh_gelu(x)
  return F.gelu(x, TANH)
end

local ACTIVATIONS = { gelu = F.gelu, gelu_new = tanh_gelu, gelu_pytorch_tanh = tanh_gelu, relu = F.relu }

function EncoderLayer:init(config, norm_first, options)
  local width = config.hidden_size
  self.norm_first, self.activation = norm_first, json.choose("hidden_act", ACTIVATIONS, config.hidden_act)
  self.head_shape = { -1, Model.head_width(width, config.num_attention_heads) }
  self.query = nn.Linear(width, width, config.qkv_bias, options)
  self.key = nn.Linear(width, width, config.qkv_bias, options)
  self.value = nn.Linear(width, width, config.qkv_bias, options)
  self.mix = nn.Linear(width, width, options)
  self.norm1 = nn.LayerNorm(width, config.layer_norm_eps, options)
  self.up = nn.Linear(width, config.intermediate_size, options)
  self.down = nn.Linear(config.intermediate_size, width, options)
  self.norm2 = nn.LayerNorm(width, config.layer_norm_eps, options)
end

function EncoderLayer:heads(x)
  return x:unflatten(3, self.head_shape):transpose(2, 3)
end

function EncoderLayer:attend(x, mask)
  local query, key, value = self:heads(self.query(x)), self:heads(self.key(x)), self:heads(self.value(x))
  return self.mix(F.scaled_dot_product_attention(query, key, value, mask):transpose(2, 3):flatten(3))
end

function EncoderLayer:feed_forward(x)
  return self.down(self.activation(self.up(x)))
end

---@param x wick.Tensor shape {batch, tokens, width}
---@param mask? wick.Tensor as for scaled_dot_product_attention
function EncoderLayer:forward(x, mask)
  if self.norm_first then
    x = x + self:attend(self.norm1(x), mask)
    return x + self:feed_forward(self.norm2(x))
  end
  x = self.norm1(x + self:attend(x, mask))
  return self.norm2(x + self:feed_forward(x))
end

return EncoderLayer
