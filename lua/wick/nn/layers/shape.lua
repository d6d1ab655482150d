---Layers that rearrange, pad or resample their input.

local F = require "wick.nn.functional"
local Module = require "wick.nn.module"
local layer = require "wick.nn.layer"

local layers, define = layer.family()

---Returns its input. The constructor ignores its arguments, so this can stand in for any layer.
local Identity = Module:extend("Identity")
layers.Identity = Identity

function Identity:forward(...)
  return ...
end

define("Flatten", "int start_dim=2, int end_dim=-1", {
  forward = function(self, input)
    return input:flatten(self.start_dim, self.end_dim)
  end,
  shows = "start_dim end_dim",
})

define("Unflatten", "int dim, ints unflattened_size", {
  forward = function(self, input)
    return input:unflatten(self.dim, self.unflattened_size)
  end,
})

define("ChannelShuffle", "count groups", { calls = "channel_shuffle" })
define("PixelShuffle", "count upscale_factor", { calls = "pixel_shuffle" })
define("PixelUnshuffle", "count downscale_factor", { calls = "pixel_unshuffle" })

local PATCHES = "any kernel_size, any dilation=1, any padding=0, any stride=1"
define(
  "Fold",
  "any output_size, " .. PATCHES,
  { calls = "fold", shows = "output_size kernel_size dilation padding stride" }
)
define("Unfold", PATCHES, { calls = "unfold", shows = "kernel_size dilation padding stride" })

local SCALING = "any size=None, any scale_factor=None"
define("Upsample", SCALING .. ", string mode=nearest, bool align_corners=None, bool recompute_scale_factor=None", {
  calls = "interpolate",
  shows = "size? scale_factor? mode",
})
define("UpsamplingNearest2d", SCALING, { calls = "interpolate", passes = "size scale_factor mode" }).mode = "nearest"

local UpsamplingBilinear2d = define("UpsamplingBilinear2d", SCALING, {
  calls = "interpolate",
  passes = "size scale_factor mode align_corners",
})
UpsamplingBilinear2d.mode, UpsamplingBilinear2d.align_corners = "bilinear", true

for dims = 1, 3 do
  local suffix, padding = "Pad" .. dims .. "d", "ints" .. 2 * dims .. " padding"
  local constant = { calls = "pad", passes = "padding mode value", shows = "padding value" }
  define("Constant" .. suffix, padding .. ", float value", constant).mode = "constant"

  define("Zero" .. suffix, padding, { calls = "pad", shows = "$padding" })

  for name, mode in pairs({ Reflection = "reflect", Replication = "replicate", Circular = "circular" }) do
    define(name .. suffix, padding, {
      forward = function(self, input)
        layer.check_ndim(self, input, dims + 1, dims + 2)
        return F.pad(input, self.padding, mode)
      end,
      shows = "$padding",
    })
  end
end

return layers
