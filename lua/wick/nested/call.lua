---A call to an operator that has a nested tensor among its arguments, and the two ways to carry it out: once on the
---packed values, or member by member. The operator's declaration tells which argument is which.
local core = require "wick.core"
local errors = require "wick.errors"
local packing = require "wick.nested.packing"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

---@class wick.nested.Operator
---@field name string
---@field run function
---@field inplace boolean
---@field family string
---@field overloads table[] as core.declaration gives them

---@class wick.nested.Call
---@field operator wick.nested.Operator
---@field count integer of positional arguments
---@field arguments table<integer|string, any> by position, or by keyword
local Call = {}
Call.__index = Call

local SYNONYMS = { dim = "axis", keepdim = "keepdims", self = "input", input = "self" }

local operators = setmetatable({}, {
  __index = function(known, path)
    local operator = core.declaration(path)
    operator.run = core.namespaces[path:match("^(.*)%.") or ""][operator.name]
    operator.family = operator.overloads[1].family
    known[path] = operator
    return operator
  end,
})

---@param path string
---@param ... any
---@return wick.nested.Call
function Call.new(path, ...)
  local arguments, count = { ... }, select("#", ...)
  while count > 0 and arguments[count] == nil do
    count = count - 1
  end
  local last = arguments[count]
  if type(last) == "table" and not getmetatable(last) and type(next(last)) == "string" then
    arguments[count], count = nil, count - 1
    for name, value in pairs(last) do
      arguments[name] = value
    end
  end
  return setmetatable({ operator = operators[path], arguments = arguments, count = count }, Call)
end

---@param kind wick.ErrorKind
---@param message string
---@param hint? string
function Call:raise(kind, message, hint)
  errors.raise(kind, message .. " in call to " .. self.operator.name, hint)
end

---@param what? string the case that is lacking, if not all are
function Call:refuse(what)
  self:raise(
    "NotImplementedError",
    ("Nested tensors are not supported%s"):format(what and " " .. what or ""),
    "apply it to each of x:unbind(), to x:to_padded_tensor(0), or to the packed x:values()"
  )
end

---@param name string
---@return integer|string key of that parameter among the arguments, whether or not it was given
---@return table parameter
function Call:find(name)
  for _, overload in ipairs(self.operator.overloads) do
    for position, parameter in ipairs(overload.parameters) do
      if parameter.name == name then
        if position <= self.count and not parameter.keyword_only then return position, parameter end
        return self.arguments[SYNONYMS[name] or name] ~= nil and SYNONYMS[name] or name, parameter
      end
    end
  end
  return name, {}
end

---@param name string
---@return any value the argument, or else its default; the rest of the arguments as a list, if it gathers them
function Call:get(name)
  local key, parameter = self:find(name)
  if parameter.gathers and type(key) == "number" and type(self.arguments[key]) == "number" then
    local list = { unpack(self.arguments, key, self.count) }
    for position = key, self.count do
      self.arguments[position] = nil
    end
    self.arguments[key], self.count = list, key
  end
  local value = self.arguments[key]
  if value == nil then return parameter.default end
  return value
end

---@param name string
---@param value any
function Call:set(name, value)
  self.arguments[self:find(name)] = value
end

---@return any argument the first
function Call:first()
  return self:get(self.operator.overloads[1].parameters[1].name)
end

---@return wick.nested.Packed packed the first argument, which must be the only nested one
function Call:only_nested()
  local count = 0
  for _, value in pairs(self.arguments) do
    count = count + (packing.of(value) and 1 or 0)
  end
  return count == 1 and packing.of(self:first()) or self:refuse("but as the first argument") --[[@as any]]
end

---Checks a dimension of a nested tensor.
---@param value any
---@param ndim integer the nested tensor's
---@return integer dim the members' own, which is 0 for the batch
function Call:member_dim(value, ndim)
  if type(value) ~= "number" or value % 1 ~= 0 then
    self:raise("TypeError", "Expected a dimension but got " .. (type(value) == "number" and value or type(value)))
  elseif value == 0 then
    self:raise("IndexError", "Dimension 0 does not exist", "positions start at 1, and -1 is the last")
  elseif math.abs(value) > ndim then
    self:raise("IndexError", ("Dimension %.0f is out of range for %d dimensions"):format(value, ndim))
  end
  return math.floor(value < 0 and value + ndim or value - 1)
