---A weight in small integers. It is a module, so that it is saved, moved and tied as one. To a layer's `forward` it is
---a tensor that cannot be written: it takes over the operators that are given it.
local Module = require "wick.nn.module"
local blocks = require "wick.quantize.blocks"
local class = require "wick.nn.module.class"
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local tree = require "wick.nn.module.tree"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

---@class wick.QuantizedWeight : wick.nn.Module
---@field blocks wick.Tensor
---@field bits integer
---@field sizes integer[] {outputs, inputs, taps...}
---@field transposed boolean it stands for a tensor {inputs, outputs}
---@field sample wick.Tensor {0, sizes...}: it follows the module's casts, and makes loading check the sizes
---@field centres? wick.Tensor of each column, if the blocks hold (weight - centres) / spreads
---@field spreads? wick.Tensor
---@overload fun(tensor: wick.Tensor, options?: integer|table): wick.QuantizedWeight
local Weight = Module:extend("QuantizedWeight")

local INIT = signature.new(
  "QuantizedWeight",
  "Tensor tensor, int bits=8, *, bool transposed=false, bool standardize=false, Tensor scales=None"
)

function Weight:init(...)
  local tensor, bits, transposed, standardize, scales = INIT:unpack(...)
  if (transposed or standardize) and tensor.ndim ~= 2 then
    INIT:blame("tensor", "ShapeError", "Expected a matrix but got shape " .. signature.show(tensor.shape))
  end
  local matrix, unwritten = transposed and tensor.T or tensor, core.is_unwritten(tensor)
  self.bits, self.sizes, self.transposed = bits, matrix.shape, transposed
  wick.scope(blocks.pack, self, unwritten and matrix:to("meta") or matrix, standardize, scales)
  if unwritten then self:to_empty(tensor.device) end
end

---The metatable of `{of = weight, transposed = boolean}`, which reads all its other fields from the weight.
local View = {}

---@param value any
---@return wick.QuantizedWeight? weight that the value is, or is a view of
---@return boolean? transposed whether the value has its inputs first
local function weight_of(value)
  local metatable = type(value) == "table" and getmetatable(value)
  if metatable == View then return value.of, value.transposed end
  if type(metatable) == "table" and metatable.class == Weight then return value, value.transposed end
end

---The tensor that it stands for.
---@return wick.Tensor
function Weight:dequantize()
  return self.transposed and blocks.unpack(self).T or blocks.unpack(self)
end

function Weight:extra_repr()
  return ("%s, bits=%d"):format(signature.show(self.shape), self.bits)
end

local function refuse_write(what)
  errors.raise("RuntimeError", "Cannot write to a quantised weight " .. what, "change it first and quantise afterwards")
end

local function refuse_gradient()
  local hint = "train before quantising, or train adapters beside it; nn.Parameter(weight:dequantize()) undoes it"
  errors.raise("RuntimeError", "A quantised weight cannot require a gradient", hint)
end

---What an operator does with a quantised weight. Each gives nil where the call needs the whole tensor.
local RULES = {}

local function product(wants_transposed, input, operand, ...)
  local weight, transposed = weight_of(operand)
  if not weight or transposed ~= wants_transposed or not core.is_tensor(input) then return nil end
  return blocks.multiply(weight, input, ...)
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

local EMBEDDING = signature.new(
  "embedding",
  "any padding_idx=None, any max_norm=None, any norm_type=None, any scale_grad_by_freq=None, any sparse=None"
)

function RULES.embedding(positions, operand, ...)
  local weight, transposed = weight_of(operand)
  if EMBEDDING:bind(...).max_norm then
    errors.raise("NotImplementedError", "max_norm cannot change a quantised weight", "leave this layer out with `skip`")
  end
  return weight and not transposed and #weight.sizes == 2 and blocks.rows_at(weight, positions) or nil
end

local function is_whole(value)
  return type(value) == "number" and value % 1 == 0
end

function RULES.narrow(operand, dim, first, count)
  local weight, transposed = weight_of(operand)
  if not weight or transposed or dim ~= 1 or not is_whole(first) or not is_whole(count) then return nil end
  if first < 1 or count < 0 or first + count - 1 > weight.sizes[1] then return nil end
  return blocks.rows_at(weight, wick.arange(first, first + count, { dtype = wick.int64, device = weight.device }))
end

