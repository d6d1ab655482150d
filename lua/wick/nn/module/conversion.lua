---Moving, casting and copying modules. Every new tensor is made before the module changes, so an error changes nothing.

local class = require "wick.nn.module.class"
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

---@class wick.nn.Module
local Module = class.Module

local conversion = {}

---@class wick.nn.Slot one place where a module holds a tensor
---@field name string its state-dict key
---@field key string the last part of that
---@field owner wick.nn.Module
---@field kind wick.nn.MemberKind
---@field tensor wick.Tensor
---@field transient? boolean

---Every place that holds a parameter or a buffer, in the order of a state dict.
---@param module wick.nn.Module
---@param recurse boolean
---@return wick.nn.Slot[]
function conversion.slots(module, recurse)
  local slots = {}
  local function visit(path, owner)
    for _, kind in ipairs({ "parameter", "buffer" }) do
      tree.each(owner, kind, function(key, tensor)
        local name, transient = tree.join(path, key), tree.state(owner).transient[key]
        slots[#slots + 1] =
          { name = name, key = key, owner = owner, kind = kind, tensor = tensor, transient = transient }
      end)
    end
  end
  if recurse then
    tree.walk(module, visit)
  else
    visit("", module)
  end
  return slots
end

---Makes a module hold new tensors, all or none. A parameter keeps its identity. A buffer is replaced instead, as
---the tensor that was registered may still be its giver's too.
---@param slots wick.nn.Slot[]
---@param replacements table<wick.Tensor, wick.Tensor>
---@param grads table<wick.Tensor, wick.Tensor> the parameters' new gradients
function conversion.install(slots, replacements, grads)
  -- The bookkeeping of an assignment may run out of memory, so all of it comes before the first change.
  for _, slot in ipairs(slots) do
    if replacements[slot.tensor] and not core.is_parameter(slot.tensor) then
      slot.owner[slot.key] = slot.tensor
      tree.adopt(slot.owner, replacements[slot.tensor])
    end
  end
  for _, slot in ipairs(slots) do
    local tensor, replacement = slot.tensor, replacements[slot.tensor]
    if replacement and core.is_parameter(tensor) then
      core.rebind(tensor, replacement)
      tensor.grad = grads[tensor]
    elseif replacement then
      getmetatable(slot.owner).fields[slot.key] = replacement
    end
  end
end

local function unwritten_like(tensor, device)
  local empty = wick.empty_like(tensor, { device = device })
  core.await_write(empty)
  return empty
end

---A converted or copied tensor is as much in need of a first write as its source.
local function inherit_unwritten(copy, source)
  return copy ~= source and core.is_unwritten(source) and unwritten_like(copy) or copy
end

local function convert(module, recurse, convert_tensor, convert_grad)
  local slots, seen, replacements, grads = conversion.slots(module, recurse), {}, {}, {}
  wick.no_grad(function()
    for _, slot in ipairs(slots) do
      local tensor = slot.tensor
      local converted = not seen[tensor] and convert_tensor(tensor)
      seen[tensor] = true
      if converted and converted ~= tensor then
        replacements[tensor] = converted
        grads[tensor] = core.is_parameter(tensor) and tensor.grad and (convert_grad or convert_tensor)(tensor.grad)
          or nil
      end
    end
  end)
  conversion.install(slots, replacements, grads)
  return module
end

local function is_inexact(tensor)
  return tensor:is_floating_point() or tensor:is_complex()
end

local function is_dtype(value)
  return core.kind_of(type(value) == "string" and core.constants[value] or value) == "dtype"
end

local TO =
  signature.of_method("to", "any device=None, any dtype=None, bool non_blocking=false, *, any memory_format=None")
local TO_DTYPE =
  signature.of_method("to", "any dtype, bool non_blocking=false, *, any device=None, any memory_format=None")

---@return wick.Signature formal the form that the arguments take
---@return table target
local function read_target(first, ...)
  if core.is_tensor(first) then return TO, TO:bind(first.device, first.dtype, ...) end
  local formal = is_dtype(first) and TO_DTYPE or TO
  return formal, formal:bind(first, ...)
end

local FORMAT_NDIM = { channels_last = 4, channels_last_3d = 5 }

---How many dimensions a memory format is for, if it is for one number alone.
local function format_ndim(format)
  return FORMAT_NDIM[tostring(format):match("[%w_]*$")]
end

local function move(tensor, target, dtype)
  local format, ndim = target.memory_format, tensor.ndim
  local takes_format = (ndim == 4 or ndim == 5) and ndim == (format_ndim(format) or ndim)
  if tensor.is_meta and target.leaves_meta then
    errors.raise(
      "NotImplementedError",
      "Cannot copy out of meta tensor; no data! Please use wick.nn.Module:to_empty() instead of wick.nn.Module:to()"
        .. " when moving module from meta to a different device.",
      "call module:to_empty(device), then module:load_state_dict(weights)"
    )
  end
  local options = {
    device = target.device,
    dtype = dtype,
    non_blocking = target.non_blocking,
    memory_format = takes_format and format or nil,
  }
  return inherit_unwritten(tensor:to(options), tensor)
end

---Moves the parameters and buffers to a device, casts the floating and complex ones, or both. Takes a device, a dtype,
---both, or a tensor to match, and the options `non_blocking` and `memory_format`.
---@param ... any
---@return wick.nn.Module self
function Module:to(...)
  local formal, target = read_target(...)
  -- Converting an empty tensor checks the arguments, even for a module that has no tensor they would reach.
  local shape = { 0, 0, 0, 0, format_ndim(target.memory_format) == 5 and 0 or nil }
  local sample = wick.empty(shape, { device = "cpu" }):to(target)
  if not is_inexact(sample) then
    local message = "Expected a floating or complex dtype but got " .. tostring(sample.dtype)
    formal:blame("dtype", "TypeError", message, "to() leaves integer tensors as they are; module:type(dtype) casts all")
  end
  target.leaves_meta = target.device ~= nil and not sample.is_meta
  return convert(self, true, function(tensor)
    return move(tensor, target, is_inexact(tensor) and target.dtype or nil)
  end)
end

local TO_EMPTY = signature.of_method("to_empty", "any device, bool recurse=true")

---Gives the parameters and buffers new, uninitialised memory on a device. Load or initialise them next.
---@param ... any the device, and the option `recurse`
---@return wick.nn.Module self
function Module:to_empty(...)
  local device, recurse = TO_EMPTY:unpack(...)
  device = TO_EMPTY:pass_on("device", wick.device, device)
  return convert(self, recurse, function(tensor)
    return unwritten_like(tensor, device)
  end, function(grad)
    return not grad.is_meta and grad:to({ device = device }) or nil
  end)
end

---Casts every parameter and buffer, integer ones too.
---@type fun(self: wick.nn.Module, dst_type: any): wick.nn.Module
Module.type = signature.method("type", "any dst_type", function(self, dst_type)
  return convert(self, true, function(tensor)
    local cast = tensor:type(dst_type)
    if tensor.requires_grad and not is_inexact(cast) then
      local message = "Cannot cast a parameter that requires a gradient to " .. tostring(cast.dtype)
      errors.raise("TypeError", message, "freeze it first with module:requires_grad_(false)")
    end
    return inherit_unwritten(cast, tensor)
  end)
end)

---@type fun(self: wick.nn.Module, device?: any): wick.nn.Module
Module.cuda = signature.method("cuda", "any device=None", function(self, device)
  return Module.to(self, wick.empty({ 0 }, { device = "cpu" }):cuda(device).device)
end)

---@return wick.nn.Module self
function Module:cpu()
  return Module.to(self, "cpu")
end

local function caster(dtype)
  return function(self)
    return convert(self, true, function(tensor)
      return tensor:is_floating_point() and move(tensor, {}, dtype)
    end)
  end
end

---@alias wick.nn.Cast fun(self: wick.nn.Module): wick.nn.Module
---@type wick.nn.Cast, wick.nn.Cast
Module.half, Module.bfloat16 = caster(wick.float16), caster(wick.bfloat16)
---@type wick.nn.Cast, wick.nn.Cast
Module.float, Module.double = caster(wick.float32), caster(wick.float64)

local deep_copy

---A key of `copies` that no copied value can be.
local ON_META = {}

local function copy_entries(to, from, copies)
  for key, value in next, from do
    rawset(to, deep_copy(key, copies), deep_copy(value, copies))
  end
  return to
end

function deep_copy(value, copies)
  if copies[value] then return copies[value] end
  if core.is_tensor(value) then
    local copy = copies[ON_META] and value:detach():to("meta", { copy = true })
      or inherit_unwritten(value:detach():clone(), value)
    copies[value] = wick.keep(core.is_parameter(value) and core.as_parameter(copy, value.requires_grad) or copy)
  elseif tree.is_module(value) then
    local from = tree.state(value)
    copies[value] = class.allocate(from.class)
    local to = tree.state(copy_entries(copies[value], value, copies))
    tracing.holders[copies[value]], tree.with_buffers[copies[value]] = tracing.holders[value], tree.with_buffers[value]
    copy_entries(to.fields, from.fields, copies)
    for _, name in ipairs({ "order", "kinds", "transient", "labels", "hooks", "adopted", "__call" }) do
      to[name] = deep_copy(from[name], copies)
    end
  elseif type(value) == "table" and not getmetatable(value) then
    copies[value] = {}
    copy_entries(copies[value], value, copies)
  end
  return copies[value] or value
end

---A copy that shares no tensor, module or plain table with this module, and has its ties but not its gradients.
---Functions and other objects are shared.
---@return wick.nn.Module
function Module:clone()
  tree.state(self)
  return deep_copy(self, {})
end

---As `clone`, but with every tensor on meta, so that no data is copied.
---@param module wick.nn.Module
---@return wick.nn.Module
function conversion.meta_copy(module)
  return deep_copy(module, { [ON_META] = true })
end

return conversion
