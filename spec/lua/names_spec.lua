local advice = require "wick.names.advice"
local support = require "spec.support"
local wick = require "wick"

local nn, x = wick.nn, wick.ones(2)

local function read(owner, name)
  return owner[name]
end

describe("a name that wick lacks", function()
  for _, case in ipairs({
    { x, "cmul", { "A tensor has no 'cmul', which is Torch7's", "mul_" } },
    { wick, "cdiv", "use div" },
    { x, "nElement", "numel" },
    { x, "indexSelect", "did you mean 'index_select'" },
    { wick, "manualSeed", "did you mean 'manual_seed'" },
    { nn, "SpatialConvolution", "nn.Conv2d" },
    { nn, "SpatialAveragePooling", { "Torch7's", "nn.AvgPool2d" } },
    { nn, "VolumetricFullConvolution", "nn.ConvTranspose3d" },
    { nn, "SpatialBatchNormalization", "nn.BatchNorm2d" },
    { nn, "ClassNLLCriterion", "nn.NLLLoss" },
    { nn, "MSECriterion", "nn.MSELoss" },
    { nn, "LogSoftMax", "did you mean 'LogSoftmax'" },
    { wick, "Tensor", { "PyTorch's", "wick.tensor(values)" } },
    { x, "numpy", "tolist" },
    { wick, "from_numpy", "wick.frombuffer" },
    { wick, "sparse_coo_tensor", "dense" },
    { wick, "jit", "wick.compile" },
    { wick, "kl_div", "it is wick.nn.functional.kl_div" },
    { nn.functional, "matmul", "it is wick.matmul" },
    { wick, "view", "x:view(...)" },
    { x, "sum_", "no form that works in place" },
    { wick, "sofmax", "did you mean 'softmax'" },
    { wick, "compil", "did you mean 'compile'" },
    { nn.utils, "weight_nrm", "did you mean 'weight_norm'" },
    { nn.init, "xavier_uniform", "did you mean 'xavier_uniform_'" },
    { wick.special, "zzzzzzzz", "docs/pytorch.md" },
  }) do
    it("is explained: " .. case[2], function()
      support.raises("NotImplementedError", case[3], read, case[1], case[2])
    end)
  end

  it("is nil if it is the sort that tools probe for", function()
    assert.same({}, { wick.__name, wick[1], nn._G, x.__pairs })
  end)

  it("has no advice that points to a missing function", function()
    for _, entry in ipairs(advice) do
      for _, hint in pairs(entry.hints) do
        for path in hint:gsub("%f[%w.]nn%.", "wick.nn."):gmatch("%f[%w]wick%.([%w_.]*[%w_])") do
          local found = wick
          for name in path:gmatch("[^.]+") do
            found = found[name]
          end
          assert.is_not_nil(found)
        end
      end
    end
  end)
end)

describe("a method that only other libraries' modules have", function()
  it("says what to write, while an unset field is still nil", function()
    local layer = wick.nn.Identity()
    for name, hint in pairs({
      evaluate = "use model:eval()",
      zeroGradParameters = "use model:zero_grad()",
      register_backward_hook = "use register_full_backward_hook",
    }) do
      local _, err = pcall(layer[name], layer)
      assert.equal("NotImplementedError", wick.error_kind(err))
      assert.truthy(err:find("hint: " .. hint, 1, true), err)
    end
    assert.is_nil(layer.backward)
  end)
end)
