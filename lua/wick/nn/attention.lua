---Multi-head attention with its projections, for nn.MultiheadAttention and F.multi_head_attention_forward.

local F = require "wick.nn.functional"
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"

local attention = {}

---@class wick.nn.AttentionLayer the weights and settings, named as in nn.MultiheadAttention
---@field embed_dim integer
---@field num_heads integer
---@field dropout number
---@field training boolean
---@field batch_first? boolean
---@field add_zero_attn boolean
---@field in_proj_weight? wick.Tensor
---@field in_proj_bias? wick.Tensor
---@field q_proj_weight? wick.Tensor
---@field k_proj_weight? wick.Tensor
---@field v_proj_weight? wick.Tensor
---@field bias_k? wick.Tensor
---@field bias_v? wick.Tensor
---@field out_proj {weight: wick.Tensor, bias?: wick.Tensor}

local function check_shape(call, name, tensor, ...)
  local shape, wanted = signature.show(tensor.shape), {}
  for i, allowed in ipairs({ ... }) do
    wanted[i] = signature.show(allowed)
    if wanted[i] == shape then return end
  end
  call.formal:blame(name, "ShapeError", ("Expected shape %s but got %s"):format(table.concat(wanted, " or "), shape))
end

local function check_nested(layer, call)
  if not layer.batch_first then
    local hint = "use nn.MultiheadAttention with {batch_first = true}"
    call.formal:blame("query", "ValueError", "Expected a layer that takes the batch first, as nested tensors do,", hint)
  end
  for _, name in ipairs({ "attn_mask", "key_padding_mask" }) do
    if call[name] then
      local hint = "nested tensors have no padding to hide, and {is_causal = true} hides what follows each position"
      call.formal:blame(name, "NotImplementedError", "Cannot mask nested tensors", hint)
    end
  end
  if layer.bias_k or layer.add_zero_attn then
    local message = "Cannot use add_bias_kv or add_zero_attn with nested tensors"
    call.formal:blame("key", "NotImplementedError", message, "pad them with to_padded_tensor")
  end
end

