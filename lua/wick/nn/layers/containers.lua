---Modules that hold other modules or parameters, by position or by name.

local Module = require "wick.nn.module"
local Parameter = require "wick.nn.parameter"
local core = require "wick.core"
local errors = require "wick.errors"
local names = require "wick.names"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"

local function as_module(container, value)
  if tree.is_module(value) then return value end
  local is_class = type(value) == "table" and rawget(value, "class_name")
  local message = ("Expected a module but got %s in %s"):format(signature.show(value), container.class_name)
  local hint = is_class and ("make one by calling its class: %s()"):format(is_class)
    or type(value) == "function" and "use its layer, as nn.ReLU() for relu, or call it in a module's forward"
  errors.raise("TypeError", message, hint or nil)
end

local function as_parameter(container, value)
  if not core.is_tensor(value) then
    errors.raise(
      "TypeError",
      ("Expected a tensor but got %s in %s"):format(signature.show(value), container.class_name)
    )
  end
  return core.is_parameter(value) and value or Parameter(value)
end

local function check_table(container, value)
  if type(value) == "table" and (not tree.is_module(value) or value._as_item) then return value end
  errors.raise("TypeError", ("Expected a table but got %s in %s"):format(signature.show(value), container.class_name))
end

---@class wick.nn.List : wick.nn.Module
local List = Module:extend("List")

