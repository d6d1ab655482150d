local support = require "spec.support"
local wick = require "wick"

local nn, close, raises = wick.nn, support.close, support.raises
local init = nn.init

describe("nn.init", function()
  before_each(function()
    wick.manual_seed(1)
  end)

  it("writes to a parameter and returns it", function()
    local parameter = nn.Parameter(wick.zeros(2, 3))
    assert.equal(parameter, init.eye_(parameter))
    assert.same({ { 1, 0, 0 }, { 0, 1, 0 } }, parameter:tolist())
    assert.same({ 7, 7, 7 }, init.constant_(parameter, 7):tolist()[2])
  end)

  it("scales by the fans, which here are 200 and 400", function()
    for _, case in ipairs({
      { init.xavier_uniform_, { gain = 2 }, 2 * math.sqrt(2 / 600) },
      { init.xavier_normal_, {}, math.sqrt(2 / 600) },
      { init.kaiming_uniform_, { a = 3 }, math.sqrt(2 / 10 / 200) },
      { init.kaiming_normal_, { mode = "fan_out", nonlinearity = "tanh" }, 5 / 3 / 20 },
    }) do
      close(1, case[1](wick.empty(100, 50, 4), case[2]):std() / case[3], 0.01)
    end
    raises("ShapeError", "in call to xavier_normal_", init.xavier_normal_, wick.empty(3))
    raises("ValueError", "hint:", init.calculate_gain, "gelu")
  end)

  it("truncates a normal distribution", function()
    local half = init.trunc_normal_(wick.empty(20000), { a = 0, b = 100 })
    assert.is_true(half:min():item() >= 0)
    close(math.sqrt(2 / math.pi), half:mean(), 0.01)
  end)

  it("makes a convolution the identity, group by group", function()
    local x = wick.randn(1, 4, 5)
    close(x, nn.functional.conv1d(x, init.dirac_(wick.empty(4, 2, 3), 2), { padding = 1, groups = 2 }))
  end)

  it("makes the shorter side orthonormal", function()
    local wide, tall = init.orthogonal_(wick.empty(3, 5), 2), init.orthogonal_(wick.empty(5, 3))
    close(wick.eye(3) * 4, wide:mm(wide.T))
    close(wick.eye(3), tall.T:mm(tall))
  end)

  it("zeroes the same share of each column", function()
    assert.same({ 3, 3, 3, 3 }, init.sparse_(wick.empty(10, 4), 0.25):eq(0):sum(1):tolist())
  end)
end)
