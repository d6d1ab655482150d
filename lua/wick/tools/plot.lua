---wick.plot: lines, histograms and images. Each function gives a figure, which prints as text and saves to a file.
local core = require "wick.core"
local errors = require "wick.errors"
local names = require "wick.names"
local signature = require "wick.signature"
local svg = require "wick.tools.plot.svg"
local terminal = require "wick.tools.terminal"
local text = require "wick.tools.text"
local typed = require "wick.tools.plot.typed"
local wick = require "wick"

---@class wick.plot
local plot = {}

---@class wick.plot.Series
---@field name? string
---@field x number[] of each point, or of each bar's left edge and then the last one's right
---@field y number[]

---@class wick.plot.Figure
---@field title? string
---@field width integer in characters
---@field height integer
---@field series wick.plot.Series[]
---@field bars? boolean
---@field x {low: number, high: number}
---@field y {low: number, high: number}
---@field pixels? wick.Tensor an image's, {channels, height, width} from 0 to 1
local Figure = {}
Figure.__index = Figure

function Figure:__tostring()
  local drawing = (self.pixels and typed.image or typed.chart)(self, terminal.has_colour(terminal.OUTPUT))
  return (self.title and self.title .. "\n" or "") .. drawing
end

local SAVE = signature.new("save", "string path")

