---wick.help: what something is, how to call it, and an example.
local catalog = require "wick.tools.help.catalog"
local core = require "wick.core"
local errors = require "wick.errors"
local examples = require "wick.tools.help.examples"
local signature = require "wick.signature"
local sized = require "wick.data.sized"
local terminal = require "wick.tools.terminal"
local text = require "wick.tools.text"
local tree = require "wick.nn.module.tree"
local wick = require "wick"

local help = {}

local OVERVIEW = [[
wick has PyTorch's names, with positions from 1 and keywords in a last table: x:sum({ dim = 2 }).
wick.help takes a function, a class, a namespace, a value, or a name such as "F.relu" or "x:view".]]

local TENSOR = [[
A tensor of %s with shape %s on %s, holding %s%s.
wick.help("Tensor") lists its methods, and wick.help("x:sum") explains one.]]

local function listing(value)
  return text.columns(catalog.members(value), terminal.width(terminal.OUTPUT))
end

local function entry_text(entry, title)
  local lines = {}
  title = title or entry.path:find("^Tensor%p") and entry.path:gsub("^Tensor", "x") or "wick." .. entry.path
  if entry.kind == "namespace" then return ("%s holds:\n%s"):format(title:gsub("%.$", ""), listing(entry.value)) end
  for i, form in ipairs(entry.forms) do
    lines[#lines + 1] = title .. (entry.kind == "field" and "" or catalog.call_text(entry, form))
    if form.doc and form.doc ~= (entry.forms[i + 1] or {}).doc then lines[#lines + 1] = "  " .. form.doc end
  end
  local inputs = entry.kind == "class" and rawget(entry.value, "_inputs")
  if inputs then
    lines[#lines + 1] = "  Call it with "
      .. catalog.call_text(entry, catalog.form_of(signature.new(entry.name, inputs)))
  end
  return table.concat(lines, "\n")
end

local function with_example(entry)
  local example = examples.of(entry)
  return entry_text(entry) .. (example and "\nExample:\n  " .. example:gsub("\n", "\n  ") or "")
end

local function tensor_text(x)
  if core.is_freed(x) then return "A tensor that has been freed." end
  return TENSOR:format(
    tostring(x.dtype),
    signature.show(x.shape),
    tostring(x.device),
    text.bytes(x.nbytes),
    x.requires_grad and ", that requires a gradient" or ""
  )
end

local function dtype_text(dtype)
  local name = tostring(dtype)
  local limits = (dtype.is_floating_point or dtype.is_complex) and wick.finfo(dtype)
    or dtype ~= wick.bool and wick.iinfo(dtype)
  local range = limits and ("from %s to %s"):format(signature.show(limits.min), signature.show(limits.max))
    or "true or false"
  local precision = limits and limits.eps and ", with an epsilon of " .. text.number(limits.eps) or ""
  return ('wick.%s\n  A dtype of %d bits: %s%s.\nExample:\n  wick.ones(3, { dtype = "%s" })'):format(
    name,
    8 * dtype.itemsize,
    range,
    precision,
    name
  )
end

local CONSTANTS = {
  device = 'The device %s.\nExample:\n  wick.ones(3):to("%s")',
  memory_format = "The memory format %s.\nExample:\n  wick.ones(1, 3, 4, 4):clone({ memory_format = wick.%s })",
}

local value_text

local function name_text(name)
  if name == "Tensor" or name == "wick.Tensor" then return "A tensor has:\n" .. listing(core.methods) end
  local entry = catalog.named(name)
  if not entry then
    local known = {}
    for _, path in ipairs(catalog.paths()) do
      known[path:match("[%w_]*$")] = true
    end
    local hint = ("did you mean '%s'?"):format(errors.nearest(name:sub(-64):match("[%w_]*$"), known))
    errors.raise("ValueError", ("Nothing is named '%s' in call to help"):format(name), hint)
  end
  ---@cast entry -nil
  if entry.kind ~= "field" or entry.path:find("^Tensor") then return with_example(entry) end
  return type(entry.value) == "userdata" and value_text(entry.value)
    or ("wick.%s = %s"):format(entry.path, signature.show(entry.value))
end

function value_text(value)
  local kind = core.kind_of(value)
  if core.is_tensor(value) then return tensor_text(value) end
  if kind == "dtype" then return dtype_text(value) end
  if CONSTANTS[kind] then return CONSTANTS[kind]:format(tostring(value), tostring(value)) end
  if kind == "generator" then return name_text("Generator") end
  if wick.is_tensor(value) then return "A nested tensor.\n" .. name_text("nested") end
  if sized.is_one(value) then return value_text(getmetatable(value).class) end
  if type(value) ~= "table" and type(value) ~= "function" then return "A " .. type(value) .. "." end
  if tree.is_module(value) then return tostring(value) .. "\n\n" .. value_text(tree.state(value).class) end
  local entry = catalog.find(value) or type(getmetatable(value)) == "table" and catalog.find(getmetatable(value))
  if entry then return with_example(entry) end
  local name = type(value) == "table" and rawget(value, "class_name")
  if type(name) == "string" then return entry_text(catalog.describe(name, value), name) end
  if type(value) == "function" then return entry_text(catalog.describe("", value), "function") end
  return (errors.is_callable(value) and "A table that can be called.\n" or "A table.\n") .. listing(value)
end

---What `wick.help` prints.
---@param subject? any
---@return string
function help.text(subject)
  if subject == nil then return OVERVIEW end
  return type(subject) == "string" and name_text(subject) or value_text(subject)
end

---Prints the signature, the doc line and an example of a function, a class or a name, or describes any other value.
---@param subject? any
function help.help(subject)
  print(help.text(subject))
end

return help
