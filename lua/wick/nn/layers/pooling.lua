---Pooling in one to three dimensions.

local F = require "wick.nn.functional"
local layer = require "wick.nn.layer"

local layers, define = layer.family()

local function default_stride(self)
  self.stride = self.stride or self.kernel_size
end

local function check_one_size(self)
  if (self.output_size == nil) == (self.output_ratio == nil) then
    self.constructor:blame("output_size", "ValueError", "Expected either this or output_ratio")
  end
end

local WINDOW = "any kernel_size, any stride=None, any padding=0"
local SHOWS_WINDOW = "kernel_size stride padding"

for dims = 1, 3 do
  local suffix = dims .. "d"

  local MaxPool =
    define("MaxPool" .. suffix, WINDOW .. ", any dilation=1, bool return_indices=false, bool ceil_mode=false", {
      calls = "max_pool" .. suffix,
      passes = "kernel_size stride padding dilation ceil_mode return_indices",
      shows = SHOWS_WINDOW .. " dilation ceil_mode",
    })

  local divisor = dims > 1 and ", int divisor_override=None" or ""
  local AvgPool =
    define("AvgPool" .. suffix, WINDOW .. ", bool ceil_mode=false, bool count_include_pad=true" .. divisor, {
      calls = "avg_pool" .. suffix,
      shows = SHOWS_WINDOW,
    })

  local MaxUnpool = define("MaxUnpool" .. suffix, WINDOW, {
    inputs = "Tensor input, Tensor indices, ints output_size=None",
    forward = function(self, input, indices, output_size)
      return F["max_unpool" .. suffix](input, indices, self.kernel_size, self.stride, self.padding, output_size)
    end,
    shows = SHOWS_WINDOW,
  })

  MaxPool.build, AvgPool.build, MaxUnpool.build = default_stride, default_stride, default_stride

  define("LPPool" .. suffix, "float norm_type, any kernel_size, any stride=None, bool ceil_mode=false", {
    calls = "lp_pool" .. suffix,
    shows = "norm_type kernel_size stride ceil_mode",
  })
  define("AdaptiveAvgPool" .. suffix, "any output_size", { calls = "adaptive_avg_pool" .. suffix })
  define(
    "AdaptiveMaxPool" .. suffix,
    "any output_size, bool return_indices=false",
    { calls = "adaptive_max_pool" .. suffix }
  )
end

for _, suffix in ipairs({ "2d", "3d" }) do
  local Fractional = define(
    "FractionalMaxPool" .. suffix,
    "any kernel_size, any output_size=None, any output_ratio=None, bool return_indices=false, "
      .. "Tensor _random_samples=None",
    { calls = "fractional_max_pool" .. suffix }
  )

  function Fractional:build(settings)
    check_one_size(self)
    self:register_buffer("_random_samples", settings._random_samples)
  end
end

return layers
