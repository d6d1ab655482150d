-- Each parser as a target for damaged input: `seeds()` gives sound files, and `read(bytes, folder)` uses one as a user
-- would. It must return, or raise one of wick's errors of the kinds in `raises`.
local fixtures = require "spec.models.fixtures"
local json = require "wick.json"
local utils = require "pl.utils"
local wick = require "wick"

local function files(folder, names)
  return function()
    local seeds = {}
    for name in names:gmatch("%S+") do
      seeds[#seeds + 1] = assert(utils.readfile(folder .. name, true))
    end
    return seeds
  end
end

local function written(path, bytes)
  assert(utils.writefile(path, bytes, true))
  return path
end

local function text_reference()
  return json.read("spec/text/reference.json")
end

local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---Copying reads every element, so a view that left its storage would show.
local function read_tensors(bytes)
  local tensors = wick.deserialize(bytes)
  for _, x in pairs(wick.is_tensor(tensors) and { tensors } or tensors) do
    if x:numel() < 1e6 then x:clone() end
  end
end

local function tensor_format(folder, names)
  return { seeds = files(folder, names), read = read_tensors, raises = "IOError" }
end

local BAD_FILE = "IOError NotImplementedError"

---A file that loads may still describe something that cannot run, but must say so with an error of wick's.
local function use(fn)
  local ok, err = pcall(fn)
  if not ok and not wick.error_kind(err) then error(err, 0) end
end

local targets = {
  safetensors = tensor_format("spec/io/", "reference.safetensors"),
  pytorch = tensor_format("spec/io/formats/", "checkpoint.pt protocol4.pt lone.pt"),
  pickle = tensor_format("spec/io/formats/", "legacy.pt"),
  numpy = tensor_format("spec/io/formats/", "grid.npy stored.npz deflated.npz"),
  gguf = tensor_format("spec/io/formats/", "model.gguf"),
}

targets.image = {
  seeds = files(
    "spec/io/images/",
    "gamma.png palette.png deep.png interlaced.png turned6.jpg turned7.jpg ink.jpg progressive.jpg"
  ),
  read = function(bytes)
    wick.image.decode(bytes)
  end,
  raises = "IOError OutOfMemoryError",
}

targets.onnx = {
  seeds = files(
    "spec/onnx/models/",
    "early.onnx recent.onnx elementwise.onnx indexing.onnx windows.onnx recurrent.onnx"
  ),
  read = function(bytes, folder)
    local model = wick.onnx.load(written(folder .. "/model.onnx", bytes))
    for _, shape in ipairs({ { 1, 4, 4, 5 }, { 3, 4, 3 } }) do
      use(function()
        model(wick.ones(shape))
      end)
    end
  end,
  raises = BAD_FILE,
}

targets.tokenizer = {
  seeds = function()
    local tokenizers, seeds = text_reference().tokenizers, {}
    for i, name in ipairs(sorted_keys(tokenizers)) do
      seeds[i] = tokenizers[name].file
    end
    return seeds
  end,
  read = function(bytes, folder)
    local tokenizer = wick.Tokenizer.from_file(written(folder .. "/tokenizer.json", bytes))
    use(function()
      local ids = tokenizer:encode("The  keeper's 12 lamps <mask> мир 世界 a\204\129<end> \0", "<s>x--y")
      tokenizer:decode(ids)
      tokenizer({ "lamp", "" })
    end)
  end,
  raises = BAD_FILE,
  is_text = true,
}

local reference, chat_tokenizer

targets.template = {
  seeds = function()
    local seeds = {}
    for i, case in ipairs(text_reference().templates) do
      seeds[i] = case[1]
    end
    return seeds
  end,
  read = function(bytes, folder)
    reference = reference or text_reference()
    chat_tokenizer = chat_tokenizer
      or wick.Tokenizer.from_file(written(folder .. "/tokenizer.json", reference.tokenizers.llama3.file))
    chat_tokenizer.chat_template = bytes
    chat_tokenizer:apply_chat_template(reference.messages, { add_generation_prompt = true })
  end,
  raises = "ValueError NotImplementedError",
  is_text = true,
}

---The JSON files of a model's folder, one to a line.
local FOLDER_FILES = { "config.json", "generation_config.json", "tokenizer_config.json", "preprocessor_config.json" }
local COMPANIONS = '\n{"eos_token_id": [3, 4]}'
  .. '\n{"eos_token": {"content": "</s>"}, "model_max_length": 9,'
  .. ' "chat_template": [{"name": "default", "template": ""}]}'
  .. '\n{"size": {"shortest_edge": 8}, "crop_pct": 0.9, "do_center_crop": true, "crop_size": {"height": 8, "width": 8},'
  .. ' "resample": 3, "image_mean": [0.5, 0.5, 0.5], "image_std": 0.2}'
local MODELS = { "gpt2", "llama", "qwen3", "bert_texts", "distilbert", "roberta", "vit" }

local weights

local function weights_for(bytes)
  weights = weights or {}
  local name = MODELS[tonumber(bytes:sub(1, 1)) or 1] or MODELS[1]
  weights[name] = weights[name] or fixtures.read(name)["model.safetensors"]
  return weights[name]
end

targets.config = {
  seeds = function()
    local seeds = {}
    for i, name in ipairs(MODELS) do
      seeds[i] = i .. fixtures.read(name)["config.json"]:gsub("%s+", " ") .. COMPANIONS
    end
    return seeds
  end,
  read = function(bytes, folder)
    reference = reference or text_reference()
    written(folder .. "/tokenizer.json", reference.tokenizers.words.file)
    written(folder .. "/model.safetensors", weights_for(bytes))
    local lines = utils.split(bytes:sub(2), "\n", true)
    for i, name in ipairs(FOLDER_FILES) do
      written(folder .. "/" .. name, lines[i] or "{}")
    end
    local model, companion = wick.models.from_pretrained(folder)
    use(function()
      if type(companion) == "function" then return model(companion(wick.ones(3, 9, 10, { dtype = "uint8" }))) end
      companion("a", { truncation = true })
      model(wick.tensor({ { 1, 2 } }, { dtype = "int64" }))
    end)
  end,
  raises = BAD_FILE,
  is_text = true,
}

return { by_name = targets, names = sorted_keys(targets) }
