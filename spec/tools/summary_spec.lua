local support = require "spec.support"
local wick = require "wick"
local nn = wick.nn

describe("wick.summary", function()
  it("gives each layer's output, parameters and memory", function()
    local model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Flatten(), nn.Linear(8 * 4 * 4, 10))
    model[1]:requires_grad_(false)
    local summary = wick.summary(model, { 2, 3, 6, 6 })
    assert.same(
      { path = "0", class = "Conv2d", depth = 1, shapes = { { 2, 8, 4, 4 } }, parameters = 224, output_bytes = 1024 },
      summary.layers[2]
    )
    assert.same({ 224 + 16 + 1290, 16 + 1290 }, { summary.parameters, summary.trainable })
    assert.same(
      { 4 * 1530, 2 * 8 * 4 + 8, 3 * 1024 + 80 },
      { summary.parameter_bytes, summary.buffer_bytes, summary.output_bytes }
    )
    assert.matches("3 +Linear +{2, 10} +1,290 +80 B", tostring(summary))
    assert.equal(1, #wick.summary(model, { 2, 3, 6, 6 }, { depth = 0 }).layers)
  end)

  it("copies no weight, and leaves the model and its hooks alone", function()
    local model = nn.Sequential(nn.Linear(100, 100), nn.BatchNorm1d(100), nn.LazyLinear(2))
    model[1]:register_forward_hook(error)
    wick.reset_peak_memory_stats()
    local before = wick.memory_stats().peak_bytes
    assert.equal(10100 + 200 + 202, wick.summary(model, { 1e9, 100 }).parameters)
    assert.is_true(wick.memory_stats().peak_bytes < before + 100)
    assert.same({ 0, "LazyLinear" }, { model[2].num_batches_tracked:item(), model[3].class_name })
  end)

  it("counts tied weights once, and gives ids to an embedding", function()
    local model = nn.Sequential(nn.Embedding(7, 3), nn.Linear(3, 7, false))
    model[2].weight = model[1].weight
    assert.equal(21, wick.summary(model, { 1, 5 }).parameters)
  end)

  it("takes several inputs, and lists several results", function()
    assert.same({ { 4, 5 } }, wick.summary(nn.Bilinear(2, 3, 5), { { 4, 2 }, wick.ones(4, 3) }).layers[1].shapes)
    assert.same({ { 6, 1, 2 }, { 1, 1, 2 }, { 1, 1, 2 } }, wick.summary(nn.LSTM(3, 2), { 6, 1, 3 }).layers[1].shapes)
  end)

  it("names the layer that an input does not fit", function()
    support.raises("ShapeError", "in module 1", wick.summary, nn.Sequential(nn.ReLU(), nn.Linear(3, 2)), { 1, 4 })
    support.raises("TypeError", "input_shape", wick.summary, nn.ReLU(), "2x3")
  end)
end)
