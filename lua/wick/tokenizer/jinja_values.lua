---Python's view of Lua's values, for chat templates: nil is undefined, an array is a list and any other table a dict.
local errors = require "wick.errors"

local values = {}

local NONE = setmetatable({}, {})
values.NONE = NONE

local LONGEST_STRING, LONGEST_RANGE = 2 ^ 28, 1e5

---@return any never
local function fail(message, ...)
  return errors.raise("ValueError", "The chat template " .. message:format(...))
end
values.fail = fail

local function is_list(value)
  return type(value) == "table" and value ~= NONE and (next(value) == nil or value[1] ~= nil)
end

local function is_dict(value)
  return type(value) == "table" and value ~= NONE and not is_list(value)
end

function values.is_true(value)
  if type(value) == "table" then return next(value) ~= nil end
  return value ~= nil and value ~= false and value ~= 0 and value ~= ""
end

local function text(value)
  if value == nil then return "" end
  if type(value) == "string" then return value end
  if type(value) == "number" then return ("%.14g"):format(value) end
  return value == true and "True" or value == false and "False" or value == NONE and "None" or fail("prints a table")
end
values.text = text

function values.join(pieces, separator)
  local length = 0
  for i = 1, #pieces do
    length = length + #pieces[i] + #separator
  end
  return length <= LONGEST_STRING and table.concat(pieces, separator) or fail("makes over 256 MB of text")
end

