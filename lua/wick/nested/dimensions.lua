---The rules for operators that name dimensions. Each runs once on the packed values if it leaves the ragged dimension
---alone, and else member by member.
local Call = require "wick.nested.call"
local packing = require "wick.nested.packing"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local dimensions = {}

local ACROSS_BATCH = "across the batch dimension"

local function packer(preferred)
  return function(members)
    return packing.pack(members, preferred)
  end
end

---Rewrites a parameter's dimension, or list of them, as the members' own.
---@return integer[] dims
---@return table<integer, boolean> named the same as a set
local function lower(call, name, ndim)
  local given, dims, named = call:get(name), {}, {}
  local is_list = type(given) == "table" and (select(2, call:find(name)).type or ""):find("s$")
  for i, value in ipairs(is_list and given or { given or false }) do
    dims[i] = call:member_dim(value or nil, ndim)
    if named[dims[i]] then call:raise("ValueError", ("Dimension %d is named twice"):format(dims[i] + 1)) end
    named[dims[i]] = true
  end
  call:set(name, is_list and dims or dims[1])
  return dims, named
end

local function ndim_of(packed)
  return packing.member_ndim(packed) + 1
end

---Runs an operator that works along `dims`, which it may add to or remove.
local function run_along(call, packed, dims)
  local before, touches = 0, packed.shapes ~= nil
  for _, dim in ipairs(dims) do
    if dim == 0 then call:refuse(ACROSS_BATCH) end
    before, touches = before + (dim < packed.dim and 1 or 0), touches or dim == packed.dim
  end
  if touches then return call:run_by_member(packed, packer(packed.dim)) end
  local ndim = packed.values.ndim
  return Call.each_result(function(values)
    local added = values.ndim - ndim
    return packing.rewrap(packed, values, packed.dim + (before == #dims and added or added < 0 and -before or 0))
  end, call:run_on_values())
end

---@alias wick.nested.Rule fun(call: wick.nested.Call): ...

---@param name string the parameter that holds the dimensions
---@return wick.nested.Rule
function dimensions.along(name)
  return function(call)
    local packed = call:only_nested()
    if call.operator.inplace then call:refuse() end
    return run_along(call, packed, (lower(call, name, ndim_of(packed))))
  end
end

---For an operator that may cut members into different numbers of pieces.
---@type wick.nested.Rule
function dimensions.split(call)
  local packed = call:only_nested()
  local dims = lower(call, "dim", ndim_of(packed))
  if dims[1] == 0 and call.operator.name == "unbind" then return packing.members(packed) end
  if dims[1] > 0 and not packing.shared_size(packed, dims[1]) then call:refuse("along a ragged dimension") end
  return run_along(call, packed, dims)
end

local function covers_ragged(packed, named)
  for dim = 1, packing.member_ndim(packed) do
    if not named[dim] and packing.is_ragged(packed, dim) then return false end
  end
  return true
end

local function reduce_with_batch(call, packed, dims)
  if packed.shapes then call:refuse(ACROSS_BATCH .. " with several ragged ones") end
  local rest, keeps = {}, call:get("keepdim")
  for _, dim in ipairs(dims) do
    rest[#rest + 1] = dim > 0 and dim or nil
  end
  call:set("dim", rest)
  return Call.each_result(function(result)
    return keeps and result:unsqueeze(1) or result
  end, call:run_on_values())
end

---Gives a dense tensor once no ragged dimension is left.
---@type wick.nested.Rule
function dimensions.reduce(call)
  local packed, given = call:only_nested(), call:get("dim")
  if type(given) ~= "number" and not (type(given) == "table" and given[1]) then
    if call:get("keepdim") or call.operator.name:find("^arg") then call:refuse("without a dim") end
    return call:run_on_values()
  end
  local dims, named = lower(call, "dim", ndim_of(packed))
  if not covers_ragged(packed, named) then return run_along(call, packed, dims) end
  if named[0] then return reduce_with_batch(call, packed, dims) end
  return call:run_by_member(packed, wick.stack)
end

---@type wick.nested.Rule
function dimensions.select(call)
  local packed = call:only_nested()
  if call:member_dim(call:get("dim"), ndim_of(packed)) > 0 then return dimensions.reduce(call) end
  return packing.member(packed, call:get("index"))
end

---@type wick.nested.Rule
function dimensions.squeeze(call)
  local packed = call:only_nested()
  if call.operator.inplace or call:get("dim") == nil then call:refuse("in place or without a dim") end
  local removed = {}
  for _, dim in ipairs((lower(call, "dim", ndim_of(packed)))) do
    if dim == 0 or packing.is_ragged(packed, dim) then call:refuse("along the batch or a ragged dimension") end
    removed[#removed + 1] = packing.shared_size(packed, dim) == 1 and dim or nil
  end
  call:set("dim", removed)
  return removed[1] and run_along(call, packed, removed) or call:first()
end

---@type wick.nested.Rule
function dimensions.unsqueeze(call)
  local packed = call:only_nested()
  local dim = lower(call, "dim", ndim_of(packed) + 1)[1]
  if dim == 0 or call.operator.inplace then call:refuse("in place or before the batch dimension") end
  if packed.shapes then return call:run_by_member(packed, packing.pack) end
  return packing.rewrap(packed, call:run_on_values(), packed.dim + (dim <= packed.dim and 1 or 0))
end

---@type wick.nested.Rule
function dimensions.flatten(call)
  local packed, dims = call:only_nested(), {}
  local first, last = lower(call, "start_dim", ndim_of(packed))[1], lower(call, "end_dim", ndim_of(packed))[1]
  for dim = math.min(first, last), math.max(first, last) do
    dims[#dims + 1] = dim
  end
  return run_along(call, packed, dims)
end

local function reorder(call, packed, order)
  if call.operator.inplace then call:refuse() end
  if order[1] ~= 0 then call:refuse("with the batch dimension moved") end
  local own = { unpack(order, 2) }
  for to, from in ipairs(packed.shapes and {} or own) do
    if from == packed.dim then return packing.rewrap(packed, packed.values:permute(own), to) end
  end
  local members = packing.members(packed)
  for i, member in ipairs(members) do
    members[i] = member:permute(own)
  end
  return members[1] and packing.pack(members) or call:first()
end

---@type wick.nested.Rule
function dimensions.permute(call)
  local packed = call:only_nested()
  local order = lower(call, "dims", ndim_of(packed))
  if #order ~= ndim_of(packed) then
    call:raise("ShapeError", ("Expected %d dimensions but got %d"):format(ndim_of(packed), #order))
  end
  return reorder(call, packed, order)
end

---@type wick.nested.Rule
function dimensions.transpose(call)
  local packed, order = call:only_nested(), {}
  local parameters, ndim = call.operator.overloads[1].parameters, ndim_of(packed)
  local a, b = lower(call, parameters[2].name, ndim)[1], lower(call, parameters[3].name, ndim)[1]
  for dim = 0, ndim - 1 do
    order[dim + 1] = dim == a and b or dim == b and a or dim
  end
  return reorder(call, packed, order)
end

---The shape to give the values, if that keeps the ragged dimension and all before it.
local function shape_for_values(packed, wanted)
  local shape, target = packed.values.shape, { unpack(wanted) }
  if packed.shapes or wanted[packed.dim] ~= -1 then return nil end
  local before, after, infers = 1, 1, false
  for dim = 1, math.max(#shape, #wanted) do
    if dim < packed.dim and wanted[dim] ~= shape[dim] then return nil end
    if dim > packed.dim then
      before, after, infers = before * (shape[dim] or 1), after * (wanted[dim] or 1), infers or wanted[dim] == -1
    end
  end
  target[packed.dim] = shape[packed.dim]
  return (infers or before == after) and target or nil
end

---In a shape, -1 keeps a ragged dimension. One more is worked out from the rest, as ever.
---@type wick.nested.Rule
function dimensions.reshape(call)
  local packed, name = call:only_nested(), call.operator.overloads[1].parameters[2].name
  local given, unknown = call:get(name), 0
  if type(given) ~= "table" then call:refuse("without a shape") end
  for dim, size in ipairs(given) do
    if type(size) ~= "number" then call:raise("TypeError", "Expected a list of sizes but one is a " .. type(size)) end
    unknown = unknown + (dim > 1 and size == -1 and 1 or 0)
  end
  if given[1] ~= -1 and given[1] ~= #packed.lengths then
    call:raise("ShapeError", ("Expected a shape that starts with the batch's %d"):format(#packed.lengths))
  end
  local wanted = { unpack(given, 2) }
  local target = shape_for_values(packed, wanted)
  if target then
    call:set(name, target)
    return packing.rewrap(packed, call:run_on_values())
  end
  local kept, members = {}, packing.members(packed)
  for dim = 1, unknown > 1 and packing.member_ndim(packed) or 0 do
    kept[dim] = wanted[dim] == -1 and packing.is_ragged(packed, dim) or nil
  end
  for i, member in ipairs(members) do
    for dim in pairs(kept) do
      wanted[dim] = member:size(dim)
    end
    members[i] = member:reshape(wanted)
  end
  return members[1] and packing.pack(members, packed.dim) or call:refuse("with no members")
end

---@type wick.nested.Rule
function dimensions.cat(call)
  local list, parts, values = call:get("tensors"), {}, {}
  local lead = type(list) == "table" and packing.of(list[1]) or call:refuse("beside dense tensors") --[[@as any]]
  local dim, alike = lower(call, "dim", ndim_of(lead))[1], not lead.shapes
  for i, item in ipairs(list) do
    parts[i] = packing.of(item) or call:refuse("beside dense tensors")
    if ndim_of(parts[i]) ~= ndim_of(lead) or dim > 0 and #parts[i].lengths ~= #lead.lengths then
      call:raise("ShapeError", ("Tensors 1 and %d differ in their batch or their number of dimensions"):format(i))
    end
    values[i], alike = parts[i].values, alike and packing.alike(lead, parts[i])
  end
  if alike and dim > 0 and dim ~= lead.dim then return packing.rewrap(lead, wick.cat(values, dim)) end
  local groups = {}
  for k, part in ipairs(parts) do
    for i, member in ipairs(packing.members(part)) do
      local at = dim == 0 and #groups + 1 or i
      groups[at] = groups[at] or {}
      groups[at][dim == 0 and 1 or k] = member
    end
  end
  for i, group in ipairs(groups) do
    groups[i] = dim == 0 and group[1] or wick.cat(group, dim)
  end
  return groups[1] and packing.pack(groups, lead.dim) or list[1]
end

---@param count fun(call: wick.nested.Call): integer how many of the last dimensions the operator works on
---@return wick.nested.Rule
function dimensions.trailing(count)
  return function(call)
    local packed = call:only_nested()
    local free = packing.member_ndim(packed) - count(call)
    if free < 0 or call.operator.inplace then call:refuse(free < 0 and ACROSS_BATCH or nil) end
    if packed.shapes or packed.dim > free then return call:run_by_member(packed, packer(packed.dim)) end
    return packing.rewrap(packed, call:run_on_values())
  end
end

return dimensions
