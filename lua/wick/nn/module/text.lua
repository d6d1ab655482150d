---A module as text: a tree with a line for each layer.

local tree = require "wick.nn.module.tree"

local function repeats(pieces, earlier, later)
  if #pieces - later ~= later - earlier - 1 then return false end
  for i = 1, #pieces - later do
    if pieces[earlier + i] ~= pieces[later + i] then return false end
  end
  return true
end

---Each piece is written once, at its own depth, so the work is that of the text.
---@param pieces string[]
---@param module wick.nn.Module
---@param line_break string a new line, and the module's own indent
local function append(pieces, module, line_break)
  local extra, inner = module:extra_repr(), line_break .. "  "
  local opening = #pieces + 1
  pieces[opening] = module.class_name .. "("

  local run ---@type { key: string, label: integer, count: integer }?
  tree.each(module, "module", function(key, child)
    local label = #pieces + 1
    pieces[label] = ("%s(%s): "):format(inner, key)
    append(pieces, child, inner)
    if not (module._folds_repeats and run and repeats(pieces, run.label, label)) then
      run = { key = key, label = label, count = 1 }
      return
    end
    for i = #pieces, label, -1 do
      pieces[i] = nil
    end
    run.count = run.count + 1
    pieces[run.label] = ("%s(%s-%s): %d x "):format(inner, run.key, key, run.count)
  end)

  local is_one_line = not run and not extra:find("\n")
  if not is_one_line and extra ~= "" then extra = inner .. extra:gsub("\n", inner) end
  pieces[opening] = pieces[opening] .. extra
  pieces[#pieces + 1] = is_one_line and ")" or line_break .. ")"
end

---@param module wick.nn.Module
---@return string
local function to_text(module)
  local pieces = {}
  append(pieces, module, "\n")
  return table.concat(pieces)
end

return to_text
