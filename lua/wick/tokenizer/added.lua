---Finds the added tokens, such as <|endoftext|>, that are taken from a text before it is split into words.
local components = require "wick.tokenizer.components"
local core = require "wick.core"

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
---@field by_text table<string, wick.AddedToken>
---@field lengths table<integer, integer[]> of the tokens that start with each byte, longest first
---@field starts? string a Lua pattern for those bytes
local Added = {}
Added.__index = Added

local function descending(a, b)
  return a > b
end

---@param by_text table<string, wick.AddedToken>
---@return wick.AddedTokens
function Added.new(by_text)
  local lengths, starts, seen = {}, {}, {}
  by_text[""] = nil
  for text in pairs(by_text) do
    local byte = text:byte()
    if not lengths[byte] then
      lengths[byte], starts[#starts + 1] = {}, byte == 0 and "%c" or text:sub(1, 1):gsub("%p", "%%%0")
    end
    if not seen[#text * 256 + byte] then table.insert(lengths[byte], #text) end
    seen[#text * 256 + byte] = true
  end
  for _, list in pairs(lengths) do
    table.sort(list, descending)
  end
  local class = starts[1] and "[" .. table.concat(starts) .. "]"
  return setmetatable({ by_text = by_text, lengths = lengths, starts = class }, Added)
end

local patterns = setmetatable({}, {
  __index = function(known, regex)
    known[regex] = components.pattern(regex)
    return known[regex]
  end,
})

local function without(regex, text)
  return core.replace_matches(text, patterns[regex], "")
end

local function touches_word(text, first, last)
  local before = text:sub(math.max(first - 4, 1), first - 1):match("[^\128-\191][\128-\191]*$") or ""
  local neighbours = before .. (text:match("^.[\128-\191]*", last + 1) or "")
  return without("[" .. components.WORD .. "]", neighbours) ~= neighbours
end

---The leftmost token from a position on, and of those the longest.
---@return wick.AddedToken? token
---@return integer first
---@return integer last
function Added:find(text, from, skips_special)
  local first = self.starts and text:find(self.starts, from)
  while first do
    local resume = first + 1
    for _, length in ipairs(self.lengths[text:byte(first)] or {}) do
      local last = first + length - 1
      local token = last <= #text and self.by_text[text:sub(first, last)]
      if token then
        local passed = token.special and skips_special or token.single_word and touches_word(text, first, last)
        if not passed then return token, first, last end
        resume = last + 1
        break
      end
    end
    first = text:find(self.starts, resume)
  end
  return nil, #text + 1, #text
end

---U+FFFF, which Unicode reserves for a program's own use.
Added.GUARD = "\239\191\191"

---Puts GUARD inside each special token, which keeps that from being found.
---@param text string
---@return string
function Added:guard(text)
  local pieces, from = {}, 1
  repeat
    local token, first = self:find(text, from, false)
    local _, last = text:find("^.[\128-\191]*", first)
    pieces[#pieces + 1] = text:sub(from, last) .. (token and token.special and Added.GUARD or "")
    from = (last or #text) + 1
  until not token
  return table.concat(pieces)
end

---Appends the id of each token to `ids`, and calls `encode(between, is_first)` for the text around them.
---@param text string
---@param skips_special boolean
---@param ids integer[]
---@param encode fun(between: string, is_first: boolean)
function Added:split(text, skips_special, ids, encode)
  local from, previous = 1, nil
  repeat
    local token, first, last = self:find(text, from, skips_special)
    local between = from == 1 and not token and text or text:sub(from, first - 1)
    if previous and previous.rstrip then between = without([[\A\s+]], between) end
    if token and token.lstrip then between = without([[(?<!\s)\s++\z]], between) end
    if between ~= "" then encode(between, from == 1) end
    ids[#ids + 1], from, previous = token and token.id, last + 1, token
  until not token
end

return Added
