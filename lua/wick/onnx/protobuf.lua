---Protocol Buffers, read by a schema. Fields that the schema leaves out are passed over.
local wick = require "wick"

local protobuf = {}

---@class wick.ProtoField
---@field [1] string its name
---@field [2] "int"|"float"|"string"|"span"|"packed"|table<integer, wick.ProtoField> a "span" is left unread
---@field repeated? boolean

local VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
local MAX_NESTING, MAX_FIELDS = 64, 2000000

---@return any ...
local function fail(span, cause)
  return span:fail(("it is not an ONNX model, or is damaged: %s at byte %d"):format(cause, span.start + span.at))
end

---The two halves of a varint, the upper one signed, since a Lua number may not hold the whole.
---@param span wick.Span
---@return integer low, integer high
function protobuf.halves(span)
  local low, high = 0.0, 0.0
  for shift = 0, 63, 7 do
    local byte = span:byte()
    local bits = byte % 128 * 2 ^ shift
    low, high = low + bits % 2 ^ 32, (high + math.floor(bits / 2 ^ 32)) % 2 ^ 32
    if byte < 128 then return math.floor(low), math.floor(high < 2 ^ 31 and high or high - 2 ^ 32) end
  end
  return fail(span, "a number is too long")
end

local function varint(span)
  local low, high = protobuf.halves(span)
  return math.floor(high * 2 ^ 32 + low)
end

local function skip(span, wire)
  if wire == VARINT then return varint(span) end
  local size = wire == DELIMITED and varint(span) or wire == FIXED32 and 4 or wire == FIXED64 and 8
  if not size then fail(span, "a field is of no known kind") end
  span:check_range(span.at, size)
  span.at = span.at + size
  return size
end

---The bytes of a field's value, or of several numbers in a row.
local function extent(span, wire)
  local first = span.at
  local size = skip(span, wire)
  return wire == DELIMITED and span.at - size or first, span.at
end

local WIRES = { int = VARINT, float = FIXED32 }

local function read_message(span, schema, stop, depth, budget)
  if depth > MAX_NESTING then span:fail(("it nests past the limit of %d messages"):format(MAX_NESTING)) end
  local message = {}
  for _, field in pairs(schema) do
    message[field[1]] = field.repeated and {} or nil
  end
  local function add(field, value)
    budget.fields = budget.fields - 1
    if budget.fields < 0 then span:fail(("it is past the limit of %d fields"):format(MAX_FIELDS)) end
    local list = field.repeated and message[field[1]]
    if list then list[#list + 1] = value end
    message[field[1]] = list or value
  end
  while span.at < stop do
    local tag = varint(span)
    if tag < 8 then fail(span, "a field has no number") end
    local field, wire = schema[math.floor(tag / 8)], tag % 8
    local first, last = extent(span, wire)
    local sort = field and field[2]
    if last > stop then fail(span, "a field runs past its message") end
    if field and wire ~= DELIMITED and wire ~= WIRES[sort] and sort ~= "packed" then
      fail(span, "a field is of the wrong kind")
    end
    span.at = first
    if type(sort) == "table" then
      add(field, read_message(span, sort, last, depth + 1, budget))
    elseif sort == "string" then
      add(field, span:take(last - first))
    elseif sort == "span" or sort == "packed" then
      add(field, span:part(first, last - first))
    elseif sort then
      while span.at < last do
        add(field, sort == "int" and varint(span) or span:numbers(1, wick.float32)[1])
      end
    end
    span.at = last
  end
  return message
end

---@param span wick.Span
---@param schema table<integer, wick.ProtoField> by field number
---@return table
function protobuf.read(span, schema)
  return read_message(span, schema, span.size, 1, { fields = MAX_FIELDS })
end

return protobuf
