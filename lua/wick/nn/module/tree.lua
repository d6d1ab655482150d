---What a module holds, and the walks over it.
---
---A module's named fields live in a side table, so that `__newindex` sees every assignment and a read is still two
---table lookups. Its numbered members are stored raw, so that `#` and `ipairs` work on every Lua. Each module has a
---metatable of its own, which doubles as the record of what is registered.

local core = require "wick.core"
local errors = require "wick.errors"
local tracing = require "wick.tracing"
local wick = require "wick"

---@alias wick.nn.MemberKind "parameter"|"buffer"|"module"

---@class wick.nn.ModuleState
---@field class wick.nn.Module
---@field fields table<any, any>
---@field order string[] the registered names
---@field kinds table<string, wick.nn.MemberKind>
---@field transient table<string, boolean> buffers that the state dict leaves out
---@field labels? table the names of numbered members that do not go by their number, and their positions by name
---@field hooks? table<string, table[]>
---@field born integer how many traces had begun when the module was made
---@field adopted? boolean whether it has ever been a child
---@field __index table|function
---@field __newindex function
---@field __call function
---@field __tostring function

local tree = {}

---Every module that has had a buffer.
---@type table<wick.nn.Module, true>
tree.with_buffers = setmetatable({}, { __mode = "k" })

---@param value any
---@return boolean
function tree.is_module(value)
  local state = type(value) == "table" and getmetatable(value)
  return type(state) == "table" and rawget(state, "kinds") ~= nil and rawget(state, "class") ~= nil
end

---Whether a value is the module that stands for a weight, for errors to say so.
---@param value any
---@return boolean
function tree.is_quantized(value)
  return tree.is_module(value) and value.class_name == "QuantizedWeight"
end

---@return wick.nn.MemberKind?
local function kind_of(value)
  if tree.is_module(value) then return "module" end
  return core.is_tensor(value) and core.is_parameter(value) and "parameter" or nil
end

---@param module wick.nn.Module
---@return wick.nn.ModuleState
function tree.state(module)
  if not tree.is_module(module) then
    local hint = "call a module's methods with a colon, on an instance rather than its class"
    errors.raise("TypeError", "Expected a module but got " .. type(module) .. " for argument #1 'self'", hint)
  end
  return getmetatable(module)
end

---Calls `visit(key, value)` for each of a module's own members of one kind. Keys are as in a state dict, from "0".
---@param module wick.nn.Module
---@param kind wick.nn.MemberKind
---@param visit fun(key: string, value: any)
function tree.each(module, kind, visit)
  local state = tree.state(module)
  for i = 1, #module do
    local value = rawget(module, i)
    if kind_of(value) == kind then visit(state.labels and state.labels[i] or tostring(i - 1), value) end
  end
  for _, name in ipairs(state.order) do
    local value = rawget(state.fields, name)
    if state.kinds[name] == kind and value ~= nil then visit(name, value) end
  end
end

---@param path string
---@param key string
---@return string
function tree.join(path, key)
  return path == "" and key or path .. "." .. key
end

---Calls `visit(path, module)` for a module and all below it, parents first.
---@param module wick.nn.Module
---@param visit fun(path: string, module: wick.nn.Module)
---@param path? string the root's
---@param seen? table given, a module held in several places is visited at the first alone
function tree.walk(module, visit, path, seen)
  tree.state(module)
  if seen then
    if seen[module] then return end
    seen[module] = true
  end
  path = path or ""
  visit(path, module)
  tree.each(module, "module", function(key, child)
    tree.walk(child, visit, tree.join(path, key), seen)
  end)
end

