---A module as text: a tree with a line for each layer.

local tree = require "wick.nn.module.tree"

---@param module wick.nn.Module
---@return string
local function to_text(module)
  local runs = {}
  tree.each(module, "module", function(key, child)
    local text, last = tostring(child), runs[#runs]
    if module._folds_repeats and last and last.text == text then
      last.count, last.final = last.count + 1, key
    else
      runs[#runs + 1] = { key = key, text = text, count = 1 }
    end
  end)

  local extra = module:extra_repr()
  if #runs == 0 and not extra:find("\n") then return module.class_name .. "(" .. extra .. ")" end
  local lines = { extra ~= "" and extra or nil }
  for _, run in ipairs(runs) do
    local label = run.final and ("(%s-%s): %d x "):format(run.key, run.final, run.count) or "(" .. run.key .. "): "
    lines[#lines + 1] = label .. run.text
  end
  return module.class_name .. "(\n  " .. table.concat(lines, "\n"):gsub("\n", "\n  ") .. "\n)"
end

return to_text
