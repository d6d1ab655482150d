---Works out what someone meant by a name that wick lacks.
local advice = require "wick.names.advice"
local core = require "wick.core"
local errors = require "wick.errors"

local TENSOR = "A tensor"
local MOST_LISTED = 20

---Where else an operator may be, by the prefix of its path.
local NAMESPACES = { "", "nn.functional.", "linalg.", "special.", "fft.", "nn.utils.", "Tensor." }

local function advised(owner, name)
  for _, entry in ipairs(advice) do
    local applies = entry.owners[owner]
    local hint = applies and entry.hints[name]
    if hint then return hint, entry.origin end
    for _, rule in ipairs(applies and entry.patterns or {}) do
      if name:find(rule[1]) then return rule[2], entry.origin end
    end
  end
end

local function elsewhere(name)
  for _, prefix in ipairs(NAMESPACES) do
    if core.declaration(prefix .. name) then
      return prefix == "Tensor." and ("it is a method: x:%s(...)"):format(name) or "it is wick." .. prefix .. name
    end
  end
end

---Torch7's layers are mostly PyTorch's under a rule: SpatialMaxPooling is MaxPool2d, and MSECriterion is MSELoss.
local function as_layer(name)
  for prefix, suffix in pairs({ Temporal = "1d", Spatial = "2d", Volumetric = "3d" }) do
    if name:find("^" .. prefix) then name = name:sub(#prefix + 1) .. suffix end
  end
  for _, words in ipairs(advice.layer_words) do
    name = name:gsub(words[1], words[2])
  end
  return name
end

---The known name that differs at most in case and underscores, as indexSelect does from index_select.
local function respelled(known, name)
  local function plain(word)
    return (word:lower():gsub("_(.)", "%1"))
  end
  local found
  for key in pairs(known) do
    if type(key) == "string" and plain(key) == plain(name) and (not found or key < found) then found = key end
  end
  return found
end

local function guess(owner, known, name)
  local same = respelled(known, name)
  local other = not same and elsewhere(name)
  if other then return other end
  if not same and name:sub(-1) == "_" and known[name:sub(1, -2)] then
    return ("it has no form that works in place; use '%s'"):format(name:sub(1, -2))
  end
  local nearest, distance = errors.nearest(name, known)
  if same or errors.is_near(name, distance) then return ("did you mean '%s'?"):format(same or nearest) end
  local listed = errors.public_names(known)
  if listed[1] and #listed <= MOST_LISTED then return "it has " .. table.concat(listed, ", ") end
  local hint = "the nearest name is '%s'; docs/pytorch.md lists what differs from PyTorch and Torch7"
  if owner == TENSOR then hint = "a tensor holds no fields of yours, and " .. hint end
  return nearest and hint:format(nearest)
end

---@param owner string
---@param known table<string, any>
---@param name string
return function(owner, known, name)
  local hint, origin = advised(owner, name)
  local layer = not hint and owner == "wick.nn" and as_layer(name)
  if layer and layer ~= name and respelled(known, layer) then
    hint, origin = "use nn." .. respelled(known, layer), "Torch7"
  end
  local message = ("%s has no '%s'%s"):format(owner, name, origin and (", which is %s's"):format(origin) or "")
  errors.raise("NotImplementedError", message, hint or guess(owner, known, name))
end
