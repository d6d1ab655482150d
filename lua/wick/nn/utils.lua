---wick.nn.utils: tools that work on a module's parameters or on its inputs.

local core = require "wick.core"
local names = require "wick.names"

---@class wick.nn.utils
local utils = core.namespaces["nn.utils"]
utils.rnn = require "wick.nn.utils.rnn"

local deferred = {}
names.held_by(deferred, "wick.nn.utils.weights", "remove_spectral_norm remove_weight_norm spectral_norm weight_norm")
names.held_by(
  deferred,
  "wick.nn.utils.parameters",
  "fuse_conv_bn_eval fuse_linear_bn_eval parameters_to_vector skip_init vector_to_parameters"
)

return names.defer(utils, "wick.nn.utils", deferred)
