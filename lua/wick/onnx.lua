---wick.onnx: models from ONNX files, as modules.
local Context = require "wick.onnx.context"
local Span = require "wick.formats.span"
local build_program = require "wick.onnx.program"
local errors = require "wick.errors"
local file = require "wick.onnx.file"
local known = require "wick.onnx.known"
local names = require "wick.names"
local signature = require "wick.signature"
local varargs = require "wick.varargs"
local wick = require "wick"

local nn, unpack = wick.nn, varargs.unpack
local MAX_NAME_PARTS = 32

---@class wick.onnx
local onnx = {}

---Holds the weights whose names start alike, so that the state dict has the exporter's keys.
local Weights = nn.Module:extend("Weights")

function Weights:init()
  self._roles = {}
end

function Weights:quantizable()
  return self._roles
end

---@class wick.onnx.Model : wick.nn.Module
---@field input_names string[]
---@field output_names string[]
---@field metadata table<string, string>
local Model = Weights:extend("OnnxModel")

---Takes the inputs in order, or one table of them by name, and gives the outputs in order.
function Model:forward(...)
  return self:_run(...)
end

local function free_key(owner, wanted, counts)
  local key = wanted
  while owner[key] ~= nil do
    counts[wanted] = (counts[wanted] or 0) + 1
    key = wanted .. "_" .. counts[wanted]
  end
  return key
end

