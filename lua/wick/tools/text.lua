---Figures and tables as the tools print them, whatever the locale.

local text = {}

---To three significant digits.
---@param value number
---@return string
function text.number(value)
  local size = math.abs(value)
  return (((size >= 100 and size < 1e7) and "%.0f" or "%.3g"):format(value):gsub(",", "."))
end

local function scaled(value, units)
  local unit = 1
  while value >= 999.5 and unit < #units do
    value, unit = value / 1000, unit + 1
  end
  return text.number(value) .. " " .. units[unit]
end

---@param bytes number
---@return string
function text.bytes(bytes)
  return scaled(bytes, { "B", "kB", "MB", "GB", "TB" })
end

---@param seconds number
---@return string
function text.duration(seconds)
  return scaled(seconds * 1e9, { "ns", "µs", "ms", "s" })
end

---With a comma between thousands.
---@param count number
---@return string
function text.count(count)
  return (("%.0f"):format(count):reverse():gsub("(%d%d%d)", "%1,"):reverse():gsub("^,", ""))
end

---How many characters some UTF-8 has.
---@param line string
---@return integer
function text.width(line)
  return select(2, line:gsub("[^\128-\191]", ""))
end

---Text from a file, with the control characters that would steer a terminal spelled out.
---@param line string
---@return string
function text.printable(line)
  local function spell(character)
    return ("\\%03d"):rep(#character):format(character:byte(1, -1))
  end
  return (line:gsub("[%z\1-\31\127]", spell):gsub("\194[\128-\159]", spell))
end

---Lines up rows of cells.
---@param rows string[][]
---@param sides string "l" or "r" for each column
---@return string
function text.table(rows, sides)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do
      widths[i] = math.max(widths[i] or 0, text.width(cell))
    end
  end
  for at, row in ipairs(rows) do
    local cells = {}
    for i, cell in ipairs(row) do
      local padding = (" "):rep(widths[i] - text.width(cell))
      cells[i] = sides:sub(i, i) == "r" and padding .. cell or cell .. padding
    end
    lines[at] = table.concat(cells, "  "):match("^.*%S") or ""
  end
  return table.concat(lines, "\n")
end

---Sets words in as many columns as fit.
---@param words string[]
---@param width integer
---@return string
function text.columns(words, width)
  local widest, rows = 0, {}
  for _, word in ipairs(words) do
    widest = math.max(widest, #word + 2)
  end
  local height = math.ceil(#words / math.max(1, math.floor(width / widest)))
  for i, word in ipairs(words) do
    local at = (i - 1) % height + 1
    rows[at] = rows[at] or {}
    table.insert(rows[at], word)
  end
  return text.table(rows, "")
end

---@param map table<string, any>
---@return string[]
function text.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  return keys
end

return text
