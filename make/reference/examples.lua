-- Runs every example that wick.help can show, on the cpu. Some write files into the current folder.
local catalog = require "wick.tools.help.catalog"
local examples = require "wick.tools.help.examples"
local wick = require "wick"

local say, ran, failed = print, 0, 0
local function ignore() end
rawset(_G, "print", ignore)
rawset(io, "stderr", { write = ignore, flush = ignore })

for _, path in ipairs(catalog.paths()) do
  local entry = catalog.entry(path)
  local example = (entry.kind ~= "field" or path:find("^Tensor")) and examples.of(entry)
  if example then
    local chunk, problem = (loadstring or load)("local wick = ... " .. example, "=" .. path)
    local ok, err = pcall(chunk or error, chunk and wick or problem)
    ran, failed = ran + 1, failed + (ok and 0 or 1)
    if not ok then say(("%s\n%s\n"):format(example, err)) end
  elseif entry.kind == "operator" then
    say(path .. " has no example")
  end
end

say(("%d examples ran, and %d failed"):format(ran, failed))
if failed > 0 then say("Write one by hand in lua/wick/tools/help/notes.lua") end
os.exit(failed == 0 and 0 or 1)
