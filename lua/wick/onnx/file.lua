---The parts of an ONNX file that wick uses, and the values of its tensors.
local Span = require "wick.formats.span"
local hub = require "wick.hub"
local protobuf = require "wick.onnx.protobuf"
local wick = require "wick"

local file = {}

local function list(name, sort)
  return { name, sort, repeated = true }
end

local ENTRY = { { "key", "string" }, { "value", "string" } }
-- stylua: ignore start
local TENSOR = {
  [1] = list("shape", "int"), [2] = { "type", "int" }, [4] = list("floats", "packed"), [5] = list("ints", "packed"),
  [7] = list("longs", "packed"), [8] = { "name", "string" }, [9] = { "raw", "span" }, [10] = list("doubles", "packed"),
  [13] = list("external", ENTRY), [14] = { "is_external", "int" },
}
local SHAPE = { list("sizes", { { "size", "int" }, { "name", "string" } }) }
local VALUE = { { "name", "string" }, { "type", { { "tensor", { { "type", "int" }, { "shape", SHAPE } } } } } }
local GRAPH = { [5] = list("initializers", TENSOR), [11] = list("inputs", VALUE), [12] = list("outputs", VALUE) }
local ATTRIBUTE = {
  [1] = { "name", "string" }, [2] = { "float", "float" }, [3] = { "int", "int" }, [4] = { "string", "string" },
  [5] = { "tensor", TENSOR }, [6] = { "graph", GRAPH }, [7] = list("floats", "float"), [8] = list("ints", "int"),
  [9] = list("strings", "string"), [20] = { "type", "int" },
}
GRAPH[1] = list("nodes", {
  [1] = list("inputs", "string"), [2] = list("outputs", "string"), [3] = { "name", "string" },
  [4] = { "operator", "string" }, [5] = list("attributes", ATTRIBUTE), [7] = { "domain", "string" },
})
local MODEL = {
  [7] = { "graph", GRAPH }, [8] = list("opsets", { { "domain", "string" }, { "version", "int" } }),
  [14] = list("metadata", ENTRY),
}

---@type table<integer, wick.Dtype> by ONNX's number
file.DTYPES = {
  [1] = wick.float32, [2] = wick.uint8, [3] = wick.int8, [5] = wick.int16, [6] = wick.int32, [7] = wick.int64,
  [9] = wick.bool, [10] = wick.float16, [11] = wick.float64, [16] = wick.bfloat16,
}
-- stylua: ignore end

local ATTRIBUTE_FIELDS = { "float", "int", "string", "tensor", "graph", "floats", "ints", "strings" }
---Some writers leave out a field whose value is the default.
local ATTRIBUTE_DEFAULTS = { 0, 0, "" }

local MISTAKES = {
  ["^version https://git%-lfs"] = {
    "it is a git-lfs pointer, not the model",
    "fetch the real file with `git lfs pull`",
  },
  ["^%s*<"] = { "it looks like a web page", "download the file itself, not the page that shows it" },
  ["^PK\3\4"] = { "it is a zip archive", "wick.load reads what torch.save writes; torch.onnx.export makes a model" },
}

---@param entries {key: string?, value: string?}[]
---@return table<string, string>
function file.map_of(entries)
  local map = {}
  for _, entry in ipairs(entries) do
    map[entry.key or ""] = entry.value or ""
  end
  return map
end

---@param span wick.Span
---@return table model
function file.read(span)
  local start = span:text(0, math.min(span.size, 32))
  for pattern, mistake in pairs(MISTAKES) do
    if start:find(pattern) then span:fail(mistake[1], mistake[2]) end
  end
  local model = protobuf.read(span, MODEL)
  if not model.graph or not model.opsets[1] then span:fail("it has no ONNX graph with an opset", Span.FETCH_AGAIN) end
  return model
end

---@return table<string, any>
function file.attributes_of(node)
  local values = {}
  for _, attribute in ipairs(node.attributes) do
    values[attribute.name or ""] = attribute[ATTRIBUTE_FIELDS[attribute.type]] or ATTRIBUTE_DEFAULTS[attribute.type]
  end
  return values
end

local function read_raw(span, dtype, count, label)
  if span.size ~= count * dtype.itemsize then span:fail(("the data of %s does not fit its shape"):format(label)) end
  return span:tensor(0, count, { dtype = dtype })
end

local function read_external(span, stored, dtype, count, label)
  local place = file.map_of(stored.external)
  local location = (place.location or ""):gsub("^%./", "")
  if not hub.stays_inside(location) then
    span:fail(("the data of %s is in %s, outside the model's folder"):format(label, Span.quote(location)))
  end
  local offset = tonumber((place.offset or "0"):match("^%d+$") or "")
  if not offset then span:fail(("the data of %s has no usable offset"):format(label)) end
  return Span.with_file((span.origin.path:match("^.*[/\\]") or "./") .. location, function(data)
    return read_raw(data:part(offset, tonumber(place.length or "") or count * dtype.itemsize), dtype, count, label)
  end)
end

---Integers, and the bits of 16-bit floats, may be written as varints.
local function read_varints(parts, dtype)
  local halves = {}
  for _, part in ipairs(parts) do
    while part.at < part.size do
      local low, high = protobuf.halves(part)
      halves[#halves + 1], halves[#halves + 2] = low, high
    end
  end
  local both = wick.tensor(halves, { dtype = wick.int64, device = "cpu" }):view(#halves / 2, 2)
  local values = both:select(2, 2) * 2 ^ 32 + both:select(2, 1)
  return dtype.is_floating_point and values:to(wick.int16):view(dtype) or values:to(dtype)
end

local function read_typed(stored, dtype)
  local parts = dtype == wick.float32 and stored.floats or dtype == wick.float64 and stored.doubles
  if not parts then return read_varints(dtype == wick.int64 and stored.longs or stored.ints, dtype) end
  local pieces = { wick.empty({ 0 }, { dtype = dtype, device = "cpu" }) }
  for i, part in ipairs(parts) do
    pieces[i] = part:tensor(0, math.floor(part.size / dtype.itemsize), { dtype = dtype })
  end
  return pieces[2] and wick.cat(pieces) or pieces[1]
end

local function read_tensor(span, stored)
  local label, dtype, count = Span.quote(stored.name or ""), file.DTYPES[stored.type], span:count_of(stored.shape)
  if not dtype then
    span:fail(("%s has ONNX's type %s, which no tensor can hold"):format(label, tostring(stored.type)))
  end
  local values = stored.is_external == 1 and read_external(span, stored, dtype, count, label)
    or stored.raw and read_raw(stored.raw, dtype, count, label)
    or read_typed(stored, dtype)
  if #values ~= count then span:fail(("the data of %s does not fit its shape"):format(label)) end
  return values:view(stored.shape):detach()
end

---@param span wick.Span the model's file
---@param stored table a TensorProto
---@return wick.Tensor
function file.tensor(span, stored)
  return wick.scope(read_tensor, span, stored)
end

return file
