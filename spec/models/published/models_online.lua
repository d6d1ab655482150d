-- The published models against transformers and timm. `make test-models` runs this; it downloads 1.6 GB once.
local hub = require "wick.hub"
local json = require "wick.json"
local path = require "pl.path"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local inputs = json.read("spec/models/published/inputs.json")
local expected, texts = wick.load("spec/models/published/reference.safetensors", { metadata = true })

local function assert_close(key, actual)
  assert.same(expected[key].shape, actual.shape)
  local difference = (expected[key] - actual):abs():max():item()
  assert(difference <= 1e-3, ("%s is off by %g"):format(key, difference))
end

local function is_unserved(message)
  return tostring(message):find("HTTP 40[34]") ~= nil
end

local function model_spec(name, check)
  it(name, function()
    wick.scope(function()
      local ok, model, companion = pcall(wick.models.from_pretrained, name, { dtype = "float32" })
      if not ok and is_unserved(model) then return pending(name .. " is not served") end
      assert(ok, model)
      check(model, companion)
    end)
    collectgarbage()
  end)
end

local function language_model_spec(name, key, prompt)
  model_spec(name, function(model, tokenizer)
    assert.same(expected[key .. ".scripts"]:tolist(), tokenizer:encode(inputs.scripts))
    local logits = model(tokenizer(inputs.paragraph).input_ids)[1]
    assert_close(key .. ".logits", logits[{ { 1, -1, 4 }, { 1, -1, 997 } }])
    local ids = model:generate(expected[key .. ".prompt"]:tolist(), 32, { compile = true })
    assert.same(expected[key .. ".tokens"]:tolist(), ids)
    assert.equal(texts[key], wick.models.generate(model, tokenizer, prompt, { max_new_tokens = 32, compile = false }))
  end)
end

describe("the published weights of", function()
  language_model_spec("openai-community/gpt2", "gpt2", inputs.prompt)
  language_model_spec("HuggingFaceTB/SmolLM2-135M-Instruct", "llama", inputs.chat)

  model_spec("sentence-transformers/all-MiniLM-L6-v2", function(model, tokenizer)
    assert.same(expected["embedder.scripts"]:tolist(), tokenizer:encode(inputs.scripts))
    local batch = tokenizer(inputs.sentences)
    assert_close("embedder.features", model(batch)[{ {}, {}, { 1, -1, 16 } }])
    assert_close("embedder.embeddings", model:embed(batch))
  end)

  model_spec("cross-encoder/ms-marco-MiniLM-L6-v2", function(model, tokenizer)
    assert.same(expected["ranker.scripts"]:tolist(), tokenizer:encode(inputs.scripts))
    local questions = { inputs.question, inputs.question, inputs.question }
    assert_close("ranker.logits", model(tokenizer(questions, inputs.sentences)))
  end)

  model_spec("timm/resnet18.a1_in1k", function(model, preprocess)
    assert_close("resnet.logits", model(preprocess("examples/cat.jpg")))
  end)

  for key, name in pairs({ vit = "google/vit-base-patch16-224", resnet50 = "microsoft/resnet-50" }) do
    model_spec(name, function(model, preprocess)
      local logits = model(preprocess("examples/cat.jpg"))
      assert_close(key .. ".logits", logits)
      assert.equal(texts[key], model.labels[logits:argmax():item()])
    end)
  end
end)

describe("the ONNX export", function()
  local name = "Xenova/all-MiniLM-L6-v2"
  it(name, function()
    local ok, file = pcall(function()
      return hub.open({ name = name }):need("onnx/model.onnx")
    end)
    if not ok and is_unserved(file) then return pending(name .. " is not served") end
    assert(ok, file)
    local model, batch = wick.onnx.load(file), wick.Tokenizer.from_source(hub.open({ name = name }))(inputs.sentences)
    local compiled = wick.compile(model)
    for _, run in ipairs({ model, compiled, compiled }) do
      assert_close("embedder.features", run(batch)[{ {}, {}, { 1, -1, 16 } }])
    end
    local wanted, quantized = model(batch), wick.quantize(model)(batch)
    assert.is_true(wick.cosine_similarity(wanted, quantized, -1):min():item() > 0.99)
  end)
end)

describe("the example", function()
  local function example_spec(name, code, wanted)
    it(name .. " runs", function()
      local setup = "cp "
        .. utils.quote_arg(path.abspath("examples/cat.jpg"))
        .. " .; echo 'What is 2 + 2?' >in; exec <in"
      local ok, output = support.run_lua(code, setup)
      if not ok and is_unserved(output) then return pending(name .. " needs a model that is not served") end
      assert(ok, output)
      assert.matches(wanted, output)
    end)
  end

  example_spec("docs/models.md", support.program_of("docs/models.md", "Lua"), "%a")
  example_spec("gpt2.lua", "arg = { 'One, two,', 1 }\n" .. utils.readfile("examples/gpt2.lua"), "One, two, three")
  example_spec("chat.lua", "require('wick').manual_seed(1)\n" .. utils.readfile("examples/chat.lua"), "^> .+\n> $")
  example_spec("search.lua", utils.readfile("examples/search.lua"), "^[%d.]+  The blacksmith")
  example_spec("classify.lua", "arg = { 'cat.jpg' }\n" .. utils.readfile("examples/classify.lua"), "cat")
end)
