---Llama (Touvron et al., 2023) and the models built like it: SmolLM2, Mistral, Qwen2 and Qwen3.
local Decoder = require "wick.models.decoder"
local json = require "wick.json"
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

local Attention = nn.Module:extend("Attention")

function Attention:init(config, options)
  local width, head = config.hidden_size, config.head_dim
  local has_bias = config.attention_bias or config.model_type == "qwen2"
  self.head_shape = { -1, head }
  self.q_proj = nn.Linear(width, config.num_attention_heads * head, has_bias, options)
  self.k_proj = nn.Linear(width, config.num_key_value_heads * head, has_bias, options)
  self.v_proj = nn.Linear(width, config.num_key_value_heads * head, has_bias, options)
  self.o_proj = nn.Linear(config.num_attention_heads * head, width, config.attention_bias, options)
  if config.model_type == "qwen3" then
    self.q_norm = nn.RMSNorm(head, config.rms_norm_eps, options)
    self.k_norm = nn.RMSNorm(head, config.rms_norm_eps, options)
  end
end

function Attention:forward(x, layer, attend, rotate)
  local query, key = self.q_proj(x):unflatten(3, self.head_shape), self.k_proj(x):unflatten(3, self.head_shape)
  if self.q_norm then
    query, key = self.q_norm(query), self.k_norm(key)
  end
  return self.o_proj(attend(layer, rotate(query), rotate(key), self.v_proj(x):unflatten(3, self.head_shape)))
end

local MLP = nn.Module:extend("MLP")

function MLP:init(config, options)
  self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, config.mlp_bias, options)
  self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, config.mlp_bias, options)
  self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, config.mlp_bias, options)
end

function MLP:forward(x)
  return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))
end

local Block = nn.Module:extend("Block")

function Block:init(config, options)
  self.input_layernorm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps, options)
  self.self_attn = Attention(config, options)
  self.post_attention_layernorm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps, options)
  self.mlp = MLP(config, options)
end

function Block:forward(x, layer, attend, rotate)
  x = x + self.self_attn(self.input_layernorm(x), layer, attend, rotate)
  return x + self.mlp(self.post_attention_layernorm(x))
end

---How much a rotation is slowed, for a context longer than the one first trained on.
local SLOWINGS = {
  default = function()
    return 1
  end,
  linear = function(rope)
    return 1 / rope.factor
  end,
  llama3 = function(rope, frequency)
    local turns = rope.original_max_position_embeddings * frequency / (2 * math.pi)
    local kept = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)
    kept = math.max(0, math.min(kept, 1))
    return kept + (1 - kept) / rope.factor
  end,
}

local ROPE = "float rope_theta=None, float factor=1, float low_freq_factor=1, float high_freq_factor=4, "
  .. "count original_max_position_embeddings=8192"

---Radians per position for each feature of a head. Feature i turns with i + half, so the first half is negative.
local function frequencies_of(config)
  local given, half, frequencies =
    config.rope_parameters or config.rope_scaling or {}, math.floor(config.head_dim / 2), {}
  local slowing = json.choose("rope_type", SLOWINGS, given.rope_type or given.type or "default")
  local rope = json.fields("rope_parameters", ROPE, given)
  for i = 1, half do
    local frequency = (rope.rope_theta or config.rope_theta) ^ ((1 - i) / half)
    frequency = frequency * slowing(rope, frequency)
    frequencies[i], frequencies[half + i] = -frequency, frequency
  end
  return frequencies
end

---@class wick.models.Llama : wick.models.Decoder
---@overload fun(config: table, options?: wick.TensorOptions): wick.models.Llama
local Llama = Decoder:extend("Llama")

local CONFIG = "count vocab_size, count hidden_size, count intermediate_size, depth num_hidden_layers, "
  .. "count num_attention_heads, count num_key_value_heads=None, depth head_dim=None, float rms_norm_eps=1e-6, "
  .. "count max_position_embeddings=2048, size sliding_window=None, bool use_sliding_window=None, "
  .. "float rope_theta=10000, table rope_scaling=None, table rope_parameters=None, bool tie_word_embeddings=false, "
  .. "bool attention_bias=false, bool mlp_bias=false, {silu} hidden_act=silu, ints eos_token_id=None, "
  .. "{llama|mistral|qwen2|qwen3} model_type=llama"

---@param config table the fields of a config.json
---@param options? wick.TensorOptions device and dtype of the weights
function Llama:init(config, options)
  config, options = json.fields("Llama", CONFIG, config), options or {}
  config.num_key_value_heads = config.num_key_value_heads or config.num_attention_heads
  config.head_dim = config.head_dim or self.head_width(config.hidden_size, config.num_attention_heads)
  self.config, self.frequencies = config, frequencies_of(config)
  -- Within its sliding window a model attends to everything, so its context ends there.
  local window = (config.model_type == "mistral" or config.use_sliding_window) and config.sliding_window
  self.sizes = {
    layers = config.num_hidden_layers,
    heads = config.num_key_value_heads,
    head_width = config.head_dim,
    context = math.min(config.max_position_embeddings, window or math.huge),
  }
  self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size, options)
  self.layers = nn.ModuleList()
  for _ = 1, config.num_hidden_layers do
    self.layers:append(Block(config, options))
  end
  self.norm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps, options)
  self.RENAMES = { { "^model%.", "" }, { "inv_freq$", false } }
  if config.tie_word_embeddings then
    table.insert(self.RENAMES, { "^lm_head", false })
  else
    self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, false, options)
  end
end

function Llama:transform(ids, positions, attend)
  local x = self.embed_tokens(ids + 1)
  -- The frequencies are no buffer, so that they keep their precision in a model of halves.
  local angles = (positions - 1):view(-1, 1, 1)
    * wick.tensor(self.frequencies, { dtype = wick.float32, device = x.device })
  local cos, sin, half = angles:cos():to(x.dtype), angles:sin():to(x.dtype), #self.frequencies / 2
  local function rotate(heads)
    return wick.addcmul(heads * cos, heads:roll(half, 4), sin)
  end
  for layer, block in ipairs(self.layers) do
    x = wick.scope(block, x, layer, attend, rotate)
  end
  return self.norm(x)
end

function Llama:output_weight()
  return (self.lm_head or self.embed_tokens).weight
end

return Llama
