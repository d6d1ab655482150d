---Placing values along an axis, and labelling it.

local axes = {}

---How far along the span a value is, from 0 to 1; nil if it is not finite. Halves keep the widest span finite.
---@param span {low: number, high: number}
---@param value number
---@return number?
function axes.fraction(span, value)
  local fraction = (value / 2 - span.low / 2) / (span.high / 2 - span.low / 2)
  return fraction > -math.huge and fraction < math.huge and math.max(0, math.min(1, fraction)) or nil
end

local function magnitude(value)
  return math.floor(math.log(value) / math.log(10))
end

---The value at a fraction of the span, with enough digits to tell it from the ends.
---@param span {low: number, high: number}
---@param fraction number
---@return string
function axes.label(span, fraction)
  local size = math.max(math.abs(span.low), math.abs(span.high))
  local digits =
    math.max(3 + magnitude(size / (span.high / 2 - span.low / 2) / 2), size < 1e7 and magnitude(size) + 1 or 0)
  local format = "%." .. math.max(3, math.min(17, digits)) .. "g"
  return (format:format(span.low * (1 - fraction) + span.high * fraction):gsub(",", "."))
end

return axes
