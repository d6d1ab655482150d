---Tensors as text, laid out as PyTorch prints them.
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"

local printing = {}

---@class wick.PrintOptions
---@field precision? integer digits after the point
---@field threshold? number with more elements than this, a tensor shows only its edges
---@field edgeitems? integer how many items each edge shows
---@field linewidth? integer
---@field profile? "default"|"short"|"full" values for the options above
---@field sci_mode? boolean whether to show exponents; left out, the values decide

local PROFILES = {
  default = { precision = 4, threshold = 1000, edgeitems = 3, linewidth = 80 },
  short = { precision = 2, threshold = 1000, edgeitems = 2, linewidth = 80 },
  full = { precision = 4, threshold = math.huge, edgeitems = 3, linewidth = 80 },
}
local PREFIX = "tensor("
local MAX_SHOWN = 1e8
local MAX_PRECISION = 60
-- If this many more digits are a 5 and then zeros, a value lies halfway between two roundings.
local TIE_DIGITS = 30
local TIE_PATTERN = "^(.*[02468])%.?5" .. ("0"):rep(TIE_DIGITS - 1) .. "%f[%D](.*)$"
local BILLION = 1e9

local options = PROFILES.default

local function with_point(value, digits, style)
  return (("%." .. digits .. style):format(value):gsub("[^%de+-]+", "."))
end

---As C's %f or %e in the C locale. That rounds ties to even, where LuaJIT would round them away from zero.
local function decimal(value, digits, style)
  if value ~= value then return "nan" end
  if math.abs(value) == math.huge then return value > 0 and "inf" or "-inf" end
  local even, exponent = with_point(value, digits + TIE_DIGITS, style):match(TIE_PATTERN)
  return even and even .. exponent or with_point(value, digits, style)
end

local function is_ordinary(value)
  return value ~= 0 and math.abs(value) < math.huge
end

