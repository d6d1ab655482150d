local core = require "wick.core"
local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises
local nested, nn, F = wick.nested, wick.nn, wick.nn.functional

local function randoms(shapes)
  local members = {}
  for i, shape in ipairs(shapes) do
    members[i] = wick.randn(shape, { dtype = "float64", requires_grad = true })
  end
  return members
end

local function sample()
  return nested.nested_tensor({ { { 1, 2 }, { 3, 4 } }, { { 5, 6 } } })
end

-- The reference is the same function on each member alone, as a dense batch of one.
local function agrees(members, fn)
  local result, total, expected_total = fn(nested.as_nested_tensor(members)), 0, 0
  local results = result:unbind()
  assert.equal(#members, #results)
  for i, member in ipairs(members) do
    local expected = fn(member:unsqueeze(1)):select(1, 1)
    assert.same(expected.shape, results[i].shape)
    close(expected, results[i], 1e-9)
    total, expected_total = results[i]:sin():sum() + total, expected:sin():sum() + expected_total
  end
  if result.requires_grad then
    close(wick.autograd.grad(expected_total, members), wick.autograd.grad(total, members), 1e-9)
  end
  return result
end

describe("a nested tensor", function()
  before_each(function()
    wick.manual_seed(1)
  end)

  it("describes itself", function()
    local x = sample()
    assert.same({ true, true, 2, 3, 6 }, { x.is_nested, wick.is_tensor(x), #x, x.ndim, x:numel() })
    assert.same({ { 2, -1, 2 }, 2, 2 }, { x.shape, x:size(1), x:size(-1) })
    assert.same({ { 2, 1 }, { 1, 3, 4 } }, { x:lengths():tolist(), x:offsets():tolist() })
    raises("ValueError", { "differ", "hint:" }, x.size, x, 2)
    raises("IndexError", "positions start at 1", x.size, x, 0)
    assert.equal("nested_tensor([\n  tensor([[1., 2.],\n          [3., 4.]]),\n  tensor([[5., 6.]])\n])", tostring(x))
  end)

  it("copies its members, and gives views of them", function()
    local first = wick.ones(2, { requires_grad = true })
    local x = nested.nested_tensor({ first, wick.tensor({ 7 }, { dtype = "int64" }), {} })
    x[1][2], x[{ 2, 1 }] = 5, 8
    x:unbind()[1]:mul_(2)
    assert.same({ { 2, 10 }, { 8 }, {} }, x:tolist())
    assert.same({ { 1, 1 }, {}, 10, false }, { first:tolist(), x[-1]:tolist(), x[{ 1, 2 }], x.requires_grad })
    for _, position in ipairs({ 0, 4, -4 }) do
      raises("IndexError", "positions start at 1", x.select, x, 1, position)
    end
    raises("ShapeError", "position 2", nested.nested_tensor, { wick.ones(2), wick.ones(2, 2) })
    raises("TypeError", "item 1", nested.nested_tensor, { "text" })
  end)

  it("holds no members, numbers, or members that differ in several dimensions", function()
    assert.same({ 0, {} }, { #nested.nested_tensor({}), (nested.nested_tensor({}) + 1):unbind() })
    local numbers = nested.nested_tensor({ 1, 2 })
    assert.same({ 2, { 1, 2 } }, { numbers[2], numbers:to_padded_tensor(0):tolist() })
    local x = nested.nested_tensor({ { { 1, 2 } }, { { 3 }, { 4 } } })
    assert.same({ 2, -1, -1 }, x.shape)
    close({ { { 1, 2 }, { 0, 0 } }, { { 3, 0 }, { 4, 0 } } }, x:to_padded_tensor(0))
  end)

  it("goes to and from padded form", function()
    local x = nested.nested_tensor({ { 1, 2 }, {}, { 3 } })
    close({ { 1, 2, 9 }, { 9, 9, 9 }, { 3, 9, 9 }, { 9, 9, 9 } }, nested.to_padded_tensor(x, 9, { 4, 3 }))
    raises("ShapeError", "{3, 2}", x.to_padded_tensor, x, 0, { 3, 1 })
    raises("ValueError", { "non-zero numel", "hint:" }, nested.to_padded_tensor, nested.nested_tensor({ {}, {} }), 0)

    local padded = wick.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, { requires_grad = true })
    nested.from_padded(padded, wick.tensor({ 2, 1 })):to_padded_tensor(7):square():sum():backward()
    close({ { 2, 4, 0 }, { 8, 0, 0 } }, padded.grad)
    assert.same({ { 2, 3 }, { 6 } }, nested.narrow(padded, 2, { 2, 3 }, { 2, 1 }):tolist())
    assert.same(padded:tolist(), nested.as_nested_tensor(padded):tolist())
    raises("ValueError", "from 0 to 3", nested.from_padded, padded, { 4, 1 })
    raises("ShapeError", "one for each member", nested.from_padded, padded, { 1 })
    raises("IndexError", "positions start at 1", nested.narrow, padded, 2, 0, 1)
  end)

  it("views packed values", function()
    local values = wick.arange(3)
    local x = nested.nested_tensor_from_jagged(values, { 1, 3, 3, 4 })
    values[3] = 9
    assert.same({ { 0, 1 }, {}, { 9 } }, x:tolist())
    assert.same({ { 0 }, { 1, 9 } }, nested.nested_tensor_from_jagged(values, { lengths = { 1, 2 } }):tolist())
    raises("IndexError", "positions start at 1", nested.nested_tensor_from_jagged, values, { 0, 2, 3 })
    raises("ShapeError", "add up", nested.nested_tensor_from_jagged, values, { lengths = { 4, -1 } })
  end)

  it("changes dtype and device", function()
    local x = sample()
    assert.equal(x, x:to("cpu"))
    assert.same({ wick.int64, wick.float32 }, { x:long().dtype, wick.ones(1):long():type_as(x).dtype })
    local meta = F.gelu(x:to("meta", "float64")):softmax(2)
    assert.same({ true, wick.float64, { 2, 2, 2 } }, { meta.is_meta, meta.dtype, meta:to_padded_tensor(0).shape })
  end)

  local weight, row = wick.randn(5, 4, { dtype = "float64" }), wick.randn(4, { dtype = "float64" })
  -- stylua: ignore
  local functions = {
    arithmetic = function(x) return (2 - x) * x / 3 + row * -x ^ 2 + row:view(1, 1, 1, 4) end,
    activations = function(x) return F.gelu(x):clamp(-0.1, 1):where(x:gt(0), wick.special.erfcx(x)):max(x) end,
    linear = function(x) return F.linear(x, weight):matmul(weight) end,
    norms = function(x) return F.rms_norm(F.layer_norm(x, { 4 }, row, row), 4) + F.normalize(x, { dim = -1 }) end,
    softmax = function(x) return x:softmax(-1) + F.log_softmax(x, { dim = 2 }) + x:softmax(3) end,
    scans = function(x) return x:cumsum(2):flip(2, 4):sort(3) end,
    centring = function(x) return x - x:mean(2, true) + x:sum({ dim = { 3, 4 }, keepdim = true }) end,
    ["reducing the last dimension"] = function(x) return x:amax(-1) + x:max(4) + x:var({ axis = 4 }) end,
    ["reducing the middle"] = function(x) return x:sum({ 2, 3 }) + x:logsumexp({ 2, 3 }) end,
    ["reducing around the ragged dimension"] = function(x) return x:transpose(2, 3):sum({ 2, 4 }) end,
    heads = function(x) return x:unflatten(-1, { 2, 2 }):permute(1, 4, 2, 5, 3):transpose(2, 3):flatten(3, 4) end,
    flattening = function(x) return x:flatten(2):unsqueeze(2):unsqueeze(-1):squeeze(2, 4) end,
    reshaping = function(x) return x:reshape({ #x, -1, 2 }) + x:view(#x, -1, 2) end,
    pieces = function(x) return wick.cat({ x:chunk(2, -1)[2], x:narrow(4, 1, 1) }, 4):select(4, 3) end,
    repeating = function(x) return wick.cat({ x, x * 2 }, 2) end,
    products = function(x) return x:matmul(x.mT):tril():softmax(-1):matmul(x) end,
    attention = function(x) return F.scaled_dot_product_attention(x, x * 2, x:sin(), { is_causal = true }) end,
    ["changes in place"] = function(x) return x:clone():mul_(x):add_(x:mean(2, true)):relu_() end,
  }
  for layout, shapes in pairs({
    ["the first dimension"] = { { 3, 2, 4 }, { 1, 2, 4 }, { 2, 2, 4 } },
    ["the second dimension"] = { { 2, 3, 4 }, { 2, 1, 4 } },
    ["two dimensions"] = { { 3, 2, 4 }, { 2, 3, 4 }, { 1, 1, 4 } },
    ["no dimension"] = { { 2, 2, 4 }, { 2, 2, 4 } },
  }) do
    for name, fn in pairs(functions) do
      it(("ragged in %s matches its members in %s, with gradients"):format(layout, name), function()
        agrees(randoms(shapes), fn)
      end)
    end
  end

  it("takes every unary element-wise operator", function()
    local x, count = sample() / 10, 0
    for _, declared in ipairs(core.declarations()) do
      local overload = declared.overloads[1]
      if overload.flags.inplace and #overload.parameters == 1 and declared.path:find("^%w+$") then
        local ok, expected = pcall(wick[declared.name], x[2])
        if ok and not overload.flags.view then
          close(expected, wick[declared.name](x)[2])
          count = count + 1
        end
      end
    end
    assert.is_true(count > 30)
  end)

  it("reduces the ragged dimension to a dense tensor", function()
    local x = sample()
    assert.same({ false, true }, { x:sum(2).is_nested, x:sum(3).is_nested })
    close({ 21, 3.5, 6 }, { x:sum(), x:mean(), x:max() })
    close({ { 9, 12 }, { { { 9, 12 } } } }, { x:sum({ 1, 2 }), x:sum({ 1, 2 }, true) })
    close({ { { 3, 4 }, { 5, 6 } }, { { 2, 2 }, { 1, 1 } } }, { x:max(2) })
    close({ { 1, 2 }, { 5, 6 } }, x:select(2, 1))
    raises("NotImplementedError", "batch dimension", x.sum, x, 1)
    raises("IndexError", "positions start at 1", x.sum, x, 0)
    raises("IndexError", "out of range", x.softmax, x, 4)
    raises("TypeError", "Expected a dimension", x.unbind, x, {})
  end)

  it("reshapes into heads and back without copying", function()
    local x = nested.nested_tensor({ wick.zeros(2, 4), wick.zeros(1, 4) })
    local heads = x:view(2, -1, 2, -1):transpose(2, 3)
    assert.same({ 2, 2, -1, 2 }, heads.shape)
    heads:transpose(2, 3):reshape(x.shape):fill_(1)
    assert.equal(12, x:sum():item())
    raises("NotImplementedError", "batch dimension moved", x.transpose, x, 1, 2)
    raises("ShapeError", "batch's 2", x.reshape, x, 3, -1, 4)
  end)

  it("embeds, drops out, joins and compares", function()
    local ids = nested.nested_tensor({ { 2, 1 }, { 2 } }, { dtype = "int64" })
    assert.same({ { { 7 }, { 5 } }, { { 7 } } }, F.embedding(ids, wick.tensor({ { 5 }, { 7 } })):tolist())
    local dropped = F.dropout(nested.nested_tensor({ wick.ones(900), wick.ones(100) }), 0.5)
    close(1, dropped:mean(), 0.1)
    assert.same({ 0, 2 }, dropped:values():unique():tolist())
    assert.same({ { 2, 1 }, { 2 }, { 2, 1 }, { 2 } }, wick.cat({ ids, ids }):tolist())
    local regrouped = nested.nested_tensor({ { 2 }, { 1, 2 } }, { dtype = "int64" })
    assert.same({ true, false }, { ids:equal(ids:clone()), ids:equal(regrouped) })
  end)

  it("refuses members of other lengths, and changes nothing", function()
    local x, other = sample(), nested.nested_tensor({ wick.ones(1, 2), wick.ones(2, 2) })
    raises("ShapeError", "Member 1 has size 2", wick.add, x, other)
    raises("ShapeError", "", x.add_, x, wick.ones(2, 2))
    raises("ShapeError", "batch of 2", wick.mul, x, wick.ones(3, 1, 2))
    assert.same(sample():tolist(), x:tolist())
  end)

  it("names an operator that it lacks", function()
    raises("NotImplementedError", { "in call to conv1d", "hint:", "to_padded_tensor" }, F.conv1d, sample(), row)
    raises("NotImplementedError", "with out", wick.sin, sample(), { out = row })
    raises("NotImplementedError", "in call to stack", wick.stack, { sample(), sample() })
  end)

  it("has a nested gradient", function()
    local x = nested.nested_tensor({ { 1, 2 }, { 3 } }, { requires_grad = true })
    x:square():backward(wick.ones_like(x))
    assert.same({ { 2, 4 }, { 6 } }, x.grad:tolist())
    x.grad = nil
    assert.is_nil(x.grad)
    assert.same({ { 3, 3 }, { 3 } }, wick.autograd.grad((x * 3):sum(), { x })[1]:tolist())
  end)

  it("gives a hook its gradient nested, and is refused by a Function", function()
    local x = nested.nested_tensor({ { 1, 2 }, { 3 } }, { requires_grad = true })
    x:register_hook(function(grad)
      return grad / grad:sum(2, true)
    end)
    x:sum():backward()
    assert.same({ { 0.5, 0.5 }, { 1 } }, x.grad:tolist())
    local Same = wick.autograd.Function:extend("Same")
    function Same.forward(_, input)
      return input
    end
    raises("NotImplementedError", "x:values()", Same.apply, x)
  end)

  it("passes through a compiled function, which plans once for each division", function()
    local compiled = wick.compile(function(x)
      return x:cumsum(2) * 2
    end)
    local function run(list)
      return compiled(nested.nested_tensor(list)):tolist()
    end
    assert.same({ { 2, 6 }, { 6 } }, run({ { 1, 2 }, { 3 } }))
    assert.same({ { 4, 8 }, { 2 } }, run({ { 2, 2 }, { 1 } }))
    assert.same({ { 2 }, { 4, 10 } }, run({ { 1 }, { 2, 3 } }))
    assert.equal(2, compiled.traces)
    for _ = 1, 2 do
      local x = nested.nested_tensor({ { 1, 2 }, { 3 } }, { requires_grad = true })
      compiled(x):sum():backward()
      assert.same({ { 4, 2 }, { 2 } }, x.grad:tolist())
    end
  end)

  it("is freed, returned and kept by scopes as a dense tensor is", function()
    local lost, kept
    local returned = wick.scope(function()
      lost, kept = sample(), wick.keep(sample())
      return { sample() * 2 }
    end)
    assert.same({ 21, 42 }, { kept:sum():item(), returned[1]:sum():item() })
    assert.equal("nested_tensor(freed)", tostring(lost))
    assert.error_matches(function()
      return lost + 1
    end, "freed")
  end)

  it("passes through modules", function()
    local options = { batch_first = true, dtype = "float64" }
    local attention = nn.MultiheadAttention(4, 2, options)
    local encoder = nn.TransformerEncoderLayer(4, 2, 8, 0, options)
    local stack = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.GELU(), nn.RMSNorm(4), nn.Dropout(0)):double()
    local members = randoms({ { 3, 4 }, { 1, 4 }, { 2, 4 } })
    for _, is_causal in ipairs({ false, true }) do
      assert.is_true(agrees(members, function(x)
        return encoder(stack(x), { is_causal = is_causal })
      end).is_nested)
      for result = 1, 2 do
        agrees(members, function(x)
          return (select(result, attention(x, x * 2, x:sin(), { is_causal = is_causal })))
        end)
      end
    end
    local x = nested.as_nested_tensor(members)
    raises("ValueError", "batch_first", nn.MultiheadAttention(4, 2), x, x, x)
    raises("NotImplementedError", "key_padding_mask", attention, x, x, x, wick.zeros(3, 3))
  end)

  it("attends with empty members, shared heads and dense queries", function()
    local keys, queries = randoms({ { 1, 3, 4 }, { 1, 0, 4 }, { 1, 2, 4 } }), randoms({ { 3, 2, 5, 4 } })[1]
    local k, options = nested.as_nested_tensor(keys), { enable_gqa = true }
    local mixed = F.scaled_dot_product_attention(queries, k, k, options)
    for i, key in ipairs(keys) do
      close(F.scaled_dot_product_attention(queries[i], key, key, options), mixed[i])
    end
    assert.same({ 1, 0, 4 }, F.scaled_dot_product_attention(k, k, k)[2].shape)
  end)
end)
