-- reference.py writes the models, and what ONNX Runtime gives for them.
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local FOLDER = "spec/onnx/models/"
local expected = wick.load(FOLDER .. "expected.safetensors")

local function load(name)
  return wick.onnx.load(FOLDER .. name .. ".onnx"), expected[name .. ".in1"]
end

local function assert_outputs(name, outputs, tolerance)
  assert.is_nil(expected[("%s.out%d"):format(name, #outputs + 1)])
  for i, output in ipairs(outputs) do
    local wanted = expected[name .. ".out" .. i]
    local ok, err = pcall(support.close, wanted:double(), output:double(), tolerance or 1e-4)
    ok = ok and (wanted:is_floating_point() or wanted:equal(output))
    assert(ok and (tolerance or wanted.dtype == output.dtype), ("output %d: %s"):format(i, err or "wrong dtype"))
  end
end

local function with_file(bytes, fn)
  support.with_folder(function(folder)
    assert(utils.writefile(folder .. "/model.onnx", bytes, true))
    fn(folder .. "/model.onnx")
  end)
end

local function edited(name, edits)
  local bytes = utils.readfile(FOLDER .. name .. ".onnx", true)
  for old, new in pairs(edits) do
    bytes = bytes:gsub(old, new)
  end
  return bytes
end

describe("wick.onnx.load", function()
  local MODELS = "policy convolutional recurrent encoder dynamo elementwise indexing windows early recent"
  for name in MODELS:gmatch("%S+") do
    it("matches ONNX Runtime, eager and compiled: " .. name, function()
      local model, x = load(name)
      assert_outputs(name, { model(x) })
      local compiled = wick.compile(model)
      compiled(wick.zeros_like(x))
      assert_outputs(name, { compiled(x) })
      assert.equal(1, compiled.traces)
    end)

    it("follows `to`: " .. name, function()
      local model, x = load(name)
      x = x:is_floating_point() and x:double() or x
      assert_outputs(name, { model:to(wick.float64)(x) }, 1e-4)
      assert.same(expected[name .. ".out1"].shape, model:to("meta")(x:to("meta")).shape)
    end)
  end

  it("draws afresh in each call of a compiled policy", function()
    wick.manual_seed(1)
    local model, x = load("sampler")
    local compiled = wick.compile(model)
    local first, second = { compiled(x) }, { compiled(x) }
    for i, range in ipairs({ { 9, 11 }, { 2, 3 }, { 1, 2 } }) do
      assert.is_false(first[i]:equal(second[i]))
      assert.is_true(second[i]:equal(second[i]:clamp(range[1], range[2])))
    end
  end)

  it("keeps the exporter's names, and takes inputs by name", function()
    local model, x = load("policy")
    assert.same({ "x" }, model.input_names)
    assert.same({ 16, 32 }, model:state_dict()["body.0.weight"].shape)
    assert_outputs("policy", { model:clone()({ x = x }) })
  end)

  it("gives a model that can be quantised", function()
    local model, x = load("policy")
    assert.is_not_nil(wick.quantize(model):state_dict()["body.0.weight.blocks"])
    support.close(expected["policy.out1"], (model(x)), 0.02)
  end)

  it("gives a model that can be trained", function()
    local model, x = load("policy")
    local log_chances = model:requires_grad_(true)(x)
    log_chances:select(2, 1):sum():backward()
    local wanted = wick.tensor({ #x, 0, 0 }) - expected["policy.out1"]:exp():sum(1)
    support.close(wanted, model:get_parameter("body.2.bias").grad)
  end)

  it("runs the manual's example", function()
    local setup = ("cp %s/policy.* ."):format(utils.quote_arg(require("pl.path").abspath(FOLDER)))
    local ok, output = support.run_lua(support.program_of("docs/onnx.md", "Lua"), setup)
    assert(ok, output)
    assert.matches("\n[123]\n$", output)
  end)

  it("checks the inputs", function()
    local model, x = load("policy")
    support.raises("ShapeError", { "{batch, 32}", "'x'" }, model, x.T)
    support.raises("TypeError", { "float32", "hint:" }, model, x:double())
    support.raises("TypeError", "'x'", model, { y = x })
    support.raises("IndexError", "Gather node", load("encoder"), wick.full({ 1, 4 }, 10, { dtype = "int64" }))
  end)

  it("lists every operator and feature that it lacks", function()
    with_file(edited("windows", { GlobalMaxPool = "GlobalMinPool", linear = "cubicx", Conv = "Cone" }), function(path)
      local wanted = "Cone, ConeTranspose, GlobalMinPool, Resize (mode = cubicx)"
      support.raises("NotImplementedError", { path, wanted }, wick.onnx.load, path)
    end)
  end)

  it("reads external data only from the model's folder", function()
    for _, location in ipairs({ "../icy.data", "/tmp/y.data", "a/../../b.c" }) do
      with_file(edited("policy", { ["policy%.data"] = location }), function(path)
        support.raises("IOError", { path, "outside the model's folder" }, wick.onnx.load, path)
      end)
    end
    with_file(edited("policy", {}), function(path)
      support.raises("IOError", "policy.data", wick.onnx.load, path)
    end)
  end)

  it("names what is not a model", function()
    for cause, bytes in pairs({ ["git-lfs"] = "version https://git-lfs.github.com/spec/v1", ["no ONNX graph"] = "" }) do
      with_file(bytes, function(path)
        support.raises("IOError", { path, cause, "hint:" }, wick.onnx.load, path)
      end)
    end
  end)
end)
