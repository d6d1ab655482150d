local fixtures = require "spec.models.fixtures"
local path = require "pl.path"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local WICK = support.interpreter() .. " " .. utils.quote_arg(path.abspath("bin/wick"))

---Runs the command in a folder of these files, with the file "input" as its standard input.
local function run(arguments, files)
  local result = {}
  support.with_folder(function(folder)
    utils.writefile(folder .. "/input", "")
    for name, contents in pairs(files or {}) do
      assert(utils.writefile(folder .. "/" .. name, contents, true))
    end
    utils.execute(("cd %s; %s %s <input >out 2>err; echo $? >code"):format(utils.quote_arg(folder), WICK, arguments))
    for _, name in ipairs({ "out", "err", "code" }) do
      result[name] = utils.readfile(folder .. "/" .. name)
    end
  end)
  return result.out, result.err, tonumber(result.code)
end

describe("the wick command", function()
  it("runs a script with its arguments", function()
    local files = { ["a.lua"] = "#!/bin/wick\nprint(arg[0], #arg, ...)", input = "print(6 * 7)" }
    assert.same({ "a.lua\t2\t--x\ty\n", "", 0 }, { run("a.lua --x y", files) })
    assert.same({ "42\n", "", 0 }, { run("-", files) })
  end)

  it("reports a script's error with its hint and callers, and no colour in a pipe", function()
    local script = 'local wick = require "wick"\nlocal function f() wick.ones(2):sum(0) end\nf()'
    local out, err, code = run("a.lua", { ["a.lua"] = script })
    assert.matches("^a.lua:2: IndexError: [^\n]*\nhint: [^\n]*\n  called from a.lua:3\n$", err)
    assert.same({ "", 1 }, { out, code })
    assert.equal(1, select(3, run("missing.lua")))
  end)

  it("adds a hint to Lua's own errors", function()
    local entries = {
      { "wick.ones(2) > 0", ":lt(" },
      { "wick.ones(2):shape()", "are fields" },
      { "math.sqrt(wick.ones(1))", "x:item()" },
      { "(wick.ones(2) == 1):sum()", "x:eq(y)" },
      { "wick.ones(2).grad.shape", "before backward" },
      { "torch.ones(2)", "in place of torch" },
      { "y = x[1, 2]", "x[{i, j}]" },
      { "x:sum(dim=1)", "last table" },
      { "y = x @ x", "matmul" },
      { "y = x ** 2", "a ^ b" },
    }
    local input = ""
    for _, entry in ipairs(entries) do
      input = input .. entry[1] .. "\n"
    end
    local hints = select(2, run("", { input = input })):gmatch("\nhint: [^\n]*")
    for _, entry in ipairs(entries) do
      assert.matches(entry[2], hints(), 1, true)
    end
  end)

  it("explains a name, lists a namespace, and knows a slip from a script", function()
    assert.matches("wick.nn.LSTM%(input_size.*Call it with %(input, hx%?%)", (run("help LSTM")))
    assert.matches("^wick.fft holds:\nfft [^']*rfft2\n$", (run("", { input = "wick.fft\nexit\n'unreached'" })))
    assert.matches("did you mean 'wick inspect'?", select(2, run("inspct w")), 1, true)
  end)

  it("explains wrong arguments, with the code 2", function()
    for arguments, problem in pairs({
      ["--nope"] = "no option --nope",
      ["inspect"] = "inspect takes FILE",
      ["generate a b --top-q 1"] = "did you mean --top-",
      ["generate a b --seed"] = "--seed needs a number",
    }) do
      local _, err, code = run(arguments)
      assert.matches(problem, err, 1, true)
      assert.equal(2, code)
    end
  end)

  it("reports devices and libraries", function()
    local out, _, code = run("info")
    assert.equal(0, code)
    assert.matches(wick.cuda.is_available() and "\ncuda:0 " or "\ncuda +unavailable: .*driver", out)
    assert.matches("\nlibedit +found", out)
  end)

  it("lists a weights file in natural order, with its control characters spelled out", function()
    local tensors = { ["h.10"] = wick.ones(2, 3), ["h.2"] = wick.ones(1000):half(), ["x\27[2J"] = wick.ones(1) }
    local out = run("inspect w", { w = wick.serialize(tensors, { metadata = { format = "pt" } }) })
    assert.matches("h.2 +float16 +{1000} +2 kB\nh.10 +float32 +{2, 3} +24 B\nx\\027%[2J", out)
    assert.matches("Tensors: 3, with 1,007 elements in 2.03 kB\nformat: pt\n", out, 1, true)
    local _, err, code = run("inspect w", { w = "<html>" })
    assert.matches("^IOError: ", err)
    assert.equal(1, code)
  end)

  it("generates the tokens that transformers does", function()
    local files, expected = fixtures.read("gpt2")
    local vocabulary, prompt, continuation = {}, "", ""
    local function letter(id)
      return string.char(97 + id)
    end
    for id = 0, 22 do
      vocabulary[id + 1] = ('"%s": %d'):format(letter(id), id)
    end
    local model = ('{"type": "BPE", "merges": [], "vocab": {%s}}'):format(table.concat(vocabulary, ", "))
    files["tokenizer.json"] = ('{"decoder": {"type": "Fuse"}, "model": %s}'):format(model)
    for _, id in ipairs(expected.ids[1]:tolist()) do
      prompt = prompt .. letter(id)
    end
    for _, id in ipairs(expected.tokens:tolist()) do
      continuation = continuation .. letter(id)
    end
    local arguments = ("generate . %s --max-new-tokens=%d"):format(prompt, #continuation)
    assert.same({ prompt .. continuation .. "\n", "", 0 }, { run(arguments, files) })
  end)

  it("is a REPL without prompts on a pipe, which goes on after an error", function()
    local input = "local a, b = 2, 3\r\nfor i = 1, 2 do\nprint(i)\nend\na +\nb\nerror('no')\n{ _, k = 'v' }\nif a then"
    local out, err, code = run("", { input = input })
    assert.same({ '1\n2\n5\n{5, k = "v"}\n', 1 }, { out, code })
    assert.matches("no\ninput:1: 'end' expected", err, 1, true)
    assert.same({ "tensor([1., 1.])\n", "", 0 }, { run("", { input = "wick.ones(2)\n\n" }) })
  end)
end)
