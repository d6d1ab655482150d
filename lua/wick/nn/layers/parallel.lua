---Training one model on several ranks, each with its own part of every batch.

local Module = require "wick.nn.module"
local Reducer = require "wick.distributed.reducer"
local buckets = require "wick.distributed.buckets"
local conversion = require "wick.nn.module.conversion"
local errors = require "wick.errors"
local group = require "wick.distributed.group"
local signature = require "wick.signature"

---Keeps a module the same on every rank: it starts as rank 0's, and backward averages its gradients.
---@class wick.nn.DistributedDataParallel : wick.nn.Module
---@field module wick.nn.Module
---@field broadcast_buffers boolean
---@field bucket_bytes number
---@field serial integer how many wrappers had been made, with this one: what the ranks know it by
local DistributedDataParallel = Module:extend("DistributedDataParallel")

-- From device_ids on, these are for programs from PyTorch, and have nothing to change here.
local INIT = signature.new(
  "DistributedDataParallel",
  "Module module, *, bool broadcast_buffers=true, float bucket_cap_mb=25, "
    .. "any device_ids=None, any output_device=None, bool find_unused_parameters=None, "
    .. "bool gradient_as_bucket_view=None, bool static_graph=None"
)

---These are kept apart from the modules, so that a clone gets one of its own.
---@type table<wick.nn.DistributedDataParallel, wick.distributed.Reducer>
local reducers = setmetatable({}, { __mode = "k" })

local wrappers_made = 0

local function buffers_of(module)
  local members = {}
  for name, buffer in module:named_buffers() do
    members[#members + 1] = { name = name, tensor = buffer }
  end
  return members
end

local function reducer_of(self)
  local module, bytes, shares_buffers = self.module, self.bucket_bytes, self.broadcast_buffers
  reducers[self] = reducers[self]
    or Reducer(self.serial, bytes, function()
      if shares_buffers then buckets.broadcast(buffers_of(module), bytes) end
    end)
  return reducers[self]
end

local function check_has_values(slot)
  if slot.tensor.is_meta then
    local hint = "give the module memory first with module:to_empty(device)"
    INIT:blame("module", "RuntimeError", ('"%s" is on meta'):format(slot.name), hint)
  elseif slot.owner._fit_to_state and slot.owner._settings then
    local hint = "call the module once first, so that its lazy layers take their sizes"
    INIT:blame("module", "RuntimeError", ('"%s" has no size yet'):format(slot.name), hint)
  end
end

local function start_alike(module, bytes)
  local slots = conversion.slots(module, true)
  for _, slot in ipairs(slots) do
    local role = slot.tensor.requires_grad and "trains" or "holds"
    group.agree(('wraps a module that %s "%s", %s'):format(role, slot.name, group.describe(slot.tensor)))
  end
  group.agree(("wraps a module of %d tensors"):format(#slots))
  buckets.broadcast(slots --[[@as wick.distributed.Member[] ]], bytes)
end

function DistributedDataParallel:init(...)
  local module, broadcast_buffers, bucket_cap_mb = INIT:unpack(...)
  local size = group.joined("DistributedDataParallel").size
  if bucket_cap_mb < 0 or bucket_cap_mb ~= bucket_cap_mb then
    INIT:blame("bucket_cap_mb", "ValueError", "Expected a number, 0 or more")
  end
  for _, slot in ipairs(conversion.slots(module, true)) do
    check_has_values(slot)
  end
  self.module, self.broadcast_buffers, self.bucket_bytes = module, broadcast_buffers, bucket_cap_mb * 2 ^ 20
  if size == 1 then return end
  start_alike(module, self.bucket_bytes)
  wrappers_made = wrappers_made + 1
  self.serial = wrappers_made
  reducer_of(self):watch(module)
end

function DistributedDataParallel:forward(...)
  if group.world and group.world.size > 1 then reducer_of(self):watch(self.module) end
  return self.module(...)
end

local function resume(reducer, was_paused, ok, ...)
  reducer.is_paused = was_paused
  if not ok then error((...), 0) end
  return ...
end

---Calls `fn(...)`, whose backward passes only add to this rank's gradients. The next one outside averages the sums.
---@param fn function|table
---@return any ...
function DistributedDataParallel:no_sync(fn, ...)
  errors.check_callable(fn, 2, "no_sync")
  local reducer = reducer_of(self)
  local was_paused = reducer.is_paused
  reducer.is_paused = true
  return resume(reducer, was_paused, pcall(fn --[[@as function]], ...))
end

return { DistributedDataParallel = DistributedDataParallel }
