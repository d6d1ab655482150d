-- Seeded damage to a file, and the judgement of what a parser makes of it.
local wick = require "wick"

local damage = {}

local state = 1
local function random(n)
  state = state * 48271 % 2147483647
  return state % n + 1
end

local function pick(list)
  return list[random(#list)]
end

local function splice(bytes, first, length, new)
  return bytes:sub(1, first - 1) .. new .. bytes:sub(first + length)
end

local EDGES = { "\0", "\1", "\127", "\128", "\255", "\255\255", "\255\255\255\127", "\0\0\0\128", ("\255"):rep(8) }

local function change_bytes(bytes)
  local at, sort = random(#bytes + 1), random(8)
  if sort == 1 then return bytes:sub(1, at - 1) end
  if sort == 2 then return splice(bytes, at, random(8), "") end
  if sort <= 4 then return splice(bytes, at, 1, string.char(random(256) - 1)) end
  if sort == 5 then return splice(bytes, at, 1, string.char(((bytes:byte(at) or 0) + pick({ 1, 255 })) % 256)) end
  local from = random(#bytes + 1)
  local new = sort == 6 and bytes:sub(from, from + random(8) - 1) or pick(EDGES)
  return splice(bytes, at, #new, new)
end

-- stylua: ignore
local VALUES = {
  "null", "true", "false", "0", "1", "-1", "0.5", "1e300", "4294967296", "NaN", '""', '"x"', '"\\u0000"', '"%"',
  "[]", "{}", "[null]", "[1, 2]", '["x"]', "[[]]", '{"x": 1}', "none", "messages",
}
local ITEMS = { '"[^"]*"', "'[^']*'", "[%w_.]+", "%b[]", "%b{}", "%b()", "%p" }

---Changed bytes nearly always break the syntax of text. Changed values get further.
local function change_value(text)
  -- A tokenizer's settings come before its long vocabulary.
  local first, last = text:find(pick(ITEMS), random(math.min(#text, pick({ 2000, #text })) + 1))
  if not first then return text end
  local new = random(3) == 1 and text:match(pick(ITEMS), random(#text)) or pick(VALUES)
  return splice(text, first, last - first + 1, new)
end

---@param is_text? boolean
---@param seed integer
function damage.apply(bytes, is_text, seed)
  state = seed % 2147483646 + 1
  for _ = 1, 3 do
    random(2)
  end
  for _ = 1, pick({ 1, 1, 2, 3 }) do
    bytes = (is_text and random(8) > 1 and change_value or change_bytes)(bytes)
  end
  return bytes
end

---What is wrong with how a target took these bytes, or nil.
function damage.fault_in(target, bytes, folder)
  local ok, err = pcall(wick.scope, function()
    target.read(bytes, folder)
  end)
  if not ok and not target.raises:find(wick.error_kind(err) or "?", 1, true) then return tostring(err) end
end

return damage
