local support = require "spec.support"
local wick = require "wick"

local nn, raises = wick.nn, support.raises

local function tied(options)
  local model = nn.Sequential(nn.Linear(2, 2, false, options), nn.Linear(2, 2, false, options))
  model[2].weight = model[1].weight
  return model
end

describe("Module:to", function()
  it("takes a dtype, a device, both, a tensor or keywords", function()
    local like = wick.empty({ 1 }, { dtype = "float64", device = "meta" })
    for _, arguments in ipairs({ { "meta", wick.float64 }, { like }, { { device = "meta", dtype = "double" } } }) do
      local weight = nn.Linear(1, 1):to(arguments[1], arguments[2]).weight
      assert.same({ true, "float64" }, { weight.is_meta, tostring(weight.dtype) })
    end
    assert.equal(wick.float16, nn.Linear(1, 1):to("float16").weight.dtype)
  end)

  it("keeps identity, ties and gradients, and leaves integers alone", function()
    local model = tied():append(nn.BatchNorm1d(2))
    local weight = model[1].weight
    weight.grad = wick.full({ 2, 2 }, 3)
    model:double()
    assert.same({ true, true, true }, { model[1].weight == weight, model[2].weight == weight, weight.requires_grad })
    assert.same({ "float64", "float64" }, { tostring(weight.dtype), tostring(weight.grad.dtype) })
    assert.equal(12, weight.grad:sum():item())
    assert.equal(wick.float64, model[3].running_mean.dtype)
    assert.equal(wick.int64, model[3].num_batches_tracked.dtype)
  end)

  it("does not convert the caller's own tensor that it holds as a buffer", function()
    local weight = wick.ones(3)
    assert.equal(wick.float64, nn.CrossEntropyLoss(weight):double().weight.dtype)
    assert.equal(wick.float32, weight.dtype)
  end)

  it("changes nothing when it fails part-way", function()
    local model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2, { device = "meta" }))
    raises("NotImplementedError", "Please use wick.nn.Module:to_empty()", model.to, model, "cpu", "float64")
    raises("TypeError", "int32", model.to, model, wick.int32)
    assert.equal(wick.float32, model[1].weight.dtype)
  end)

  it("applies a memory format to the tensors that have its dimensions", function()
    local model = nn.Sequential(nn.Conv2d(3, 8, 5), nn.Conv3d(2, 2, 2)):to({ memory_format = wick.channels_last })
    assert.same({ 75, 1, 15, 3 }, model[1].weight:stride())
    assert.is_true(model[2].weight:is_contiguous())
  end)
end)

describe("Module:to_empty", function()
  it("gives tied weights one memory", function()
    local model = tied({ device = "meta" }):to_empty("cpu")
    model:load_state_dict({ ["1.weight"] = wick.tensor({ { 1, 1 }, { 0, 2 } }) })
    assert.same({ 4, 4 }, model(wick.ones(2)):tolist())
  end)

  it("can leave the children", function()
    local model = nn.MultiheadAttention(2, 1, { device = "meta" }):to_empty({ device = "cpu", recurse = false })
    assert.same({ false, true }, { model.in_proj_weight.is_meta, model.out_proj.weight.is_meta })
  end)
end)