---Makes the modules that lead to a dotted name.
---@return wick.nn.Module owner, string[] keys the last is free in the owner
local function make_room(model, name, counts)
  local owner, keys = model, {}
  for part in name:gsub("%c", "_"):gmatch("[^.]+") do
    keys[math.min(#keys + 1, MAX_NAME_PARTS)] = part
  end
  for i = 1, #keys - 1 do
    local child = owner[keys[i]]
    if type(child) ~= "table" or child.class_name ~= Weights.class_name or child == Weights then
      keys[i], child = free_key(owner, keys[i], counts), Weights()
      owner[keys[i]] = child
    end
    owner = child
  end
  keys[math.max(#keys, 1)] = free_key(owner, keys[#keys] or "constant", counts)
  return owner, keys
end

---How a constant is used: as numbers, as running statistics, and in what role if all its uses agree.
local function usage_of(constant, tensor)
  local usage = {}
  for i, use in ipairs(constant.uses) do
    local declared = use.step and use.step.operator or { forms = {} }
    local role = declared.role and declared.role(use.step.attributes, use.input, tensor) or nil
    usage.role = (i == 1 or role == usage.role) and role or nil
    usage.as_numbers = usage.as_numbers or declared.forms[use.input] == "numbers"
    usage.as_statistics = usage.as_statistics or declared.first_statistic and use.input >= declared.first_statistic
  end
  return usage
end

local function known_of(tensor)
  local value = known.new(tensor.shape, tensor.dtype, known.numbers_in(tensor))
  for _, number in ipairs(tensor.dtype == wick.int64 and value.values or {}) do
    if math.abs(number) >= 2 ^ 53 then value.exact = wick.keep(tensor) end
  end
  return value
end

---Makes each constant a known value, a parameter or a buffer.
local function add_constants(model, program, span, constants)
  local counts = {}
  for _, constant in ipairs(constants) do
    local stored = constant.stored
    local tensor = not known.is(stored) and constant.uses[1] and file.tensor(span, stored)
    local usage = tensor and usage_of(constant, tensor) or {}
    local is_weight = tensor and constant.is_initializer and tensor:is_floating_point() and tensor.ndim > 0
    if not tensor then
      program.known[constant.slot] = known.is(stored) and stored or nil
    elseif tensor:numel() <= known.MAX_VALUES and (usage.as_numbers or not is_weight) then
      program.known[constant.slot] = known_of(tensor)
    else
      local owner, keys = make_room(model, constant.name, counts)
      if is_weight and not usage.as_statistics then
        owner[keys[#keys]], owner._roles[keys[#keys]] = nn.Parameter(tensor, false), usage.role
      else
        owner:register_buffer(keys[#keys], tensor)
      end
      program.members[constant.slot], program.float = keys, program.float or is_weight and tensor.dtype
    end
  end
end

local function check_input(context, input, x)
  local label = "for the input " .. Span.quote(input.name)
  if not wick.is_tensor(x) then
    errors.raise(
      "TypeError",
      ("Expected a tensor but got %s %s"):format(signature.show(x), label),
      "see model.input_names"
    )
  end
  local dtype = input.dtype and context:options(input.dtype).dtype or x.dtype
  if x.dtype ~= dtype then
    local message = ("Expected dtype %s but got %s %s"):format(tostring(dtype), tostring(x.dtype), label)
    errors.raise("TypeError", message, ("convert it with x:to(wick.%s)"):format(tostring(dtype)))
  end
  if not input.shape then return x end
  local fits, shown = #input.shape.sizes == x.ndim, {}
  for dim, declared in ipairs(input.shape.sizes) do
    local size = (declared.size or 0) > 0 and declared.size
    fits, shown[dim] = fits and (not size or size == x:size(dim)), size or declared.name or "any"
  end
  if fits then return x end
  local message = ("Expected shape {%s} but got %s %s"):format(
    table.concat(shown, ", "),
    signature.show(x.shape),
    label
  )
  errors.raise("ShapeError", message, "a size is fixed unless the model was exported with it dynamic")
end

local function bind_inputs(context, inputs, ...)
  local given, count = { ... }, select("#", ...)
  local by_name = count == 1 and type(given[1]) == "table" and not wick.is_tensor(given[1]) and given[1]
  if not by_name and count > #inputs then
    errors.raise("TypeError", ("Expected %d inputs but got %d"):format(#inputs, count), "see model.input_names")
  end
  for i, input in ipairs(inputs) do
    context.values[input.slot] = check_input(context, input, (by_name or given)[by_name and input.name or i])
  end
end

local function outputs_of(context, graph)
  local outputs = { context:run(graph) }
  for i, output in ipairs(outputs) do
    outputs[i] = context:tensor(output)
  end
  return outputs
end

---An error that is not wick's comes from attributes that make no sense.
local function blame(program, step, err)
  if not step or type(err) ~= "string" then error(err, 0) end
  local place = ("%s node %s"):format(step.name, step.label)
  if errors.kind(err) then error(err:match("^[^\n]*") .. ", in the " .. place .. err:match("^[^\n]*(.*)"), 0) end
  errors.raise("IOError", ("Cannot run '%s': its %s is malformed"):format(program.path, place))
end

local function run(program, model, ...)
  local sample = model._sample
  local context = setmetatable({
    values = setmetatable({}, { __index = program.known }),
    device = sample.device,
    float = sample.dtype,
    stored_float = program.float,
  }, Context)
  for slot, keys in pairs(program.members) do
    local member = model
    for _, key in ipairs(keys) do
      member = member[key]
    end
    context.values[slot] = member
  end
  bind_inputs(context, program.graph.inputs, ...)
  local ok, outputs = pcall(outputs_of, context, program.graph)
  if not ok then blame(program, context.step, outputs) end
  return unpack(outputs)
end

local function names_of(values)
  local list = {}
  for i, value in ipairs(values) do
    list[i] = value.name or ""
  end
  return list
end

local function read_model(span)
  local stored = file.read(span)
  local graph, constants, steps = build_program(span, stored)
  local model, program = Model(), { path = span.origin.path, graph = graph, known = {}, members = {} }
  model.input_names, model.output_names = names_of(graph.inputs), names_of(stored.graph.outputs)
  model.metadata = file.map_of(stored.metadata)
  -- A function, so that a clone shares the program and no weight takes its name.
  function model._run(...)
    return run(program, ...)
  end
  model:register_buffer("_sample", wick.empty({ 0 }, { device = "cpu" }), false)
  add_constants(model, program, span, constants)
  for _, step in ipairs(steps) do
    local value = step.attributes.value
    if type(value) == "table" and value.shape then
      if span:count_of(value.shape) ~= 1 then span:fail(("its node %s is malformed"):format(step.label)) end
      step.attributes.value = known_of(file.tensor(span, value))
    end
  end
  program.float = program.float or wick.float32
  model._sample = model._sample:to(program.float)
  return model:eval()
end

local LOAD = signature.new("load", "string path")

---Reads an ONNX model as a module on the cpu, with its parameters frozen.
---@param path string
---@return wick.onnx.Model
function onnx.load(path)
  path = LOAD:unpack(path)
  if path:find("\0", 1, true) then LOAD:blame("path", "ValueError", "Expected a path with no zero byte") end
  return Span.with_file(path, read_model)
end

return names.guard(onnx, "wick.onnx")
