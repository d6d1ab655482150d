-- Draws the first table of the page on performance, which it reads from its input, as SVG bars on a scale of doublings.
local LEFT, DOUBLING, ROW, TOP, DOUBLINGS = 470, 56, 20, 28, 6

local rows = {}
for line in io.read("*a"):match("\n| %-%-%-[^\n]*\n(.-\n)\n"):gmatch("[^\n]+") do
  local work, peer, ratio, target = line:match("^| (.-) |.-| (%a[%a.]* ?%a*).-| ([%d.]+) | *([%d.]*).-|$")
  local label = (work .. ", against " .. peer):gsub("[`<&]", "")
  rows[#rows + 1] = { label = label, ratio = tonumber(ratio), target = tonumber(target) }
end

local function place(ratio)
  return LEFT + DOUBLING * (1 + math.log(ratio) / math.log(2))
end

local function draw(format, ...)
  io.write(format:format(...), "\n")
end

local width, height = LEFT + DOUBLING * (DOUBLINGS + 2), TOP + ROW * #rows + 8
draw(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">',
  width,
  height
)
draw('<rect width="100%%" height="100%%" fill="white"/>')
for doubling = -1, DOUBLINGS do
  local x = place(2 ^ doubling)
  draw(
    '<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0f" y="16" text-anchor="middle">%g×</text>',
    x,
    TOP - 6,
    height,
    x,
    2 ^ doubling
  )
end
for i, row in ipairs(rows) do
  local y, one, tip = TOP + ROW * (i - 1), place(1), place(row.ratio)
  local colour = row.target and row.ratio < row.target and "#d98a2b" or "#3572a5"
  draw('<text x="%d" y="%d" text-anchor="end">%s</text>', LEFT - 8, y + 12, row.label)
  draw(
    '<rect x="%.0f" y="%d" width="%.0f" height="14" fill="%s"/>',
    math.min(one, tip),
    y + 1,
    math.abs(tip - one),
    colour
  )
  if row.target then draw('<path d="M%.0f %dv18" stroke="black" stroke-width="2"/>', place(row.target), y - 1) end
end
draw("</svg>")
