---wick.nn.utils: tools that work on a module's parameters or on its inputs.

local names = require "wick.names"

---@class wick.nn.utils
local utils = { rnn = require "wick.nn.utils.rnn" }

return names.guard(utils, "wick.nn.utils")
