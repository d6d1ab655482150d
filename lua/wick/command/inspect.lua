---wick inspect: lists a file of tensors without reading their values.
local signature = require "wick.signature"
local text = require "wick.tools.text"
local wick = require "wick"

---Numbers sort by value, so that layer 2 comes before layer 10.
local function in_natural_order(map)
  local by_key = {}
  for name in pairs(map) do
    local padded = name:gsub("%d+", function(digits)
      return ("0"):rep(12 - #digits) .. digits
    end)
    by_key[padded .. "\0" .. name] = name
  end
  local names = text.sorted_keys(by_key)
  for i, key in ipairs(names) do
    names[i] = by_key[key]
  end
  return names
end

---@param path string
return function(path)
  local tensors, metadata = wick.load(path, { device = "meta", metadata = true })
  if wick.is_tensor(tensors) then tensors = { [""] = tensors } end
  local rows, elements, bytes = { { "Name", "Dtype", "Shape", "Size" } }, 0, 0
  for i, name in ipairs(in_natural_order(tensors)) do
    local x = tensors[name]
    rows[i + 1] = { text.printable(name), tostring(x.dtype), signature.show(x.shape), text.bytes(x.nbytes) }
    elements, bytes = elements + x:numel(), bytes + x.nbytes
  end
  print(text.table(rows, "lllr"))
  print(
    ("\nTensors: %s, with %s elements in %s"):format(text.count(#rows - 1), text.count(elements), text.bytes(bytes))
  )
  for _, key in ipairs(text.sorted_keys(metadata)) do
    local value = metadata[key]
    print(text.printable(key .. ": " .. (type(value) == "table" and text.count(#value) .. " items" or tostring(value))))
  end
end
