---Older BERT models come with only vocab.txt, a token to a line. This gives the tokenizer.json that it stands for.
local errors = require "wick.errors"
local json = require "wick.json"

local SETTINGS = "bool do_lower_case=true, bool tokenize_chinese_chars=true, bool strip_accents=None, "
  .. "{BertTokenizer|BertTokenizerFast} tokenizer_class=BertTokenizer, table added_tokens_decoder=None"
local SPECIAL =
  { pad_token = "[PAD]", unk_token = "[UNK]", cls_token = "[CLS]", sep_token = "[SEP]", mask_token = "[MASK]" }

---@param text string
---@param config table of tokenizer_config.json
---@param special table<string, string> the tokens that it names, by role
---@param added table of added_tokens.json
---@return table
return function(text, config, special, added)
  json.require(config, { do_basic_tokenize = true, word_tokenizer_type = "basic" })
  config = json.fields("a tokenizer", SETTINGS, config)
  local vocab, count, added_tokens, found = {}, 0, {}, {}
  for line in text:gmatch("([^\n]*)\n?") do
    vocab[line:match("^.*[^ \t]") or ""], count = count, count + 1
  end
  vocab[""] = nil
  for content, id in pairs(added) do
    added_tokens[#added_tokens + 1] = { id = id, content = content, normalized = true }
  end
  for id, token in pairs(config.added_tokens_decoder or {}) do
    added_tokens[#added_tokens + 1] = type(token) == "table"
      and setmetatable({ id = tonumber(id) }, { __index = token })
  end
  for role, default in pairs(SPECIAL) do
    local content = special[role] or default
    found[role] = { content, vocab[content] or errors.raise("ValueError", ("It has no line %s"):format(content)) }
    added_tokens[#added_tokens + 1] = { id = vocab[content], content = content, special = true }
  end
  return {
    added_tokens = added_tokens,
    normalizer = {
      type = "BertNormalizer",
      lowercase = config.do_lower_case,
      handle_chinese_chars = config.tokenize_chinese_chars,
      strip_accents = config.strip_accents,
    },
    pre_tokenizer = { type = "BertPreTokenizer" },
    model = { type = "WordPiece", vocab = vocab, unk_token = found.unk_token[1] },
    post_processor = { type = "BertProcessing", cls = found.cls_token, sep = found.sep_token },
    decoder = { type = "WordPiece" },
  }
end
