---ONNX's rules for axes, shapes and ranges, in which positions count from 0. Tensors and known values share them.
local errors = require "wick.errors"
local signature = require "wick.signature"

local positions = {}

---The dimension, from 1, that an axis names.
---@param axis integer
---@param ndim integer
---@return integer
function positions.dim(axis, ndim)
  if axis < -ndim or axis >= ndim then
    errors.raise("IndexError", ("Axis %.0f is out of range for %d dimensions"):format(axis, ndim))
  end
  return axis % ndim + 1
end

---@param axes integer[]
---@param ndim integer
---@return integer[] dims
---@return table<integer, true> set
function positions.dims(axes, ndim)
  local dims, set = {}, {}
  for i, axis in ipairs(axes) do
    dims[i] = positions.dim(axis, ndim)
    set[dims[i]] = true
  end
  return dims, set
end

---@param sizes number[]
---@param first? integer
---@param last? integer
---@return number
function positions.product(sizes, first, last)
  local product = 1.0
  for i = first or 1, last or #sizes do
    product = product * sizes[i]
  end
  return product
end

---@param shapes integer[][]
---@return integer[]
function positions.broadcast(shapes)
  local result, ndim = {}, 0
  for _, shape in ipairs(shapes) do
    ndim = math.max(ndim, #shape)
  end
  for dim = 1, ndim do
    result[dim] = 1
    for _, shape in ipairs(shapes) do
      local size = shape[dim - ndim + #shape] or 1
      if size ~= 1 and result[dim] ~= 1 and size ~= result[dim] then
        errors.raise("ShapeError", "Cannot broadcast the shapes " .. signature.show(shapes))
      end
      result[dim] = size == 1 and result[dim] or size
    end
  end
  return result
end

---@return integer[] shape with 0 and -1 worked out, where they can be
function positions.reshaped(attributes, shape, wanted)
  local result, inferred = {}, nil
  for i, size in ipairs(wanted) do
    result[i] = size == 0 and attributes.allowzero ~= 1 and shape[i] or size
    inferred = size == -1 and i or inferred
  end
  local size = inferred and positions.product(shape) / -positions.product(result)
  if size and size >= 0 and size % 1 == 0 then result[inferred] = math.floor(size) end
  return result
end

---@return integer[]
function positions.squeezed(shape, axes)
  local result, _, chosen = {}, positions.dims(axes or {}, #shape)
  for dim, size in ipairs(shape) do
    if not chosen[dim] and (axes or size ~= 1) then result[#result + 1] = size end
  end
  return result
end

---@return integer[]
function positions.unsqueezed(shape, axes)
  local result, taken, _, chosen = {}, 0, positions.dims(axes, #shape + #axes)
  for dim = 1, #shape + #axes do
    taken = taken + (chosen[dim] and 0 or 1)
    result[dim] = chosen[dim] and 1 or shape[taken]
  end
  return result
end

local function clamp(position, size, least, most)
  return math.floor(math.min(math.max(position < 0 and position + size or position, least), most))
end

---What Slice takes along each axis. Before opset 10 its inputs are attributes.
---@return {dim: integer, first: integer, count: integer, step: integer}[] ranges with `first` from 0
function positions.ranges(attributes, shape, starts, ends, axes, steps)
  starts, ends, axes = starts or attributes.starts, ends or attributes.ends, axes or attributes.axes
  local ranges = {}
  for i, start in ipairs(starts) do
    local dim, step = positions.dim(axes and axes[i] or i - 1, #shape), steps and steps[i] or 1
    if step == 0 then errors.raise("ValueError", "A slice has a step of 0") end
    local size = shape[dim]
    local most = step > 0 and size or size - 1
    local first, stop = clamp(start, size, 0, most), clamp(ends[i], size, step > 0 and 0 or -1, most)
    local count = math.max(math.ceil((stop - first) / step), 0)
    ranges[i] = { dim = dim, first = first, count = count, step = count > 1 and step or 1 }
  end
  return ranges
end

return positions
