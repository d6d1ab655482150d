---wick.nested: batches whose members differ in size, held without padding.
local core = require "wick.core"
local methods = require "wick.nested.tensor"
local names = require "wick.names"
local packing = require "wick.nested.packing"
local signature = require "wick.signature"
local wick = require "wick"

---@class wick.nested
local nested = {}

local OPTIONS = ", any dtype=None, any device=None, {strided|jagged} layout=None"

local function from_list(formal, name, list, dtype, device)
  local members = {}
  for i, item in ipairs(formal:check_as(name, "table", list)) do
    if not (core.is_tensor(item) or type(item) == "table" or type(item) == "number") then
      formal:blame(name, "TypeError", ("Expected dense tensors or arrays but item %d is neither"):format(i))
    end
    members[i] = wick.as_tensor(item, { dtype = dtype, device = device })
    dtype, device = members[1].dtype, members[1].device
    if members[i].ndim ~= members[1].ndim then
      local message = "Expected members with one number of dimensions but got %d at position 1 and %d at position %d"
      formal:blame(name, "ShapeError", message:format(members[1].ndim, members[i].ndim, i))
    end
  end
  if members[1] then return packing.pack(members) end
  return packing.wrap(wick.empty(0, { dtype = dtype, device = device }), 1, {}, {})
end

local function check_batch(formal, name, tensor)
  if tensor.is_nested or tensor.ndim < 2 or #tensor == 0 then
    local message = "Expected a dense batch of 2 or more dimensions, with a row at least, but got shape %s"
    formal:blame(name, "ShapeError", message:format(signature.show(tensor.shape)))
  end
end

