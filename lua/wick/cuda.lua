---NVIDIA GPUs.
---@class wick.cuda
local cuda = {}

---@return integer
function cuda.device_count()
  return 0
end

---@return boolean
function cuda.is_available()
  return cuda.device_count() > 0
end

---@return boolean
function cuda.is_initialized()
  return false
end

return cuda
