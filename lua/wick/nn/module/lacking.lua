---Methods that only PyTorch's or Torch7's modules have, which say what to write instead.
---
---A module's unset field must read as nil, so these are a fixed few, with names that no one gives to a field.

local class = require "wick.nn.module.class"
local names = require "wick.names"

getmetatable(class.Module).__index = names.refusals(
  "A module",
  [[accGradParameters clearState evaluate getParameters new register_backward_hook share_memory
    updateGradInput updateOutput updateParameters zeroGradParameters]]
)