---One whole number for each of `count` rows, from a number, a list or a tensor.
local function for_each_row(formal, name, given, count)
  local list = formal:check_as(name, "ints", core.is_tensor(given) and given:tolist() or given)
  for i = 1, #list == 1 and type(given) == "number" and count or #list do
    list[i] = math.floor(list[i] or list[1])
  end
  if count and #list ~= count then
    formal:blame(name, "ShapeError", ("Expected %d numbers, one for each member, but got %d"):format(count, #list))
  end
  return list
end

---Copies a stretch of each source's dimension `dim`.
local function from_stretches(formal, name, sources, dim, starts, lengths)
  local members = {}
  for i, source in ipairs(sources) do
    if lengths[i] < 0 or lengths[i] > source:size(dim) then
      local message = "Expected lengths from 0 to %d but got %.0f at position %d"
      formal:blame(name, "ValueError", message:format(source:size(dim), lengths[i], i))
    end
    members[i] = source:narrow(dim, starts[i], lengths[i])
  end
  return packing.pack(members, dim)
end

local NESTED_TENSOR = signature.new(
  "nested_tensor",
  "table tensor_list, *" .. OPTIONS .. ", bool requires_grad=false, bool pin_memory=false"
)

---Copies tensors, or Lua arrays, into a new nested tensor with no history. The first gives the dtype and the device.
---@param ... any the list, and the options `dtype`, `device`, `requires_grad`, `pin_memory` and `layout`
---@return wick.Tensor
function nested.nested_tensor(...)
  local list, dtype, device, _, requires_grad, pins = NESTED_TENSOR:unpack(...)
  local result = wick.no_grad(wick.scope, from_list, NESTED_TENSOR, "tensor_list", list, dtype, device)
  return (pins and result:pin_memory() or result):requires_grad_(requires_grad)
end

local AS_NESTED_TENSOR = signature.new("as_nested_tensor", "any ts" .. OPTIONS)

---As `nested_tensor`, but gradients flow back to the tensors. It also takes one dense tensor, as its rows.
---@param ... any the list or the tensor, and the options `dtype`, `device` and `layout`
---@return wick.Tensor
function nested.as_nested_tensor(...)
  local given, dtype, device = AS_NESTED_TENSOR:unpack(...)
  if not wick.is_tensor(given) then return wick.scope(from_list, AS_NESTED_TENSOR, "ts", given, dtype, device) end
  given = given:to(device or given.device, dtype or given.dtype)
  if given.is_nested then return given end
  check_batch(AS_NESTED_TENSOR, "ts", given)
  return packing.wrap(given:flatten(1, 2), 1, for_each_row(AS_NESTED_TENSOR, "ts", given:size(2), #given))
end

local function from_rows(formal, name, tensor, dim, starts, lengths)
  starts, lengths = for_each_row(formal, "start", starts, #tensor), for_each_row(formal, name, lengths, #tensor)
  return wick.scope(function()
    return from_stretches(formal, name, tensor:unbind(), dim, starts, lengths)
  end)
end

local FROM_PADDED = signature.new("from_padded", "Tensor padded, any lengths")

---The opposite of `to_padded_tensor`: member i is the first `lengths[i]` rows of `padded[i]`. Gradients flow back.
---@param ... any the padded tensor, and a list or a tensor of lengths
---@return wick.Tensor
function nested.from_padded(...)
  local padded, lengths = FROM_PADDED:unpack(...)
  check_batch(FROM_PADDED, "padded", padded)
  return from_rows(FROM_PADDED, "lengths", padded, 1, 1, lengths)
end

local function ragged_dim(formal, name, dim, ndim)
  if dim < 0 then dim = dim + ndim + 1 end
  if dim < 2 or dim > ndim then
    local message = ("Expected a dimension from 2 to %d"):format(ndim)
    formal:blame(name, "IndexError", message, "positions start at 1, and the first dimension is the batch")
  end
  return dim - 1
end

local NARROW = signature.new("narrow", "Tensor tensor, int dim, any start, any length, {strided|jagged} layout=None")

---Copies a stretch of dimension `dim` from each row of a dense batch. Gradients flow back.
---@param ... any the tensor, `dim`, and `start` and `length`: each a number, or a list or a tensor of them
---@return wick.Tensor
function nested.narrow(...)
  local tensor, dim, start, length = NARROW:unpack(...)
  check_batch(NARROW, "tensor", tensor)
  return from_rows(NARROW, "length", tensor, ragged_dim(NARROW, "dim", dim, tensor.ndim), start, length)
end

local FROM_JAGGED = signature.new(
  "nested_tensor_from_jagged",
  "Tensor values, any offsets=None, any lengths=None, int jagged_dim=2, int min_seqlen=None, int max_seqlen=None"
)

local function lengths_between(offsets)
  if offsets[1] ~= 1 then
    local hint = "positions start at 1: give each member's first position, and then one past the end"
    FROM_JAGGED:blame("offsets", "IndexError", "Expected the first member to start at 1", hint)
  end
  local lengths = {}
  for i = 2, #offsets do
    lengths[i - 1] = offsets[i] - offsets[i - 1]
  end
  return lengths
end

---A nested view of packed values. Gradients flow back.
---@param ... any the values, and either `offsets` (as `x:offsets()` gives them) or `lengths`; and `jagged_dim`
---@return wick.Tensor
function nested.nested_tensor_from_jagged(...)
  local values, offsets, lengths, dim = FROM_JAGGED:unpack(...)
  if values.is_nested then FROM_JAGGED:blame("values", "TypeError", "Expected a dense tensor") end
  if (offsets == nil) == (lengths == nil) then
    local hint = "wick.nested.narrow takes members that have gaps between them"
    FROM_JAGGED:blame("lengths", "ValueError", "Expected either offsets or lengths", hint)
  end
  local name, total = offsets and "offsets" or "lengths", 0
  dim, lengths =
    ragged_dim(FROM_JAGGED, "jagged_dim", dim, values.ndim + 1), for_each_row(FROM_JAGGED, name, offsets or lengths)
  if offsets then lengths = lengths_between(lengths) end
  for _, length in ipairs(lengths) do
    total = total + (length < 0 and math.huge or length + 0.0)
  end
  if total ~= values:size(dim) or not lengths[1] then
    local message = "Expected members of length 0 or more that add up to the values' %d"
    FROM_JAGGED:blame(name, "ShapeError", message:format(values:size(dim)))
  end
  return packing.wrap(values:view_as(values), dim, lengths)
end

---Pads each member at its end, to the largest size in each dimension or to `output_size`, and stacks them.
---@type fun(input: wick.Tensor, padding: number, output_size?: integer[]): wick.Tensor
nested.to_padded_tensor = methods.to_padded_tensor

return names.guard(nested, "wick.nested")
