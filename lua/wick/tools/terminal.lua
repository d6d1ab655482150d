---What the standard streams can show.
local core = require "wick.core"

local terminal = { INPUT = 0, OUTPUT = 1, ERRORS = 2 }

---@param stream integer
---@return boolean
function terminal.is_one(stream)
  return core.terminal_width(stream) ~= nil
end

---@param stream integer
---@return integer
function terminal.width(stream)
  return core.terminal_width(stream) or 80
end

---@param stream integer
---@return boolean
function terminal.has_colour(stream)
  return terminal.is_one(stream) and not core.get_variable("NO_COLOR") and core.get_variable("TERM") ~= "dumb"
end

---@param style string the parameters of an SGR sequence, such as "1;31"
---@param line string
---@return string
function terminal.paint(style, line)
  return "\27[" .. style .. "m" .. line .. "\27[0m"
end

return terminal
