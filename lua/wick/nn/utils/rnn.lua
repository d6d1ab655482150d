---wick.nn.utils.rnn: batches of sequences with different lengths, padded or packed.

local core = require "wick.core"
local names = require "wick.names"
local signature = require "wick.signature"
local wick = require "wick"

local rnn = {}

---Sequences with no padding, step by step: `data` has the first step of each, longest first, then the second...
---@class wick.nn.PackedSequence
---@field data wick.Tensor
---@field batch_sizes wick.Tensor how many sequences reach each step; on the cpu
---@field sorted_indices? wick.Tensor the batch's positions, longest first
---@field unsorted_indices? wick.Tensor
local Packed = {}
Packed.__index = Packed

local PACKED = signature.new(
  "PackedSequence",
  "Tensor data, Tensor batch_sizes, Tensor sorted_indices=None, Tensor unsorted_indices=None"
)

---@param ... any data, batch_sizes, sorted_indices and unsorted_indices
---@return wick.nn.PackedSequence
function rnn.PackedSequence(...)
  local packed = PACKED:bind(...)
  packed.unsorted_indices = packed.unsorted_indices or packed.sorted_indices and packed.sorted_indices:argsort()
  return setmetatable(packed, Packed)
end

---@param value any
---@return boolean
function rnn.is_packed(value)
  return getmetatable(value) == Packed
end

---@param ... any as for a tensor's `to`
---@return wick.nn.PackedSequence
function Packed:to(...)
  local data = self.data:to(...)
  return rnn.PackedSequence(data, self.batch_sizes, self.sorted_indices and self.sorted_indices:to(data.device))
end

local function positions(values, device)
  return wick.tensor(values, { dtype = "int64", device = device })
end

