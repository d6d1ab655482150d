local support = require "spec.support"
local wick = require "wick"

local function write(path, start, size, finish)
  local file = assert(io.open(path, "wb"))
  finish = finish or "\0"
  assert(file:write(start))
  if size then assert(file:seek("set", math.floor(size) - #finish) and file:write(finish)) end
  assert(file:close())
end

describe("a file is refused, with next to nothing built, past the limit on", function()
  for _, case in ipairs(require "spec.io.oversized") do
    local name, cause, make, load = case[1], case[2], case[3], case[4] or wick.load
    it(name, function()
      support.with_folder(function(folder)
        write(folder .. "/file", make())
        collectgarbage()
        collectgarbage("stop")
        finally(function()
          collectgarbage("restart")
        end)
        local kilobytes = collectgarbage("count")
        support.raises("IOError", cause, load, folder .. "/file")
        assert.is_true(collectgarbage("count") - kilobytes < 4000)
      end)
    end)
  end
end)
