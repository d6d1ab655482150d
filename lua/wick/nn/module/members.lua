---Registering, finding and listing a module's parameters, buffers and children, and setting their modes.

local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local tree = require "wick.nn.module.tree"

---@class wick.nn.Module
local Module = require("wick.nn.module.class").Module

local function register(module, name, kind, value)
  local state = tree.state(module)
  if module[name] ~= nil and state.kinds[name] ~= kind then
    errors.raise("ValueError", ("%s already has a field '%s'"):format(module.class_name, name), "choose another name")
  end
  tree.register(module, name, kind, value)
end

---Adds a tensor that is moved and saved with the module, but not trained.
---@type fun(self: wick.nn.Module, name: string, tensor?: wick.Tensor, persistent?: boolean|{persistent: boolean})
Module.register_buffer = signature.method(
  "register_buffer",
  "string name, Tensor tensor=None, bool persistent=true",
  function(self, name, tensor, persistent)
    register(self, name, "buffer", tensor)
    tree.state(self).transient[name] = not persistent or nil
  end
)

---@type fun(self: wick.nn.Module, name: string, param?: wick.Tensor)
Module.register_parameter = signature.method(
  "register_parameter",
  "string name, Tensor param=None",
  function(self, name, param)
    if param and not core.is_parameter(param) then
      errors.raise(
        "TypeError",
        ("Cannot register a plain tensor as the parameter '%s'"):format(name),
        "wrap it in nn.Parameter()"
      )
    end
    register(self, name, param and "parameter", param)
  end
)

