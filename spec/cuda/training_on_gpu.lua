local support = require "spec.support"
local wick = require "wick"
local nn = wick.nn

describe("clipped steps that move to a GPU half way follow the cpu's, under", function()
  for name, options in pairs({
    SGD = { lr = 0.1, momentum = 0.9 },
    Adam = { lr = 0.1, amsgrad = true },
    RMSprop = { momentum = 0.5, centered = true },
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
