local core = require "wick.core"
local signature = require "wick.signature"
local wick = require "wick"

local PARAMETER = signature.new("Parameter", "Tensor data=None, bool requires_grad=true")

---A tensor that registers itself when it is assigned to a module. It shares `data`'s memory, but not its history.
---@param ... any `data`, and `requires_grad`, which is true unless given
---@return wick.Tensor
return function(...)
  local data, requires_grad = PARAMETER:unpack(...)
  return (wick.keep(core.as_parameter(data or wick.empty(0), requires_grad)))
end
