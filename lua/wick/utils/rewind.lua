---Lets a function be called a second time on the buffers that it first found, and leave no mark on the real ones. So a
---checkpoint updates running statistics once, and a spectral norm gives the same weight both times.
local core = require "wick.core"
local errors = require "wick.errors"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

local write_count = core.namespaces.core.write_count

local rewind = {}

---@class wick.ChangedBuffer
---@field fields table its module's
---@field name string
---@field tensor wick.Tensor with the values that it had

---Calls `fn`, which cannot yield.
---@param fn function
---@return any result its first
---@return wick.ChangedBuffer[] changed those that it read, and then wrote to or replaced
function rewind.record(fn)
  local states, read, seen, copies, counts = {}, {}, {}, {}, {}
  for module in pairs(tree.with_buffers) do
    states[getmetatable(module)] = true
  end
  local result = tracing.hearing_reads(states, function(module, name)
    local state = getmetatable(module)
    local tensor = state.kinds[name] == "buffer" and state.fields[name] --[[@as any]]
    seen[state] = seen[state] or {}
    if not core.is_tensor(tensor) or seen[state][name] then return end
    seen[state][name], read[#read + 1] = true, { fields = state.fields, name = name, tensor = wick.keep(tensor) }
    if not copies[tensor] then
      copies[tensor], counts[tensor] = wick.keep(tensor:clone()), write_count(tensor)
    end
  end, tracing.call_repeated, fn)

  local changed = {}
  for _, buffer in ipairs(read) do
    local tensor = buffer.tensor
    if write_count(tensor) ~= counts[tensor] then buffer.tensor = copies[tensor] end
    if buffer.tensor ~= buffer.fields[buffer.name] then changed[#changed + 1] = buffer end
  end
  for tensor, copy in pairs(copies) do
    if write_count(tensor) == counts[tensor] then copy:free() end
  end
  return result, changed
end

---Exchanges each buffer's tensor with the one that its module has.
local function exchange(buffers)
  for _, buffer in ipairs(buffers) do
    buffer.fields[buffer.name], buffer.tensor = buffer.tensor, buffer.fields[buffer.name]
  end
end

---Calls `fn` again, with each changed buffer as `record` found it.
---@param fn function
---@param changed wick.ChangedBuffer[]
---@return any result its first
function rewind.replay(fn, changed)
  exchange(changed)
  return errors.finally(exchange, changed, pcall(tracing.call_repeated, fn))
end

return rewind
