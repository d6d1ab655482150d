---Gives a Lua function the arguments that operators have: PyTorch's positions, keywords in a last table, defaults and
---checks. A signature lists `type name` or `type name=default`, as in "size width, bool bias=true, *, any dtype=None".
---Those after a lone `*` can only be named, `{a|b}` is one of these strings, and `float?` also takes `false` for None.

local core = require "wick.core"
local errors = require "wick.errors"
local tree = require "wick.nn.module.tree"
local varargs = require "wick.varargs"

local unpack = varargs.unpack

local signature = {}

local function is_whole(value)
  return type(value) == "number" and value % 1 == 0 and math.abs(value) <= 2 ^ 53
end

local function is_list_of_whole(value)
  if type(value) ~= "table" or getmetatable(value) then return false end
  for key, item in pairs(value) do
    if type(key) ~= "number" or key > #value or not is_whole(item) then return false end
  end
  return true
end

local function of_type(name)
  return function(value)
    return type(value) == name
  end
end

local function between(least, most)
  return function(value)
    return value >= least and value <= most
  end
end

---@class wick.nn.ArgumentType
---@field noun string what it takes, for errors
---@field fits fun(value: any): boolean failing this is a TypeError
---@field within? fun(value: any): boolean failing this is a ValueError
---@field convert? fun(value: any): any

---A list that is the module's own. One number stands for `length` of itself, or for one if any length will do.
---@return wick.nn.ArgumentType
local function list_type(length)
  return {
    noun = "a whole number or a list of " .. (length or "them"),
    fits = function(value)
      return is_whole(value) or is_list_of_whole(value)
    end,
    within = function(value)
      return type(value) == "number" or #value == (length or #value)
    end,
    convert = function(value)
      local list = {}
      for i = 1, type(value) == "table" and #value or length or 1 do
        list[i] = type(value) == "table" and value[i] or value
      end
      return list
    end,
  }
end

---@type table<string, wick.nn.ArgumentType>
local TYPES = {
  bool = { noun = "true or false", fits = of_type("boolean") },
  string = { noun = "a string", fits = of_type("string") },
  table = {
    noun = "a table",
    fits = function(value)
      return type(value) == "table" and not tree.is_module(value)
    end,
  },
  float = { noun = "a number", fits = of_type("number") },
  probability = { noun = "a number from 0 to 1", fits = of_type("number"), within = between(0, 1) },
  int = { noun = "a whole number", fits = is_whole, convert = math.floor },
  size = { noun = "a whole number, 0 or more", fits = is_whole, within = between(0, math.huge), convert = math.floor },
  count = { noun = "a whole number, 1 or more", fits = is_whole, within = between(1, math.huge), convert = math.floor },
  depth = { noun = "a whole number up to 100000", fits = is_whole, within = between(0, 1e5), convert = math.floor },
  ints = list_type(),
  Tensor = { noun = "a tensor", fits = core.is_tensor_or_wrapper },
  Module = { noun = "a module", fits = tree.is_module },
  callable = {
    noun = "a function or a module",
    fits = function(value)
      return type(value) == "function" or tree.is_module(value)
    end,
  },
  any = {
    noun = "a value",
    fits = function(value)
      return value ~= nil
    end,
  },
}
for length = 1, 6 do
  TYPES["ints" .. length] = list_type(length)
end

---@return wick.nn.ArgumentType
local function type_named(name)
  if TYPES[name] then return TYPES[name] end
  local choices, allowed = name:sub(2, -2), {}
  for choice in choices:gmatch("[^|]+") do
    allowed[choice] = true
  end
  return {
    noun = 'one of "' .. choices:gsub("|", '", "') .. '"',
    fits = TYPES.string.fits,
    within = function(value)
      return allowed[value] or false
    end,
  }
end

local ITEMS_SHOWN = 16

