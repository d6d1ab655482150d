---wick.data.DistributedSampler: each rank's share of a dataset.
local Class = require "wick.class"
local datasets = require "wick.data.datasets"
local group = require "wick.distributed.group"
local signature = require "wick.signature"
local wick = require "wick"

---Deals a dataset out among the ranks, for a loader's `sampler`. Some samples repeat, to make the shares equal.
---@class wick.data.DistributedSampler
---@field count integer the dataset's length
---@field num_replicas integer
---@field rank integer from 0
---@field shuffle boolean
---@field seed integer the same on every rank
---@field drop_last boolean whether samples are left out instead
---@field epoch integer
---@overload fun(dataset: table|wick.Tensor, ...: any): wick.data.DistributedSampler
local DistributedSampler = Class("DistributedSampler")

local INIT = signature.new(
  "DistributedSampler",
  "any dataset, count num_replicas=None, size rank=None, bool shuffle=true, int seed=0, bool drop_last=false"
)

function DistributedSampler:init(dataset, ...)
  local samples, replicas, rank, shuffle, seed, drop_last = INIT:unpack(datasets.of(dataset, INIT.call), ...)
  self.num_replicas, self.rank = replicas or group.joined(INIT.call).size, rank or group.joined(INIT.call).rank
  if self.rank >= self.num_replicas then
    local message = ("There is no rank %d in a world of %d"):format(self.rank, self.num_replicas)
    INIT:blame("rank", "ValueError", message, "ranks count from 0")
  end
  self.count, self.shuffle, self.seed, self.drop_last, self.epoch = samples:len(), shuffle, seed, drop_last, 0
end

---Chooses the order. Call it before each epoch, or all of them have the same.
---@type fun(self: wick.data.DistributedSampler, epoch: integer)
DistributedSampler.set_epoch = signature.method("set_epoch", "int epoch", function(self, epoch)
  self.epoch = epoch
end)

---How many samples each rank gets.
---@return integer
function DistributedSampler:len()
  return (self.drop_last and math.floor or math.ceil)(self.count / self.num_replicas)
end

---This rank's positions in the dataset, for this epoch.
---@return wick.Tensor
function DistributedSampler:positions()
  local turns = wick.arange(self:len(), { device = "cpu" }) * self.num_replicas + self.rank
  local positions = turns % math.max(self.count, 1) + 1
  if not self.shuffle then return positions end
  local generator = wick.Generator("cpu"):manual_seed(self.seed + self.epoch)
  return datasets.shuffled(self.count, generator):index_select(1, positions)
end

return DistributedSampler
