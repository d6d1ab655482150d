---A module's tensors as a plain table, and back.

local conversion = require "wick.nn.module.conversion"
local core = require "wick.core"
local errors = require "wick.errors"
local hooks = require "wick.nn.module.hooks"
local signature = require "wick.signature"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

---@class wick.nn.Module
---@field _optional_state? table<string, boolean> counters that older checkpoints lack
---@field _fit_to_state? fun(self: wick.nn.Module, key: string, source: wick.Tensor) a lazy layer takes its size
local Module = require("wick.nn.module.class").Module

local function edit_with_hooks(root, stage, root_prefix, state)
  for _, each in ipairs(hooks.gather(root, stage, root_prefix)) do
    each.hook(each.module, state, each.prefix)
  end
end

local function refuse_extra_state(_, module)
  if module.get_extra_state == nil then return end
  local message = "A state dict holds only tensors, and would lose what %s:get_extra_state gives"
  errors.raise("NotImplementedError", message:format(module.class_name), "keep it in a buffer, with register_buffer")
end

---The parameters and persistent buffers by name. They share the module's memory, and tied ones are one tensor.
---@type fun(self: wick.nn.Module, options?: {prefix?: string, keep_vars?: boolean}): table<string, wick.Tensor>
Module.state_dict = signature.method(
  "state_dict",
  "*, string prefix=None, bool keep_vars=false, any destination=None",
  function(self, prefix, keep_vars, destination)
    local state, detached = destination or {}, {}
    tree.walk(self, refuse_extra_state)
    for _, each in ipairs(hooks.gather(self, "before_saving", prefix or "")) do
      each.hook(each.module, each.prefix, keep_vars)
    end
    for _, slot in ipairs(conversion.slots(self, true)) do
      if not slot.transient then
        detached[slot.tensor] = detached[slot.tensor] or keep_vars and slot.tensor or slot.tensor:detach()
        state[(prefix or "") .. slot.name] = detached[slot.tensor]
      end
    end
    edit_with_hooks(self, "after_saving", prefix or "", state)
    return state
  end
)

local NAMES_SHOWN = 8

