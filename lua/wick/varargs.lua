---Lua 5.2's `table.pack` and `table.unpack`, for every Lua.
local varargs = {}

---@param ... any
---@return table values with their count in `n`
function varargs.pack(...)
  return { n = select("#", ...), ... }
end

---@type fun(values: table, first?: integer, last?: integer): ...
varargs.unpack = table.unpack or unpack

return varargs
