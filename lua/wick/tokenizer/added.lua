---Finds the added tokens, such as <|endoftext|>, that are taken from a text before it is split into words.
local components = require "wick.tokenizer.components"
local core = require "wick.core"
local regex = require "wick.tokenizer.regex"

---@class wick.AddedToken
---@field id integer
---@field content string
---@field text string its content as it is looked for, which may be normalized
---@field special boolean
---@field single_word boolean
---@field lstrip boolean
---@field rstrip boolean
---@field normalized boolean

---@class wick.AddedTokens
---@field tokens wick.AddedToken[]
---@field finder userdata of their texts, which gives their positions in `tokens`
local Added = {}
Added.__index = Added

---@param by_text table<string, wick.AddedToken>
---@return wick.AddedTokens
function Added.new(by_text)
  local tokens, positions = {}, {}
  for text, token in pairs(by_text) do
    tokens[#tokens + 1] = token
    positions[text] = #tokens
  end
  return setmetatable({ tokens = tokens, finder = core.new_finder(positions, "") }, Added)
end

local patterns = setmetatable({}, {
  __index = function(known, source)
    known[source] = regex.new(source)
    return known[source]
  end,
})

local function without(source, text)
  return core.replace_matches(text, #text, patterns[source], "")
end

local function touches_word(text, first, last)
  local before = text:sub(math.max(first - 4, 1), first - 1):match("[^\128-\191][\128-\191]*$") or ""
  local neighbours = before .. (text:match("^.[\128-\191]*", last + 1) or "")
  return without("[" .. components.WORD .. "]", neighbours) ~= neighbours
end

---For each place where a token starts, that position and then the longest such token's in `tokens`.
---@return integer[]
function Added:find(text)
  return self.tokens[1] and core.find_words(self.finder, text) or {}
end

---U+FFFF, which Unicode reserves for a program's own use.
Added.GUARD = "\239\191\191"

---Puts GUARD inside each special token, which keeps that from being found.
---@param text string
---@return string
function Added:guard(text)
  local found, pieces, from = self:find(text), {}, 1
  for i = 1, #found, 2 do
    if self.tokens[found[i + 1]].special then
      local _, last = text:find("^.[\128-\191]*", found[i])
      pieces[#pieces + 1], from = text:sub(from, last), last + 1
    end
  end
  pieces[#pieces + 1] = text:sub(from)
  return table.concat(pieces, Added.GUARD)
end

---Appends the id of each token to `ids`, and calls `encode(between, is_first)` for the text around them.
---@param text string
---@param skips_special boolean
---@param ids integer[]
---@param encode fun(between: string, is_first: boolean)
function Added:split(text, skips_special, ids, encode)
  local found, from, resume, previous = self:find(text), 1, 1, nil
  local function encode_between(between, token)
    if previous and previous.rstrip then between = without([[\A\s+]], between) end
    if token and token.lstrip then between = without([[(?<!\s)\s++\z]], between) end
    if between ~= "" then encode(between, from == 1) end
  end
  for i = 1, #found, 2 do
    local first, token = found[i], self.tokens[found[i + 1]]
    if first >= resume then
      resume = first + #token.text
      if not (token.special and skips_special or token.single_word and touches_word(text, first, resume - 1)) then
        encode_between(text:sub(from, first - 1), token)
        ids[#ids + 1], from, previous = token.id, resume, token
      end
    end
  end
  encode_between(from == 1 and text or text:sub(from))
end

return Added
