---Figures as characters: lines in Braille dots, bars in blocks, and images in half blocks or shades.
local axes = require "wick.tools.plot.axes"
local terminal = require "wick.tools.terminal"
local text = require "wick.tools.text"
local wick = require "wick"

local floor = math.floor

local typed = {}

local COLOURS = { "34", "33", "32", "31", "35", "36" }
local BLOCKS = { [0] = " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
---The bit of each of a Braille character's dots, two across and four down.
local DOT_BITS = { [0] = 1, 8, 2, 16, 4, 32, 64, 128 }

local function tinted(series, characters, colour)
  return colour and terminal.paint(COLOURS[(series - 1) % #COLOURS + 1], characters) or characters
end

local function line_cells(figure, colour)
  local bits, owners = {}, {}
  local function dot(x, y, series)
    x, y = floor(x + 0.5), floor(y + 0.5)
    local cell, bit = floor(y / 4) * figure.width + floor(x / 2), DOT_BITS[y % 4 * 2 + x % 2]
    local held = bits[cell] or 0
    bits[cell], owners[cell] = held % (2 * bit) < bit and held + bit or held, series
  end
  for number, series in ipairs(figure.series) do
    local from_x, from_y
    for i, value in ipairs(series.y) do
      local x, y = axes.fraction(figure.x, series.x[i]), axes.fraction(figure.y, value)
      if x and y then
        x, y = floor(x * (2 * figure.width - 1) + 0.5), floor((1 - y) * (4 * figure.height - 1) + 0.5)
        local across, up = (from_x or x) - x, (from_y or y) - y
        local steps = math.max(math.abs(across), math.abs(up), 1)
        for step = 0, steps - 1 do
          dot(x + across * step / steps, y + up * step / steps, number)
        end
      end
      from_x, from_y = y and x, x and y
    end
  end
  return function(row, column)
    local cell = (row - 1) * figure.width + column - 1
    if not bits[cell] then return " " end
    return tinted(owners[cell], string.char(0xE2, 0xA0 + floor(bits[cell] / 64), 0x80 + bits[cell] % 64), colour)
  end
end

---A column that covers several bins shows the tallest.
local function bar_cells(figure, colour)
  local counts = figure.series[1].y
  return function(row, column)
    local first, tallest = floor((column - 1) * #counts / figure.width) + 1, 0
    for bin = first, math.max(first, floor(column * #counts / figure.width)) do
      tallest = math.max(tallest, counts[bin])
    end
    local eighths = math.ceil(8 * figure.height * tallest / figure.y.high) - 8 * (figure.height - row)
    return eighths > 0 and tinted(1, BLOCKS[math.min(8, eighths)], colour) or " "
  end
end

---@param figure wick.plot.Figure
---@param colour boolean
---@return string
function typed.chart(figure, colour)
  local cell_at, rows = (figure.bars and bar_cells or line_cells)(figure, colour), {}
  local labels = { [figure.height] = axes.label(figure.y, 0) }
  labels[1] = axes.label(figure.y, 1)
  local margin = math.max(#labels[1], #labels[figure.height])
  local function add(label, line)
    rows[#rows + 1] = (" "):rep(margin - #label) .. label .. " " .. line
  end
  for row = 1, figure.height do
    local cells = { labels[row] and "┤" or "│" }
    for column = 1, figure.width do
      cells[column + 1] = cell_at(row, column)
    end
    add(labels[row] or "", table.concat(cells):match("^.*[^ ]"))
  end
  local first, last = axes.label(figure.x, 0), axes.label(figure.x, 1)
  add("", "└" .. ("─"):rep(figure.width))
  add("", " " .. first .. (" "):rep(math.max(1, figure.width - #first - #last)) .. last)
  for number, series in ipairs(figure.series) do
    if series.name then add("", " " .. tinted(number, "──", colour) .. " " .. text.printable(series.name)) end
  end
  return table.concat(rows, "\n")
end

local SHADES = { [0] = " ", "░", "▒", "▓", "█" }

---A character is twice as tall as it is wide. In colour it shows two pixels, as its ink and its paper.
---@param figure wick.plot.Figure
---@param colour boolean
---@return string
function typed.image(figure, colour)
  local pixels = figure.pixels --[[@as wick.Tensor]]
  pixels = #pixels < 3 and pixels:narrow(1, 1, 1):expand(3, -1, -1) or pixels:narrow(1, 1, 3)
  local width = math.min(figure.width, 2 * pixels:size(3))
  local height = math.min(math.ceil(width * pixels:size(2) / pixels:size(3) / 2), 500)
  local small = wick.nn.functional.adaptive_avg_pool2d(pixels, { colour and 2 * height or height, width })
  local values = (colour and (small * 255):permute(2, 3, 1) or small:mean(1) * #SHADES):round():long():tolist()
  local rows = {}
  for row = 1, height do
    local cells = {}
    for column = 1, width do
      cells[column] = colour
          and ("\27[38;2;%s;48;2;%sm▀"):format(
            table.concat(values[2 * row - 1][column], ";"),
            table.concat(values[2 * row][column], ";")
          )
        or SHADES[values[row][column]]
    end
    rows[row] = table.concat(cells) .. (colour and "\27[0m" or "")
  end
  return table.concat(rows, "\n")
end

return typed
