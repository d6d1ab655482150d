---wick.profile: the time and memory of each operator that a function calls.
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local text = require "wick.tools.text"

---@class wick.ProfileFigures
---@field name string an operator's; with " backward" for its derivative
---@field seconds number
---@field bytes integer what it left allocated

---@class wick.Profile prints as a table
---@field seconds number for the whole function
---@field operators (wick.ProfileFigures|{calls: integer})[] the slowest first; each leaves out the operators inside it
---@field events (wick.ProfileFigures|{start: number})[] the first 200,000 calls
local Profile = {}
Profile.__index = Profile

function Profile:__tostring()
  local rows, rest = { { "Operator", "Calls", "Time", "Share", "Per call", "Memory" } }, self.seconds
  local function share(seconds)
    return ("%.0f%%"):format(100 * seconds / self.seconds)
  end
  for _, row in ipairs(self.operators) do
    local time, each = text.duration(row.seconds), text.duration(row.seconds / row.calls)
    rows[#rows + 1] = { row.name, text.count(row.calls), time, share(row.seconds), each, text.bytes(row.bytes) }
    rest = rest - row.seconds
  end
  rows[#rows + 1] = { "(Lua and profiling)", "", text.duration(rest), share(rest) }
  rows[#rows + 1] = { "Total", "", text.duration(self.seconds) }
  return text.table(rows, "lrrrrr")
end

local function quoted(name)
  return '"'
    .. name:gsub('[%z\1-\31"\\]', function(character)
      return ("\\u%04x"):format(character:byte())
    end)
    .. '"'
end

local EVENT = '{"name":%s,"ph":"X","pid":1,"tid":1,"ts":%.0fe-3,"dur":%.0fe-3,"args":{"bytes":%.0f}}'

---Writes the events for Perfetto or chrome://tracing.
---@type fun(self: wick.Profile, path: string)
Profile.export_chrome_trace = signature.method("export_chrome_trace", "string path", function(self, path)
  local events = {}
  for i, event in ipairs(self.events) do
    events[i] = EVENT:format(quoted(event.name), event.start * 1e9, event.seconds * 1e9, event.bytes)
  end
  core.write_file(path, '{"traceEvents":[\n' .. table.concat(events, ",\n") .. "\n]}\n")
end)

local function finish(figures, ...)
  table.sort(figures.operators, function(a, b)
    return a.seconds > b.seconds
  end)
  return setmetatable(figures, Profile), ...
end

---Calls `fn(...)`, which cannot yield, and gives the time and memory of each operator, then fn's results.
---@param fn function|table
---@return wick.Profile
---@return any ...
local function profile(fn, ...)
  errors.check_callable(fn, 1, "profile")
  return finish(core.profile(fn, ...))
end

return profile