end

---Calls the operator with some arguments replaced.
---@param replace fun(value: any, key: integer|string): any gives nil to leave one as it is
---@return any ...
function Call:run(replace)
  local positional, keywords = {}, nil
  for key, value in pairs(self.arguments) do
    value = replace(value, key) or value
    for _, item in next, type(value) == "table" and value or { value } do
      if packing.of(item) then self:refuse("in that place") end
    end
    if type(key) == "string" then keywords = keywords or {} end
    (type(key) == "string" and keywords or positional)[key] = value
  end
  positional[self.count + 1] = keywords
  return self.operator.run(unpack(positional, 1, self.count + 1))
end

local function values_of(value)
  local packed = packing.of(value)
  return packed and packed.values
end

---@return any ... the operator's results for the packed values
function Call:run_on_values()
  return self:run(values_of)
end

---Transforms each tensor among some results, also inside lists.
---@param transform fun(tensor: wick.Tensor): any
---@param ... any
---@return any ...
function Call.each_result(transform, ...)
  local results = { ... }
  for i, result in ipairs(results) do
    if type(result) == "table" then
      for k, item in ipairs(result) do
        result[k] = transform(item)
      end
    elseif core.is_tensor(result) then
      results[i] = transform(result)
    end
  end
  return unpack(results, 1, select("#", ...))
end

---A nested tensor's members, or a dense one's rows if it has the batch dimension too.
local function pieces_of(call, value, count, ndim)
  local packed = packing.of(value)
  if not packed and not (ndim and core.is_tensor(value) and value.ndim > ndim) then return nil end
  local size = packed and #packed.lengths or #value
  if size ~= count and (packed or size ~= 1) then
    call:raise("ShapeError", ("Expected a batch of %d but got one of %d"):format(count, size))
  elseif ndim and (packed and packing.member_ndim(packed) or value.ndim - 1) ~= ndim then
    local message = "Expected %d dimensions, so that the batches line up, but got %d"
    call:raise("ShapeError", message:format(ndim + 1, value.ndim))
  end
  if packed then return packing.members(packed) end
  local shape = value.shape
  shape[1] = count
  return value:expand(shape):unbind()
end

local function run_members(call, lead, join, broadcasts)
  local count, pieces, columns = #lead.lengths, {}, {}
  if count == 0 then call:refuse("with no members") end
  for key, value in pairs(call.arguments) do
    pieces[key] = pieces_of(call, value, count, broadcasts and packing.member_ndim(lead))
  end
  local is_list
  for i = 1, count do
    local results = { call:run(function(_, key)
      return pieces[key] and pieces[key][i]
    end) }
    is_list = type(results[1]) == "table"
    for k, result in ipairs(is_list and results[1] or results) do
      columns[k] = columns[k] or {}
      columns[k][i] = result
    end
  end
  for k, column in ipairs(columns) do
    columns[k] = join(column)
  end
  if is_list then return columns end
  return unpack(columns)
end

---Calls the operator once for each member.
---@param lead wick.nested.Packed
---@param join fun(results: wick.Tensor[]): wick.Tensor makes one result of the members'
---@param broadcasts? boolean whether dense arguments line up with the nested ones, from the last dimension
---@return any ...
function Call:run_by_member(lead, join, broadcasts)
  return wick.scope(run_members, self, lead, join, broadcasts)
end

---@return wick.nested.Packed packed the earliest nested argument
function Call:lead()
  for _, parameter in ipairs(self.operator.overloads[1].parameters) do
    local packed = packing.of(self.arguments[self:find(parameter.name)])
    if packed then return packed end
  end
  for _, value in pairs(self.arguments) do
    local packed = packing.of(value)
    if packed then return packed end
  end
  return self:refuse("in that place") --[[@as any]]
end

return Call
