local fixtures = require "spec.models.fixtures"
local support = require "spec.support"
local wick = require "wick"

describe("BERT", function()
  for _, name in ipairs({ "bert_texts", "bert_tokens", "distilbert", "roberta" }) do
    it("gives transformers' logits as " .. name, function()
      local files, expected = fixtures.read(name)
      local model = fixtures.load(files)
      support.close(expected.logits, model(expected), 1e-4)
      assert.same({ "no", "maybe", "yes" }, model.labels)
    end)
  end

  local files, expected = fixtures.read("bert_texts")

  it("embeds a text as the unit mean of its tokens' features", function()
    local mean = expected.features[2]:narrow(1, 1, 4):mean(1)
    support.close(mean / mean:norm(), fixtures.load(files):embed(expected)[2], 1e-4)
  end)

  it("points to the tokenizer when it is given text", function()
    support.raises("TypeError", "pass tokenizer(texts)", fixtures.load(files), "text")
  end)

  it("refuses more tokens than its context", function()
    support.raises("ValueError", { "17 tokens", "truncation" }, fixtures.load(files), wick.zeros(1, 17):long())
  end)
end)

describe("ViT", function()
  local files, expected = fixtures.read("vit")
  files["preprocessor_config.json"] = '{"size": {"height": 8, "width": 8}, "image_mean": [0, 0.2, 1]}'
  local model, preprocess = fixtures.load(files, {})

  it("gives transformers' logits", function()
    support.close(expected.logits, model(expected.images), 1e-4)
  end)

  it("comes with its preprocessing", function()
    local batch = preprocess({ wick.full({ 3, 20, 30 }, 51, { dtype = "uint8" }), wick.zeros(3, 5, 5) })
    assert.same({ 2, 3, 8, 8 }, batch.shape)
    support.close({ 0.4, 0, -1.6 }, batch[1]:mean({ 2, 3 }))
    support.raises("ShapeError", "8 by 8", model, wick.zeros(1, 3, 9, 9))
    support.raises("ShapeError", "uint8", model, wick.zeros(3, 8, 8):byte())
  end)
end)

describe("ResNet", function()
  for architecture, count in pairs({ resnet18 = 11689512, resnet50 = 25557032, resnext50_32x4d = 25028904 }) do
    it("has the published number of parameters as " .. architecture, function()
      local model = wick.models.ResNet({ architecture = architecture }, { device = "meta" }):eval()
      assert.equal(count, fixtures.parameter_count(model))
      assert.same({ 2, 1000 }, model(wick.zeros(2, 3, 64, 64, { device = "meta" })).shape)
    end)
  end
end)
