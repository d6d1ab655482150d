---Datasets. One is any table with the methods `len()` and `get(position)`, or a plain array of samples.
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local sized = require "wick.data.sized"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local datasets = {}

---@class wick.data.Dataset
---@field len fun(self: wick.data.Dataset): integer
---@field get fun(self: wick.data.Dataset, position: integer): ... a sample, as one value or several
---@field get_batch? fun(self: wick.data.Dataset, positions: wick.Tensor): ... a whole batch at once, already joined
---@field extend fun(self: wick.data.Dataset, name: string): any
---@operator len: integer
local Dataset = sized.class("Dataset", "read a sample with dataset:get(i), or batches with a DataLoader")
datasets.Dataset = Dataset

---Receives the constructor's arguments.
function Dataset.init(...) end -- luacheck: ignore 212

local function check_position(position, count)
  if type(position) == "number" and position % 1 == 0 and position >= 1 and position <= count then return position end
  local message = ("Position %s is out of range for %d samples"):format(signature.show(position), count)
  errors.raise("IndexError", message, position == 0 and "positions start at 1" or nil)
end

local ArrayDataset = Dataset:extend("ArrayDataset")

function ArrayDataset:init(samples)
  self.samples = samples
end

function ArrayDataset:len()
  return #self.samples
end

function ArrayDataset:get(position)
  return self.samples[check_position(position, #self.samples)]
end

---Rows of tensors that have the same first size.
---@class wick.data.TensorDataset : wick.data.Dataset
---@field tensors wick.Tensor[]
---@overload fun(...: wick.Tensor): wick.data.TensorDataset
local TensorDataset = Dataset:extend("TensorDataset")
datasets.TensorDataset = TensorDataset

function TensorDataset:init(...)
  local tensors = { ... }
  for i = 1, math.max(select("#", ...), 1) do
    local tensor = tensors[i]
    if not core.is_tensor(tensor) or tensor.ndim == 0 then
      local message = "Expected a tensor with a row for each sample for argument #%d in call to TensorDataset"
      errors.raise("TypeError", message:format(i), "make one from a Lua array with wick.tensor")
    elseif #tensor ~= #tensors[1] then
      local message = "Expected %d rows but got %d for argument #%d in call to TensorDataset"
      errors.raise("ShapeError", message:format(#tensors[1], #tensor, i))
    end
  end
  self.tensors = tensors
end

function TensorDataset:len()
  return #self.tensors[1]
end

local function take_from_each(tensors, take, where)
  local taken = {}
  for i = 1, #tensors do
    taken[i] = take(tensors[i], 1, where)
  end
  return unpack(taken)
end

function TensorDataset:get(position)
  return take_from_each(self.tensors, wick.select, position)
end

function TensorDataset:get_batch(positions)
  return take_from_each(self.tensors, wick.index_select, positions)
end

---Gives a tensor or a plain array the methods of a dataset.
---@param value any
---@param call string
---@return wick.data.Dataset
function datasets.of(value, call)
  if core.is_tensor(value) then return TensorDataset(value) end
  if (type(value) == "table" or sized.is_one(value)) and value.len and value.get then return value end
  if type(value) == "table" and (value[1] ~= nil or next(value) == nil and not getmetatable(value)) then
    return ArrayDataset(value)
  end
  local hint = "pass a TensorDataset, an array of samples, or a table with the methods len() and get(position)"
  errors.raise("TypeError", "Expected a dataset for argument #1 'dataset' in call to " .. call, hint)
  return value
end

---An array or a tensor of positions as a vector on the cpu, checked against a dataset's length.
---@param value integer[]|wick.Tensor
---@param count integer
---@return wick.Tensor
function datasets.positions(value, count)
  local positions = wick.as_tensor(value, { dtype = "float64", device = "cpu" })
  if positions.ndim ~= 1 then errors.raise("ShapeError", "Expected a flat list of positions") end
  local wrong = positions:masked_select(positions:clamp(1, count):floor_():ne(positions):logical_or_(positions:lt(1)))
  if #wrong > 0 then check_position(wrong[1], count) end
  return positions:long()
end

---Some of a dataset's samples.
---@class wick.data.Subset : wick.data.Dataset
---@field dataset wick.data.Dataset
---@field indices wick.Tensor
---@overload fun(dataset: table, indices: integer[]|wick.Tensor): wick.data.Subset
local Subset = Dataset:extend("Subset")
datasets.Subset = Subset

local function get_batch_of_subset(self, positions)
  return self.dataset:get_batch(self.indices:index_select(1, positions))
end

function Subset:init(dataset, indices)
  self.dataset = datasets.of(dataset, "Subset")
  self.indices = datasets.positions(indices, self.dataset:len())
  self.get_batch = self.dataset.get_batch and get_batch_of_subset
end

function Subset:len()
  return #self.indices
end

function Subset:get(position)
  return self.dataset:get(self.indices[position])
end

---The positions up to `count` in a random order.
---@param count integer
---@param generator? wick.Generator
---@return wick.Tensor
function datasets.shuffled(count, generator)
  return wick.randperm(count, { generator = generator, device = generator and generator.device or "cpu" }):cpu()
end

local SPLIT = signature.new("random_split", "any dataset, table lengths, any generator=None")

---What rounding down leaves over goes to the first pieces, one each.
local function whole_lengths(lengths, count)
  local sum, total, whole = 0, 0, {}
  for _, length in ipairs(lengths) do
    if type(length) ~= "number" or length < 0 then
      SPLIT:blame("lengths", "ValueError", "Expected numbers from 0 up")
    end
    sum = sum + length
  end
  local are_fractions = math.abs(sum - 1) < 1e-9
  for i, length in ipairs(lengths) do
    whole[i] = math.floor(are_fractions and length * count or length)
    total = total + whole[i]
  end
  if not are_fractions and (total ~= count or sum ~= count) then
    SPLIT:blame("lengths", "ValueError", ("Expected lengths that sum to %d, or fractions that sum to 1"):format(count))
  end
  for i = 0, count - total - 1 do
    whole[i % #whole + 1] = whole[i % #whole + 1] + 1
  end
  return whole
end

---Deals a dataset at random into an array of subsets, of these lengths or fractions.
---@type fun(dataset: table, lengths: number[], generator?: wick.Generator|table): wick.data.Subset[]
function datasets.random_split(...)
  local dataset, lengths, generator = SPLIT:unpack(...)
  dataset = datasets.of(dataset, "random_split")
  lengths = whole_lengths(lengths, dataset:len())
  local subsets = {}
  for i, positions in ipairs(datasets.shuffled(dataset:len(), generator):split(lengths)) do
    subsets[i] = Subset(dataset, positions)
  end
  return subsets
end

return datasets
