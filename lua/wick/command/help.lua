---wick help: explains a name, as `?name` does in the REPL.
local wick = require "wick"

---@param name string
return function(name)
  wick.help(name)
end
