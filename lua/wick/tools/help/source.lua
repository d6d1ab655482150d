---Reads what a Lua function says of itself: the LuaLS comment above it, and the signature that it checks its arguments
---by. A host without `debug` or `io` gets less.
local Signature = getmetatable(require("wick.signature").new("", ""))

local source = {}

local files = {}

local function lines_of(fn)
  local path = debug and io and debug.getinfo(fn, "S").source:match("^@(.*)")
  if path and not files[path] then
    files[path] = {}
    local file = io.open(path)
    if file then
      for line in file:lines() do
        table.insert(files[path], (line:gsub("\r$", "")))
      end
      file:close()
    end
  end
  return files[path] or {}
end

---The function and its upvalues, then theirs, as one made by a factory is described where the factory was called.
local function surroundings(fn)
  local found, depths = { fn }, { [fn] = 0 }
  for _, value in ipairs(found) do
    for i = 1, debug and type(value) == "function" and depths[value] < 2 and 255 or 0 do
      local name, upvalue = debug.getupvalue(value, i)
      if not name then break end
      if (type(upvalue) == "function" or type(upvalue) == "table") and not depths[upvalue] then
        found[#found + 1], depths[upvalue] = upvalue, depths[value] + 1
      end
    end
  end
  return found
end

---@param fn function
---@param name string
---@return wick.Signature?
function source.signature(fn, name)
  for _, value in ipairs(surroundings(fn)) do
    if getmetatable(value) == Signature and value.call:match("[%w_]*$") == name then return value end
  end
end

---Splits off a type, which has spaces only inside brackets or after a colon.
local function split_type(line)
  local depth = 0
  for at, character in line:gmatch("()(.)") do
    depth = depth + (character:find("[({<]") and 1 or character:find("[)}>]") and -1 or 0)
    if depth == 0 and character:find("[ ,]") and line:sub(at - 1, at - 1) ~= ":" then
      return line:sub(1, at - 1), line:sub(at):match("^,? *(.*)")
    end
  end
  return line, ""
end

local function add_parameter(form, name, optional, type)
  local gathers = name == "..."
  table.insert(
    form.parameters,
    { name = name, type = type, required = optional == "" and not gathers, gathers = gathers }
  )
end

local function read_function_type(form, type)
  local list, result = type:match("^fun(%b()):? *(.*)")
  list = list and list:sub(2, -2) or ""
  while list:find("^[%w_.]") do
    local name, optional, rest = list:match("^([%w_.]+)(%??)(.*)")
    local parameter_type
    parameter_type, list = split_type(rest:match("^: (.*)") or ("any" .. rest))
    add_parameter(form, name, optional, parameter_type)
  end
  form.results[1] = result and result ~= "" and { type = (split_type(result)) } or nil
end

local function read_comment(lines, definition)
  local form, first, doc = { parameters = {}, results = {} }, definition, {}
  while lines[first - 1] and lines[first - 1]:find("^%s*%-%-%-") do
    first = first - 1
  end
  local typed = {}
  for at = first, definition - 1 do
    local line = lines[at]:match("%-%-%-(.*)")
    local tag, rest = line:match("^@(%a+) *(.*)")
    if tag == "param" then
      local name, optional, type = rest:match("^([%w_.]+)(%??) *(.*)")
      typed[name or ""] = { optional, (split_type(type or "any")) }
    elseif tag == "return" then
      table.insert(form.results, { type = (split_type(rest)) })
    elseif (tag == "type" or tag == "overload" and not next(typed)) and not form.parameters[1] then
      read_function_type(form, rest)
    elseif not tag then
      doc[#doc + 1] = line:match("^ ?(.*)")
    end
  end
  local list = not form.parameters[1] and lines[definition]:match("%f[%w_]function%f[^%w_][^(=]*%((.-)%)") or ""
  for name in list:gmatch("[%w_.]+") do
    local annotation = typed[name] or { name == "options" and "?" or "", "any" }
    add_parameter(form, name, annotation[1], annotation[2])
  end
  form.doc = doc[1] and table.concat(doc, " "):gsub("  +", " ") or nil
  return form
end

local function definition_of(name, lines)
  local word = "%f[%w_]" .. name:gsub("%p", "%%%0") .. "%f[^%w_]"
  for at, line in ipairs(lines) do
    local defined = line:match("^function ([%w_.:]+)%(") or line:match("^([%w_][%w_., ]*) =") or ""
    if (defined .. ","):find(word .. ",") then return at end
  end
end

---What the comment above a function says. With a name, the comment is the one above the definition of that name, which
---may be of a class that the function belongs to.
---@param fn function
---@param name? string
---@return wick.help.Form?
function source.comment(fn, name)
  local own, at = lines_of(fn), debug and debug.getinfo(fn, "S").linedefined
  if own[at] and (not name or own[at]:find("[ .:]" .. name .. "%(")) then return read_comment(own, at) end
  for _, value in ipairs(name and surroundings(fn) or {}) do
    local lines = type(value) == "function" and lines_of(value) or {}
    local definition = definition_of(name, lines)
    if definition then return read_comment(lines, definition) end
  end
end

---The parameters of a function that has no file, as far as the interpreter knows them.
---@param fn function
---@return wick.help.Form
function source.bare(fn)
  local form, facts = { parameters = {}, results = {} }, debug and debug.getinfo(fn, "u") or {}
  for i = 1, facts.nparams or 0 do
    add_parameter(form, debug.getlocal(fn, i) or "_", "", "any")
  end
  if facts.isvararg ~= false then add_parameter(form, "...", "", "any") end
  return form
end

---The fields of a table of options, from its type as the function's file spells it.
---@param fn function
---@param type string
---@return string[]
function source.fields(fn, type)
  local fields, inside = {}, false
  for name in (type:match("%b{}") or ""):gmatch("([%w_]+)%??:") do
    fields[#fields + 1] = name
  end
  for _, line in ipairs(lines_of(fn)) do
    local field = inside and line:match("^%-%-%-@field ([%w_]+)") or nil
    fields[#fields + 1], inside = field, field or line:match("^%-%-%-@class (%S+)") == type
  end
  return fields
end

return source
