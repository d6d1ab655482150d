---Many tensors laid end to end in a few buffers, as a collective costs about as much for one element as for thousands.
local group = require "wick.distributed.group"
local wick = require "wick"

local buckets = {}

---@class wick.distributed.Member
---@field name string
---@field tensor wick.Tensor

---@class wick.distributed.Bucket
---@field members wick.distributed.Member[] of one dtype and device
---@field starts integer[] where each begins in the buffer
---@field count integer of elements

---@param members wick.distributed.Member[]
---@param bytes number a bucket takes no more members once it has this many
---@return wick.distributed.Bucket[]
function buckets.of(members, bytes)
  local list, open = {}, {}
  for _, member in ipairs(members) do
    local tensor = member.tensor
    local kind = tostring(tensor.dtype) .. tostring(tensor.device)
    local bucket = open[kind]
    if not bucket or bucket.count * tensor.itemsize >= bytes then
      bucket = { members = {}, starts = {}, count = 0 }
      list[#list + 1], open[kind] = bucket, bucket
    end
    table.insert(bucket.members, member)
    table.insert(bucket.starts, bucket.count + 1)
    bucket.count = bucket.count + tensor:numel()
  end
  return list
end

---The part of a buffer that belongs to a member, in its shape.
---@param bucket wick.distributed.Bucket
---@param buffer wick.Tensor
---@param position integer
---@return wick.Tensor
function buckets.part(bucket, buffer, position)
  local tensor = bucket.members[position].tensor
  return buffer:narrow(1, bucket.starts[position], tensor:numel()):view(tensor.shape)
end

---What the ranks must agree on.
---@param bucket wick.distributed.Bucket
---@param buffer wick.Tensor
---@return string
function buckets.describe(bucket, buffer)
  local listed = {}
  for i, member in ipairs(bucket.members) do
    listed[i] = member.name
  end
  return ("(%s) of %s"):format(group.describe(buffer), table.concat(listed, ", "))
end

---A tensor that has the values already is not written, as a graph may have saved it.
local function broadcast(bucket, is_source)
  local buffer = bucket.members[1].tensor:new_empty({ bucket.count })
  for i, member in ipairs(is_source and bucket.members or {}) do
    buckets.part(bucket, buffer, i):copy_(member.tensor)
  end
  group.finish(group.start("is sharing the values " .. buckets.describe(bucket, buffer), "broadcast", buffer, 0))
  for i, member in ipairs(is_source and {} or bucket.members) do
    local received = buckets.part(bucket, buffer, i)
    if not member.tensor:equal(received) then member.tensor:copy_(received) end
  end
end

---Gives the members the values that they have on rank 0.
---@param members wick.distributed.Member[]
---@param bytes number
function buckets.broadcast(members, bytes)
  for _, bucket in ipairs(buckets.of(members, bytes)) do
    wick.scope(wick.no_grad, broadcast, bucket, group.joined("DistributedDataParallel").rank == 0)
  end
end

return buckets