for dims = 1, 3 do
  local name = "conv" .. dims .. "d"
  RULES[name] = function(input, operand, ...)
    local weight = weight_of(operand)
    if not weight or #weight.sizes ~= dims + 2 or not core.is_tensor(input) then return nil end
    return core.namespaces.quantized[name](input, weight.blocks, weight.sizes, ...)
  end
end

function RULES.t(operand)
  local weight, transposed = weight_of(operand)
  return weight and #weight.sizes == 2 and setmetatable({ of = weight, transposed = not transposed }, View) or nil
end

---Layers write through this, and a copy would swallow the write.
function RULES.detach(operand)
  return operand
end

function RULES.requires_grad_(operand, requires_grad)
  if requires_grad ~= false then refuse_gradient() end
  return operand
end

---Its memory would be gone as soon as it was given.
function RULES.data_ptr()
  errors.raise(
    "RuntimeError",
    "A quantised weight has no memory of its dtype",
    "keep weight:dequantize(), and ask that"
  )
end

---As for a tensor, and unlike a module, a conversion leaves the original as it is.
for name in ("to cpu cuda half bfloat16 float double"):gmatch("%S+") do
  RULES[name] = function(operand, ...)
    local weight, transposed = weight_of(operand)
    if not weight or weight_of((...)) then return nil end
    local own = weight.sample:flatten(1, 2)
    local wanted = own[name](own, ...)
    if wanted == own then return operand end
    if not wanted:is_floating_point() then return nil end
    local copy = class.allocate(tree.state(weight).class)
    copy.bits, copy.sizes, copy.transposed = weight.bits, weight.sizes, transposed
    for key, buffer in weight:named_buffers() do
      copy:register_buffer(key, buffer:to(wanted.device, buffer:is_floating_point() and wanted.dtype or buffer.dtype))
    end
    return copy
  end
end

local READS_NO_VALUES = { size = true, numel = true, dim = true, is_floating_point = true }

local function as_tensor(value, name)
  local weight = weight_of(value)
  if not weight then return value end
  if not READS_NO_VALUES[name] and not name:find("^new_") then return Weight.dequantize(value) end
  return weight.sample:new_empty({}):expand(value.shape)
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
    refuse_write("in call to " .. name)
  end
  for i = 1, count do
    arguments[i] = as_tensors(arguments[i], name)
  end
  return core.namespaces[namespace][name](unpack(arguments, 1, count))
end

local PROPERTIES = { data = RULES.detach }

for _, name in ipairs({ "T", "mT" }) do
  PROPERTIES[name] = function(self)
    return RULES.t(self) or Weight.dequantize(self)[name]
  end
end

function PROPERTIES:shape()
  return self.transposed and { self.sizes[2], self.sizes[1] } or { unpack(self.sizes) }
end

function PROPERTIES:ndim()
  return #self.sizes
end

for name in ("dtype device is_cpu is_cuda is_meta requires_grad"):gmatch("%S+") do
  PROPERTIES[name] = function(self)
    return self.sample[name]
  end
end

---A tensor's methods, made as they are asked for. They come before a module's of the same name.
local methods = setmetatable({}, {
  __index = function(made, name)
    if type(rawget(core.methods, name)) ~= "function" then return nil end
    made[name] = function(...)
      return take_over("Tensor." .. name, ...)
    end
    return made[name]
  end,
})

local function index(self, key)
  if type(key) ~= "string" then
    local row = RULES.narrow(self, 1, key, 1)
    return row and row[1] or Weight.dequantize(self)[key]
  end
  if PROPERTIES[key] then return PROPERTIES[key](self) end
  return methods[key] or getmetatable(rawget(self, "of") or self).fields[key]
end

local function assign(self, key, value)
  if key == "requires_grad" then
    RULES.requires_grad_(self, value)
  elseif type(key) ~= "string" or PROPERTIES[key] or getmetatable(self) == View then
    refuse_write("by assignment")
  else
    tree.assign(self, key, value)
  end
end

Weight._index, Weight._newindex, Weight._metamethods = index, assign, { __wick_function = take_over }
for event in ("add sub mul div mod pow idiv unm"):gmatch("%S+") do
  Weight._metamethods["__" .. event] = core.tensor_metatable["__" .. event]
end

View.__index, View.__newindex = index, assign
for event, method in pairs(Weight._metamethods) do
  View[event] = method
end

function View:__tostring()
  return "QuantizedWeight(" .. self:extra_repr() .. ")"
end

return Weight
