---wick.amp: training in mixed precision.
local names = require "wick.names"

return names.defer({}, "wick.amp", { autocast = { "wick.amp.autocast", "autocast" }, GradScaler = "wick.amp.scaler" })
