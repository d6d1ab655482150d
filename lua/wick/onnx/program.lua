---Turns an ONNX graph into steps over numbered slots, and finds all that wick cannot run before any weight is read.
local Span = require "wick.formats.span"
local errors = require "wick.errors"
local file = require "wick.onnx.file"
local known = require "wick.onnx.known"
local operator = require "wick.onnx.operator"
require "wick.onnx.operators.layers"
require "wick.onnx.operators.math"
require "wick.onnx.operators.shapes"

local FIRST_OPSET, LAST_OPSET, MAX_INPUTS = 9, 25, 4096

---@class wick.onnx.Step
---@field name string the operator's
---@field label string the node's
---@field operator wick.onnx.Operator
---@field attributes table
---@field inputs (integer|false)[] slots
---@field outputs (integer|false)[]
---@field node_metatable table shows the attributes to the operator
---@field releases integer[] the slots that no later step reads

---@class wick.onnx.Graph
---@field steps wick.onnx.Step[]
---@field inputs {name: string, slot: integer, dtype: wick.Dtype?, shape: table?}[]
---@field outputs integer[]

---@class wick.onnx.Constant
---@field name string
---@field slot integer
---@field stored table a TensorProto, or a known value
---@field is_initializer boolean
---@field uses {step: wick.onnx.Step, input: integer}[]

operator.define("If", "numbers", function(node, condition)
  return node.context:run(node.branches[condition[1] ~= 0 and 1 or 2])
end, { max_outputs = MAX_INPUTS })

local function is_standard(domain)
  return (domain or "") == "" or domain == "ai.onnx"
end

local Builder = {}
Builder.__index = Builder

function Builder:declare(scope, name)
  self.slot_count = self.slot_count + 1
  scope[name or ""] = self.slot_count
  return self.slot_count
end

function Builder:find(scope, name)
  local slot = scope[name or ""]
  return slot or self.span:fail(("its graph uses %s before anything gives it"):format(Span.quote(name or "")))
end

