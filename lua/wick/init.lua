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

for _, name in ipairs({ "special", "linalg", "fft" }) do
  wick[name] = names.guard(core.namespaces[name] or {}, "wick." .. name)
end

---What loads on first use, so that `require "wick"` stays quick.
local DEFERRED = {
  amp = "wick.amp",
  autocast = { "wick.amp.autocast", "autocast" },
  autograd = "wick.autograd",
  compile = "wick.compile",
  cuda = "wick.cuda",
  data = "wick.data",
  deserialize = { "wick.files", "deserialize" },
  distributions = "wick.distributions",
  get_autocast_dtype = { "wick.amp.autocast", "get_autocast_dtype" },
  is_autocast_enabled = { "wick.amp.autocast", "is_autocast_enabled" },
  load = { "wick.files", "load" },
  models = "wick.models",
  nested = "wick.nested",
  nn = "wick.nn",
  optim = "wick.optim",
  save = { "wick.files", "save" },
  serialize = { "wick.files", "serialize" },
  set_printoptions = { "wick.printing", "set_printoptions" },
  utils = "wick.utils",
}

names.defer(wick, "wick", DEFERRED)

for _, name in ipairs({ "register_hook", "register_post_accumulate_grad_hook" }) do
  core.methods[name] = function(...)
    return require("wick.autograd.hooks")[name](...)
  end
end
core.methods.tolist = core.tolist
names.guard(core.methods, "A tensor")

function core.tensor_metatable.__tostring(tensor)
  return core.is_freed(tensor) and "tensor(freed)" or require("wick.printing").format(tensor)
end

function core.generator_metatable.__index(generator, name)
  return require "wick.generator"(generator, name)
end

return wick
