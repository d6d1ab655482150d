---The fields and methods of what `wick.Generator(device)` makes.
local core = require "wick.core"
local names = require "wick.names"

local operators, internal = core.namespaces[""], core.namespaces.core

---@class wick.Generator
---@field device wick.Device
local Generator = {}

---@param seed integer
---@return wick.Generator self
function Generator:manual_seed(seed)
  operators.manual_seed(seed, { generator = self })
  return self
end

---Takes an unpredictable seed.
---@return integer seed
function Generator:seed()
  return operators.seed({ generator = self })
end

---@return integer
function Generator:initial_seed()
  return operators.initial_seed({ generator = self })
end

---@return wick.Tensor state bytes on the cpu
function Generator:get_state()
  return operators.get_rng_state({ generator = self })
end

---@param state wick.Tensor from `get_state`
---@return wick.Generator self
function Generator:set_state(state)
  operators.set_rng_state(state, { generator = self })
  return self
end

---@param generator wick.Generator
---@param name string
return function(generator, name)
  if name == "device" then return internal.generator_device(generator) end
  return Generator[name] or names.missing("A generator", Generator, name)
end
