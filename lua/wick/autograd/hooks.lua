---The methods that put a hook on a tensor.
local callbacks = require "wick.autograd.callbacks"
local core = require "wick.core"
local errors = require "wick.errors"

local hooks = {}

local function check_hook(hook, call)
  if errors.is_callable(hook) then return end
  errors.raise(
    "TypeError",
    ("Expected a function but got %s for argument #2 'hook' in call to %s"):format(type(hook), call),
    ("write x:%s(function(...) ... end)"):format(call)
  )
end

---Calls `hook(grad)` whenever backward has the tensor's whole gradient. It may return another to use in its place.
---@param tensor wick.Tensor
---@param hook fun(grad: wick.Tensor): wick.Tensor?
---@return wick.RemovableHandle
function hooks.register_hook(tensor, hook)
  check_hook(hook, "register_hook")
  return callbacks.add_hook(tensor, function(grad)
    local replacement = hook(grad)
    if replacement ~= nil and (not core.is_tensor(replacement) or core.is_freed(replacement)) then
      local found = core.is_freed(replacement) and "freed tensor" or type(replacement)
      errors.raise("TypeError", "A hook returns a tensor or nothing, not a " .. found)
    end
    return { replacement }
  end, false, "register_hook")
end

---Calls `hook(leaf)` whenever backward has added to the leaf's `.grad`.
---@param leaf wick.Tensor
---@param hook fun(leaf: wick.Tensor)
---@return wick.RemovableHandle
function hooks.register_post_accumulate_grad_hook(leaf, hook)
  check_hook(hook, "register_post_accumulate_grad_hook")
  return callbacks.add_hook(leaf, function(same_leaf)
    -- The user's own handle, since a table that is keyed by tensors tells handles apart.
    hook(core.is_freed(leaf) and same_leaf or leaf)
  end, true, "register_post_accumulate_grad_hook")
end

return hooks
