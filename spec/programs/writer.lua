-- Writes a seeded random program, as text that is both Lua and Python. runner.lua and reference.py each define its few
-- words, so neither knows anything about operators.
local unpack = rawget(table, "unpack") or rawget(_G, "unpack")

local writer = {}

writer.NOISE_LENGTH = 2 ^ 21

local Code = {}

local function code(text)
  return setmetatable({ text = text }, Code)
end

local spell

local function spell_all(values, count)
  local words = {}
  for i = 1, count do
    words[i] = spell(values[i])
  end
  return table.concat(words, ", ")
end

local function spell_keywords(keywords)
  local words = {}
  for key, value in pairs(keywords) do
    words[#words + 1] = ("named(%q, %s)"):format(key, spell(value))
  end
  table.sort(words)
  return table.concat(words, ", ")
end

function spell(value)
  if value == nil then return "none" end
  if type(value) == "boolean" then return value and "yes" or "no" end
  if type(value) == "number" then return ("%.17g"):format(value) end
  if type(value) == "string" then return ("%q"):format(value) end
  if getmetatable(value) == Code then return value.text end
  if type(next(value)) == "string" then return spell_keywords(value) end
  return ("list(%s)"):format(spell_all(value, #value))
end

local function word(name)
  return function(...)
    return code(("%s(%s)"):format(name, spell_all({ ... }, select("#", ...))))
  end
end

-- call("linalg.det", x, {key = value}) is wick's or PyTorch's function, and method("add_", x, y) a tensor's.
writer.call, writer.method, writer.dtype = word("call"), word("method"), word("dtype")
-- at(2) is a dimension or a position as Lua counts it. positions(x) takes a tensor of offsets from 0 to the language's
-- positions, and offsets(x) goes back.
writer.at, writer.positions, writer.offsets = word("at"), word("positions"), word("offsets")

local input, variable, keep = word("input"), word("variable"), word("keep")

function writer.product(sizes)
  local count = 1
  for _, size in ipairs(sizes) do
    count = count * size
  end
  return count
end

---A copy of a list, with one item replaced if `place` is given.
function writer.with(list, place, item)
  local copy = {}
  for i, own in ipairs(list) do
    copy[i] = i == place and item or own
  end
  return copy
end

function writer.words(text)
  local list = {}
  for item in text:gmatch("%S+") do
    list[#list + 1] = item
  end
  return list
end

local Program = {}
Program.__index = Program

function writer.new(seed)
  local program = setmetatable({ state = seed, lines = {}, count = 0 }, Program)
  for _ = 1, 3 do
    program.state = (program.state * 65599 + math.floor(program.state / 251)) % 2147483646 + 1
  end
  -- The largest have enough elements for the pool, and those before for whole vectors and their tails.
  program.budget = program:pick({ 8, 40, 300, 3000, 3000, 100000, 250000 })
  program.wants_gradients = program:chance(2)
  return program
end

function Program:fraction()
  self.state = self.state * 48271 % 2147483647
  return self.state / 2147483647
end

function Program:integer(least, most)
  return least + math.floor(self:fraction() * (most - least + 1))
end

function Program:chance(one_in)
  return self:integer(1, one_in) == 1
end

function Program:pick(list)
  return list[self:integer(1, #list)]
end

---`value`, or half of the time nil.
function Program:maybe(value)
  if self:chance(2) then return value end
end

function Program:shuffled(list)
  local items = writer.with(list)
  for i = #items, 2, -1 do
    local j = self:integer(1, i)
    items[i], items[j] = items[j], items[i]
  end
  return items
end

function Program:order(count)
  local places = {}
  for i = 1, count do
    places[i] = i
  end
  return self:shuffled(places)
end

---Positive sizes whose product is at most the budget, some at or beside a multiple of a vector's length.
function Program:shape(ndim, budget)
  local sizes, left = {}, budget or self.budget
  for d = 1, ndim do
    local size = math.floor(left ^ (d == ndim and 1 or math.min(1, 2 * self:fraction() / (ndim - d + 1))))
    if size > 17 then size = self:chance(2) and size - size % 16 - self:integer(0, 1) or size - self:integer(0, 15) end
    sizes[d], left = size, left / size
  end
  return self:shuffled(sizes)
end

---Like `shape`, with any number of dimensions, and now and then no elements.
function Program:any_shape(least_ndim)
  local sizes = self:shape(self:chance(20) and least_ndim or self:integer(math.max(least_ndim, 1), 4))
  return #sizes > 0 and self:chance(40) and writer.with(sizes, self:integer(1, #sizes), 0) or sizes
end

---A shape that broadcasts to `sizes`.
function Program:broadcast(sizes)
  if self:chance(2) then return sizes end
  local smaller = {}
  for d = self:chance(2) and 1 or self:integer(1, #sizes + 1), #sizes do
    smaller[#smaller + 1] = self:chance(3) and 1 or sizes[d]
  end
  return smaller
end

local FLOATING = writer.words "float32 float32 float32 float32 float64 float64 float16 bfloat16"
local INTEGRAL = writer.words "bool uint8 int8 int16 int32 int64 int64"

function Program:floating()
  return self:pick(FLOATING)
end

function Program:integral()
  return self:pick(INTEGRAL)
end

function Program:real()
  return self:chance(3) and self:integral() or self:floating()
end

function Program:any_dtype()
  return self:chance(8) and self:pick({ "complex64", "complex128" }) or self:real()
end

function writer.is_inexact(dtype)
  return dtype:find("float") ~= nil or dtype:find("complex") ~= nil
end

---Names the first `count` results of an expression.
function Program:let(expression, count)
  local names = {}
  for i = 1, count or 1 do
    self.count = self.count + 1
    names[i] = code("x" .. self.count)
  end
  self.lines[#self.lines + 1] = spell_all(names, #names) .. " = " .. expression.text
  return unpack(names)
end

---Adds to the results that are compared.
function Program:keep(...)
  self.lines[#self.lines + 1] = keep(...).text
end

local function innermost_first(program, ndim)
  local order = {}
  for d = 1, ndim do
    order[d] = ndim + 1 - d
  end
  if ndim > 2 and program:chance(5) then
    table.insert(order, 1, table.remove(order, ndim - 1)) -- channels last
  elseif program:chance(4) then
    return program:shuffled(order)
  end
  return order
end

local function lay_out(program, sizes, may_overlap)
  local strides, step, is_dense = {}, 1, program:chance(2) or writer.product(sizes) > writer.NOISE_LENGTH / 16
  for _, d in ipairs(innermost_first(program, #sizes)) do
    if not is_dense and program:chance(3) then step = step + program:integer(1, 3) end
    strides[d] = not is_dense and may_overlap and program:chance(8) and 0 or step
    if strides[d] > 0 then step = step * math.max(sizes[d], 1) end
  end
  return strides, step
end

---An input of any layout. Its `kind` of values is "normal", "unit" (between 0 and 1), "coarse" (small whole numbers) or
---"wild" (with zeros, infinities and NaN). `use` is "constant" for one that never has a gradient, or "written" for one
---whose whole memory is then a result, so that a write outside the view shows.
function Program:tensor(sizes, dtype, kind, use)
  local strides, span = lay_out(self, sizes, use ~= "written")
  local offset = self:chance(3) and self:integer(1, 5) or 0
  -- Which part of a complex result becomes NaN differs between libraries.
  if not writer.is_inexact(dtype) or kind == "wild" and dtype:find("complex") then kind = "coarse" end
  kind = kind or "normal"
  local x = self:let(input(kind, self:integer(0, 9999), span + offset, dtype, sizes, strides, offset, use == "written"))
  local has_gradient = self.wants_gradients and not use and kind ~= "wild" and writer.is_inexact(dtype)
  return has_gradient and not self:chance(6) and self:let(variable(x)) or x
end

---A kind of values for an operator that should cope with any.
function Program:any_kind()
  return self:pick({ "normal", "normal", "coarse", "wild" })
end

---A product, or an activation of it, which a compiled program fuses. Rounding could flip a ReLU's gradient.
function Program:activate(product)
  local name = self:pick({ "gelu", "silu", self.wants_gradients and "tanh" or "relu" })
  return self:chance(2) and product or writer.call("nn.functional." .. name, product)
end

---Positions in a dimension of `size`, some of them repeated.
function Program:index(sizes, size)
  local scaled = writer.call("mul", self:tensor(sizes, "float64", "unit", "constant"), size)
  return self:let(writer.positions(writer.method("long", scaled)))
end

---Positions in dimension `dim`, which has `size`, of which none is repeated along it.
function Program:distinct_index(sizes, dim, size)
  local keys = self:tensor(writer.with(sizes, dim, size), "float32", "unit", "constant")
  local order = writer.call("argsort", keys, { dim = writer.at(dim), stable = true })
  return self:let(writer.call("narrow", order, writer.at(dim), writer.at(1), sizes[dim]))
end

function Program:text()
  return table.concat(self.lines, "\n") .. "\n"
end

return writer
