---ResNet (He et al., 2015) and ResNeXt, under the names that timm and torchvision give their weights.
local Model = require "wick.models.model"
local json = require "wick.json"
local wick = require "wick"
local nn, F = wick.nn, wick.nn.functional

local function convolution(inputs, outputs, size, stride, groups, options)
  return nn.Conv2d(inputs, outputs, size, stride, math.floor(size / 2), 1, groups, false, options)
end

---Two 3 by 3 convolutions; or, given the `inner` channels of a bottleneck, one between two 1 by 1.
local Block = nn.Module:extend("Block")

function Block:init(inputs, outputs, stride, inner, groups, options)
  local steps = inner
      and { { inputs, inner, 1, 1, 1 }, { inner, inner, 3, stride, groups }, { inner, outputs, 1, 1, 1 } }
    or { { inputs, outputs, 3, stride, 1 }, { outputs, outputs, 3, 1, 1 } }
  for i, step in ipairs(steps) do
    self["conv" .. i] = convolution(step[1], step[2], step[3], step[4], step[5], options)
    self["bn" .. i] = nn.BatchNorm2d(step[2], options)
  end
  if stride > 1 or inputs ~= outputs then
    self.downsample =
      nn.Sequential(convolution(inputs, outputs, 1, stride, 1, options), nn.BatchNorm2d(outputs, options))
  end
end

function Block:forward(x)
  local y = self.bn2(self.conv2(self.bn1(self.conv1(x)):relu_()))
  if self.conv3 then y = self.bn3(self.conv3(y:relu_())) end
  return y:add_(self.downsample and self.downsample(x) or x):relu_()
end

---The blocks in each stage. `inner` is the channels inside the first stage's bottlenecks, where there are any.
local ARCHITECTURES = {
  resnet18 = { 2, 2, 2, 2 },
  resnet26 = { 2, 2, 2, 2, inner = 64 },
  resnet34 = { 3, 4, 6, 3 },
  resnet50 = { 3, 4, 6, 3, inner = 64 },
  resnet101 = { 3, 4, 23, 3, inner = 64 },
  resnet152 = { 3, 8, 36, 3, inner = 64 },
  wide_resnet50_2 = { 3, 4, 6, 3, inner = 128 },
  wide_resnet101_2 = { 3, 4, 23, 3, inner = 128 },
  resnext50_32x4d = { 3, 4, 6, 3, inner = 128, groups = 32 },
  resnext101_32x8d = { 3, 4, 23, 3, inner = 256, groups = 32 },
}

---@class wick.models.ResNet : wick.models.Model
---@field labels? string[] the name of each class, if the config has them
---@overload fun(config?: table, options?: wick.TensorOptions): wick.models.ResNet
local ResNet = Model:extend("ResNet")

local function numbered(start)
  return function(index)
    return start .. math.floor(index + 1)
  end
end

---From transformers' names.
ResNet.RENAMES = {
  { "^resnet%.", "" },
  { "^embedder%.embedder%.convolution", "conv1" },
  { "^embedder%.embedder%.normalization", "bn1" },
  { "^encoder%.stages%.(%d)%.layers", numbered("layer") },
  { "layer%.(%d)%.convolution", numbered("conv") },
  { "layer%.(%d)%.normalization", numbered("bn") },
  { "shortcut%.convolution", "downsample.0" },
  { "shortcut%.normalization", "downsample.1" },
  { "^classifier%.1", "fc" },
}

---The fields of timm's config for one of transformers'.
local function as_timm(given)
  json.require(given, { downsample_in_first_stage = false, downsample_in_bottleneck = false, hidden_act = "relu" })
  local own = json.fields("ResNet", "ints4 depths, string layer_type=bottleneck, table architectures=None", given)
  local blocks = own.depths[1] + own.depths[2] + own.depths[3] + own.depths[4]
  local classifies = own.architectures and own.architectures[1] == "ResNetForImageClassification"
  local labels = classifies and Model.labels_in(given) or nil
  local layers = 2 + blocks * (own.layer_type == "basic" and 2 or 3)
  return { architecture = "resnet" .. layers, num_classes = labels and #labels or 0, label_names = labels }
end

local CONFIG = "string architecture=resnet18, size num_classes=1000, table label_names=None"

---@param config? table the fields of timm's or transformers' config.json; with `num_classes` 0 there is no classifier
---@param options? wick.TensorOptions device and dtype of the weights
function ResNet:init(config, options)
  config = type(config) == "table" and config.depths and as_timm(config) or config or {}
  config, options = json.fields("ResNet", CONFIG, config), options or {}
  local plan, inputs, scale = json.choose("architecture", ARCHITECTURES, config.architecture), 64, 1
  self.config, self.labels = config, config.label_names
  self.conv1 = convolution(3, inputs, 7, 2, 1, options)
  self.bn1 = nn.BatchNorm2d(inputs, options)
  for stage, count in ipairs(plan) do
    local blocks, outputs = nn.ModuleList(), (plan.inner and 256 or 64) * scale
    for i = 1, count do
      local stride = stage > 1 and i == 1 and 2 or 1
      blocks:append(Block(inputs, outputs, stride, plan.inner and plan.inner * scale, plan.groups or 1, options))
      inputs = outputs
    end
    self["layer" .. stage], scale = blocks, 2 * scale
  end
  self.fc = config.num_classes > 0 and nn.Linear(inputs, config.num_classes, options) or nil
end

---@param images wick.Tensor shape {batch, 3, height, width}, normalised
---@return wick.Tensor features shape {batch, channels}
function ResNet:features(images)
  local x = self.check_images(images):contiguous({ memory_format = wick.channels_last })
  x = F.max_pool2d(self.bn1(self.conv1(x)):relu_(), 3, 2, 1)
  for _, blocks in ipairs({ self.layer1, self.layer2, self.layer3, self.layer4 }) do
    for _, block in ipairs(blocks) do
      x = wick.scope(block, x)
    end
  end
  return x:mean({ 3, 4 })
end

---@param images wick.Tensor
---@return wick.Tensor logits {batch, num_classes}; with no classifier, the features
function ResNet:forward(images)
  local x = self:features(images)
  return self.fc and self.fc(x) or x
end

return ResNet
