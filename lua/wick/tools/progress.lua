---wick.progress: a bar on the standard error stream, with the rate and the time left.
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local terminal = require "wick.tools.terminal"
local text = require "wick.tools.text"

local BAR_WIDTH = 24
---Seconds between drawings. A log gets whole lines, and few.
local REDRAW_INTERVAL, LOG_INTERVAL = 0.1, 10

---@class wick.Progress
---@field count number the work done
---@field total? number
---@field note? string shown after the figures
---@field label? string
---@field unit string
---@field file {write: function, flush: function}
---@field redraws boolean
---@field clock fun(): number
---@field started number
---@field drawn number
---@field closed? boolean
---@operator call: integer
local Progress = {}
Progress.__index = Progress

local function clock_text(seconds)
  seconds = math.floor(seconds + 0.5)
  local hours, minutes = math.floor(seconds / 3600), math.floor(seconds / 60) % 60
  if hours > 0 then return ("%.0f:%02.0f:%02.0f"):format(hours, minutes, seconds % 60) end
  return ("%.0f:%02.0f"):format(minutes, seconds % 60)
end

function Progress:__tostring()
  local elapsed, parts = self.clock() - self.started, { self.label }
  local rate = self.count > 0 and elapsed > 0 and self.count / elapsed
  if self.total then
    local done = self.total > 0 and math.min(1, self.count / self.total) or 1
    local filled = math.floor(done * BAR_WIDTH)
    parts[#parts + 1] = ("%3d%% %s%s"):format(
      math.floor(100 * done),
      ("█"):rep(filled),
      ("░"):rep(BAR_WIDTH - filled)
    )
  end
  parts[#parts + 1] = text.count(self.count) .. (self.total and "/" .. text.count(self.total) or "")
  if rate then
    parts[#parts + 1] = rate >= 1
        and ("%s %s/s"):format(rate < 100 and text.number(rate) or text.count(rate), self.unit)
      or ("%s s/%s"):format(text.number(1 / rate), self.unit)
  end
  local left = rate and not self.closed and self.total and math.max(0, self.total - self.count) / rate
  parts[#parts + 1] = left and clock_text(left) .. " left" or clock_text(elapsed)
  parts[#parts + 1] = self.note and tostring(self.note)
  return table.concat(parts, "  ")
end

local function draw(bar)
  local line = tostring(bar)
  if bar.redraws then
    -- With wrapping off, a line that is too long does not leave copies behind.
    line = "\r\27[?7l" .. line .. "\27[K\27[?7h"
  end
  bar.file:write(line, (bar.closed or not bar.redraws) and "\n" or "")
  bar.file:flush()
  bar.drawn = bar.clock()
end

---Draws the bar for the last time. It closes by itself at its total.
function Progress:close()
  if self.closed then return end
  self.closed = true
  draw(self)
end

local UPDATE = signature.new("update", "size count=1")

---Counts some work.
---@param count? integer 1 by default
function Progress:update(count)
  self.count = self.count + (count and UPDATE:unpack(count) or 1)
  if self.total and self.count >= self.total then return self:close() end
  local interval = self.redraws and REDRAW_INTERVAL or LOG_INTERVAL
  if not self.closed and self.clock() - self.drawn >= interval then draw(self) end
end

function Progress:__call(_, previous)
  if previous then self:update() end
  if not self.closed then return self.count + 1, self end
end

local PROGRESS =
  signature.new("progress", "size total=None, *, string label=None, string unit=it, any file=None, callable clock=None")

---A progress bar. `for step, bar in wick.progress(100) do` counts by itself; elsewhere call `bar:update(count)`.
---@param total? integer
---@param options? {label?: string, unit?: string, file?: file*, clock?: fun(): number}
---@return wick.Progress
local function progress(total, options)
  if errors.is_callable(total) or type(total) == "table" and total[1] ~= nil then
    local hint = "make it with a count, as wick.progress(#loader), and call bar:update() in the loop"
    PROGRESS:blame("total", "TypeError", "Expected a count but got something to loop over", hint)
  end
  local bar = setmetatable(PROGRESS:bind(total, options), Progress)
  bar.redraws = not bar.file and terminal.is_one(terminal.ERRORS)
  bar.file = bar.file or io and io.stderr
  if type(bar.file) ~= "table" and type(bar.file) ~= "userdata" then
    PROGRESS:blame("file", "TypeError", "Expected an open file but got " .. type(bar.file), "it needs write and flush")
  end
  bar.clock = bar.clock or core.seconds
  bar.count, bar.started = 0, bar.clock()
  bar.drawn = bar.started
  if bar.total == 0 then
    bar:close()
  elseif bar.redraws then
    draw(bar)
  end
  return bar
end

return progress
