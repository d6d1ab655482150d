---Operators that make, rearrange and index tensors.
local file = require "wick.onnx.file"
local known = require "wick.onnx.known"
local operator = require "wick.onnx.operator"
local positions = require "wick.onnx.positions"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack
local F, define, dim_of = wick.nn.functional, operator.define, positions.dim

define("Shape", "any", function(node, x)
  local range = positions.ranges(node, { x.ndim }, { node.start or 0 }, { node["end"] or x.ndim })[1]
  return known.new({ range.count }, wick.int64, { unpack(x.shape, range.first + 1, range.first + range.count) })
end)

define("Size", "any", function(_, x)
  return known.new({}, wick.int64, { math.floor(positions.product(x.shape)) })
end)

define("Cast", "tensor", function(node, x)
  return x:to(node.context:options(file.DTYPES[node.to]).dtype)
end, { refuses = operator.needing_dtype("to") })

define("CastLike", "tensor tensor", function(_, x, like)
  return x:to(like.dtype)
end)

define("ConstantOfShape", "numbers", function(node, shape)
  return node.context:tensor(node.value or known.new({}, wick.float32, { 0 })):reshape({}):expand(shape):contiguous()
end)

define("Range", "any numbers numbers", function(node, start, stop, step)
  local first = node.context.numbers(start)[1]
  local count = math.max(math.ceil((stop[1] - first) / step[1]), 0)
  local options = node.context:options(start.dtype)
  if start.dtype.is_floating_point then return wick.arange(count, options) * step[1] + first end
  return wick.arange(first, first + count * step[1], step[1], options)
end)

define("Reshape", "tensor numbers", function(node, x, shape)
  return x:reshape(positions.reshaped(node, x.shape, shape))
end)

define("Flatten", "tensor", function(node, x)
  local shape, dim = x.shape, node.axis == x.ndim and x.ndim + 1 or dim_of(node.axis or 1, math.max(x.ndim, 2))
  return x:reshape(positions.product(shape, 1, dim - 1), positions.product(shape, dim))
end)

define("Squeeze", "tensor numbers?", function(node, x, axes)
  return x:reshape(positions.squeezed(x.shape, axes or node.axes))
end)

define("Unsqueeze", "tensor numbers?", function(node, x, axes)
  return x:reshape(positions.unsqueezed(x.shape, axes or node.axes))
end)

define("Transpose", "tensor", function(node, x)
  local dims = positions.dims(node.perm or {}, x.ndim)
  for i = 1, node.perm and 0 or x.ndim do
    dims[i] = x.ndim + 1 - i
  end
  return x:permute(dims)
end)

define("Expand", "tensor numbers", function(_, x, shape)
  return x:expand(positions.broadcast({ x.shape, shape }))
end)

define("Tile", "tensor numbers", function(_, x, repeats)
  return x:tile(repeats)
end)

define("Concat", "tensor...", function(node, ...)
  return wick.cat({ ... }, dim_of(node.axis, (...).ndim))
end)

define("Split", "tensor numbers?", function(node, x, sizes)
  local dim = dim_of(node.axis or 0, x.ndim)
  return unpack(x:split(sizes or node.split or math.ceil(x:size(dim) / node.output_count), dim))
end, { max_outputs = 4096 })

define("Slice", "tensor numbers? numbers? numbers? numbers?", function(node, x, ...)
  for _, range in ipairs(positions.ranges(node, x.shape, ...)) do
    local dim, step = range.dim, math.abs(range.step)
    local length = range.count > 0 and (range.count - 1) * step + 1 or 0
    x = x:narrow(dim, length == 0 and 1 or range.step > 0 and range.first + 1 or range.first + 2 - length, length)
    x = step > 1 and x:unfold(dim, 1, step):squeeze(-1) or x
    x = range.step < 0 and x:flip({ dim }) or x
  end
  return x
end)

---ONNX's indices as positive positions. One that is out of range stays so.
local function from_zero(indices, size)
  indices = indices:long()
  return wick.where(indices:lt(0), (indices + (size + 1)):clamp_min(0), indices + 1)
end