local function quote(names)
  local shown = '"' .. table.concat(names, '", "', 1, math.min(#names, NAMES_SHOWN)) .. '"'
  return #names > NAMES_SHOWN and ("%s and %d more"):format(shown, #names - NAMES_SHOWN) or shown
end

local function fail(kind, message, hint)
  errors.raise(kind, message .. " in call to load_state_dict", hint)
end

local function check_source(slot, source, assign)
  local name, tensor = slot.name, slot.tensor
  if not core.is_tensor(source) then
    fail("TypeError", ('Expected a tensor but got %s for "%s"'):format(signature.show(source), name))
  end
  if tensor.ndim == 0 and source.ndim == 1 and source:numel() == 1 then source = source:reshape(tensor.shape) end
  if not source:is_same_size(tensor) then
    local given, own = signature.show(source.shape), signature.show(tensor.shape)
    local transposed = source.ndim == 2 and source.T:is_same_size(tensor)
    local message = ('Size mismatch for "%s": the state has %s but the module has %s'):format(name, given, own)
    local hint = "build the module with the sizes that it was saved with, or drop the key and pass {strict = false}"
    if tree.is_quantized(slot.owner) then
      hint = "build the module with the sizes and the bits that it was saved with"
    end
    fail("ShapeError", message, transposed and "it may be stored transposed; load its .T" or hint)
  end
  if assign then
    if tensor.requires_grad and not (source:is_floating_point() or source:is_complex()) then
      local message = ('Cannot assign a tensor of %s to "%s", which requires a gradient'):format(
        tostring(source.dtype),
        name
      )
      fail("TypeError", message, "freeze it first with requires_grad_(false)")
    end
  elseif tensor.is_meta then
    local hint = "give the module memory first with module:to_empty(device), or pass {assign = true}"
    fail("RuntimeError", ('Cannot copy into "%s", which is on meta and holds no data,'):format(name), hint)
  elseif source.is_meta then
    fail("NotImplementedError", ('Cannot copy out of meta tensor; no data! The state\'s "%s" is on meta'):format(name))
  end
  return source
end

local function lacks_values(tensor)
  return tensor.is_meta or core.is_unwritten(tensor)
end

---@return string[] missing
---@return string[] unexpected
local function compare_names(slots, state, sources)
  local missing, unexpected, known = {}, {}, {}
  for _, slot in ipairs(slots) do
    known[slot.name] = not slot.transient
    local optional = slot.transient or slot.owner._optional_state and slot.owner._optional_state[slot.key]
    if not sources[slot.tensor] and not optional then missing[#missing + 1] = slot.name end
  end
  for name in pairs(state) do
    if not known[name] then unexpected[#unexpected + 1] = tostring(name) end
  end
  table.sort(unexpected)
  return missing, unexpected
end

local function refuse_names(missing, unexpected, state)
  local faults, hint = {}, "pass {strict = false} to load only the names that match"
  if #missing > 0 then faults[#faults + 1] = "Missing keys " .. quote(missing) end
  if #unexpected > 0 then faults[#faults + 1] = "Unexpected keys " .. quote(unexpected) end
  for _, name in ipairs(missing[1] and unexpected or {}) do
    if name:sub(-#missing[1] - 1) == "." .. missing[1] then
      hint = ('remove the prefix "%s" from the state\'s keys'):format(name:sub(1, -#missing[1] - 1))
    elseif name == missing[1] .. ".blocks" then
      hint = "the state is quantised: call wick.quantize on the module first, with the options that it was saved with"
    elseif name .. ".blocks" == missing[1] then
      hint = "the module is quantised and the state is not: load first, and quantise afterwards"
    elseif type(state[name]) == "table" and state[name][missing[1]] then
      hint = ('the weights are in the field "%s": pass that'):format(name)
    end
  end
  if #faults > 0 then fail("RuntimeError", table.concat(faults, ". "), hint) end
end

local function refuse_unfilled(slots, sources)
  local unfilled = {}
  for _, slot in ipairs(slots) do
    local source = sources[slot.tensor]
    if source and source.is_meta or not source and lacks_values(slot.tensor) then
      unfilled[#unfilled + 1] = slot.name
    end
  end
  if #unfilled == 0 then return end
  local hint = "give each its values before loading (after to_empty, with copy_), or pass {strict = false}"
  fail("RuntimeError", "The state would leave " .. quote(unfilled) .. " on meta or unwritten since to_empty", hint)
end

---A counter that the state lacks starts from zero, unless it has a value already.
local function supply_counters(slots, sources, assign)
  local device
  for _, slot in ipairs(slots) do
    local tensor, optional = slot.tensor, slot.owner._optional_state
    if sources[tensor] then
      device = sources[tensor].device
    elseif device and optional and optional[slot.key] and lacks_values(tensor) and (assign or not tensor.is_meta) then
      sources[tensor] = wick.zeros_like(tensor, { device = device })
    end
  end
end

---@return boolean whether there were any
local function fit_lazy_layers(slots, state)
  local found = false
  for _, slot in ipairs(slots) do
    if slot.owner._fit_to_state and core.is_tensor(state[slot.name]) then
      slot.owner:_fit_to_state(slot.key, state[slot.name])
      found = true
    end
  end
  return found
end

---Does all that can fail before the first copy. A source that is another of the module's own tensors is cloned, as it
---might be overwritten before its turn.
local function copy_all(slots, sources)
  local written = {}
  for _, slot in ipairs(slots) do
    if sources[slot.tensor] then
      if not core.prepare_write(slot.tensor) then
        local hint = "it comes from expand or a broadcast; register a clone of it, or pass {assign = true}"
        fail("RuntimeError", ('Cannot copy into "%s", whose elements share memory,'):format(slot.name), hint)
      end
      written[core.storage_key(slot.tensor)] = true
    end
  end
  for tensor, source in pairs(sources) do
    if written[core.storage_key(source)] and not source:is_set_to(tensor) then sources[tensor] = source:clone() end
  end
  for _, slot in ipairs(slots) do
    if sources[slot.tensor] then slot.tensor:copy_(sources[slot.tensor]) end
    sources[slot.tensor] = nil
  end
end

local LOAD = signature.of_method("load_state_dict", "table state_dict, bool strict=true, bool assign=false")

---Copies the state's values into the module, after checking every name and shape. With `assign`, the module takes the
---state's tensors instead, with their dtype and device.
---@param state_dict table<string, wick.Tensor>
---@param ... any the options `strict` and `assign`
---@return string[] missing_keys
---@return string[] unexpected_keys
function Module:load_state_dict(state_dict, ...)
  tree.state(self)
  local hint = type(state_dict) == "string" and "read the file first: module:load_state_dict(wick.load(path))"
    or tree.is_module(state_dict) and "pass its state_dict()"
  if hint then
    LOAD:blame("state_dict", "TypeError", "Expected a table of tensors but got " .. signature.show(state_dict), hint)
  end
  local given, strict, assign = LOAD:unpack(state_dict, ...)
  local state = {}
  for name, value in pairs(given) do
    state[name] = value
  end
  edit_with_hooks(self, "before_loading", "", state)
  local slots, sources = conversion.slots(self, true), {}
  if fit_lazy_layers(slots, state) then slots = conversion.slots(self, true) end
  for _, slot in ipairs(slots) do
    if state[slot.name] ~= nil and not slot.transient then
      sources[slot.tensor] = check_source(slot, state[slot.name], assign):detach()
    end
  end
  local missing, unexpected = compare_names(slots, state, sources)
  supply_counters(slots, sources, assign)
  if strict then
    refuse_names(missing, unexpected, state)
    refuse_unfilled(slots, sources)
  end

  -- Gathered now, as running out of memory after the first copy would report a failure with the module changed.
  local afterwards = hooks.gather(self, "after_loading", "")
  if assign then
    conversion.install(slots, sources, {})
  else
    wick.no_grad(copy_all, slots, sources)
  end
  for _, each in ipairs(afterwards) do
    each.hook(each.module, { missing_keys = missing, unexpected_keys = unexpected })
  end
  return missing, unexpected
end
