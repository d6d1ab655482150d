-- Continues a prompt with the published GPT-2: luajit examples/gpt2.lua FOLDER [PROMPT] [TOKENS] [TEMPERATURE]
local wick = require "wick"

local folder = assert(arg[1], "name the folder that has GPT-2's files; `make demo-gpt2` downloads them")
local prompt = arg[2] or "The best thing about a small programming language is"

local function read_json(name)
  local file = assert(io.open(folder .. "/" .. name, "rb"))
  local text = file:read("*a")
  file:close()
  return require("wick.core").decode_json(text)
end

-- The vocabulary spells a printable byte as the character of that number, and the others as those from U+0100 on.
local function read_vocabulary()
  local byte_of, unprintable = {}, 0
  for byte = 0, 255 do
    local code = byte
    if byte <= 32 or (byte >= 127 and byte <= 160) or byte == 173 then
      code, unprintable = 256 + unprintable, unprintable + 1
    end
    local utf8 = code < 128 and string.char(code) or string.char(192 + math.floor(code / 64), 128 + code % 64)
    byte_of[utf8] = string.char(byte)
  end
  local id_of, text_of = {}, {}
  for spelling, id in pairs(read_json("vocab.json")) do
    text_of[id] = spelling:gsub(".[\128-\191]*", byte_of)
    id_of[text_of[id]] = id
  end
  return id_of, text_of
end

local id_of, text_of = read_vocabulary()

-- Byte-pair encoding. Ids are in the order that pairs were learned, so the lowest is merged first.
local function merge(pieces)
  local best, lowest = nil, math.huge
  for i = 1, #pieces - 1 do
    local id = id_of[pieces[i] .. pieces[i + 1]]
    if id and id < lowest then
      best, lowest = i, id
    end
  end
  if not best then return pieces end
  pieces[best] = pieces[best] .. table.remove(pieces, best + 1)
  return merge(pieces)
end

-- Splitting at spaces alone is simpler than GPT-2's own rule, and can differ from it around punctuation.
local function encode(text)
  local ids = {}
  for word in text:gmatch(" ?[^ ]*") do
    local bytes = {}
    for i = 1, #word do
      bytes[i] = word:sub(i, i)
    end
    for _, piece in ipairs(merge(bytes)) do
      ids[#ids + 1] = id_of[piece]
    end
  end
  return ids
end

local model = wick.models.GPT2(read_json("config.json"), { device = "meta" })
model:to_empty("cpu")
model:load_state_dict(wick.load(folder .. "/model.safetensors"))

io.stdout:setvbuf("no")
io.write(prompt)
model:generate(encode(prompt), tonumber(arg[3]) or 40, {
  temperature = tonumber(arg[4]),
  on_token = function(id)
    io.write(text_of[id])
  end,
})
io.write("\n")
