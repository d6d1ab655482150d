---Names the values in a pickle's nested lists and dicts by the keys that lead to them, joined by dots.
local Span = require "wick.formats.span"
local kind = require("wick.formats.pickle").kind

local MAX_NESTING, NAME_BYTES_PER_BYTE = 64, 200
local STEPS = { list = 1, dict = 2 }

local function text_of(value)
  if type(value) ~= "number" then return tostring(value) end
  for digits = 15, 17 do
    local text = ("%." .. digits .. "g"):format(value)
    if tonumber(text) == value or digits == 17 then return (text:gsub(",", ".")) end
  end
end

---@return string key, any item
local function entry_at(span, container, i)
  if container.kind == "list" then return ("%d"):format(i - 1), container[i] end
  if type(container[i]) == "table" then span:fail("it has a key that is neither a string nor a number") end
  return text_of(container[i]), --[[@as string]]
    container[i + 1]
end

---A pickle can refer to one list many times, so a few bytes could stand for any number of names. This finds what they
---would come to, and looks at each container once.
local function check_names(span, root, pickle_bytes)
  local LEAF, UNFINISHED, known = { count = 0, bytes = 0, levels = 0 }, {}, {}
  local function measure(value, depth)
    local step = STEPS[kind(value)]
    if not step or #value == 0 then return LEAF end
    local below = known[value]
    if below == UNFINISHED then span:fail("it contains itself") end
    if depth + (below and below.levels or 1) > MAX_NESTING then
      span:fail(("it nests past the limit of %d levels"):format(MAX_NESTING))
    end
    if below then return below end
    known[value], below = UNFINISHED, { count = 0.0, bytes = 0.0, levels = 0 }
    for i = 1, #value, step do
      local key, item = entry_at(span, value, i)
      local inner, key_bytes = measure(item, depth + 1), #key + 1
      below.count = below.count + 1 + inner.count
      below.bytes = below.bytes + key_bytes * (1 + inner.count) + inner.bytes
      below.levels = math.max(below.levels, inner.levels + 1)
    end
    known[value] = below
    return below
  end
  local all = measure(root, 0)
  span:check_description(all.bytes)
  if all.bytes > NAME_BYTES_PER_BYTE * pickle_bytes then
    span:fail(("its names are past the limit of %d times the size of its pickle"):format(NAME_BYTES_PER_BYTE))
  end
end

---@param span wick.Span
---@param root any
---@param pickle_bytes integer
---@return table<string, table> tensors as the pickle has them
---@return table<string, string> metadata the numbers, strings and booleans
return function(span, root, pickle_bytes)
  check_names(span, root, pickle_bytes)
  local tensors, metadata = {}, {}
  local function visit(value, name, separator)
    local sort = kind(value)
    if sort == "tensor" then
      if tensors[name] then span:fail("two tensors are named " .. Span.quote(name)) end
      tensors[name] = value
    elseif STEPS[sort] then
      for i = 1, #value, STEPS[sort] do
        local key, item = entry_at(span, value, i)
        visit(item, name .. separator .. key, ".")
      end
    elseif type(value) ~= "table" then
      metadata[name] = text_of(value)
    end
  end
  visit(root, "", "")
  return tensors, metadata
end
