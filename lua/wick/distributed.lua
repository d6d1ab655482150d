---wick.distributed: collectives between the processes that mpirun starts.
---
---Each works on a copy, and writes to the caller's tensors only once it has succeeded.
local Class = require "wick.class"
local core = require "wick.core"
local errors = require "wick.errors"
local group = require "wick.distributed.group"
local names = require "wick.names"
local signature = require "wick.signature"
local wick = require "wick"

---@class wick.distributed
local distributed = {}

distributed.ReduceOp =
  names.guard({ SUM = "sum", AVG = "avg", PRODUCT = "product", MIN = "min", MAX = "max" }, "wick.distributed.ReduceOp")

local INIT = signature.new("init_process_group", "{mpi|nccl|gloo} backend=None, *, float timeout=None")

---Joins the other ranks, or without mpirun makes a world of one. A wait for them fails after `timeout` seconds.
---@type fun(backend?: string|table, options?: {timeout?: number})
function distributed.init_process_group(...)
  local _, timeout = INIT:unpack(...)
  if timeout and (timeout <= 0 or timeout ~= timeout) then
    INIT:blame("timeout", "ValueError", "Expected seconds above 0")
  end
  if group.world then errors.raise("ValueError", "There is a process group already, in call to init_process_group") end
  group.join(timeout)
end

---Leaves the group. A program that simply ends need not.
function distributed.destroy_process_group()
  group.joined("destroy_process_group")
  group.world = nil
end

---Whether there is a process group.
---@return boolean
function distributed.is_initialized()
  return group.world ~= nil
end

---This process's number, from 0.
---@return integer
function distributed.get_rank()
  return group.joined("get_rank").rank
end

---How many ranks there are.
---@return integer
function distributed.get_world_size()
  return group.joined("get_world_size").size
end

---This process's number among the ranks on its machine, from 0.
---@return integer
function distributed.get_node_local_rank()
  return group.joined("get_node_local_rank").local_rank
end

---A collective under way, from `async_op = true`.
---@class wick.distributed.Work
---@field private work? userdata
---@field private buffer? wick.Tensor
---@field private deliver? fun(buffer: wick.Tensor)
local Work = Class("Work")

function Work:init(work, buffer, deliver)
  self.work, self.buffer, self.deliver = work, wick.keep(buffer), deliver
end

---Waits for the collective, and stores its result.
function Work:wait()
  group.finish(self.work)
  if not self.buffer then return end
  wick.scope(wick.no_grad, self.deliver, self.buffer)
  self.buffer:free()
  self.buffer, self.deliver = nil, nil
end

local function conclude(async_op, ...)
  local work = Work(...)
  if async_op then return work end
  work:wait()
end

local function check_tensor(formal, name, tensor)
  if not core.is_tensor(tensor) or core.is_freed(tensor) then
    formal:blame(name, "TypeError", "Expected a tensor that is neither nested nor freed")
  end
end

local function packed_copy(tensor, dtype)
  return tensor:new_empty(tensor.shape, { dtype = dtype }):copy_(tensor:detach())
end

---The libraries' extremes may pass over a NaN. So a second row marks where the NaNs are, with a value that wins.
local function with_nan_marks(values, op)
  return wick.stack({ values, values:isnan():to(values.dtype):mul_(op == "max" and 1 or -1) })
end

local function with_nans_restored(rows)
  return rows:select(1, 1):masked_fill_(rows:select(1, 2):ne(0), 0 / 0)
end

local ALL_REDUCE =
  signature.new("all_reduce", "Tensor tensor, {sum|avg|product|min|max} op=sum, *, bool async_op=false")

