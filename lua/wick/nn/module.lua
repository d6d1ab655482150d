---nn.Module, with the methods that each of these files adds.

require "wick.nn.module.conversion"
require "wick.nn.module.hooks"
require "wick.nn.module.lacking"
require "wick.nn.module.members"
require "wick.nn.module.state_dict"

return require("wick.nn.module.class").Module
