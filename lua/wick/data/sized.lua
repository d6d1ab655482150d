---The classes of datasets and loaders. Their objects are userdata: of a table, Lua 5.1 would find `#dataset` to be 0,
---and `ipairs(loader)` would skip the epoch in silence.
local Class = require "wick.class"
local core = require "wick.core"
local errors = require "wick.errors"
local wick = require "wick"

local sized = {}

local function length_of(object)
  return object:len()
end

local function to_text(object)
  return object.class_name
end

---@param name string
---@param hint string how to reach the items
---@return any class whose `#` calls its method `len`
function sized.class(name, hint)
  local function refuse()
    errors.raise("TypeError", ("A %s is not an array or an iterator"):format(name), hint)
  end
  local class = Class(name)
  function class._construct(of, ...)
    local fields = setmetatable({}, {
      __index = function(_, key)
        if type(key) == "number" then refuse() end
        return of[key]
      end,
    })
    local object = core.new_userdata({
      __index = fields,
      __newindex = fields,
      __len = length_of,
      __call = refuse,
      __tostring = to_text,
      class = of,
    })
    object:init(...)
    -- A scope cannot look into a userdata for the tensors that it should spare.
    wick.keep(fields)
    return object
  end
  return class
end

---Whether a value is an object of such a class.
---@param value any
---@return boolean
function sized.is_one(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, "__len") == length_of
end

return sized
