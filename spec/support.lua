-- Assertions that the specs share: `local support = require "spec.support"`.
local assert = require "luassert"
local dir = require "pl.dir"
local path = require "pl.path"
local utils = require "pl.utils"
local wick = require "wick"

local support = {}

local function numbers_agree(expected, actual, tolerance)
  if expected ~= expected then return actual ~= actual end
  if expected == actual then return true end
  return math.abs(expected) < math.huge and math.abs(actual - expected) <= tolerance * (1 + math.abs(expected))
end

local function first_difference(expected, actual, tolerance, place)
  if type(expected) == "table" and type(actual) == "table" then
    if #expected ~= #actual then return ("%s has %d items, not %d"):format(place, #actual, #expected) end
    for i = 1, #expected do
      local difference = first_difference(expected[i], actual[i], tolerance, ("%s[%d]"):format(place, i))
      if difference then return difference end
    end
    return nil
  end
  local numbers = type(expected) == "number" and type(actual) == "number"
  if expected == actual or numbers and numbers_agree(expected, actual, tolerance) then return nil end
  return ("%s is %s, not %s"):format(place, tostring(actual), tostring(expected))
end

-- Tensors become nested tables, and complex elements {real, imaginary}.
local function plain(value)
  if type(value) == "userdata" then
    if tostring(value.dtype):find("complex") then value = wick.view_as_real(value) end
    return value:tolist()
  end
  if type(value) ~= "table" then return value end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = plain(item)
  end
  return items
end

---Asserts equal shapes, and that each element is within `tolerance * (1 + |expected|)`. NaN matches NaN.
---Either side is a tensor, a number or a nested table of them. The tolerance defaults to 1e-5.
function support.close(expected, actual, tolerance)
  local difference = first_difference(plain(expected), plain(actual), tolerance or 1e-5, "the result")
  assert(difference == nil, difference, 2)
end

---Asserts that `fn(...)` raises an error of this kind whose text holds each fragment: one string, or an array of them.
---Returns the error.
function support.raises(kind, fragments, fn, ...)
  local ok, err = pcall(fn, ...)
  assert(not ok, ("expected a %s, but nothing was raised"):format(kind), 2)
  assert(wick.error_kind(err) == kind, ("expected a %s, but got: %s"):format(kind, tostring(err)), 2)
  for _, fragment in ipairs(type(fragments) == "table" and fragments or { fragments }) do
    assert(err:find(fragment, 1, true), ("expected %q in: %s"):format(fragment, err), 2)
  end
  return err
end

---Collects until nothing is left to, and gives the bytes of the tensors that remain. LuaJIT's traces hold closures.
function support.held_bytes()
  if jit then jit.flush() end
  for _ = 1, 4 do
    collectgarbage()
  end
  return wick.memory_stats().allocated_bytes
end

---Calls `fn` with an empty folder, which is removed afterwards.
function support.with_folder(fn)
  local folder = os.tmpname()
  os.remove(folder)
  assert(path.mkdir(folder))
  local ok, err = pcall(fn, folder)
  dir.rmtree(folder)
  if not ok then error(err, 0) end
end

local function absolute(search_path)
  return utils.quote_arg((search_path:gsub("[^;]+", function(template)
    return path.abspath(template)
  end)))
end

local function this_program()
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  return utils.quote_arg(arg[first])
end

---The shell words that start this interpreter with this checkout, in any folder.
function support.interpreter()
  local words = path.is_windows and "set LUA_PATH=%s&& set LUA_CPATH=%s&& %s" or "env LUA_PATH=%s LUA_CPATH=%s %s"
  return words:format(absolute(package.path), absolute(package.cpath), this_program())
end

---Runs Lua code in a new process of this interpreter, in an empty folder, after the shell commands in `setup`.
---Returns whether it succeeded, and all that it wrote. A spec that needs a POSIX shell has the tag #posix.
function support.run_lua(code, setup)
  local ok, output
  support.with_folder(function(folder)
    assert(utils.writefile(folder .. "/script.lua", code))
    local command = (path.is_windows and "cd /d %s%s&& " or "cd %s; %s\n") .. "%s script.lua >output.txt 2>&1"
    ok = utils.execute(command:format(utils.quote_arg(folder), setup or "", support.interpreter()))
    output = utils.readfile(folder .. "/output.txt")
  end)
  return ok, output
end

---A page's blocks of one language. Prose becomes blank lines, so an error's line number is the page's.
function support.program_of(page, language)
  local lines, in_block = {}, false
  for line in io.lines(page) do
    local fence = line:match("^%s*```(%w*)")
    lines[#lines + 1] = in_block and not fence and line or ""
    if fence then in_block = fence == language end
  end
  return table.concat(lines, "\n")
end

return support
