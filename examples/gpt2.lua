-- Continues a prompt with the published GPT-2: luajit examples/gpt2.lua [PROMPT] [TOKENS] [TEMPERATURE]
local wick = require "wick"

local prompt = arg[1] or "The best thing about a small programming language is"
local options = { max_new_tokens = tonumber(arg[2] or 40), temperature = tonumber(arg[3] or 0) }

local model, tokenizer = wick.models.from_pretrained("openai-community/gpt2")
io.stdout:setvbuf("no")
io.write(prompt)
for piece in wick.models.stream(model, tokenizer, prompt, options) do
  io.write(piece)
end
io.write("\n")
