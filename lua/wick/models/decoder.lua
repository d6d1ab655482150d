---What the language models share: causal attention over a cache, and generation.
---They take and give a tokenizer's ids, which start at 0, so the logit of id n is at position n + 1.
local Model = require "wick.models.model"
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"
local F = wick.nn.functional

---Mixes one layer's values. It takes {batch, tokens, heads, head width} and gives {batch, tokens, width}.
---@alias wick.models.Attend fun(layer: integer, query: wick.Tensor, key: wick.Tensor, value: wick.Tensor): wick.Tensor

---@class wick.models.Cache
---@field length integer how many tokens it holds; lower it to forget the last ones
---@field memory wick.Tensor keys and values, {layers, 2, batch, heads, capacity, head width}
---@field ids integer[] those of its first tokens, where generation put them there

---A subclass sets these fields.
---@class wick.models.Decoder : wick.models.Model
---@field sizes {layers: integer, heads: integer, head_width: integer, context: integer} of its keys and values
---@field transform fun(self, ids: wick.Tensor, positions: wick.Tensor, attend: wick.models.Attend): wick.Tensor
---@field output_weight fun(self): wick.Tensor shape {vocabulary, width}
local Decoder = Model:extend("Decoder")

---Room for the keys and values of `capacity` tokens, so that each later call needs only the new ones.
---@type fun(self: wick.models.Decoder, capacity: integer, batch?: integer): wick.models.Cache
Decoder.new_cache = signature.method("new_cache", "size capacity, count batch=1", function(self, capacity, batch)
  local sizes = self.sizes
  -- Zeros, as a masked key must still be a number.
  local memory = self:output_weight():new_zeros({ sizes.layers, 2, batch, sizes.heads, capacity, sizes.head_width })
  return { length = 0, memory = memory, ids = {} }
end)

---What is added to the scores, so that each token sees the keys up to its own.
local function causal_mask(memory, positions)
  local slots = wick.arange(1, memory:size(5) + 1, { device = memory.device })
  return memory:new_zeros({ #positions, #slots }):masked_fill_(slots:gt(positions:unsqueeze(2)), -math.huge)
end

---@return wick.models.Attend
local function attention(memory, positions, options)
  options.enable_gqa = true
  return function(layer, query, key, value)
    key, value = key:transpose(2, 3), value:transpose(2, 3)
    if memory then
      local both = memory[layer]
      key, value = both[1]:index_copy_(3, positions, key), both[2]:index_copy_(3, positions, value)
    end
    return F.scaled_dot_product_attention(query:transpose(2, 3), key, value, options):transpose(2, 3):flatten(3)
  end
end

---@param wanted integer
---@param cache? wick.models.Cache
---@param hint string
function Decoder:check_room(wanted, cache, hint)
  local room, holder = self.sizes.context, "the model's context"
  if cache and cache.memory:size(5) < room then
    room, holder, hint = cache.memory:size(5), "a cache", "ask new_cache for more"
  end
  if wanted > room then
    errors.raise("ValueError", ("%d tokens do not fit in %s of %d"):format(wanted, holder, room), hint)
  end
end

local FEATURES = signature.new("forward", "Tensor ids, table cache=None")

---@param ids wick.Tensor shape {batch, tokens}
---@param cache? wick.models.Cache the tokens before these, which it then holds too
---@return wick.Tensor features shape {batch, tokens, width}
function Decoder:features(ids, cache)
  if FEATURES:unpack(ids, cache).ndim ~= 2 then
    FEATURES:blame("ids", "ShapeError", "Expected {batch, tokens} but got " .. signature.show(ids.shape))
  end
  local past, count = cache and cache.length or 0, ids:size(2)
  self:check_room(past + count, cache, "drop the oldest tokens")
  while cache and #cache.ids > past do
    table.remove(cache.ids)
  end
  local positions = wick.arange(past + 1, past + count + 1, { device = ids.device })
  local memory = cache and cache.memory:narrow(5, 1, past + count)
  local mask = past > 0 and count > 1 and causal_mask(memory, positions) or nil
  local features =
    self:transform(ids, positions, attention(memory, positions, { attn_mask = mask, is_causal = past == 0 }))
  if cache then cache.length = past + count end
  return features
end

---@param ids wick.Tensor shape {batch, tokens}
---@param cache? wick.models.Cache
---@return wick.Tensor logits shape {batch, tokens, vocabulary}
function Decoder:forward(ids, cache)
  return F.linear(self:features(ids, cache), self:output_weight())
end

---As `forward`, with shapes that do not depend on the position, so that wick.compile needs one plan for all.
---@param ids wick.Tensor shape {batch, tokens}
---@param positions wick.Tensor shape {tokens}; where they go, from 1
---@param memory wick.Tensor a cache's, which must hold all the tokens before them
---@return wick.Tensor logits
function Decoder:step(ids, positions, memory)
  local attend = attention(memory, positions, { attn_mask = causal_mask(memory, positions) })
  return F.linear(self:transform(ids, positions, attend), self:output_weight())
end

---Continues a prompt by `count` tokens, or up to one that stops it.
---@param prompt integer[]
---@param count integer
---@param options? wick.models.GenerateOptions|{on_token?: fun(id: integer)}
---@return integer[] ids the new tokens
function Decoder:generate(prompt, count, options)
  return require("wick.models.generation").ids(self, prompt, count, options)
end

return Decoder
