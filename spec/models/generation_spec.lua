local json = require "wick.json"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"
local models = wick.models

---A model whose logits after id n are row n + 1 of a table. It counts the tokens that it reads.
local Chain = models.Decoder:extend("Chain")

function Chain:init(logits)
  self.config, self.logits, self.read = {}, logits, 0
  self.sizes = { layers = 1, heads = 1, head_width = 1, context = 5000 }
end

function Chain:transform(ids)
  self.read = self.read + ids:size(2)
  return wick.nn.functional.one_hot(ids + 1, #self.logits):float()
end

function Chain:output_weight()
  return self.logits.T
end

describe("sampling", function()
  local model = Chain(wick.tensor({ 0.1, 0.4, 0.2, 0.3 }):log():expand(4, 4))

  local function shares(options)
    wick.manual_seed(1)
    local counts = { 0, 0, 0, 0 }
    for _, id in ipairs(model:generate({ 0 }, 2000, options)) do
      counts[id + 1] = counts[id + 1] + 1 / 2000
    end
    return counts
  end

  it("is greedy by default, and at a vanishing temperature", function()
    assert.same({ 1, 1 }, model:generate({ 0 }, 2))
    assert.same({ 1, 1 }, model:generate({ 0 }, 2, { temperature = 1e-300 }))
  end)

  it("follows the temperature, top_k and top_p", function()
    support.close({ 1 / 30, 16 / 30, 4 / 30, 9 / 30 }, shares({ temperature = 0.5 }), 0.03)
    support.close({ 0, 4 / 7, 0, 3 / 7 }, shares({ top_k = 2 }), 0.03)
    support.close({ 0, 4 / 9, 2 / 9, 3 / 9 }, shares({ top_p = 0.75 }), 0.03)
    support.close({ 0, 1, 0, 0 }, shares({ top_p = 0 }))
  end)

  it("repeats with a generator", function()
    local function drawn()
      return model:generate({ 0 }, 30, { temperature = 1, generator = wick.Generator():manual_seed(5) })
    end
    assert.same(drawn(), drawn())
  end)

  it("calls a module's hooks at every step", function()
    local hooked, calls = models.GPT2({ vocab_size = 5, n_embd = 4, n_head = 1, n_layer = 1 }), 0
    hooked.ln_f:register_forward_hook(function()
      calls = calls + 1
    end)
    hooked:generate({ 0 }, 40)
    assert.equal(40, calls)
  end)

  it("refuses wrong options", function()
    support.raises("ValueError", "temperature", model.generate, model, { 0 }, 1, { temperature = -1 })
    support.raises("TypeError", "top_k", model.generate, model, { 0 }, 1, { topk = 1 })
    support.raises("TypeError", "new_cache", model.generate, model, { 0 }, 1, { cache = { 1 } })
  end)
end)

describe("generating text", function()
  local tokenizer, model

  -- After ">" it says "é☃ we", a byte at a time, and then </s>.
  before_each(function()
    support.with_folder(function(folder)
      local file = json.read("spec/text/reference.json").tokenizers.llama3.file:gsub('{"type":"NFC"}', "null")
      assert(utils.writefile(folder .. "/t.json", file))
      tokenizer = wick.Tokenizer.from_file(folder .. "/t.json")
    end)
    local logits, ids = wick.zeros(400, 400), tokenizer:encode(">é☃ w", { add_special_tokens = false })
    ids[#ids + 1], ids[#ids + 2] = tokenizer:token_to_id("e"), 2
    for i = 1, #ids - 1 do
      logits[{ ids[i] + 1, ids[i + 1] + 1 }] = 1
    end
    model = Chain(logits)
    model.config.eos_token_id = 2
  end)

  local function pieces(options)
    local all = {}
    for piece in models.stream(model, tokenizer, ">", options) do
      all[#all + 1] = piece
    end
    return all
  end

  it("streams whole characters up to the end-of-text token", function()
    assert.same({ "é", "☃", " w", "e" }, pieces())
    assert.same({ "é", "\239\191\189" }, pieces({ max_new_tokens = 3 }))
    assert.same({}, pieces({ max_new_tokens = 0 }))
  end)

  it("stops at an id or a text, and holds back what may start one", function()
    assert.same({ "é", "☃", " w" }, pieces({ stop = { tokenizer:token_to_id("e") } }))
    assert.same({ "é", "☃", " " }, pieces({ stop = "we" }))
    assert.same({ "é", "☃ w", "e" }, pieces({ stop = { "☃x", "e!" } }))
  end)

  it("answers a chat, and reads only the new turns when it has a cache", function()
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{{ '>' if m.role == 'user' }}{% endfor %}"
    local chat, options =
      { { role = "user", content = ("x"):rep(1200) } }, { cache = model:new_cache(1300), compile = false }
    chat[2] = { role = "assistant", content = models.generate(model, tokenizer, chat, options) }
    assert.equal("é☃ we", chat[2].content)
    chat[3], model.read = { role = "user", content = "x" }, 0
    assert.equal("é☃ we", models.generate(model, tokenizer, chat, options))
    assert.is_true(model.read < 20)
  end)

  it("explains wrong arguments", function()
    support.raises("TypeError", "'tokenizer'", models.generate, model, {}, "a")
    support.raises("TypeError", "language model", models.generate, wick.nn.ReLU(), tokenizer, "a")
  end)
end)
