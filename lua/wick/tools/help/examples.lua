---Makes an example from a declaration, by trying likely arguments on the meta device until a call passes its checks.
local catalog = require "wick.tools.help.catalog"
local notes = require "wick.tools.help.notes"
local source = require "wick.tools.help.source"
local varargs = require "wick.varargs"
local wick = require "wick"

local unpack = varargs.unpack

local examples = {}

local MOST_TRIES = 4000

local TENSORS = {
  "wick.rand(3, 3)",
  "wick.rand(3)",
  "wick.rand(3, 3, 3)",
  "wick.rand(3, 3, 3, 3)",
  "wick.randperm(3)",
  "wick.rand(3, 3):gt(0.5)",
  "wick.rand(3, 3, 3, 3, 3)",
  "wick.rand(1)",
  'wick.rand(3, 3, { dtype = "complex64" })',
  "wick.rand(3, 2)",
  "wick.rand(1, 4, 4, 4)",
}
local OPTIMIZER = "wick.optim.SGD(wick.nn.Linear(3, 2):parameters())"
local POSITIONS = { "1", "2" }

---Arguments to try for each declared type, likeliest first.
local CANDIDATES = {
  Tensor = TENSORS,
  Operand = { "wick.rand(3, 3)", "0.5", "wick.rand(3)", "wick.randperm(3)", "2" },
  Positions = { "wick.randperm(3)", "wick.randint(1, 4, { 3, 3 })" },
  Data = { "{ { 1, 2 }, { 3, 4 } }" },
  Tensors = { "{ wick.rand(3, 3), wick.rand(3, 3) }", "{ wick.rand(3), wick.rand(3) }" },
  bool = { "true", "false" },
  int = { "2", "3", "1" },
  size = { "3", "1" },
  count = { "3", "1" },
  depth = { "2" },
  float = { "0.5", "2" },
  probability = { "0.5" },
  floats = { "2" },
  ints = { "{ 3, 3 }", "2", "3", "{ 1, 1 }", "{ 3, 1 }" },
  dim = POSITIONS,
  newdim = POSITIONS,
  position = POSITIONS,
  dims = { "1", "{ 2, 1 }" },
  positions = { "{ 2, 1 }", "1" },
  dtype = { "wick.float64" },
  device = { '"cpu"' },
  any = { "2", "0.5", "{ 2, 2 }", "wick.rand(3)", "{ 1, 2, 3 }", "wick.rand(3, 3)" },
  callable = { "math.exp" },
  ["nn.Module"] = { "wick.nn.Linear(3, 2)" },
  ["amp.GradScaler"] = { 'wick.amp.GradScaler("cpu")' },
  ["optim.lr_scheduler.LRScheduler"] = { "wick.optim.lr_scheduler.StepLR(" .. OPTIMIZER .. ", 10)" },
}
CANDIDATES["wick.Tensor"] = TENSORS

local BY_NAME = {
  optimizer = { OPTIMIZER },
  lr_lambda = CANDIDATES.callable,
  dataset = { "wick.data.TensorDataset(wick.rand(3, 2))" },
}

local function compile(code)
  local chunk = assert((loadstring or load)("local wick = ... return " .. code))
  return function()
    return chunk(wick)
  end
end

local makers = setmetatable({}, {
  __index = function(cache, code)
    cache[code] = compile(code)
    return cache[code]
  end,
})

---A list for each parameter that is required, and for the first `extra` others.
local function candidates_for(parameters, extra, lists)
  for _, parameter in ipairs(parameters) do
    extra = extra - (parameter.required and 0 or 1)
    if parameter.required or extra >= 0 then
      local list = parameter.choices and { '"' .. parameter.choices[1] .. '"' }
        or BY_NAME[parameter.name]
        or CANDIDATES[parameter.declared or parameter.type]
      if not list then return nil end
      lists[#lists + 1] = parameter.keyword_only and { ("{ %s = %s }"):format(parameter.name, list[1]) } or list
    end
  end
  return lists
end

---Offers `works` one candidate from each list: first the same from all, then those whose places add up to the least.
local function search(lists, works)
  local chosen, tries = {}, 0
  local function choose(i, spare)
    if i > #lists then
      tries = tries + 1
      return spare == 0 and works(chosen)
    end
    for place = i == #lists and spare + 1 or 1, math.min(spare + 1, #lists[i]) do
      chosen[i] = lists[i][place]
      if tries < MOST_TRIES and choose(i + 1, spare - place + 1) then return true end
    end
  end
  for place = 1, #TENSORS do
    for i, list in ipairs(lists) do
      chosen[i] = list[list == TENSORS and place or 1]
    end
    if works(chosen) then return chosen end
  end
  for spare = 1, 2 * #TENSORS do
    if choose(1, spare) then return chosen end
  end
end

local function call_on_meta(fn, chosen, split)
  local values = {}
  for i, code in ipairs(chosen) do
    values[i] = makers[code]()
  end
  local result = fn(unpack(values, 1, split))
  if split < #chosen then result(unpack(values, split + 1)) end
end

---An operator that needs values has passed its checks by the time that it asks for them.
local function passes(fn, chosen, split)
  local ok, err = pcall(wick.with_device, "meta", call_on_meta, fn, chosen, split)
  return ok or wick.error_kind(err) == "NotImplementedError" and err:find("meta") ~= nil
end

local function spell(entry, chosen, split)
  local is_method = entry.path:find(":") ~= nil
  local callee = is_method and chosen[1] .. ":" .. entry.name:gsub("^repeat$", "repeat_dims") or "wick." .. entry.path
  local call = ("%s(%s)"):format(callee, table.concat(chosen, ", ", is_method and 2 or 1, split))
  if split == #chosen then return call end
  return ("local layer = %s\nlayer(%s)"):format(call, table.concat(chosen, ", ", split + 1))
end

local function inputs_of(class)
  local formal = source.signature(class.forward, class.class_name)
  return formal and catalog.form_of(formal).parameters or { { required = true, declared = "Tensor" } }
end

local HARMLESS = { "Tensor", "amp", "data", "distributions", "image", "nested", "nn", "optim", "testing" }

---Whether a call on meta has no lasting effect, unlike one of manual_seed or of save.
local function is_harmless(entry, form)
  if entry.kind == "operator" then return form.family ~= "The runtime" and form.family ~= "Random generators" end
  for _, namespace in ipairs(HARMLESS) do
    if entry.path:match("^(%w+)%p") == namespace then return true end
  end
  return false
end

local function generate(entry, form, extra)
  local lists, harmless = candidates_for(form.parameters, extra, {}), is_harmless(entry, form)
  if not lists or not (harmless or entry.kind == "operator") then return nil end
  local split = #lists
  if entry.kind == "class" and entry.path:find("^nn%.%w+$") then
    lists = candidates_for(inputs_of(entry.value), 0, lists)
  end
  local chosen = lists
    and search(lists, function(arguments)
      local has_receiver = not entry.path:find(":") or arguments[1]:find("^wick")
      return has_receiver and (not harmless or passes(entry.value, arguments, split))
    end)
  return chosen and spell(entry, chosen, split)
end

---Lua code that uses an entry, given `wick`.
---@param entry wick.help.Entry
---@return string?
function examples.of(entry)
  if entry.kind == "field" then
    return "local value = wick.rand(3, 3)" .. (entry.name == "imag" and ":cfloat()." or ".") .. entry.name
  end
  local example = notes.example(entry.path)
  for extra = 0, 1 do
    for _, form in ipairs(entry.kind ~= "namespace" and entry.forms or {}) do
      example = example or generate(entry, form, extra)
    end
  end
  return example
end

return examples
