---wick.summary: a model's layers, with their shapes, parameters and memory, found on the meta device.
local conversion = require "wick.nn.module.conversion"
local core = require "wick.core"
local signature = require "wick.signature"
local text = require "wick.tools.text"
local tree = require "wick.nn.module.tree"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

---@class wick.SummaryLayer
---@field path string its state-dict key; "" for the model
---@field class string
---@field depth integer
---@field shapes integer[][] of its results; none if it was not called
---@field parameters integer its own and those below it
---@field output_bytes integer

---@class wick.Summary prints as a table
---@field layers wick.SummaryLayer[]
---@field parameters integer tied ones count once
---@field trainable integer
---@field parameter_bytes integer
---@field buffer_bytes integer
---@field output_bytes integer the results of every call of a module that calls no other

local LAYOUT = [[
%s

Parameters: %s, of which %s are trainable
Memory: %s of parameters, %s of buffers, %s of outputs]]

local function to_text(summary)
  local rows = { { "Layer", "Class", "Output", "Parameters", "Output memory" } }
  for _, layer in ipairs(summary.layers) do
    local shapes = {}
    for i, shape in ipairs(layer.shapes) do
      shapes[i] = signature.show(shape)
    end
    rows[#rows + 1] = {
      ("  "):rep(layer.depth) .. (layer.path:match("[^.]+$") or "(model)"),
      layer.class,
      table.concat(shapes, ", "),
      layer.parameters > 0 and text.count(layer.parameters) or "",
      shapes[1] and text.bytes(layer.output_bytes) or "",
    }
  end
  return LAYOUT:format(
    text.table(rows, "lllrr"),
    text.count(summary.parameters),
    text.count(summary.trainable),
    text.bytes(summary.parameter_bytes),
    text.bytes(summary.buffer_bytes),
    text.bytes(summary.output_bytes)
  )
end

local function count_tensors(module)
  local totals, seen = { parameters = 0, trainable = 0, parameter_bytes = 0, buffer_bytes = 0 }, {}
  for _, slot in ipairs(conversion.slots(module, true)) do
    local tensor = slot.tensor
    if not seen[tensor] then
      local count = slot.kind == "parameter" and tensor:numel() or 0
      totals[slot.kind .. "_bytes"] = totals[slot.kind .. "_bytes"] + tensor.nbytes
      totals.parameters = totals.parameters + count
      totals.trainable = totals.trainable + (tensor.requires_grad and count or 0)
    end
    seen[tensor] = true
  end
  return totals
end

local function note_results(layer, results, depth)
  for _, result in ipairs(results) do
    if core.is_tensor(result) then
      table.insert(layer.shapes, result.shape)
      layer.output_bytes = layer.output_bytes + result.nbytes
    elseif type(result) == "table" and not getmetatable(result) and depth < 3 then
      note_results(layer, result, depth + 1)
    end
  end
end

---Ids for a model that starts with a table of embeddings, and otherwise what its parameters are.
local function input_dtype(model)
  local first = conversion.slots(model, true)[1]
  if first and first.owner.num_embeddings then return wick.int64 end
  return first and first.tensor:is_floating_point() and first.tensor.dtype or nil
end

local SUMMARY = signature.new("summary", "Module model, any input_shape, *, any dtype=None, size depth=None")

local function inputs_for(model, given, dtype)
  local is_one = core.is_tensor(given) or type(given) ~= "table" or given[1] == nil or type(given[1]) == "number"
  local inputs = {}
  for i, input in ipairs(is_one and { given } or given) do
    inputs[i] = core.is_tensor(input) and input:detach():to("meta")
      or wick.empty(
        SUMMARY:check_as("input_shape", "ints", input),
        { device = "meta", dtype = dtype or input_dtype(model) }
      )
  end
  return inputs
end

---Runs a copy of a model on the meta device, and reports each layer's output, parameters and memory. The input is a
---shape, a tensor, or a list of these. Print the result.
---@param model wick.nn.Module
---@param input_shape integer[]|wick.Tensor|(integer[]|wick.Tensor)[]
---@param options? {dtype?: wick.DtypeLike, depth?: integer} the inputs' dtype, and how many levels to list
---@return wick.Summary
local function summary(model, input_shape, options)
  local call = SUMMARY:bind(model, input_shape, options)
  local copy, layers, layer_of, output_bytes, calls = conversion.meta_copy(model), {}, {}, 0, 0
  tree.walk(copy, function(path, module)
    local depth = select(2, path:gsub("[^.]+", ""))
    local layer, calls_before =
      { path = path, class = module.class_name, depth = depth, shapes = {}, output_bytes = 0 }, 0
    layers[#layers + 1], layer_of[module] = depth <= (call.depth or depth) and layer or nil, layer
    tree.state(module).hooks = nil
    module:register_forward_pre_hook(function()
      calls = calls + 1
      calls_before = calls
    end)
    module:register_forward_hook(function(_, _, ...)
      layer.shapes, layer.output_bytes = {}, 0
      note_results(layer, { ... }, 1)
      if calls == calls_before then output_bytes = output_bytes + layer.output_bytes end
    end)
  end, nil, {})
  wick.with_device("meta", wick.no_grad, copy, unpack(inputs_for(copy, input_shape, call.dtype)))
  for module, layer in pairs(layer_of) do
    layer.parameters = count_tensors(module).parameters
  end
  local result = count_tensors(copy)
  result.layers, result.output_bytes = layers, output_bytes
  return setmetatable(result, { __tostring = to_text })
end

return summary
