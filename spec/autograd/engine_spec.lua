local support = require "spec.support"
local wick = require "wick"
local raises = support.raises

local function leaf(values)
  return wick.tensor(values, { requires_grad = true })
end

describe("backward", function()
  it("sums over paths and broadcasts, and accumulates over calls", function()
    local x, b = leaf { { 1, 2 }, { 3, 4 } }, leaf { 10, 20 }
    for calls = 1, 2 do
      (x * x + x * b):sum():backward()
      assert.same({ { 12 * calls, 24 * calls }, { 16 * calls, 28 * calls } }, x.grad:tolist())
      assert.same({ 4 * calls, 6 * calls }, b.grad:tolist())
    end
  end)

  it("gives each leaf a gradient of its own, in its dtype", function()
    local a, b, given = leaf { 1 }, wick.ones(1, { dtype = "float64", requires_grad = true }), wick.ones(1):double()
    local sum = a + b
    sum:backward(given)
    b.grad:mul_(5)
    assert.same({ 1, 5, 1 }, { a.grad:item(), b.grad:item(), given:item() })
    assert.equal(wick.float32, a.grad.dtype)
  end)

  it("frees what the graph saved, unless asked to retain it", function()
    local x = leaf { 2 }
    local y = x:exp()
    y:backward({ retain_graph = true })
    y:backward()
    raises("RuntimeError", { "exp", "retain_graph" }, y.backward, y)
    support.close({ 2 * math.exp(2) }, x.grad)
  end)

  it("refuses a modified tensor that it needs, before any gradient changes", function()
    local w, v, input = leaf { 1, 2 }, leaf { 1, 2 }, wick.tensor({ 3, 4 })
    local loss = (w * input + v):sum()
    input:view(2, 1)[1]:zero_()
    raises("RuntimeError", { "mul", "modified", "'other'" }, loss.backward, loss)
    assert.is_nil(v.grad)
  end)

  it("follows in-place writes, through views taken before and after them", function()
    local w, v = leaf { { 1, 2 }, { 3, 4 } }, leaf { 5, 6 }
    local h = w * 1
    local row = h[1]
    h.T[1]:mul_(v)
    h:mul_(h)
    row:sum():backward() -- (w11 v1)^2 + w12^2
    assert.same({ { 50, 4 }, { 0, 0 } }, w.grad:tolist())
    assert.same({ 10, 0 }, v.grad:tolist())
  end)

  it("follows a copy into a tensor that had no history", function()
    local v, buffer = leaf { 1, 2 }, wick.zeros(2, 2)
    local column = buffer:select(2, 2)
    buffer[2] = v * 3
    column:sum():backward()
    assert.same({ 0, 3 }, v.grad:tolist())
  end)

  it("refuses a recorded write to a leaf or its view", function()
    local w = leaf { { 1, 2 } }
    raises("RuntimeError", "no_grad", w.add_, w, 1)
    raises("RuntimeError", "view of a leaf", w.zero_, w[1])
    assert.same({ { 2, 3 } }, wick.no_grad(w.add_, w, 1):tolist())
  end)

  it("differentiates its own results", function()
    local x = leaf { 2 }
    local first = wick.autograd.grad((x ^ 3 + x:exp()):sum(), x, { create_graph = true })[1]
    support.close({ 12 + math.exp(2) }, wick.autograd.grad(first, x)[1])
    assert.is_nil(x.grad)
  end)

  it("gives gradients at inner tensors, and says which input was unused", function()
    local x, unused = leaf { 3 }, leaf { 1 }
    local h = x * 2
    local y = h * h
    raises("RuntimeError", "Input 2", wick.autograd.grad, y, { h, unused }, { retain_graph = true })
    local grads = wick.autograd.grad(y, { h, x, unused }, { allow_unused = true })
    assert.same({ 12, 24 }, { grads[1]:item(), grads[2]:item(), grads[3] })
  end)

  it("goes through a loop that reads and writes rows with one whole gradient for each tensor", function()
    local x, rows, total = wick.ones(200, 1000):requires_grad_(), wick.zeros(200, 1000), 0
    for i = 1, #x do
      rows[i] = x[i] * i
      total = total + rows[i]:sum()
    end
    collectgarbage()
    wick.set_memory_limit(wick.memory_stats().allocated_bytes + math.floor(2.5 * x.nbytes))
    local ok, err = pcall(total.backward, total)
    wick.set_memory_limit(nil)
    assert(ok, err)
    support.close(wick.arange(1, 201):unsqueeze(2):expand(200, 1000), x.grad)
  end)

  it("overwrites no gradient that it was given or has yet to hand over", function()
    local x = leaf { 1, 2, 3 }
    local h = x * 1
    h[{ { 1, 2 } }] = 0
    local given = wick.tensor({ 1, 2, 3 })
    local grads = wick.autograd.grad({ h, h:narrow(1, 2, 2) }, { h, x }, { given, wick.ones(2) })
    assert.same({ { 1, 2, 3 }, { 1, 3, 4 }, { 0, 0, 4 } }, { given:tolist(), grads[1]:tolist(), grads[2]:tolist() })
  end)

  it("runs on meta", function()
    local w = wick.empty(3, 2, { device = "meta", requires_grad = true })
    w:mm(w.T):relu():sum():backward()
    assert.same({ "meta", { 3, 2 } }, { w.grad.device.type, w.grad.shape })
  end)

  it("runs and frees a chain of a million nodes", function()
    local x = leaf(0)
    local y = x
    for _ = 1, 1e6 do
      y = y:clone()
    end
    y:backward()
    y:free()
    collectgarbage()
    assert.equal(1, x.grad:item())
  end)
end)
