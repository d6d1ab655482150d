---Multi-head attention, and the transformer's layers and stacks.

local F = require "wick.nn.functional"
local attention = require "wick.nn.attention"
local init = require "wick.nn.init"
local layer = require "wick.nn.layer"
local nn = require "wick.nn"
local signature = require "wick.signature"
local wick = require "wick"

local layers, define = layer.family()

local MultiheadAttention = define(
  "MultiheadAttention",
  "count embed_dim, count num_heads, probability dropout=0, bool bias=true, bool add_bias_kv=false, "
    .. "bool add_zero_attn=false, size kdim=None, size vdim=None, bool batch_first=false"
    .. layer.OPTIONS,
  { shows = "" }
)

function MultiheadAttention:build(settings)
  local width = self.embed_dim
  attention.check_heads(self.constructor, width, self.num_heads)
  self.kdim, self.vdim, self.head_dim = self.kdim or width, self.vdim or width, math.floor(width / self.num_heads)
  if self.kdim == width and self.vdim == width then
    self.in_proj_weight = layer.parameter({ 3 * width, width }, settings)
  else
    self.q_proj_weight = layer.parameter({ width, width }, settings)
    self.k_proj_weight = layer.parameter({ width, self.kdim }, settings)
    self.v_proj_weight = layer.parameter({ width, self.vdim }, settings)
  end
  self.in_proj_bias = settings.bias and layer.parameter({ 3 * width }, settings) or nil
  self.out_proj = nn.Linear(width, width, settings.bias, layer.options(settings))
  self.bias_k = self.add_bias_kv and layer.parameter({ 1, 1, width }, settings) or nil
  self.bias_v = self.add_bias_kv and layer.parameter({ 1, 1, width }, settings) or nil
end

function MultiheadAttention:reset_parameters()
  for _, name in ipairs({ "in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight" }) do
    if self[name] then init.xavier_uniform_(self[name]) end
  end
  if self.bias_k then
    init.xavier_normal_(self.bias_k)
    init.xavier_normal_(self.bias_v)
  end
  if self.in_proj_bias then init.zeros_(self.in_proj_bias) end
  if self.out_proj.bias then init.zeros_(self.out_proj.bias) end
end

local ATTEND = signature.new(
  "MultiheadAttention",
  "Tensor query, Tensor key, Tensor value, Tensor key_padding_mask=None, bool need_weights=true, "
    .. "Tensor attn_mask=None, bool average_attn_weights=true, bool is_causal=false"
)

function MultiheadAttention:forward(...)
  local call = ATTEND:bind(...)
  call.formal = ATTEND
  return attention.attend(self --[[@as wick.nn.AttentionLayer]], call)
end

local ACTIVATION = "any activation=relu, "
local BLOCK_OPTIONS = "float layer_norm_eps=1e-5, bool batch_first=false, bool norm_first=false, bool bias=true"
  .. layer.OPTIONS
local BLOCK = "count d_model, count nhead, size dim_feedforward=2048, probability dropout=0.1, "
  .. ACTIVATION
  .. BLOCK_OPTIONS

---An encoder's layer has one attention and a decoder's two. Each, and the feed-forward part, has a norm and a dropout.
local function build_block(self, settings, attention_names)
  local width, dropout, activation = self.d_model, settings.dropout, settings.activation
  local options = { bias = settings.bias, device = settings.device, dtype = settings.dtype }
  local attention_options =
    { bias = settings.bias, batch_first = self.batch_first, device = settings.device, dtype = settings.dtype }
  for _, name in ipairs(attention_names) do
    self[name] = MultiheadAttention(width, self.nhead, dropout, attention_options)
  end
  self.linear1 = nn.Linear(width, self.dim_feedforward, options)
  self.dropout = nn.Dropout(dropout)
  self.linear2 = nn.Linear(self.dim_feedforward, width, options)
  for i = 1, #attention_names + 1 do
    self["norm" .. i] = nn.LayerNorm(width, self.layer_norm_eps, options)
  end
  for i = 1, #attention_names + 1 do
    self["dropout" .. i] = nn.Dropout(dropout)
  end
  local is_name = type(activation) == "string"
  activation = self.constructor:check_as("activation", is_name and "{relu|gelu}" or "callable", activation)
  self.activation = is_name and F[activation] or activation
end

local function residual(self, x, norm, dropout, part, ...)
  if self.norm_first then return x + dropout(part(self, norm(x), ...)) end
  return norm(x + dropout(part(self, x, ...)))
end

local function attend_to_self(self, x, mask, padding, is_causal)
  return (self.self_attn(x, x, x, padding, false, mask, true, is_causal))
end

local function attend_to_memory(self, x, memory, mask, padding, is_causal)
  return (self.multihead_attn(x, memory, memory, padding, false, mask, true, is_causal))
end

local function feed_forward(self, x)
  return self.linear2(self.dropout(self.activation(self.linear1(x))))
end

