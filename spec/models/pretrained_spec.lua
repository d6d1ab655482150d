local fixtures = require "spec.models.fixtures"
local support = require "spec.support"
local wick = require "wick"

describe("from_pretrained", function()
  local files, expected, state

  before_each(function()
    files, expected, state = fixtures.read("qwen2")
  end)

  local function shard(second_name)
    local halves = { {}, {} }
    for name, tensor in pairs(state) do
      halves[name:find("layers.1") and 2 or 1][name] = tensor
    end
    files["model.safetensors"], files["a.safetensors"] = nil, wick.serialize(halves[1])
    files["b.safetensors"] = wick.serialize(halves[2])
    files["model.safetensors.index.json"] = ('{"weight_map": {"x": "a.safetensors", "y": "%s"}}'):format(second_name)
  end

  it("reads shards", function()
    shard("b.safetensors")
    support.close(expected.logits, fixtures.load(files)(expected.ids), 1e-4)
  end)

  it("keeps to the model's folder", function()
    for _, name in ipairs({ "../b.safetensors", "/tmp/b.safetensors", "x/../../b.safetensors" }) do
      shard(name)
      support.raises("IOError", "outside its folder", fixtures.load, files)
    end
  end)

  it("takes the dtype that is asked for, or else the config's, and the stop tokens", function()
    files["config.json"] = files["config.json"]:gsub('"float32"', '"bfloat16"')
    files["generation_config.json"] = '\239\187\191{"eos_token_id": [3, 4]}\r\n'
    local model = fixtures.load(files)
    assert.equal(wick.bfloat16, model(expected.ids).dtype)
    assert.same({ 3, 4 }, model.config.eos_token_id)
    assert.is_false(model.training or model.norm.weight.requires_grad)
    model = fixtures.load(files, { model_only = true, dtype = "float64", device = "meta" })
    assert.is_true(model.norm.weight.is_meta and model.norm.weight.dtype == wick.float64)
    support.raises("TypeError", "floating", fixtures.load, files, { dtype = "int8" })
  end)

  it("falls back to pytorch_model.bin, or its shards", function()
    files["pytorch_model.bin"], files["model.safetensors"] = files["model.safetensors"], nil
    support.close(expected.logits, fixtures.load(files)(expected.ids), 1e-4)
    shard("b.safetensors")
    files["pytorch_model.bin.index.json"] = files["model.safetensors.index.json"]
    files["pytorch_model.bin"], files["model.safetensors.index.json"] = nil, nil
    support.close(expected.logits, fixtures.load(files)(expected.ids), 1e-4)
  end)

  it("has the tokenizer cut a text to what the model takes", function()
    local tokenizer_file = require("wick.json").read("spec/text/reference.json").tokenizers.bert.file
    files["tokenizer.json"], files["tokenizer_config.json"] = tokenizer_file, '{"model_max_length": 1e30}'
    assert.equal(16, select(2, fixtures.load(files, {})).model_max_length)

    files, expected, state = fixtures.read("roberta")
    for name in pairs(state) do
      state[name] = not name:find("classifier") and state[name] or nil
    end
    files["config.json"] = files["config.json"]:gsub("ForSequenceClassification", "Model")
    files["model.safetensors"], files["tokenizer.json"] = wick.serialize(state), tokenizer_file
    assert.equal(14, select(2, fixtures.load(files, {})).model_max_length)
    files["sentence_bert_config.json"] = '{"max_seq_length": 5}'
    local _, tokenizer = fixtures.load(files, {})
    assert.same({ 1, 5 }, tokenizer(("a "):rep(20), { truncation = true }).input_ids.shape)
  end)

  it("never reads a tensor that the model does not use", function()
    state["lm_head.weight"] = wick.zeros(1000, 1000)
    files["model.safetensors"] = wick.serialize(state)
    wick.set_memory_limit(wick.memory_stats("cpu").allocated_bytes + 1e6, "cpu")
    finally(function()
      wick.set_memory_limit(nil, "cpu")
    end)
    local model = fixtures.load(files)
    wick.set_memory_limit(nil, "cpu")
    support.close(expected.logits, model(expected.ids), 1e-4)
  end)

  it("names what is wrong with a folder", function()
    local config = files["config.json"]
    local function refuses(kind, fragments, old, new)
      files["config.json"] = config:gsub(old, new)
      support.raises(kind, fragments, fixtures.load, files)
    end
    refuses("NotImplementedError", { "config.json", '"t5"', "it has bert" }, '"qwen2"', '"t5"')
    refuses("NotImplementedError", '"yarn"', '"default"', '"yarn"')
    refuses("NotImplementedError", "quantization_config", "^{", '{"quantization_config": {"bits": 4},')
    refuses("IOError", { "config.json", "'hidden_size' in Llama" }, '"hidden_size": 8', '"hidden_size": "8"')
    refuses("IOError", { "config.json", "line 2" }, "^{\n", "{\n,")
    refuses("IOError", "Size mismatch", '"vocab_size": 23', '"vocab_size": 24')
    refuses("IOError", 'lack "layers.2.', '"num_hidden_layers": 2', '"num_hidden_layers": 3')
    refuses("IOError", 'have "layers.1.', '"num_hidden_layers": 2', '"num_hidden_layers": 1')
    refuses("IOError", "limit of 1000 layers", '"num_hidden_layers": 2', '"num_hidden_layers": 1001')
    files["config.json"] = config
    support.raises("IOError", { "no tokenizer.json", "model_only" }, fixtures.load, files, {})
    files["model.safetensors"] = nil
    support.raises("IOError", "no model.safetensors", fixtures.load, files)
    support.raises("IOError", "neither a folder nor a name", wick.models.from_pretrained, "./no/such/folder")
  end)
end)