local function check_sequences(formal, sequences)
  for i = 1, math.max(#sequences, 1) do
    if not core.is_tensor(sequences[i]) or sequences[i].ndim == 0 then
      formal:blame("sequences", "ValueError", "Expected a list of one or more tensors, each with a dimension of steps,")
    end
  end
end

local PAD = signature.new(
  "pad_sequence",
  "table sequences, bool batch_first=false, float padding_value=0, {right|left} padding_side=right"
)

---Stacks sequences of shape {length, ...} into {longest, batch, ...}, or {batch, longest, ...}.
---@param ... any sequences, and the options `batch_first`, `padding_value` and `padding_side`
---@return wick.Tensor
function rnn.pad_sequence(...)
  local sequences, batch_first, value, side = PAD:unpack(...)
  check_sequences(PAD, sequences)
  local longest, rows = 0, {}
  for _, sequence in ipairs(sequences) do
    longest = math.max(longest, #sequence)
  end
  for i, sequence in ipairs(sequences) do
    local shape = sequence.shape
    shape[1] = longest - shape[1]
    local padding = sequence:new_full(shape, value)
    rows[i] = wick.cat(side == "right" and { sequence, padding } or { padding, sequence })
  end
  return wick.stack(rows, batch_first and 1 or 2)
end

local function read_lengths(formal, lengths, padded, batch_first, least)
  lengths = formal:check_as("lengths", "ints", core.is_tensor(lengths) and lengths:tolist() or lengths)
  local steps, batch = padded:size(batch_first and 2 or 1), padded:size(batch_first and 1 or 2)
  if #lengths ~= batch or batch == 0 then
    formal:blame(
      "lengths",
      "ShapeError",
      ("Expected a length for each of %d sequences but got %d"):format(batch, #lengths)
    )
  end
  for _, length in ipairs(lengths) do
    if length < least or length > steps then
      formal:blame("lengths", "ValueError", ("Expected lengths from %d to %d but got %d"):format(least, steps, length))
    end
  end
  return lengths
end

local UNPAD = signature.new("unpad_sequence", "Tensor padded_sequences, any lengths, bool batch_first=false")

---The sequences of a padded batch, as views.
---@param ... any padded_sequences, lengths, and the option `batch_first`
---@return wick.Tensor[]
function rnn.unpad_sequence(...)
  local padded, lengths, batch_first = UNPAD:unpack(...)
  local sequences = {}
  for i, length in ipairs(read_lengths(UNPAD, lengths, padded, batch_first, 0)) do
    sequences[i] = padded:select(batch_first and 1 or 2, i):narrow(1, 1, length)
  end
  return sequences
end

---Where each row of a packed batch lies among the rows of its padded form, steps first.
local function padded_rows(batch_sizes, order, device)
  local rows = {}
  for step, size in ipairs(batch_sizes) do
    for rank = 1, size do
      rows[#rows + 1] = (step - 1) * batch_sizes[1] + (order and order[rank] or rank)
    end
  end
  return positions(rows, device)
end

local PACK =
  signature.new("pack_padded_sequence", "Tensor input, any lengths, bool batch_first=false, bool enforce_sorted=true")

---@param ... any input, lengths, and the options `batch_first` and `enforce_sorted`
---@return wick.nn.PackedSequence
function rnn.pack_padded_sequence(...)
  local input, lengths, batch_first, enforce_sorted = PACK:unpack(...)
  lengths = read_lengths(PACK, lengths, input, batch_first, 1)
  local order, batch_sizes = {}, {}
  for i, length in ipairs(lengths) do
    if enforce_sorted and length > (lengths[i - 1] or length) then
      PACK:blame("lengths", "ValueError", "Expected the longest first", "pass {enforce_sorted = false}")
    end
    order[i] = i
    for step = 1, length do
      batch_sizes[step] = (batch_sizes[step] or 0) + 1
    end
  end
  table.sort(order, function(a, b)
    return lengths[a] > lengths[b] or lengths[a] == lengths[b] and a < b
  end)
  local rows = (batch_first and input:transpose(1, 2) or input):flatten(1, 2)
  local data = rows:index_select(1, padded_rows(batch_sizes, order, input.device))
  return rnn.PackedSequence(
    data,
    positions(batch_sizes, "cpu"),
    not enforce_sorted and positions(order, input.device) or nil
  )
end

local UNPACK = signature.new(
  "pad_packed_sequence",
  "any sequence, bool batch_first=false, float padding_value=0, size total_length=None"
)

---@param ... any sequence, and the options `batch_first`, `padding_value` and `total_length`
---@return wick.Tensor padded
---@return wick.Tensor lengths on the cpu
function rnn.pad_packed_sequence(...)
  local packed, batch_first, value, steps = UNPACK:unpack(...)
  if not rnn.is_packed(packed) then
    UNPACK:blame("sequence", "TypeError", "Expected a PackedSequence but got " .. signature.show(packed))
  end
  local data, batch_sizes = packed.data, packed.batch_sizes:tolist()
  local order, batch, lengths = packed.sorted_indices and packed.sorted_indices:tolist(), batch_sizes[1], {}
  steps = steps or #batch_sizes
  if steps < #batch_sizes then
    UNPACK:blame("total_length", "ValueError", ("Expected at least the longest length, %d,"):format(#batch_sizes))
  end
  for step, size in ipairs(batch_sizes) do
    for rank = 1, size do
      lengths[order and order[rank] or rank] = step
    end
  end
  local shape = data.shape
  shape[1] = steps * batch
  local rows = data:new_full(shape, value):index_copy(1, padded_rows(batch_sizes, order, data.device), data)
  local padded = rows:unflatten(1, { steps, batch })
  return batch_first and padded:transpose(1, 2) or padded, positions(lengths, "cpu")
end

local PACK_LIST = signature.new("pack_sequence", "table sequences, bool enforce_sorted=true")

---@param ... any sequences, and the option `enforce_sorted`
---@return wick.nn.PackedSequence
function rnn.pack_sequence(...)
  local sequences, enforce_sorted = PACK_LIST:unpack(...)
  check_sequences(PACK_LIST, sequences)
  local lengths = {}
  for i, sequence in ipairs(sequences) do
    lengths[i] = #sequence
  end
  return rnn.pack_padded_sequence(rnn.pad_sequence(sequences), lengths, false, enforce_sorted)
end

---@param packed_sequences wick.nn.PackedSequence
---@return wick.Tensor[]
function rnn.unpack_sequence(packed_sequences)
  return rnn.unpad_sequence(rnn.pad_packed_sequence(packed_sequences))
end

return names.guard(rnn, "wick.nn.utils.rnn")
