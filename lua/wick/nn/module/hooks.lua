---Functions that run around a module's forward, its backward, and the saving and loading of its state. Only a module
---that has some pays for them: it gets another `__call`.

local class = require "wick.nn.module.class"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"
local varargs = require "wick.varargs"

local pack, unpack = varargs.pack, varargs.unpack

---@class wick.nn.Module
local Module = class.Module

local function call_with_hooks(module, ...)
  local hooks, args = tree.state(module).hooks or {}, pack(...)
  for _, entry in ipairs(hooks.before or {}) do
    local changed = pack(entry.hook(module, args))
    local is_list = changed.n == 1 and type(changed[1]) == "table" and not getmetatable(changed[1])
    if changed[1] ~= nil then args = is_list and changed[1] or changed end
  end
  local watch = (hooks.backward or hooks.before_backward) and require("wick.nn.module.backward_hooks")
  local watch_outputs
  if watch then
    args, watch_outputs = watch(module, hooks.before_backward or {}, hooks.backward or {}, args)
  end
  local outputs = pack(class.call(module, unpack(args, 1, args.n or #args)))
  for _, entry in ipairs(hooks.after or {}) do
    local changed = pack(entry.hook(module, args, unpack(outputs, 1, outputs.n)))
    if changed[1] ~= nil then outputs = changed end
  end
  if watch_outputs then outputs = watch_outputs(outputs) end
  return unpack(outputs, 1, outputs.n)
end

---Lists are replaced and never edited, so a hook may add or remove hooks while they run.
local function set_hooks(state, stage, entries)
  state.hooks = state.hooks or {}
  tracing.before_change(state.hooks, stage, state.born)
  state.hooks[stage] = entries[1] and entries or nil
  state.__call = next(state.hooks) and call_with_hooks or class.call
end

local function entries_without(state, stage, unwanted)
  local entries = {}
  for _, entry in ipairs(state.hooks and state.hooks[stage] or {}) do
    if entry ~= unwanted then entries[#entries + 1] = entry end
  end
  return entries
end

---@param module wick.nn.Module
---@param stage "before"|"after"
---@param entry table one of the module's hooks
local function remove(module, stage, entry)
  local state = tree.state(module)
  set_hooks(state, stage, entries_without(state, stage, entry))
end

local function registrar(call, stage)
  return signature.method(call, "callable hook, *, bool prepend=false", function(self, hook, prepend)
    local state, entry = tree.state(self), { hook = hook }
    local entries = entries_without(state, stage, nil)
    table.insert(entries, prepend and 1 or #entries + 1, entry)
    set_hooks(state, stage, entries)
    return {
      remove = function()
        remove(self, stage, entry)
      end,
    }
  end)
end

---@alias wick.nn.AddHook fun(self: wick.nn.Module, hook: function, options?: {prepend: boolean}): {remove: function}

---Calls `hook(module, args)` before forward, with an array of the arguments. It may return new ones.
---@type wick.nn.AddHook
Module.register_forward_pre_hook = registrar("register_forward_pre_hook", "before")

---Calls `hook(module, args, output...)` after forward. It may return new outputs.
---@type wick.nn.AddHook
Module.register_forward_hook = registrar("register_forward_hook", "after")

---Calls `hook(module, grad_outputs)` when backward reaches the module's outputs. It may return a new array.
---@type wick.nn.AddHook
Module.register_full_backward_pre_hook = registrar("register_full_backward_pre_hook", "before_backward")

---Calls `hook(module, grad_inputs, grad_outputs)` once backward has the gradients of the module's arguments. It may
---return a new array of those.
---@type wick.nn.AddHook
Module.register_full_backward_hook = registrar("register_full_backward_hook", "backward")

---Calls `hook(module, prefix, keep_vars)` before a state dict is made of the module or one above it.
---@type wick.nn.AddHook
Module.register_state_dict_pre_hook = registrar("register_state_dict_pre_hook", "before_saving")

---Calls `hook(module, state_dict, prefix)` after that. It may edit the state dict.
---@type wick.nn.AddHook
Module.register_state_dict_post_hook = registrar("register_state_dict_post_hook", "after_saving")

---Calls `hook(module, state_dict, prefix)` before a state dict is checked and loaded. It may edit that, which is a copy
---of the caller's table.
---@type wick.nn.AddHook
Module.register_load_state_dict_pre_hook = registrar("register_load_state_dict_pre_hook", "before_loading")

---Calls `hook(module, {missing_keys = ..., unexpected_keys = ...})` once a state dict has been loaded.
---@type wick.nn.AddHook
Module.register_load_state_dict_post_hook = registrar("register_load_state_dict_post_hook", "after_loading")

---One stage's hooks in a whole tree, each with its module: parents first before, and last after.
---@param module wick.nn.Module
---@param stage "before_saving"|"after_saving"|"before_loading"|"after_loading"
---@param prefix string what the module's keys start with
---@param found? table the list so far
---@return {hook: function, module: wick.nn.Module, prefix: string}[]
local function gather(module, stage, prefix, found)
  found = found or {}
  local function add_own()
    for _, entry in ipairs((tree.state(module).hooks or {})[stage] or {}) do
      found[#found + 1] = { hook = entry.hook, module = module, prefix = prefix }
    end
  end
  local is_before = stage == "before_saving" or stage == "before_loading"
  if is_before then add_own() end
  tree.each(module, "module", function(key, child)
    gather(child, stage, prefix .. key .. ".", found)
  end)
  if not is_before then add_own() end
  return found
end

return { gather = gather, remove = remove }