local ENCODER_MASKS = "Tensor src_key_padding_mask=None, bool is_causal=false"
local DECODER_INPUTS = "Tensor tgt, Tensor memory, Tensor tgt_mask=None, Tensor memory_mask=None, "
  .. "Tensor tgt_key_padding_mask=None, Tensor memory_key_padding_mask=None, bool tgt_is_causal=false, "
  .. "bool memory_is_causal=false"

local EncoderLayer = define("TransformerEncoderLayer", BLOCK, {
  inputs = "Tensor src, Tensor src_mask=None, " .. ENCODER_MASKS,
  forward = function(self, x, mask, padding, is_causal)
    x = residual(self, x, self.norm1, self.dropout1, attend_to_self, mask, padding, is_causal)
    return residual(self, x, self.norm2, self.dropout2, feed_forward)
  end,
  shows = "",
})

function EncoderLayer:build(settings)
  build_block(self, settings, { "self_attn" })
end

local DecoderLayer = define("TransformerDecoderLayer", BLOCK, {
  inputs = DECODER_INPUTS,
  forward = function(self, x, memory, mask, memory_mask, padding, memory_padding, is_causal, memory_is_causal)
    x = residual(self, x, self.norm1, self.dropout1, attend_to_self, mask, padding, is_causal)
    x = residual(
      self,
      x,
      self.norm2,
      self.dropout2,
      attend_to_memory,
      memory,
      memory_mask,
      memory_padding,
      memory_is_causal
    )
    return residual(self, x, self.norm3, self.dropout3, feed_forward)
  end,
  shows = "",
})

function DecoderLayer:build(settings)
  build_block(self, settings, { "self_attn", "multihead_attn" })
end

local function build_stack(self, settings)
  self.layers = nn.ModuleList()
  for i = 1, self.num_layers do
    self.layers[i] = (settings.encoder_layer or settings.decoder_layer):clone()
  end
  self.norm = settings.norm
end

local function run_stack(self, x, ...)
  for _, block in ipairs(self.layers) do
    x = block(x, ...)
  end
  return self.norm and self.norm(x) or x
end

local Encoder = define(
  "TransformerEncoder",
  "Module encoder_layer, depth num_layers, Module norm=None, bool enable_nested_tensor=true, bool mask_check=true",
  { inputs = "Tensor src, Tensor mask=None, " .. ENCODER_MASKS, forward = run_stack, shows = "" }
)
local Decoder = define(
  "TransformerDecoder",
  "Module decoder_layer, depth num_layers, Module norm=None",
  { inputs = DECODER_INPUTS, forward = run_stack, shows = "" }
)
Encoder.build, Decoder.build = build_stack, build_stack

local Transformer = define(
  "Transformer",
  "count d_model=512, count nhead=8, depth num_encoder_layers=6, depth num_decoder_layers=6, "
    .. "size dim_feedforward=2048, probability dropout=0.1, "
    .. ACTIVATION
    .. "Module custom_encoder=None, Module custom_decoder=None, "
    .. BLOCK_OPTIONS,
  { shows = "" }
)

function Transformer:build(settings)
  local block_settings = {}
  for name in pairs(EncoderLayer.constructor:names()) do
    block_settings[name] = settings[name]
  end
  local function stack(Stack, Block, count)
    local options = { bias = settings.bias, device = settings.device, dtype = settings.dtype }
    return Stack(Block(block_settings), count, nn.LayerNorm(self.d_model, self.layer_norm_eps, options))
  end
  self.encoder = settings.custom_encoder or stack(Encoder, EncoderLayer, self.num_encoder_layers)
  self.decoder = settings.custom_decoder or stack(Decoder, DecoderLayer, self.num_decoder_layers)
end

function Transformer:reset_parameters()
  for _, parameter in ipairs(self:parameters()) do
    if parameter.ndim > 1 then init.xavier_uniform_(parameter) end
  end
end

local TRANSFORM = signature.new(
  "Transformer",
  "Tensor src, Tensor tgt, Tensor src_mask=None, Tensor tgt_mask=None, Tensor memory_mask=None, "
    .. "Tensor src_key_padding_mask=None, Tensor tgt_key_padding_mask=None, Tensor memory_key_padding_mask=None, "
    .. "bool src_is_causal=false, bool tgt_is_causal=false, bool memory_is_causal=false"
)

function Transformer:forward(...)
  local call = TRANSFORM:bind(...)
  return self.decoder(
    call.tgt,
    self.encoder(call.src, call.src_mask, call.src_key_padding_mask, call.src_is_causal),
    call.tgt_mask,
    call.memory_mask,
    call.tgt_key_padding_mask,
    call.memory_key_padding_mask,
    call.tgt_is_causal,
    call.memory_is_causal
  )
end

local SQUARE_MASK = signature.new("generate_square_subsequent_mask", "size sz" .. layer.OPTIONS)

---The mask that hides each position's successors. It may be called with a dot or a colon.
function Transformer.generate_square_subsequent_mask(first, ...)
  local settings = getmetatable(first) and SQUARE_MASK:bind(...) or SQUARE_MASK:bind(first, ...)
  return wick.full({ settings.sz, settings.sz }, -math.huge, layer.options(settings)):triu(1)
end

return layers
