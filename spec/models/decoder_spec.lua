local fixtures = require "spec.models.fixtures"
local support = require "spec.support"
local wick = require "wick"

for _, name in ipairs({ "gpt2", "llama", "qwen2", "qwen3" }) do
  describe(name, function()
    local files, expected = fixtures.read(name)
    local model, ids, tokens = fixtures.load(files), expected.ids, expected.tokens:tolist()

    it("gives transformers' logits, at once or a few tokens at a time", function()
      support.close(expected.logits, model(ids), 1e-4)
      local cache = model:new_cache(6, 2)
      for _, span in ipairs({ { 1, 2 }, { 3, 3 }, { 4, 6 } }) do
        support.close(expected.logits[{ {}, span }], model(ids[{ {}, span }], cache), 1e-4)
      end
    end)

    it("steps through every position with one plan", function()
      local memory, step = model:new_cache(16, 2).memory, wick.compile(model.step)
      for i = 1, 6 do
        local logits = step(model, ids:narrow(2, i, 1):clone(), wick.tensor({ i }, { dtype = "int64" }), memory)
        support.close(expected.logits:narrow(2, i, 1), logits, 1e-4)
      end
      assert.equal(1, step.traces)
    end)

    it("generates transformers' tokens, and reports each", function()
      local seen = {}
      local function on_token(id)
        seen[#seen + 1] = id
      end
      assert.same(tokens, model:generate(ids[1]:tolist(), #tokens, { on_token = on_token, compile = false }))
      assert.same(tokens, seen)
      assert.same(tokens, model:generate(ids[1]:tolist(), #tokens, { compile = true }))
    end)

    it("passes a gradient to every weight", function()
      local thawed = model:clone():requires_grad_(true)
      thawed(ids):logsumexp(3):sum():backward()
      for key, parameter in thawed:named_parameters() do
        assert.is_true(parameter.grad:abs():max():item() > 0, key)
      end
    end)

    it("refuses what does not fit, and leaves the cache as it was", function()
      local cache = model:new_cache(4, 2)
      support.raises("ValueError", { "6 tokens", "cache of 4" }, model, ids, cache)
      assert.equal(0, cache.length)
      support.raises("ValueError", "context of 16", model.generate, model, { 1, 2 }, 16)
      support.raises("ValueError", "empty", model.generate, model, {}, 1)
      support.raises("IndexError", {}, model.generate, model, { 23 }, 1)
      support.raises("ShapeError", "{batch, tokens}", model, ids[1])
    end)
  end)
end

describe("GPT-2", function()
  it("has 124 million parameters by default, and runs on meta", function()
    local model = wick.models.GPT2(nil, { device = "meta" })
    assert.equal(124439808, fixtures.parameter_count(model))
    assert.same({ 2, 6, 50257 }, model(wick.zeros(2, 6, { dtype = "int64", device = "meta" })).shape)
  end)
end)
