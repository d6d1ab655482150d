---Prepares pictures the way that a model's files say it was trained.
local image = require "wick.image"
local json = require "wick.json"
local wick = require "wick"

local preprocess = {}

---Takes a path or an image, or an array of them, and gives a batch.
---@alias wick.models.Preprocess fun(pictures: string|wick.Tensor|(string|wick.Tensor)[]): wick.Tensor

local function prepare(steps, picture)
  local x = type(picture) == "string" and image.load(picture) or picture
  if steps.size then x = image.resize(x, steps.size, { interpolation = steps.interpolation }) end
  for dim = 2, steps.crop and steps.crops_early and 3 or 0 do
    x = x:narrow(dim, 1, x:size(dim) - (x:size(dim) - steps.crop[dim - 1]) % 2)
  end
  if steps.crop then x = image.center_crop(x, steps.crop) end
  return image.normalize(x, steps.mean, steps.std)
end

---@return wick.models.Preprocess
local function preparer(steps, model)
  local weight = model:parameters()[1]
  wick.scope(prepare, steps, wick.zeros(3, 224, 224, { dtype = wick.uint8, device = "meta" })) -- to check the steps
  return function(pictures)
    local batch = {}
    for i, picture in ipairs(type(pictures) == "table" and pictures or { pictures }) do
      batch[i] = wick.scope(prepare, steps, picture)
    end
    return wick.stack(batch):to(weight)
  end
end

local TIMM = "ints3 input_size, probability crop_pct=0.875, {center|squash} crop_mode=center, "
  .. "string interpolation=bicubic, table mean, table std"

---@param config table timm's config.json
---@param model wick.nn.Module whose device and dtype the batches follow
function preprocess.from_timm(config, model)
  local steps = json.fields("pretrained_cfg", TIMM, config.pretrained_cfg)
  steps.crop = { steps.input_size[2], steps.input_size[3] }
  steps.size = { math.floor(steps.crop[1] / steps.crop_pct), math.floor(steps.crop[2] / steps.crop_pct) }
  if steps.crop_mode == "center" then steps.size = math.max(steps.size[1], steps.size[2]) end
  return preparer(steps, model)
end

local PROCESSOR = "bool do_resize=true, any size=224, int resample=2, bool do_center_crop=false, any crop_size=224, "
  .. "bool do_normalize=true, any image_mean=0.5, any image_std=0.5, probability crop_pct=None"
local PILLOW_FILTERS = { ["0"] = "nearest", ["2"] = "bilinear", ["3"] = "bicubic" }

---ConvNeXt's processor, which ResNets use, ignores crop_pct from this size on.
local LEAST_UNCROPPED = 384

local function square(size)
  return json.fields("an image processor", "ints2 size", { size = size }).size
end

local function size_in(size)
  if type(size) ~= "table" then return { size, size } end
  return size.shortest_edge or size.height and { size.height, size.width } or size
end

---@param config table transformers' preprocessor_config.json
---@param model wick.nn.Module
function preprocess.from_transformers(config, model)
  local given = json.fields("an image processor", PROCESSOR, config)
  json.require(config, { do_rescale = true, rescale_factor = 1 / 255 })
  local steps = {
    size = given.do_resize and size_in(given.size),
    interpolation = json.choose("resample", PILLOW_FILTERS, tostring(given.resample)),
    crop = given.do_center_crop and square(size_in(given.crop_size)),
    crops_early = true, -- an odd margin's extra pixel comes off the end
    mean = given.do_normalize and given.image_mean or 0,
    std = given.do_normalize and given.image_std or 1,
  }
  if given.crop_pct and steps.size then
    steps.crop = square(steps.size)
    steps.size = steps.crop[1] < LEAST_UNCROPPED and math.floor(steps.crop[1] / given.crop_pct) or steps.crop
  end
  return preparer(steps, model)
end

return preprocess
