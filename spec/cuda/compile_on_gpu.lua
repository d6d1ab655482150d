local support = require "spec.support"
local wick = require "wick"

local nn, F = wick.nn, wick.nn.functional

describe("a compiled function on CUDA", function()
  it("fuses, launches one graph, and follows its arguments and weights", function()
    local model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3))
    local on_gpu = model:clone():cuda()
    local function head(of)
      return function(x, total)
        local y = (of(x) * 1.5 - 0.25):sigmoid():softmax(2)
        total:add_(y:sum(1))
        return y
      end
    end
    local compiled, total, total_on_gpu = wick.compile(head(on_gpu)), wick.zeros(3), wick.zeros(3):cuda()
    local results = {}
    for round = 1, 5 do
      local x = wick.randn(2, 4)
      results[round] = { wick.no_grad(head(model), x, total), wick.no_grad(compiled, x:cuda(), total_on_gpu) }
      for _, each in ipairs({ model, on_gpu }) do
        each[1].bias:detach():add_(0.5)
      end
    end
    for _, pair in ipairs(results) do
      support.close(pair[1], pair[2])
    end
    support.close(total, total_on_gpu)
    assert.truthy(tostring(compiled):find("one graph launch", 1, true), tostring(compiled))
    assert.truthy(tostring(compiled):find("mul + sub + sigmoid", 1, true))
  end)

  for name, library_call in pairs({ cuSOLVER = wick.linalg.svdvals, cuFFT = wick.fft.hfft }) do
    it("launches its steps one by one if one of them is " .. name .. "'s", function()
      local function chain(x)
        return library_call(x:softmax(1):cumsum(2)):softmax(-1):cumsum(-1):softmax(-1)
      end
      local compiled = wick.compile(chain)
      for _ = 1, 4 do
        local x = wick.randn(5, 5)
        support.close(chain(x), compiled(x:cuda()), 1e-4)
      end
      assert.falsy(tostring(compiled):find("one graph launch", 1, true), tostring(compiled))
    end)
  end

  it("trains as the cpu does", function()
    local start, x, y = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)), wick.randn(5, 4), wick.randn(5, 2)
    local losses = {}
    for _, device in ipairs({ "cpu", "cuda" }) do
      local model = start:clone():to(device)
      local optimizer = wick.optim.Adam(model:parameters(), { lr = 0.05 })
      local function step(inputs, targets)
        optimizer:zero_grad()
        local loss = F.mse_loss(model(inputs), targets)
        loss:backward()
        optimizer:step()
        return loss
      end
      local run = device == "cpu" and step or wick.compile(step)
      losses[device] = {}
      for i = 1, 8 do
        optimizer.param_groups[1].lr = 0.05 / i
        losses[device][i] = run(x:to(device), y:to(device)):item()
      end
      assert.truthy(device == "cpu" or tostring(run):find("one graph launch", 1, true), tostring(run))
    end
    support.close(losses.cpu, losses.cuda, 1e-4)
  end)
end)
