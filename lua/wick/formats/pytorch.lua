---What torch.save writes: a pickle whose tensors are views of storages, which lie beside it in a zip archive or, before
---PyTorch 1.6, after it.
local Span = require "wick.formats.span"
local flatten = require "wick.formats.flatten"
local numpy = require "wick.formats.numpy"
local pickle = require "wick.formats.pickle"
local wick = require "wick"

local pytorch = {}
local kind = pickle.kind

-- stylua: ignore
local STORAGES = {
  Bool = wick.bool, Byte = wick.uint8, Char = wick.int8, Short = wick.int16, Int = wick.int32, Long = wick.int64,
  Half = wick.float16, BFloat16 = wick.bfloat16, Float = wick.float32, Double = wick.float64,
  ComplexFloat = wick.complex64, ComplexDouble = wick.complex128,
}
local SAVE_STATE_DICT = "wick runs no Python; save only tensors, as in torch.save(model.state_dict(), path)"
local SMALL_PICKLE_BYTES, MAX_PICKLE_RATIO, MAX_DEFLATED_PICKLE_BYTES = 100000, 64, 10000000

local function rebuild_tensor(span, arguments)
  local storage, offset, shape, strides, flags = arguments[1], arguments[2], arguments[3], arguments[4], arguments[7]
  if kind(storage) ~= "storage" or kind(shape) ~= "list" or kind(strides) ~= "list" or #shape ~= #strides then
    span:fail("its pickle has a malformed tensor")
  end
  if kind(flags) == "dict" and #flags > 0 then
    span:fail("it has a lazily conjugated or negated tensor", "save tensor.resolve_conj().resolve_neg()")
  end
  local view =
    { kind = "tensor", storage = storage, offset = span:count_of({ offset or false }), shape = {}, strides = {} }
  local is_empty, last = span:count_of(shape) == 0, view.offset + 0.0
  for i, size in ipairs(shape) do
    view.shape[i], view.strides[i] = size, span:count_of({ strides[i] })
    last = last + (size - 1.0) * strides[i]
  end
  if is_empty then view.offset = 0 end
  if not is_empty and last >= storage.count then span:fail("a tensor reaches past the end of its storage") end
  return view
end

local function first_argument(_, arguments)
  return arguments[1] or { kind = "none" }
end

