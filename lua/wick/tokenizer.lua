---wick.Tokenizer: text to ids and back, as a tokenizer.json describes. Its ids start at 0.
local Added = require "wick.tokenizer.added"
local components = require "wick.tokenizer.components"
local core = require "wick.core"
local errors = require "wick.errors"
local json = require "wick.json"
local signature = require "wick.signature"
local wick = require "wick"

---@class wick.Tokenizer
---@field bos_token_id? integer
---@field eos_token_id? integer
---@field pad_token_id? integer
---@field model_max_length? number
---@field chat_template? string Jinja
---@field special_tokens table<string, string> by role, such as "eos_token"
---@field package normalize fun(text: string): string
---@field package encoding table
---@field package layouts table
---@field package join fun(tokens: string[]): string
---@field package added table<string|integer, wick.AddedToken> by content and by id
---@field package raw wick.AddedTokens those that are found before normalizing
---@field package normalized wick.AddedTokens
---@overload fun(texts: string|string[], options?: wick.BatchOptions): wick.Batch
local Tokenizer = {}
Tokenizer.__index = Tokenizer

local MAX_TEXT_BYTES = 2 ^ 28

local function check_text(text)
  if #text > MAX_TEXT_BYTES then errors.raise("ValueError", "The text is over 256 MB", "encode it in parts") end
  if core.is_utf8(text) then return text end
  errors.raise("ValueError", "The text is not UTF-8", "convert it, and do not cut a string inside a character")
end

local ADDED_TOKEN = "size id, string content, bool special=false, bool single_word=false, bool lstrip=false, "
  .. "bool rstrip=false, bool normalized=false"

local function build(spec)
  local given = json.fields("a tokenizer", "table model, table added_tokens=None", spec)
  local self = setmetatable({
    normalize = components.normalizer(spec.normalizer),
    encoding = components.encoding(spec.pre_tokenizer, given.model),
    layouts = components.layouts(spec.post_processor),
    join = components.decoder(spec.decoder),
    added = {},
    special_tokens = {},
  }, Tokenizer --[[@as table]])
  local raw, normalized = {}, {}
  for _, item in ipairs(given.added_tokens or {}) do
    local token = json.fields("an added token", ADDED_TOKEN, item)
    self.added[token.content], self.added[token.id] = token, token
    token.text = token.normalized and self.normalize(token.content) or token.content
    local found_in = token.normalized and normalized or raw
    found_in[token.text] = token
  end
  self.raw, self.normalized = Added.new(raw), Added.new(normalized)
  return self
end

local ROLES = { "bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token", "mask_token" }

local function special_tokens_in(config, special)
  for _, role in ipairs(ROLES) do
    local token = type(config[role]) == "table" and config[role].content or config[role]
    special[role] = json.fields("a tokenizer", "string " .. role .. "=None", { [role] = token })[role] or special[role]
  end
  return special
end

local function configure(self, config, special)
  self.special_tokens = special
  for role, token in pairs(special) do
    self[role .. "_id"] = self:token_to_id(token)
  end
  local template = config.chat_template
  for _, named in ipairs(type(template) == "table" and template or {}) do
    if json.fields("a chat template", "string name", named).name == "default" then template = named.template end
  end
  config = { chat_template = template, model_max_length = config.model_max_length }
  config = json.fields("a tokenizer", "string chat_template=None, float model_max_length=None", config)
  self.chat_template, self.model_max_length = config.chat_template, config.model_max_length
end

local FROM_FILE = signature.new("from_file", "string path")

---@param path string a tokenizer.json
---@return wick.Tokenizer
function Tokenizer.from_file(path)
  path = FROM_FILE:unpack(path)
  return json.blaming(path, build, json.read(path))
end

---As Python reads one, and without a byte order mark.
local function read_text_file(path)
  return (core.read_file(path):gsub("^\239\187\191", ""):gsub("\r\n?", "\n"))
end

local function from_word_list(path, source, config, special)
  local text, added = read_text_file(path), json.read(source:find("added_tokens.json"))
  return build(require("wick.tokenizer.word_list")(check_text(text), config, special, added))
end

---@param source wick.hub.Source
---@param hint? string for when it has no tokenizer
---@return wick.Tokenizer
function Tokenizer.from_source(source, hint)
  local words = not source:find("tokenizer.json") and source:find("vocab.txt")
  local path, config_path = words or source:need("tokenizer.json", hint), source:find("tokenizer_config.json")
  local config = json.read(config_path)
  local special = json.blaming(config_path, special_tokens_in, config, {})
  -- Files from before that field name their special tokens apart.
  local map_path = not config.added_tokens_decoder and source:find("special_tokens_map.json")
  if map_path then json.blaming(map_path, special_tokens_in, json.read(map_path), special) end
  local self = words and json.blaming(path, from_word_list, path, source, config, special) or Tokenizer.from_file(path)
  json.blaming(config_path, configure, self, config, special)
  local template = source:find("chat_template.jinja")
  if template then self.chat_template = read_text_file(template) end
  return self
