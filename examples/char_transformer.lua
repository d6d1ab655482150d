-- Trains a small transformer to predict the next character, and lets it write.
-- It learns to count in words, or learns from a text file: luajit examples/char_transformer.lua [file] [steps]
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

local CONTEXT, WIDTH, BATCH, STEPS = 32, 48, 16, tonumber(arg[2]) or 400

local function counting()
  local words = {}
  for tens in ("twenty thirty forty fifty sixty seventy eighty ninety"):gmatch("%a+") do
    words[#words + 1] = tens
    for unit in ("one two three four five six seven eight nine"):gmatch("%a+") do
      words[#words + 1] = tens .. "-" .. unit
    end
  end
  return table.concat(words, ", ") .. "."
end

local text = arg[1] and assert(io.open(arg[1], "rb")):read("*a") or counting()
assert(#text > CONTEXT, "the text is too short to learn from")

-- A character's token is its position in the alphabet.
local alphabet, token_of, tokens = {}, {}, {}
for i = 1, #text do
  local character = text:sub(i, i)
  if not token_of[character] then
    alphabet[#alphabet + 1] = character
    token_of[character] = #alphabet
  end
  tokens[i] = token_of[character]
end
local passages = wick.tensor(tokens, { dtype = wick.int64 }):unfold(1, CONTEXT + 1, 1)

local Writer = nn.Module:extend("Writer")

function Writer:init()
  self.tokens = nn.Embedding(#alphabet, WIDTH)
  self.places = nn.Parameter(wick.randn(CONTEXT, WIDTH))
  local block = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, "gelu", { batch_first = true, norm_first = true })
  self.blocks = nn.TransformerEncoder(block, 2, nn.LayerNorm(WIDTH))
  self.head = nn.Linear(WIDTH, #alphabet)
end

function Writer:forward(x)
  local hidden = self.tokens(x) + self.places[{ { 1, x:size(2) } }]
  return self.head(self.blocks(hidden, { is_causal = true }))
end

wick.manual_seed(1)
local model = Writer()
local parameters = model:parameters()
local optimizer = wick.optim.AdamW(parameters)
local scheduler = wick.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, STEPS)

local train = wick.compile(function(batch)
  optimizer:zero_grad()
  local logits = model(batch[{ {}, { 1, -2 } }])
  local loss = F.cross_entropy(logits:flatten(1, 2), batch[{ {}, { 2, -1 } }]:flatten())
  loss:backward()
  nn.utils.clip_grad_norm_(parameters, 1)
  optimizer:step()
  return loss
end)

for step = 1, STEPS do
  local loss = train(passages[wick.randint(1, #passages + 1, { BATCH })])
  scheduler:step()
  if step == 1 or step % 100 == 0 then print(("step %4d: loss %.3f"):format(step, loss:item())) end
end

model:eval()
local written, recent = text:sub(1, CONTEXT), passages[{ { 1, 1 }, { 1, CONTEXT } }]
for _ = 1, 200 do
  local chances = (wick.no_grad(model, recent)[{ {}, -1 }] / 0.3):softmax(2)
  local token = chances:multinomial(1)
  written, recent = written .. alphabet[token:item()], wick.cat({ recent[{ {}, { 2, -1 } }], token }, 2)
end
print("\n" .. written)
