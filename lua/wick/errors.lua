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

---How an error names an argument.
---@param position integer
---@param name string
---@param call string
---@return string
function errors.place(position, name, call)
  return (" for argument #%d '%s' in call to %s"):format(position, name, call)
end

local function restate(place, ok, ...)
  if ok then return ... end
  local err = ...
  error(type(err) == "string" and err:gsub(" for argument #%d+ '[%w_]+' in call to [%w_]+", place, 1) or err, 0)
end

---Calls an operator on one of the user's arguments. An error names that argument, and the call that the user made.
---@param place string from `errors.place`
---@param operator function
---@param value any
---@return any ...
function errors.on_behalf(place, operator, value)
  return restate(place, pcall(operator, value))
end

---Ends a protected call: `finally(undo, previous, pcall(fn))` calls `undo(previous)`, then gives fn's results or error.
---@param undo function
---@param previous any
---@param ok boolean
---@return any ...
function errors.finally(undo, previous, ok, ...)
  undo(previous)
  if not ok then error((...), 0) end
  return ...
end

errors.DOT_HINT = "call a function with a dot, as wick.f(...) or nn.Linear(...); the colon is for methods"

---Whether it is a table such as `wick` or `nn`, which a colon in place of a dot passes as the first argument.
---@param value any
---@return boolean
function errors.is_namespace(value)
  local metatable = type(value) == "table" and getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, "is_namespace") == true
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

---Whether a name that many edits from `word` is likely to be what was meant.
---@param word string
---@param distance number
---@return boolean
function errors.is_near(word, distance)
  return distance <= 1 + #word / 3
end

---The keys that a user may write, in order.
---@param known table<any, any>
---@return string[]
function errors.public_names(known)
  local names = {}
  for key in pairs(known) do
    names[#names + 1] = tostring(key):match("^%a.*")
  end
  table.sort(names)
  return names
end

---Keywords of Torch7's and PyTorch's that are too unlike wick's to be found by their spelling.
local RENAMED = { learningRate = "lr", learning_rate = "lr", map_location = "device" }

local function keyword_hint(key, allowed)
  if key == "weights_only" then return "leave it out: wick never runs the code in a pickle" end
  local nearest, distance = errors.nearest(RENAMED[key] or key, allowed)
  if not nearest then return nil end
  if errors.is_near(tostring(key), distance) then return ("did you mean '%s'?"):format(nearest) end
  return ("the keywords are '%s'"):format(table.concat(errors.public_names(allowed), "', '"))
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
      local message = ("Unknown keyword '%s' in call to %s"):format(tostring(key), call)
      errors.raise("TypeError", message, keyword_hint(key, allowed))
    end
  end
end

---@param value any
---@return boolean
function errors.is_callable(value)
  local metatable = getmetatable(value)
  if type(metatable) ~= "table" then return type(value) == "function" end
  -- A tensor's __call only explains the mistake.
  return metatable.__call ~= nil and not core.is_tensor(value)
end

---Checks that an argument can be called.
---@param fn any
---@param position integer
---@param call string
function errors.check_callable(fn, position, call)
  if not errors.is_callable(fn) then
    errors.raise(
      "TypeError",
      ("Expected a function but got %s for argument #%d 'fn' in call to %s"):format(
        core.is_tensor(fn) and "a tensor" or type(fn),
        position,
        call
      ),
      errors.is_namespace(fn) and errors.DOT_HINT
        or ("pass the work as a function: wick.%s(%sfunction() ... end)"):format(call, position > 1 and "..., " or "")
    )
  end
end

return errors
