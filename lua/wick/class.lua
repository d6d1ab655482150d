---Classes of optimizers, datasets and the like, which are extended and built as modules are.
local errors = require "wick.errors"

---A class whose objects are not plain tables has a `_construct` of its own.
local function construct(class, ...)
  if class._construct then return class._construct(class, ...) end
  local object = setmetatable({}, class)
  object:init(...)
  return object
end

local function new_class(name, super)
  local class = { class_name = name, super = super, __tostring = super and super.__tostring }
  class.__index = class
  return setmetatable(class, { __index = super, __call = construct })
end

local Object = {}

---Makes a class. Calling the class makes an object and passes the arguments to its `init`.
---@param name string
---@return any
function Object:extend(name)
  if type(self) ~= "table" or not rawget(self, "class_name") or type(name) ~= "string" then
    errors.raise("TypeError", "Expected a class and a name in call to extend", 'write Class:extend("Name")')
  end
  return new_class(name, self)
end

---@param name string
---@return any class one that extends no other
return function(name)
  return new_class(name, Object)
end
