---wick.quantize: replaces a module's weights by ones of 8, 6 or 4 bits.
local Weight = require "wick.quantize.weight"
local conversion = require "wick.nn.module.conversion"
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"

---What a layer's `quantizable()` says of each of its weights.
---@alias wick.WeightRole
---| "rows" # {outputs, inputs, taps...}, for F.linear or a convolution
---| "columns" # {inputs, outputs}, for a matrix product
---| "table" # for F.embedding

local QUANTIZE = signature.new("quantize", "Module module, int bits=8, *, int embedding_bits=None, callable skip=None")
local ROLES = { rows = true, columns = true, table = true }

---Blocks are 16 outputs by 32 inputs, and a weight that is mostly padding would gain nothing.
local function fills_blocks(tensor, transposed)
  if tensor.ndim < 2 or tensor:numel() == 0 or not tensor:is_floating_point() then return false end
  local outputs, inputs = tensor:size(transposed and 2 or 1), tensor:size(transposed and 1 or 2)
  return math.ceil(outputs / 16) * 16 * math.ceil(inputs / 32) * 32 < 3 * outputs * inputs
end

local function owner_path(slot)
  return (slot.name:gsub("%.?[^.]*$", ""))
end

---@return wick.WeightRole?
local function role_of(slot, skip)
  local owner = slot.owner
  local role = owner.quantizable and owner:quantizable()[slot.key]
  if role and not ROLES[role] then
    local message = 'Expected "rows", "columns" or "table" from %s:quantizable() but got %s for "%s"'
    errors.raise("ValueError", message:format(owner.class_name, signature.show(role), slot.name))
  end
  if not role or not fills_blocks(slot.tensor, role == "columns") then return nil end
  return not (skip and skip(owner_path(slot), owner)) and role or nil
end

---A tied weight is quantised only if all its holders can use the same blocks.
---@return table<wick.Tensor, wick.WeightRole|false>
local function choose(slots, skip)
  local roles = {}
  for _, slot in ipairs(slots) do
    local role, earlier = role_of(slot, skip) or false, roles[slot.tensor]
    if earlier == nil or earlier == role then
      roles[slot.tensor] = role
    else
      roles[slot.tensor] = earlier and role and earlier ~= "columns" and role ~= "columns" and "table"
    end
  end
  return roles
end

local function quantize_slot(slot, options)
  local weight = Weight(slot.tensor, options)
  -- A GPU reports a weight that cannot be quantised only when it is waited for.
  if weight.is_cuda then wick.cuda.synchronize(weight.device) end
  return weight
end

local function replacement(slot, options)
  local ok, result = pcall(quantize_slot, slot, options)
  if ok then return result end
  if wick.error_kind(result) ~= "ValueError" then error(result, 0) end
  local message = 'Cannot quantise "%s", which has NaN, an infinity or a value too large for float16 scales'
  errors.raise("ValueError", message:format(slot.name), "check the weights, or leave the layer out with `skip`")
end

---A second call is for the layers that the first skipped. With none of those, it must have been meant for the rest.
local function refuse_requantizing(slots, widths)
  for _, slot in ipairs(slots) do
    if slot.owner:is_a(Weight) and not widths[slot.owner.bits] then
      local message = ('"%s" is already quantised, to %d bits'):format(owner_path(slot), slot.owner.bits)
      errors.raise("ValueError", message, "quantise the original weights, as rounding twice loses more")
    end
  end
end

---Quantises the weights of linear, embedding and convolution layers, in place. If it fails, nothing changes.
---@param ... any the module, and the options `bits`, `embedding_bits` and `skip(path, layer)`
---@return wick.nn.Module module
local function quantize(...)
  local module, bits, embedding_bits, skip = QUANTIZE:unpack(...)
  embedding_bits = embedding_bits or math.max(bits, 6)
  for _, option in ipairs({ { "bits", bits }, { "embedding_bits", embedding_bits } }) do
    local name, value = option[1], option[2]
    if value ~= 4 and value ~= 6 and value ~= 8 then QUANTIZE:blame(name, "ValueError", "Expected 4, 6 or 8") end
  end
  local slots, weights = conversion.slots(module, true), {}
  local roles = choose(slots, skip)
  for _, slot in ipairs(slots) do
    local role = roles[slot.tensor]
    if role and not weights[slot.tensor] then
      local is_table = role == "table"
      local options =
        { bits = is_table and embedding_bits or bits, transposed = role == "columns", standardize = is_table }
      weights[slot.tensor] = replacement(slot, options)
    end
  end
  if not next(weights) then refuse_requantizing(slots, { [bits] = true, [embedding_bits] = true }) end
  for _, slot in ipairs(slots) do
    if weights[slot.tensor] then slot.owner[slot.key] = weights[slot.tensor] end
  end
  return module
end

return quantize
