-- The tiny models that reference.py wrote, as folders and as modules.
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local fixtures = {}

---@return table files their contents by name
---@return table expected the inputs and transformers' results
---@return table state
function fixtures.read(name)
  local tensors, metadata = wick.load("spec/models/" .. name .. ".safetensors", { metadata = true })
  local state, expected = {}, {}
  for key, tensor in pairs(tensors) do
    local part = key:find("^test%.") and expected or state
    part[key:gsub("^test%.", "")] = tensor
  end
  return { ["config.json"] = metadata.config, ["model.safetensors"] = wick.serialize(state) }, expected, state
end

---from_pretrained on a folder of these files.
function fixtures.load(files, options)
  local model, companion
  support.with_folder(function(folder)
    for name, contents in pairs(files) do
      assert(utils.writefile(folder .. "/" .. name, contents, true))
    end
    model, companion = wick.models.from_pretrained(folder, options or { model_only = true })
  end)
  return model, companion
end

function fixtures.parameter_count(model)
  local count = 0
  for _, parameter in ipairs(model:parameters()) do
    count = count + parameter:numel()
  end
  return count
end

return fixtures
