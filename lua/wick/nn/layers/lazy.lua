---Layers that take their input's size from the first call, or from a state dict, and then become the ordinary layer.
---Until then their parameters are placeholders, which keep their identity, so an optimizer may be made at any time.

local class = require "wick.nn.module.class"
local conversion = require "wick.nn.module.conversion"
local errors = require "wick.errors"
local nn = require "wick.nn"
local signature = require "wick.signature"
local tracing = require "wick.tracing"
local tree = require "wick.nn.module.tree"

local layers = {}

---@param name string the ordinary layer's
---@param input_dim integer where an input has the size
---@param size_in_state fun(module: wick.nn.Module, shape: integer[]): integer? the size, from a weight's shape
local function define(name, input_dim, size_in_state)
  local Ordinary = nn[name]
  local Lazy = Ordinary:extend("Lazy" .. name)
  local size_name, rest = Ordinary.constructor.text:match("^%S+ (%S+), (.*)$")
  -- PyTorch's lazy instance norm has weights and running statistics by default, unlike its ordinary one.
  local formal = signature.new(Lazy.class_name, name:find("Norm") and rest:gsub("=false", "=true") or rest)
  layers[Lazy.class_name] = Lazy

  function Lazy:init(...)
    local settings = formal:bind(...)
    settings[size_name] = 0
    Ordinary.init(self, settings)
    self._settings = settings
  end

  local function materialise(self, size)
    local slots, settings, replacements = conversion.slots(self, false), self._settings, {}
    local sample = slots[1] and slots[1].tensor or {}
    settings[size_name], settings.device, settings.dtype = size, sample.device, sample.dtype
    local sized = Ordinary(settings)
    for _, slot in ipairs(slots) do
      replacements[slot.tensor] = sized[slot.key]
    end
    conversion.install(slots, replacements, {})
    self[size_name], self._settings = size, nil
    if tree.state(self).class == Lazy then class.change(self, Ordinary) end
  end

  function Lazy:forward(input, ...)
    if self._settings then
      -- Its weights would take random numbers that the second call gives to something else.
      if tracing.is_repeated then
        local message = Lazy.class_name .. " cannot take its size inside a checkpoint"
        errors.raise("RuntimeError", message, "call the model once first, in wick.no_grad")
      end
      local shape = signature.new(Lazy.class_name, "Tensor input"):unpack(input).shape
      local size = shape[input_dim < 0 and #shape + 1 + input_dim or input_dim]
      if not size then
        errors.raise(
          "ShapeError",
          ("Shape %s has too few dimensions for %s"):format(signature.show(shape), Lazy.class_name)
        )
      end
      materialise(self, size)
    end
    return Ordinary.forward(self, input, ...)
  end

  function Lazy:_fit_to_state(key, source)
    local size = self._settings and (key == "weight" or key == "running_mean") and size_in_state(self, source.shape)
    if size then materialise(self, size) end
  end
end

local function first_size(_, shape)
  return shape[1]
end

local function grouped_second_size(module, shape)
  return shape[2] and shape[2] * (module.groups or 1)
end

define("Linear", -1, grouped_second_size)
for dims = 1, 3 do
  define("Conv" .. dims .. "d", -dims - 1, grouped_second_size)
  define("ConvTranspose" .. dims .. "d", -dims - 1, first_size)
  define("BatchNorm" .. dims .. "d", 2, first_size)
  define("InstanceNorm" .. dims .. "d", -dims - 1, first_size)
end

return layers