---What a loop goes over: items, characters or keys.
local function items(value)
  if is_list(value) then return value end
  local list = {}
  if type(value) == "string" then
    for character in value:gmatch(".[\128-\191]*") do
      list[#list + 1] = character
    end
  elseif is_dict(value) then
    for key in pairs(value) do
      list[#list + 1] = text(key)
    end
    table.sort(list)
  elseif value ~= nil then
    fail("loops over %s", text(value))
  end
  return list
end
values.items = items

local function map(list, change)
  local changed = {}
  for _, item in ipairs(items(list)) do
    changed[#changed + 1] = change(item)
  end
  return changed
end

local function number(value)
  return type(value) == "number" and value or fail("uses %s as a number", type(value))
end
values.number = number

function values.index(value, key)
  if type(key) == "number" and (is_list(value) or type(value) == "string") then
    local list = items(value)
    return list[key < 0 and #list + key + 1 or key + 1]
  end
  if type(value) == "table" then return value[key] end
end

local function range(first, stop, step)
  if step == 0 or (stop - first) / step > LONGEST_RANGE then fail("has too long a range") end
  local list = {}
  for i = first, stop - (step > 0 and 1 or -1), step do
    list[#list + 1] = i
  end
  return list
end

function values.slice(value, first, stop, step)
  local list = items(value)
  step = number(step or 1)
  local low, high = step > 0 and 0 or -1, step > 0 and #list or #list - 1
  local function clamp(position, default)
    return position and math.max(low, math.min(number(position) < 0 and position + #list or position, high)) or default
  end
  local part = map(
    range(clamp(first, step > 0 and low or high), clamp(stop, step > 0 and high or low), step),
    function(i)
      return list[i + 1]
    end
  )
  return type(value) == "string" and table.concat(part) or part
end

local function contains(container, wanted)
  if type(container) == "string" then return container:find(text(wanted), 1, true) ~= nil end
  if is_dict(container) then return wanted ~= nil and container[wanted] ~= nil end
  for _, item in ipairs(items(container)) do
    if item == wanted then return true end
  end
  return false
end

local function add(a, b)
  if type(a) == "string" and type(b) == "string" then return values.join({ a, b }, "") end
  if not (is_list(a) and is_list(b)) then return number(a) + number(b) end
  if #a + #b > LONGEST_RANGE then fail("makes too long a list") end
  local both = values.slice(a)
  for _, item in ipairs(b) do
    both[#both + 1] = item
  end
  return both
end

local function divisor(value)
  return number(value) ~= 0 and value or fail("divides by zero")
end

-- stylua: ignore
values.operators = {
  ["=="] = function(a, b) return a == b end,
  ["!="] = function(a, b) return a ~= b end,
  ["<"] = function(a, b) return number(a) < number(b) end,
  [">"] = function(a, b) return number(a) > number(b) end,
  ["<="] = function(a, b) return number(a) <= number(b) end,
  [">="] = function(a, b) return number(a) >= number(b) end,
  ["in"] = function(a, b) return contains(b, a) end,
  ["not"] = function(a, b) return not contains(b, a) end,
  ["+"] = add,
  ["-"] = function(a, b) return number(a) - number(b) end,
  ["~"] = function(a, b) return add(text(a), text(b)) end,
  ["*"] = function(a, b) return number(a) * number(b) end,
  ["/"] = function(a, b) return number(a) / divisor(b) end,
  ["//"] = function(a, b) return math.floor(number(a) / divisor(b)) end,
  ["%"] = function(a, b) return number(a) % divisor(b) end,
}

-- stylua: ignore
values.tests = {
  defined = function(value) return value ~= nil end,
  undefined = function(value) return value == nil end,
  none = function(value) return value == NONE end,
  ["true"] = function(value) return value == true end,
  ["false"] = function(value) return value == false end,
  string = function(value) return type(value) == "string" end,
  number = function(value) return type(value) == "number" end,
  mapping = is_dict,
  iterable = function(value) return type(value) == "string" or is_list(value) or is_dict(value) end,
  equalto = values.operators["=="],
}

---@param what string
---@param known table<string, function>
---@param name string
---@return function
function values.lookup(what, known, name)
  return known[name]
    or errors.raise("NotImplementedError", ("wick has no %s '%s' for a chat template"):format(what, tostring(name)))
end

local function stripping(left, right)
  return function(value, characters)
    local whole, unwanted = items(text(value)), characters and text(characters) or " \t\n\r\f\v"
    local first, last = 1, #whole
    while left and first <= last and contains(unwanted, whole[first]) do
      first = first + 1
    end
    while right and first <= last and contains(unwanted, whole[last]) do
      last = last - 1
    end
    return table.concat(whole, "", first, last)
  end
end

local function split(value, separator)
  local whole, pieces, from = text(value), {}, 1
  if text(separator) == "" then fail("splits with no separator") end
  repeat
    local first, last = whole:find(separator, from, true)
    pieces[#pieces + 1], from = whole:sub(from, first and first - 1), (last or 0) + 1
  until not first
  return pieces
end

local function selecting(wanted)
  return function(list, key, test, argument)
    local passes = test and values.lookup("test", values.tests, test) or values.is_true
    return map(list, function(item)
      return passes(values.index(item, key), argument) == wanted and item or nil
    end)
  end
end

---Both filters and methods. Each takes the value and then any arguments.
-- stylua: ignore
values.filters = {
  trim = stripping(true, true),
  strip = stripping(true, true),
  lstrip = stripping(true, false),
  rstrip = stripping(false, true),
  split = split,
  string = text,
  list = items,
  selectattr = selecting(true),
  rejectattr = selecting(false),
  upper = function(value) return text(value):upper() end,
  lower = function(value) return text(value):lower() end,
  capitalize = function(value) return (text(value):lower():gsub("^%l", string.upper)) end,
  length = function(value) return #items(value) end,
  first = function(value) return items(value)[1] end,
  last = function(value) return values.index(value, -1) end,
  join = function(value, separator) return values.join(map(value, text), text(separator)) end,
  replace = function(value, old, new) return values.join(split(value, old), text(new)) end,
  startswith = function(value, start) return text(value):sub(1, #text(start)) == start end,
  endswith = function(value, ending) return ending == "" or text(value):sub(-#text(ending)) == ending end,
  items = function(value) return map(value, function(key) return { key, value[key] } end) end,
}

function values.filters.default(value, fallback, if_false)
  if value == nil or if_false and not values.is_true(value) then return fallback end
  return value
end

function values.filters.get(value, key, fallback)
  return values.filters.default(values.index(value, key), values.filters.default(fallback, NONE))
end

---Each takes a table of the arguments, by position and by name.
values.functions = {
  namespace = function(arguments)
    return arguments
  end,
  range = function(arguments)
    if #arguments < 2 then return range(0, number(arguments[1]), 1) end
    return range(number(arguments[1]), number(arguments[2]), number(arguments[3] or 1))
  end,
  raise_exception = function(arguments)
    fail("refuses these messages: %s", text(arguments[1]))
  end,
}

return values
