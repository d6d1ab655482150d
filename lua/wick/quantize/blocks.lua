---Filling a quantised weight's buffers, and computing with them.
local core = require "wick.core"
local signature = require "wick.signature"
local varargs = require "wick.varargs"
local wick = require "wick"

local quantized = core.namespaces.quantized

local blocks = {}

---An output layer's columns may be nearly constant, and meet inputs hundreds of times the size of the rest, which would
---swamp the rounding of both. A row of zeros, such as padding's, stays exact if no centres are taken off.
local function standardized(weight, matrix)
  local rows = matrix:detach():float()
  local has_no_zero_row = rows:norm(math.huge, 2):ne(0):all()
  weight:register_buffer("centres", (rows:mean(1) * has_no_zero_row):to(matrix.dtype))
  rows = rows - weight.centres
  -- A spread that overflowed would turn its column to zeros, which packing could not refuse.
  weight:register_buffer("spreads", (rows:norm(2, 1) / math.sqrt(#rows)):clamp(1e-7, 1e18):to(matrix.dtype))
  return rows:div_(weight.spreads)
end

---@param weight wick.QuantizedWeight
---@param matrix wick.Tensor {outputs, inputs, taps...}
---@param standardize boolean
---@param scales? wick.Tensor
function blocks.pack(weight, matrix, standardize, scales)
  local values = standardize and standardized(weight, matrix) or matrix
  weight:register_buffer("blocks", quantized.pack(values, weight.bits, scales))
  weight:register_buffer("sample", matrix:new_empty({ 0, varargs.unpack(weight.sizes) }))
end

local function restored(weight, rows)
  return weight.spreads and rows:mul_(weight.spreads):add_(weight.centres) or rows
end

---@param weight wick.QuantizedWeight
---@return wick.Tensor matrix {outputs, inputs, taps...}
function blocks.unpack(weight)
  return restored(weight, quantized.unpack(weight.blocks, weight.sizes, weight.sample.dtype))
end

---@param weight wick.QuantizedWeight
---@param positions wick.Tensor
---@return wick.Tensor
function blocks.rows_at(weight, positions)
  return restored(weight, quantized.embedding(positions, weight.blocks, weight.sizes, weight.sample.dtype))
end

local BIAS = signature.new("linear", "Tensor bias=None")

---As F.linear. The result has the input's dtype, whatever the weight's and the bias's are.
---@param weight wick.QuantizedWeight
---@param input wick.Tensor
---@param ... any the bias
---@return wick.Tensor
function blocks.multiply(weight, input, ...)
  local spreads = weight.spreads
  if not spreads or input.ndim == 0 or input:size(-1) ~= weight.sizes[2] or not input:is_floating_point() then
    return quantized.linear(input, weight.blocks, weight.sizes, ...)
  end
  local dtype, bias = input.dtype, BIAS:unpack(...)
  local shared = wick.nn.functional.linear(input, weight.centres:to(dtype):unsqueeze(1))
  local out = quantized.linear(input * spreads:to(dtype), weight.blocks, weight.sizes, shared)
  return bias and out + bias:to(dtype) or out
end

return blocks
