---Mixed precision as a mode of the coroutine. Which operators it casts is part of their declarations.
local core = require "wick.core"
local errors = require "wick.errors"
local wick = require "wick"

local autocast = {}

local USUAL_DTYPES = { cpu = wick.bfloat16, meta = wick.bfloat16, cuda = wick.float16 }
local OPTIONS = { dtype = true, enabled = true, cache_enabled = true }

---@alias wick.AutocastSettings table<wick.Device, wick.Dtype|false>

local function swap(settings)
  local previous = {}
  for device, dtype in pairs(settings) do
    previous[device] = core.swap_autocast(device, dtype)
  end
  return previous
end

---@return wick.AutocastSettings settings of every type of device
function autocast.settings()
  local settings = {}
  for type_name in pairs(USUAL_DTYPES) do
    local device = wick.device(type_name)
    settings[device] = core.swap_autocast(device)
  end
  return settings
end

---@param settings wick.AutocastSettings
---@param fn function
---@return any ...
function autocast.with_settings(settings, fn, ...)
  return errors.finally(swap, swap(settings), pcall(fn, ...))
end

---The dtype that autocast lowers to on a type of device, or would.
---@param device_type wick.DeviceLike
---@return wick.Dtype
function autocast.get_autocast_dtype(device_type)
  local device = wick.device(device_type)
  return core.swap_autocast(device) or USUAL_DTYPES[device.type]
end

---@param device_type? wick.DeviceLike "cuda" by default, as in PyTorch
---@return boolean
function autocast.is_autocast_enabled(device_type)
  return core.swap_autocast(wick.device(device_type or "cuda")) ~= false
end

---Calls `fn(...)` with products and convolutions in low precision and losses in float32, and returns its results.
---@param device_type wick.DeviceLike
---@param options? { dtype: wick.DtypeLike?, enabled: boolean?, cache_enabled: boolean? }
---@param ... any the function, then its arguments
---@return any ...
---@overload fun(device_type: wick.DeviceLike, fn: function|table, ...: any): ...
function autocast.autocast(device_type, options, ...)
  if errors.is_callable(options) then return autocast.autocast(device_type, nil, options, ...) end
  errors.check_options(options, OPTIONS, "autocast")
  errors.check_callable((...), 3, "autocast")
  options = options or {}
  local device = wick.device(device_type)
  local dtype = options.dtype and core.namespaces.core.dtype_limits(options.dtype)
    or autocast.get_autocast_dtype(device)
  if options.enabled ~= false and dtype ~= wick.bfloat16 and dtype ~= wick.float16 then
    local message = ("Expected bfloat16 or float16 but got %s for 'dtype' in call to autocast"):format(tostring(dtype))
    errors.raise("ValueError", message, "pass {enabled = false} for full precision")
  end
  return autocast.with_settings({ [device] = options.enabled ~= false and dtype }, ...)
end

return autocast