local function check_inputs(layer, call)
  local query, key, value = call.query, call.key, call.value
  if query.ndim ~= 2 and query.ndim ~= 3 or query:size(-1) ~= layer.embed_dim then
    local message = "Expected 2 or 3 dimensions, the last of size %d, but got shape %s"
    call.formal:blame("query", "ShapeError", message:format(layer.embed_dim, signature.show(query.shape)))
  end
  if query == key and key == value then return end
  local shape, length_dim = query.shape, query.ndim == 3 and layer.batch_first and 2 or 1
  shape[length_dim], shape[#shape] = key.shape[length_dim] or 1, key.shape[key.ndim] or 1
  check_shape(call, "key", key, shape)
  shape[#shape] = value.shape[value.ndim] or 1
  check_shape(call, "value", value, shape)
end

---A projected input as [batch, heads, length, features].
local function split_heads(layer, x)
  x = x:unflatten(-1, { layer.num_heads, layer.embed_dim / layer.num_heads })
  if x.ndim == 3 then return x:transpose(1, 2):unsqueeze(1) end
  return layer.batch_first and x:transpose(2, 3) or x:permute(2, 3, 1, 4)
end

local function join_heads(layer, x, batched)
  if not batched then return x:squeeze(1):transpose(1, 2):flatten(-2) end
  return (layer.batch_first and x:transpose(2, 3) or x:permute(3, 1, 2, 4)):flatten(-2)
end

local function project(layer, query, key, value)
  local weight, bias = layer.in_proj_weight, layer.in_proj_bias
  -- One product serves all three, unless its gradient would have to be put together from theirs.
  if weight and query == key and key == value and not (weight.requires_grad and wick.is_grad_enabled()) then
    local all = F.linear(query, weight, bias):chunk(3, -1)
    return all[1], all[2], all[3]
  end
  local weights = weight and weight:chunk(3) or { layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight }
  local biases = bias and bias:chunk(3) or {}
  return F.linear(query, weights[1], biases[1]),
    F.linear(key, weights[2], biases[2]),
    F.linear(value, weights[3], biases[3])
end

---A mask to add to the scores. In a bool mask, true hides.
local function additive(call, name, mask, like)
  if mask.dtype == wick.bool then return like:new_zeros(mask.shape):masked_fill_(mask, -math.huge) end
  if not mask:is_floating_point() then
    call.formal:blame(name, "TypeError", "Expected a bool or floating mask but got " .. tostring(mask.dtype))
  end
  return mask:to(like.dtype)
end

---@return wick.Tensor? mask that broadcasts to [batch, heads, length, keys]
local function merge_masks(call, q, keys, needs_causal_mask)
  local batch, heads, length = q:size(1), q:size(2), q:size(3)
  local mask, padding = call.attn_mask, call.key_padding_mask
  if mask then
    check_shape(call, "attn_mask", mask, { length, keys }, { batch * heads, length, keys })
    mask = additive(call, "attn_mask", mask, q)
    if mask.ndim == 3 then mask = mask:unflatten(1, { batch, heads }) end
  elseif needs_causal_mask then
    mask = q:new_full({ length, keys }, -math.huge):triu(1)
  end
  if not padding then return mask end
  check_shape(call, "key_padding_mask", padding, call.query.ndim == 3 and { batch, keys } or { keys })
  padding = additive(call, "key_padding_mask", padding, q):reshape(batch, 1, 1, keys)
  return mask and mask + padding or padding
end

---Adds a key and a value that every query sees.
local function append_key(k, v, mask, key, value)
  local shape = { k:size(1), k:size(2), 1, k:size(4) }
  return wick.cat({ k, key:expand(shape) }, 3), wick.cat({ v, value:expand(shape) }, 3), mask and F.pad(mask, { 0, 1 })
end

local function static_heads(call, name, q)
  check_shape(call, name, call[name], { q:size(1) * q:size(2), call[name].shape[2] or 1, q:size(4) })
  return call[name]:unflatten(1, { q:size(1), q:size(2) })
end

---@param layer wick.nn.AttentionLayer
---@param call table forward's arguments by name, and their signature as `formal`
---@return wick.Tensor output
---@return wick.Tensor? weights
function attention.attend(layer, call)
  local is_nested = call.query.is_nested or call.key.is_nested
  if is_nested then check_nested(layer, call) end
  check_inputs(layer, call)
  local q, k, v = project(layer, call.query, call.key, call.value)
  q = split_heads(layer, q)
  k = call.static_k and static_heads(call, "static_k", q) or split_heads(layer, k)
  v = call.static_v and static_heads(call, "static_v", q) or split_heads(layer, v)

  local is_plain = not (call.need_weights or call.key_padding_mask or layer.bias_k or layer.add_zero_attn)
  local is_causal = call.is_causal and is_plain
  local mask = not (is_causal or is_nested) and merge_masks(call, q, k:size(3), call.is_causal) or nil
  if layer.bias_k then
    local shape = { layer.num_heads, 1, -1 }
    k, v, mask = append_key(k, v, mask, layer.bias_k:reshape(shape), layer.bias_v:reshape(shape))
  end
  if layer.add_zero_attn then
    k, v, mask = append_key(k, v, mask, k:new_zeros({ 1 }), v:new_zeros({ 1 }))
  end

  local dropout, batched = layer.training and layer.dropout or 0, call.query.ndim == 3
  local mixed, weights
  if call.need_weights then
    local scores = (q * q:size(4) ^ -0.5):matmul(k.mT)
    if is_nested and call.is_causal then mask = wick.full_like(scores, -math.huge):triu(1) end
    weights = F.dropout((mask and scores + mask or scores):softmax(-1), dropout)
    mixed = weights:matmul(v)
    if call.average_attn_weights then weights = weights:mean(2) end
    if not batched then weights = weights:squeeze(1) end
  else
    mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
  end
  return F.linear(join_heads(layer, mixed, batched), layer.out_proj.weight, layer.out_proj.bias), weights
end

local FUNCTIONAL = signature.new(
  "multi_head_attention_forward",
  "Tensor query, Tensor key, Tensor value, count embed_dim_to_check, count num_heads, Tensor in_proj_weight=None, "
    .. "Tensor in_proj_bias=None, Tensor bias_k=None, Tensor bias_v=None, bool add_zero_attn=false, "
    .. "probability dropout_p, Tensor out_proj_weight, Tensor out_proj_bias=None, bool training=true, "
    .. "Tensor key_padding_mask=None, bool need_weights=true, Tensor attn_mask=None, "
    .. "bool use_separate_proj_weight=false, Tensor q_proj_weight=None, Tensor k_proj_weight=None, "
    .. "Tensor v_proj_weight=None, Tensor static_k=None, Tensor static_v=None, bool average_attn_weights=true, "
    .. "bool is_causal=false"
)

---@param formal wick.Signature
---@param embed_dim integer
---@param num_heads integer
function attention.check_heads(formal, embed_dim, num_heads)
  if embed_dim % num_heads == 0 then return end
  formal:blame("num_heads", "ValueError", ("Expected a divisor of the width, which is %d,"):format(embed_dim))
end

---@param ... any the arguments of F.multi_head_attention_forward
---@return wick.Tensor output
---@return wick.Tensor? weights
function attention.functional(...)
  local call = FUNCTIONAL:bind(...)
  local separate = call.use_separate_proj_weight
  for _, name in ipairs(separate and { "q_proj_weight", "k_proj_weight", "v_proj_weight" } or { "in_proj_weight" }) do
    FUNCTIONAL:check_as(name, "Tensor", call[name])
  end
  if (call.bias_k == nil) ~= (call.bias_v == nil) then
    errors.raise("ValueError", "Expected both bias_k and bias_v, or neither, in call to " .. FUNCTIONAL.call)
  end
  attention.check_heads(FUNCTIONAL, call.embed_dim_to_check, call.num_heads)
  call.formal, call.embed_dim, call.dropout = FUNCTIONAL, call.embed_dim_to_check, call.dropout_p
  call.in_proj_weight = not separate and call.in_proj_weight or nil
  if not separate then
    check_shape(call, "in_proj_weight", call.in_proj_weight, { 3 * call.embed_dim, call.embed_dim })
  end
  if call.in_proj_bias then check_shape(call, "in_proj_bias", call.in_proj_bias, { 3 * call.embed_dim }) end
  call.out_proj = { weight = call.out_proj_weight, bias = call.out_proj_bias }
  return attention.attend(call, call)
end

return attention