define("Gather", "tensor any", function(node, x, indices)
  local dim, shape = dim_of(node.axis or 0, x.ndim), x.shape
  local is_table = dim == 1 and x.ndim == 2
  if known.is(indices) and indices.ndim == 0 and wick.is_tensor(x) then
    local index = indices.values[1]
    return x:select(dim, index < 0 and index or index + 1)
  end
  indices = from_zero(node.context:tensor(indices), shape[dim])
  if is_table and x.dtype.is_floating_point then return F.embedding(indices, x) end
  table.remove(shape, dim)
  for i, size in ipairs(indices.shape) do
    table.insert(shape, dim + i - 1, size)
  end
  return x:index_select(dim, indices:reshape(-1)):reshape(shape)
end, {
  role = function(node, input, weight)
    return input == 1 and (node.axis or 0) == 0 and weight.ndim == 2 and "table"
  end,
})

define("GatherElements", "tensor tensor", function(node, x, indices)
  local dim = dim_of(node.axis or 0, x.ndim)
  return x:gather(dim, from_zero(indices, x:size(dim)))
end)

define("ScatterElements", "tensor tensor tensor", function(node, x, indices, updates)
  local dim = dim_of(node.axis or 0, x.ndim)
  return x[node.reduction == "add" and "scatter_add" or "scatter"](x, dim, from_zero(indices, x:size(dim)), updates)
end, { refuses = operator.allowing({ reduction = "none add" }) })

---One tensor of positions for each of the leading dimensions.
local function coordinates(x, indices)
  local each = indices:unbind(-1)
  for dim, index in ipairs(each) do
    each[dim] = from_zero(index, x:size(dim))
  end
  return each
end

define("GatherND", "tensor tensor", function(_, x, indices)
  return x[coordinates(x, indices:unsqueeze(1))]:squeeze(1)
end, { refuses = operator.allowing({ batch_dims = "0" }) })

define("ScatterND", "tensor tensor tensor", function(node, x, indices, updates)
  return x:index_put(coordinates(x, indices), updates, node.reduction == "add")
end, { refuses = operator.allowing({ reduction = "none add" }) })

define("OneHot", "tensor numbers tensor", function(node, indices, depth, values)
  local classes = wick.arange(1, math.floor(depth[1]) + 1, node.context:options(wick.int64))
  local is_hot = from_zero(indices, #classes):unsqueeze(-1):eq(classes)
  return wick.where(is_hot, values:at(2), values:at(1)):movedim(-1, dim_of(node.axis or -1, is_hot.ndim))
end)

define("Trilu", "tensor numbers?", function(node, x, k)
  return (node.upper == 0 and wick.tril or wick.triu)(x, k and k[1] or 0)
end)

define("DepthToSpace", "tensor", function(node, x)
  if node.mode ~= "CRD" then x = x:unflatten(2, { node.blocksize ^ 2, -1 }):transpose(2, 3):flatten(2, 3) end
  return F.pixel_shuffle(x, node.blocksize)
end)

local PAD_MODES = { constant = "constant", reflect = "reflect", edge = "replicate", wrap = "circular" }

define("Pad", "tensor numbers? numbers? numbers?", function(node, x, pads, value, axes)
  pads = pads or node.pads
  local widths, count, mode = {}, math.floor(#pads / 2), PAD_MODES[node.mode or "constant"]
  for i = 1, 2 * x.ndim do
    widths[i] = 0
  end
  for i = 1, count do
    local from_last = x.ndim - dim_of(axes and axes[i] or i - 1, x.ndim)
    widths[2 * from_last + 1], widths[2 * from_last + 2] = pads[i], pads[count + i]
  end
  if mode == "constant" then return F.pad(x, widths, mode, value and value[1] or node.value or 0) end
  -- The other modes pad the last dimensions of a batch, so each dimension in turn is put there.
  for dim = 1, x.ndim do
    local pair = { unpack(widths, 2 * (x.ndim - dim) + 1, 2 * (x.ndim - dim) + 2) }
    if pair[1] ~= 0 or pair[2] ~= 0 then
      local moved = x:movedim(dim, -1)
      local shape, padded = moved.shape, F.pad(moved:reshape(1, -1, x:size(dim)), pair, mode)
      shape[#shape] = padded:size(-1)
      x = padded:reshape(shape):movedim(-1, dim)
    end
  end
  return x
end, { refuses = operator.allowing({ mode = "constant reflect edge wrap" }) })
