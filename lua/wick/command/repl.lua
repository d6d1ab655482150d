---The REPL. On a terminal it has a line editor; from a pipe it reads plain lines and shows no prompt.
local complete = require "wick.command.complete"
local core = require "wick.core"
local errors = require "wick.errors"
local help = require "wick.tools.help"
local report = require "wick.command.report"
local show = require "wick.command.show"
local terminal = require "wick.tools.terminal"
local wick = require "wick"

local load_text = loadstring or load

local BANNER = "wick %s on %s. wick, nn and F are loaded. Tab completes, ?name explains, and Ctrl-D leaves."

local function history_path()
  local chosen, home = os.getenv("WICK_HISTORY"), os.getenv("HOME")
  if chosen then return chosen ~= "" and chosen or nil end
  return home and home .. "/.wick_history"
end

---@return fun(prompt: string): string|false|nil read gives false after Ctrl-C, and nil at the end
local function terminal_reader()
  local history, can_edit = history_path(), terminal.is_one(terminal.OUTPUT)
  os.setlocale("", "ctype")
  local opened = can_edit and xpcall(function()
    core.open_editor(history)
  end, report.show)
  if opened then
    return function(prompt)
      local line = core.edit_line(prompt, complete, history)
      if not line then io.stdout:write(line == false and "^C\n" or "\n") end
      return line
    end
  end
  return function(prompt)
    io.stdout:flush()
    io.stderr:write(prompt)
    local line = io.stdin:read("*l")
    if not line then io.stderr:write("\n") end
    return not core.take_interrupt() and line
  end
end

local function read_piped()
  io.stdout:flush()
  return io.stdin:read("*l")
end

---Each entry is a chunk of its own, so one that starts with `local` sets globals, for the next to see.
local function compile(code)
  local expression = load_text("return " .. code, "=input")
  if expression then return expression end
  local statement, problem = load_text(code, "=input")
  local global = statement and code:match("^%s*local%s+(.*)")
  if global then return load_text(global, "=input") or statement end
  local _, as_expression = load_text("return " .. code, "=input")
  local function is_unfinished(message)
    return message ~= nil and message:find("<eof>'?$") ~= nil
  end
  return statement, problem, is_unfinished(problem) or is_unfinished(as_expression)
end

local function print_results(...)
  if select("#", ...) == 0 then return end
  local parts = {}
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    parts[i] = errors.is_namespace(value) and help.text(value) or show(value)
  end
  rawset(_G, "_", (...))
  local line = table.concat(parts, "\t")
  io.stdout:write(line:find("\n") and table.concat(parts, "\n") or line, "\n")
end

local function evaluate(chunk)
  print_results(chunk())
end

---`?x` is about the value of x, and if it has none, about the name.
local function explain(subject)
  local chunk = load_text("return " .. subject:gsub(":([%w_]+)$", ".%1"), "=input")
  local ok, value = pcall(chunk or error)
  if not ok or value == nil or subject:find("^x?[:.][%a_]+$") and wick.is_tensor(rawget(_G, "x")) then
    value = subject ~= "" and subject or nil
  end
  wick.help(value)
end

---Whether a line is a word that other REPLs know, alone or called, and no variable has that name.
local function is_word(line, word)
  return (line == word or line == word .. "()") and rawget(_G, word) == nil
end

---Reads lines until they are a whole entry. Gives nothing at the end of the input.
---@return function? action
---@return any argument
local function read_entry(read)
  local code
  while true do
    local line = read(code and "  ... " or "wick> ")
    core.take_interrupt()
    if line == nil and not code then return end
    if line == false then
      code = nil
    elseif not code and (is_word(line, "exit") or is_word(line, "quit")) then
      return
    elseif not code and is_word(line, "help") then
      return explain, ""
    elseif line and not code and line:find("^%s*%?") then
      return explain, line:match("^%s*%?%s*(.-)%s*$")
    else
      code = line and (code and code .. "\n" or "") .. line or code
      local chunk, problem, is_unfinished = compile(code)
      if chunk then return evaluate, chunk end
      if not is_unfinished or not line then return error, problem end
    end
  end
end

---@return boolean ok false if piped input met an error
return function()
  local read, is_interactive, all_ran = read_piped, terminal.is_one(terminal.INPUT), true
  for name, value in pairs({ wick = wick, nn = wick.nn, F = wick.nn.functional }) do
    rawset(_G, name, value)
  end
  if is_interactive then
    print(BANNER:format(wick.build_info().version, jit and jit.version or _VERSION))
    read = terminal_reader()
    -- A compiled loop runs no hooks, so Ctrl-C could not stop it.
    if jit then
      jit.off()
      jit.flush()
    end
    core.catch_interrupts()
  end
  for action, argument in read_entry, read do
    local ok, err = false, argument
    if action ~= error then
      ok, err = report.call(action, argument)
    end
    if core.take_interrupt() then io.stdout:write("\n") end
    if not ok then report.show(err) end
    all_ran = all_ran and ok
  end
  return is_interactive or all_ran
end
