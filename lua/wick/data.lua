---wick.data: datasets, and loaders that shuffle and batch them.
local datasets = require "wick.data.datasets"
local names = require "wick.names"

---@class wick.data
local data = {
  DataLoader = require "wick.data.loader",
  Dataset = datasets.Dataset,
  DistributedSampler = require "wick.data.sampler",
  Subset = datasets.Subset,
  TensorDataset = datasets.TensorDataset,
  default_collate = require "wick.data.collate",
  random_split = datasets.random_split,
}

return names.guard(data, "wick.data")
