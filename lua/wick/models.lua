---Published architectures, and loading and running their published weights.
local generation = require "wick.models.generation"

return require("wick.names").guard({
  BERT = require "wick.models.bert",
  Decoder = require "wick.models.decoder",
  GPT2 = require "wick.models.gpt2",
  Llama = require "wick.models.llama",
  ResNet = require "wick.models.resnet",
  ViT = require "wick.models.vit",
  from_pretrained = require "wick.models.pretrained",
  generate = generation.generate,
  stream = generation.stream,
}, "wick.models")
