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

return names
