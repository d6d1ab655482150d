---A stretch of a file or a string, which nothing trusts: every read is checked against its end.
local core = require "wick.core"
local errors = require "wick.errors"
local wick = require "wick"

local byte, floor = string.byte, math.floor

---@class wick.Span
---@field origin {handle: userdata|string, path: string?}
---@field start integer in the origin
---@field size integer
---@field at integer how many bytes have been taken
---@field window string the bytes from `window_at`, kept so that small reads share one call
---@field window_at integer
---@field packed_size? integer if it is deflated
---@field checksum? integer
local Span = {}
Span.__index = Span

Span.FETCH_AGAIN = "it was cut off or damaged, as an interrupted download or copy is; fetch it again"
local WINDOW_BYTES, MAX_DESCRIPTION_BYTES, MAX_DIMS = 4096, 100000000, 16

local function new(origin, start, size)
  return setmetatable({ origin = origin, start = start, size = size, at = 0, window = "", window_at = 0 }, Span)
end

---@param bytes string
---@return wick.Span
function Span.of_string(bytes)
  return new({ handle = bytes }, 0, #bytes)
end

local function close(handle, ok, ...)
  handle:close()
  if not ok then error((...), 0) end
  return ...
end

---Calls `fn(span, ...)` with the whole of a file, which is closed afterwards.
---@param path string
---@param fn function
function Span.with_file(path, fn, ...)
  local handle, size = core.open_file(path)
  return close(handle, pcall(fn, new({ handle = handle, path = path }, 0, size), ...))
end

---A file's own text, made fit for a message.
---@param text string
---@return string
function Span.quote(text)
  return "'" .. text:sub(1, 200):gsub("%c", "?") .. "'"
end

---@param cause string
---@param hint? string
---@return any
function Span:fail(cause, hint)
  local path = self.origin.path
  errors.raise("IOError", ("Cannot read %s: %s"):format(path and "'" .. path .. "'" or "the string", cause), hint)
end

function Span:check_range(offset, size)
  if offset >= 0 and size >= 0 and offset + 0.0 + size <= self.size then return end
  self:fail(
    ("it needs %.0f bytes at %.0f, past the end of its data"):format(size, 0.0 + self.start + offset),
    Span.FETCH_AGAIN
  )
end

---The number of elements in a shape, once it is known to be one that a tensor can have.
---@param shape any[]
---@return integer
function Span:count_of(shape)
  if #shape > MAX_DIMS then self:fail(("a tensor has %d dimensions, past the limit of %d"):format(#shape, MAX_DIMS)) end
  local count, bound = 1.0, 1.0
  for _, size in ipairs(shape) do
    if type(size) ~= "number" or size < 0 or size % 1 ~= 0 then self:fail("a tensor has a size that is not a count") end
    count, bound = count * size, bound * math.max(size, 1)
  end
  if bound > 2 ^ 48 then self:fail("a tensor is past the limit of 2^48 elements") end
  return floor(count)
end

---@return wick.Span
function Span:part(offset, size)
  self:check_range(offset, size)
  return new(self.origin, self.start + offset, size)
end

---@class wick.Encoding
---@field dtype wick.Dtype
---@field big_endian? boolean

---@param offset integer
---@param count integer
---@param encoding wick.Encoding
---@return wick.Tensor values in one dimension, on the cpu
function Span:tensor(offset, count, encoding)
  local dtype = encoding.dtype
  local width = dtype.itemsize
  self:check_range(offset, count * 1.0 * width)
  if count == 0 then return wick.empty({ 0 }, { dtype = dtype, device = "cpu" }) end
  if dtype == wick.bool then return self:tensor(offset, count, { dtype = wick.uint8 }):to(dtype) end
  if encoding.big_endian and width > 1 then
    local bytes = self:tensor(offset, count * width, { dtype = wick.uint8 })
    return bytes:view(-1, dtype.is_complex and width / 2 or width):flip({ 2 }):view(-1):view(dtype)
  end
  return core.read_span(
    self.origin.handle,
    self.start,
    self.size,
    offset,
    dtype,
    count,
    self.packed_size,
    self.checksum
  )
end

---Refuses a file whose names and metadata need this many bytes, if that is too many.
---@param size number
function Span:check_description(size)
  if size <= MAX_DESCRIPTION_BYTES then return end
  self:fail(("its names and metadata are past the limit of %d bytes"):format(MAX_DESCRIPTION_BYTES))
end

---Refuses what comes next if it is past a limit of its format. See src/io/survey.h. The span must not be deflated.
---@param format "pickle"|"gguf"|"protobuf"
---@param schema? string
function Span:survey(format, schema)
  core.survey(self.origin.handle, self.start + self.at, format, schema)
end

---@return string
function Span:text(offset, size)
  self:check_range(offset, size)
  self:check_description(size)
  local bytes = self:tensor(offset, size, { dtype = wick.uint8 })
  local text = bytes:tobytes()
  bytes:free()
  return text
end

---Moves past `size` bytes, and gives a string that holds them and the position of the first.
local function advance(self, size)
  local at = self.at
  if at < self.window_at or size < 0 or size > self.window_at + #self.window - at then
    self:check_range(at, size)
    -- Deflated data can only be read from its start, so all of it is kept.
    local ahead = self.packed_size and self.size or WINDOW_BYTES
    self.window, self.window_at = self:text(at, math.max(size, math.min(ahead, self.size - at))), at
  end
  self.at = at + size
  return self.window, at - self.window_at + 1
end

---@return string
function Span:take(size)
  local window, first = advance(self, size)
  return window:sub(first, first + size - 1)
end

---@return integer
function Span:byte()
  return (byte(advance(self, 1)))
end

---A little-endian integer, which past 2^53 is rounded.
---@param size integer
---@param signed? boolean
---@return integer
function Span:integer(size, signed)
  local window, first = advance(self, size)
  local value = signed and size > 0 and byte(window, first + size - 1) > 127 and -1.0 or 0.0
  for i = first + size - 1, first, -1 do
    value = value * 256 + byte(window, i)
  end
  return floor(value)
end

---The decimal digits of a little-endian integer of any size.
local function digits_of(bytes, is_negative)
  local BASE, groups = 1e9, { 0 }
  for i = #bytes, 1, -1 do
    -- The magnitude of a negative number is its complement, plus one.
    local carry = is_negative and (i == 1 and 256 or 255) - byte(bytes, i) or byte(bytes, i)
    for j, group in ipairs(groups) do
      groups[j], carry = (group * 256 + carry) % BASE, floor((group * 256 + carry) / BASE)
    end
    groups[#groups + 1] = carry > 0 and carry or nil
  end
  local digits = ""
  for j, group in ipairs(groups) do
    digits = (j == #groups and "%.0f" or "%09.0f"):format(group) .. digits
  end
  return (is_negative and "-" or "") .. digits
end

---As `integer`, but one that would be rounded, such as a seed, comes as its digits.
---@param size integer
---@param signed? boolean
---@return integer|string
function Span:exact_integer(size, signed)
  local value = self:integer(size, signed)
  if -2 ^ 53 < value and value < 2 ^ 53 then return value end
  self.at = self.at - size
  return digits_of(self:take(size), value < 0)
end

---@param count integer
---@param dtype wick.Dtype
---@return number[] values little-endian
function Span:numbers(count, dtype)
  if count == 0 then return {} end
  local values = wick.frombuffer(self:take(floor(count * 1.0 * dtype.itemsize)), { dtype = dtype })
  local numbers = values:tolist()
  values:free()
  return numbers
end

return Span
