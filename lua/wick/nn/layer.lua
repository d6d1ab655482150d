---How a built-in layer is declared.
---
---    local Linear = define("Linear", "size in_features, size out_features, bool bias=true" .. layer.OPTIONS, {
---      calls = "linear", passes = "weight bias",
---    })
---
---The constructor takes its arguments by the signature (see wick.signature) and stores each as a field, then calls
---the class's `build`, if any, to check them together and make the parameters, and last its `reset_parameters`.

local F = require "wick.nn.functional"
local Module = require "wick.nn.module"
local Parameter = require "wick.nn.parameter"
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local tree = require "wick.nn.module.tree"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local layer = {}

---Ends the signature of a layer that has parameters.
layer.OPTIONS = ", any device=None, any dtype=None"

---@class wick.nn.Layer : wick.nn.Module
---@field constructor wick.Signature
---@field shows? string
---@field _inputs? string the signature of forward, for wick.help
---@field build? fun(self: wick.nn.Layer, settings: table)
---@field reset_parameters? fun(self: wick.nn.Layer)

---@class wick.nn.LayerDefinition
---@field extends? wick.nn.Module
---@field inputs? string the signature of forward, if it takes more than "Tensor input"
---@field forward? function receives every input, in order
---@field calls? string or else, the function of nn.functional that does
---@field passes? string the fields that follow the inputs in that call; by default all the constructor's arguments
---@field shows? string the fields to print: `name` as name=value, `$name` as the value, `name?` if not the default

local NOT_STORED = { device = true, dtype = true, bias = true }

local function store_settings(module, formal, settings)
  for _, parameter in ipairs(formal:parse()) do
    local name, value = parameter.name, settings[parameter.name]
    if not NOT_STORED[name] and name:sub(1, 1) ~= "_" and not tree.is_module(value) then
      tree.register(module, name, core.is_tensor(value) and "buffer" or nil, value)
    end
  end
end

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

local function fields_from(module, names, i)
  if i > #names then return end
  return module[names[i]], fields_from(module, names, i + 1)
end

---A forward that is one call. Most pass few fields, and spelling those cases out keeps a tiny model's overhead low.
local function unary_forward(call, names, inputs)
  local first, second = names[1], names[2]
  if #names == 1 then
    return function(self, input)
      if type(input) ~= "userdata" then input = inputs:unpack(input) end
      return F[call](input, self[first])
    end
  elseif #names == 2 then
    return function(self, input)
      if type(input) ~= "userdata" then input = inputs:unpack(input) end
      return F[call](input, self[first], self[second])
    end
  end
  return function(self, input)
    if type(input) ~= "userdata" then input = inputs:unpack(input) end
    return F[call](input, fields_from(self, names, 1))
  end
end

local function calling_forward(call, names, inputs)
  return function(self, ...)
    local values, count = inputs:match(...), #inputs.parameters
    for i = 1, #names do
      values[count + i] = self[names[i]]
    end
    return F[call](unpack(values, 1, count + #names))
  end
end

local function make_forward(name, takes, definition)
  local inputs, forward = signature.new(name, definition.inputs or "Tensor input"), definition.forward
  if definition.calls then
    local names = words(definition.passes or takes:gsub("%*, ", ""):gsub("%S+ ([%w_]+)%S*", "%1"))
    if definition.inputs then return calling_forward(definition.calls, names, inputs) end
    forward = unary_forward(definition.calls, names, inputs)
    core.describe_layer(forward, "nn.functional." .. definition.calls, names)
    return forward
  elseif definition.inputs then
    return function(self, ...)
      return forward(self, inputs:unpack(...))
    end
  end
  return function(self, input)
    if type(input) ~= "userdata" then input = inputs:unpack(input) end
    return forward(self, input)
  end
end

local function is_default(value, default)
  if type(value) ~= "table" or default == nil then return value == default end
  for _, item in ipairs(value) do
    if item ~= default then return false end
  end
  return true
end

local function setting_text(module, formal, name, mark)
  local parameter, value = formal:parse()[formal.positions[name]], module[name]
  if name == "bias" then value = value ~= nil and value ~= false end
  if mark == "?" and is_default(value, parameter.default) then return nil end
  return (mark == "$" and "" or name .. "=") .. signature.show(value)
end

local function default_shows(module, formal)
  local shown = {}
  for _, parameter in ipairs(formal:parse()) do
    local value = module[parameter.name]
    local is_setting = value ~= nil and type(value) ~= "function" and not tree.state(module).kinds[parameter.name]
    if is_setting then shown[#shown + 1] = parameter.name .. "?" end
  end
  return table.concat(shown, " ")
end

local function extra_repr(self)
  local parts = {}
  for before, name, after in (self.shows or default_shows(self, self.constructor)):gmatch("(%$?)([%w_]+)(%??)") do
    parts[#parts + 1] = setting_text(self, self.constructor, name, before .. after)
  end
  return table.concat(parts, ", ")
end

---Starts a file of layers.
---@return table<string, wick.nn.Layer> classes for the file to return
---@return fun(name: string, takes: string, definition: wick.nn.LayerDefinition): wick.nn.Layer define adds one
function layer.family()
  local classes = {}
  return classes,
    function(name, takes, definition)
      local class, formal = (definition.extends or Module):extend(name), signature.new(name, takes)
      class.constructor, class.shows, class.extra_repr = formal, definition.shows, extra_repr
      class._inputs = definition.inputs
      class.forward = (definition.calls or definition.forward) and make_forward(name, takes, definition) or nil
      function class.init(module, ...)
        local settings = formal:bind(...)
        if settings.device then formal:pass_on("device", wick.device, settings.device) end
        if settings.dtype then formal:pass_on("dtype", core.namespaces.core.dtype_limits, settings.dtype) end
        store_settings(module, formal, settings)
        if class.build then class.build(module, settings) end
        if class.reset_parameters and not settings._weight then module:reset_parameters() end
      end
      classes[name] = class
      return class
    end
end

---@param module wick.nn.Module
---@param input wick.Tensor
---@param least integer
---@param most integer `least`, or one more
function layer.check_ndim(module, input, least, most)
  local ndim = input.ndim
  if ndim >= least and ndim <= most then return end
  local wanted, shape = least == most and least or least .. " or " .. most, signature.show(input.shape)
  local message = "Expected %s dimensions but got shape %s for argument #1 'input' in call to %s"
  errors.raise("ShapeError", message:format(wanted, shape, module.class_name))
end

---The device and dtype among a constructor's settings.
---@param settings table
---@return {device: any, dtype: any}
function layer.options(settings)
  return { device = settings.device, dtype = settings.dtype }
end

---An uninitialised parameter, with the device and dtype among a constructor's settings.
---@param shape integer[]
---@param settings table
---@return wick.Tensor
function layer.parameter(shape, settings)
  return Parameter(wick.empty(shape, layer.options(settings)))
end

local WEIGHT_AND_BIAS = { "weight", "bias" }

---Fills a module's parameters uniformly, within one over the root of `fan_in`.
---@param module wick.nn.Module
---@param fan_in number
---@param names? string[] by default its weight, and its bias if it has one
function layer.reset_uniform(module, fan_in, names)
  local bound = fan_in > 0 and 1 / math.sqrt(fan_in) or 0
  for _, name in ipairs(names or WEIGHT_AND_BIAS) do
    if module[name] then module[name]:detach():uniform_(-bound, bound) end
  end
end

return layer
