---Convolutions in one to three dimensions, and their transposes.

local F = require "wick.nn.functional"
local errors = require "wick.errors"
local layer = require "wick.nn.layer"
local signature = require "wick.signature"
local varargs = require "wick.varargs"

local unpack = varargs.unpack

local layers, define = layer.family()

local function build_weights(self, settings, first, second)
  for _, name in ipairs({ "in_channels", "out_channels" }) do
    if self[name] % self.groups ~= 0 then
      self.constructor:blame(
        "groups",
        "ValueError",
        ("Expected a divisor of %s, which is %d,"):format(name, self[name])
      )
    end
  end
  self.weight = layer.parameter({ first, second / self.groups, unpack(self.kernel_size) }, settings)
  self.bias = settings.bias and layer.parameter({ self.out_channels }, settings) or nil
end

local function reset_parameters(self)
  layer.reset_uniform(self, self.weight:numel() / math.max(#self.weight, 1))
end

local function build_convolution(self, settings)
  local padding = self.padding
  if type(padding) ~= "string" then
    self.padding = self.constructor:check_as("padding", "ints" .. #self.kernel_size, padding)
  elseif self.constructor:check_as("padding", "{valid|same}", padding) == "same" then
    for _, stride in ipairs(self.stride) do
      if stride ~= 1 then self.constructor:blame("stride", "ValueError", 'Expected 1, as the padding is "same",') end
    end
  end
  build_weights(self, settings, self.out_channels, self.in_channels)
end

---The padding as F.pad takes it: before and after each dimension, the last first.
local function explicit_padding(self)
  local sides = {}
  for dim = #self.kernel_size, 1, -1 do
    local total = self.padding == "same" and self.dilation[dim] * (self.kernel_size[dim] - 1)
      or self.padding == "valid" and 0
      or 2 * self.padding[dim]
    sides[#sides + 1] = math.floor(total / 2)
    sides[#sides + 1] = math.ceil(total / 2)
  end
  return sides
end

---The output padding that makes a transposed convolution's result the size asked for.
local function padding_to_reach(self, input, output_size)
  local dims, padding = #self.kernel_size, {}
  if #output_size ~= dims and #output_size ~= input.ndim then
    local message = "Expected %d or %d sizes but got %s for argument #2 'output_size' in call to %s"
    errors.raise("ValueError", message:format(dims, input.ndim, signature.show(output_size), self.class_name))
  end
  for dim = 1, dims do
    local reach = self.dilation[dim] * (self.kernel_size[dim] - 1) + 1
    local least = (input:size(dim - dims - 1) - 1) * self.stride[dim] - 2 * self.padding[dim] + reach
    padding[dim] = output_size[#output_size - dims + dim] - least
    if padding[dim] < 0 or padding[dim] >= self.stride[dim] then
      local message = "Expected a size from %d to %d but got %d for argument #2 'output_size' in call to %s"
      errors.raise(
        "ValueError",
        message:format(least, least + self.stride[dim] - 1, least + padding[dim], self.class_name)
      )
    end
  end
  return padding
end

local SHOWS = "$in_channels $out_channels kernel_size stride padding? dilation? %s groups? bias? padding_mode?"

for dims = 1, 3 do
  local call, transposed_call = "conv" .. dims .. "d", "conv_transpose" .. dims .. "d"
  local function sized(text)
    return ("size in_channels, size out_channels, intsN kernel_size, intsN stride=1, " .. text):gsub(
      "intsN",
      "ints" .. dims
    ) .. layer.OPTIONS
  end

  local Conv = define(
    "Conv" .. dims .. "d",
    sized(
      "any padding=0, intsN dilation=1, count groups=1, bool bias=true, "
        .. "{zeros|reflect|replicate|circular} padding_mode=zeros"
    ),
    {
      forward = function(self, input)
        local padding = self.padding
        if self.padding_mode ~= "zeros" then
          input, padding = F.pad(input, explicit_padding(self), self.padding_mode), 0
        end
        return F[call](input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)
      end,
      shows = SHOWS:format(""),
    }
  )
  Conv.build, Conv.reset_parameters = build_convolution, reset_parameters

  function Conv:quantizable()
    return { weight = self.groups == 1 and "rows" or nil }
  end

  local Transposed = define(
    "ConvTranspose" .. dims .. "d",
    sized(
      "intsN padding=0, intsN output_padding=0, count groups=1, bool bias=true, intsN dilation=1, "
        .. "{zeros} padding_mode=zeros"
    ),
    {
      inputs = "Tensor input, ints output_size=None",
      forward = function(self, input, output_size)
        local extra = output_size and padding_to_reach(self, input, output_size) or self.output_padding
        return F[transposed_call](
          input,
          self.weight,
          self.bias,
          self.stride,
          self.padding,
          extra,
          self.groups,
          self.dilation
        )
      end,
      shows = SHOWS:format("output_padding?"),
    }
  )
  Transposed.reset_parameters = reset_parameters

  function Transposed:build(settings)
    build_weights(self, settings, self.in_channels, self.out_channels)
  end
end

return layers