describe("Module:clone", function()
  it("has the ties and values, and shares no memory", function()
    local model = tied()
    model.notes = { weight = model[1].weight }
    nn.init.ones_(model[1].weight)
    local copy = model:clone()
    nn.init.zeros_(model[1].weight)
    assert.same({ 4, 4 }, copy(wick.ones(2)):tolist())
    assert.same({ true, true }, { copy[1].weight == copy[2].weight, copy.notes.weight == copy[1].weight })
    assert.equal(1, #copy:parameters())
  end)
end)

describe("Module:load_state_dict", function()
  local function state()
    return { weight = wick.tensor({ { 1, 2 } }), bias = wick.tensor({ 3 }) }
  end

  it("copies values into the module's own dtype and memory", function()
    local layer, given = nn.Linear(2, 1):double(), state()
    layer:load_state_dict(given)
    given.bias:zero_()
    assert.same({ 6 }, layer(wick.ones({ 2 }, { dtype = "float64" })):tolist())
  end)

  it("checks every name and shape before it copies", function()
    local layer = nn.Linear(2, 1)
    nn.init.zeros_(layer.weight)
    local wrong_shape, extra = state(), state()
    wrong_shape.bias, extra.scale = wick.ones(2), wick.ones(1)
    raises("ShapeError", { '"bias"', "{2}", "{1}" }, layer.load_state_dict, layer, wrong_shape)
    raises("RuntimeError", 'Unexpected keys "scale"', layer.load_state_dict, layer, extra)
    raises("RuntimeError", 'Missing keys "bias"', layer.load_state_dict, layer, { weight = state().weight })
    raises("TypeError", '"bias"', layer.load_state_dict, layer, { weight = state().weight, bias = 3 })
    assert.same({ { 0, 0 } }, layer.weight:tolist())
  end)

  it("spots a prefix on the state's keys", function()
    local layer = nn.Linear(2, 1)
    raises("RuntimeError", 'prefix "model."', layer.load_state_dict, layer, layer:state_dict({ prefix = "model." }))
  end)

  it("returns the names that did not match when it is not strict", function()
    local missing, unexpected = nn.Linear(2, 1):load_state_dict({ bias = wick.ones(1), x = 1 }, { strict = false })
    assert.same({ { "weight" }, { "x" } }, { missing, unexpected })
  end)

  it("loads into meta only by assignment, which keeps ties and requires_grad", function()
    local model, weight = tied({ device = "meta" }):requires_grad_(false), wick.ones(2, 2)
    raises("RuntimeError", "to_empty", model.load_state_dict, model, { ["0.weight"] = weight })
    model:load_state_dict({ ["0.weight"] = weight }, { assign = true })
    weight:mul_(2)
    assert.same({ 16, 16 }, model(wick.ones(2)):tolist())
    assert.is_false(model[2].weight.requires_grad)
  end)

  it("names a buffer that nothing has written, even after a cast", function()
    local layer = nn.Linear(2, 1)
    layer:register_buffer("table", wick.ones(2), { persistent = false })
    layer:to_empty("cpu"):double()
    raises("RuntimeError", '"table"', layer.load_state_dict, layer, state())
    layer.table:fill_(1)
    assert.same({}, (layer:load_state_dict(state())))
  end)

  it("counts batches from zero for a checkpoint that has no counter", function()
    local given = nn.BatchNorm1d(2):state_dict()
    given.num_batches_tracked = nil
    local copied, assigned = nn.BatchNorm1d(2):to_empty("cpu"), nn.BatchNorm1d(2, { device = "meta" })
    copied:load_state_dict(given)
    assigned:load_state_dict(given, { assign = true })
    assert.same({ 0, 0 }, { copied.num_batches_tracked:item(), assigned.num_batches_tracked:item() })
  end)
end)

describe("a module's conversion", function()
  it("applies a memory format that is given by name to the tensors of its rank alone", function()
    for name, changed in pairs({ channels_last = 1, channels_last_3d = 2 }) do
      for _, format in ipairs({ name, wick[name] }) do
        local both = nn.ModuleList({ nn.Conv2d(3, 2, 2), nn.Conv3d(3, 2, 2) }):to({ memory_format = format })
        assert.equal(1, both[changed].weight:stride(2))
        assert.is_true(both[3 - changed].weight:is_contiguous())
      end
    end
  end)

  it("counts self as argument #1, and names the call that was made", function()
    local fc = nn.Linear(2, 2)
    support.raises("TypeError", "#2 'dtype' in call to to", fc.to, fc, "int64")
    support.raises("TypeError", "#3 'dtype' in call to to", fc.to, fc, "cpu", "int64")
    support.raises("DeviceError", "#2 'device' in call to to_empty", fc.to_empty, fc, "gpu")
    support.raises("TypeError", "#2 'mode' in call to train", fc.train, fc, 1)
    support.raises("DeviceError", "#4 'device' in call to Linear", nn.Linear, 2, 2, { device = "gpu" })
    support.raises("TypeError", "#5 'dtype' in call to Linear", nn.Linear, 2, 2, { dtype = "real" })
  end)
end)
