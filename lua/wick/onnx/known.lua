---Small values that depend only on constants and shapes. They are computed in Lua, so a trace sees their results as
---plain numbers and never has to read a tensor.
local errors = require "wick.errors"
local file = require "wick.onnx.file"
local positions = require "wick.onnx.positions"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack, floor = varargs.unpack, math.floor

---@class wick.onnx.Known
---@field shape integer[]
---@field ndim integer
---@field dtype wick.Dtype
---@field values number[] in row-major order, with 0 and 1 for booleans
---@field exact? wick.Tensor a constant as it was stored, since a Lua number may not hold an int64
local Known = {}

local known = { MAX_VALUES = 64 }

---@return wick.onnx.Known
function known.new(shape, dtype, values)
  return setmetatable({ shape = shape, ndim = #shape, dtype = dtype, values = values }, Known)
end

---@return boolean
function known.is(value)
  return getmetatable(value) == Known
end

---@param tensor wick.Tensor
---@return number[]
function known.numbers_in(tensor)
  local values = tensor:detach():reshape(-1):double():tolist()
  for i = 1, tensor:is_floating_point() and 0 or #values do
    values[i] = floor(values[i])
  end
  return values
end

---Calls `value_at(index)` for each element, with positions from 0. Gives nil if there are too many, or it gives nil.
local function generate(shape, dtype, value_at)
  local count, index, values = 1.0, {}, {}
  for i, size in ipairs(shape) do
    count, index[i] = size >= 0 and count * size or math.huge, 0
  end
  if count ~= count or count > known.MAX_VALUES then return nil end
  for n = 1, count do
    values[n] = value_at(index)
    if not values[n] then return nil end
    for i = #shape, 1, -1 do
      index[i] = (index[i] + 1) % shape[i]
      if index[i] > 0 then break end
    end
  end
  return known.new(shape, dtype, values)
end

---The element at an index that it broadcasts to.
local function at(x, index)
  local flat, extra = 0, #index - x.ndim
  for i, size in ipairs(x.shape) do
    flat = flat * size + (size == 1 and 0 or index[i + extra])
  end
  return x.values[flat + 1]
end

local function with(list, position, value)
  local copy = { unpack(list) }
  copy[position] = value
  return copy
end

local function truncate(value)
  return value < 0 and math.ceil(value) or floor(value)
end

---Rounds to 24 bits by Veltkamp's split. The floor of a scaled size can depend on it.
---@param value number
---@return number
function known.as_float32(value)
  local scaled = value * (2 ^ 29 + 1)
  return scaled - (scaled - value)
end

local RANGES = { [wick.int64] = 2 ^ 53, [wick.int32] = 2 ^ 31 }

---What a dtype makes of a number, or nil where only a tensor would say.
local function stored_as(dtype, value)
  if type(value) == "boolean" then return value and 1 or 0 end
  if dtype == wick.bool then return value ~= 0 and 1 or 0 end
  if dtype == wick.float64 or value == 0 then return value end
  if RANGES[dtype] then return math.abs(value) < RANGES[dtype] and truncate(value) or nil end
  if dtype ~= wick.float32 or not (math.abs(value) > 1e-30 and math.abs(value) < 1e30) then return nil end
  return known.as_float32(value)
end

---Each takes the attributes and the inputs, and gives nil to leave the work to tensors.
---@type table<string, fun(attributes: table, ...: wick.onnx.Known): wick.onnx.Known?>
local folds = {}
known.folds = folds

local function map(dtype, fn, ...)
  local inputs, shapes = { ... }, {}
  for i, x in ipairs(inputs) do
    shapes[i] = x.shape
  end
  return generate(positions.broadcast(shapes), dtype, function(index)
    local values = {}
    for i, x in ipairs(inputs) do
      values[i] = at(x, index) + 0.0
    end
    return stored_as(dtype, fn(unpack(values)))
  end)
end

-- stylua: ignore start
local ARITHMETIC = {
  Abs = math.abs, Ceil = math.ceil, Floor = floor, Max = math.max, Min = math.min, Sqrt = math.sqrt,
  Add = function(x, y) return x + y end,
  Sub = function(x, y) return x - y end,
  Mul = function(x, y) return x * y end,
  Div = function(x, y) return x / y end,
  Pow = function(x, y) return x ^ y end,
  Neg = function(x) return -x end,
  Reciprocal = function(x) return 1 / x end,
}
local TESTS = {
  Equal = function(x, y) return x == y end,
  Less = function(x, y) return x < y end,
  LessOrEqual = function(x, y) return x <= y end,
  Greater = function(x, y) return x > y end,
  GreaterOrEqual = function(x, y) return x >= y end,
  And = function(x, y) return x * y > 0 end,
  Or = function(x, y) return x + y > 0 end,
  Not = function(x) return x == 0 end,
}
-- stylua: ignore end

for _, family in ipairs({ ARITHMETIC, TESTS }) do
  for name, fn in pairs(family) do
    folds[name] = function(_, x, ...)
      return map(family == TESTS and wick.bool or x.dtype, fn, x, ...)
    end
  end
end

function folds.Mod(a, x, y)
  return map(x.dtype, function(left, right)
    return a.fmod == 1 and math.fmod(left, right) or left % right
  end, x, y)
end

function folds.Where(_, condition, x, y)
  return map(x.dtype, function(is_first, first, second)
    return is_first ~= 0 and first or second
  end, condition, x, y)
end

function folds.Cast(a, x)
  local dtype = file.DTYPES[a.to]
  return dtype == x.dtype and x or map(dtype, tonumber, x)
end

function folds.CastLike(_, x, like)
  return map(like.dtype, tonumber, x)
end

local function reshaped(x, shape)
  return positions.product(shape) == #x.values and known.new(shape, x.dtype, x.values) or nil
end

function folds.Reshape(a, x, shape)
  return reshaped(x, positions.reshaped(a, x.shape, shape.values))
end

function folds.Squeeze(a, x, axes)
  return reshaped(x, positions.squeezed(x.shape, axes and axes.values or a.axes))
end

function folds.Unsqueeze(a, x, axes)
  return reshaped(x, positions.unsqueezed(x.shape, axes and axes.values or a.axes))
end

function folds.Expand(_, x, shape)
  return generate(positions.broadcast({ x.shape, shape.values }), x.dtype, function(index)
    return at(x, index)
  end)
end

function folds.ConstantOfShape(a, shape)
  return a.value and folds.Expand(a, known.new({}, a.value.dtype, a.value.values), shape)
end

function folds.ReduceProd(a, x)
  if x.ndim ~= 1 or a.noop_with_empty_axes == 1 then return nil end
  local product = stored_as(x.dtype, positions.product(x.values))
  return product and known.new(a.keepdims == 0 and {} or { 1 }, x.dtype, { product })
end

function folds.Transpose(a, x)
  if x.ndim ~= 2 or a.perm and a.perm[1] ~= 1 then return nil end
  return generate({ x.shape[2], x.shape[1] }, x.dtype, function(index)
    return at(x, { index[2], index[1] })
  end)
end

function folds.Gather(_, x, indices)
  return x.ndim == 1
      and generate(indices.shape, x.dtype, function(index)
        local position = at(indices, index)
        return x.values[position < 0 and position + #x.values + 1 or position + 1]
      end)
    or nil
end

function folds.Concat(_, ...)
  local values = {}
  for _, x in ipairs({ ... }) do
    if x.ndim ~= 1 or #values > known.MAX_VALUES then return nil end
    for _, value in ipairs(x.values) do
      values[#values + 1] = value
    end
  end
  return known.new({ #values }, (...).dtype, values)
end

function folds.Slice(a, x, starts, ends, axes, steps)
  local function values(input)
    return input and input.values
  end
  for _, range in ipairs(positions.ranges(a, x.shape, values(starts), values(ends), values(axes), values(steps))) do
    local whole, dim = x, range.dim
    x = generate(with(whole.shape, dim, range.count), whole.dtype, function(index)
      return at(whole, with(index, dim, range.first + index[dim] * range.step))
    end) or errors.raise("ValueError", "A slice is larger than its input")
  end
  return x
end

return known
