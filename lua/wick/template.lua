---The form of a call's arguments or results: where the tensors are, and what everything else is.
local core = require "wick.core"
local errors = require "wick.errors"
local packing = require "wick.nested.packing"

local is_tensor = core.is_tensor

local template = {}

---A tensor's place, a plain table of templates, or any other value, which must stay the very same.
---@class wick.Template
---@field is_tensor? true
---@field division? wick.nested.Division of a nested tensor, whose values take a tensor's place
---@field keys? any[]
---@field items? wick.Template[]
---@field value? any

local TENSOR = { is_tensor = true }

local function same_value(a, b)
  if type(a) ~= "number" or type(b) ~= "number" then return rawequal(a, b) end
  return a == b and (a ~= 0 or 1 / a == 1 / b) or a ~= a and b ~= b
end

-- A table is described once for each way to reach it, and tables that link to one another have countless ways.
local DEEPEST, MOST_REPEATS = 1000, 2 ^ 17

local function refuse(problem)
  local hint = "pass the tensors that are needed, or give such tables a metatable, which makes them opaque objects"
  errors.raise("ValueError", "Cannot look for tensors in tables that " .. problem, hint)
end

---@param walk { open: table<table, boolean>, repeats: integer } `open` is false for a table that has been left
local function describe(value, tensors, walk, depth)
  if is_tensor(value) then
    tensors[#tensors + 1] = value
    return TENSOR
  end
  local packed = packing.of(value)
  if packed then
    tensors[#tensors + 1] = packed.values
    return { division = packing.division(packed) }
  end
  if type(value) ~= "table" or getmetatable(value) or walk.open[value] then return { value = value } end
  if depth > DEEPEST then refuse(("are nested more than %d deep"):format(DEEPEST)) end
  local is_repeat = walk.open[value] == false
  walk.open[value] = true
  local keys, items = {}, {}
  for key, item in pairs(value) do
    keys[#keys + 1], items[#items + 1] = key, describe(item, tensors, walk, depth + 1)
  end
  walk.open[value], walk.repeats = false, walk.repeats + (is_repeat and #keys or 0)
  if walk.repeats > MOST_REPEATS then refuse("link to one another in so many ways") end
  return { keys = keys, items = items }
end

---@param values table with a count in `n`
---@return wick.Template[] templates one for each value
---@return wick.Tensor[] tensors in the order that the other functions here use
function template.of(values)
  local templates, tensors, walk = {}, {}, { open = {}, repeats = 0 }
  for i = 1, values.n do
    templates[i] = describe(values[i], tensors, walk, 1)
  end
  return templates, tensors
end

local function match(form, value, tensors, count)
  if form == TENSOR then
    if not is_tensor(value) then return nil end
    tensors[count + 1] = value
    return count + 1
  end
  if form.division then
    local packed = packing.of(value)
    return packed and packing.same_division(form.division, packed) and match(TENSOR, packed.values, tensors, count)
      or nil
  end
  local keys = form.keys
  if not keys then return same_value(form.value, value) and count or nil end
  if type(value) ~= "table" or getmetatable(value) then return nil end
  local size = 0
  for _ in pairs(value) do
    size = size + 1
  end
  for i = 1, size == #keys and size or 0 do
    count = count and match(form.items[i], value[keys[i]], tensors, count)
  end
  return size == #keys and count or nil
end

---Gathers the tensors of values that have this form, and allocates nothing.
---@param templates wick.Template[]
---@param tensors wick.Tensor[]
---@return integer? count of tensors; nil if the values have another form
function template.match(templates, tensors, ...)
  if select("#", ...) ~= #templates then return nil end
  local count = 0 ---@type integer?
  for i = 1, #templates do
    count = match(templates[i], (select(i, ...)), tensors, count)
    if not count then return nil end
  end
  return count
end

---@param templates wick.Template[]
---@return wick.Tensor[] tensors of values that are known to have this form
function template.gather(templates, ...)
  local tensors = {}
  template.match(templates, tensors, ...)
  return tensors
end

local function find_objects(forms, objects)
  for _, form in ipairs(forms) do
    if form.items then find_objects(form.items, objects) end
    if type(form.value) == "table" and getmetatable(form.value) then objects[#objects + 1] = form.value end
  end
  return objects
end

---@param templates wick.Template[]
---@return table[] objects the tables with a metatable, which a template does not look into
function template.objects(templates)
  return find_objects(templates, {})
end

---A function that gives the next of the tensors each time.
local function dealer(tensors)
  local taken = 0
  return function()
    taken = taken + 1
    return tensors[taken]
  end
end

local function build(form, take)
  if form == TENSOR then return take() end
  if form.division then return packing.rewrap(form.division, take()) end
  if not form.keys then return form.value end
  local built = {}
  for i, key in ipairs(form.keys) do
    built[key] = build(form.items[i], take)
  end
  return built
end

---Makes values of this form around other tensors.
---@param templates wick.Template[]
---@param tensors wick.Tensor[]
---@return table values with a count in `n`
function template.build(templates, tensors)
  local values, take = { n = #templates }, dealer(tensors)
  for i, form in ipairs(templates) do
    values[i] = build(form, take)
  end
  return values
end

local function substitute(form, container, key, replace)
  local value = container and container[key]
  if form == TENSOR then
    local replacement = replace(value)
    if container then container[key] = replacement end
  elseif form.division then
    local packed = packing.of(value)
    local values = replace(packed and packed.values)
    if packed and not rawequal(values, packed.values) then container[key] = packing.rewrap(packed, values) end
  elseif form.keys then
    for i, inner in ipairs(form.keys) do
      substitute(form.items[i], type(value) == "table" and value, inner, replace)
    end
  end
end

---Swaps tensors inside the values' own tables.
---@param templates wick.Template[]
---@param values table
---@param old wick.Tensor[] a place that no longer has its tensor is left alone
---@param new wick.Tensor[]
function template.substitute(templates, values, old, new)
  local place = 0
  local function replace(value)
    place = place + 1
    if rawequal(value, old[place]) then return new[place] end
    return value
  end
  for i, form in ipairs(templates) do
    substitute(form, values, i, replace)
  end
end

local function text(form, take)
  if form == TENSOR then
    local tensor = take()
    local layout = tensor:is_contiguous() and "" or (" strides {%s}"):format(table.concat(tensor:stride(), ", "))
    local shape = table.concat(tensor.shape, ", ")
    local grad = tensor.requires_grad and " with gradient" or ""
    return ("%s {%s} on %s%s%s"):format(tostring(tensor.dtype), shape, tostring(tensor.device), layout, grad)
  end
  if form.division then
    return ("nested %s in lengths {%s}"):format(text(TENSOR, take), table.concat(form.division.lengths, ", "))
  end
  if not form.keys then
    local kind = type(form.value)
    if kind == "string" then return ("%q"):format(form.value) end
    return kind == "table" and "an object" or tostring(form.value)
  end
  local parts = {}
  for i, key in ipairs(form.keys) do
    parts[i] = (key == i and "" or tostring(key) .. " = ") .. text(form.items[i], take)
  end
  return "{" .. table.concat(parts, ", ") .. "}"
end

---@param templates wick.Template[]
---@param tensors wick.Tensor[]
---@return string
function template.text(templates, tensors)
  local parts, take = {}, dealer(tensors)
  for i, form in ipairs(templates) do
    parts[i] = text(form, take)
  end
  return "(" .. table.concat(parts, ", ") .. ")"
end

return template
