---The gradients of one backward pass, on their way through the other ranks.
---
---A bucket is sent once it and all before it are complete, so every rank sends them in one order, whichever parameters
---it has used. The end of the pass sends the rest, and waits.
local Class = require "wick.class"
local buckets = require "wick.distributed.buckets"
local group = require "wick.distributed.group"
local wick = require "wick"

---@class wick.distributed.GradientBucket : wick.distributed.Bucket
---@field serial integer of its wrapper
---@field awaited integer how many gradients it still lacks
---@field buffer? wick.Tensor
---@field work? userdata

---@class wick.distributed.Pass
---@field buckets wick.distributed.GradientBucket[]
---@field bucket_of table<wick.Tensor, wick.distributed.GradientBucket>
---@field arrived table<wick.Tensor, true>
---@field sent integer how many buckets have gone
---@field last_work? userdata
---@field is_stale? boolean
---@overload fun(): wick.distributed.Pass
local Pass = Class("Pass")

function Pass:init()
  self.buckets, self.bucket_of, self.arrived, self.sent = {}, {}, {}, 0
end

---Adds a wrapper's buckets, to go after those so far.
---@param list wick.distributed.Bucket[]
---@param serial integer
function Pass:add(list, serial)
  for _, bucket in ipairs(list) do
    ---@cast bucket wick.distributed.GradientBucket
    bucket.serial, bucket.awaited = serial, #bucket.members
    table.insert(self.buckets, bucket)
    for _, member in ipairs(bucket.members) do
      self.bucket_of[member.tensor] = bucket
    end
  end
end

---After the gradients comes a 1 for each that this rank has, so one that no rank has can stay nil.
local function pack(bucket)
  local first, count = bucket.members[1].tensor, #bucket.members
  local buffer = first:new_empty({ bucket.count + count }, { dtype = group.reducing_dtype(first.dtype) })
  local marks = buffer:narrow(1, bucket.count + 1, count):fill_(1)
  for i, member in ipairs(bucket.members) do
    local part, grad = buckets.part(bucket, buffer, i), member.tensor.grad
    if grad then
      part:copy_(grad)
    else
      part:zero_()
      marks:select(1, i):zero_()
    end
  end
  return buffer
end

local function send(self, bucket)
  local buffer = pack(bucket)
  local phrase = ("is averaging wrapper %d's gradients %s"):format(bucket.serial, buckets.describe(bucket, buffer))
  bucket.work = group.start(phrase, "sum", buffer, nil, self.last_work)
  bucket.buffer, self.last_work = wick.keep(buffer), bucket.work
end

local function send_next(self)
  self.sent = self.sent + 1
  wick.scope(wick.no_grad, send, self, self.buckets[self.sent])
end

local function receive(bucket)
  local buffer, size = bucket.buffer, group.joined("backward").size
  for i, member in ipairs(bucket.members) do
    local parameter = member.tensor
    if not parameter.grad and buffer:select(1, bucket.count + i):ne(0):item() then
      parameter.grad = wick.empty_like(parameter)
    end
    if parameter.grad then wick.div(buckets.part(bucket, buffer, i), size, { out = parameter.grad }) end
  end
  buffer:free()
end

---@param parameter wick.Tensor whose gradient is complete
function Pass:arrive(parameter)
  local bucket = self.bucket_of[parameter]
  if not bucket then return end
  -- A backward pass inside this one can add to a gradient that has already gone.
  self.is_stale = self.is_stale or self.arrived[parameter]
  if self.is_stale then return end
  self.arrived[parameter], bucket.awaited = true, bucket.awaited - 1
  while self.sent < #self.buckets and self.buckets[self.sent + 1].awaited == 0 do
    send_next(self)
  end
end

---Replaces each gradient by its average.
function Pass:finish()
  if self.is_stale then self.sent = 0 end
  while self.sent < #self.buckets do
    send_next(self)
  end
  for _, bucket in ipairs(self.buckets) do
    group.finish(bucket.work)
  end
  for _, bucket in ipairs(self.buckets) do
    wick.scope(wick.no_grad, receive, bucket)
  end
end

return Pass
