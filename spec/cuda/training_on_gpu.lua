local support = require "spec.support"
local wick = require "wick"
local nn = wick.nn

describe("clipped steps that move to a GPU half way follow the cpu's, under", function()
  for name, options in pairs({
    SGD = { lr = 0.1, momentum = 0.9 },
    Adam = { lr = 0.1, amsgrad = true },
    RMSprop = { momentum = 0.5, centered = true },
    Adadelta = { rho = 0.8 },
    Adamax = { lr = 0.1 },
    Adagrad = { lr = 0.1, lr_decay = 0.1 },
  }) do
    local function weights_after(device)
      wick.manual_seed(1)
      local model = nn.Linear(90, 50)
      local parameters = model:parameters()
      local optimizer = wick.optim[name](parameters, options)
      local scheduler = wick.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
      for step = 1, 4 do
        if step == 3 then model:to(device) end
        for _, parameter in ipairs(parameters) do
          parameter.grad = wick.randn(parameter.shape):to(parameter.device)
        end
        nn.utils.clip_grad_norm_(parameters, 10)
        optimizer:step()
        scheduler:step()
      end
      return parameters
    end

    it(name, function()
      support.close(weights_after("cpu"), weights_after("cuda"), 1e-4)
    end)
  end
end)

describe("attention's gradients over many queries", function()
  local attend = nn.functional.scaled_dot_product_attention

  local function loss_on(device, inputs, options)
    local leaves = {}
    for i, input in ipairs(inputs) do
      leaves[i] = input:to(device):detach():requires_grad_()
    end
    local mask = options.attn_mask and options.attn_mask:to(device)
    local own = { attn_mask = mask, is_causal = options.is_causal, enable_gqa = true }
    return attend(leaves[1], leaves[2], leaves[3], own):square():sum(), leaves
  end

  for name, options in pairs({
    ["a causal mask"] = { is_causal = true },
    ["a mask for each query"] = { attn_mask = wick.randn(150, 140) },
    ["one mask for all"] = { attn_mask = wick.randn(1, 140):gt(0) },
  }) do
    it("are the cpu's under " .. name, function()
      local inputs = { wick.randn(1, 2, 150, 3), wick.randn(1, 1, 140, 3), wick.randn(1, 1, 140, 2) }
      local expected = wick.autograd.grad(loss_on("cpu", inputs, options))
      for i, actual in ipairs(wick.autograd.grad(loss_on("cuda", inputs, options))) do
        support.close(expected[i], actual, 1e-4)
      end
    end)
  end

  it("never hold all the scores", function()
    local queries, keys = 2048, 64
    local inputs = { wick.randn(queries, 1), wick.randn(keys, 1), wick.randn(keys, 1) }
    for i, input in ipairs(inputs) do
      inputs[i] = input:unsqueeze(1)
    end
    local loss = loss_on("cuda", inputs, {})
    wick.cuda.reset_peak_memory_stats()
    local before = wick.cuda.memory_allocated()
    loss:backward()
    assert.is_true(wick.cuda.max_memory_allocated() - before < queries * keys * 4)
  end)
end)

describe("a checkpoint that moves its arguments to the card", function()
  it("draws the same numbers there again", function()
    local x = wick.ones(100, { requires_grad = true })
    local y = wick.utils.checkpoint(function(a)
      return wick.nn.functional.dropout(a:cuda(), 0.5)
    end, x)
    y:sum():backward()
    assert.same(y:tolist(), x.grad:tolist())
  end)
end)
