---State dicts hold only tensors under flat names, which is what `wick.save` stores. Here plain values become such
---tensors, exactly, and come back.
local errors = require "wick.errors"
local wick = require "wick"

local flat = {}

local function is_numbers(value)
  for key, item in pairs(value) do
    if type(key) ~= "number" or type(item) ~= "number" then return false end
  end
  return not getmetatable(value) and value[1] ~= nil
end

local DTYPES = { number = "float64", table = "float64", boolean = "bool", string = "uint8" }

---Whether a value is a number, a boolean, a string or a list of numbers.
---@param value any
---@return boolean
function flat.holds(value)
  return DTYPES[type(value)] ~= nil and (type(value) ~= "table" or is_numbers(value))
end

local function bytes_of(text)
  local bytes = {}
  for i = 1, #text do
    bytes[i] = text:byte(i)
  end
  return bytes
end

local function encode(value)
  return wick.tensor(
    type(value) == "string" and bytes_of(value) or value,
    { dtype = DTYPES[type(value)], device = "cpu" }
  )
end

---Whole numbers come back as Lua 5.3's integers, so that a count still prints as one.
local function tidy(number)
  return number % 1 == 0 and math.abs(number) < 2 ^ 53 and math.floor(number) or number
end

---@param tensor wick.Tensor
---@return any
function flat.decode(tensor)
  local value = tensor:tolist()
  if type(value) ~= "table" then return type(value) == "number" and tidy(value) or value end
  if tensor.dtype ~= wick.uint8 or tensor.ndim ~= 1 then return value end
  for i, byte in ipairs(value) do
    value[i] = string.char(byte)
  end
  return table.concat(value)
end

---Adds the fields that it can hold.
---@param dict table<string, wick.Tensor>
---@param prefix string
---@param fields table
function flat.write(dict, prefix, fields)
  for name, value in pairs(fields) do
    if type(name) == "string" and flat.holds(value) then dict[prefix .. name] = encode(value) end
  end
end

---@param dict any
function flat.check(dict)
  local fits = type(dict) == "table" and not getmetatable(dict)
  for name, value in pairs(fits and dict or {}) do
    fits = fits and type(name) == "string" and wick.is_tensor(value)
  end
  if not fits then
    local message = "Expected a table of names and tensors for argument #2 'state_dict' in call to load_state_dict"
    errors.raise("TypeError", message, "pass what state_dict() or wick.load gave")
  end
end

---@param problem string
---@param owner string the class that is loading
function flat.refuse(problem, owner)
  local hint = ("load what was saved from a %s that was built in the same way"):format(owner)
  errors.raise("ValueError", ("The state dict %s in call to load_state_dict"):format(problem), hint)
end

return flat
