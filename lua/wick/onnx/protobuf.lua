---Protocol Buffers, read by a schema. Fields that the schema leaves out are passed over.
local wick = require "wick"

local protobuf = {}

---@class wick.ProtoField
---@field [1] string its name
---@field [2] "int"|"float"|"string"|"span"|"packed"|table<integer, wick.ProtoField> a "span" is left unread
---@field repeated? boolean

local VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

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

local function add(message, field, value)
  local name = field[1]
  if field.repeated then
    local list = rawget(message, name) or {}
    list[#list + 1] = value
    value = list
  end
  message[name] = value
end

local function read_message(span, schema, stop, metatables)
  local message = setmetatable({}, metatables[schema])
  while span.at < stop do
    local tag = varint(span)
    if tag < 8 or tag >= 2 ^ 32 then fail(span, "a field has no number") end
    local field, wire = schema[math.floor(tag / 8)], tag % 8
    local first, last = extent(span, wire)
    local sort = field and field[2]
    if last > stop then fail(span, "a field runs past its message") end
    if field and wire ~= DELIMITED and wire ~= WIRES[sort] and sort ~= "packed" then
      fail(span, "a field is of the wrong kind")
    end
    span.at = first
    if type(sort) == "table" then
      add(message, field, read_message(span, sort, last, metatables))
    elseif sort == "string" then
      add(message, field, span:take(last - first))
    elseif sort == "span" or sort == "packed" then
      add(message, field, span:part(first, last - first))
    elseif sort then
      while span.at < last do
        add(message, field, sort == "int" and varint(span) or span:numbers(1, wick.float32)[1])
      end
      if span.at > last then fail(span, "a number runs past its field") end
    end
    span.at = last
  end
  return message
end

local SURVEYED_SORTS, FIRST_MESSAGE, SCHEMA_FIELDS = { int = 1, float = 2 }, 3, 32

---Gives the schema as src/io/survey.h has it, and for each sort of message a metatable that supplies its empty lists.
local function compile(root)
  local schemas, rows, bytes, metatables = { root }, { [root] = 0 }, {}, {}
  for _, schema in ipairs(schemas) do
    local empty_lists = {}
    for number = 0, SCHEMA_FIELDS - 1 do
      local field = schema[number] or {}
      local sort = field[2]
      if type(sort) == "table" and not rows[sort] then
        rows[sort], schemas[#schemas + 1] = #schemas, sort
      end
      bytes[#bytes + 1] = string.char(rows[sort] and FIRST_MESSAGE + rows[sort] or SURVEYED_SORTS[sort] or 0)
      if field.repeated then empty_lists[field[1]] = {} end
    end
    metatables[schema] = { __index = empty_lists }
  end
  return table.concat(bytes), metatables
end

---@param span wick.Span a whole file
---@param schema table<integer, wick.ProtoField> by field number, below 32
---@return table message in which a list that is empty is shared, and must stay so
function protobuf.read(span, schema)
  local surveyed, metatables = compile(schema)
  span:survey("protobuf", surveyed)
  return read_message(span, schema, span.size, metatables)
end

return protobuf
