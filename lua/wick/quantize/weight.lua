---A weight in small integers. It is a module, so that it is saved, moved and tied as one, and it takes over the
---operators that are given it in place of a tensor.
local Module = require "wick.nn.module"
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.nn.signature"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack
local quantized = core.namespaces.quantized

---@class wick.QuantizedWeight : wick.nn.Module
---@field blocks wick.Tensor
---@field bits integer
---@field sizes integer[] {outputs, inputs, taps...}
---@field transposed boolean it stands for a tensor {inputs, outputs}
---@field sample wick.Tensor empty; it follows the module's casts, and so gives the dtype
---@field centres? wick.Tensor of each column, if the blocks hold (weight - centres) / spreads
---@field spreads? wick.Tensor
---@overload fun(tensor: wick.Tensor, options?: integer|table): wick.QuantizedWeight
local Weight = Module:extend("QuantizedWeight")

local INIT = signature.new(
  "QuantizedWeight",
  "Tensor tensor, int bits=8, *, bool transposed=false, bool standardize=false, Tensor scales=None"
)
local BIAS = signature.new("linear", "Tensor bias=None")

---An output layer's columns may be nearly constant, and meet inputs hundreds of times the size of the rest, which would
---swamp the rounding of both. A row of zeros, such as padding's, stays exact if no centres are taken off.
local function standardized(self, matrix)
  local rows = matrix:detach():float()
  local has_no_zero_row = rows:norm(math.huge, 2):ne(0):all()
  self:register_buffer("centres", (rows:mean(1) * has_no_zero_row):to(matrix.dtype))
  rows = rows - self.centres
  self:register_buffer("spreads", (rows:norm(2, 1) / math.sqrt(#rows)):clamp_min(1e-7):to(matrix.dtype))
  return rows:div_(self.spreads)
end

local function pack(self, matrix, standardize, scales)
  self:register_buffer(
    "blocks",
    quantized.pack(standardize and standardized(self, matrix) or matrix, self.bits, scales)
  )
  self:register_buffer("sample", matrix:new_empty({ 0 }))
end

function Weight:init(...)
  local tensor, bits, transposed, standardize, scales = INIT:unpack(...)
  if (transposed or standardize) and tensor.ndim ~= 2 then
    INIT:blame("tensor", "ShapeError", "Expected a matrix but got shape " .. signature.show(tensor.shape))
  end
  local matrix, unwritten = transposed and tensor.T or tensor, core.is_unwritten(tensor)
  self.bits, self.sizes, self.transposed = bits, matrix.shape, transposed
  wick.scope(pack, self, unwritten and matrix:to("meta") or matrix, standardize, scales)
  if unwritten then self:to_empty(tensor.device) end
end

---All the rows, or those at some positions.
local function unpack_rows(self, positions)
  local rows = quantized.unpack(self.blocks, self.sizes, self.sample.dtype, positions)
  return self.spreads and rows:mul_(self.spreads):add_(self.centres) or rows
end

local function multiply(self, input, ...)
  local spreads = self.spreads
  if not spreads or input.ndim == 0 or input:size(-1) ~= self.sizes[2] then
    return quantized.linear(input, self.blocks, self.sizes, ...)
  end
  local shared = wick.nn.functional.linear(input, self.centres:unsqueeze(1))
  local out, bias = quantized.linear(input * spreads, self.blocks, self.sizes, shared), BIAS:unpack(...)
  return bias and out + bias or out
end

---The tensor that it stands for.
---@return wick.Tensor
function Weight:dequantize()
  return self.transposed and unpack_rows(self).T or unpack_rows(self)
end

function Weight:extra_repr()
  return ("%s, bits=%d"):format(signature.show(self.shape), self.bits)
end

---The transpose of a weight, which is only good for handing to an operator.
local Transpose = {}

function Weight:t()
  return #self.sizes == 2 and setmetatable({ of = self }, Transpose) or self:dequantize():t()
end

---A tensor's methods are operators, which hand their calls back.
local function tensor_method(name)
  local method = rawget(core.methods, name)
  return type(method) == "function" and method or nil
end

function Transpose:__index(name)
  local of = self.of
  if name == "T" or name == "mT" then return of end
  if name == "shape" then return { of.shape[2], of.shape[1] } end
  return tensor_method(name) or of[name]
end

---@param value any
---@return wick.QuantizedWeight? weight that the value is, or is the transpose of
---@return boolean? transposed whether the value has its inputs first
local function weight_of(value)
  local metatable = type(value) == "table" and getmetatable(value)
  if metatable == Transpose then return value.of, not value.of.transposed end
  if metatable and metatable.class == Weight then return value, value.transposed end
end

---Each gives nil where the call needs the whole tensor.
local RULES = {}

local function product(wants_transposed, input, operand, ...)
  local weight, transposed = weight_of(operand)
  if not weight or transposed ~= wants_transposed or not core.is_tensor(input) then return nil end
  return multiply(weight, input, ...)
end

function RULES.linear(...)
  return product(false, ...)
end

function RULES.matmul(input, operand, options)
  return not options and product(true, input, operand) or nil
end

function RULES.addmm(bias, input, operand, options)
  return not options and core.is_tensor(bias) and bias.ndim == 1 and product(true, input, operand, bias) or nil
end

function RULES.embedding(positions, operand, options, max_norm)
  local weight, transposed = weight_of(operand)
  if max_norm or type(options) == "table" and options.max_norm then
    errors.raise("NotImplementedError", "max_norm cannot change a quantised weight", "leave this layer out with `skip`")
  end
  if not weight or transposed then return nil end
  return unpack_rows(weight, positions)
end

---Layers write through this, and a copy would swallow the write.
function RULES.detach(operand)
  return operand
end

function RULES.narrow(operand, dim, first, count)
  local weight, transposed = weight_of(operand)
  if not weight or transposed or dim ~= 1 or type(first) ~= "number" or type(count) ~= "number" then return nil end
  if first < 1 or count < 0 or first + count - 1 > weight.sizes[1] then return nil end
  return RULES.embedding(wick.arange(first, first + count, { dtype = wick.int64, device = weight.device }), operand)
end

for dims = 1, 3 do
  RULES["conv" .. dims .. "d"] = function(input, operand, ...)
    local weight = weight_of(operand)
    if not weight or #weight.sizes ~= dims + 2 or not core.is_tensor(input) then return nil end
    return quantized.conv(input, weight.blocks, weight.sizes, ...)
  end
end

---What reads no values needs none unpacked.
local function stand_in(weight, name)
  if name:find("^new_") or name == "size" or name == "numel" or name == "dim" or name == "is_floating_point" then
    return wick.empty({}, { dtype = weight.dtype, device = weight.device }):expand(weight.sizes)
  end
  return unpack_rows(weight)
end

local function as_tensor(value, name)
  local weight, transposed = weight_of(value)
  if weight then return transposed and stand_in(weight, name).T or stand_in(weight, name) end
  return value
end

---Also looks inside a list of tensors, and among the keywords.
local function as_tensors(value, name)
  if type(value) ~= "table" or getmetatable(value) then return as_tensor(value, name) end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = as_tensor(item, name)
  end
  return copy
end

local function take_over(path, ...)
  local namespace, name = path:match("^(.-)%.?([^.]*)$")
  local result = RULES[name] and RULES[name](...)
  if result then return result end
  local arguments, count = { ... }, select("#", ...)
  local last = arguments[count]
  if name:find("_$") and weight_of(arguments[1]) or type(last) == "table" and weight_of(rawget(last, "out")) then
    local hint = "change the weight first and quantise afterwards"
    errors.raise("RuntimeError", "Cannot write to a quantised weight in call to " .. name, hint)
  end
  for i = 1, count do
    arguments[i] = as_tensors(arguments[i], name)
  end
  return core.namespaces[namespace][name](unpack(arguments, 1, count))
end

Weight._wick_function, Transpose.__wick_function = take_over, take_over

local PROPERTIES = { T = Weight.t, mT = Weight.t }

function PROPERTIES:shape()
  return self.transposed and { self.sizes[2], self.sizes[1] } or { unpack(self.sizes) }
end

PROPERTIES.data = RULES.detach

function PROPERTIES:ndim()
  return #self.sizes
end

function PROPERTIES:dtype()
  return self.sample.dtype
end

for name in ("device is_cpu is_cuda is_meta requires_grad"):gmatch("%S+") do
  PROPERTIES[name] = function(self)
    return self.blocks[name]
  end
end

function Weight:_index(name)
  local value = getmetatable(self).fields[name]
  if value ~= nil then return value end
  if type(name) == "number" and name > 0 then return self:narrow(1, name, 1)[1] end
  if type(name) ~= "string" then return self:dequantize()[name] end
  if PROPERTIES[name] then return PROPERTIES[name](self) end
  return tensor_method(name)
end

return Weight
