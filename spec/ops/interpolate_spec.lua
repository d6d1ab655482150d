local support = require "spec.support"
local wick = require "wick"

local F = wick.nn.functional
local close, raises = support.close, support.raises

local function row(values)
  return wick.tensor({ { values } })
end

describe("interpolate", function()
  it("picks the nearest element, from the left edge or from the centre", function()
    local x = row({ 1, 2, 3, 4, 5 })
    close(row({ 1, 3 }), F.interpolate(x, 2))
    close(row({ 2, 4 }), F.interpolate(x, 2, { mode = "nearest-exact" }))
    close(row({ { 1, 1, 2, 2 }, { 1, 1, 2, 2 } }), F.interpolate(row({ { 1, 2 } }), { scale_factor = 2 }))
  end)

  it("blends linearly between centres or between corners", function()
    close(row({ 0, 3, 9, 12 }), F.interpolate(row({ 0, 12 }), 4, { mode = "linear" }))
    close(row({ 0, 4, 8, 12 }), F.interpolate(row({ 0, 12 }), 4, { mode = "linear", align_corners = true }))
    close(row({ { { 3.5 } } }), F.interpolate(wick.arange(8):float():view(1, 1, 2, 2, 2), 1, { mode = "trilinear" }))
  end)

  it("spaces by the factor unless told to recompute it", function()
    local x = row({ 0, 1, 2, 3, 4 })
    close(row({ 0.5, 2.5 }), F.interpolate(x, { scale_factor = 0.5, mode = "linear" }))
    close(row({ 0.75, 3.25 }), F.interpolate(x, { scale_factor = 0.5, mode = "linear", recompute_scale_factor = true }))
  end)

  it("overshoots with a cubic, which bytes clamp", function()
    local step, options = row({ { 0, 0, 32 } }), { mode = "bicubic", align_corners = true }
    close(row({ { 0, -3, 0, 16, 32 } }), F.interpolate(step, { 1, 5 }, options))
    close(row({ { 0, 0, 0, 16, 32 } }), F.interpolate(step:byte(), { 1, 5 }, options))
  end)

  it("widens its filter to antialias", function()
    local x = row({ { 7, 0, 14, 0 } })
    close(row({ { 5, 6 } }), F.interpolate(x, { 1, 2 }, { mode = "bilinear", antialias = true }))
    close(row({ { 3.5, 7 } }), F.interpolate(x, { 1, 2 }, { mode = "area" }))
  end)

  it("returns each element's share of the gradient", function()
    local x = row({ 0, 0 }):requires_grad_()
    F.interpolate(x, 4, { mode = "linear" }):backward(row({ 1, 4, 0, 0 }))
    close(row({ 4, 1 }), x.grad)
  end)

  it("refuses options that contradict each other", function()
    local x = row({ 1, 2 })
    raises("ValueError", "either", F.interpolate, x, 2, 2)
    raises("ValueError", "4 dimensions", F.interpolate, x, 2, { mode = "bilinear" })
    raises("ValueError", "corners", F.interpolate, x, 2, { align_corners = false })
    raises("ValueError", "'scale_factor'", F.interpolate, x, { scale_factor = 0 / 0 })
  end)
end)

describe("grid_sample", function()
  local image = row({ { 10, 20, 40 } })

  local function sampled(x, options)
    options.align_corners = true
    return F.grid_sample(image, row({ { x, 0 } }), options):item()
  end

  it("samples in each mode", function()
    close(25, sampled(0.25, {}))
    close(20, sampled(0.25, { mode = "nearest" }))
    close((-3 * 10 + 19 * 20 + 19 * 40 - 3 * 40) / 32, sampled(0.5, { mode = "bicubic", padding_mode = "border" }))
  end)

  it("samples each of many channels by itself", function()
    local planes, grid =
      wick.arange(264):float():sin():view(2, 11, 3, 4), wick.arange(20):float():cos():view(2, 1, 5, 2)
    for channel, samples in ipairs(F.grid_sample(planes, grid):split(1, 2)) do
      close(F.grid_sample(planes:narrow(2, channel, 1), grid), samples)
    end
    close(F.grid_sample(planes, grid), F.grid_sample(planes.mT:contiguous().mT, grid))
  end)

  it("pads with zeros, the border or a reflection", function()
    close(20, sampled(1.5, {}))
    close(40, sampled(1.5, { padding_mode = "border" }))
    close(30, sampled(1.5, { padding_mode = "reflection" }))
  end)

  it("stays inside the image for coordinates that are not finite", function()
    close(40, sampled(math.huge, { padding_mode = "border" }))
    close(10, sampled(0 / 0, { padding_mode = "reflection" }))
    close(0, sampled(1e30, {}))
  end)

  it("has gradients for the image and the grid", function()
    local x, grid = image:clone():requires_grad_(), row({ { 1.75, 0 } }):requires_grad_()
    F.grid_sample(x, grid, "bilinear", "reflection", true):sum():backward()
    close({ row({ { 0, 0.75, 0.25 } }), row({ { -20, 0 } }) }, { x.grad, grid.grad })
  end)

  it("applies affine_grid's transforms", function()
    local mirror = wick.tensor({ { { -1, 0, 0 }, { 0, 1, 0 } } })
    close(row({ { 40, 20, 10 } }), F.grid_sample(image, F.affine_grid(mirror, image.shape)))
    local volume = wick.arange(24):float():view(1, 1, 2, 3, 4)
    close(volume, F.grid_sample(volume, F.affine_grid(wick.eye(3, 4):unsqueeze(1), volume.shape)))
    raises("ShapeError", "grid of shape", F.grid_sample, image, wick.zeros(1, 1, 1, 3))
  end)
end)
