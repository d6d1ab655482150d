-- The likeliest mistakes of someone who comes from PyTorch or Torch7: each gets its line, a kind and a way out.
local support = require "spec.support"
local wick = require "wick"

local PRELUDE = "local wick = ...; local nn, F, x = wick.nn, wick.nn.functional, wick.ones(2, 3); "
  .. "local fc, Net, SGD = nn.Linear(3, 2), nn.Module:extend('Net'), wick.optim.SGD; local _ = nil; "

-- The code, the kind, and a part of the hint.
local MISTAKES = {
  -- Dots and colons
  { "x.sum()", "TypeError", "with a colon" },
  { "x.view(3, 2)", "TypeError", "with a colon" },
  { "x.matmul(x.T)", "TypeError", "with a colon" },
  { "fc.forward(x)", "TypeError", "with a colon" },
  { "fc.parameters()", "TypeError", "with a colon" },
  { "fc.load_state_dict({})", "TypeError", "with a colon" },
  { "SGD(fc:parameters()).step()", "TypeError", "optimizer:step()" },
  { "wick:zeros(2, 3)", "TypeError", "with a dot" },
  { "wick:tensor({ 1 })", "TypeError", "with a dot" },
  { "wick:no_grad(print)", "TypeError", "with a dot" },
  { "wick:load('model.safetensors')", "TypeError", "with a dot" },
  { "nn:Linear(3, 2)", "TypeError", "with a dot" },
  { "x:T()", "TypeError", "fields, not methods" },
  { "Net.forward = function(input) return (F.relu(input)) end; Net()(x)", "TypeError", "Net:forward(x)" },
  { "Net.fc = fc; Net():fc(x)", "TypeError", "self.child(x)" },

  -- Positions
  { "_ = x[0]", "IndexError", "start at 1" },
  { "x:sum(0)", "IndexError", "start at 1" },
  { "wick.cat({ x, x }, 0)", "IndexError", "start at 1" },
  { "x:sum(3)", "IndexError", "1 to 2" },
  { "_ = nn.Sequential(fc)[0]", "IndexError", "start at 1" },
  { "wick.tensor({ [0] = 1, 2 })", "IndexError", "start at 1" },
  { "nn.Embedding(4, 2)(wick.arange(2))", "IndexError", "add 1" },
  { "F.cross_entropy(x, wick.arange(2))", "IndexError", "add 1" },
  { "_ = x['1:2']", "NotImplementedError", "x[{{1, 3}}]" },
  { "_ = x[{ ':', 1 }]", "TypeError", "{} for all" },
  { "x(1)", "TypeError", "brackets" },
  { "x:view(x.shape[0], -1)", "TypeError", "x.shape[1]" },
  { "_ = x[{ {}, { nil, 2 } }]", "TypeError", "both ends" },

  -- Tables, tensors and options
  { "fc({ 1, 2, 3 })", "TypeError", "wick.tensor(list)" },
  { "_ = x + { 1, 2, 3 }", "TypeError", "wick.tensor(list)" },
  { "wick.cat(x, x)", "TypeError", "{a, b}" },
  { "wick.tensor({ x, x })", "TypeError", "wick.stack" },
  { "wick.tensor(2, 3)", "TypeError", "wick.zeros take sizes" },
  { "wick.tensor({ 1, 2 }, wick.int64)", "TypeError", "{dtype = ...}" },
  { "wick.tensor({ 1, 2, dtype = 'int64' })", "TypeError", "a last table of their own" },
  { "wick.zeros(2, 3, 'cuda')", "TypeError", "{device = ...}" },
  { "x:sum(2, 1)", "TypeError", "true or false" },
  { "x:sum({ dims = 2 })", "TypeError", "'dim'" },
  { "nn.Linear(3 / 2, 2)", "TypeError", "math.floor" },
  { "nn.Linear(3)", "TypeError", "(in_features, out_features, [bias]" },
  { "_ = 'loss: ' .. x:sum()", "TypeError", "x:item()" },
  { "x[x == 0] = 1", "TypeError", "x:eq(y)" },
  { "x:masked_fill(x == 0, 1)", "TypeError", "x:eq(y)" },
  { "wick.mean({ x, x })", "TypeError", "wick.stack" },
  { "wick.sqrt(2)", "TypeError", "wick.tensor(number)" },
  { "_ = x < x", "ShapeError", "a:lt(b)" },
  { "_ = x:max(2).values", "NotImplementedError", "local values, indices" },

  -- Shapes, dtypes and devices
  { "nn.Linear(4, 2)(x)", "ShapeError", "in_features = 3" },
  { "x:matmul(x)", "ShapeError", "transpose" },
  { "x:view(4, 2)", "ShapeError", "may be -1" },
  { "x.T:view(6)", "ShapeError", "reshape" },
  { "nn.Conv2d(3, 4, 3)(wick.ones(1, 8, 8, 3))", "ShapeError", "channels come before" },
  { "nn.Conv2d(1, 4, 3)(wick.ones(5, 8, 8))", "ShapeError", "unsqueeze(2)" },
  { "nn.BatchNorm1d(4)(x)", "ShapeError", "num_features" },
  { "F.mse_loss(wick.ones(4, 1), wick.ones(4))", "ShapeError", "squeeze(-1)" },
  { "F.cross_entropy(wick.ones(2, 3, 9), x:long())", "ShapeError", "flatten(1, -2)" },
  { "F.cross_entropy(x, wick.ones(2, 1):long())", "ShapeError", "squeeze" },
  { "F.cross_entropy(x, wick.tensor({ 1, 2 }))", "TypeError", "target:long()" },
  { "nn.Embedding(4, 2)(wick.tensor({ 1, 2 }))", "TypeError", ":long()" },
  { "fc(x:double())", "TypeError", "input:to(wick.float32)" },
  { "x:to('gpu')", "DeviceError", '"cuda"' },
  { "fc:to('meta')(x)", "DeviceError", "to_empty" },
  { "fc:to('meta'):to('cpu')", "NotImplementedError", "to_empty" },
  { "nn.Linear(3, 2):to('meta'):load_state_dict(fc:state_dict())", "RuntimeError", "to_empty" },

  -- Modules
  { "Net.__init__ = print; Net()", "TypeError", "Net:init(...)" },
  { "Net.__init = print; Net()", "TypeError", "Net:init(...)" },
  { "Net(x)", "TypeError", "Net()(x)" },
  { "Net:new()", "NotImplementedError", "Net(...)" },
  { "Net.forward = function() end; nn.Sequential(Net(), fc)(x)", "TypeError", "with return" },
  { "nn.init.zeros_(fc)", "TypeError", "module.weight" },
  { "nn.MSELoss(x, x)", "TypeError", "nn.MSELoss()(" },
  { "nn.Sequential(fc, nn.ReLU)", "TypeError", "ReLU()" },
  { "nn.Sequential(fc, F.relu)", "TypeError", "nn.ReLU()" },
  { "nn.ModuleList({ fc })(x)", "NotImplementedError", "nn.Sequential" },
  { "Net.get_extra_state = print; Net():state_dict()", "NotImplementedError", "register_buffer" },
  { "Net().block = wick.compile(fc)", "TypeError", "compile the whole model" },
  { "wick.utils.checkpoint(nn.LazyLinear(2), x)", "RuntimeError", "once first" },
  { "fc.weight = x", "TypeError", "nn.Parameter" },
  { "_ = Net(); _.layers = { fc }; SGD(_:parameters())", "ValueError", "nn.ModuleList" },

  -- Training and files
  { "fc(x):backward()", "RuntimeError", ":sum()" },
  { "_ = fc(x):sum(); _:backward(); _:backward()", "RuntimeError", "retain_graph" },
  { "fc.weight:add_(1)", "RuntimeError", "wick.no_grad" },
  { "wick.no_grad(fc(x))", "TypeError", "as a function" },
  { "wick.set_grad_enabled(false, print)", "TypeError", "wick.no_grad(fn)" },
  { "_ = wick.data.TensorDataset(x)[1]", "TypeError", "dataset:get(i)" },
  { "for _ in wick.data.DataLoader(x) do end", "TypeError", "loader:iter()" },
  { "wick.data.DataLoader(x, { timeout = 1 })", "TypeError", "the keywords are 'batch_size', " },
  { "_ = wick.distributions.Gamma", "NotImplementedError", "it has Bernoulli, Categorical" },
  { "nn.utils.clip_grad_norm_(fc, 1)", "TypeError", "parameters()" },
  { "SGD(fc)", "TypeError", "parameters()" },
  { "SGD(fc.parameters)", "TypeError", "model:parameters()" },
  { "wick.save(fc, 'model.safetensors')", "TypeError", "state_dict()" },
  { "wick.save('model.safetensors', fc:state_dict())", "TypeError", "come first" },
  { "wick.load('model.safetensors', { map_location = 'cpu' })", "TypeError", "'device'" },
  { "wick.load('model.pt', { weights_only = true })", "TypeError", "leave it out" },
  { "wick.progress(wick.data.DataLoader(x))", "TypeError", "#loader" },
  { "fc:load_state_dict('model.safetensors')", "TypeError", "wick.load(path)" },
  { "fc:load_state_dict({ model = fc:state_dict() })", "RuntimeError", 'the field "model"' },
  { "nn.Linear(4, 2):load_state_dict(fc:state_dict())", "ShapeError", "sizes that it was saved with" },

  -- Torch7's names
  { "wick.Tensor(2, 3)", "NotImplementedError", "wick.empty" },
  { "x:cmul(x)", "NotImplementedError", "mul_" },
  { "nn.Sequential():add(fc)", "NotImplementedError", "append" },
  { "nn.Sequential(fc):backward(x, x)", "NotImplementedError", "on the loss" },
  { "fc:evaluate()", "NotImplementedError", "eval()" },
  { "fc:zeroGradParameters()", "NotImplementedError", "zero_grad()" },
  { "SGD(fc:parameters(), { learningRate = 1 })", "TypeError", "'lr'" },
}

describe("a newcomer's mistake", function()
  for _, mistake in ipairs(MISTAKES) do
    local code, kind, advice = mistake[1], mistake[2], mistake[3]
    it(code, function()
      local err = support.raises(kind, "\nhint: ", assert((loadstring or load)(PRELUDE .. code, "=user")), wick)
      assert.equal("user:1: ", err:sub(1, 8))
      assert(err:match("\nhint: .*"):find(advice, 1, true), err)
    end)
  end
end)