function Builder:add_constant(scope, name, stored, is_initializer)
  local slot = self:declare(scope, name)
  local constant = { name = name or "", slot = slot, stored = stored, is_initializer = is_initializer, uses = {} }
  self.constants[#self.constants + 1], self.constant_in[slot] = constant, constant
end

local LITERALS = { value_int = 7, value_ints = 7, value_float = 1, value_floats = 1 }

local function literal_of(attributes)
  for name, type_number in pairs(LITERALS) do
    local value = attributes[name]
    local values = type(value) == "number" and { value } or value
    if type(values) == "table" and type(values[1] or 0) == "number" then
      return known.new(values == value and { #values } or {}, file.DTYPES[type_number], values)
    end
  end
  return type(attributes.value) == "table" and attributes.value.shape and attributes.value
end

---The feature that stops a node from running, or "" if its operator is unknown.
function Builder:lack_of(step)
  local declared = step.operator
  if not declared then return "" end
  local ok, lack = pcall(declared.refuses or function() end, step.attributes, step.inputs)
  local fits = ok and #step.inputs <= (declared.is_variadic and MAX_INPUTS or #declared.forms)
  for i = 1, declared.is_variadic and math.max(#step.inputs, 1) or declared.required do
    fits = fits and step.inputs[i]
  end
  if not fits then self.span:fail(("its %s node %s is malformed"):format(step.name, step.label)) end
  return lack
end

function Builder:add_branches(scope, step)
  local branches = {}
  for i, name in ipairs({ "then_branch", "else_branch" }) do
    local graph = step.attributes[name]
    if type(graph) ~= "table" or not graph.nodes then
      self.span:fail(("its If node %s lacks a branch"):format(step.label))
    end
    branches[i], step.attributes[name] = self:add_graph(setmetatable({}, { __index = scope }), graph), nil
  end
  step.attributes.branches = branches
end

function Builder:note_use(slot, step, input)
  local producer, constant = self.producers[slot], self.constant_in[slot]
  if constant then constant.uses[#constant.uses + 1] = { step = step, input = input } end
  if producer and producer.output > producer.step.operator.max_outputs then
    self.lacks[("%s (output %d)"):format(producer.step.name, producer.output)] = true
  end
  self.last_reader[slot] = self.outer_step
end

function Builder:add_node(scope, node, steps)
  local name = (is_standard(node.domain) and "" or node.domain .. ".") .. (node.operator or "")
  local attributes = file.attributes_of(node)
  local literal = name == "Constant" and literal_of(attributes)
  if literal then return self:add_constant(scope, node.outputs[1], literal, false) end
  -- The exporter writes a tied weight once, and its other names so.
  if name == "Identity" and node.outputs[1] then
    scope[node.outputs[1]] = self:find(scope, node.inputs[1])
    return
  end

  local label = Span.quote(node.name or node.outputs[1] or "")
  local step =
    { name = name, label = label, operator = operator.all[name], attributes = attributes, inputs = {}, outputs = {} }
  step.releases, step.node_metatable = {}, { __index = attributes }
  if steps == self.outer_steps then self.outer_step = step end
  attributes.opset, attributes.output_count = self.opset, #node.outputs
  for i, input in ipairs(node.inputs) do
    step.inputs[i] = input ~= "" and self:find(scope, input)
    if step.inputs[i] then self:note_use(step.inputs[i], step, i) end
  end
  local lack = self:lack_of(step)
  if lack then self.lacks[Span.quote(lack == "" and name or ("%s (%s)"):format(name, lack)):sub(2, -2)] = true end
  if name == "If" then self:add_branches(scope, step) end
  for i, output in ipairs(node.outputs) do
    step.outputs[i] = output ~= "" and self:declare(scope, output)
    if step.outputs[i] and not lack then self.producers[step.outputs[i]] = { step = step, output = i } end
  end
  steps[#steps + 1], self.all_steps[#self.all_steps + 1] = step, step
end

function Builder:add_graph(scope, graph)
  local steps, outputs, inputs = {}, {}, {}
  self.outer_steps = self.outer_steps or steps
  for _, stored in ipairs(graph.initializers) do
    self:add_constant(scope, stored.name, stored, true)
  end
  for _, input in ipairs(graph.inputs) do
    if not scope[input.name or ""] then
      local declared = input.type and input.type.tensor or {}
      local slot, dtype = self:declare(scope, input.name), file.DTYPES[declared.type]
      inputs[#inputs + 1] = { name = input.name or "", slot = slot, dtype = dtype, shape = declared.shape }
    end
  end
  for _, node in ipairs(graph.nodes) do
    self:add_node(scope, node, steps)
  end
  if steps == self.outer_steps then self.outer_step = nil end
  if #graph.outputs > MAX_INPUTS then self.span:fail(("it is past the limit of %d outputs"):format(MAX_INPUTS)) end
  for i, output in ipairs(graph.outputs) do
    outputs[i] = self:find(scope, output.name)
    self:note_use(outputs[i])
  end
  return { steps = steps, inputs = inputs, outputs = outputs }
end

local function opset_of(span, model)
  for _, opset in ipairs(model.opsets) do
    local version = is_standard(opset.domain) and opset.version
    if version and version >= FIRST_OPSET and version <= LAST_OPSET then return version end
    if version then
      local cause = ("its opset is %.0f, and wick reads %d to %d"):format(version, FIRST_OPSET, LAST_OPSET)
      span:fail(cause, "export it with opset_version = 17")
    end
  end
end

local function refuse(path, lacks)
  local names = {}
  for name in pairs(lacks) do
    names[#names + 1] = name
  end
  table.sort(names)
  local message = ("Cannot load '%s': wick lacks the ONNX operators %s"):format(path, table.concat(names, ", "))
  errors.raise("NotImplementedError", message, "export the model without them, unquantised and unoptimised")
end

---@param span wick.Span
---@param model table
---@return wick.onnx.Graph graph
---@return wick.onnx.Constant[] constants
---@return wick.onnx.Step[] steps of the branches too
return function(span, model)
  local builder = setmetatable({
    span = span,
    opset = opset_of(span, model) or LAST_OPSET,
    slot_count = 0,
    constants = {},
    constant_in = {},
    producers = {},
    last_reader = {},
    all_steps = {},
    lacks = {},
  }, Builder)
  local graph = builder:add_graph({}, model.graph)
  if next(builder.lacks) then refuse(span.origin.path, builder.lacks) end
  for slot, step in pairs(builder.last_reader) do
    step.releases[#step.releases + 1] = slot
  end
  return graph, builder.constants, builder.all_steps
end