---Replaces every rank's tensor by the element-wise combination of them all.
---@type fun(tensor: wick.Tensor, op?: string|table, options?: {async_op?: boolean}): wick.distributed.Work?
function distributed.all_reduce(...)
  local tensor, op, async_op = ALL_REDUCE:unpack(...)
  local size = group.joined("all_reduce").size
  check_tensor(ALL_REDUCE, "tensor", tensor)
  local is_linear, is_complex = op == "sum" or op == "avg", tensor:is_complex()
  if is_complex and not is_linear or op == "avg" and not (is_complex or tensor:is_floating_point()) then
    ALL_REDUCE:blame("op", "TypeError", ("Cannot take the %s of %s"):format(op, tostring(tensor.dtype)))
  end
  local buffer = packed_copy(tensor, group.reducing_dtype(tensor.dtype))
  local marks_nans = (op == "min" or op == "max") and tensor:is_floating_point()
  if marks_nans then buffer = with_nan_marks(buffer, op) end
  local phrase = ("called all_reduce for the %s of %s"):format(op, group.describe(tensor))
  return conclude(async_op, group.start(phrase, op == "avg" and "sum" or op, buffer), buffer, function(combined)
    tensor:copy_(op == "avg" and combined:div_(size) or marks_nans and with_nans_restored(combined) or combined)
  end)
end

local BROADCAST = signature.new("broadcast", "Tensor tensor, int src, *, bool async_op=false")

---Gives every rank's tensor the values that it has on rank `src`.
---@type fun(tensor: wick.Tensor, src: integer|table, options?: {async_op?: boolean}): wick.distributed.Work?
function distributed.broadcast(...)
  local tensor, src, async_op = BROADCAST:unpack(...)
  local world = group.joined("broadcast")
  check_tensor(BROADCAST, "tensor", tensor)
  if src < 0 or src >= world.size then
    local message = ("There is no rank %d in a world of %d"):format(src, world.size)
    BROADCAST:blame("src", "ValueError", message, "ranks count from 0")
  end
  local buffer = packed_copy(tensor, tensor.dtype)
  local phrase = ("called broadcast from rank %d of %s"):format(src, group.describe(tensor))
  return conclude(async_op, group.start(phrase, "broadcast", buffer, src), buffer, function(received)
    if world.rank ~= src then tensor:copy_(received) end
  end)
end

local ALL_GATHER = signature.new("all_gather", "table tensor_list, Tensor tensor, *, bool async_op=false")

local function check_targets(targets, tensor, size)
  if #targets ~= size then
    local message = ("Expected a tensor for each of %d ranks but got %d"):format(size, #targets)
    ALL_GATHER:blame("tensor_list", "ValueError", message)
  end
  for i = 1, size do
    local target = targets[i]
    check_tensor(ALL_GATHER, "tensor_list", target)
    local kind = target.dtype ~= tensor.dtype and "TypeError"
      or not target:is_same_size(tensor) and "ShapeError"
      or target.device.type ~= tensor.device.type and "DeviceError"
    if kind then
      local message = ("Expected %s but got %s"):format(group.describe(tensor), group.describe(target))
      ALL_GATHER:blame("tensor_list", kind, message)
    end
  end
end

---Fills `tensor_list[r + 1]` with the tensor of rank `r`, on every rank.
---@type fun(tensor_list: wick.Tensor[], tensor: wick.Tensor, options?: {async_op?: boolean}): wick.distributed.Work?
function distributed.all_gather(...)
  local targets, tensor, async_op = ALL_GATHER:unpack(...)
  local world = group.joined("all_gather")
  check_tensor(ALL_GATHER, "tensor", tensor)
  check_targets(targets, tensor, world.size)
  local buffer = tensor:new_empty({ world.size, tensor:numel() })
  buffer:select(1, world.rank + 1):view(tensor.shape):copy_(tensor:detach())
  local phrase = "called all_gather of " .. group.describe(tensor)
  return conclude(async_op, group.start(phrase, "gather", buffer), buffer, function(rows)
    for i = 1, world.size do
      targets[i]:copy_(rows:select(1, i):view(targets[i].shape))
    end
  end)
end

local BARRIER = signature.new("barrier", "*, bool async_op=false")

---Waits until every rank has called it.
---@type fun(options?: {async_op?: boolean}): wick.distributed.Work?
function distributed.barrier(...)
  local async_op = BARRIER:unpack(...)
  group.joined("barrier")
  return conclude(async_op, group.start("called barrier", "barrier"))
end

return names.guard(distributed, "wick.distributed")
