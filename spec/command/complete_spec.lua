local complete = require "wick.command.complete"
local wick = require "wick"

describe("completion", function()
  local globals = { wick = wick, tensor = wick.ones(2), model = wick.nn.Sequential(wick.nn.Linear(2, 2)) }
  -- busted gives each file an environment of its own, and the REPL's variables are in the real one.
  local real = require "_G"

  setup(function()
    for name, value in pairs(globals) do
      rawset(real, name, value)
    end
  end)

  teardown(function()
    for name in pairs(globals) do
      rawset(real, name, nil)
    end
  end)

  for line, insertion in pairs({
    ["y = tens"] = "or",
    ["wick.nn.TransformerEncoderL"] = "ayer",
    ["wick.optim.lr_sch"] = "eduler",
    ["tensor.sha"] = "pe",
    ["tensor:unsq"] = "ueeze",
    ["tensor:exp():cums"] = "um",
    ["model[1].wei"] = "ght",
    ["model:named_p"] = "arameters",
    ["tensor:sum({ keep"] = "dim = ",
    ['wick.zeros({ 2, 3 }, { device = "(", req'] = "uires_grad = ",
    ["wick.nn.Conv2d(3, math.abs(8), 3, {padding_"] = "mode = ",
    ["wick.optim.Adam(model:parameters(), { weight_"] = "decay = ",
    ["wick.cat({ mode"] = "l",
  }) do
    it("continues " .. line, function()
      assert.equal(insertion, (complete(line)))
    end)
  end

  it("lists the choices when they share nothing more", function()
    assert.same({ nil, "cummax  cummin" }, { complete("tensor:cumm") })
  end)

  it("offers nothing for what does not exist", function()
    for _, line in ipairs({ "nothing.a", "wick.nothing.a", "tensor:sha", "model:zeroG", "1.", ":", "nothing({ zz" }) do
      assert.is_nil((complete(line)))
    end
  end)
end)
