---Reading the JSON files that come with a model, so that whatever is wrong with one is an IOError that names it.
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"

local json = {}

local function explain(path, ok, ...)
  if ok then return ... end
  local err = ...
  local kind = errors.kind(err)
  if not kind or kind == "IOError" or kind == "OutOfMemoryError" or kind == "DeviceError" then error(err, 0) end
  local message, hint = (err:match(kind .. ": (.*)") .. "\nhint: "):match("(.-)\nhint: ([^\n]*)")
  message = message:gsub("for argument #%d+ ('.-') in call to", "for %1 in"):gsub(" in call to [%l_]+$", "")
  errors.raise(
    kind == "NotImplementedError" and kind or "IOError",
    ("Cannot load '%s': %s"):format(path, message),
    hint
  )
end

---Calls `fn(...)`, and blames the file for any complaint about a value.
---@param path? string
---@param fn function|table
---@return any ...
function json.blaming(path, fn, ...)
  return explain(path, pcall(fn --[[@as function]], ...))
end

local MISTAKES = {
  { "^version https://git%-lfs", "It is a git-lfs pointer", "fetch the real file with `git lfs pull`" },
  { "^%s*<", "It is a web page", "download the raw file, not the page that shows it" },
  { "^[\254\255][\254\255]", "It is UTF-16", "save it as UTF-8" },
}

local function decode(text)
  for _, mistake in ipairs(MISTAKES) do
    if text:find(mistake[1]) then errors.raise("ValueError", mistake[2], mistake[3]) end
  end
  local value = core.decode_json(text)
  if type(value) ~= "table" then errors.raise("ValueError", "It holds no JSON object") end
  return value
end

---@param path? string
---@return table contents with nil for null; empty if there is no path
function json.read(path)
  return path and json.blaming(path, decode, core.read_file(path)) or {}
end

---Checks some fields of an object against a signature, fills in their defaults, and leaves out all others.
---@param name string what the object is, for errors
---@param text string as for signature.new
---@param object any
---@return table<string, any>
function json.fields(name, text, object)
  if type(object) ~= "table" then
    errors.raise("TypeError", ("Expected a table for %s but got %s"):format(name, signature.show(object)))
  end
  local formal, known = signature.new(name, "*, " .. text), {}
  for key in pairs(formal:names()) do
    known[key] = object[key]
  end
  return formal:bind(known)
end

---Looks up something that a file names, or refuses it by name.
---@param what string
---@param choices table<string, any>
---@param name any
---@return any
function json.choose(what, choices, name)
  if choices[name] then return choices[name] end
  local names = {}
  for choice in pairs(choices) do
    names[#names + 1] = choice
  end
  table.sort(names)
  local message = ("wick has no %s %s"):format(what, signature.show(name))
  errors.raise("NotImplementedError", message, "it has " .. table.concat(names, ", "))
end

---Refuses an object that gives one of these settings any other value.
---@param object any
---@param settings table<string, any>
function json.require(object, settings)
  for key, only in pairs(type(object) == "table" and settings or {}) do
    if object[key] ~= nil and object[key] ~= only then
      errors.raise("NotImplementedError", ("wick has no model with %s = %s"):format(key, signature.show(object[key])))
    end
  end
end

return json
