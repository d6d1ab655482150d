---wick.data.DataLoader: walks a dataset in batches.
local collate = require "wick.data.collate"
local datasets = require "wick.data.datasets"
local errors = require "wick.errors"
local signature = require "wick.signature"
local sized = require "wick.data.sized"
local template = require "wick.template"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

---@class wick.data.DataLoader
---@field dataset wick.data.Dataset
---@field batch_size integer
---@field shuffle boolean
---@field drop_last boolean
---@field sampler? integer[]|wick.Tensor|function|wick.data.DistributedSampler the positions to visit, or their source
---@field collate_fn? fun(samples: any[]): ... joins a batch; a sample of several values is an array
---@field generator? wick.Generator
---@field pin_memory boolean
---@operator len: integer
---@overload fun(dataset: table|wick.Tensor, ...: any): wick.data.DataLoader
local DataLoader = sized.class("DataLoader", "write: for inputs, targets in loader:iter() do")

local INIT = signature.new(
  "DataLoader",
  "any dataset, count batch_size=1, bool shuffle=false, any sampler=None, *, callable collate_fn=None, "
    .. "bool drop_last=false, any generator=None, bool pin_memory=false, size num_workers=0"
)

function DataLoader:init(dataset, ...)
  for name, value in pairs(INIT:bind(datasets.of(dataset, "DataLoader"), ...)) do
    self[name] = value
  end
  if self.shuffle and self.sampler then
    INIT:blame("sampler", "ValueError", "A loader that shuffles takes no sampler")
  end
end

local function batches_in(self, count)
  return (self.drop_last and math.floor or math.ceil)(count / self.batch_size)
end

---@return wick.data.DistributedSampler?
local function as_object(sampler)
  return type(sampler) == "table" and sampler.positions and sampler or nil
end

---How many batches an epoch has.
---@return integer
function DataLoader:len()
  if type(self.sampler) == "function" then errors.raise("TypeError", "A sampler that is a function has no length") end
  local object = as_object(self.sampler)
  return batches_in(self, object and object:len() or self.sampler and #self.sampler or self.dataset:len())
end

local function order_of(self)
  local count, sampler = self.dataset:len(), self.sampler
  if as_object(sampler) then sampler = sampler:positions() end
  if sampler then return datasets.positions(type(sampler) == "function" and sampler() or sampler, count) end
  return self.shuffle and datasets.shuffled(count, self.generator) or wick.arange(1, count + 1, { device = "cpu" })
end

local function fetch(self, positions)
  local dataset, collate_fn = self.dataset, self.collate_fn
  if dataset.get_batch and not collate_fn then return dataset:get_batch(positions) end
  local samples, columns = {}, {}
  for i, position in ipairs(positions:tolist()) do
    local values = { dataset:get(position) }
    if values[1] == nil or i > 1 and #values ~= #columns then
      errors.raise("ValueError", ("Sample %d is nil, or has another number of values than the rest"):format(position))
    end
    samples[i] = #values > 1 and values or values[1]
    for k, value in ipairs(values) do
      columns[k] = columns[k] or {}
      columns[k][i] = value
    end
  end
  if collate_fn then return collate_fn(samples) end
  for k, column in ipairs(columns) do
    columns[k] = collate(column)
  end
  return unpack(columns)
end

local function pinned(...)
  local templates, tensors = template.of(varargs.pack(...))
  for i, tensor in ipairs(tensors) do
    tensors[i] = tensor.is_cpu and tensor:pin_memory() or tensor
  end
  local batch = template.build(templates, tensors)
  return unpack(batch, 1, batch.n)
end

---One epoch: `for inputs, targets in loader:iter() do`.
---@return fun(): ...
function DataLoader:iter()
  local order, size, taken = order_of(self), self.batch_size, 0
  local count = #order
  local batches, pins = batches_in(self, count), self.pin_memory and wick.cuda.is_available()
  return function()
    if taken == batches then return nil end
    local before = taken * size
    taken = taken + 1
    local positions = order:narrow(1, before + 1, math.min(size, count - before))
    if pins then return pinned(fetch(self, positions)) end
    return fetch(self, positions)
  end
end

return DataLoader
