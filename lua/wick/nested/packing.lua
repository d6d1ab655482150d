---How a nested tensor holds its members: end to end in one dense tensor, through which gradients flow.
---Members that differ in one dimension are joined along it. Those that differ in several are flattened first.
local core = require "wick.core"
local errors = require "wick.errors"
local wick = require "wick"

local packing = {}

---@class wick.nested.Division
---@field dim integer the dimension of `values` that the members are joined along
---@field lengths integer[] how much of it each takes; shared, and never changed
---@field shapes? integer[][] the members' shapes, if they are flattened

---@class wick.nested.Packed : wick.nested.Division
---@field values wick.Tensor
---@field starts? integer[] where each member starts, once that has been needed

---Of every nested tensor. wick.nested.tensor fills it in.
packing.metatable = {}

---@type fun(value: any): wick.nested.Packed? nil for anything but a nested tensor
packing.of = core.wrapper_fields

---@param values wick.Tensor
---@param dim integer
---@param lengths integer[]
---@param shapes? integer[][]
---@return wick.Tensor nested
function packing.wrap(values, dim, lengths, shapes)
  return core.new_wrapper(packing.metatable, { values = values, dim = dim, lengths = lengths, shapes = shapes })
end

---@param packed wick.nested.Packed
---@return wick.nested.Division division which does not keep the values alive
function packing.division(packed)
  return { dim = packed.dim, lengths = packed.lengths, shapes = packed.shapes }
end

---Other values, divided among members in the same way.
---@param packed wick.nested.Division
---@param values wick.Tensor
---@param dim? integer where the joined dimension has moved to
---@return wick.Tensor nested
function packing.rewrap(packed, values, dim)
  return packing.wrap(values, dim or packed.dim, packed.lengths, packed.shapes)
end

---@param a integer[]
---@param b integer[]
---@return boolean
function packing.same_sizes(a, b)
  if a == b then return true end
  for i = 1, math.max(#a, #b) do
    if a[i] ~= b[i] then return false end
  end
  return true
end

---@param a wick.nested.Division
---@param b wick.nested.Division
---@return boolean
function packing.same_division(a, b)
  if a.dim ~= b.dim or not packing.same_sizes(a.lengths, b.lengths) then return false end
  if a.shapes == b.shapes then return true end
  for i = 1, #a.lengths do
    if not (a.shapes and b.shapes and packing.same_sizes(a.shapes[i], b.shapes[i])) then return false end
  end
  return true
end

---Whether the two's values line up.
---@param a wick.nested.Packed
---@param b wick.nested.Packed
---@return boolean
function packing.alike(a, b)
  return a.values.ndim == b.values.ndim and packing.same_division(a, b)
end

---@param packed wick.nested.Packed
---@return integer ndim of a member
function packing.member_ndim(packed)
  if packed.shapes then return packed.shapes[1] and #packed.shapes[1] or 0 end
  return packed.values.ndim
end

---Each member's size in one of its dimensions.
---@param packed wick.nested.Packed
---@param dim integer
---@return integer[]
function packing.sizes(packed, dim)
  if not packed.shapes and dim == packed.dim then return packed.lengths end
  local sizes, shared = {}, not packed.shapes and packed.values:size(dim)
  for i = 1, #packed.lengths do
    sizes[i] = shared or packed.shapes[i][dim]
  end
  return sizes
end

---@param packed wick.nested.Packed
---@param dim integer
---@return integer? size if every member has the same
function packing.shared_size(packed, dim)
  if not packed.shapes and dim ~= packed.dim then return packed.values:size(dim) end
  local sizes = packing.sizes(packed, dim)
  for i = 2, #sizes do
    if sizes[i] ~= sizes[1] then return nil end
  end
  return sizes[1]
end

---The joined dimension counts even where the lengths happen to agree, so that results do not change form by chance.
---@param packed wick.nested.Packed
---@param dim integer
---@return boolean
function packing.is_ragged(packed, dim)
  if packed.shapes then return not packing.shared_size(packed, dim) end
  return dim == packed.dim
end

---@param packed wick.nested.Packed
---@return integer[] starts of each member along the joined dimension, and then one past the end
function packing.starts(packed)
  if not packed.starts then
    local starts = { 1 }
    for i, length in ipairs(packed.lengths) do
      starts[i + 1] = starts[i] + length
    end
    packed.starts = starts
  end
  return packed.starts
end

local function check_position(position, count)
  if type(position) ~= "number" or position % 1 ~= 0 then
    local hint = "x[i] is a member, and x:select, x:narrow and x:unbind reach the rest"
    errors.raise("TypeError", "Expected the position of a member of a nested tensor", hint)
  elseif position == 0 or math.abs(position) > count then
    local message = ("Position %.0f is out of range for a nested tensor of %d members"):format(position, count)
    errors.raise("IndexError", message, "positions start at 1, and -1 is the last")
  end
  return position < 0 and position + count + 1 or position
end

---@param packed wick.nested.Packed
---@param position any as the user gave it
---@return wick.Tensor view
function packing.member(packed, position)
  position = check_position(position, #packed.lengths)
  local piece = packed.values:narrow(packed.dim, packing.starts(packed)[position], packed.lengths[position])
  return packed.shapes and piece:view(packed.shapes[position]) or piece
end

---@param packed wick.nested.Packed
---@return wick.Tensor[] views
function packing.members(packed)
  local members = packed.values:split_with_sizes(packed.lengths, packed.dim)
  for i = 1, packed.shapes and #members or 0 do
    members[i] = members[i]:view(packed.shapes[i])
  end
  return members
end

---The values that hold these members, joined along `dim`, or flattened if that is nil.
---@param members wick.Tensor[]
---@param dim? integer
---@return wick.Tensor
function packing.join(members, dim)
  if dim then return wick.cat(members, dim) end
  local flat = {}
  for i, member in ipairs(members) do
    flat[i] = member:reshape(member:numel())
  end
  return wick.cat(flat)
end

---Copies members, which have one number of dimensions, one dtype and one device, into a nested tensor.
---@param members wick.Tensor[] at least one
---@param preferred? integer the dimension to call ragged if they all have one shape
---@return wick.Tensor nested
function packing.pack(members, preferred)
  local shapes, lengths, differing, count = {}, {}, {}, 0
  for i, member in ipairs(members) do
    shapes[i] = member.shape
    for dim, size in ipairs(shapes[i]) do
      if size ~= shapes[1][dim] and not differing[dim] then
        differing[dim], count = true, count + 1
      end
    end
  end
  local ndim = #shapes[1]
  local dim = count <= 1 and ndim > 0 and (next(differing) or math.min(preferred or 1, ndim)) or nil
  for i, member in ipairs(members) do
    lengths[i] = dim and shapes[i][dim] or member:numel()
  end
  return packing.wrap(packing.join(members, dim), dim or 1, lengths, not dim and shapes or nil)
end

return packing
