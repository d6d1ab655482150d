---Layers that rearrange, pad or resample their input.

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

  local plain = { calls = "pad", passes = "padding mode", shows = "$padding" }
  define("Zero" .. suffix, padding, plain).mode = "constant"
  define("Reflection" .. suffix, padding, plain).mode = "reflect"
  define("Replication" .. suffix, padding, plain).mode = "replicate"
  define("Circular" .. suffix, padding, plain).mode = "circular"
end

return layers
