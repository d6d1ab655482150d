-- The REPL on a pseudo-terminal, which `expect` drives. Every step waits for output, and none for a time.
local path = require "pl.path"
local support = require "spec.support"
local utils = require "pl.utils"

local PROMPT, CONTROL_C, CONTROL_D, UP, LEFT = "wick> ", "\3", "\4", "\27[A", "\27[D"

local DRIVER = [[
set timeout 120
set stty_init "columns 200 rows 50"
proc see {text} { expect -ex $text {} timeout { puts "\nTimed out before: $text"; exit 3 } eof { exit 4 } }
spawn -noecho sh start
%s
expect eof {} timeout { exit 3 }
exit [lindex [wait] 3]
]]

local function tcl(text)
  return '"' .. text:gsub("%W", function(character)
    return ("\\%03o"):format(character:byte())
  end) .. '"'
end

---Each step is the keys to type at a prompt, then what to see in order. A list among those is more keys.
local function converse(folder, steps, variables)
  local lines = { "see " .. tcl(PROMPT) }
  for _, step in ipairs(steps) do
    for i, item in ipairs(step) do
      lines[#lines + 1] = (i == 1 or item[1]) and "send -- " .. tcl(item[1] or item) or "see " .. tcl(item)
    end
    lines[#lines + 1] = "see " .. tcl(PROMPT)
  end
  lines[#lines + 1] = "send -- " .. tcl(CONTROL_D)
  local start = "exec env -u NO_COLOR -u EDITRC -u WICK_HISTORY TERM=xterm HOME=. %s %s %s"
  local wick = utils.quote_arg(path.abspath("bin/wick"))
  assert(utils.writefile(folder .. "/start", start:format(variables or "", support.interpreter(), wick)))
  assert(utils.writefile(folder .. "/driver", DRIVER:format(table.concat(lines, "\n"))))
  local ok = utils.execute(("cd %s && expect -f driver >screen 2>&1"):format(utils.quote_arg(folder)))
  local screen = utils.readfile(folder .. "/screen")
  assert(ok, screen)
  return screen
end

local function session(steps, variables)
  local screen
  support.with_folder(function(folder)
    screen = converse(folder, steps, variables)
  end)
  return screen
end

describe("the REPL on a terminal", function()
  it("prints expressions, takes several lines, edits and explains", function()
    session({
      { "local x = wick.arange(3)\r" },
      { "x * 2\r", "tensor([0, 2, 4])" },
      { "function f(n)\r", "... ", { "return n * 111\r" }, "... ", { "end\r" } },
      { "f()" .. LEFT .. "7\r", "777" },
      { "?x:cumsum\r", "x:cumsum(dim: integer", "Example:" },
    })
  end)

  it("completes fields, methods and option keys", function()
    session({
      { "x = wick.ones(2, 3)\r" },
      { "x.sha\t\r", "{2, 3}" },
      { "x:sum({ dim = 2, keep\ttrue }):cums\t(1).shape\r", "{2, 1}" },
      { "x:cumm\t", "cummax", "cummin", PROMPT, { CONTROL_C }, "^C" },
    })
  end)

  it("keeps its history from one run to the next", function()
    support.with_folder(function(folder)
      converse(folder, { { "1234 + 4321\r", "5555" }, { UP .. "\r", "5555" } })
      converse(folder, { { UP .. "\r", "5555" } })
    end)
  end)

  it("colours an error and its hint, unless NO_COLOR is set", function()
    local mistake = "wick.ones(2):sum(0)\r"
    session({ { mistake, "\27[1;31mIndexError:", "\27[36mhint: " } })
    assert.is_nil(session({ { mistake, "IndexError: ", "\nhint: " } }, "NO_COLOR=1"):find("\27%[[%d;]*m"))
  end)

  it("names the package if libedit does not load, and reads plain lines", function()
    support.with_folder(function(folder)
      for _, version in ipairs({ 0, 2 }) do
        assert(utils.writefile(folder .. "/libedit.so." .. version, "not a library"))
      end
      assert.matches("libedit2", converse(folder, { { "40 + 2\r", "42" } }, "LD_LIBRARY_PATH=."), 1, true)
    end)
  end)

  it("drops an entry on Ctrl-C", function()
    session({ { "if true then\r", "... ", { "nonsense" .. CONTROL_C }, "^C" }, { "40 + 2\r", "42" } })
  end)

  it("stops any computation on Ctrl-C, and keeps the variables and the modes", function()
    local steps = {
      { "x = wick.ones(64, 64)\r" },
      { "model = wick.models.GPT2({ vocab_size = 9, n_embd = 8, n_head = 1, n_layer = 1, n_positions = 1e6 })\r" },
      { "function begin() print('run' .. 'ning') end\r" },
    }
    for _, code in ipairs({
      "begin() while true do end",
      "wick.no_grad(function() begin() while true do x:mm(x) end end)",
      "begin() while true do pcall(x.exp, x) end",
      "coroutine.wrap(function() begin() while true do end end)()",
      "begin() model:generate({ 1 }, 9e5)",
    }) do
      steps[#steps + 1] = { code .. "\r", "running", { CONTROL_C }, "Interrupted!" }
    end
    steps[#steps + 1] = { "x:sum():item() + 1, wick.is_grad_enabled()\r", "4097", "true" }
    session(steps)
  end)
end)
