-- Answers each line that you type: luajit examples/chat.lua [MODEL]
local wick = require "wick"

local model, tokenizer = wick.models.from_pretrained(arg[1] or "HuggingFaceTB/SmolLM2-135M-Instruct")
local chat, options = {}, { cache = model:new_cache(2048), temperature = 0.3, top_p = 0.9 }

io.stdout:setvbuf("no")
io.write("> ")
for line in io.lines() do
  chat[#chat + 1] = { role = "user", content = line }
  local answer = ""
  for piece in wick.models.stream(model, tokenizer, chat, options) do
    io.write(piece)
    answer = answer .. piece
  end
  chat[#chat + 1] = { role = "assistant", content = answer }
  io.write("\n> ")
end
