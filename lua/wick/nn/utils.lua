---wick.nn.utils: tools that work on a module's parameters or on its inputs.

local core = require "wick.core"
local names = require "wick.names"

---@class wick.nn.utils
local utils = core.namespaces["nn.utils"]
utils.rnn = require "wick.nn.utils.rnn"

return names.guard(utils, "wick.nn.utils")
