---Hints for the errors that Lua itself raises when it is given Python, or a tensor in place of a number.
local hints = {}

local A_NUMBER = "read a tensor's value with x:item()"
local A_FIELD = "shape, dtype, device, ndim and training are fields: write x.shape, with no call"

---A pattern of the message, in the wording of each Lua, and its hint.
local BY_MESSAGE = {
  { "attempt to compare .*userdata", "for a tensor, x:gt(0) or x:lt(0) gives a mask, and x:item() a number" },
  { "number expected, got userdata", A_NUMBER },
  { "number expected, got wick%.Tensor", A_NUMBER },
  { "attempt to index .*boolean value", "== on tensors gives one boolean; x:eq(y) gives a mask" },
  { "to '?i?pairs'? %(table expected, got function", "it is already an iterator: for name, value in f() do" },
  { "to 'ipairs' %(table expected, got userdata", "loop over a tensor's x:unbind(), or a loader's loader:iter()" },
  { "attempt to call .*method 'shape'", A_FIELD },
  { "attempt to call .*method 'dtype'", A_FIELD },
  { "attempt to call .*method 'device'", A_FIELD },
  { "attempt to index .*field 'size'", "write x:size(1) or x.shape[1]" },
  { "attempt to index .*field 'grad'", "a gradient is nil before backward, and after zero_grad" },
  { "attempt to index .*global 'torch'", 'write wick in place of torch, after local wick = require "wick"' },
  { "attempt to index .*global 'wick'", 'a script starts with local wick = require "wick"' },
  { "attempt to call .*global 'super'", "nn.Module needs no such call; for another parent, Parent.init(self, ...)" },
  { "attempt to call .*global 'len'", "write #x" },
  { "'%]' expected .*near ','", "put the positions in a table: x[{i, j}]" },
  { "'%)' expected .*near '='", "keywords go in a last table: x:sum({dim = 2})" },
  { "near '@'", "write a:matmul(b)" },
  { "near '!'", "write ~= for values, and x:ne(y) for tensors" },
  { "unexpected symbol near '%*'", "a power is a ^ b" },
  { "unexpected symbol near '%['", "a list is written in braces: {1, 2}" },
}

---@param err string
---@return string err with a hint, if it is one of these and has none
function hints.add(err)
  if err:find("\nhint: ", 1, true) then return err end
  local message, rest = err:match("^([^\n]*)(.*)$")
  for _, entry in ipairs(BY_MESSAGE) do
    if message:find(entry[1]) then return message .. "\nhint: " .. entry[2] .. rest end
  end
  return err
end

return hints
