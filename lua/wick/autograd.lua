---wick.autograd: backward and grad, which are operators, and what is built on them in Lua.
local core = require "wick.core"
local names = require "wick.names"

---@class wick.autograd
local autograd = core.namespaces.autograd

return names.defer(autograd, "wick.autograd", {
  Function = "wick.autograd.function",
  functional = "wick.autograd.functional",
  gradcheck = { "wick.autograd.gradcheck", "gradcheck" },
  gradgradcheck = { "wick.autograd.gradcheck", "gradgradcheck" },
})
