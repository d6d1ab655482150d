---The part of Jinja that chat templates use. Each expression and statement is parsed to a function of the variables.
local core = require "wick.core"
local values = require "wick.tokenizer.jinja_values"

local fail, is_true = values.fail, values.is_true

local MOST_TOKENS, DEEPEST = 1e5, 100
local ESCAPES = { n = "\n", t = "\t", r = "\r", ["\\"] = "\\", ["'"] = "'", ['"'] = '"' }
local PAIRS = { ["=="] = true, ["!="] = true, ["<="] = true, [">="] = true, ["//"] = true }

local function unescape(letter, digits)
  if letter == "u" and #digits == 4 then return core.decode_json('"\\u' .. digits .. '"') end
  if letter:find("[uUNx0-7abfv\n]") then fail("has the escape \\%s, which wick cannot read", letter) end
  return (ESCAPES[letter] or ("\\" .. letter)) .. digits
end

---A token is a word or a symbol as a string, or {literal}. Gives it and the position after it.
local function read_token(source, at)
  local quote = source:match("^['\"]", at)
  if quote then
    local last = at
    repeat
      last = source:find("[\\" .. quote .. "]", source:sub(last, last) == "\\" and last + 2 or last + 1)
    until not last or source:sub(last, last) == quote
    if not last then fail("has a string with no end") end
    return { (source:sub(at + 1, last - 1):gsub("\\(.)(%x?%x?%x?%x?)", unescape)) }, last + 1
  end
  local word = source:match("^[%w_]+", at) or source:sub(at, PAIRS[source:sub(at, at + 1)] and at + 1 or at)
  if word == "" then fail("has a tag with no end") end
  return word:find("^%d+$") and { tonumber(word) } or word, at + #word
end