end

---As `from_file`, with the special tokens and the chat template that a model's other files give.
---@param name string a folder, or a name on the Hugging Face Hub
---@param options? wick.hub.Options
---@return wick.Tokenizer
function Tokenizer.from_pretrained(name, options)
  local hub = require "wick.hub"
  return Tokenizer.from_source(hub.open(signature.new("from_pretrained", hub.PARAMETERS):bind(name, options)))
end

---@type fun(self: wick.Tokenizer, token: string): integer?
Tokenizer.token_to_id = signature.method("token_to_id", "string token", function(self, token)
  return self.added[token] and self.added[token].id or core.token_id(self.encoding.vocabulary, token)
end)

---@type fun(self: wick.Tokenizer, id: integer): string?
Tokenizer.id_to_token = signature.method("id_to_token", "int id", function(self, id)
  return self.added[id] and self.added[id].content or core.token_text(self.encoding.vocabulary, id)
end)

local function text_ids(self, text, call)
  local ids, encoding, skips_special = {}, self.encoding, call.split_special_tokens
  self.raw:split(check_text(text), skips_special, ids, function(stretch, starts_text)
    self.normalized:split(self.normalize(stretch), skips_special, ids, function(plain, starts_stretch)
      if call.is_guarded then plain = plain:gsub(Added.GUARD, "") end
      core.encode_text(
        encoding,
        encoding.rewrite and encoding.rewrite(plain, starts_text and starts_stretch) or plain,
        ids
      )
    end)
  end)
  return ids
end

---How many ids of each text fit, when the longer gives way first.
local function fitting(first, second, room)
  if first + second <= room then return first, second end
  local shorter = math.min(first, second, math.floor(room / 2))
  if first > second then return room - shorter, shorter end
  return shorter, room - shorter
end

