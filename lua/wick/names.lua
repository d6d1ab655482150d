---Explains a name that wick lacks, where Lua would only say "attempt to call a nil value".

local names = {}

---Raises for `name`, unless it is the sort of key that tools probe tables with.
---@param owner string how the user spells the table: "wick.linalg"
---@param known table<string, any>
---@param name any
function names.missing(owner, known, name)
  if type(name) ~= "string" or name:sub(1, 1) == "_" then return nil end
  require "wick.names.explain"(owner, known, name)
end

---Methods that only say what replaces them, for an object whose other missing fields must read as nil.
---@param owner string
---@param list string separated by spaces
---@return table<string, function>
function names.refusals(owner, list)
  local methods = {}
  for name in list:gmatch("%S+") do
    methods[name] = function()
      names.missing(owner, {}, name)
    end
  end
  return setmetatable(methods, { only_refuses = true })
end

---Makes reading a missing name of `namespace` an error that says what to use.
---@generic T: table
---@param namespace T
---@param owner string
---@return T
function names.guard(namespace, owner)
  return setmetatable(namespace, {
    is_namespace = true,
    __index = function(_, name)
      return names.missing(owner, namespace, name)
    end,
  })
end

---As `guard`, but some names load on first use. Each maps to its module, or to a module and the name's place in it.
---@generic T: table
---@param namespace T
---@param owner string
---@param deferred table<string, string|string[]>
---@return T
function names.defer(namespace, owner, deferred)
  return setmetatable(namespace, {
    deferred = deferred,
    is_namespace = true,
    __index = function(_, name)
      local source = deferred[name]
      if not source then
        local known = {}
        for _, list in ipairs({ namespace, deferred }) do
          for key in pairs(list) do
            known[key] = true
          end
        end
        return names.missing(owner, known, name)
      end
      namespace[name] = type(source) == "string" and require(source) or require(source[1])[source[2]]
      return namespace[name]
    end,
  })
end

---Adds to a table for `defer` the names that one module holds.
---@param deferred table<string, string|string[]>
---@param module string
---@param list string separated by spaces
---@return table<string, string|string[]> deferred
function names.held_by(deferred, module, list)
  for name in list:gmatch("%S+") do
    deferred[name] = { module, name }
  end
  return deferred
end

return names
