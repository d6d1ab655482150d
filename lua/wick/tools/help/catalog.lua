---Every public name of wick, described in one way for wick.help, the REPL's completion and the reference.
local core = require "wick.core"
local notes = require "wick.tools.help.notes"
local signature = require "wick.signature"
local source = require "wick.tools.help.source"
local text = require "wick.tools.text"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

local catalog = {}

---@class wick.help.Parameter
---@field name string
---@field type string for LuaLS
---@field declared? string the type as its signature spells it
---@field required boolean
---@field default? any
---@field choices? string[]
---@field keyword_only? boolean
---@field gathers? boolean

---@class wick.help.Form one way to call something
---@field parameters wick.help.Parameter[] a method's start with self
---@field results {type: string, name?: string}[]
---@field keywords? string[] what a last table may hold
---@field doc? string
---@field family? string an operator's
---@field id? string an operator's

---@class wick.help.Entry
---@field path string "sum", "nn.Linear", "Tensor:view", "nn.Module:to"
---@field name string
---@field kind "operator"|"function"|"class"|"namespace"|"field"
---@field value any
---@field forms wick.help.Form[]

local LUA_TYPES = {}
for lua_type, declared in pairs({
  ["wick.Tensor"] = "Tensor Positions",
  ["wick.Tensor[]"] = "Tensors",
  ["wick.Operand"] = "Operand",
  ["wick.Operand|any[]"] = "Data",
  ["wick.DtypeLike"] = "dtype",
  ["wick.DeviceLike"] = "device",
  ["wick.Generator"] = "generator",
  ["wick.MemoryFormat"] = "format",
  ["wick.nn.Module"] = "Module",
  boolean = "bool",
  integer = "int dim newdim position size count depth",
  number = "float probability",
  ["integer|integer[]"] = "ints dims positions",
  ["number|number[]"] = "floats",
  ["function|table"] = "callable",
  string = "string",
  table = "List table",
}) do
  for name in declared:gmatch("%S+") do
    LUA_TYPES[name] = lua_type
  end
end
local RESULT_TYPES = { ints = "integer[]", dtype = "wick.Dtype", device = "wick.Device" }

local function retype(parameter, declared)
  parameter.declared = LUA_TYPES[parameter.name] and declared == "any" and parameter.name or declared:gsub("%d+$", "")
  parameter.type = parameter.choices and '"' .. table.concat(parameter.choices, '"|"') .. '"'
    or LUA_TYPES[parameter.declared]
    or "any"
end

