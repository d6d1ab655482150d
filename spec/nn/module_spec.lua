local support = require "spec.support"
local wick = require "wick"

local nn, raises = wick.nn, support.raises

local Block = nn.Module:extend("Block")
function Block:init()
  self.gain = nn.Parameter(wick.full({ 2 }, 3))
  self.fc = nn.Linear(2, 2)
  self:register_buffer("steps", wick.zeros(1))
  self.shift = nn.Parameter(wick.ones(2))
end
function Block:forward(x)
  return self.fc(x) * self.gain + self.shift
end

local function names(iterator)
  local list = {}
  for name in iterator do
    list[#list + 1] = name
  end
  return list
end

describe("nn.Module", function()
  it("lists its own members in the order they were assigned, before its children's", function()
    local model = nn.Sequential(Block(), nn.ReLU())
    assert.same({ "0.gain", "0.shift", "0.fc.weight", "0.fc.bias" }, names(model:named_parameters()))
    assert.same({ "0.steps" }, names(model:named_buffers()))
    assert.same({ "", "0", "0.fc", "1" }, names(model:named_modules()))
    assert.same({ "0", "1" }, names(model:named_children()))
    assert.same({ "b.gain", "b.shift" }, names(model[1]:named_parameters({ prefix = "b", recurse = false })))
  end)

  it("lists a tied parameter once", function()
    local model = Block()
    model.shift = model.gain
    assert.equal(3, #model:parameters())
    assert.equal(4, #names(model:named_parameters({ remove_duplicate = false })))
  end)

  it("keeps a replaced member's place, and forgets one set to nil", function()
    local model = Block()
    model.gain = nn.Parameter(wick.zeros(2))
    model.fc = nil
    assert.same({ "gain", "shift" }, names(model:named_parameters()))
  end)

  it("keeps a buffer a buffer through assignment", function()
    local model = Block()
    model.steps = nil
    model.steps = wick.ones(1)
    assert.same({ 1 }, model:state_dict().steps:tolist())
  end)

  it("refuses assignments that would silently drop a member", function()
    local model = Block()
    for name, value in pairs({ gain = wick.ones(2), fc = 3, steps = "text" }) do
      raises("TypeError", { name, "hint:" }, function()
        model[name] = value
      end)
    end
    raises("ValueError", "dot", model.register_buffer, model, "a.b", wick.ones(1))
    raises("ValueError", "already", model.register_buffer, model, "gain", wick.ones(1))
  end)

  it("refuses a cycle", function()
    local model = nn.Sequential(Block())
    raises("ValueError", "hint:", function()
      model[1].fc.owner = model
    end)
  end)

  it("inherits methods, and knows its classes", function()
    local Wide = nn.Linear:extend("Wide")
    function Wide:init(width)
      Wide.super.init(self, width, 2 * width)
    end
    local layer = Wide(3)
    assert.same({ 6 }, layer(wick.ones(3)).shape)
    assert.same({ true, true, false }, { layer:is_a(Wide), layer:is_a(nn.Linear), layer:is_a(nn.ReLU) })
  end)

  it("passes any number of arguments and results", function()
    assert.same({ 1, nil, 3 }, { nn.Identity()(1, nil, 3) })
  end)

  it("says what is wrong with a missing forward or a missing colon", function()
    raises("NotImplementedError", "Empty", nn.Module:extend("Empty")())
    raises("TypeError", "colon", Block().parameters)
  end)

  it("finds members by their state-dict keys", function()
    local model = nn.Sequential(nn.ReLU(), Block())
    assert.equal(model[2].fc, model:get_submodule("1.fc"))
    assert.equal(model[2].fc.bias, model:get_parameter("1.fc.bias"))
    assert.equal(model[2].steps, model:get_buffer("1.steps"))
    raises("ValueError", "did you mean 'gain'", model.get_parameter, model, "1.gian")
    model:set_submodule("0", nn.Tanh())
    assert.is_true(model[1]:is_a(nn.Tanh))
  end)

  it("names the path of a module in which an error is raised", function()
    local Net = nn.Module:extend("Net")
    function Net:init()
      self.layers = nn.ModuleList({ nn.Identity(), Block() })
    end
    function Net:forward(x)
      return self.layers[2](x)
    end
    local model = nn.Sequential(Net())
    for _ = 1, 300 do -- enough for LuaJIT to compile the calls
      model(wick.ones(2))
    end
    raises("ShapeError", "in module 0.layers.1.fc", model, wick.ones(5))
  end)

  it("sets the mode below it, and lets a class override that", function()
    local Frozen = nn.Dropout:extend("Frozen")
    function Frozen:train()
      return nn.Module.train(self, false)
    end
    local model = nn.Sequential(Block(), Frozen()):eval()
    assert.is_false(model[1].fc.training)
    model:train()
    assert.same({ true, false }, { model[1].fc.training, model[2].training })
  end)

  it("applies a function to children first", function()
    local seen = {}
    nn.Sequential(Block()):apply(function(module)
      seen[#seen + 1] = module.class_name
    end)
    assert.same({ "Linear", "Block", "Sequential" }, seen)
  end)

  it("clears gradients and freezes parameters", function()
    local model = Block()
    model(wick.ones(2)):sum():backward()
    model:zero_grad({ set_to_none = false })
    assert.same({ 0, 0 }, model.shift.grad:tolist())
    model:zero_grad()
    assert.is_nil(model.shift.grad)
    assert.is_false(model:requires_grad_(false)(wick.ones(2)).requires_grad)
  end)

  it("keeps what it holds through a scope", function()
    local model
    wick.scope(function()
      model = Block()
      model.cache = wick.ones(1)
    end)
    assert.same({ { 3, 3 }, { 0 }, { 1 } }, { model.gain:tolist(), model.steps:tolist(), model.cache:tolist() })
  end)

  it("runs hooks in order around forward, until they are removed", function()
    local relu = nn.ReLU()
    local before = relu:register_forward_pre_hook(function(_, args)
      return -args[1]
    end)
    local after = relu:register_forward_hook(function(_, _, output)
      return output + 1
    end)
    local function double(_, _, output)
      return output * 2
    end
    local first = relu:register_forward_hook(double, { prepend = true })
    local x = wick.tensor({ -3, 4 })
    assert.same({ 7, 1 }, relu(x):tolist())
    before:remove()
    first:remove()
    assert.same({ 1, 5 }, relu(x):tolist())
    after:remove()
    assert.same({ 0, 4 }, relu(x):tolist())
  end)

  it("prints as a tree", function()
    local model = nn.Sequential(
      nn.Conv2d(3, 8, 5, { padding = 2, bias = false }),
      nn.ModuleList({ nn.LayerNorm(4), nn.LayerNorm(4), nn.ReLU(true) })
    )
    local expected = {
      "Sequential(",
      "  (0): Conv2d(3, 8, kernel_size={5, 5}, stride={1, 1}, padding={2, 2}, bias=false)",
      "  (1): ModuleList(",
      "    (0-1): 2 x LayerNorm({4}, eps=1e-05, elementwise_affine=true)",
      "    (2): ReLU(inplace=true)",
      "  )",
      ")",
    }
    assert.equal(table.concat(expected, "\n"), tostring(model))
  end)
end)

describe("containers", function()
  it("count from 1, or from the end", function()
    local a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    local list = nn.ModuleList({ a }):extend({ c }):insert(2, b)
    assert.same({ 3, true, true }, { #list, list[2] == b, list[-1] == c })
    assert.equal(a, list:pop(1))
    assert.equal(c, list:get_submodule("1"))
    raises("IndexError", "start at 1", function()
      return list[0]
    end)
    raises("TypeError", "ReLU()", nn.Sequential, nn.ReLU)
  end)

  it("run named and numbered modules in the order they came", function()
    local model = nn.Sequential({ { "clip", nn.ReLU() } }):append(nn.Threshold(1, 5))
    model:add_module("limit", nn.Hardtanh(0, 4))
    assert.same({ "clip", "1", "limit" }, names(model:named_children()))
    assert.same({ 4, 2 }, model(wick.tensor({ -1, 2 })):tolist())
    model.limit = nn.Identity()
    assert.equal(model.limit, model[3])
    assert.same({ 5, 2 }, model(wick.tensor({ -1, 2 })):tolist())
    model.clip = nil
    assert.same({ "0", "limit" }, names(model:named_children()))
    assert.same({ true, true }, { model.limit == model[2], model.clip == nil })
  end)

  it("order a table's names, and keep the order of pairs", function()
    local dict = nn.ModuleDict({ b = nn.ReLU(), a = nn.Tanh() })
    dict:update({ { "z", nn.ReLU() }, { "c", nn.ReLU() } })
    dict:pop("b")
    assert.same({ "a", "z", "c" }, dict:keys())
    assert.equal(dict.z, dict:values()[2])
    dict:clear()
    assert.same({}, dict:children())
  end)

  it("make parameters of plain tensors", function()
    local model = nn.ModuleDict({
      list = nn.ParameterList({ wick.ones(1) }):append(wick.ones(2)),
      named = nn.ParameterDict({ scale = wick.ones(1) }),
    })
    assert.same({ "list.0", "list.1", "named.scale" }, names(model:named_parameters()))
    assert.is_true(model.list[2].requires_grad)
  end)
end)

describe("load_state_dict's copying", function()
  local function holding(a, b)
    local module = nn.Module()
    module:register_buffer("a", a)
    module:register_buffer("b", b)
    return module
  end

  it("takes the module's own tensors under each other's names", function()
    local module = holding(wick.tensor({ 1 }), wick.tensor({ 2 }))
    module:load_state_dict({ a = module.b, b = module.a })
    assert.same({ 2, 1 }, { module.a:item(), module.b:item() })
  end)

  it("changes nothing if a later tensor cannot be written", function()
    local module = holding(wick.zeros(2), wick.zeros(1):expand(2))
    support.raises("RuntimeError", '"b"', module.load_state_dict, module, { a = wick.ones(2), b = wick.ones(2) })
    assert.same({ 0, 0 }, module.a:tolist())
  end)

  it("changes nothing if memory runs out", function()
    local first = { a = wick.ones(1e5), b = wick.ones(1e5) }
    local second = { a = wick.zeros(1e5), b = wick.zeros(1e5) }
    local module = holding(wick.empty(1e5), wick.empty(1e5)):to_empty("cpu")
    module:load_state_dict(first) -- which lends its memory, so that the next load needs some
    collectgarbage()
    collectgarbage()
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + 6e5)
    local _, err = pcall(module.load_state_dict, module, second)
    wick.set_memory_limit(nil)
    assert.equal("OutOfMemoryError", wick.error_kind(err))
    assert.same({ true, true }, { module.a:equal(first.a), module.b:equal(first.b) })
  end)
end)
