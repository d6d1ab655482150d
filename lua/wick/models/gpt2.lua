---GPT-2 (Radford et al., 2019), without dropout.
local Decoder = require "wick.models.decoder"
local json = require "wick.json"
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

---A linear layer whose weight is stored {inputs, outputs}, as in the published files.
local Projection = nn.Module:extend("Projection")

function Projection:init(inputs, outputs, options)
  self.weight = nn.Parameter(wick.empty({ inputs, outputs }, options))
  self.bias = nn.Parameter(wick.zeros({ outputs }, options))
  nn.init.normal_(self.weight, 0, 0.02)
end

function Projection:forward(x)
  return F.linear(x, self.weight.T, self.bias)
end

function Projection:quantizable()
  return { weight = "columns" }
end

local Attention = nn.Module:extend("Attention")

function Attention:init(width, heads, options)
  self.heads = heads
  self.c_attn = Projection(width, 3 * width, options)
  self.c_proj = Projection(width, width, options)
end

function Attention:forward(x, layer, attend)
  local qkv = self.c_attn(x):unflatten(3, { 3, self.heads, -1 }):unbind(3)
  return self.c_proj(attend(layer, qkv[1], qkv[2], qkv[3]))
end

local MLP = nn.Module:extend("MLP")

function MLP:init(width, hidden, options)
  self.c_fc = Projection(width, hidden, options)
  self.c_proj = Projection(hidden, width, options)
end

function MLP:forward(x)
  return self.c_proj(F.gelu(self.c_fc(x), { approximate = "tanh" }))
end

local Block = nn.Module:extend("Block")

function Block:init(config, options)
  self.ln_1 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon, options)
  self.attn = Attention(config.n_embd, config.n_head, options)
  self.ln_2 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon, options)
  self.mlp = MLP(config.n_embd, config.n_inner or (4 * config.n_embd), options)
end

function Block:forward(x, layer, attend)
  x = x + self.attn(self.ln_1(x), layer, attend)
  return x + self.mlp(self.ln_2(x))
end

---@class wick.models.GPT2 : wick.models.Decoder
---@overload fun(config?: table, options?: wick.TensorOptions): wick.models.GPT2
local GPT2 = Decoder:extend("GPT2")

GPT2.RENAMES =
  { { "^transformer%.", "" }, { "%.attn%.bias$", false }, { "masked_bias$", false }, { "^lm_head", false } }

local CONFIG = "count vocab_size=50257, count n_positions=1024, count n_embd=768, count n_head=12, depth n_layer=12, "
  .. "count n_inner=None, float layer_norm_epsilon=1e-5, ints eos_token_id=None, "
  .. "{gelu_new|gelu_pytorch_tanh} activation_function=gelu_new"

---@param config? table the fields of a config.json; those left out are the 124M model's
---@param options? wick.TensorOptions device and dtype of the weights
function GPT2:init(config, options)
  config, options = config or {}, options or {}
  json.require(
    config,
    { tie_word_embeddings = true, scale_attn_weights = true, scale_attn_by_inverse_layer_idx = false }
  )
  config = json.fields("GPT2", CONFIG, config)
  self.config = config
  local head_width = self.head_width(config.n_embd, config.n_head)
  self.sizes = { layers = config.n_layer, heads = config.n_head, head_width = head_width, context = config.n_positions }
  self.wte = nn.Embedding(config.vocab_size, config.n_embd, options)
  self.wpe = nn.Embedding(config.n_positions, config.n_embd, options)
  nn.init.normal_(self.wte.weight, 0, 0.02)
  nn.init.normal_(self.wpe.weight, 0, 0.01)
  self.h = nn.ModuleList()
  for _ = 1, config.n_layer do
    self.h:append(Block(config, options))
  end
  self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon, options)
end

function GPT2:transform(ids, positions, attend)
  local x = self.wte(ids + 1) + self.wpe(positions)
  for layer, block in ipairs(self.h) do
    x = wick.scope(block, x, layer, attend)
  end
  return self.ln_f(x)
end

function GPT2:output_weight()
  return self.wte.weight
end

return GPT2
