-- Says what a picture shows: luajit examples/classify.lua PICTURE [MODEL]
-- MODEL is a ViT by default. Try microsoft/resnet-50, or timm/resnet18.a1_in1k, whose classes have only numbers.
-- cat.jpg is "Chelsea" by Stefan van der Walt, under CC0.
local wick = require "wick"

local path = assert(arg[1], "name a PNG or a JPEG, such as examples/cat.jpg")
local model, preprocess = wick.models.from_pretrained(arg[2] or "google/vit-base-patch16-224")
local chances, classes = model(preprocess(path))[1]:softmax(1):topk(3)
for i = 1, #classes do
  print(("%3.0f%%  %s"):format(100 * chances[i], model.labels and model.labels[classes[i]] or "class " .. classes[i]))
end
