---Settings and figures of the runtime as a whole.
local core = require "wick.core"
local errors = require "wick.errors"

local operators, internal = core.namespaces[""], core.namespaces.core

local runtime = {}

---@class wick.MemoryStats
---@field allocated_bytes integer held by live tensors
---@field peak_bytes integer the most that `allocated_bytes` has been
---@field reserved_bytes integer allocated, or kept for reuse
---@field allocations integer a running count

---The process's use of a device's memory.
---@param device? wick.DeviceLike the cpu by default
---@return wick.MemoryStats
function runtime.memory_stats(device)
  local allocated, peak, reserved, allocations = internal.memory_stats(device)
  return { allocated_bytes = allocated, peak_bytes = peak, reserved_bytes = reserved, allocations = allocations }
end

---Turns off, or on again, the steps of Lua's collector that wick takes as tensors are made.
---@type fun(enabled: boolean)
runtime.set_collector_pacing = core.set_collector_pacing

---Sets where new tensors are made, for every coroutine that is not inside `with_device`.
---@param device? wick.DeviceLike the cpu by default
function runtime.set_default_device(device)
  core.set_default(errors.on_behalf(errors.place(1, "device", "set_default_device"), operators.device, device or "cpu"))
end

local function limits_of(dtype, call)
  return errors.on_behalf(errors.place(1, "dtype", call), internal.dtype_limits, dtype)
end

---Sets the dtype of new floating tensors.
---@param dtype wick.DtypeLike float32 or float64
function runtime.set_default_dtype(dtype)
  dtype = limits_of(dtype, "set_default_dtype")
  if dtype ~= core.constants.float32 and dtype ~= core.constants.float64 then
    local message = "The default dtype is float32 or float64, not %s, in call to set_default_dtype"
    errors.raise("TypeError", message:format(tostring(dtype)), "pass {dtype = ...} where another is wanted")
  end
  core.set_default(dtype)
end

---The limits of a floating dtype, or of a complex one's parts.
---@param dtype? wick.DtypeLike
---@return { bits: integer, min: number, max: number, eps: number, tiny: number, smallest_normal: number }
function runtime.finfo(dtype)
  local found, min, max, eps, tiny = limits_of(dtype or operators.get_default_dtype(), "finfo")
  if eps == 0 then
    errors.raise("TypeError", ("%s is not floating, in call to finfo"):format(tostring(found)), "use wick.iinfo")
  end
  local bits = found.itemsize * (found.is_complex and 4 or 8)
  return { bits = bits, min = min, max = max, eps = eps, tiny = tiny, smallest_normal = tiny }
end

---The limits of an integer dtype. Where Lua has no integers, int64's `max` is rounded up to 2^63.
---@param dtype wick.DtypeLike
---@return { bits: integer, min: integer, max: integer }
function runtime.iinfo(dtype)
  local found, min, max, eps = limits_of(dtype, "iinfo")
  if eps ~= 0 or found == core.constants.bool then
    errors.raise(
      "TypeError",
      ("%s is not an integer dtype, in call to iinfo"):format(tostring(found)),
      "use wick.finfo"
    )
  end
  min = math.floor(min)
  return { bits = 8 * found.itemsize, min = min, max = min < 0 and -(min + 1) or math.floor(max) }
end

---What this build is, and what it uses on this machine.
---@return { version: string, instruction_set: string, threads: integer }
function runtime.build_info()
  return { version = core.version, instruction_set = internal.instruction_set(), threads = operators.get_num_threads() }
end

return runtime
