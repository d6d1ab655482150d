---This process's place among the ranks, and the exchange of buffers that every collective comes down to.
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"

local group = {}

---@class wick.distributed.World
---@field rank integer from 0
---@field size integer
---@field local_rank integer among those on this machine

---@type wick.distributed.World?
group.world = nil

---Under another launcher, every process would take itself for the whole job.
local function check_is_alone()
  for _, name in ipairs({ "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE" }) do
    local size = tonumber(core.get_variable(name) or "1") or 1
    if size > 1 then
      local message = ("%s is %s, but Open MPI did not start this process"):format(name, core.get_variable(name))
      errors.raise("RuntimeError", message, ("start the job with Open MPI's mpirun, or unset %s"):format(name))
    end
  end
end

---So would every process whose library cannot speak to this mpirun.
local function check_is_whole(size, launched)
  if size == tonumber(launched) then return end
  local message = ("OMPI_COMM_WORLD_SIZE is %s, but Open MPI made a world of %d"):format(launched, size)
  errors.raise("RuntimeError", message, "start the job with the mpirun that belongs to this libmpi")
end

---mpirun overlooks a rank that exits before any has joined, so that first wait is the shorter.
local JOINING_SECONDS, COLLECTIVE_SECONDS = 120, 1800

---@param timeout? number seconds
function group.join(timeout)
  local rank, size, local_rank = 0, 1, 0
  local launched = core.get_variable("OMPI_COMM_WORLD_SIZE")
  if launched then
    rank, size, local_rank = core.join_world(timeout or JOINING_SECONDS, timeout or COLLECTIVE_SECONDS)
    check_is_whole(size, launched)
  else
    check_is_alone()
  end
  group.world = { rank = rank, size = size, local_rank = local_rank }
end

---@param call string the name that the user called
---@return wick.distributed.World
function group.joined(call)
  if not group.world then
    local hint = "call wick.distributed.init_process_group() first"
    errors.raise("ValueError", "There is no process group, in call to " .. call, hint)
  end
  return group.world --[[@as wick.distributed.World]]
end

---All about a tensor that the ranks must agree on.
---@param tensor wick.Tensor
---@return string
function group.describe(tensor)
  return ("%s %s on %s"):format(tostring(tensor.dtype), signature.show(tensor.shape), tensor.device.type)
end

---The dtype in which values are combined. MPI has no halves, and some releases saturate small integers.
---@param dtype wick.Dtype
---@return wick.Dtype
function group.reducing_dtype(dtype)
  if dtype.itemsize >= 4 then return dtype end
  return dtype.is_floating_point and wick.float32 or wick.int32
end

---Begins a collective, in place on a packed buffer that nothing else may touch until it is finished.
---@param phrase string what every rank must be doing: "called barrier"
---@param kind "sum"|"product"|"min"|"max"|"broadcast"|"gather"|"barrier"
---@param buffer? wick.Tensor
---@param root? integer
---@param previous? userdata work whose failure calls this off
---@return userdata? work nil if there is nothing to wait for
function group.start(phrase, kind, buffer, root, previous)
  if group.joined("a collective").size == 1 or buffer and buffer.is_meta then return nil end
  if buffer and buffer:is_complex() then buffer = wick.view_as_real(buffer) end
  return core.start_collective(phrase, kind, buffer, root, previous)
end

---@param work? userdata
function group.finish(work)
  if work then core.finish_collective(work) end
end

---Waits for the other ranks, and raises unless they have come with the same phrase.
---@param phrase string
function group.agree(phrase)
  group.finish(group.start(phrase, "barrier"))
end

return group