---Python 2 passes the pairs as an argument. The rest add them afterwards.
local function new_dict(span, arguments)
  local dict, pairs_given = { kind = "dict" }, arguments[1]
  if kind(pairs_given) == "dict" then return pairs_given end
  if kind(pairs_given) ~= "list" then return dict end
  while #pairs_given > 0 do
    local pair = table.remove(pairs_given)
    if kind(pair) ~= "list" or #pair ~= 2 then span:fail("its pickle has a malformed dict") end
    dict[#dict + 1], dict[#dict + 2] = pair[1], pair[2]
  end
  return dict
end

---Before protocol 3, bytes are written as text with a character for each.
local function decode_bytes(span, arguments)
  local text = arguments[1] or ""
  if kind(text) ~= "string" then span:fail("its pickle has malformed bytes") end
  return (
    text:gsub("([\194\195])([\128-\191])", function(lead, rest)
      return string.char(lead:byte() % 4 * 64 + rest:byte() % 64)
    end)
  )
end

---What NumPy's `mean` and the like give, and so what a checkpoint's best score often is.
local function numpy_scalar(span, arguments)
  local dtype, bytes = numpy.DTYPES[arguments[1] or ""], arguments[2]
  if not dtype or dtype.is_complex or kind(bytes) ~= "string" or #bytes ~= dtype.itemsize then
    span:fail("its pickle has a NumPy scalar that is not a real number", SAVE_STATE_DICT)
  end
  local value = Span.of_string(bytes)
  if dtype == wick.bool then return value:byte() ~= 0 end
  if dtype.is_floating_point then return value:numbers(1, dtype)[1] end
  return value:exact_integer(#bytes, arguments[1]:find("^i") ~= nil)
end

---A tensor with attributes of its own, as nn.Buffer makes: {function, class, arguments, attributes}.
local function rebuild_with_attributes(span, arguments)
  return rebuild_tensor(span, kind(arguments[3]) == "list" and arguments[3] or {})
end

local DENSE = "save it as a dense tensor of a usual dtype, with to_dense(), dequantize() or float()"
local UNREAD_TENSORS = {
  ["torch._utils._rebuild_tensor_v3"] = "a tensor of 8-bit floats or wide unsigned integers",
  ["torch._utils._rebuild_sparse_tensor"] = "a sparse tensor",
  ["torch._utils._rebuild_qtensor"] = "a quantised tensor",
}

---All that a pickle may call.
local FUNCTIONS = {
  ["collections.OrderedDict"] = new_dict,
  ["collections.Counter"] = new_dict,
  ["torch._utils._rebuild_tensor"] = rebuild_tensor,
  ["torch._utils._rebuild_tensor_v2"] = rebuild_tensor,
  ["torch._utils._rebuild_parameter"] = first_argument,
  ["torch._utils._rebuild_parameter_with_state"] = first_argument,
  ["torch._tensor._rebuild_from_type_v2"] = rebuild_with_attributes,
  ["torch.Size"] = first_argument,
  ["torch.device"] = first_argument,
  ["__builtin__.set"] = first_argument,
  ["torch.torch_version.TorchVersion"] = first_argument,
  ["__builtin__.bytes"] = decode_bytes,
  ["builtins.set"] = first_argument,
  ["__builtin__.bytearray"] = first_argument,
  ["builtins.bytearray"] = first_argument,
  ["_codecs.encode"] = decode_bytes,
  ["numpy.dtype"] = first_argument,
  ["numpy.core.multiarray.scalar"] = numpy_scalar,
  ["numpy._core.multiarray.scalar"] = numpy_scalar,
}

---@return wick.PickleRules rules, table storages by key, as the pickle names them
local function new_rules(span)
  local rules, storages = {}, {}

  function rules.global(name)
    local fn, dtype = FUNCTIONS[name], STORAGES[name:match("^torch%.(%w+)Storage$")]
    if dtype then return { kind = "class", dtype = dtype } end
    if name == "torch.Tensor" then return name end
    if UNREAD_TENSORS[name] then span:fail("it has " .. UNREAD_TENSORS[name], DENSE) end
    for _, known in pairs(STORAGES) do
      if name == "torch." .. tostring(known) then return name end
    end
    if not fn then
      span:fail(("its pickle needs %s, which is not plain data"):format(Span.quote(name)), SAVE_STATE_DICT)
    end
    return {
      kind = "function",
      call = function(arguments)
        return fn(span, arguments)
      end,
    }
  end

  function rules.persistent(id)
    if kind(id) ~= "list" or id[1] ~= "storage" then span:fail("its pickle holds Python objects", SAVE_STATE_DICT) end
    local class, key, count = id[2], id[3], span:count_of({ id[5] or false })
    if kind(class) ~= "class" or kind(key) ~= "string" or kind(id[6]) == "list" then
      span:fail("its pickle has a malformed storage")
    end
    storages[key] = storages[key] or { kind = "storage", dtype = class.dtype, count = count }
    if count > 0 and storages[key].dtype ~= class.dtype then span:fail("one of its storages has two dtypes") end
    return storages[key]
  end

  return rules, storages
end

local function read_storage(storage, request, big_endian)
  return request:read(storage.span, 0, storage.count, { dtype = storage.dtype, big_endian = big_endian })
end

local function read_tensors(span, root, pickle_bytes, request, big_endian)
  local function read(view)
    local storage = view.storage
    if not storage.span then span:fail("the data of a tensor is missing", Span.FETCH_AGAIN) end
    storage.values = storage.values or wick.scope(read_storage, storage, request, big_endian)
    return storage.values:as_strided(view.shape, view.strides, view.offset):detach()
  end
  if kind(root) == "tensor" then return read(root), {} end
  local views, metadata = flatten(span, root, pickle_bytes)
  local tensors = {}
  for name, view in pairs(views) do
    tensors[name] = request:wants(name) and read(view) or nil
  end
  return tensors, metadata
end

---@param files table<string, wick.Span>
---@param folder string that holds data.pkl, with its slash
---@param request wick.LoadRequest
function pytorch.read_archive(files, folder, request)
  local span, order = files[folder .. "data.pkl"], files[folder .. "byteorder"]
  if files[folder .. "constants.pkl"] then
    span:fail("it is a TorchScript program", "save its state_dict(), or export it to ONNX for wick.onnx.load")
  end
  span:check_description(span.size)
  -- Each byte of a pickle can cost a hundred in tables.
  local packed_size = span.packed_size
  if
    packed_size
    and span.size > math.min(math.max(SMALL_PICKLE_BYTES, MAX_PICKLE_RATIO * packed_size), MAX_DEFLATED_PICKLE_BYTES)
  then
    local cause = "its compressed pickle is past the limit of %d bytes, or of %d times its packed size"
    span:fail(cause:format(MAX_DEFLATED_PICKLE_BYTES, MAX_PICKLE_RATIO), "use the file as torch.save wrote it")
  end
  local rules, storages = new_rules(span)
  local root = pickle.read(span, rules)
  for key, storage in pairs(storages) do
    storage.span = files[folder .. "data/" .. key]
  end
  return read_tensors(span, root, span.at, request, order and order:take(order.size) == "big")
end

---Five pickles (a magic number, a version, notes on the machine, the object, the storages' keys), then the storages.
---@type wick.FormatReader
function pytorch.read_legacy(span, request)
  local rules, storages = new_rules(span)
  local parts = {}
  for i = 1, 5 do
    parts[i] = pickle.read(span, rules)
  end
  local root, keys, pickle_bytes = parts[4], parts[5], span.at
  for _, key in ipairs(kind(keys) == "list" and keys or {}) do
    local storage = storages[key]
    if not storage or span:integer(8) ~= storage.count then span:fail("its storages do not match its pickle") end
    storage.span = span:part(span.at, storage.count * storage.dtype.itemsize)
    span.at = span.at + storage.span.size
  end
  return read_tensors(span, root, pickle_bytes, request, false)
end

return pytorch