---The path from a module to one below it, if there is one.
---@param root wick.nn.Module
---@param wanted wick.nn.Module
---@return string?
function tree.path_to(root, wanted)
  local queue, paths = { root }, { [root] = "" }
  for _, module in ipairs(queue) do
    if paths[wanted] then break end
    tree.each(module, "module", function(key, child)
      if paths[child] then return end
      queue[#queue + 1], paths[child] = child, tree.join(paths[module], key)
    end)
  end
  return paths[wanted]
end

---Takes a value in as one of a module's own, before it is stored.
---@param module wick.nn.Module
---@param value any
function tree.adopt(module, value)
  tracing.holders[module] = true
  -- A plan has no child to tell it that it used a container that was empty.
  if rawget(module, 1) == nil then tracing.before_change(module, 1, getmetatable(module).born) end
  if wick.is_tensor(value) then
    wick.keep(value)
  elseif tree.is_module(value) then
    -- A module that was never a child is below no other, which spares most assignments the search.
    if value == module or getmetatable(module).adopted and tree.path_to(value, module) then
      local hint = "to refer to a module without owning it, keep it inside a plain table"
      errors.raise("ValueError", "A module cannot be made a child of itself or of one below it", hint)
    end
    getmetatable(value).adopted = true
  end
end

local function unregister(state, name)
  for i = #state.order, 1, -1 do
    if state.order[i] == name then
      table.remove(state.order, i)
      break
    end
  end
  state.kinds[name], state.transient[name] = nil, nil
end

---@param name any
---@param kind wick.nn.MemberKind
function tree.check_name(name, kind)
  if type(name) == "string" and name ~= "" and not name:find(".", 1, true) then return end
  errors.raise("ValueError", ("A %s's name must be text with no dot, but got '%s'"):format(kind, tostring(name)))
end

---Stores a named field as a member of the given kind, or as a plain field.
---@param module wick.nn.Module
---@param name any
---@param kind? wick.nn.MemberKind
---@param value any
function tree.register(module, name, kind, value)
  local state = tree.state(module)
  if kind then tree.check_name(name, kind) end
  tree.adopt(module, value)
  if kind == "buffer" then tree.with_buffers[module] = true end
  if state.kinds[name] ~= kind then
    if state.kinds[name] then unregister(state, name) end
    if kind then
      state.order[#state.order + 1], state.kinds[name] = name, kind
    end
  end
  tracing.before_change(state.fields, name, state.born)
  state.fields[name] = value
end

local MISASSIGNED = {
  parameter = "wrap a tensor in nn.Parameter(), or write to the parameter with copy_ inside wick.no_grad",
  buffer = "a buffer holds a tensor or nil",
  module = "assign a module, or nil to remove it",
}

local function append(module, position, value)
  if value ~= nil and position ~= #module + 1 then
    local hint = position == 0 and "positions start at 1" or nil
    errors.raise("IndexError", ("Cannot assign to position %s of a module with %d"):format(position, #module), hint)
  end
  tree.adopt(module, value)
  rawset(module, position, value)
end

---A compiled module is no child, so one that nothing else holds would be neither trained nor saved.
local function check_not_hidden(module, name, value)
  local hidden = type(value) == "table" and rawget(value, "_stands_for")
  if not hidden or hidden == module or getmetatable(hidden).adopted then return end
  local message = ("The parameters of the compiled %s in '%s' would not be registered"):format(
    hidden.class_name,
    tostring(name)
  )
  errors.raise("TypeError", message, "assign the module itself and compile the whole model, or use a plain table")
end

---Every module's `__newindex`.
---@param module wick.nn.Module
---@param name any
---@param value any
function tree.assign(module, name, value)
  if type(name) == "number" then return append(module, name, value) end
  check_not_hidden(module, name, value)
  local kind, registered = kind_of(value), getmetatable(module).kinds[name]
  if registered == "buffer" and not kind and (value == nil or core.is_tensor(value)) then
    kind = "buffer"
  elseif registered and not kind and value ~= nil then
    local given = core.is_tensor(value) and "plain tensor" or type(value)
    errors.raise(
      "TypeError",
      ("Cannot assign a %s to the %s '%s'"):format(given, registered, name),
      MISASSIGNED[registered]
    )
  end
  tree.register(module, name, kind, value)
end

---A module's own member by its state-dict key.
---@param module wick.nn.Module
---@param kind wick.nn.MemberKind
---@param key string
---@return any value
---@return any index what the module holds it under
function tree.member(module, kind, key)
  local state = getmetatable(module)
  if state.kinds[key] == kind then return rawget(state.fields, key), key end
  local position = state.labels and state.labels[key] or key:find("^%d+$") and tonumber(key) + 1
  local value = position and rawget(module, position)
  if kind_of(value) == kind then return value, position end
end

return tree
