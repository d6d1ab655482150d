---Gives a chat template the variables that transformers does.
local errors = require "wick.errors"
local jinja = require "wick.tokenizer.jinja"
local json = require "wick.json"

local ITEM_BYTES, DEEPEST = 32, 100

---@param tokenizer wick.Tokenizer
---@param call table the arguments of apply_chat_template
---@param guard fun(text: string): string for each text that the caller gave
---@return string
return function(tokenizer, call, guard)
  for i = 1, math.max(#call.messages, 1) do
    json.fields("a message", "string role, string content", call.messages[i])
  end
  local size = 0
  local function copy(value, depth)
    size = size + ITEM_BYTES + (type(value) == "string" and #value or 0)
    if type(value) == "string" then return guard(value) end
    if type(value) ~= "table" then return value end
    if depth > DEEPEST then errors.raise("ValueError", "A message or a variable contains itself") end
    local copied = {}
    for key, item in pairs(value) do
      copied[key] = copy(item, depth + 1)
    end
    return copied
  end
  ---@type table<string, any>
  local variables = { tools = jinja.NONE, documents = jinja.NONE }
  for role, token in pairs(tokenizer.special_tokens) do
    variables[role] = token
  end
  for name, value in pairs(call.variables or {}) do
    variables[name] = tokenizer.special_tokens[name] and value or copy(value, 1)
  end
  variables.messages, variables.add_generation_prompt = copy(call.messages, 1), call.add_generation_prompt
  return jinja.render(tokenizer.chat_template, variables, size)
end
