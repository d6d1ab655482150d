---The wick command: reads its arguments, and runs one subcommand.
local errors = require "wick.errors"
local report = require "wick.command.report"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local USAGE = [[
Usage: wick                      start the REPL
       wick SCRIPT [ARGUMENT...] run a Lua file, or standard input for -
       wick info                 report the devices and libraries
       wick help NAME            explain a function or a class, such as Conv2d or x:view
       wick inspect FILE         list a file of weights without loading them
       wick generate MODEL PROMPT [--max-new-tokens N] [--temperature T] [--top-k K] [--top-p P] [--seed N]
                     [--device DEVICE] [--dtype DTYPE] [--chat]
                                 continue a text; MODEL is a folder or a name on the Hugging Face Hub
       wick --help, wick --version
]]

local FAILED, MISUSED, INTERRUPTED = 1, 2, 130

local function text_value(word)
  return word
end

---The words that each needs, and how to read the value of each of its flags; false for a flag with none.
local SUBCOMMANDS = {
  info = { needs = {}, flags = {} },
  help = { needs = { "NAME" }, flags = {} },
  inspect = { needs = { "FILE" }, flags = {} },
  generate = {
    needs = { "MODEL", "PROMPT" },
    flags = {
      ["--max-new-tokens"] = tonumber,
      ["--temperature"] = tonumber,
      ["--top-k"] = tonumber,
      ["--top-p"] = tonumber,
      ["--seed"] = tonumber,
      ["--device"] = text_value,
      ["--dtype"] = text_value,
      ["--chat"] = false,
    },
  },
}

local function misused(problem)
  io.stderr:write("wick: ", problem, "\n", USAGE)
  return MISUSED
end

local function run(fn, ...)
  local ok, err = report.call(fn, ...)
  if ok then return 0 end
  report.show(err)
  return err:find("^[^\n]*[iI]nterrupted!") and INTERRUPTED or FAILED
end

local function run_subcommand(name, arguments)
  local command, words, options, at, takes_flags = SUBCOMMANDS[name], {}, {}, 2, true
  while arguments[at] do
    local flag, value = arguments[at]:match("^(%-%-[^=]*)=?(.*)")
    local read = command.flags[flag]
    if not (flag and takes_flags) then
      words[#words + 1] = arguments[at]
    elseif flag == "--" then
      takes_flags = false
    elseif flag == "--help" then
      return io.stdout:write(USAGE) and 0
    elseif read == nil then
      local nearest = errors.nearest(flag, command.flags)
      return misused(
        ("%s has no option %s%s"):format(name, flag, nearest and "; did you mean " .. nearest .. "?" or "")
      )
    else
      if read and value == "" then
        at, value = at + 1, arguments[at + 1]
      end
      value = not read or value and read(value)
      if not value then return misused(flag .. (read == tonumber and " needs a number" or " needs a value")) end
      options[flag:sub(3):gsub("%-", "_")] = value
    end
    at = at + 1
  end
  if #words ~= #command.needs then
    return misused(("%s takes %s"):format(name, command.needs[1] and table.concat(command.needs, " and ") or "nothing"))
  end
  words[#words + 1] = options
  return run(require("wick.command." .. name), unpack(words))
end

local function run_script(arguments)
  local chunk, problem = loadfile(arguments[1] ~= "-" and arguments[1] or nil)
  if not chunk then
    local nearest, distance = errors.nearest(arguments[1], SUBCOMMANDS)
    local is_slip = tostring(problem):find("^cannot open") and distance <= 2
    report.show(problem .. (is_slip and ("\nhint: did you mean 'wick %s'?"):format(nearest) or ""))
    return FAILED
  end
  local shifted = {}
  for position, word in pairs(arguments) do
    shifted[position - 1] = word
  end
  rawset(_G, "arg", shifted)
  return run(chunk, unpack(shifted))
end

local function exit_code(arguments)
  local first = arguments[1]
  if not first then return require "wick.command.repl"() and 0 or FAILED end
  if first == "--help" or first == "-h" or first == "help" and not arguments[2] then
    return io.stdout:write(USAGE) and 0
  end
  if SUBCOMMANDS[first] then return run_subcommand(first, arguments) end
  if first == "--version" or first == "-v" then
    return io.stdout:write("wick ", wick.build_info().version, "\n") and 0
  end
  if first:find("^%-.") then return misused("there is no option " .. first) end
  return run_script(arguments)
end

---@param arguments string[] as in Lua's `arg`
return function(arguments)
  local code = exit_code(arguments)
  if code ~= 0 then os.exit(code) end
end
