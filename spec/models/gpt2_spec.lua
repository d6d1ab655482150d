local support = require "spec.support"
local wick = require "wick"
local GPT2 = wick.models.GPT2

describe("GPT-2", function()
  local model, ids, logits, tokens

  before_each(function()
    local state = wick.load("spec/models/gpt2.safetensors")
    ids, logits, tokens = state.ids, state.logits, state.tokens:tolist()
    state.ids, state.logits, state.tokens = nil, nil, nil
    state["h.0.attn.bias"] = wick.ones(1, 1, 16, 16)
    model = GPT2({ vocab_size = 23, n_positions = 16, n_embd = 8, n_head = 2, n_layer = 2 }, { device = "meta" })
    model:to_empty("cpu")
    model:load_state_dict(state)
  end)

  it("gives transformers' logits", function()
    support.close(logits, model(ids), 1e-4)
  end)

  it("gives the same logits a few tokens at a time, with a cache", function()
    local cache = model:new_cache(6, 2)
    for _, span in ipairs({ { 1, 2 }, { 3, 3 }, { 4, 6 } }) do
      support.close(logits[{ {}, span }], wick.no_grad(model, ids[{ {}, span }], cache), 1e-4)
    end
  end)

  it("generates transformers' tokens, and reports each", function()
    local seen = {}
    local function on_token(id)
      seen[#seen + 1] = id
    end
    assert.same(tokens, model:generate(ids[1]:tolist(), #tokens, { on_token = on_token }))
    assert.same(tokens, seen)
  end)

  it("stops at the end-of-text id", function()
    model.config.eos_token_id = tokens[1]
    assert.same({ tokens[1] }, model:generate(ids[1]:tolist(), 5))
  end)

  it("samples other tokens at a high temperature", function()
    wick.manual_seed(1)
    assert.are_not.same(tokens, model:generate(ids[1]:tolist(), #tokens, { temperature = 1000 }))
  end)

  it("passes a gradient to every weight", function()
    model(ids):logsumexp(3):sum():backward()
    for name, parameter in model:named_parameters() do
      assert.is_true(parameter.grad:abs():max():item() > 0, name)
    end
  end)

  it("has 124 million parameters by default, and runs on meta", function()
    local full, count = GPT2(nil, { device = "meta" }), 0
    for _, parameter in ipairs(full:parameters()) do
      count = count + parameter:numel()
    end
    assert.equal(124439808, count)
    assert.same({ 2, 6, 50257 }, full(ids:to("meta")).shape)
  end)

  it("refuses what does not fit, and leaves the cache as it was", function()
    local cache = model:new_cache(4, 2)
    support.raises("ValueError", { "6 tokens", "cache of 4" }, model, ids, cache)
    assert.equal(0, cache.length)
    support.raises("ValueError", "context of 16", model.generate, model, { 1, 2 }, 16)
    support.raises("ValueError", "empty", model.generate, model, {}, 1)
    support.raises("IndexError", {}, model.generate, model, { 23 }, 1)
  end)
end)
