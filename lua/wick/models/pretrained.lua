---from_pretrained: builds the model that a folder describes on meta, then reads its weights straight to their device.
local errors = require "wick.errors"
local hub = require "wick.hub"
local json = require "wick.json"
local signature = require "wick.signature"
local wick = require "wick"

local function tokenizer(source, model)
  local made = wick.Tokenizer.from_source(source, "save one with transformers, or pass {model_only = true}")
  local context = model.context or model.sizes.context
  made.model_max_length = math.min(made.model_max_length or context, context)
  return made
end

---sentence-transformers cuts a text at the length that the model was trained on.
local function encoder_tokenizer(source, model)
  local made, path = tokenizer(source, model), not model.classifier and source:find("sentence_bert_config.json") or nil
  local given = json.blaming(path, json.fields, "an embedder", "count max_seq_length=None", json.read(path))
  made.model_max_length = math.min(given.max_seq_length or math.huge, made.model_max_length)
  made.pad_token_id = made.pad_token_id or model.config.pad_token_id
  return made
end

local function timm_preprocess(source, model, config)
  return json.blaming(source:need("config.json"), require("wick.models.preprocess").from_timm, config, model)
end

local function transformers_preprocess(source, model)
  local path = source:need("preprocessor_config.json", "pass {model_only = true}")
  return json.blaming(path, require("wick.models.preprocess").from_transformers, json.read(path), model)
end

local function read_stops(source, model)
  local path = source:find("generation_config.json")
  local given = json.blaming(path, json.fields, "generation", "ints eos_token_id=None", json.read(path))
  model.config.eos_token_id = given.eos_token_id or model.config.eos_token_id
end

local POOLING_NAMES = { cls_token = "cls", mean_tokens = "mean" }

local function pooling_in(config)
  local modes = { type(config.pooling_mode) == "string" and config.pooling_mode or nil }
  for key, value in pairs(config) do
    local mode = value == true and tostring(key):match("^pooling_mode_(.*)")
    if mode then modes[#modes + 1] = POOLING_NAMES[mode] or mode end
  end
  table.sort(modes)
  return table.concat(modes, " and ")
end

---Follows sentence-transformers' list of stages. One that wick lacks goes into `pooling`, which `embed` then refuses.
local function read_pooling(source, model)
  local path = not model.classifier and source:find("modules.json")
  if not path then return end
  model.normalizes = false
  for _, stage in ipairs(json.read(path)) do
    stage = json.blaming(path, json.fields, "a module", "string type, string path", stage)
    local kind = stage.type:match("[^.]*$")
    if kind == "Pooling" then
      model.pooling = pooling_in(json.read(source:need(stage.path .. "/config.json")))
    elseif kind == "Normalize" then
      model.normalizes = true
    elseif kind ~= "Transformer" then
      model.pooling = model.pooling .. " then " .. kind
    end
  end
end

local BERT = { class = "BERT", settings = read_pooling, companion = encoder_tokenizer }
local LLAMA = { class = "Llama", settings = read_stops, companion = tokenizer }
local TIMM = { class = "ResNet", companion = timm_preprocess }
local FAMILIES = {
  bert = BERT,
  distilbert = BERT,
  gpt2 = { class = "GPT2", settings = read_stops, companion = tokenizer },
  llama = LLAMA,
  mistral = LLAMA,
  qwen2 = LLAMA,
  qwen3 = LLAMA,
  resnet = { class = "ResNet", companion = transformers_preprocess },
  roberta = BERT,
  vit = { class = "ViT", companion = transformers_preprocess },
}

---A model is built before its weights are read, so nothing else would stop a wrong count.
local MOST_LAYERS = 1000

local function family_of(config)
  local layers = config.num_hidden_layers or config.n_layer or config.n_layers
  if type(layers) == "number" and layers > MOST_LAYERS then
    errors.raise("ValueError", ("It is past the limit of %d layers"):format(MOST_LAYERS))
  end
  if config.pretrained_cfg and config.architecture then return TIMM end
  return json.choose("model_type", FAMILIES, json.fields("a model", "string model_type", config).model_type)
end

local function shards_in(index)
  local shards, seen = {}, {}
  for _, shard in pairs(json.fields("an index", "table weight_map", index).weight_map) do
    if not seen[shard] then shards[#shards + 1] = json.fields("weight_map", "string file", { file = shard }).file end
    seen[shard] = true
  end
  table.sort(shards)
  return shards
end

---@return string[] paths
local function weight_files(source)
  for _, name in ipairs({ "model.safetensors", "pytorch_model.bin" }) do
    local whole = source:find(name)
    if whole then return { whole } end
    local index = source:find(name .. ".index.json")
    if index then
      local paths = json.blaming(index, shards_in, json.read(index))
      for i, shard in ipairs(paths) do
        paths[i] = source:need(shard)
      end
      return paths
    end
  end
  return { source:need("model.safetensors", "pytorch_model.bin, or shards of either, would also do") }
end

local function load_weights(model, paths, device, dtype)
  local state = {}
  for _, path in ipairs(paths) do
    local used = {}
    for name in pairs(wick.load(path, { device = "meta" })) do
      used[#used + 1] = model:own_name(name) and name
    end
    for name, tensor in pairs(wick.load(path, { device = device, dtype = dtype, names = used })) do
      state[name] = tensor
    end
  end
  return state
end

local function check_names(missing, unexpected)
  local lack = missing[1] and ('Its weights lack "%s"'):format(missing[1])
  local fault = lack or unexpected[1] and ('Its weights have "%s", which the model does not'):format(unexpected[1])
  if fault then errors.raise("ValueError", fault, "check that config.json and the weights are of the same model") end
end

local STORED_DTYPES = { float16 = wick.float16, bfloat16 = wick.bfloat16 }
local FROM_PRETRAINED =
  signature.new("from_pretrained", hub.PARAMETERS .. ", any device=None, any dtype=None, bool model_only=false")

---@class wick.models.PretrainedOptions : wick.hub.Options
---@field device? wick.DeviceLike the cpu by default
---@field dtype? wick.DtypeLike by default the one that config.json names, or float32
---@field model_only? boolean whether to do without the tokenizer or the preprocessing

---Loads a model, in evaluation mode and with its parameters frozen.
---@param name string a folder, or a name on the Hugging Face Hub
---@param options? wick.models.PretrainedOptions
---@return wick.models.Model model
---@return any companion the wick.Tokenizer or wick.models.Preprocess that makes its input; nil with model_only
local function from_pretrained(name, options)
  local call = FROM_PRETRAINED:bind(name, options)
  if not wick.empty(0, { device = call.device or "cpu", dtype = call.dtype }):is_floating_point() then
    FROM_PRETRAINED:blame("dtype", "TypeError", "Expected a floating dtype but got " .. tostring(call.dtype))
  end
  local source = hub.open(call)
  local path = source:need("config.json")
  local config = json.read(path)
  local family = json.blaming(path, family_of, config)
  json.blaming(path, json.require, config, { quantization_config = false })
  local dtype = call.dtype or STORED_DTYPES[config.dtype or config.torch_dtype] or wick.float32
  local model = json.blaming(path, wick.models[family.class], config, { device = "meta", dtype = dtype })
  if family.settings then family.settings(source, model) end
  local companion = not call.model_only and family.companion(source, model, config) or nil
  local state = load_weights(model, weight_files(source), call.device, dtype)
  json.blaming(name, function()
    check_names(model:load_state_dict(state, { assign = true, strict = false }))
  end)
  return model:requires_grad_(false):eval(), companion
end

return from_pretrained
