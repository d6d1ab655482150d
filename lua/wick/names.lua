---Explains a name that wick lacks, where Lua would only say "attempt to call a nil value".
local errors = require "wick.errors"

local names = {}

---Raises for `name`, unless it is the sort of key that tools probe tables with.
---@param owner string how the user spells the table: "wick.linalg"
---@param known table<string, any>
---@param name any
function names.missing(owner, known, name)
  if type(name) ~= "string" or name:sub(1, 1) == "_" then return nil end
  local nearest = errors.nearest(name, known)
  errors.raise("NotImplementedError", ("%s has no '%s'"):format(owner, name), ("did you mean '%s'?"):format(nearest))
end

---Makes reading a missing name of `namespace` an error that suggests the nearest.
---@generic T: table
---@param namespace T
---@param owner string
---@return T
function names.guard(namespace, owner)
  return setmetatable(namespace, {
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

return names
