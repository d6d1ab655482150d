---Classes of modules: how one is extended, built and called.

local core = require "wick.core"
local errors = require "wick.errors"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"

local class = {}

local function pass(_, ...)
  return ...
end

---Every module's `__call`. An error finds its module's path from the frames of this function, so `forward` is not
---tail-called.
---@param module wick.nn.Module
function class.call(module, ...)
  return pass(module, module:forward(...))
end

---A module that its caller does not own is known by its class.
local function describe(modules)
  local path = ""
  for i = 2, #modules do
    local step = tree.path_to(modules[i - 1], modules[i])
    if step ~= "" then
      path = step and tree.join(path, step) or tree.path_to(modules[1], modules[i]) or modules[i].class_name
    end
  end
  return path ~= "" and path or nil
end

core.track_modules(class.call, describe)

local function to_text(module)
  return require("wick.nn.module.text")(module)
end

local NONE = {}

---A module of a class, before its `init`.
---@param of wick.nn.Module
---@return wick.nn.Module
function class.allocate(of)
  local fields = setmetatable({ training = true }, getmetatable(of).of_fields)
  local state = {
    __index = of._index or fields,
    __newindex = of._newindex or tree.assign,
    __call = class.call,
    __tostring = to_text,
    class = of,
    born = tracing.traces,
    fields = fields,
    order = {},
    kinds = {},
    transient = {},
  }
  for event, method in pairs(of._metamethods or NONE) do
    state[event] = method
  end
  return setmetatable({}, state) --[[@as wick.nn.Module]]
end

---@param module wick.nn.Module
---@param to wick.nn.Module the class that it is of from now on
function class.change(module, to)
  local state = tree.state(module)
  state.class = to
  setmetatable(state.fields, getmetatable(to).of_fields)
end

---A class with no `init` of its own would ignore a misnamed one, or an input, in silence.
local function check_needs_no_init(of, first)
  local misnamed = of.__init__ and "__init__" or of.__init and "__init"
  if misnamed then
    local message = ("%s defines %s, which is never called"):format(of.class_name, misnamed)
    errors.raise("TypeError", message, ("name it init: function %s:init(...)"):format(of.class_name))
  elseif core.is_tensor(first) then
    local message = ("The class %s has no init to take a tensor"):format(of.class_name)
    errors.raise("TypeError", message, ("make a module first and then call it: %s()(x)"):format(of.class_name))
  end
end

local function construct(of, ...)
  if of.init == class.Module.init then check_needs_no_init(of, ...) end
  local module = class.allocate(of)
  of.init(module, ...)
  return module
end

local function class_to_text(of)
  return "class " .. of.class_name
end

---@param name string
---@param super? wick.nn.Module
---@return any
function class.new(name, super)
  local new = { class_name = name, super = super }
  return setmetatable(
    new,
    { __index = super, __call = construct, __tostring = class_to_text, of_fields = { __index = new } }
  )
end

---The base of every layer and model. Parameters and modules assigned to its fields register themselves.
---@class wick.nn.Module
---@field class_name string
---@field super? wick.nn.Module the class that a class extends
---@field training boolean
---@field _index? function a container's `__index`, in place of its fields
---@field _newindex? function a container's `__newindex`
---@field _metamethods? table<string, function> further ones, for a module that stands for a tensor
---@field quantizable? fun(self: wick.nn.Module): table<string, wick.WeightRole> what wick.quantize may replace
---@field [any] any
---@overload fun(...): ...
local Module = class.new("Module")
class.Module = Module

---Makes a class. Calling the class makes a module and passes the arguments to its `init`.
---@param name string
---@return any
function Module:extend(name)
  local is_class = type(self) == "table" and rawget(self, "class_name")
  if not is_class or type(name) ~= "string" then
    errors.raise("TypeError", "Expected a class and a name in call to extend", 'write nn.Module:extend("Name")')
  end
  return class.new(name, self)
end

---Receives the constructor's arguments.
function Module.init(...) end -- luacheck: ignore 212

---What calling the module computes.
---@param ... any
---@return any ...
function Module:forward(...) -- luacheck: ignore 212
  local name = self.class_name
  errors.raise("NotImplementedError", name .. " has no forward method", ("define function %s:forward(x)"):format(name))
end

---Whether the module is of a class, or of one that extends it.
---@param wanted wick.nn.Module
---@return boolean
function Module:is_a(wanted)
  local of = tree.state(self).class
  while of and of ~= wanted do
    of = rawget(of, "super")
  end
  return of ~= nil
end

---The settings to print between the module's parentheses.
---@return string
function Module:extra_repr()
  return ""
end

return class
