-- Ranks some sentences by how close they are in meaning to a question: luajit examples/search.lua [QUESTION]
local wick = require "wick"

local question = arg[1] or "Where can I buy a weapon?"
local sentences = {
  "The inn serves stew until midnight.",
  "The blacksmith by the gate sells swords and axes.",
  "Wolves have been seen on the north road.",
}

local model, tokenizer = wick.models.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
local scores = model:embed(tokenizer(sentences)):mv(model:embed(tokenizer(question))[1])
for _, position in ipairs(scores:argsort({ descending = true }):tolist()) do
  print(("%.2f  %s"):format(scores[position], sentences[position]))
end
