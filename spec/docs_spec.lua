-- Runs the ```lua blocks of the manual. A page's blocks form one program, so a block can use the locals before it.
local dir = require "pl.dir"
local path = require "pl.path"
local support = require "spec.support"
local utils = require "pl.utils"

local pages = dir.getallfiles("docs", "*.md")
table.sort(pages)
table.insert(pages, 1, "README.md")

describe("the examples in", function()
  for _, page in ipairs(pages) do
    local program = support.program_of(page, "lua")
    if program:find("%S") then
      it(page .. " run", function()
        assert(support.run_lua('require("wick").manual_seed(0); ' .. program))
      end)
    end
  end
end)

describe("the manual", function()
  it("has every page in the README's table", function()
    local readme = utils.readfile("README.md")
    for _, page in ipairs(dir.getfiles("docs", "*.md")) do
      assert(readme:find("| [^|]*%(" .. page:gsub("%p", "%%%0") .. "%) |"), page .. " has no row")
    end
  end)

  it("links only to files and headings that exist", function()
    for _, page in ipairs(pages) do
      for file, anchor in utils.readfile(page):gmatch("%]%(([%w_./-]*)#?([%w-]*)%)") do
        local target = file == "" and page or path.normpath(path.join(path.dirname(page), file))
        assert(path.exists(target), page .. " links to " .. file)
        local heading = "\n#+ " .. anchor:gsub("%-", "[ -]") .. "\n"
        assert(anchor == "" or utils.readfile(target):lower():find(heading), page .. " links to #" .. anchor)
      end
    end
  end)
end)
