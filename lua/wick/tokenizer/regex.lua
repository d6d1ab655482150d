---Compiles a tokenizer's patterns, which are written for Oniguruma, with PCRE2. What PCRE2 would take in another sense
---is rewritten or refused.
local core = require "wick.core"
local errors = require "wick.errors"

local regex = {}

---The members of \w inside a class. Outside one, Oniguruma adds Latin-1's superscripts and fractions.
regex.WORD = [[\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}]]
local WORD, SPACE, HEXADECIMAL = regex.WORD .. [[\xB2\xB3\xB9\xBC-\xBE]], [[\t-\r\x{85}\p{Z}]], "0-9A-Fa-f"

-- stylua: ignore start
local INSIDE_CLASS = { ["\\s"] = SPACE, ["\\w"] = regex.WORD, ["\\h"] = HEXADECIMAL, ["\\v"] = "\\x0B" }
local OUTSIDE_CLASS = {
  ["\\s"] = "[" .. SPACE .. "]", ["\\w"] = "[" .. WORD .. "]", ["\\h"] = "[" .. HEXADECIMAL .. "]",
  ["\\S"] = "[^" .. SPACE .. "]", ["\\W"] = "[^" .. WORD .. "]", ["\\H"] = "[^" .. HEXADECIMAL .. "]",
  ["\\b"] = ("(?(?<=[%s])(?![%s])|(?=[%s]))"):format(WORD, WORD, WORD),
  ["\\B"] = ("(?(?<=[%s])(?=[%s])|(?![%s]))"):format(WORD, WORD, WORD),
  ["\\v"] = "\\x0B",
}
-- stylua: ignore end

local ESCAPES = { "^\\[pPx]{[%w_ ^]*}", "^\\u%x%x%x%x", "^\\." }
local REFUSED_INSIDE, REFUSED_OUTSIDE = { "^&&", "^%[[:^]", "^\\[WH]" }, { "^{[%d,]+}%+", "^{%d+}%?", "^%(%?[ix-]*m" }
local LONGEST_CHARACTER = 4

local function first_match(source, at, patterns)
  for _, pattern in ipairs(patterns) do
    local found = source:match(pattern, at)
    if found then return found end
  end
end

---From version 10.40, PCRE2 lets a script's bare name take in the punctuation that is used with it, and has `sc:`.
local function translate_escape(escape)
  local property, name = escape:match("^(\\[pP]{%^?)(%a%a%a.*)}$")
  local as_script = property and property .. "sc:" .. name .. "}"
  if as_script and pcall(core.new_pattern, as_script) then return as_script end
  return (escape:gsub("^\\u(%x+)$", "\\x{%1}"))
end

local function translate(source)
  local parts, depth, at = {}, 0, 1
  while at <= #source do
    local refused = first_match(source, at, depth > 0 and REFUSED_INSIDE or REFUSED_OUTSIDE)
    if refused then
      local place = depth > 0 and "inside a pattern's class" or "in a pattern"
      errors.raise("NotImplementedError", ("wick has no %s %s"):format(refused, place))
    end
    local item = first_match(source, at, ESCAPES) or depth == 0 and source:match("^{,%d+}", at) or source:sub(at, at)
    at = at + #item
    if item == "[" or item == "]" and depth > 0 then
      -- PCRE2 has no classes within classes, and a plain one only adds its members.
      depth = depth + (item == "[" and 1 or -1)
      item = depth > (item == "[" and 1 or 0) and "" or item
    elseif #item > 1 then
      item = (depth > 0 and INSIDE_CLASS or OUTSIDE_CLASS)[item] or translate_escape(item):gsub("^{,", "{0,")
    end
    parts[#parts + 1] = item
  end
  return table.concat(parts)
end

---@param source string one that takes linear time on any text
---@return userdata
function regex.new(source)
  return core.new_pattern(translate(source), false)
end

---DeepSeek's files have the first, which is tried again from each space of a run. The second matches the same.
local TRAILING_SPACE, FROM_FIRST_SPACE = [[\s+$]], [[(?:\G|(?<!\s))\s+$]]

---@param source string any, which is stopped if it takes more than linear time
---@return userdata
function regex.metered(source)
  return core.new_pattern(translate(source == TRAILING_SPACE and FROM_FIRST_SPACE or source), true)
end

---@param text string
---@return userdata
function regex.literal(text)
  return core.new_pattern((text:gsub("%p", "\\%0")), #text > LONGEST_CHARACTER)
end

return regex