---Adds or replaces a child by its state-dict key, so "0" is the first numbered one.
---@type fun(self: wick.nn.Module, name: string, module?: wick.nn.Module)
Module.add_module = signature.method("add_module", "string name, Module module=None", function(self, name, module)
  local _, index = tree.member(self, "module", name)
  if index or name == tostring(#self) or self._index then
    tree.adopt(self, module)
    self[index or name == tostring(#self) and #self + 1 or name] = module
  else
    register(self, name, module and "module", module)
  end
end)
Module.register_module = Module.add_module

local function find(module, kind, key, target)
  local value = tree.member(module, kind, key)
  if value then return value end
  local keys = {}
  tree.each(module, kind, function(other)
    keys[other] = true
  end)
  local nearest = errors.nearest(key, keys)
  local message = ("%s has no %s '%s'"):format(module.class_name, kind, key)
  if key ~= target then message = ("%s, on the way to '%s'"):format(message, target) end
  errors.raise("ValueError", message, nearest and ("did you mean '%s'?"):format(nearest))
end

---@return wick.nn.Module owner of the path's last key
---@return string key
local function descend(module, target)
  for key in target:gmatch("([^.]*)%.") do
    module = find(module, "module", key, target)
  end
  return module, target:match("[^.]*$")
end

local function getter(call, kind)
  return signature.method(call, "string target", function(self, target)
    if target == "" and kind == "module" then return self end
    local owner, key = descend(self, target)
    return find(owner, kind, key, target)
  end)
end

---@type fun(self: wick.nn.Module, target: string): wick.nn.Module
Module.get_submodule = getter("get_submodule", "module")
---@type fun(self: wick.nn.Module, target: string): wick.Tensor
Module.get_parameter = getter("get_parameter", "parameter")
---@type fun(self: wick.nn.Module, target: string): wick.Tensor
Module.get_buffer = getter("get_buffer", "buffer")

---Puts a module at a path. With `strict`, one must be there already.
---@type fun(self: wick.nn.Module, target: string, module: wick.nn.Module, options?: {strict: boolean})
Module.set_submodule = signature.method(
  "set_submodule",
  "string target, Module module, bool strict=false",
  function(self, target, module, strict)
    local owner, key = descend(self, target)
    if strict then find(owner, "module", key, target) end
    Module.add_module(owner, key, module)
  end
)

---Defines `plural`, which gives an array, and `named_plural`, which gives an iterator over names and values.
local function define_listing(plural, named_parameters, parameters, collect)
  local function list(self, settings)
    local names, values, seen = {}, {}, settings.remove_duplicate ~= false and {} or nil
    collect(self, settings, function(name, value)
      if seen and seen[value] then return end
      if seen then seen[value] = true end
      names[#names + 1], values[#values + 1] = name, value
    end)
    return values, names
  end

  local plain, named =
    signature.of_method(plural, parameters), signature.of_method("named_" .. plural, named_parameters)
  return function(self, ...)
    return (list(self, plain:bind(...)))
  end, function(self, ...)
    local values, names = list(self, named:bind(...))
    local i = 0
    return function()
      i = i + 1
      return names[i], values[i]
    end
  end
end

local function walk(self, settings, visit)
  if settings.recurse == false then return visit(settings.prefix or "", self) end
  tree.walk(self, visit, settings.prefix, settings.remove_duplicate ~= false and {} or nil)
end

local function define_tensor_listing(plural, kind)
  local named = "string prefix=None, bool recurse=true, bool remove_duplicate=true"
  return define_listing(plural, named, "bool recurse=true", function(self, settings, add)
    walk(self, settings, function(path, module)
      tree.each(module, kind, function(key, tensor)
        add(tree.join(path, key), tensor)
      end)
    end)
  end)
end

---@alias wick.nn.ListOptions {prefix?: string, recurse?: boolean, remove_duplicate?: boolean}
---@alias wick.nn.TensorList fun(self: wick.nn.Module, options?: wick.nn.ListOptions): wick.Tensor[]
---@alias wick.nn.NamedTensors fun(self: wick.nn.Module, options?: wick.nn.ListOptions): fun(): string, wick.Tensor
---@alias wick.nn.ModuleArray fun(self: wick.nn.Module): wick.nn.Module[]
---@alias wick.nn.NamedModules fun(self: wick.nn.Module, options?: wick.nn.ListOptions): fun(): string, wick.nn.Module

---@type wick.nn.TensorList, wick.nn.NamedTensors
Module.parameters, Module.named_parameters = define_tensor_listing("parameters", "parameter")
---@type wick.nn.TensorList, wick.nn.NamedTensors
Module.buffers, Module.named_buffers = define_tensor_listing("buffers", "buffer")
---@type wick.nn.ModuleArray, wick.nn.NamedModules
Module.modules, Module.named_modules =
  define_listing("modules", "*, string prefix=None, bool remove_duplicate=true", "", walk)
---@type wick.nn.ModuleArray, wick.nn.NamedModules
Module.children, Module.named_children = define_listing("children", "", "", function(self, _, add)
  tree.each(self, "module", add)
end)

---Calls `fn` on every module below this one, children first, and then on this one.
---@type fun(self: wick.nn.Module, fn: fun(module: wick.nn.Module)): wick.nn.Module
Module.apply = signature.method("apply", "callable fn", function(self, fn)
  for _, child in ipairs(Module.children(self)) do
    tree.state(child).class.apply(child, fn)
  end
  fn(self)
  return self
end)

---Sets `training` here and below. A class that overrides this is asked, so that it can keep a part frozen.
---@type fun(self: wick.nn.Module, mode?: boolean): wick.nn.Module
Module.train = signature.method("train", "bool mode=true", function(self, mode)
  tree.each(self, "module", function(_, child)
    tree.state(child).class.train(child, mode)
  end)
  self.training = mode
  return self
end)

---@return wick.nn.Module self
function Module:eval()
  tree.state(self).class.train(self, false)
  return self
end

---Freezes or thaws every parameter that can have a gradient.
---@type fun(self: wick.nn.Module, requires_grad?: boolean): wick.nn.Module
Module.requires_grad_ = signature.method("requires_grad_", "bool requires_grad=true", function(self, requires_grad)
  for _, parameter in ipairs(Module.parameters(self)) do
    if parameter:is_floating_point() or parameter:is_complex() then parameter:requires_grad_(requires_grad) end
  end
  return self
end)

---@type fun(self: wick.nn.Module, set_to_none?: boolean|{set_to_none: boolean})
Module.zero_grad = signature.method("zero_grad", "bool set_to_none=true", function(self, set_to_none)
  for _, parameter in ipairs(Module.parameters(self)) do
    local grad = not set_to_none and parameter.grad
    parameter.grad = grad and grad:detach():zero_() or nil
  end
end)