---Adds the tokens inside a tag. Gives the closer's sign and the position after it.
local function read_tag(source, at, closer, tokens)
  local depth = 0
  while true do
    at = source:find("%S", at) or #source + 1
    local sign, after = source:match("^([+-]?)" .. closer .. "()", at)
    if after and depth == 0 then return sign, after end
    if #tokens > MOST_TOKENS then fail("is too long") end
    tokens[#tokens + 1], at = read_token(source, at)
    depth = depth + (tokens[#tokens] == "{" and 1 or tokens[#tokens] == "}" and -1 or 0)
  end
end

local function trim_end(text, class)
  local last = #text
  while last > 0 and text:find(class, last) == last do
    last = last - 1
  end
  return text:sub(1, last)
end

---Text becomes a printed literal. As in transformers, a statement alone on its line takes the whole line with it.
local function tokenize(source)
  local tokens, at = {}, 1
  repeat
    local first, last, kind, sign = source:find("{([{%%#])([+-]?)", at)
    local text = source:sub(at, first and first - 1)
    if sign == "-" then text = trim_end(text, "^%s") end
    if sign == "" and kind ~= "{" then
      local kept = trim_end(text, "^[ \t]")
      if at + #kept == 1 or source:sub(at + #kept - 1, at + #kept - 1) == "\n" then text = kept end
    end
    for _, token in ipairs({ "{{", { text }, "}}" }) do
      tokens[#tokens + 1] = token
    end
    if kind == "#" then
      sign, at = source:match("([+-]?)#}()", last + 1)
      if not at then fail("has a comment with no end") end
    elseif kind then
      tokens[#tokens + 1] = "{" .. kind
      sign, at = read_tag(source, last + 1, kind == "{" and "}}" or "%%}", tokens)
      tokens[#tokens + 1] = kind == "{" and "}}" or "%}"
    end
    if kind then at = source:match(sign == "-" and "^%s*()" or sign == "" and kind ~= "{" and "^\n?()" or "^()", at) end
    if #tokens > MOST_TOKENS then fail("is too long") end
  until not kind
  return tokens
end

local Parser = {}
Parser.__index = Parser

function Parser:take(token)
  local found = self.tokens[self.at] == token
  if found then self.at = self.at + 1 end
  return found
end

function Parser:next()
  self.at = self.at + 1
  return self.tokens[self.at - 1] or fail("ends early")
end

function Parser:expect(token)
  if not self:take(token) then fail("lacks a '%s'", token) end
end

function Parser:name()
  local token = self:next()
  return type(token) == "string" and token:match("^[%a_].*") or fail("has a symbol where a name belongs")
end

---Counts towards the limit on nesting. The caller puts `depth` back.
function Parser:deepen()
  self.depth = self.depth + 1
  if self.depth > 10 * DEEPEST then fail("is nested too deeply") end
end

---@return function
local function constant(value)
  return function()
    return value
  end
end

---Items up to a closing bracket, by position, as `name = value` or as `key: value`.
function Parser:collection(closer)
  local keys, items = {}, {}
  while not self:take(closer) do
    local key = constant(#items + 1)
    if self.tokens[self.at + 1] == "=" then key = constant(self:name()) end
    self:take("=")
    local item = self:expression()
    if self:take(":") then
      key, item = item, self:expression()
    end
    keys[#keys + 1], items[#items + 1] = key, item
    if self.tokens[self.at] ~= closer then self:expect(",") end
  end
  return function(scope)
    local made = {}
    for i, item in ipairs(items) do
      local key = keys[i](scope)
      made[key == key and key or values.NONE] = item(scope)
    end
    return made
  end
end

local CONSTANTS = { ["true"] = true, ["false"] = false, none = values.NONE }

function Parser:primary()
  if type(self.tokens[self.at]) == "table" then return constant(self:next()[1]) end
  if self:take("[") then return self:collection("]") end
  if self:take("{") then return self:collection("}") end
  if self:take("(") then
    local inner = self:expression()
    if self:take(")") then return inner end
    self:expect(",")
    local rest = self:collection(")")
    return function(scope)
      return values.operators["+"]({ inner(scope) }, rest(scope))
    end
  end
  local name = self:name()
  if CONSTANTS[name:lower()] ~= nil then return constant(CONSTANTS[name:lower()]) end
  local arguments = self:take("(") and self:collection(")")
  return function(scope)
    if arguments then return values.lookup("function", values.functions, name)(arguments(scope)) end
    return scope[name]
  end
end

---A filter, method or test is looked up when it is reached, so that an unused branch may name any.
function Parser:applied(what, known, subject, name)
  local arguments = self:take("(") and self:collection(")") or constant({})
  return function(scope)
    return values.apply(what, known, name, subject(scope), arguments(scope))
  end
end

local function binary(operator, left, right)
  return function(scope)
    return operator(left(scope), right(scope))
  end
end

local function negation(operand)
  return function(scope)
    return not is_true(operand(scope))
  end
end

function Parser:subscript(subject)
  local bounds = {}
  repeat
    local is_empty = self.tokens[self.at] == ":" or self.tokens[self.at] == "]"
    bounds[#bounds + 1] = is_empty and constant(nil) or self:expression()
  until not self:take(":")
  self:expect("]")
  if #bounds == 1 then return binary(values.index, subject, bounds[1]) end
  return function(scope)
    return values.slice(subject(scope), bounds[1](scope), bounds[2](scope), bounds[3] and bounds[3](scope))
  end
end

function Parser:postfix()
  self:deepen()
  if self:take("-") then return binary(values.operators["-"], constant(0), self:postfix()) end
  local value = self:primary()
  while true do
    self:deepen()
    if self:take(".") then
      local name = self:name()
      value = self.tokens[self.at] == "(" and self:applied("method", values.filters, value, name)
        or binary(values.index, value, constant(name))
    elseif self:take("[") then
      value = self:subscript(value)
    elseif self:take("|") then
      value = self:applied("filter", values.filters, value, self:name())
    elseif self:take("is") then
      local is_negated = self:take("not")
      value = self:applied("test", values.tests, value, self:name())
      if is_negated then value = negation(value) end
    else
      return value
    end
  end
end

local NOT = 3
local BINDING =
  { ["or"] = 1, ["and"] = 2, ["+"] = 5, ["-"] = 5, ["~"] = 6, ["*"] = 7, ["/"] = 7, ["//"] = 7, ["%"] = 7 }
for _, comparison in ipairs({ "==", "!=", "<", ">", "<=", ">=", "in", "not" }) do
  BINDING[comparison] = 4
end

local function logical(stops_at, left, right)
  return function(scope)
    local value = left(scope)
    if is_true(value) == stops_at then return value end
    return right(scope)
  end
end

---An expression whose operators all bind more tightly than `floor`.
function Parser:operation(floor)
  self:deepen()
  local left = self:take("not") and negation(self:operation(NOT)) or self:postfix()
  while (BINDING[self.tokens[self.at]] or 0) > floor do
    local symbol = self:next()
    if symbol == "not" then self:expect("in") end
    local right, operator = self:operation(BINDING[symbol]), values.operators[symbol]
    left = operator and binary(operator, left, right) or logical(symbol == "or", left, right)
  end
  return left
end

local function choice(condition, chosen, otherwise)
  return function(scope, out)
    return (is_true(condition(scope)) and chosen or otherwise)(scope, out)
  end
end

function Parser:expression()
  local depth = self.depth
  local value = self:operation(0)
  if self:take("if") then
    value = choice(self:operation(0), value, self:take("else") and self:expression() or constant(nil))
  end
  self.depth = depth
  return value
end

---Each parses what follows its word. The function that it gives appends to `out`, and may return "break" or "continue".
local statements = {}

---Up to one of the words in `ends`, which it gives too.
function Parser:block(ends)
  local depth, parts, ending = self.depth, {}, nil
  self.depth = depth + 9
  self:deepen()
  while not ending and (self.tokens[self.at] or next(ends)) do
    if self:next() == "{{" then
      local value = self:expression()
      self:expect("}}")
      parts[#parts + 1] = function(scope, out)
        out[#out + 1] = values.text(value(scope))
      end
    else
      local word = self:name()
      ending = ends[word] and word
      if not ending then
        local statement = values.lookup("statement", statements, word)(self)
        parts[#parts + 1] = statement
        self:expect("%}")
      end
    end
  end
  self.depth = depth
  return function(scope, out)
    for _, part in ipairs(parts) do
      local jump = part(scope, out)
      if jump then return jump end
    end
  end,
    ending
end

function Parser:body(ends)
  self:expect("%}")
  return self:block(ends)
end

statements["if"] = function(parser)
  local depth = parser.depth
  parser:deepen()
  local condition = parser:expression()
  local chosen, ending = parser:body({ elif = true, ["else"] = true, endif = true })
  local otherwise = ending == "elif" and statements["if"](parser) or ending == "else" and parser:body({ endif = true })
  parser.depth = depth
  return choice(condition, chosen, otherwise or constant(nil))
end

statements["for"] = function(parser)
  local names, start = {}, parser.at
  repeat
    names[#names + 1] = parser:name()
  until not parser:take(",")
  parser:expect("in")
  local source = parser:operation(0)
  local condition = parser:take("if") and parser:expression() or constant(true)
  local body = parser:body({ endfor = true })
  local steps = parser.at - start
  return function(outer, out)
    local scopes, kept = {}, {}
    for _, item in ipairs(values.items(source(outer))) do
      values.spend(steps)
      local scope = setmetatable({ [names[1]] = item }, { __index = outer })
      for i = 1, names[2] and #names or 0 do
        scope[names[i]] = values.index(item, i - 1)
      end
      if is_true(condition(scope)) then
        scopes[#scopes + 1], kept[#kept + 1] = scope, item
      end
    end
    for i, scope in ipairs(scopes) do
      -- stylua: ignore
      scope.loop = {
        index = i, index0 = i - 1, revindex = #kept - i + 1, revindex0 = #kept - i, length = #kept,
        first = i == 1, last = i == #kept, previtem = kept[i - 1], nextitem = kept[i + 1],
      }
      if body(scope, out) == "break" then break end
    end
  end
end

function statements.set(parser)
  local name, field = parser:name(), parser:take(".") and parser:name()
  parser:expect("=")
  local value = parser:expression()
  return function(scope)
    local owner = field and scope[name] or scope
    if field and (owner == scope or type(owner) ~= "table" or owner == values.NONE) then
      fail("sets a field of '%s', which is no namespace", name)
    end
    owner[field or name] = value(scope)
  end
end

function statements.generation(parser)
  return (parser:body({ endgeneration = true }))
end

statements["break"], statements.continue = constant(constant("break")), constant(constant("continue"))

local jinja = { NONE = values.NONE }

local LEAST_STEPS, STEPS_PER_BYTE = 5e5, 64

---@param source string
---@param variables table<string, any>
---@param size number of the variables, in bytes; the template may take steps in proportion
---@return string
function jinja.render(source, variables, size)
  values.allow(LEAST_STEPS + STEPS_PER_BYTE * size)
  local parser = setmetatable({ tokens = tokenize((source:gsub("\n$", ""))), at = 1, depth = 0 }, Parser)
  local out = {}
  parser:block({})(setmetatable({}, { __index = variables }), out)
  return values.join(out, "")
end

return jinja