local function from_front(list, position, last)
  local wrapped = type(position) == "number" and position < 0 and position + #list + 1 or position
  if type(wrapped) == "number" and wrapped % 1 == 0 and wrapped >= 1 and wrapped <= last then
    return math.floor(wrapped)
  end
  local message = ("Position %s is out of range for a %s of %d"):format(tostring(position), list.class_name, #list)
  errors.raise("IndexError", message, position == 0 and "positions start at 1" or nil)
end

local TORCH7_METHODS = names.refusals("A module", "add backward get")

---Besides the fields, finds items by a position from the end or by their label.
function List._index(list, key)
  local state = getmetatable(list)
  local value = state.fields[key]
  if value ~= nil then return value end
  if type(key) == "number" and key < 1 then return rawget(list, from_front(list, key, #list)) end
  value = type(key) == "string" and state.labels and tree.member(list, "module", key)
  return value or TORCH7_METHODS[key]
end

---@param items? any[]
function List:init(items)
  List.extend_with(self, items or {})
end

---@param item any
---@return wick.nn.List self
function List:append(item)
  self[#self + 1] = self:_as_item(item)
  return self
end

---@param items any[]
---@return wick.nn.List self
function List:extend_with(items)
  local checked = {}
  for i = 1, #check_table(self, items) do
    checked[i] = self:_as_item(items[i])
  end
  for _, item in ipairs(checked) do
    self[#self + 1] = item
  end
  return self
end

---On a class this makes a class, as everywhere. On a list it appends the items of another.
---@param items any
---@return any
function List:extend(items)
  return (tree.is_module(self) and List.extend_with or Module.extend)(self, items)
end

local function move_item(list, from, to)
  local labels = tree.state(list).labels
  rawset(list, to, rawget(list, from))
  rawset(list, from, nil)
  if not labels then return end
  local overwritten, moved = labels[to], labels[from]
  if overwritten then labels[overwritten] = nil end
  if moved then labels[moved] = to end
  labels[to], labels[from] = moved, nil
end

---@param position integer where the item will be
---@param item any
---@return wick.nn.List self
function List:insert(position, item)
  position, item = from_front(self, position, #self + 1), self:_as_item(item)
  tree.adopt(self, item)
  for i = #self, position, -1 do
    move_item(self, i, i + 1)
  end
  return rawset(self, position, item)
end

---@param position? integer the last if left out
---@return any item
function List:pop(position)
  local count = #self
  position = from_front(self, position or -1, count)
  local item = self[position]
  for i = position, count do
    move_item(self, i + 1, i)
  end
  return item
end

local function describe_parameters(container)
  local lines = {}
  tree.each(container, "parameter", function(key, parameter)
    local dtype, shape = tostring(parameter.dtype), signature.show(parameter.shape)
    lines[#lines + 1] = ("(%s): Parameter containing: [%s of size %s]"):format(key, dtype, shape)
  end)
  return table.concat(lines, "\n")
end

---@class wick.nn.ModuleList : wick.nn.List
---@overload fun(modules?: wick.nn.Module[]): wick.nn.ModuleList
local ModuleList = List:extend("ModuleList")
ModuleList._as_item, ModuleList._folds_repeats = as_module, true

function ModuleList:forward()
  local hint = "loop over it with ipairs and call each, or use nn.Sequential"
  errors.raise("NotImplementedError", self.class_name .. " has no forward method", hint)
end

---@class wick.nn.ParameterList : wick.nn.List
---@overload fun(values?: wick.Tensor[]): wick.nn.ParameterList
local ParameterList = List:extend("ParameterList")
ParameterList._as_item, ParameterList.extra_repr = as_parameter, describe_parameters

---Calls its modules in turn, each on the last one's output. Takes modules, an array of them, or an array of
---`{name, module}` pairs.
---@class wick.nn.Sequential : wick.nn.List
---@overload fun(...): any
local Sequential = List:extend("Sequential")
Sequential._as_item = as_module

---A module that is given a name takes its turn like the others.
function Sequential._newindex(sequence, key, value)
  if type(key) ~= "string" then return tree.assign(sequence, key, value) end
  local _, position = tree.member(sequence, "module", key)
  if position and value == nil then return List.pop(sequence, position) end
  if not position and not tree.is_module(value) then return tree.assign(sequence, key, value) end
  tree.check_name(key, "module")
  tree.adopt(sequence, as_module(sequence, value))
  if not position then
    local state = tree.state(sequence)
    tree.register(sequence, key, nil, nil)
    position, state.labels = #sequence + 1, state.labels or {}
    state.labels[position], state.labels[key] = key, position
  end
  rawset(sequence, position, value)
end

function Sequential:init(...)
  local items, count = { ... }, select("#", ...)
  if count == 1 and type(items[1]) == "table" and not getmetatable(items[1]) then
    items, count = items[1], #items[1]
    if count == 0 and next(items) ~= nil then
      errors.raise("TypeError", "A table of names has no order in Sequential", "pass an array of {name, module} pairs")
    end
  end
  for i = 1, count do
    local item = items[i]
    if type(item) == "table" and not getmetatable(item) and type(item[1]) == "string" then
      Module.add_module(self, item[1], as_module(self, item[2]))
    else
      List.append(self, item)
    end
  end
end

---@param input any
---@return any
function Sequential:forward(input)
  if tracing.current then tracing.current.read[self] = true end
  local output, i = core.run_layers(self, 1, input)
  while i <= #self do
    output = as_module(self, self[i])(output)
    if output == nil and i < #self then
      errors.raise("TypeError", self[i].class_name .. " gave the next layer nothing", "end its forward with return")
    end
    output, i = core.run_layers(self, i + 1, output)
  end
  return output
end

---Items are fields, so `dict.name` and `dict[name]` read and write them.
---@class wick.nn.Dict : wick.nn.Module
local Dict = Module:extend("Dict")

---@param items? table
function Dict:init(items)
  Dict.update(self, items or {})
end

---@return string[] keys in the order of insertion
function Dict:keys()
  local keys = {}
  tree.each(self, self._item_kind, function(key)
    keys[#keys + 1] = key
  end)
  return keys
end

---@return any[]
function Dict:values()
  local values = {}
  tree.each(self, self._item_kind, function(_, value)
    values[#values + 1] = value
  end)
  return values
end

---@return fun(): string, any
function Dict:items()
  local keys, values, i = Dict.keys(self), Dict.values(self), 0
  return function()
    i = i + 1
    return keys[i], values[i]
  end
end

---A table of names has no order of its own, so its names are sorted.
local function entries_of(items)
  local entries = {}
  if tree.is_module(items) then
    for key, value in Dict.items(items) do
      entries[#entries + 1] = { key, value }
    end
  elseif items[1] ~= nil then
    return items
  else
    for key, value in pairs(items) do
      entries[#entries + 1] = { tostring(key), value }
    end
    table.sort(entries, function(a, b)
      return a[1] < b[1]
    end)
  end
  return entries
end

---@param items table a table of names, an array of `{name, item}` pairs, or another such container
function Dict:update(items)
  local checked = {}
  for i, entry in ipairs(entries_of(check_table(self, items))) do
    tree.check_name(check_table(self, entry)[1], self._item_kind)
    checked[i] = { entry[1], self:_as_item(entry[2]) }
  end
  for _, entry in ipairs(checked) do
    self[entry[1]] = entry[2]
  end
end

---@param key string
---@return any item
function Dict:pop(key)
  local item = tree.member(self, self._item_kind, tostring(key))
  if not item then errors.raise("ValueError", ("%s has no item '%s'"):format(self.class_name, tostring(key))) end
  self[tostring(key)] = nil
  return item
end

function Dict:clear()
  local keys = Dict.keys(self)
  for i = #keys, 1, -1 do
    self[keys[i]] = nil
  end
end

---@class wick.nn.ModuleDict : wick.nn.Dict
---@overload fun(modules?: table): wick.nn.ModuleDict
local ModuleDict = Dict:extend("ModuleDict")
ModuleDict._item_kind, ModuleDict._as_item = "module", as_module

---@class wick.nn.ParameterDict : wick.nn.Dict
---@overload fun(parameters?: table): wick.nn.ParameterDict
local ParameterDict = Dict:extend("ParameterDict")
ParameterDict._item_kind, ParameterDict._as_item = "parameter", as_parameter
ParameterDict.extra_repr = describe_parameters

---A plain tensor becomes a parameter as it is stored.
local function store_as_parameter(container, key, value)
  tree.assign(container, key, core.is_tensor(value) and as_parameter(container, value) or value)
end
ParameterList._newindex, ParameterDict._newindex = store_as_parameter, store_as_parameter

return {
  Sequential = Sequential,
  ModuleList = ModuleList,
  ModuleDict = ModuleDict,
  ParameterList = ParameterList,
  ParameterDict = ParameterDict,
}
