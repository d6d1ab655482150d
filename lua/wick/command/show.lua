---A value as the REPL prints it: a table with its contents, a class by its name, and the rest by `tostring`.

local MOST_ITEMS, DEEPEST, WIDEST = 100, 3, 80

local function key_text(key)
  if type(key) == "string" then return key:find("^[%a_][%w_]*$") and key or ("[%q]"):format(key) end
  return "[" .. tostring(key) .. "]"
end

local function show(value, depth, open)
  local metatable = getmetatable(value)
  if type(value) == "string" and depth > 0 then return (("%q"):format(value):gsub("\n", "n")) end
  if type(value) ~= "table" or type(metatable) == "table" and rawget(metatable, "__tostring") then
    return tostring(value)
  end
  if rawget(value, "class_name") and metatable then return "class " .. tostring(value.class_name) end
  if open[value] or depth >= DEEPEST then return "{...}" end
  open[value] = true
  local keys, labels, listed, items = {}, {}, 0, {}
  while rawget(value, listed + 1) ~= nil do
    listed = listed + 1
  end
  for key in next, value do
    if not (type(key) == "number" and key % 1 == 0 and key >= 1 and key <= listed) then
      keys[#keys + 1], labels[key] = key, key_text(key) .. " = "
    end
  end
  table.sort(keys, function(a, b)
    return labels[a] < labels[b]
  end)
  local count = listed + #keys
  for i = 1, math.min(count, math.ceil(MOST_ITEMS / (depth + 1) ^ 2)) do
    local key = i <= listed and i or keys[i - listed]
    items[i] = (labels[key] or "") .. show(rawget(value, key), depth + 1, open)
  end
  items[#items + 1] = count > #items and ("... %d more"):format(count - #items) or nil
  open[value] = nil
  local line = table.concat(items, ", ")
  if not line:find("\n") and (#line <= WIDEST or #keys == 0 and type(rawget(value, 1)) == "number") then
    return "{" .. line .. "}"
  end
  return "{\n  " .. table.concat(items, ",\n"):gsub("\n", "\n  ") .. ",\n}"
end

---@param value any
---@return string
return function(value)
  return show(value, 0, {})
end
