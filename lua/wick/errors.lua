---Raising and recognising errors in wick's format.
local core = require "wick.core"

core.mark_source_folder()

local errors = {}

---@alias wick.ErrorKind
---| "TypeError"
---| "ValueError"
---| "IndexError"
---| "ShapeError"
---| "DeviceError"
---| "NotImplementedError"
---| "OutOfMemoryError"
---| "IOError"
---| "RuntimeError"

---Raises an error that points at the nearest line of the user's.
---@type fun(kind: wick.ErrorKind, message: string, hint?: string)
errors.raise = core.raise

local KINDS = core.error_kinds()

---The kind of one of wick's errors, or nil for any other value.
---@param err any
---@return wick.ErrorKind?
function errors.kind(err)
  if type(err) ~= "string" then return nil end
  for word in err:gmatch("%f[%a](%a+): ") do
    if KINDS[word] then return word end
  end
end

---The string key that is most like `word`, and how many edits away it is.
---@param word any
---@param candidates table<any, any>
---@return string? nearest
---@return number distance
function errors.nearest(word, candidates)
  local nearest, least = nil, math.huge
  word = tostring(word):lower()
  for key in pairs(candidates) do
    if type(key) == "string" then
      local distance = core.edit_distance(word, key:lower())
      if distance < least or (distance == least and key < nearest) then
        nearest, least = key, distance
      end
    end
  end
  return nearest, least
end

---Checks that `options` is nil, or a table whose keys are all in `allowed`.
---@param options any
---@param allowed table<string, any>
---@param call string the name that the user called
function errors.check_options(options, allowed, call)
  if options ~= nil and type(options) ~= "table" then
    errors.raise("TypeError", ("Expected a table of options but got a %s in call to %s"):format(type(options), call))
  end
  for key in pairs(options or allowed) do
    if allowed[key] == nil then
      local nearest = errors.nearest(key, allowed)
      errors.raise(
        "TypeError",
        ("Unknown keyword '%s' in call to %s"):format(tostring(key), call),
        nearest and ("did you mean '%s'?"):format(nearest)
      )
    end
  end
end

---@param value any
---@return boolean
function errors.is_callable(value)
  local metatable = getmetatable(value)
  return type(value) == "function" or type(metatable) == "table" and metatable.__call ~= nil
end

---Checks that an argument can be called.
---@param fn any
---@param position integer
---@param call string
function errors.check_callable(fn, position, call)
  if not errors.is_callable(fn) then
    errors.raise(
      "TypeError",
      ("Expected a function but got %s for argument #%d 'fn' in call to %s"):format(type(fn), position, call),
      ("pass the work as a function: wick.%s(%sfunction() ... end)"):format(call, position > 1 and "..., " or "")
    )
  end
end

return errors
