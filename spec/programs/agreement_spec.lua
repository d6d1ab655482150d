local programs = require "spec.programs.programs"
local support = require "spec.support"

describe("random programs", function()
  it("agree on every instruction set and number of threads, compiled or not, and repeat to the bit #posix", function()
    support.with_folder(function(folder)
      programs.write(folder, 1, 5)
      programs.record(folder)
      for isa, threads in pairs({ baseline = 1, avx2 = 3, avx512 = 4 }) do
        assert(programs.check_with(folder, isa, threads))
      end
    end)
  end)
end)

describe("a seeded training run", function()
  local TRAINING = [[
    local wick = require "wick"
    local nn, F = wick.nn, wick.nn.functional
    wick.manual_seed(1)
    local model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(3), nn.Linear(900, 64),
      nn.TransformerEncoderLayer(64, 4, 128), nn.Flatten(), nn.Linear(1024, 10))
    local optimizer = wick.optim.AdamW(model:parameters())
    for _ = 1, 2 do
      optimizer:zero_grad()
      F.cross_entropy(model(wick.randn(24, 3, 32, 32)), wick.randint(1, 11, { 24 })):backward()
      optimizer:step()
    end
    io.write(wick.serialize(model:state_dict()))
  ]]

  it("gives the same bits in another process with as many threads #posix", function()
    local _, first = assert(support.run_lua(TRAINING, "export WICK_NUM_THREADS=3"))
    local _, second = assert(support.run_lua(TRAINING, "export WICK_NUM_THREADS=3"))
    assert.is_true(#first > 400000 and first == second)
  end)
end)
