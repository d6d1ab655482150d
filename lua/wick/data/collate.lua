---Joins samples into a batch.
local errors = require "wick.errors"
local wick = require "wick"

---How deep its arrays go, if it is a number, a boolean, or arrays of those that all have one depth.
local function depth_of_data(value, limit)
  if type(value) == "number" or type(value) == "boolean" then return 0 end
  local depth = type(value) == "table" and limit > 0 and depth_of_data(value[1], limit - 1)
  if not depth then return nil end
  for key, item in pairs(value) do
    if type(key) ~= "number" or key ~= 1 and depth_of_data(item, limit - 1) ~= depth then return nil end
  end
  return depth + 1
end

local DEEPEST = 16

local function column(samples, key)
  local values = {}
  for i, sample in ipairs(samples) do
    if type(sample) ~= "table" or sample[key] == nil then
      errors.raise("ValueError", ("Sample %d of a batch lacks '%s', which the first has"):format(i, tostring(key)))
    end
    values[i] = sample[key]
  end
  return values
end

local function collate(samples, depth)
  local first = samples[1]
  if wick.is_tensor(first) then return wick.stack(samples) end
  if depth_of_data(first, DEEPEST) then return wick.tensor(samples) end
  if type(first) ~= "table" or getmetatable(first) or depth == DEEPEST then return samples end
  local batch = {}
  for key in pairs(first) do
    batch[key] = collate(column(samples, key), depth + 1)
  end
  return batch
end

---Tensors are stacked; numbers, booleans and arrays of them become a tensor, as with `wick.tensor`; any other table is
---joined key by key; and the rest stay in an array.
---@param samples any[]
---@return any batch
return function(samples)
  if type(samples) ~= "table" then
    errors.raise("TypeError", "Expected an array of samples in call to default_collate")
  end
  return collate(samples, 0)
end
