---Python's view of Lua's values, for chat templates: nil is undefined, an array is a list and any other table a dict.
local core = require "wick.core"
local errors = require "wick.errors"

local values = {}

local NONE = setmetatable({}, {})
values.NONE = NONE

---@return any never
local function fail(message, ...)
  return errors.raise("ValueError", "The chat template " .. message:format(...))
end
values.fail = fail

---A template comes with a model's files, so its time and memory are metered. A step is one item, or this much text.
local BYTES_PER_STEP, DEEPEST = 16, 100
local steps_left = 0

---@param steps number what the next template may take
function values.allow(steps)
  steps_left = steps
end

---@param steps number
local function spend(steps)
  steps_left = steps_left - steps
  if steps_left < 0 then fail("takes more steps than the limit for these messages") end
end
values.spend = spend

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
  if type(value) == "string" then
    spend(#value / BYTES_PER_STEP)
    return value
  end
  if type(value) == "number" then return ("%.14g"):format(value) end
  return value == true and "True" or value == false and "False" or value == NONE and "None" or fail("prints a table")
end
values.text = text

function values.join(pieces, separator)
  local length = 0
  for i = 1, #pieces do
    length = length + #pieces[i] + #separator
  end
  spend(#pieces + length / BYTES_PER_STEP)
  return table.concat(pieces, separator)
end

---What a loop goes over: items, characters or keys.
local function items(value)
  if is_list(value) then return value end
  local list = {}
  if type(value) == "string" then
    spend(#value)
    for character in value:gmatch(".[\128-\191]*") do
      list[#list + 1] = character
    end
  elseif is_dict(value) then
    for key in pairs(value) do
      list[#list + 1] = text(key)
    end
    spend(#list)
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
    spend(1)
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
  if step == 0 or first % 1 ~= 0 or stop % 1 ~= 0 or step % 1 ~= 0 then fail("has a range that is not whole steps") end
  local count = math.max(math.ceil((stop + 0.0 - first) / step), 0)
  spend(count)
  local list = {}
  for i = 1, count do
    list[i] = first + (i - 1) * step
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

local function equal(a, b, depth)
  spend(type(a) == "string" and 1 + #a / BYTES_PER_STEP or 1)
  if type(a) ~= "table" or type(b) ~= "table" or a == b or a == NONE or b == NONE then return a == b end
  depth = (depth or 0) + 1
  if depth > DEEPEST then fail("compares values that are nested too deeply") end
  for key, item in pairs(a) do
    if not equal(item, b[key], depth) then return false end
  end
  for key in pairs(b) do
    if a[key] == nil then return false end
  end
  return true
end

---The text to look for, once the search is paid for: it can compare the whole of that at each place.
local function sought(whole, part)
  spend(#whole / BYTES_PER_STEP * (1 + #text(part) / BYTES_PER_STEP ^ 2))
  return text(part)
end

local function contains(container, wanted)
  if type(container) == "string" then return container:find(sought(container, wanted), 1, true) ~= nil end
  if is_dict(container) then return wanted ~= nil and container[wanted] ~= nil end
  for _, item in ipairs(items(container)) do
    if equal(item, wanted) then return true end
  end
  return false
end

local function add(a, b)
  if type(a) == "string" and type(b) == "string" then return values.join({ a, b }, "") end
  if not (is_list(a) and is_list(b)) then return number(a) + number(b) end
  spend(#b)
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
  ["=="] = equal,
  ["!="] = function(a, b) return not equal(a, b) end,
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
  boolean = function(value) return type(value) == "boolean" end,
  mapping = is_dict,
  iterable = function(value) return type(value) == "string" or is_list(value) or is_dict(value) end,
  equalto = equal,
}

---@param what string
---@param known table<string, function>
---@param name string
---@return function
function values.lookup(what, known, name)
  return known[name]
    or errors.raise("NotImplementedError", ("wick has no %s '%s' for a chat template"):format(what, tostring(name)))
end

---What Python strips.
local WHITESPACE = core.decode_json(
  [["\t\n\u000b\f\r\u001c\u001d\u001e\u001f \u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006]]
    .. [[\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"]]
)

local function stripping(left, right)
  return function(value, characters)
    local whole, unwanted = text(value), characters and characters ~= NONE and text(characters) or WHITESPACE
    local first, last = 1, #whole
    while left and first <= last do
      local character = whole:match("^.[\128-\191]*", first)
      if not contains(unwanted, character) then break end
      first = first + #character
    end
    while right and first <= last do
      local character = whole:sub(math.max(first, last - 3), last):match("[^\128-\191][\128-\191]*$")
      if not (character and contains(unwanted, character)) then break end
      last = last - #character
    end
    return whole:sub(first, last)
  end
end

local function split(value, separator, most)
  local whole, pieces, from = text(value), {}, 1
  separator, most = sought(whole, separator), number(most or -1)
  if separator == "" then fail("splits with no separator") end
  repeat
    spend(1)
    local first, last = whole:find(separator, #pieces == most and #whole + 1 or from, true)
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
  replace = function(value, old, new, most) return values.join(split(value, old, most), text(new)) end,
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

---How many arguments each filter or test takes, if any.
-- stylua: ignore
local ARITY = {
  trim = 1, strip = 1, lstrip = 1, rstrip = 1, join = 1, startswith = 1, endswith = 1, equalto = 1,
  split = 2, default = 2, get = 2, replace = 3, selectattr = 3, rejectattr = 3,
}

---Calls a filter, a method or a test. To pass over an argument would change the text, so that is refused.
---@param what string
---@param known table<string, function>
---@param name string
---@param arguments table by position and by name
function values.apply(what, known, name, subject, arguments)
  local fn = values.lookup(what, known, name)
  for key in pairs(arguments) do
    if type(key) ~= "number" or key > (ARITY[name] or 0) then
      errors.raise("NotImplementedError", ("wick has no argument %s for the %s '%s'"):format(tostring(key), what, name))
    end
  end
  return fn(subject, arguments[1], arguments[2], arguments[3])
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
