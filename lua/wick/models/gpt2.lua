---GPT-2 (Radford et al., 2019), without dropout. It takes and gives a tokenizer's ids, which start at 0.
local errors = require "wick.errors"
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

---`memory` has the keys and values of the tokens so far, {2, batch, heads, tokens, width / heads}, and ends with room
---for those of x.
function Attention:forward(x, memory)
  local qkv = self.c_attn(x):unflatten(3, { 3, self.heads, -1 }):permute(3, 1, 4, 2, 5)
  local query, kv, count = qkv[1], qkv:narrow(1, 2, 2), x:size(2)
  local past, mask = memory and memory:size(4) - count or 0, nil
  if memory then
    memory:narrow(4, past + 1, count):copy_(kv)
    kv = memory
  end
  if past > 0 and count > 1 then mask = x:new_ones({ count, past + count }, { dtype = wick.bool }):tril(past) end
  local mixed = F.scaled_dot_product_attention(query, kv[1], kv[2], mask, { is_causal = past == 0 })
  return self.c_proj(mixed:transpose(2, 3):flatten(3))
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

function Block:forward(x, memory)
  x = x + self.attn(self.ln_1(x), memory)
  return x + self.mlp(self.ln_2(x))
end

---@class wick.models.GPT2 : wick.nn.Module
---@overload fun(config?: table, options?: wick.TensorOptions): wick.models.GPT2
local GPT2 = nn.Module:extend("GPT2")

local SMALLEST =
  { vocab_size = 50257, n_positions = 1024, n_embd = 768, n_head = 12, n_layer = 12, layer_norm_epsilon = 1e-5 }

---@param config? table the fields of a config.json; those left out are the 124M model's
---@param options? wick.TensorOptions device and dtype of the weights
function GPT2:init(config, options)
  config, options = config or {}, options or {}
  self.config = { n_inner = config.n_inner, eos_token_id = config.eos_token_id }
  for key, default in pairs(SMALLEST) do
    self.config[key] = config[key] or default
  end
  config = self.config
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

---Also takes the published files, which may add a prefix, causal masks and a second name for the embedding.
---@param state table<string, wick.Tensor>
function GPT2:load_state_dict(state, ...)
  local own = {}
  for name, tensor in pairs(state) do
    local spare = name:find("%.attn%.bias$") or name:find("%.masked_bias$") or name == "lm_head.weight"
    if not spare then own[name:gsub("^transformer%.", "")] = tensor end
  end
  return nn.Module.load_state_dict(self, own, ...)
end

---Room for the keys and values of `capacity` tokens, so that each later call needs only the new ones.
---@param capacity integer
---@param batch? integer
---@return {length: integer, memory: wick.Tensor}
function GPT2:new_cache(capacity, batch)
  local config = self.config
  local shape = { config.n_layer, 2, batch or 1, config.n_head, capacity, config.n_embd / config.n_head }
  return { length = 0, memory = self.wte.weight:new_empty(shape) }
end

local function check_room(wanted, room, holder, hint)
  if wanted <= room then return end
  errors.raise("ValueError", ("%d tokens do not fit in %s of %d"):format(wanted, holder, room), hint)
end

---@param ids wick.Tensor shape {batch, tokens}
---@param cache? {length: integer, memory: wick.Tensor} the tokens before these, which it then holds too
---@return wick.Tensor features shape {batch, tokens, n_embd}
function GPT2:features(ids, cache)
  local past, count = cache and cache.length or 0, ids:size(2)
  check_room(past + count, self.config.n_positions, "the model's context", "drop the oldest tokens")
  if cache then check_room(past + count, cache.memory:size(5), "a cache", "ask new_cache for more") end
  local x = self.wte(ids + 1) + self.wpe.weight:narrow(1, past + 1, count)
  for i, block in ipairs(self.h) do
    x = wick.scope(block, x, cache and cache.memory[i]:narrow(4, 1, past + count))
  end
  if cache then cache.length = past + count end
  return self.ln_f(x)
end

---@param ids wick.Tensor shape {batch, tokens}
---@param cache? {length: integer, memory: wick.Tensor}
---@return wick.Tensor logits shape {batch, tokens, vocab_size}; id n is at position n + 1
function GPT2:forward(ids, cache)
  return F.linear(self:features(ids, cache), self.wte.weight)
end

local function next_id(model, ids, cache, temperature)
  local input = wick.tensor({ ids }, { dtype = wick.int64, device = model.wte.weight.device })
  local logits = F.linear(model:features(input, cache)[1][-1], model.wte.weight)
  local position = temperature > 0 and (logits / temperature):softmax(1):multinomial(1) or logits:argmax()
  return position:item() - 1
end

---Continues a prompt by `count` tokens, or up to the config's `eos_token_id`.
---@param prompt integer[]
---@param count integer
---@param options? {temperature?: number, on_token?: fun(id: integer)} with no temperature, the likeliest token is taken
---@return integer[] ids the new tokens
function GPT2:generate(prompt, count, options)
  options = options or {}
  if #prompt == 0 then errors.raise("ValueError", "The prompt is empty", "start it with the end-of-text id") end
  check_room(#prompt + count - 1, self.config.n_positions, "the model's context", "ask for fewer tokens")
  local cache, ids = self:new_cache(#prompt + count - 1), {}
  for i = 1, count do
    ids[i] =
      wick.no_grad(wick.scope, next_id, self, i == 1 and prompt or { ids[i - 1] }, cache, options.temperature or 0)
    if options.on_token then options.on_token(ids[i]) end
    if ids[i] == self.config.eos_token_id then break end
  end
  return ids
end

return GPT2
