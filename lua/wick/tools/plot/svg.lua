---A chart as SVG. Coordinates are whole numbers on a fine grid, so that no locale puts a comma in one.
local axes = require "wick.tools.plot.axes"
local text = require "wick.tools.text"

local LEFT, RIGHT, TOP, BOTTOM, TICKS = 800, 6100, 400, 3600, 4
local COLOURS = { "#2b6cb0", "#dd6b20", "#2f855a", "#c53030", "#805ad5", "#00838f" }
local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }
local OPENING = '<svg xmlns="http://www.w3.org/2000/svg" width="640" height="400" viewBox="0 0 6400 4000" '
  .. 'font-family="sans-serif" font-size="120">\n<rect width="6400" height="4000" fill="white"/>'

local function across(fraction)
  return LEFT + fraction * (RIGHT - LEFT)
end

local function down(fraction)
  return BOTTOM + fraction * (TOP - BOTTOM)
end

local function words(x, y, anchor, content, colour)
  local element = '<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%s</text>'
  return element:format(x, y, anchor, colour or "black", (text.printable(content):gsub("[&<>]", ENTITIES)))
end

local function line(figure, series, colour)
  local steps, joined = {}, false
  for i, value in ipairs(series.y) do
    local x, y = axes.fraction(figure.x, series.x[i]), axes.fraction(figure.y, value)
    -- A step of no length makes a dot of a point that has no neighbour.
    if x and y then steps[#steps + 1] = (joined and "L%.0f %.0f" or "M%.0f %.0fh0"):format(across(x), down(y)) end
    joined = x ~= nil and y ~= nil
  end
  local element =
    '<path d="%s" fill="none" stroke="%s" stroke-width="16" stroke-linecap="round" stroke-linejoin="round"/>'
  return element:format(table.concat(steps), colour)
end

local function bars(figure, series, colour)
  local steps = {}
  for i, count in ipairs(series.y) do
    local left, right = across((i - 1) / #series.y), across(i / #series.y)
    steps[i] = ("M%.0f %dV%.0fH%.0fV%dz"):format(left, BOTTOM, down(count / figure.y.high), right, BOTTOM)
  end
  return ('<path d="%s" fill="%s"/>'):format(table.concat(steps), colour)
end

---@param figure wick.plot.Figure
---@return string
return function(figure)
  local parts = { OPENING, figure.title and words(across(0.5), TOP - 150, "middle", figure.title) }
  for tick = 0, TICKS do
    local x, y = across(tick / TICKS), down(tick / TICKS)
    local grid = '<path d="M%d %.0fH%dM%.0f %dV%d" stroke="#ddd" stroke-width="8"/>'
    parts[#parts + 1] = grid:format(LEFT, y, RIGHT, x, TOP, BOTTOM)
    parts[#parts + 1] = words(x, BOTTOM + 200, "middle", axes.label(figure.x, tick / TICKS))
    parts[#parts + 1] = words(LEFT - 60, y + 40, "end", axes.label(figure.y, tick / TICKS))
  end
  for i, series in ipairs(figure.series) do
    local colour = COLOURS[(i - 1) % #COLOURS + 1]
    parts[#parts + 1] = (figure.bars and bars or line)(figure, series, colour)
    parts[#parts + 1] = series.name and words(RIGHT - 60, TOP + 160 * i, "end", series.name, colour)
  end
  return table.concat(parts, "\n") .. "\n</svg>\n"
end