---Writes all the values in one notation. Returns the texts and a column's width, which zeros, infinities and NaN may
---exceed.
local function real_texts(values)
  local least, most, whole = math.huge, 0, true
  for _, value in ipairs(values) do
    if is_ordinary(value) then
      least, most = math.min(least, math.abs(value)), math.max(most, math.abs(value))
      whole = whole and value % 1 == 0
    end
  end
  local scientific = options.sci_mode
  if scientific == nil or most == 0 then scientific = most / least > 1000 or most > 1e8 or least < 1e-4 end

  local texts, width = {}, 1
  for i, value in ipairs(values) do
    if whole and not scientific then
      texts[i] = decimal(value, 0, "f"):gsub("%d$", "%0.")
    else
      texts[i] = decimal(value, options.precision, scientific and "e" or "f")
    end
    if is_ordinary(value) then width = math.max(width, #texts[i]) end
  end
  return texts, width
end

local function exact_texts(values)
  local texts, width = {}, 1
  for i, value in ipairs(values) do
    if type(value) == "boolean" then
      texts[i] = value and "True" or "False"
    else
      texts[i] = type(value) == "string" and value or ("%.0f"):format(value)
    end
    width = math.max(width, #texts[i])
  end
  return texts, width
end

---A vector's values. An int64 may not fit a Lua number, so it comes in two parts and leaves as text.
local function values_of(vector)
  if vector.dtype ~= wick.int64 then return vector:tolist() end
  local values, billions = vector:fmod(BILLION):tolist(), vector:div(BILLION, { rounding_mode = "trunc" }):tolist()
  for i, high in ipairs(billions) do
    if high ~= 0 then values[i] = ("%.0f%09.0f"):format(high, math.abs(values[i])) end
  end
  return values
end

local function is_cut(size, edge)
  return edge ~= nil and size > 2 * edge
end

---Appends the values that are shown, in order, and reads no others.
---@param edge? integer the items at each edge, if the tensor is summarised
local function gather(values, x, edge)
  if not edge or x.ndim == 0 or x.ndim == 1 and not is_cut(#x, edge) then
    for _, value in ipairs(values_of(x:reshape(-1))) do
      values[#values + 1] = value
    end
  elseif x.ndim == 1 then
    gather(values, x:narrow(1, 1, edge))
    gather(values, x:narrow(1, -edge, edge))
  else
    local size = #x
    local cut = is_cut(size, edge)
    for i = 1, cut and 2 * edge or size do
      gather(values, x:select(1, cut and i > edge and size - 2 * edge + i or i), edge)
    end
  end
  return values
end

---The text of each element that is shown, padded to a column, and that column's width.
local function cells_of(x, edge)
  if x:is_complex() then
    local cells, real_width = cells_of(wick.real(x), edge)
    local imaginary, imaginary_width = cells_of(wick.imag(x), edge)
    for i, text in ipairs(imaginary) do
      local sign, magnitude = text:match("^ *(%-?)(.*)")
      cells[i] = cells[i] .. (sign == "" and "+" or sign) .. magnitude .. "j"
    end
    return cells, real_width + imaginary_width + 1
  end
  local values = edge == 0 and x.ndim > 0 and {} or gather({}, x, edge)
  local cells, width = (x:is_floating_point() and real_texts or exact_texts)(values)
  for i, text in ipairs(cells) do
    cells[i] = (" "):rep(width - #text) .. text
  end
  return cells, width
end

local function wrapped(items, width, indent)
  local per_line = math.max(1, math.floor(math.min(#items, (options.linewidth - indent) / (width + 2))))
  local lines = {}
  for first = 1, #items, per_line do
    lines[#lines + 1] = table.concat(items, ", ", first, math.min(first + per_line - 1, #items))
  end
  return table.concat(lines, ",\n" .. (" "):rep(indent + 1))
end

local function check_shown_count(shape, edge)
  local count = 1.0
  for _, size in ipairs(shape) do
    count = count * (is_cut(size, edge) and 2 * edge or size)
  end
  if count > MAX_SHOWN then
    errors.raise("ValueError", "Cannot print more than 100,000,000 elements", "print a part of the tensor")
  end
end

local function contents(x)
  local shape, edge = x.shape, x:numel() > options.threshold and options.edgeitems or nil
  check_shown_count(shape, edge)
  local cells, width = cells_of(x:detach(), edge)
  local used = 0

  local function block(dim)
    if dim > #shape then
      used = used + 1
      return cells[used]
    end
    local items, cut, is_row, indent = {}, is_cut(shape[dim], edge), dim == #shape, #PREFIX + dim - 1
    for i = 1, cut and 2 * edge or shape[dim] do
      items[i] = block(dim + 1)
    end
    if cut then table.insert(items, edge + 1, is_row and edge > 0 and " ..." or "...") end
    if is_row then return "[" .. wrapped(items, width, indent) .. "]" end
    return "[" .. table.concat(items, "," .. ("\n"):rep(#shape - dim) .. (" "):rep(indent + 1)) .. "]"
  end
  return block(1)
end

---Whether a reader could tell the dtype from the values.
local function is_implied(dtype)
  local complex = wick.get_default_dtype() == wick.float64 and wick.complex128 or wick.complex64
  return dtype == wick.int64 or dtype == wick.bool or dtype == complex
end

---"log_softmax" becomes "LogSoftmaxBackward0".
local function backward_name(operator)
  return ("_" .. operator):gsub("_+(%w?)", string.upper) .. "Backward0"
end

local function suffixes_of(x, shows_values)
  local suffixes = {}
  if x.device.type ~= "cpu" then suffixes[1] = ("device='%s'"):format(tostring(x.device)) end
  if x.is_meta or shows_values and options.edgeitems == 0 or not shows_values and x.ndim ~= 1 then
    local sizes = exact_texts(x.shape)
    suffixes[#suffixes + 1] = ("size=(%s%s)"):format(table.concat(sizes, ", "), #sizes == 1 and "," or "")
  end
  if x.dtype ~= wick.get_default_dtype() and not (shows_values and is_implied(x.dtype)) then
    suffixes[#suffixes + 1] = "dtype=wick." .. tostring(x.dtype)
  end
  if x.grad_fn then
    suffixes[#suffixes + 1] = ("grad_fn=<%s>"):format(backward_name(x.grad_fn))
  elseif x.requires_grad then
    suffixes[#suffixes + 1] = "requires_grad=True"
  end
  return suffixes
end

---@param x wick.Tensor
---@return string
function printing.format(x)
  local shows_values = not x.is_meta and x:numel() > 0
  local text = PREFIX .. (shows_values and wick.scope(contents, x) or x.is_meta and "..." or "[]")
  local column = #text:reverse():match("^[^\n]*") + #", "
  for _, suffix in ipairs(suffixes_of(x, shows_values)) do
    column = column + #", " + #suffix
    if column > options.linewidth then
      text, column = text .. ",\n" .. (" "):rep(#PREFIX) .. suffix, #PREFIX + #suffix
    else
      text = text .. ", " .. suffix
    end
  end
  return (core.is_parameter(x) and "Parameter containing:\n" or "") .. text .. ")"
end

local SET_OPTIONS = signature.new(
  "set_printoptions",
  "size precision=None, float threshold=None, size edgeitems=None, size linewidth=None, "
    .. "{default|short|full} profile=None, bool sci_mode=None"
)

---Changes how tensors print. The options that are left out stay as they were, but for `sci_mode`.
---@param ... integer|wick.PrintOptions in PyTorch's order, or by name
function printing.set_printoptions(...)
  local given = SET_OPTIONS:bind(...)
  if (given.precision or 0) > MAX_PRECISION then
    SET_OPTIONS:blame("precision", "ValueError", ("Expected at most %d digits"):format(MAX_PRECISION))
  end
  local previous = PROFILES[given.profile] or options
  options = { sci_mode = given.sci_mode }
  for name in pairs(PROFILES.default) do
    options[name] = given[name] or previous[name]
  end
end

return printing
