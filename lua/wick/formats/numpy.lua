---NumPy's .npy arrays, and the .npz archives that hold them.
local Span = require "wick.formats.span"
local wick = require "wick"

local numpy = {}

-- stylua: ignore
local DTYPES = {
  b1 = wick.bool, u1 = wick.uint8, i1 = wick.int8, i2 = wick.int16, i4 = wick.int32, i8 = wick.int64,
  u2 = wick.int16, u4 = wick.int32, f2 = wick.float16, f4 = wick.float32, f8 = wick.float64,
  c8 = wick.complex64, c16 = wick.complex128,
}
numpy.DTYPES = DTYPES

---Unsigned integers are read as signed ones, then widened.
local WIDENED = { u2 = { wick.int32, 0xFFFF }, u4 = { wick.int64, 0xFFFFFFFF } }
local MAX_HEADER_BYTES = 10000

---@return string header, integer data_offset
local function read_header(span, label)
  local start = Span.of_string(span:text(0, 12))
  if start:take(6) ~= "\147NUMPY" then span:fail(label .. " is not a NumPy array") end
  local version = start:integer(2)
  if version < 1 or version > 3 then span:fail(label .. " is in an unknown version of NumPy's format") end
  local size = start:integer(version == 1 and 2 or 4)
  if size > MAX_HEADER_BYTES then
    span:fail(("%s has a header past the limit of %d bytes"):format(label, MAX_HEADER_BYTES))
  end
  return (span:text(start.at, size):gsub("%s", ""):gsub('"', "'")), start.at + size
end

local function read_array(span, request, label)
  local header, offset = read_header(span, label)
  local order, code = header:match("'descr':'([<>|=]?)([^']*)'")
  local fortran, sizes = header:match("'fortran_order':(%a+)"), header:match("'shape':%(([%d,L]*)%)")
  if not sizes or fortran ~= "True" and fortran ~= "False" then span:fail(label .. " has a malformed header") end
  if not DTYPES[code] then
    local held = code == "O" and "Python objects" or code and "the dtype " .. Span.quote(code) or "records"
    span:fail(("%s holds %s, which no tensor can"):format(label, held), "save it as numbers, with astype")
  end
  local shape, reversed = {}, {}
  for size in sizes:gmatch("%d+") do
    table.insert(shape, fortran == "True" and 1 or #shape + 1, tonumber(size))
    table.insert(reversed, 1, #shape)
  end
  local encoding = { dtype = DTYPES[code], big_endian = order == ">" }
  local array = request:read(span, offset, span:count_of(shape), encoding):view(shape)
  if WIDENED[code] then array = array:to(WIDENED[code][1]):bitwise_and_(WIDENED[code][2]) end
  return (fortran == "True" and array:permute(reversed):contiguous() or array):detach()
end

---@type wick.FormatReader
function numpy.read_array(span, request)
  return read_array(span, request, "it"), {}
end

---@param files table<string, wick.Span>
---@param request wick.LoadRequest
function numpy.read_archive(files, request)
  local arrays = {}
  for file, span in pairs(files) do
    local name = file:match("^(.*)%.npy$")
    if name and request:wants(name) then arrays[name] = wick.scope(read_array, span, request, Span.quote(name)) end
  end
  return arrays, {}
end

return numpy
