---wick.nn.functional: the operators, and the few functions that are written in Lua.

local core = require "wick.core"
local names = require "wick.names"
local signature = require "wick.signature"

local F = names.guard(core.functional, "wick.nn.functional")

local TRIPLET = signature.new(
  "triplet_margin_with_distance_loss",
  "Tensor anchor, Tensor positive, Tensor negative, callable distance_function=None, float margin=1, "
    .. "bool swap=false, {none|mean|sum} reduction=mean"
)

---The triplet loss under any distance, `distance_function(a, b)`; by default the Euclidean one.
---@param ... any anchor, positive, negative, and the options `distance_function`, `margin`, `swap` and `reduction`
---@return wick.Tensor
function F.triplet_margin_with_distance_loss(...)
  local anchor, positive, negative, distance, margin, swap, reduction = TRIPLET:unpack(...)
  if not distance then
    return F.triplet_margin_loss(anchor, positive, negative, { margin = margin, swap = swap, reduction = reduction })
  end
  if margin <= 0 then TRIPLET:blame("margin", "ValueError", "Expected a number above 0") end
  local near, far = distance(anchor, positive), distance(anchor, negative)
  if swap then far = far:minimum((distance(positive, negative))) end
  local losses = (near - far + margin):clamp_min(0)
  return reduction == "none" and losses or losses[reduction](losses)
end

---Multi-head attention with its projections, as nn.MultiheadAttention computes it.
---@param ... any PyTorch's arguments
---@return wick.Tensor output
---@return wick.Tensor? weights
function F.multi_head_attention_forward(...)
  return require("wick.nn.attention").functional(...)
end

return F
