---GGUF, the format of ggml and llama.cpp: typed metadata, a list of tensors, then their aligned data.
local QUANTIZED = require "wick.formats.gguf_blocks"
local Span = require "wick.formats.span"
local wick = require "wick"

local DEFAULT_ALIGNMENT = 32
local STRING, ARRAY, BOOLEAN = 8, 9, 7
-- stylua: ignore
local INTEGERS = {
  [0] = { 1 }, [1] = { 1, true }, [2] = { 2 }, [3] = { 2, true }, [4] = { 4 }, [5] = { 4, true },
  [10] = { 8 }, [11] = { 8, true },
}
local FLOATS = { [6] = wick.float32, [12] = wick.float64 }

-- stylua: ignore
local DTYPES = {
  [0] = wick.float32, [1] = wick.float16, [24] = wick.int8, [25] = wick.int16, [26] = wick.int32, [27] = wick.int64,
  [28] = wick.float64, [30] = wick.bfloat16,
}
local UNREAD_TYPES = { [10] = "Q2_K", [11] = "Q3_K", [20] = "IQ4_NL", [23] = "IQ4_XS", [39] = "MXFP4" }

---The survey leaves a count that the file has no room for to be explained here, before any of its items are read.
local function read_count(span)
  local count = span:integer(8)
  span:check_range(span.at, count)
  return count
end

local function read_string(span)
  return span:take(span:integer(8))
end

local function read_value(span, kind)
  if INTEGERS[kind] then return span:exact_integer(INTEGERS[kind][1], INTEGERS[kind][2]) end
  if FLOATS[kind] then return span:numbers(1, FLOATS[kind])[1] end
  if kind == BOOLEAN then return span:byte() ~= 0 end
  if kind == STRING then return read_string(span) end
  if kind ~= ARRAY then span:fail(("its metadata has a value of the unknown type %d"):format(kind)) end
  local item_kind, count, items = span:integer(4), read_count(span), {}
  if FLOATS[item_kind] then return span:numbers(count, FLOATS[item_kind]) end
  for i = 1, count do
    items[i] = read_value(span, item_kind)
  end
  return items
end

local function read_entry(span)
  local name, shape = read_string(span), {}
  for _ = 1, span:integer(4) do
    table.insert(shape, 1, span:integer(8))
    span:count_of(shape)
  end
  return { name = name, shape = shape, type = span:integer(4), offset = span:integer(8) }
end

---@return wick.Tensor values, integer bytes
local function read_values(data, entry, request)
  local count, dtype, format = data:count_of(entry.shape), DTYPES[entry.type], QUANTIZED[entry.type]
  if dtype then return request:read(data, entry.offset, count, { dtype = dtype }), count * dtype.itemsize end
  if not format then
    local kind = UNREAD_TYPES[entry.type] or ("of type %d"):format(entry.type)
    local hint = "use a file of floats, Q8_0, Q6_K, or any Q5 or Q4, or leave this tensor out with `names`"
    data:fail(("tensor %s is %s"):format(Span.quote(entry.name), kind), hint)
  end
  if (entry.shape[#entry.shape] or 1) % format.values ~= 0 then
    data:fail(("the rows of tensor %s are not whole blocks"):format(Span.quote(entry.name)))
  end
  local function bytes_for(values)
    return math.floor(values / format.values) * format.bytes
  end
  local function unpack_blocks(before, length)
    return format.unpack(data:tensor(entry.offset + bytes_for(before), bytes_for(length), { dtype = wick.uint8 }))
  end
  data:check_range(entry.offset, bytes_for(count))
  return request:assemble(count, wick.float32, unpack_blocks), bytes_for(count)
end

local function read_tensor(data, entry, request)
  local values, size = read_values(data, entry, request)
  return values:view(entry.shape):detach(), size
end

---@type wick.FormatReader
return function(span, request)
  span:take(4)
  local version = span:integer(4)
  if version ~= 2 and version ~= 3 then
    span:fail(("its GGUF version is %.0f"):format(version), "wick reads versions 2 and 3, in little-endian order")
  end
  span:survey("gguf")
  local tensor_count, key_count, metadata, entries = read_count(span), read_count(span), {}, {}
  for _ = 1, key_count do
    local key = read_string(span)
    metadata[key] = read_value(span, span:integer(4))
  end
  for i = 1, tensor_count do
    entries[i] = read_entry(span)
  end
  local alignment = metadata["general.alignment"] or DEFAULT_ALIGNMENT
  if type(alignment) ~= "number" or alignment < 1 or alignment > 2 ^ 32 or alignment % 1 ~= 0 then
    span:fail("its alignment is not a count")
  end
  local start = math.min(span.at + -span.at % math.floor(alignment), span.size)
  local data, tensors, used = span:part(start, span.size - start), {}, 0
  for _, entry in ipairs(entries) do
    if tensors[entry.name] then span:fail("two tensors are named " .. Span.quote(entry.name)) end
    if request:wants(entry.name) then
      local tensor, size = wick.scope(read_tensor, data, entry, request)
      tensors[entry.name], used = tensor, used + size
      if used > data.size then span:fail("its tensors overlap") end
    end
  end
  return tensors, metadata
end
