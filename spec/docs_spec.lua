-- Runs the ```lua blocks of the manual. A page's blocks form one program, so a block can use the locals before it.
local dir = require "pl.dir"
local support = require "spec.support"
local utils = require "pl.utils"

-- Prose becomes blank lines, so an error's line number is the page's.
local function program_of(page)
  local lines, in_block = {}, false
  for line in io.lines(page) do
    local fence = line:match("^%s*```(%w*)")
    lines[#lines + 1] = in_block and not fence and line or ""
    if fence then in_block = fence == "lua" end
  end
  return table.concat(lines, "\n")
end

describe("the examples in", function()
  local pages = dir.getallfiles("docs", "*.md")
  table.sort(pages)
  table.insert(pages, 1, "README.md")
  for _, page in ipairs(pages) do
    local program = program_of(page)
    if program:find("%S") then it(page .. " run", function()
      assert(support.run_lua(program))
    end) end
  end
end)
