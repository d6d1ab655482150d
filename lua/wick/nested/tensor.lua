---The nested tensor as users see it: its fields, its own methods and its metamethods. Its other methods are the dense
---tensor's, which hand their calls to wick.nested.rules.
local Call = require "wick.nested.call"
local core = require "wick.core"
local errors = require "wick.errors"
local packing = require "wick.nested.packing"
local signature = require "wick.signature"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local metatable, methods, fields = packing.metatable, {}, {}

---@type fun(nested: wick.Tensor): wick.nested.Packed
local packed_of = core.wrapper_fields

local function method(name, parameters, body)
  local formal = signature.new(name, "Tensor self" .. parameters)
  methods[name] = function(...)
    local values = formal:match(...)
    local packed = packing.of(values[1]) or formal:blame("self", "TypeError", "Expected a nested tensor")
    return body(packed, formal, unpack(values, 2, #formal.parameters))
  end
end

function fields.ndim(packed)
  return packing.member_ndim(packed) + 1
end

function fields.shape(packed)
  local shape = { #packed.lengths }
  for dim = 1, packing.member_ndim(packed) do
    shape[dim + 1] = packing.is_ragged(packed, dim) and -1 or packing.shared_size(packed, dim)
  end
  return shape
end

function fields.is_nested()
  return true
end

function fields.layout()
  return wick.jagged
end

function fields.grad(packed)
  local grad = packed.values.grad
  return grad and packing.rewrap(packed, grad)
end

function fields.mT(_, self)
  return self:transpose(-2, -1)
end

for name in ("data real imag"):gmatch("%S+") do
  fields[name] = function(packed)
    return packing.rewrap(packed, packed.values[name])
  end
end

for name in ("device dtype grad_fn is_cpu is_cuda is_leaf is_meta itemsize nbytes requires_grad"):gmatch("%S+") do
  fields[name] = function(packed)
    return packed.values[name]
  end
end

method("dim", "", fields.ndim)
method("ndimension", "", fields.ndim)

method("size", ", int dim=None", function(packed, formal, dim)
  if not dim then return fields.shape(packed) end
  local own = Call.new("Tensor.size"):member_dim(dim, fields.ndim(packed))
  return own == 0 and #packed.lengths
    or packing.shared_size(packed, own)
    or formal:blame("dim", "ValueError", "The members differ in this dimension", "x[i]:size() gives one member's sizes")
end)

method("values", "", function(packed)
  return packed.values:view_as(packed.values)
end)

local function int64_beside(packed, list)
  return wick.tensor(list, { dtype = wick.int64, device = packed.values.device })
end

method("lengths", "", function(packed)
  return int64_beside(packed, packed.lengths)
end)

method("offsets", "", function(packed)
  return int64_beside(packed, packing.starts(packed))
end)

method("tolist", "", function(packed)
  local lists = packing.members(packed)
  for i, member in ipairs(lists) do
    lists[i] = member:tolist()
  end
  return lists
end)

method("free", "", function(packed)
  packed.values:free()
end)

method("retain_grad", "", function(packed)
  packed.values:retain_grad()
end)

method("register_hook", ", callable hook", function(packed, formal, hook)
  local division = packing.division(packed)
  return packed.values:register_hook(function(grad)
    local replacement = hook(packing.rewrap(division, grad))
    if replacement == nil then return nil end
    local given = packing.of(replacement)
    if given and packing.same_division(division, given) then return given.values end
    formal:blame("hook", "TypeError", "Expected a function that returns nothing, or a nested tensor like its argument,")
  end)
end)

local function padded_shape(packed, formal, wanted)
  local shape = { #packed.lengths }
  for dim = 1, packing.member_ndim(packed) do
    shape[dim + 1] = 0
    for _, size in ipairs(packing.sizes(packed, dim)) do
      shape[dim + 1] = math.max(shape[dim + 1], size)
    end
  end
  for dim = 1, wanted and math.max(#shape, #wanted) or 0 do
    if #wanted ~= #shape or wanted[dim] < shape[dim] then
      local message = ("Expected a shape that holds %s but got %s"):format(
        signature.show(shape),
        signature.show(wanted)
      )
      formal:blame("output_size", "ShapeError", message)
    end
  end
  return wanted or shape
end

local function pad(packed, padding, shape)
  local members = packing.members(packed)
  for i, member in ipairs(members) do
    local amounts, own = {}, member.shape
    for dim = #own, 1, -1 do
      amounts[#amounts + 1] = 0
      amounts[#amounts + 1] = shape[dim + 1] - own[dim]
    end
    members[i] = amounts[1] and wick.constant_pad_nd(member, amounts, padding) or member
  end
  local padded = wick.stack(members)
  if shape[1] == #members then return padded end
  return wick.cat({ padded, padded:new_full({ shape[1] - #members, unpack(shape, 2) }, padding) })
end

method("to_padded_tensor", ", any padding, ints output_size=None", function(packed, formal, padding, output_size)
  if type(padding) ~= "boolean" then formal:check_as("padding", "float", padding) end
  if packed.values:numel() == 0 then
    errors.raise(
      "ValueError",
      "to_padded_tensor: at least one constituent tensor should have non-zero numel",
      "test x:numel() first, and make an empty batch with x:new_full(shape, padding)"
    )
  end
  return wick.scope(pad, packed, padding, padded_shape(packed, formal, output_size))
end)

---The member that a subscript starts with, and the rest of the subscript.
local function locate(packed, key)
  if type(key) ~= "table" then return packing.member(packed, key), {} end
  return packing.member(packed, key[1]), { unpack(key, 2) }
end

function metatable.__index(self, key)
  local packed = packed_of(self)
  if type(key) ~= "string" then
    local member, rest = locate(packed, key)
    if rest[1] == nil and member.ndim > 0 then return member end
    return member[rest]
  end
  if fields[key] then return fields[key](packed, self) end
  local found = methods[key] or core.methods[key]
  if not found or type(found) == "function" then return found end
  errors.raise("NotImplementedError", ("A nested tensor has no '%s'"):format(key), "read it from each of x:unbind()")
end

function metatable.__newindex(self, key, value)
  local packed, given = packed_of(self), packing.of(value)
  if type(key) ~= "string" then
    local member, rest = locate(packed, key)
    member[rest] = value
  elseif key == "requires_grad" or key == "grad" and (value == nil or given and packing.alike(packed, given)) then
    packed.values[key] = given and given.values or value
  else
    local hint = "requires_grad can be set, and grad to nil or to a nested tensor of the same shapes"
    errors.raise("TypeError", ("Cannot set a nested tensor's field '%s' to that"):format(key), hint)
  end
end

function metatable.__len(self)
  return #packed_of(self).lengths
end

function metatable.__tostring(self)
  local packed = packed_of(self)
  if core.is_freed(packed.values) then return "nested_tensor(freed)" end
  local texts = wick.scope(function()
    local lines = {}
    for i, member in ipairs(self:detach():unbind()) do
      lines[i] = "  " .. tostring(member):gsub("\n([^\n])", "\n  %1")
    end
    return lines
  end)
  local suffix = packed.values.requires_grad and ", requires_grad=True" or ""
  return "nested_tensor([\n" .. table.concat(texts, ",\n") .. "\n]" .. suffix .. ")"
end

for event in ("add sub mul div mod pow idiv band bor bxor shl shr bnot unm"):gmatch("%S+") do
  metatable["__" .. event] = core.tensor_metatable["__" .. event]
end

function metatable.__lt()
  errors.raise("ShapeError", "A comparison of nested tensors is not one boolean", "a:lt(b) compares element by element")
end
metatable.__le = metatable.__lt

metatable.__name = "wick.NestedTensor"
metatable.__wick_function = require "wick.nested.rules"

return methods
