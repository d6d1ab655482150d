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

for _, name in ipairs({ "autograd", "special", "linalg" }) do
  wick[name] = names.guard(core.namespaces[name] or {}, "wick." .. name)
end

---What loads on first use, so that `require "wick"` stays quick: a name maps to its module, or to a module and the
---name's place in it.
local DEFERRED = {
  compile = "wick.compile",
  cuda = "wick.cuda",
  deserialize = { "wick.files", "deserialize" },
  load = { "wick.files", "load" },
  models = "wick.models",
  nested = "wick.nested",
  nn = "wick.nn",
  optim = "wick.optim",
  save = { "wick.files", "save" },
  serialize = { "wick.files", "serialize" },
  set_printoptions = { "wick.printing", "set_printoptions" },
}

setmetatable(wick, {
  __index = function(_, name)
    local source = DEFERRED[name]
    if not source then
      local known = {}
      for _, list in ipairs({ wick, DEFERRED }) do
        for key in pairs(list) do
          known[key] = true
        end
      end
      return names.missing("wick", known, name)
    end
    wick[name] = type(source) == "string" and require(source) or require(source[1])[source[2]]
    return wick[name]
  end,
})

core.methods.tolist = core.tolist
names.guard(core.methods, "A tensor")

function core.tensor_metatable.__tostring(tensor)
  return core.is_freed(tensor) and "tensor(freed)" or require("wick.printing").format(tensor)
end

function core.generator_metatable.__index(generator, name)
  return require "wick.generator"(generator, name)
end

return wick
