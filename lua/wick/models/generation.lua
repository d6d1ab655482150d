---The loop that continues a prompt, for any wick.models.Decoder.
local Decoder = require "wick.models.decoder"
local Tokenizer = require "wick.tokenizer"
local errors = require "wick.errors"
local signature = require "wick.signature"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

local generation = {}

---@class wick.models.GenerateOptions
---@field max_new_tokens? integer by default 256, or as many as fit
---@field temperature? number 0 takes the likeliest token, which is the default unless top_k or top_p is given
---@field top_k? integer draws from this many of the likeliest
---@field top_p? number draws from the fewest whose probabilities reach this
---@field stop? (string|integer)[]|string texts and ids that end it, besides the model's own
---@field generator? wick.Generator
---@field cache? wick.models.Cache kept between calls, it spares the work on a start that their prompts share
---@field compile? boolean whether steps go through wick.compile; by default, if there may be 16 or more

local OPTIONS = "float temperature=None, count top_k=None, probability top_p=None, any stop=None, any generator=None, "
  .. "table cache=None, bool compile=None"

local DEFAULT_COUNT = 256
---A long prompt is read this many tokens at a time, which bounds the memory for it.
local PROMPT_STRIDE = 512
---Tracing costs about as much as one step.
local STEPS_WORTH_A_PLAN = 16
---A model that keeps changing is better off with no plan.
local MOST_MISSES = 3

