local help = require "wick.tools.help"
local support = require "spec.support"
local wick = require "wick"
local nn = wick.nn

local function says(subject, ...)
  local text = help.text(subject)
  for _, fragment in ipairs({ ... }) do
    assert(text:find(fragment, 1, true), ("expected %q in: %s"):format(fragment, text))
  end
end

describe("wick.help", function()
  it("gives an operator's signatures, with defaults and results", function()
    says(wick.topk, "wick.topk(self: Tensor, k: integer", "largest = true", "-> values: Tensor, indices: Tensor")
    says(wick.ones(1).view, "x:view(size...:", "x:view(dtype:", "One size may be -1.")
    says(wick.add_, "In place.")
  end)

  it("describes a loader by its class", function()
    says(wick.data.DataLoader({}), "wick.data.DataLoader(dataset")
  end)

  it("finds a name however it is spelled", function()
    for _, name in ipairs({ "gelu", "F.gelu", "nn.functional.gelu", "wick.nn.functional.gelu" }) do
      says(name, "wick.nn.functional.gelu(")
    end
    says("x:sum", "x:sum(dim?")
    says("Module:to_empty", "wick.nn.Module:to_empty(device: DeviceLike, recurse = true)")
    says("x.shape", "The sizes")
    support.raises("ValueError", "did you mean 'Conv2d'", help.text, "Conv2dd")
  end)

  it("describes classes, and modules by their class", function()
    says(nn.Conv2d, "wick.nn.Conv2d(in_channels: integer", "Cross-correlates")
    says(nn.Linear(3, 5), "out_features=5", "wick.nn.Linear(in_features")
    says(wick.optim.Adam, "lr = 0.001")
    says(wick.optim.SGD(nn.Linear(1, 1):parameters()), "wick.optim.SGD(params")
  end)

  it("reads the comments of Lua functions, the user's too", function()
    says(wick.no_grad, "wick.no_grad(fn: function|table, ...)", "without recording gradients")
    ---Doubles it.
    ---@param x table<string, number> the input
    ---@param twice? boolean
    ---@return number
    local function double(x, twice)
      return x, twice
    end
    says(double, "function(x: table<string, number>, twice?: boolean) -> number\n  Doubles it.")
    local Mine = nn.Module:extend("Mine")
    function Mine:init(width)
      self.width = width
    end
    says(Mine(1), "Mine(width)")
  end)

  it("describes values and namespaces", function()
    says(wick.ones(2, 3), "float32 with shape {2, 3} on cpu, holding 24 B")
    says(wick.int8, "8 bits: from -128 to 127")
    says(wick.device("meta"), "The device meta")
    says(wick.linalg, "wick.linalg holds", "cholesky")
    says(nn, "TransformerEncoder")
    says(3, "A number")
  end)

  it("shows examples that run", function()
    for name in
      ("addmm gather nonzero clamp x:masked_fill_ F.conv3d F.nll_loss MaxPool2d LSTM StepLR scope"):gmatch("%S+")
    do
      local example = help.text(name):match("\nExample:\n(.*)")
      assert(example:find(name:match("[%w_]*$"), 1, true))
      assert((loadstring or load)("local wick = ... " .. example))(wick)
    end
  end)

  it("changes nothing in looking for one", function()
    local state, threads = wick.get_rng_state(), wick.get_num_threads()
    for name in ("manual_seed seed set_num_threads rand multinomial Dropout nn.init.normal_"):gmatch("%S+") do
      says(name, "Example:")
    end
    assert.is_true(wick.equal(state, wick.get_rng_state()))
    assert.equal(threads, wick.get_num_threads())
  end)

  it("still prints in a host with no io, os or debug", function()
    local ok, output = support.run_lua('io, os, debug = nil, nil, nil; require("wick").help("Linear")')
    assert(ok and output:find("in_features: integer"), output)
  end)
end)
