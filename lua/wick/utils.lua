---wick.utils: where PyTorch keeps checkpointing and data loading.
local names = require "wick.names"

return names.defer({}, "wick.utils", { checkpoint = "wick.utils.checkpoint", data = "wick.data" })