local function with_keywords(form, extra)
  form.keywords = {}
  for _, parameter in ipairs(form.parameters) do
    if parameter.name ~= "self" then table.insert(form.keywords, parameter.name) end
  end
  form.keywords[#form.keywords + 1] = extra
  return form
end

local function operator_forms(declaration)
  for _, form in ipairs(declaration.overloads) do
    local first = form.results[1]
    with_keywords(form, first and first.type == "Tensor" and not declaration.inplace and "out" or nil)
    for _, parameter in ipairs(form.parameters) do
      retype(parameter, parameter.type)
    end
    for _, result in ipairs(form.results) do
      result.type = RESULT_TYPES[result.type] or LUA_TYPES[result.type] or "any"
    end
    if declaration.inplace and not form.flags.inplace_only then form.doc = form.doc .. " In place." end
  end
  return declaration.overloads
end

---@param formal wick.Signature
---@return wick.help.Form
function catalog.form_of(formal)
  local form = { parameters = {}, results = {} }
  for i, each in ipairs(formal:parse()) do
    local parameter =
      { name = each.name, required = each.required, default = each.default, keyword_only = i > formal.positional }
    for choice in (each.spelling:match("^{(.*)}$") or ""):gmatch("[^|]+") do
      parameter.choices = parameter.choices or {}
      table.insert(parameter.choices, choice)
    end
    retype(parameter, each.spelling)
    form.parameters[i] = parameter
  end
  return with_keywords(form)
end

local function function_form(fn, name, formal)
  local comment = source.comment(fn, name) or source.comment(fn)
  formal = formal or name and source.signature(fn, name)
  local form = formal and catalog.form_of(formal) or comment or source.bare(fn)
  form.results, form.doc = (comment or form).results, (comment or form).doc
  local last = form.parameters[#form.parameters]
  if not formal and last and last.name == "options" then form.keywords = source.fields(fn, last.type) end
  return form
end

local function is_class(value)
  local metatable = type(value) == "table" and getmetatable(value)
  return type(metatable) == "table"
    and metatable.__call ~= nil
    and type(metatable.__index) ~= "function"
    and not tree.is_module(value)
end

---A layer that has no comment does what the function of its name does.
local function layer_doc(name)
  local snake = name:gsub("^Lazy", ""):gsub("(%l)(%u)", "%1_%2"):gsub("(%u)(%u%l)", "%1_%2"):lower()
  local wanted = { [snake:gsub("_", "")] = 1, [snake:gsub("_", ""):gsub("%dd$", "")] = 2 }
  local docs = {}
  for key in pairs(core.functional) do
    local rank, declaration = wanted[key:gsub("_", "")], core.declaration("nn.functional." .. key)
    if rank and declaration and key:sub(-1) ~= "_" then docs[rank] = declaration.overloads[1].doc end
  end
  local doc = docs[1] or docs[2]
  return doc and name:find("^Lazy") and doc .. " It takes its width from its first input." or doc
end

local function class_form(class, name)
  local init, rule = rawget(class, "class_name") and class.init or getmetatable(class).__call, rawget(class, "rule")
  local formal = rawget(class, "constructor") or rawget(class, "formal") or rule and rule.signature
  local form = function_form(init, nil, formal or source.signature(init, name))
  form.doc, form.results = (formal or name:find("^Lazy")) and layer_doc(name) or nil, {}
  for _, key in ipairs(catalog.members(class, true)) do
    local comment = not form.doc and type(class[key]) == "function" and source.comment(class[key], name)
    form.doc = comment and comment.doc or form.doc
  end
  return form
end

---The names that can be read from a value, in order. It loads nothing.
---@param value any
---@param own? boolean whether to leave out those that it inherits
---@return string[]
function catalog.members(value, own)
  local names, seen = {}, {}
  local holder = core.is_tensor(value) and core.methods or type(value) == "string" and string or value
  if tree.is_module(value) then holder = tree.state(value).fields end
  while type(holder) == "table" and not seen[holder] do
    local metatable = type(getmetatable(holder)) == "table" and getmetatable(holder) or {}
    for _, list in ipairs(rawget(metatable, "only_refuses") and {} or { holder, rawget(metatable, "deferred") }) do
      for name in next, list do
        if type(name) == "string" and name:find("^%a[%w_]*$") then names[name] = true end
      end
    end
    holder, seen[holder] = not own and rawget(metatable, "__index"), true
  end
  return text.sorted_keys(names)
end

---Describes any value, which need not be wick's.
---@param path string
---@param value any
---@return wick.help.Entry
function catalog.describe(path, value)
  local owner, colon, name = path:match("^(.-)(:?)([%w_]*)$")
  local entry =
    { path = path, name = name, value = value, kind = "field", forms = { { parameters = {}, results = {} } } }
  local declaration = core.declaration((path:gsub(":", "."))) or owner == "Tensor" and core.declaration(name)
  if declaration and type(value) == "function" then
    entry.kind, entry.forms = "operator", operator_forms(declaration)
  elseif type(value) == "function" then
    entry.kind, entry.forms = "function", { function_form(value, name ~= "" and name or nil) }
    local parameters = entry.forms[1].parameters
    if colon ~= "" and not (parameters[1] and parameters[1].name == "self") then
      table.insert(parameters, 1, { name = "self", type = "wick." .. owner, required = true })
    end
    if colon ~= "" then parameters[1].declared = owner end
  elseif is_class(value) then
    entry.kind, entry.forms = "class", { class_form(value, name) }
  elseif type(value) == "table" then
    entry.kind = "namespace"
  elseif declaration then
    entry.forms[1].doc = declaration.overloads[1].doc
  end
  entry.forms[1].doc = entry.forms[1].doc or notes.doc(path)
  return entry
end

local paths, values, path_of

local function add(path, value)
  paths[#paths + 1], values[path] = path, value
  if path_of[value] then return end
  path_of[value] = path
  return true
end

---Of a class's own functions, those with a comment are for users.
local function add_methods(path, class)
  for _, name in ipairs(catalog.members(class, true)) do
    local method = rawget(class, name)
    local is_public = type(method) == "function" and name ~= "init" and not path_of[method]
    local comment = is_public and not rawget(class, "constructor") and source.comment(method, name)
    if comment and (comment.doc or path == "nn.Module") then add(path .. ":" .. name, method) end
  end
end

local function index()
  if paths then return end
  paths, values, path_of = {}, { [""] = wick }, { [wick] = "" }
  local queue, classes = { "" }, {}
  for _, prefix in ipairs(queue) do
    for _, name in ipairs(catalog.members(values[prefix], true)) do
      local holds_methods = rawget(values[prefix], "__index") and not name:find("^from_")
      local path = holds_methods and prefix .. ":" .. name or tree.join(prefix, name)
      local loads, value = pcall(function()
        return values[prefix][name]
      end)
      if loads and value ~= value then
        paths[#paths + 1], values[path] = path, value
      elseif loads and value ~= nil and add(path, value) and type(value) == "table" then
        table.insert(is_class(value) and classes or queue, path)
      end
    end
  end
  for _, name in ipairs(catalog.members(core.methods, true)) do
    add("Tensor" .. (type(core.methods[name]) == "function" and ":" or ".") .. name, core.methods[name])
  end
  for _, path in ipairs(classes) do
    add_methods(path, values[path])
  end
end

---Every path: those of wick itself first, and methods last.
---@return string[]
function catalog.paths()
  index()
  return paths
end

---@param path string
---@return wick.help.Entry
function catalog.entry(path)
  index()
  return catalog.describe(path, values[path])
end

---The entry of one of wick's functions, classes or namespaces.
---@param value function|table
---@return wick.help.Entry?
function catalog.find(value)
  index()
  return path_of[value] and catalog.entry(path_of[value])
end

---The entry that a name means: "wick.nn.Linear", "F.relu", "x:view", or just "Linear".
---@param name string
---@return wick.help.Entry?
function catalog.named(name)
  index()
  name =
    name:gsub("^wick%f[^%w]%.?", ""):gsub("^torch%.", ""):gsub("^F%.", "nn.functional."):gsub("^x?([:.])", "Tensor%1")
  if values[name] ~= nil then return catalog.entry(name) end
  local ending = "." .. name:gsub(":", ".")
  for _, path in ipairs(paths) do
    if ("." .. path:gsub(":", ".")):sub(-#ending) == ending then return catalog.entry(path) end
  end
end

local function parameter_text(parameter)
  local name = parameter.name .. (parameter.gathers and parameter.name ~= "..." and "..." or "")
  local type = parameter.type == "any" and "" or ": " .. parameter.type:gsub("wick%.", "")
  if parameter.default == nil then return name .. ((parameter.required or parameter.gathers) and "" or "?") .. type end
  return name .. (parameter.choices and type or "") .. " = " .. signature.show(parameter.default)
end

---How a user writes a call, with the keywords that have no position in braces.
---@param entry wick.help.Entry
---@param form wick.help.Form
---@return string
function catalog.call_text(entry, form)
  local placed, named, results = {}, {}, {}
  for i = entry.path:find(":") and 2 or 1, #form.parameters do
    table.insert(form.parameters[i].keyword_only and named or placed, parameter_text(form.parameters[i]))
  end
  placed[#placed + 1] = named[1] and "{" .. table.concat(named, ", ") .. "}"
  for i, result in ipairs(form.results) do
    results[i] = (result.name and result.name .. ": " or "") .. result.type:gsub("wick%.", "")
  end
  return ("(%s)%s%s"):format(table.concat(placed, ", "), results[1] and " -> " or "", table.concat(results, ", "))
end

return catalog
