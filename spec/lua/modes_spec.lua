local support = require "spec.support"
local wick = require "wick"

describe("modes", function()
  it("return the function's results, and are restored after an error", function()
    local w = wick.ones(1, { requires_grad = true })
    local y, extra = wick.no_grad(function(n)
      return w * n, "extra"
    end, 2)
    assert.same({ false, "extra" }, { y.requires_grad, extra })
    assert.is_false(pcall(wick.no_grad, error, "stop"))
    assert.is_false(pcall(wick.with_device, "meta", error, "stop"))
    assert.is_true((w * 2).requires_grad)
    assert.is_true(wick.no_grad(wick.enable_grad, wick.mul, w, 2).requires_grad)
    assert.equal("cpu", wick.ones(1).device.type)
    support.raises("TypeError", "function() ... end", wick.no_grad, w)
  end)

  if _VERSION ~= "Lua 5.1" or rawget(_G, "jit") then
    it("stay with their coroutine across a yield", function()
      local function state()
        return { wick.is_grad_enabled(), wick.ones(1).device.type }
      end
      local resume = coroutine.wrap(function()
        return wick.scope(wick.no_grad, wick.with_device, "meta", function()
          coroutine.yield(state())
          return state()
        end)
      end)
      assert.same({ false, "meta" }, resume())
      assert.same({ true, "cpu" }, state())
      local outside = wick.ones(1)
      assert.same({ false, "meta" }, resume())
      assert.equal(1, outside:item())
    end)
  end

  it("include a default dtype", function()
    finally(function()
      wick.set_default_dtype(wick.float32)
    end)
    wick.set_default_dtype("float64")
    assert.same({ 0.1 }, wick.tensor({ 0.1 }):tolist())
    support.raises("TypeError", "int32", wick.set_default_dtype, wick.int32)
  end)
end)

describe("dtypes and devices", function()
  it("are single values with fields", function()
    assert.equal(wick.long, wick.int64)
    assert.equal(wick.device("cuda", 1), wick.device("cuda:1"))
    assert.are_not.equal(wick.device("cuda"), wick.device("cuda:0"))
    assert.same({ "cuda", 1, "cuda:1" }, { wick.device(1).type, wick.device(1).index, tostring(wick.device(1)) })
    assert.same({ 2, true }, { wick.bfloat16.itemsize, wick.bfloat16.is_floating_point })
    assert.same({ -128, 127, 2 ^ -23 }, { wick.iinfo("int8").min, wick.iinfo("int8").max, wick.finfo().eps })
    for _, name in ipairs({ "gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu:1", "" }) do
      support.raises("DeviceError", "hint:", wick.device, name)
    end
  end)
end)

describe("a scope's results", function()
  it("include the tensors in a table that is a key", function()
    local set = wick.scope(function()
      return { [{ wick.ones(1) }] = true }
    end)
    assert.equal(1, next(set)[1]:item())
  end)
end)