---A value as it is written in Lua, whatever the locale.
---@param value any
---@return string
function signature.show(value)
  if type(value) == "string" then return '"' .. value .. '"' end
  if type(value) == "number" then return (("%.14g"):format(value):gsub("[^%w+-]+", ".")) end
  if core.is_tensor_or_wrapper(value) then return "a tensor" end
  if tree.is_module(value) then return tree.is_quantized(value) and "a quantised weight" or "a module" end
  if type(value) == "function" then return "a function" end
  if errors.is_namespace(value) then return "a table" end
  if type(value) ~= "table" or getmetatable(value) then return tostring(value) end
  local items = {}
  for i = 1, math.min(#value, ITEMS_SHOWN) do
    items[i] = type(value[i]) == "table" and "{...}" or signature.show(value[i])
  end
  if #value > ITEMS_SHOWN then items[#items + 1] = "..." end
  return #items == 0 and next(value) ~= nil and "a table" or "{" .. table.concat(items, ", ") .. "}"
end

local function parse_default(text)
  if text == "true" or text == "false" then return text == "true" end
  if text == "None" or text == "" then return nil end
  -- tonumber reads a decimal point by the locale, so fractions are read as a whole number and an exponent.
  local whole, fraction = text:match("^(-?%d+)%.(%d+)$")
  return tonumber(whole and whole .. fraction .. "e-" .. #fraction or text) or text
end

---@class wick.nn.FormalParameter
---@field name string
---@field spelling? string of its type
---@field type wick.nn.ArgumentType
---@field required boolean
---@field takes_false boolean
---@field default any

---@class wick.Signature
---@field call string
---@field text string
---@field skipped integer how many arguments come before these: 1 for a method's self
---@field parameters? wick.nn.FormalParameter[] parsed on first use
---@field positional integer
---@field positions table<string, integer>
local Signature = {}
Signature.__index = Signature

---@param call string the name that errors give
---@param text string
---@return wick.Signature
function signature.new(call, text)
  return setmetatable({ call = call, text = text, skipped = 0 }, Signature)
end

---As `new`, for the parameters after self, which errors count as #1.
---@param call string
---@param text string
---@return wick.Signature
function signature.of_method(call, text)
  return setmetatable({ call = call, text = text, skipped = 1 }, Signature)
end

---@return wick.nn.FormalParameter[]
function Signature:parse()
  if self.parameters then return self.parameters end
  local parameters, positions, positional = {}, {}, nil
  for item in self.text:gmatch("[^, ][^,]*") do
    local kind, optional, name, default = item:match("^([^ ?]+)(%??) ([%w_]+)=?(.*)$")
    if kind then
      parameters[#parameters + 1] = {
        name = name,
        spelling = kind,
        type = type_named(kind),
        required = default == "",
        takes_false = optional ~= "",
        default = parse_default(default),
      }
      positions[name] = #parameters
    else
      positional = #parameters
    end
  end
  self.parameters, self.positions, self.positional = parameters, positions, positional or #parameters
  return parameters
end

---@return table<string, integer> positions of the parameters, by name
function Signature:names()
  self:parse()
  return self.positions
end

local function place_of(self, name)
  return errors.place(self:names()[name] + self.skipped, name, self.call)
end

---Raises an error about one argument.
---@param name string the parameter's
---@param kind string
---@param message string
---@param hint? string
function Signature:blame(name, kind, message, hint)
  errors.raise(kind, message .. place_of(self, name), hint)
end

---Passes one argument to an operator that checks it, with errors in this call's terms.
---@param name string the parameter's
---@param operator function
---@param value any
---@return any ... the operator's results
function Signature:pass_on(name, operator, value)
  return errors.on_behalf(place_of(self, name), operator, value)
end

local function type_hint(self, expected, value)
  if expected == TYPES.Tensor and tree.is_module(value) then
    return tree.is_quantized(value) and "it cannot be written or trained; weight:dequantize() gives a tensor"
      or self.call:find("_$") and "pass one of its tensors, such as module.weight"
      or "call a child with a dot, as self.child(x), and define forward with a colon"
  elseif expected == TYPES.Tensor and type(value) == "table" then
    return "make one with wick.tensor(list)"
  elseif errors.is_namespace(value) then
    return errors.DOT_HINT
  elseif core.is_tensor(value) and self.call:find("^%u") then
    return ("make a layer first and then call it, as nn.%s()(x); read a number with x:item()"):format(self.call)
  elseif type(value) == "number" and value % 1 > 0 and expected.fits(1) then
    return "round it with math.floor"
  end
end

local function usage(self)
  local names = {}
  for i, parameter in ipairs(self.parameters) do
    local name = parameter.name
    if name:sub(1, 1) ~= "_" then
      names[#names + 1] = i > self.positional and "{" .. name .. "}"
        or parameter.required and name
        or "[" .. name .. "]"
    end
  end
  return ("the parameters are (%s)"):format((table.concat(names, ", "):gsub("}, {", ", ")))
end

local function check(self, parameter, value)
  local expected = parameter.type
  if value == nil then
    if parameter.required then
      self:blame(
        parameter.name,
        "TypeError",
        "Expected " .. expected.noun .. " but got nil",
        expected == TYPES.Tensor and usage(self) .. "; call a method with a colon, as x:f(...)" or usage(self)
      )
    end
    value = parameter.default
    if value == nil then return nil end
  elseif value == false and parameter.takes_false then
    return false
  end
  local fits = expected.fits(value)
  if not fits or expected.within and not expected.within(value) then
    local message = "Expected " .. expected.noun .. " but got " .. signature.show(value)
    self:blame(
      parameter.name,
      fits and "ValueError" or "TypeError",
      message,
      not fits and type_hint(self, expected, value) or nil
    )
  end
  return expected.convert and expected.convert(value) or value
end

---Checks an argument whose type depends on the others.
---@param name string the parameter's
---@param type_name string as in a signature
---@param value any
---@return any value as that type gives it
function Signature:check_as(name, type_name, value)
  return check(self, { name = name, type = type_named(type_name), required = true }, value)
end

local function is_keywords(value, parameter)
  if type(value) ~= "table" or getmetatable(value) then return false end
  if parameter and parameter.type == TYPES.table then return false end
  local key = next(value)
  if key == nil then return not (parameter and parameter.required) end
  return type(key) == "string"
end

---Matches a call's arguments to the parameters, and checks them.
---@return any[] values by position
function Signature:match(...)
  local parameters, values, count = self.parameters or self:parse(), { ... }, select("#", ...)
  while count > 0 and values[count] == nil do
    count = count - 1
  end
  local keywords = is_keywords(values[count], count <= self.positional and parameters[count]) and values[count]
  if keywords then
    values[count], count = nil, count - 1
  end
  if count > self.positional then
    local most = self.positional + self.skipped
    local message = ("Expected at most %d argument%s but got %d in call to %s"):format(
      most,
      most == 1 and "" or "s",
      count + self.skipped,
      self.call
    )
    errors.raise("TypeError", message, errors.is_namespace(values[1]) and errors.DOT_HINT or usage(self))
  end
  if keywords then
    errors.check_options(keywords, self.positions, self.call)
    for name, value in pairs(keywords) do
      if values[self.positions[name]] ~= nil then self:blame(name, "TypeError", "Got two values") end
      values[self.positions[name]] = value
    end
  end
  for i = 1, #parameters do
    values[i] = check(self, parameters[i], values[i])
  end
  return values
end

---@return ... every parameter's value, in order
function Signature:unpack(...)
  local values = self:match(...)
  return unpack(values, 1, #self.parameters)
end

---@return table<string, any> values by name
function Signature:bind(...)
  local values, named = self:match(...), {}
  for name, position in pairs(self.positions) do
    named[name] = values[position]
  end
  return named
end

---A method that takes its arguments by a signature, and passes them all on in order.
---@param call string
---@param text string the parameters after self
---@param body function
---@return function
function signature.method(call, text, body)
  local formal = signature.of_method(call, text)
  return function(self, ...)
    return body(self, formal:unpack(...))
  end
end

return signature
