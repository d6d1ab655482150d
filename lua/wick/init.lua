---wick: tensors and neural networks for Lua, with PyTorch's API and Lua's positions.
local core = require "wick.core"
local errors = require "wick.errors"
local names = require "wick.names"

---@class wick
local wick = core.namespaces[""]

for _, part in ipairs({ core.constants, require "wick.modes", (require "wick.runtime") }) do
  for name, value in pairs(part) do
    wick[name] = value
  end
end

wick.error_kind = errors.kind
wick.is_tensor = core.is_tensor_or_wrapper
wick.jagged, wick.strided = "jagged", "strided"
wick.e, wick.pi, wick.inf, wick.nan = math.exp(1), math.pi, math.huge, math.abs(0 / 0)

for _, name in ipairs({ "special", "linalg", "fft" }) do
  wick[name] = names.guard(core.namespaces[name] or {}, "wick." .. name)
end

---What loads on first use, so that `require "wick"` stays quick.
local DEFERRED = {
  amp = "wick.amp",
  autocast = { "wick.amp.autocast", "autocast" },
  autograd = "wick.autograd",
  Tokenizer = "wick.tokenizer",
  compile = "wick.compile",
  cuda = "wick.cuda",
  data = "wick.data",
  deserialize = { "wick.files", "deserialize" },
  distributed = "wick.distributed",
  distributions = "wick.distributions",
  from_dlpack = { "wick.exchange", "from_dlpack" },
  from_pointer = { "wick.exchange", "from_pointer" },
  frombuffer = { "wick.exchange", "frombuffer" },
  get_autocast_dtype = { "wick.amp.autocast", "get_autocast_dtype" },
  help = { "wick.tools.help", "help" },
  is_autocast_enabled = { "wick.amp.autocast", "is_autocast_enabled" },
  image = "wick.image",
  load = { "wick.files", "load" },
  models = "wick.models",
  nested = "wick.nested",
  nn = "wick.nn",
  onnx = "wick.onnx",
  optim = "wick.optim",
  quantize = "wick.quantize",
  QuantizedWeight = "wick.quantize.weight",
  plot = "wick.tools.plot",
  profile = "wick.tools.profile",
  progress = "wick.tools.progress",
  save = { "wick.files", "save" },
  serialize = { "wick.files", "serialize" },
  set_printoptions = { "wick.printing", "set_printoptions" },
  summary = "wick.tools.summary",
  testing = "wick.testing",
  to_dlpack = { "wick.exchange", "to_dlpack" },
  utils = "wick.utils",
}

names.held_by(
  DEFERRED,
  "wick.compatibility",
  [[Size BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor LongTensor
    ShortTensor]]
)
for name in pairs(DEFERRED) do
  if wick[name] then
    errors.raise("ValueError", ("The host's operator '%s' would hide wick's own"):format(name), "give it another name")
  end
end
names.defer(wick, "wick", DEFERRED)

for _, name in ipairs({ "register_hook", "register_post_accumulate_grad_hook" }) do
  core.methods[name] = function(...)
    return require("wick.autograd.hooks")[name](...)
  end
end
core.methods.data_ptr = core.data_ptr
core.methods.tobytes = core.tobytes
core.methods.tolist = core.tolist
core.methods.layout = wick.strided
for name in ("is_mkldnn is_mps is_quantized is_sparse is_sparse_csr is_xla is_xpu"):gmatch("%S+") do
  core.methods[name] = false
end
names.defer(core.methods, "A tensor", names.held_by({}, "wick.compatibility", "apply_ map_"))

function core.tensor_metatable.__tostring(tensor)
  return core.is_freed(tensor) and "tensor(freed)" or require("wick.printing").format(tensor)
end

function core.tensor_metatable.__concat()
  local hint = "write x:item() for its one value or tostring(x) for its text; wick.cat joins tensors"
  errors.raise("TypeError", "Cannot use .. on a tensor", hint)
end

function core.tensor_metatable.__call()
  local hint = "index it with brackets, as x[i] or x[{i, j}]; x.T, x.grad and x.data are fields, not methods"
  errors.raise("TypeError", "A tensor cannot be called", hint)
end

function core.generator_metatable.__index(generator, name)
  return require "wick.generator"(generator, name)
end

function core.generator_metatable.__tostring(generator)
  return ("Generator on %s"):format(tostring(generator.device))
end

return wick
