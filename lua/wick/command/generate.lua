---wick generate: writes a model's continuation of a prompt as it comes.
local wick = require "wick"

---@param name string
---@param prompt string
---@param options table<string, any> the command's flags
return function(name, prompt, options)
  local model, tokenizer = wick.models.from_pretrained(name, { device = options.device, dtype = options.dtype })
  wick.manual_seed(options.seed or wick.seed())
  local pieces =
    wick.models.stream(model, tokenizer, options.chat and { { role = "user", content = prompt } } or prompt, {
      max_new_tokens = options.max_new_tokens,
      temperature = options.temperature,
      top_k = options.top_k,
      top_p = options.top_p,
    })
  io.stdout:write(options.chat and "" or prompt)
  for piece in pieces do
    assert(io.stdout:write(piece))
    assert(io.stdout:flush())
  end
  io.stdout:write("\n")
end