---Writes an image as PNG, and any other figure as SVG.
---@param path string
function Figure:save(path)
  local ending = self.pixels and ".png" or ".svg"
  if SAVE:unpack(path):lower():sub(-#ending) ~= ending then
    SAVE:blame("path", "ValueError", ("Expected a name that ends in %s but got '%s'"):format(ending, path))
  end
  if self.pixels then return wick.image.save(self.pixels, path) end
  core.write_file(path, svg(self))
end

local SHARED = "string title=None, count width=None, count height=None"
local LARGEST_SIDE = 1000

local function new_figure(formal, call)
  for _, side in ipairs({ "width", "height" }) do
    if (call[side] or 0) > LARGEST_SIDE then formal:blame(side, "ValueError", "Expected at most " .. LARGEST_SIDE) end
  end
  local width = call.width or math.max(10, math.min(100, terminal.width(terminal.OUTPUT) - 12))
  return setmetatable({ title = call.title, width = width, height = call.height or 14, series = {} }, Figure)
end

local function as_tensor(formal, name, values)
  if type(values) ~= "table" and not core.is_tensor(values) then
    formal:blame(name, "TypeError", "Expected a tensor or an array of numbers but got " .. signature.show(values))
  end
  if type(values) == "table" and core.is_tensor(values[1]) then values = wick.stack(values) end
  if not core.is_tensor(values) then return wick.tensor(values, { dtype = "float64", device = "cpu" }) end
  if values:is_complex() then formal:blame(name, "TypeError", "Expected real numbers", "plot its abs() or angle()") end
  return values:detach():to("cpu", wick.float64)
end

---The span of the finite values, widened if they are all one.
local function span_of(values)
  values = values:masked_select(values:isfinite())
  if values:numel() == 0 then errors.raise("ValueError", "There is no finite value to plot") end
  local low, high = values:min():item(), values:max():item()
  local margin = low / 2 == high / 2 and math.max(0.5, math.abs(low) / 1000) or 0
  return { low = low - margin, high = high + margin }
end

local LINE = signature.new("line", "any y, *, any x=None, " .. SHARED)

local function lines_in(y)
  local lines = {}
  if type(y) == "table" and y[1] == nil then
    for i, name in ipairs(text.sorted_keys(y)) do
      lines[i] = { name = tostring(name), y = as_tensor(LINE, "y", y[name]) }
    end
    if lines[1] then return lines end
  end
  local is_list = type(y) == "table" and (type(y[1]) == "table" or core.is_tensor(y[1]) and y[1]:numel() > 1)
  local has_rows = core.is_tensor(y) and y.ndim == 2 and #y > 0 and y:size(2) > 1
  for i, values in ipairs(is_list and y or has_rows and y:unbind(1) or { y }) do
    lines[i] = { y = as_tensor(LINE, "y", values) }
  end
  return lines
end

---A line through some values, or several from a list, a table of names or the rows of a matrix. NaN leaves a gap.
---@param y any a tensor or a table
---@param options? {x?: wick.Tensor|number[], title?: string, width?: integer, height?: integer}
---@return wick.plot.Figure
function plot.line(y, options)
  local call = LINE:bind(1, options)
  local figure, all_x, all_y = new_figure(LINE, call), {}, {}
  for i, line in ipairs(lines_in(y)) do
    all_y[i] = wick.atleast_1d(line.y:squeeze())
    all_x[i] = call.x and as_tensor(LINE, "x", call.x) or wick.ones_like(all_y[i]):cumsum(1)
    if all_y[i].ndim > 1 or all_x[i].ndim ~= 1 or #all_x[i] ~= #all_y[i] then
      local message = "Expected a vector, and as many of x, but got shapes %s and %s"
      LINE:blame("y", "ShapeError", message:format(signature.show(line.y.shape), signature.show(all_x[i].shape)))
    end
    figure.series[i] = { name = line.name, x = all_x[i]:tolist(), y = all_y[i]:tolist() }
  end
  figure.x, figure.y = span_of(wick.cat(all_x)), span_of(wick.cat(all_y))
  return figure
end

local HISTOGRAM = signature.new("histogram", "any values, count bins=30, *, " .. SHARED)

---How many of the finite values fall in each of `bins` equal ranges.
---@param values wick.Tensor|number[]
---@param ... any `bins`, and the options `title`, `width` and `height`
---@return wick.plot.Figure
function plot.histogram(values, ...)
  local call = HISTOGRAM:bind(1, ...)
  if call.bins > LARGEST_SIDE then HISTOGRAM:blame("bins", "ValueError", "Expected at most " .. LARGEST_SIDE) end
  local figure, all = new_figure(HISTOGRAM, call), as_tensor(HISTOGRAM, "values", values)
  figure.bars, figure.x = true, span_of(all)
  -- Scaling by a power of two is exact, and keeps the widest span finite.
  local scale = figure.x.high - figure.x.low > 1e300 and 2 ^ -16 or 1
  local low, high = figure.x.low * scale, figure.x.high * scale
  local counts = (all:masked_select(all:isfinite()) * scale):histc(call.bins, low, high)
  local edges = wick.linspace(low, high, call.bins + 1, { dtype = "float64", device = "cpu" }) / scale
  figure.series[1], figure.y = { x = edges:tolist(), y = counts:tolist() }, { low = 0, high = counts:max():item() }
  return figure
end

local IMAGE = signature.new("image", "Tensor image, *, string title=None, count width=None")

---A picture, {height, width} or {channels, height, width}. uint8 runs from 0 to 255, and other dtypes from 0 to 1, or
---over their own span if that is wider.
---@param image wick.Tensor
---@param options? {title?: string, width?: integer}
---@return wick.plot.Figure
function plot.image(image, options)
  local figure = new_figure(IMAGE, IMAGE:bind(image, options))
  local pixels = as_tensor(IMAGE, "image", image.ndim == 2 and image:unsqueeze(1) or image)
  if pixels.ndim ~= 3 or #pixels > 4 then
    local message = "Expected {height, width}, or up to 4 channels before those, but got "
      .. signature.show(image.shape)
    IMAGE:blame("image", "ShapeError", message, "for {height, width, channels}, pass image:permute(3, 1, 2)")
  end
  local span = span_of(pixels)
  if image.dtype == wick.uint8 then
    span = { low = 0, high = 255 }
  elseif pixels:ge(0):logical_and(pixels:le(1)):logical_or(pixels:isnan()):all():item() then
    span = { low = 0, high = 1 }
  end
  figure.pixels = ((pixels - span.low) / (span.high - span.low)):nan_to_num():clamp(0, 1):float()
  return figure
end

return names.guard(plot, "wick.plot")
