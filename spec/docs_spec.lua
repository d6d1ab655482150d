-- Runs the ```lua blocks of the manual. A page's blocks form one program, so a block can use the locals before it.
local dir = require "pl.dir"
local support = require "spec.support"

describe("the examples in", function()
  local pages = dir.getallfiles("docs", "*.md")
  table.sort(pages)
  table.insert(pages, 1, "README.md")
  for _, page in ipairs(pages) do
    local program = support.program_of(page, "lua")
    if program:find("%S") then it(page .. " run", function()
      assert(support.run_lua(program))
    end) end
  end
end)