local function draw(logits, call)
  local scores, order = (logits - logits:max()):double() / call.temperature, nil
  if call.top_k or call.top_p then
    scores, order = scores:topk(math.min(call.top_k or #scores, #scores))
  end
  local chances = scores:softmax(1)
  if call.top_p and #chances > 1 then
    chances:narrow(1, 2, #chances - 1):masked_fill_(chances:cumsum(1):narrow(1, 1, #chances - 1):ge(call.top_p), 0)
  end
  local drawn = chances:multinomial(1, { generator = call.generator })
  return order and order:index_select(1, drawn) or drawn
end

local function choose(logits, call)
  return (call.temperature > 0 and draw(logits:float(), call) or logits:argmax()):item() - 1
end

local function ids_tensor(ids, cache)
  return wick.tensor(ids, { dtype = wick.int64, device = cache.memory.device })
end

local function logits_after(model, ids, cache)
  local features
  for _, part in ipairs(ids:split(PROMPT_STRIDE, 2)) do
    features = wick.scope(model.features, model, part, cache)
  end
  return wick.nn.functional.linear(features[1][-1], model:output_weight())
end

---Puts in the cache what it lacks of the ids, and gives the logits that follow them.
---@param step? wick.Compiled the model's, for when only the last id is new
local function read(model, ids, cache, step)
  local shared, most, unread = 0, math.min(cache.length, #ids - 1), {}
  while shared < most and cache.ids[shared + 1] == ids[shared + 1] do
    shared = shared + 1
  end
  for i = shared + 1, #ids do
    unread[i - shared] = ids[i]
  end
  cache.length = shared
  local input = ids_tensor({ unread }, cache)
  local logits = step and #unread == 1 and step(model, input, ids_tensor({ #ids }, cache), cache.memory)[1][1]
    or logits_after(model, input, cache)
  for i = shared + 1, #ids do
    cache.ids[i] = ids[i]
  end
  cache.length = #ids
  return logits
end

---A plan would not call them.
local function has_hooks(model)
  for _, module in ipairs(model:modules()) do
    if tree.state(module).hooks then return true end
  end
  return false
end

local function as_list(value)
  return type(value) == "table" and value or { value }
end

---@return table<integer, boolean> ids
---@return string[] texts
local function stops_of(formal, model, call)
  local ids, texts = {}, {}
  for _, list in ipairs({ as_list(model.config.eos_token_id), as_list(call.stop) }) do
    for _, stop in ipairs(list) do
      if type(stop) == "string" and stop ~= "" and call.tokenizer then
        texts[#texts + 1] = stop
      else
        ids[formal:check_as("stop", "size", stop)] = true
      end
    end
  end
  return ids, texts
end

---An iterator over new ids, and whether each is one that stops it. It appends them to `ids`.
local function continue(formal, model, ids, call, stops)
  if #ids == 0 then errors.raise("ValueError", "The prompt is empty", "start it with the end-of-text token") end
  call.temperature = call.temperature or (call.top_k or call.top_p) and 1 or 0
  if not (call.temperature >= 0 and call.temperature < math.huge) then
    formal:blame("temperature", "ValueError", "Expected 0 or more but got " .. signature.show(call.temperature))
  end
  if call.cache and not (wick.is_tensor(call.cache.memory) and call.cache.ids) then
    formal:blame("cache", "TypeError", "Expected a cache but got a plain table", "make one with model:new_cache")
  end
  local room = math.min(model.sizes.context, call.cache and call.cache.memory:size(5) or math.huge)
  local left = call.max_new_tokens or math.max(1, math.min(DEFAULT_COUNT, room - #ids + 1))
  model:check_room(#ids + left - 1, call.cache, "shorten the prompt, or ask for fewer tokens")
  local cache = call.cache or wick.keep(model:new_cache(#ids + left - 1))
  if call.compile == nil then call.compile = left >= STEPS_WORTH_A_PLAN and not has_hooks(model) end
  local misses = 0
  local function on_retrace()
    misses = misses + 1
  end
  local step = call.compile and wick.compile(model.step, { on_retrace = on_retrace }) or nil
  local function next_id()
    return choose(read(model, ids, cache, misses < MOST_MISSES and step or nil), call)
  end
  return function()
    if left == 0 then return nil end
    local id = wick.no_grad(wick.scope, next_id)
    ids[#ids + 1], left = id, stops[id] and 0 or left - 1
    if left == 0 and not call.cache then cache.memory:free() end
    return id, stops[id] or false
  end
end

local IDS = signature.new("generate", "ints prompt, size max_new_tokens, *, callable on_token=None, " .. OPTIONS)

---See Decoder:generate.
function generation.ids(model, ...)
  local call, new = IDS:bind(...), {}
  for id in continue(IDS, model, call.prompt, call, (stops_of(IDS, model, call))) do
    new[#new + 1] = id
    if call.on_token then call.on_token(id) end
  end
  return new
end

---How much of the text can be shown, being neither a stop nor perhaps the start of one; and whether a stop follows.
local function showable(text, stops)
  local whole, partial = nil, #text
  for _, stop in ipairs(stops) do
    local first = text:find(stop, 1, true)
    if first then whole = math.min(whole or first, first - 1) end
    for length = 1, math.min(#stop - 1, #text) do
      if text:sub(-length) == stop:sub(1, length) then partial = math.min(partial, #text - length) end
    end
  end
  return whole or partial, whole ~= nil
end

local function prompt_ids(formal, call)
  if not call.model:is_a(Decoder) then
    formal:blame("model", "TypeError", "Expected a language model but got a " .. call.model.class_name)
  elseif getmetatable(call.tokenizer) ~= Tokenizer then
    formal:blame("tokenizer", "TypeError", "Expected a tokenizer but got " .. signature.show(call.tokenizer))
  end
  if type(call.prompt) == "table" then
    return call.tokenizer:apply_chat_template(call.prompt, { add_generation_prompt = true })
  end
  return call.tokenizer:encode(formal:check_as("prompt", "string", call.prompt))
end

local function stream(formal, ...)
  local call = formal:bind(...)
  local ids = prompt_ids(formal, call)
  local stop_ids, stop_texts = stops_of(formal, call.model, call)
  if call.tokenizer.eos_token_id then stop_ids[call.tokenizer.eos_token_id] = true end
  local decode =
    call.tokenizer:decode_stream(type(call.prompt) == "string" and ids or nil, { skip_special_tokens = true })
  local next_id, held, is_over = continue(formal, call.model, ids, call, stop_ids), "", false
  return function()
    while not is_over do
      local id, is_stop = next_id()
      local is_last = not id or is_stop
      local text = held .. (is_last and decode() or decode(id))
      local length, meets_stop = showable(text, stop_texts)
      if is_last and not meets_stop then length = #text end
      held, is_over = text:sub(length + 1), is_last or meets_stop
      if length > 0 then return text:sub(1, length) end
    end
  end
end

local TEXT = "Module model, table tokenizer, any prompt, *, size max_new_tokens=None, " .. OPTIONS
local STREAM, GENERATE = signature.new("stream", TEXT), signature.new("generate", TEXT)

---An iterator over the text that continues a prompt, in pieces of whole characters. Each call does only its own work.
---@param model wick.models.Decoder
---@param tokenizer wick.Tokenizer
---@param prompt string|{role: string, content: string}[] text, or the turns of a chat
---@param options? wick.models.GenerateOptions
---@return fun(): string?
function generation.stream(model, tokenizer, prompt, options)
  return stream(STREAM, model, tokenizer, prompt, options)
end

---The text that continues a prompt, without the prompt.
---@param model wick.models.Decoder
---@param tokenizer wick.Tokenizer
---@param prompt string|{role: string, content: string}[] text, or the turns of a chat
---@param options? wick.models.GenerateOptions
---@return string
function generation.generate(model, tokenizer, prompt, options)
  local pieces = {}
  for piece in stream(GENERATE, model, tokenizer, prompt, options) do
    pieces[#pieces + 1] = piece
  end
  return table.concat(pieces)
end

return generation
