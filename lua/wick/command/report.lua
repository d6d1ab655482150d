---Errors as the command shows them: the message, its hint, and the user's own frames.
local errors = require "wick.errors"
local hints = require "wick.command.hints"
local terminal = require "wick.tools.terminal"
local varargs = require "wick.varargs"

local unpack = varargs.unpack

local report = {}

local OWN_FOLDER = debug.getinfo(1, "S").source:match("^(.*)command.report%.lua$")
local MOST_FRAMES = 12

---The first of the user's frames is left out if the message names it.
local function with_callers(err)
  local lines = { tostring(err) }
  for level = 2, 200 do
    local frame = debug.getinfo(level, "Slf")
    if not frame or frame.func == xpcall and debug.getinfo(level + 1, "f").func == report.call then break end
    local place = ("%s:%d"):format(frame.short_src, frame.currentline)
    local is_users = frame.currentline > 0 and frame.source:sub(1, #OWN_FOLDER) ~= OWN_FOLDER
    local line = "  called from " .. place
    local is_new = lines[1]:sub(1, #place + 1) ~= place .. ":" and line ~= lines[#lines]
    if is_users and is_new and #lines <= MOST_FRAMES then lines[#lines + 1] = line end
  end
  return table.concat(lines, "\n")
end

---As pcall, but an error is text, followed by where it was called from.
---@param fn function
---@return boolean ok
---@return any result the error, or fn's first result
function report.call(fn, ...)
  local arguments = varargs.pack(...)
  local ok, result = xpcall(function()
    return fn(unpack(arguments, 1, arguments.n))
  end, with_callers)
  return ok, ok and result or not ok and tostring(result)
end

---@param err string
function report.show(err)
  err = hints.add(err)
  if terminal.has_colour(terminal.ERRORS) then
    local kind = errors.kind(err)
    err = err:gsub(kind and kind .. ":" or "^[^\n]+", terminal.paint("1;31", "%0"), 1)
    err = err:gsub("\n(hint: [^\n]*)", "\n" .. terminal.paint("36", "%1"))
    err = err:gsub("\n(  called from [^\n]*)", "\n" .. terminal.paint("2", "%1"))
  end
  io.stdout:flush()
  io.stderr:write(err, "\n")
end

return report
