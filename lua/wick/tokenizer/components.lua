---The stages of a tokenizer.json. Each sort is a table from a `type` to a function of that component's JSON.
local core = require "wick.core"
local errors = require "wick.errors"
local json = require "wick.json"
local regex = require "wick.tokenizer.regex"
local signature = require "wick.signature"

local components = {}

local MAX_STEPS, MAX_GROWTH, SPARE_BYTES = 256, 16, 256
local pattern, literal = regex.new, regex.literal

---The most bytes that the steps of one stage may make of so many. Unicode's normal forms give up to 11 for one.
local function room_for(bytes)
  return MAX_GROWTH * bytes + SPARE_BYTES
end

local function check_growth(text, room)
  if #text <= room then return text end
  local message = "The tokenizer's replacements take the text past the limit of %d times its size"
  errors.raise("ValueError", message:format(MAX_GROWTH))
end

---Each step passes over all of a text, so a long list would take time in proportion to both.
local function check_length(what, length)
  if length > MAX_STEPS then
    errors.raise("ValueError", ("The %s is past the limit of %d parts"):format(what, MAX_STEPS))
  end
end

---What the tokenizers package takes for the characters of a word.
components.WORD = regex.WORD .. [[\x{200C}\x{200D}]]

local function pattern_in(spec)
  local given = json.fields("a pattern", "string Regex=None, string String=None", spec.pattern)
  return given.Regex and regex.metered(given.Regex) or literal(json.fields("a pattern", "string String", given).String)
end

local function replacing(compiled, before, after)
  return function(text, room)
    return core.replace_matches(text, room, compiled, before, after)
  end
end

---Calls the builder for a component, or for each in a Sequence, with the component and `target`.
local function build(what, builders, list_key, spec, target)
  local count = 0
  local function add(part)
    count = count + 1
    check_length(what, count)
    local kind = json.fields(what, "string type", part).type
    if kind ~= "Sequence" then return json.choose(what, builders, kind)(part, target) end
    for _, inner in ipairs(json.fields(what, "table " .. list_key, part)[list_key]) do
      add(inner)
    end
  end
  if spec ~= nil then add(spec) end
  return target
end

---Each adds to a list some functions from a text, and the room for its result, to that result.
local normalizers = {}

