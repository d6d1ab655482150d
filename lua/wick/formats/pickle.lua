---Python's pickles, read as data. Nothing is imported or called: a name means only what the caller's table says.
---
---Numbers, strings and booleans become Lua's. Any other value is a table with a `kind`: "none"; "list", for tuples
---and sets too; "dict", with each key followed by its value; or whatever the caller makes.
local Span = require "wick.formats.span"
local wick = require "wick"

local pickle = {}

---@class wick.PickleRules
---@field global fun(name: string): table what a name stands for. If that has `call`, it takes the list of arguments
---@field persistent fun(id: any): table

local NONE = { kind = "none" }
local STOP, MAX_NAME_BYTES = ("."):byte(), 1000

---@return string
function pickle.kind(value)
  return type(value) == "table" and value.kind or type(value)
end

local Machine = {}
Machine.__index = Machine

function Machine:fail(cause)
  self.span:fail(("its pickle is malformed at byte %d: %s"):format(self.span.at, cause))
end

function Machine:push(value)
  self.stack[#self.stack + 1] = value
end

function Machine:top(kind)
  local value = self.stack[#self.stack]
  if #self.stack <= (self.marks[#self.marks] or 0) then self:fail("a value is missing") end
  if kind and pickle.kind(value) ~= kind then self:fail("expected a " .. kind) end
  return value
end

function Machine:pop(kind)
  self:top(kind)
  return table.remove(self.stack)
end

---The last `count` values, or with no count those since the mark.
function Machine:pop_list(count)
  count = count or #self.stack - (table.remove(self.marks) or self:fail("a mark is missing"))
  local items = { kind = "list" }
  for i = 1, count do
    items[i] = false
  end
  for i = count, 1, -1 do
    items[i] = self:pop()
  end
  return items
end

function Machine:line()
  local characters = {}
  for i = 1, MAX_NAME_BYTES do
    characters[i] = self.span:take(1)
    if characters[i] == "\n" then return table.concat(characters, "", 1, i - 1) end
  end
  self:fail("a name is too long")
end

local function constant(value)
  return function(self)
    self:push(value)
  end
end

local function empty(kind)
  return function(self)
    self:push({ kind = kind })
  end
end

local function integer(size, signed)
  return function(self)
    self:push(self.span:exact_integer(size or self.span:byte(), signed))
  end
end

local function text(size)
  return function(self)
    self:push(self.span:take(self.span:integer(size)))
  end
end

local function tuple(count)
  return function(self)
    self:push(self:pop_list(count))
  end
end

local function extend(kind, count)
  return function(self)
    local items = self:pop_list(count)
    local container = self:top(kind)
    if kind == "dict" and #items % 2 == 1 then self:fail("a key has no value") end
    for _, item in ipairs(items) do
      container[#container + 1] = item
    end
  end
end

local function remember(size)
  return function(self)
    self.memo[size and self.span:integer(size) or self.remembered] = self:top()
    self.remembered = self.remembered + 1
  end
end

local function recall(size)
  return function(self)
    local value = self.memo[self.span:integer(size)]
    if value == nil then self:fail("it refers to nothing") end
    self:push(value)
  end
end

local function skip(size)
  return function(self)
    self.span:take(size)
  end
end

local function call(self)
  local arguments, callee = self:pop("list"), self:pop()
  if type(callee) ~= "table" or not callee.call then self:fail("it calls what is not a function") end
  self:push(callee.call(arguments))
end

-- src/io/survey.c must know the size of each one's operand.
-- stylua: ignore
local OPCODES = {
  ["\128"] = skip(1), ["\149"] = skip(8), -- the protocol, and a frame's length
  N = constant(NONE), ["\136"] = constant(true), ["\137"] = constant(false),
  K = integer(1), M = integer(2), J = integer(4, true), ["\138"] = integer(nil, true),
  U = text(1), T = text(4), C = text(1), B = text(4), X = text(4), ["\140"] = text(1), ["\150"] = text(8),
  [")"] = tuple(0), ["\133"] = tuple(1), ["\134"] = tuple(2), ["\135"] = tuple(3), t = tuple(), ["\145"] = tuple(),
  ["]"] = empty("list"), ["\143"] = empty("list"), a = extend("list", 1), e = extend("list"), ["\144"] = extend("list"),
  ["}"] = empty("dict"), s = extend("dict", 2), u = extend("dict"),
  q = remember(1), r = remember(4), ["\148"] = remember(), h = recall(1), j = recall(4),
  R = call, ["\129"] = call,
  b = Machine.pop, -- an object's attributes, such as a state dict's `_metadata`
}

OPCODES["("] = function(self)
  self.marks[#self.marks + 1] = #self.stack
end

function OPCODES:G()
  self:push(Span.of_string(self.span:take(8):reverse()):numbers(1, wick.float64)[1])
end

function OPCODES:c()
  local module = self:line()
  self:push(self.rules.global(module .. "." .. self:line()))
end

OPCODES["\147"] = function(self)
  local name, module = self:pop("string"), self:pop("string")
  self:push(self.rules.global(module .. "." .. name))
end

function OPCODES:Q()
  self:push(self.rules.persistent(self:pop()))
end

---Reads one pickle, from where the span is. One that is deflated is limited by its size instead of its instructions.
---@param span wick.Span
---@param rules wick.PickleRules
---@return any
function pickle.read(span, rules)
  local machine =
    setmetatable({ span = span, rules = rules, stack = {}, marks = {}, memo = {}, remembered = 0 }, Machine)
  if not span.packed_size then span:survey("pickle") end
  while true do
    local code = span:byte()
    if code == STOP then return machine:pop() end
    local step = OPCODES[string.char(code)] or machine:fail(("%d is not an instruction for data"):format(code))
    step(machine)
  end
end

return pickle