---@return integer[] ids
---@return integer[]? type_ids
local function encode(self, text, pair, call, wants_types)
  local parts = { text_ids(self, text, call), pair and text_ids(self, pair, call) or {} }
  local layout, room = self.layouts[pair and "pair" or "single"], call.max_length or math.huge
  for _, item in ipairs(call.add_special_tokens and layout or {}) do
    room = room - (item.ids and #item.ids or 0)
  end
  if room < 0 then errors.raise("ValueError", "max_length leaves no room for the special tokens") end
  local counts = { fitting(#parts[1], #parts[2], room) }
  if #layout == 1 and layout[1].text == 1 and counts[1] == #parts[1] and not wants_types then return parts[1] end
  local ids, type_ids, length = {}, wants_types and {} or nil, 0
  for _, item in ipairs(layout) do
    local source = item.ids or parts[item.text]
    for i = 1, counts[item.text] or call.add_special_tokens and #source or 0 do
      length = length + 1
      ids[length] = source[i]
      if type_ids then type_ids[length] = item.type_id end
    end
  end
  return ids, type_ids
end

---@class wick.EncodeOptions
---@field add_special_tokens? boolean whether to add those such as [CLS]; true by default
---@field split_special_tokens? boolean whether a special token's name in the text is only text
---@field max_length? integer ids past this many are dropped

local OPTIONS = "*, bool add_special_tokens=true, bool split_special_tokens=false, size max_length=None"
local ENCODE = signature.new("encode", "string text, string text_pair=None, " .. OPTIONS)

---@param text string
---@param ... string|wick.EncodeOptions a second text, options, or both
---@return integer[] ids
function Tokenizer:encode(text, ...)
  local call = ENCODE:bind(text, ...)
  return (encode(self, call.text, call.text_pair, call))
end

---@class wick.BatchOptions : wick.EncodeOptions
---@field text_pair? string|string[] a second text for each
---@field truncation? boolean whether max_length defaults to the model's
---@field device? wick.DeviceLike

---@class wick.Batch
---@field input_ids wick.Tensor shape {texts, tokens}, padded at the end
---@field attention_mask wick.Tensor 1 for a token and 0 for padding
---@field token_type_ids wick.Tensor

local BATCH =
  signature.new("tokenizer", "any text, any text_pair=None, " .. OPTIONS .. ", bool truncation=false, any device=None")

local function texts_in(call, name)
  local texts = type(call[name]) == "table" and call[name] or { call[name] }
  for i = 1, math.max(#texts, 1) do
    BATCH:check_as(name, "string", texts[i])
  end
  return texts
end

function Tokenizer:__call(...)
  local call = BATCH:bind(...)
  local texts, seconds = texts_in(call, "text"), call.text_pair and texts_in(call, "text_pair")
  if seconds and #seconds ~= #texts then
    BATCH:blame("text_pair", "ValueError", ("Expected %d texts but got %d"):format(#texts, #seconds))
  end
  call.max_length = call.max_length or call.truncation and self.model_max_length or nil
  local ids, types, mask, longest = {}, {}, {}, 0
  for i, text in ipairs(texts) do
    ids[i], types[i] = encode(self, text, seconds and seconds[i], call, true)
    mask[i], longest = {}, math.max(longest, #ids[i])
  end
  for i, row in ipairs(ids) do
    for j = 1, longest do
      mask[i][j], row[j], types[i][j] = row[j] and 1 or 0, row[j] or self.pad_token_id or 0, types[i][j] or 0
    end
  end
  local options = { dtype = wick.int64, device = call.device }
  return {
    input_ids = wick.tensor(ids, options),
    attention_mask = wick.tensor(mask, options),
    token_type_ids = wick.tensor(types, options),
  }
end

local function shown_token(self, id, skips_special)
  local added = self.added[id]
  if not added then return core.token_text(self.encoding.vocabulary, id) end
  return not (skips_special and added.special) and added.text or nil
end

local function decode(self, ids, skips_special)
  local tokens, count = {}, 0
  for _, id in ipairs(ids) do
    local token = shown_token(self, id, skips_special)
    if token then
      count = count + 1
      tokens[count] = token
    end
  end
  return self.join(tokens)
end

local DECODE = signature.new("decode", "ints ids, bool skip_special_tokens=false")

---An id with no token is left out, and bytes that make no character become U+FFFD.
---@param ids integer[]|wick.Tensor
---@param options? {skip_special_tokens?: boolean}
---@return string
function Tokenizer:decode(ids, options)
  return decode(self, DECODE:unpack(core.is_tensor(ids) and ids:tolist() or ids, options))
end

---Decodes ids one at a time. The function gives the text that each adds, which is "" while a character is incomplete.
---Called with no id, it gives what it was holding back.
---@param context? integer[] the ids that came before, as they decide whether a word starts with a space
---@param options? {skip_special_tokens?: boolean}
---@return fun(id?: integer): string
function Tokenizer:decode_stream(context, options)
  local window, skips_special = DECODE:unpack(context or {}, options or {})
  local known, shown, pause = #window, decode(self, window, skips_special), 0
  return function(id)
    id = id and DECODE:check_as("ids", "int", id)
    if id and not shown_token(self, id, skips_special) then return "" end
    window[#window + 1] = id
    pause = pause - 1
    if id and pause >= 0 then return "" end
    local text = decode(self, window, skips_special)
    if #text <= #shown or id and text:sub(-3) == components.REPLACEMENT then
      -- Looking ever more rarely keeps a long run of U+FFFD from taking quadratic time.
      pause = math.floor((#window - known) / 16)
      return ""
    end
    local fresh, recent = text:sub(#shown + 1), {}
    for i = known + 1, #window do
      recent[#recent + 1] = window[i]
    end
    -- A decoder that mends a run of bytes as a whole can change what was shown.
    if text:sub(1, #shown) ~= shown then fresh = decode(self, recent, skips_special) end
    window, known, shown, pause = recent, #recent, decode(self, recent, skips_special), 0
    return fresh
  end
end

local CHAT = signature.new(
  "apply_chat_template",
  "table messages, *, bool add_generation_prompt=false, bool tokenize=true, table variables=None"
)

---Lays out a conversation as the model was trained to read it. A special token's name in a message stays text.
---@param messages {role: string, content: string}[]
---@param options? {add_generation_prompt?: boolean, tokenize?: boolean, variables?: table}
---@return integer[]|string ids or the text, if `tokenize` is false
function Tokenizer:apply_chat_template(messages, options)
  local call = CHAT:bind(messages, options)
  if (self.chat_template or "") == "" then
    errors.raise(
      "ValueError",
      "This tokenizer has no chat template",
      "pass a string, or use an instruction-tuned model"
    )
  end
  local function guard(text)
    return call.tokenize and self.normalized:guard(self.raw:guard(text)) or text
  end
  local text = check_text(require("wick.tokenizer.chat")(self, call, guard))
  return call.tokenize and text_ids(self, text, { is_guarded = true }) or text
end

return Tokenizer
