---What every published model shares: it loads a checkpoint under the publisher's names, or under its own.
local errors = require "wick.errors"
local json = require "wick.json"
local signature = require "wick.signature"
local wick = require "wick"

---@class wick.models.Model : wick.nn.Module
---@field config table the fields of its config.json that it uses
---@field RENAMES {[1]: string, [2]: string|table|function|false}[] gsub's arguments, in turn; false drops a tensor
local Model = wick.nn.Module:extend("Model")

Model.RENAMES = {}

---@param name string in a checkpoint
---@return string? name nil for a tensor that the model does not use
function Model:own_name(name)
  for _, rule in ipairs(self.RENAMES) do
    if not rule[2] and name:find(rule[1]) then return nil end
    name = rule[2] and name:gsub(rule[1], rule[2]) or name
  end
  return name
end

local LOAD = signature.new("load_state_dict", "table state_dict")

---@param state table<string, wick.Tensor>
function Model:load_state_dict(state, ...)
  local own = {}
  for name, tensor in pairs(LOAD:unpack(state)) do
    name = self:own_name(tostring(name))
    if name then own[name] = tensor end
  end
  return wick.nn.Module.load_state_dict(self, own, ...)
end

---@param width integer
---@param heads integer
---@return integer
function Model.head_width(width, heads)
  if width % heads ~= 0 then
    errors.raise("ValueError", ("%d heads do not divide a width of %d"):format(heads, width))
  end
  return math.floor(width / heads)
end

---The names of a classifier's classes, by position.
---@param config table
---@return string[]
function Model.labels_in(config)
  local given, labels = json.fields("a classifier", "table id2label=None, depth num_labels=2", config), {}
  local names = given.id2label or {}
  while names[tostring(#labels)] or not given.id2label and #labels < given.num_labels do
    labels[#labels + 1] = names[tostring(#labels)] or ("LABEL_" .. #labels)
  end
  return labels
end

local IMAGES = signature.new("forward", "Tensor images")

---@param images wick.Tensor
---@return wick.Tensor images
function Model.check_images(images)
  if IMAGES:unpack(images).ndim == 4 and images:is_floating_point() then return images end
  local message = "Expected floating {batch, channels, height, width} but got %s %s"
  message = message:format(tostring(images.dtype), signature.show(images.shape))
  local hint = "prepare it with from_pretrained's second result"
  return IMAGES:blame("images", images.ndim == 4 and "TypeError" or "ShapeError", message, hint) --[[@as wick.Tensor]]
end

return Model
