---What Tab does in the REPL. It follows names and fields, and calls nothing that was typed.
local catalog = require "wick.tools.help.catalog"
local core = require "wick.core"
local terminal = require "wick.tools.terminal"
local text = require "wick.tools.text"
local tree = require "wick.nn.module.tree"

local MOST_SHOWN = 120

local function field(holder, key)
  local ok, value = pcall(function()
    return holder[key]
  end)
  return ok and value or nil
end

---The value of the chain of names that ends the text. What a call gives is taken to be a tensor.
local function value_before(line)
  local chain = line:match("[%w_.:%[%]]*$")
  ---@type any
  local value = chain:find("^[%a_]") and _G or line:sub(-#chain - 1, -#chain - 1) == ")" and core.methods or nil
  for word in chain:gmatch("[%w_]+") do
    value = field(value, word:find("^%d+$") and tonumber(word) or word)
  end
  return value
end

---The text before the innermost call that is still open, if the cursor is in a table that is one of its arguments.
local function callee_before(line)
  line = line:gsub('%b""', "_"):gsub("%b''", "_"):gsub("%b{}", "_"):gsub("%b()", ")")
  return line:find("[{,]%s*$") and (line:match("^(.*)%([^(]*{[^({]*$") or line:match("^(.*[%w_]) *{[^({]*$"))
end

local function option_keys(callee)
  local keys = {}
  if type(callee) ~= "function" and type(callee) ~= "table" or tree.is_module(callee) then return keys end
  for _, form in ipairs((catalog.find(callee) or catalog.describe("", callee)).forms) do
    for _, name in ipairs(form.keywords or {}) do
      keys[name .. " = "] = name:find("^%a") and true
    end
  end
  return text.sorted_keys(keys)
end

local function candidates(before)
  local owner, mark = before:match("^(.*[^.])([.:])$")
  if not owner then
    local callee = callee_before(before)
    local keys = callee and option_keys(value_before(callee))
    return keys and keys[1] and keys or catalog.members(before:find("^%s*%?%s*$") and require "wick" or _G), true
  end
  local value, names = value_before(owner), {}
  local holder = core.is_tensor(value) and core.methods or value
  for _, name in ipairs(catalog.members(value)) do
    if mark == "." or type(field(holder, name)) == "function" then names[#names + 1] = name end
  end
  return names
end

local function starting_with(start, names)
  local matches = {}
  for _, name in ipairs(names) do
    if name:sub(1, #start) == start then matches[#matches + 1] = name end
  end
  return matches
end

---@param line string the text before the cursor
---@return string? insertion
---@return string? choices to show, where there is nothing to insert
return function(line)
  if not line:find("%S") then return "  " end
  local before, start = line:match("^(.-)([%w_]*)$")
  local names, may_be_global = candidates(before)
  local matches = starting_with(start, names)
  if not matches[1] and may_be_global then matches = starting_with(start, catalog.members(_G)) end
  local shared = matches[1]
  if not shared then return end
  for _, name in ipairs(matches) do
    while name:sub(1, #shared) ~= shared do
      shared = shared:sub(1, -2)
    end
  end
  if #shared > #start or #matches == 1 then return shared:sub(#start + 1) end
  if #matches > MOST_SHOWN then return nil, #matches .. " names; type a letter to narrow them" end
  return nil, text.columns(matches, terminal.width(terminal.OUTPUT))
end