for _, form in ipairs({ "NFC", "NFD", "NFKC", "NFKD", "Lowercase" }) do
  normalizers[form] = function(_, steps)
    core.text_in_form("", form) -- so that a missing library shows now
    steps[#steps + 1] = function(text)
      return core.text_in_form(text, form)
    end
  end
end

function normalizers.StripAccents(_, steps)
  steps[#steps + 1] = replacing(pattern([[\p{M}+]]), "")
end

function normalizers.Replace(spec, steps)
  steps[#steps + 1] = replacing(pattern_in(spec), json.fields("Replace", "string content", spec).content)
end

function normalizers.Prepend(spec, steps)
  local prefix = json.fields("Prepend", "string prepend", spec).prepend
  steps[#steps + 1] = function(text)
    return text == "" and text or prefix .. text
  end
end

function normalizers.Strip(spec, steps)
  spec = json.fields("Strip", "bool strip_left=true, bool strip_right=true", spec)
  if spec.strip_left then steps[#steps + 1] = replacing(pattern([[\A\s+]]), "") end
  if spec.strip_right then steps[#steps + 1] = replacing(pattern([[(?<!\s)\s++\z]]), "") end
end

local IDEOGRAPHS = [[[\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}]]
  .. [=[\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}]]=]

function normalizers.BertNormalizer(spec, steps)
  local FIELDS = "bool clean_text=true, bool handle_chinese_chars=true, bool strip_accents=None, bool lowercase=true"
  spec = json.fields("BertNormalizer", FIELDS, spec)
  if spec.clean_text then
    steps[#steps + 1] = replacing(pattern([=[(?![\t-\n\r -~])[\x{FFFD}\p{Cc}\p{Cf}\p{Co}]]=]), "")
    steps[#steps + 1] = replacing(pattern([[(?! )\s]]), " ")
  end
  if spec.handle_chinese_chars then steps[#steps + 1] = replacing(pattern(IDEOGRAPHS), " ", " ") end
  if spec.strip_accents or spec.strip_accents == nil and spec.lowercase then
    normalizers.NFD(nil, steps)
    steps[#steps + 1] = replacing(pattern([[\p{Mn}+]]), "")
  end
  if spec.lowercase then normalizers.Lowercase(nil, steps) end
end

---@return fun(text: string): string
function components.normalizer(spec)
  local steps = build("normalizer", normalizers, "normalizers", spec, {})
  return function(text)
    local room = room_for(#text)
    for _, step in ipairs(steps) do
      text = check_growth(step(text, room), room)
    end
    return text
  end
end

---Each adds to an encoding, as src/text/encode.h has it, whose `rewrite(text, is_first)` comes before any split.
local pre_tokenizers = {}

local function refuse_order(spec)
  errors.raise("NotImplementedError", ("wick cannot use the pre-tokenizer %s in that place"):format(spec.type))
end

local function add_split(spec, encoding, compiled, behavior, inverted)
  if encoding.spells_bytes or #encoding == 32 then refuse_order(spec) end
  encoding[#encoding + 1] = { pattern = compiled, behavior = behavior, inverted = inverted }
end

local function set_rewrite(spec, encoding, rewrite)
  if encoding.spells_bytes or encoding.rewrite or #encoding > 0 then refuse_order(spec) end
  encoding.rewrite = rewrite
end

local BEHAVIOR = "{Removed|Isolated|MergedWithPrevious|MergedWithNext|Contiguous} behavior=Isolated"
local PUNCTUATION = [[!-/:-@\[-`{-~\p{P}]]

function pre_tokenizers.Split(spec, encoding)
  local given = json.fields("Split", BEHAVIOR .. ", bool invert=false", spec)
  add_split(spec, encoding, pattern_in(spec), given.behavior, given.invert)
end

function pre_tokenizers.Digits(spec, encoding)
  local apart = json.fields("Digits", "bool individual_digits=false", spec).individual_digits
  add_split(spec, encoding, pattern([[\p{N}]]), apart and "Isolated" or "Contiguous")
end

function pre_tokenizers.Punctuation(spec, encoding)
  add_split(spec, encoding, pattern("[" .. PUNCTUATION .. "]"), json.fields("Punctuation", BEHAVIOR, spec).behavior)
end

function pre_tokenizers.WhitespaceSplit(spec, encoding)
  add_split(spec, encoding, pattern([[\s+]]), "Removed")
end

function pre_tokenizers.Whitespace(spec, encoding)
  add_split(spec, encoding, pattern(("[%s]+|[^%s\\s]+"):format(components.WORD, components.WORD)), "Removed", true)
end

function pre_tokenizers.BertPreTokenizer(spec, encoding)
  add_split(spec, encoding, pattern("[^\\s" .. PUNCTUATION .. "]+|\\S"), "Removed", true)
end

local GPT2_WORDS = [['s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+]]

function pre_tokenizers.ByteLevel(spec, encoding)
  local given = json.fields("ByteLevel", "bool add_prefix_space=true, bool use_regex=true", spec)
  if given.add_prefix_space then
    set_rewrite(spec, encoding, function(text)
      return text:sub(1, 1) == " " and text or " " .. text
    end)
  end
  if given.use_regex then add_split(spec, encoding, pattern(GPT2_WORDS), "Isolated") end
  encoding.spells_bytes = true
end

local function check_character(text)
  if text:find("^.[\128-\191]*$") then return end
  errors.raise("ValueError", ("Expected one character but got %s"):format(signature.show(text)))
end

local function read_metaspace(spec)
  local FIELDS = "string replacement, {always|first|never} prepend_scheme=always, bool split=true"
  local given = json.fields("Metaspace", FIELDS, spec)
  check_character(given.replacement)
  if spec.add_prefix_space == false then given.prepend_scheme = "never" end
  return given
end

function pre_tokenizers.Metaspace(spec, encoding)
  local given = read_metaspace(spec)
  local mark, scheme, mark_spaces = given.replacement, given.prepend_scheme, replacing(literal(" "), given.replacement)
  set_rewrite(spec, encoding, function(text, is_first)
    text = mark_spaces(text, math.huge)
    local prepends = (scheme == "always" or scheme == "first" and is_first) and text:sub(1, #mark) ~= mark
    return prepends and mark .. text or text
  end)
  if given.split then add_split(spec, encoding, literal(mark), "MergedWithNext") end
end

local models = {}

local function set_vocabulary(encoding, vocab, merges, unknown)
  encoding.vocabulary = core.new_vocabulary(vocab, merges)
  encoding.unknown = unknown and core.token_id(encoding.vocabulary, unknown)
  if unknown and not encoding.unknown then
    errors.raise("ValueError", ("The unk_token '%s' is not in the vocabulary"):format(unknown))
  end
end

function models.BPE(spec, encoding)
  for _, option in ipairs({ "dropout", "continuing_subword_prefix", "end_of_word_suffix" }) do
    local value = spec[option]
    if value and value ~= "" and value ~= 0 then errors.raise("NotImplementedError", "wick has no BPE " .. option) end
  end
  local FLAGS = "bool fuse_unk=false, bool byte_fallback=false, bool ignore_merges=false"
  spec = json.fields("BPE", "table vocab, table merges, string unk_token=None, " .. FLAGS, spec)
  set_vocabulary(encoding, spec.vocab, spec.merges, spec.unk_token)
  encoding.fuses_unknown, encoding.falls_back_on_bytes = spec.fuse_unk, spec.byte_fallback
  encoding.prefers_whole_words = spec.ignore_merges
end

function models.WordPiece(spec, encoding)
  local FIELDS = "string unk_token, string continuing_subword_prefix=##, depth max_input_chars_per_word=100"
  spec = json.fields("WordPiece", "table vocab, " .. FIELDS, spec)
  set_vocabulary(encoding, spec.vocab, {}, spec.unk_token)
  encoding.first_pieces = core.new_finder(spec.vocab, "")
  encoding.later_pieces = core.new_finder(spec.vocab, spec.continuing_subword_prefix)
  encoding.longest_word = spec.max_input_chars_per_word
end

---@return table encoding for core.encode_text
function components.encoding(pre_tokenizer, model)
  local encoding = build("pre-tokenizer", pre_tokenizers, "pretokenizers", pre_tokenizer, {})
  -- The oldest files do not say which model they hold.
  local kind = model.type or model.merges and "BPE" or model.max_input_chars_per_word and "WordPiece" or "Unigram"
  json.choose("tokenizer model", models, kind)(model, encoding)
  return encoding
end

---Each sets the `single` and `pair` layouts: lists of {ids = ..., type_id = ...} or {text = 1 or 2, type_id = ...}.
local post_processors = { ByteLevel = function() end }

local function ids_item(ids, type_id)
  return { ids = json.fields("a special token", "ints ids", { ids = ids }).ids, type_id = type_id }
end

local function cls_and_sep(spec)
  spec = json.fields(spec.type, "table cls, table sep", spec)
  return ids_item(spec.cls[2], 0), ids_item(spec.sep[2], 0)
end

local FIRST, SECOND = { text = 1, type_id = 0 }, { text = 2, type_id = 1 }

function post_processors.BertProcessing(spec, layouts)
  local cls, sep = cls_and_sep(spec)
  layouts.single, layouts.pair = { cls, FIRST, sep }, { cls, FIRST, sep, SECOND, ids_item(sep.ids, 1) }
end

function post_processors.RobertaProcessing(spec, layouts)
  local cls, sep = cls_and_sep(spec)
  layouts.single, layouts.pair = { cls, FIRST, sep }, { cls, FIRST, sep, sep, { text = 2, type_id = 0 }, sep }
end

local function template_item(item, special_tokens)
  item = json.fields("a template", "table Sequence=None, table SpecialToken=None", item)
  local piece = json.fields("a template", "string id, size type_id=0", item.Sequence or item.SpecialToken)
  if item.Sequence then return { text = piece.id == "A" and 1 or 2, type_id = piece.type_id } end
  return ids_item(json.fields(piece.id, "ints ids", special_tokens[piece.id]).ids, piece.type_id)
end

function post_processors.TemplateProcessing(spec, layouts)
  spec = json.fields(spec.type, "table single, table pair, table special_tokens", spec)
  for _, name in ipairs({ "single", "pair" }) do
    layouts[name] = {}
    check_length("template", #spec[name])
    for i, item in ipairs(spec[name]) do
      layouts[name][i] = template_item(item, spec.special_tokens)
    end
  end
end

function components.layouts(spec)
  return build("post-processor", post_processors, "processors", spec, { single = { FIRST }, pair = { FIRST, SECOND } })
end

---Each adds a function from an array of tokens, and the room for all of its result, to another array.
local decoders = {}

local function each_token(steps, change)
  steps[#steps + 1] = function(tokens, room)
    for i, token in ipairs(tokens) do
      tokens[i] = check_growth(change(token, room, i), room)
      room = room - #tokens[i]
    end
    return tokens
  end
end

local REPLACEMENT = "\239\191\189"
components.REPLACEMENT = REPLACEMENT

---Keeps the character that starts these bytes, or gives one U+FFFD for as much of one as there is.
local function mend_character(bytes)
  local lead, second = bytes:byte(1, 2)
  local length = lead >= 240 and 4 or lead >= 224 and 3 or 2
  if core.is_utf8(bytes:sub(1, length)) then return bytes:sub(1, length) .. REPLACEMENT:rep(#bytes - length) end
  local starts_well = second and #bytes < length and core.is_utf8(bytes .. ("\128"):rep(length - #bytes))
  return REPLACEMENT:rep(starts_well and 1 or #bytes)
end

function decoders.ByteLevel(_, steps)
  local byte_of, unprintable = {}, 0
  for byte = 0, 255 do
    local code = byte
    if byte <= 32 or (byte >= 127 and byte <= 160) or byte == 173 then
      code, unprintable = 256 + unprintable, unprintable + 1
    end
    if code >= 128 then byte_of[string.char(192 + math.floor(code / 64), 128 + code % 64)] = string.char(byte) end
  end
  steps[#steps + 1] = function(tokens)
    for i, token in ipairs(tokens) do
      -- An added token may have characters that stand for no byte, and is then plain text.
      tokens[i] = token:find("[^!-~\128-\197]") and token or token:gsub("[\194-\197].", byte_of)
    end
    local bytes = table.concat(tokens)
    return { core.is_utf8(bytes) and bytes or (bytes:gsub("[\128-\255][\128-\191]*", mend_character)) }
  end
end

local TIDYINGS = { " %.", " %?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're" }

local function without_spaces(text)
  return (text:gsub(" ", ""))
end

function decoders.WordPiece(spec, steps)
  spec = json.fields("WordPiece", "string prefix=##, bool cleanup=true", spec)
  each_token(steps, function(token, _, i)
    if i > 1 then token = token:sub(1, #spec.prefix) == spec.prefix and token:sub(#spec.prefix + 1) or " " .. token end
    for _, untidy in ipairs(spec.cleanup and token:find("%p") and TIDYINGS or {}) do
      token = token:gsub(untidy, without_spaces)
    end
    return token
  end)
end

function decoders.Replace(spec, steps)
  each_token(steps, replacing(pattern_in(spec), json.fields("Replace", "string content", spec).content))
end

function decoders.Metaspace(spec, steps)
  spec = read_metaspace(spec)
  local mark = literal(spec.replacement)
  each_token(steps, function(token, room, i)
    return core.replace_matches(token, room, mark, i == 1 and spec.prepend_scheme ~= "never" and "" or " ")
  end)
end

function decoders.Strip(spec, steps)
  spec = json.fields("Strip", "string content, size start, size stop", spec)
  check_character(spec.content)
  local item = "(?:" .. spec.content:gsub("%p", "\\%0") .. ")"
  if spec.start > 0 then each_token(steps, replacing(pattern(("\\A%s{1,%d}"):format(item, spec.start)), "")) end
  if spec.stop > 0 then each_token(steps, replacing(regex.metered(("%s{1,%d}\\z"):format(item, spec.stop)), "")) end
end

function decoders.Fuse(_, steps)
  steps[#steps + 1] = function(tokens)
    return { table.concat(tokens) }
  end
end

function decoders.ByteFallback(_, steps)
  steps[#steps + 1] = function(tokens)
    local joined, bytes = {}, {}
    for i = 1, #tokens + 1 do
      local digits = tokens[i] and tokens[i]:match("^<0x(%x%x)>$")
      if digits then
        bytes[#bytes + 1] = string.char(tonumber(digits, 16))
      elseif #bytes > 0 then
        local run = table.concat(bytes)
        joined[#joined + 1], bytes = core.is_utf8(run) and run or REPLACEMENT:rep(#run), {}
      end
      if not digits then joined[#joined + 1] = tokens[i] end
    end
    return joined
  end
end

---@return fun(tokens: string[]): string
function components.decoder(spec)
  local steps = build("decoder", decoders, "decoders", spec, {})
  return function(tokens)
    local bytes = 0
    for _, token in ipairs(tokens) do
      bytes = bytes + #token + 1
    end
    for _, step in ipairs(steps) do
      tokens = step(tokens, room_for(bytes))
    end
    return table.concat(tokens, spec == nil and " " or "")
  end
end

return components
