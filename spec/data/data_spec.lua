local support = require "spec.support"
local wick = require "wick"

local close, raises, data = support.close, support.raises, wick.data

local function epoch(loader)
  local batches = {}
  for first, second in loader:iter() do
    batches[#batches + 1] = { first, second }
  end
  return batches
end

local function seeded()
  return wick.Generator("cpu"):manual_seed(3)
end

describe("DataLoader", function()
  local five = data.TensorDataset(wick.arange(1, 6), wick.arange(1, 6):view(5, 1) * 10)

  it("batches rows in order, with or without the last few", function()
    local whole = { { { 1, 2 }, { { 10 }, { 20 } } }, { { 3, 4 }, { { 30 }, { 40 } } } }
    close(whole, epoch(data.DataLoader(five, { batch_size = 2, drop_last = true })))
    whole[3] = { { 5 }, { { 50 } } }
    close(whole, epoch(data.DataLoader(five, 2)))
    assert.equal(3, data.DataLoader(five, 2):len())
    assert.same({}, epoch(data.DataLoader({}, { shuffle = true })))
  end)

  it("has a length on every Lua, and skips no epoch in silence", function()
    local loader = data.DataLoader(five, { batch_size = 2, num_workers = 4, pin_memory = true })
    assert.same({ 3, 3, 5 }, { #loader, #epoch(loader), #loader.dataset })
    assert.has_error(function()
      local iterate, state, start = ipairs(loader)
      iterate(state, start)
    end)
  end)

  it("keeps its samples when it is made in a scope", function()
    local loader = wick.scope(function()
      return data.DataLoader({ wick.ones(2), wick.zeros(2) }, 2)
    end)
    close({ { { { 1, 1 }, { 0, 0 } } } }, epoch(loader))
  end)

  it("shuffles each epoch afresh, by its generator, and keeps rows together", function()
    local values = wick.arange(50)
    local loader = data.DataLoader(data.TensorDataset(values, -values), 50, true, { generator = seeded() })
    local first, second = epoch(loader)[1], epoch(loader)[1]
    close(wick.randperm(50, { generator = seeded() }) - 1, first[1])
    close(-first[1], first[2])
    assert.is_false(first[1]:equal(second[1]))
  end)

  it("joins Lua tables key by key", function()
    local samples =
      { { x = { 1, 2 }, pair = { { 5 }, true }, name = "a" }, { x = { 3, 4 }, pair = { { 6 }, false }, name = "b" } }
    local batch = epoch(data.DataLoader(samples, 2))[1][1]
    close({ { { 1, 2 }, { 3, 4 } }, { { { 5 }, { 6 } }, { true, false } } }, { batch.x, batch.pair })
    assert.same({ "a", "b" }, batch.name)
    raises("ValueError", "lacks 'x'", data.default_collate, { { x = 1 }, {} })
  end)

  it("takes a dataset, a sampler and a collate_fn of the user's", function()
    local Squares = data.Dataset:extend("Squares")
    function Squares.len()
      return 4
    end
    function Squares.get(_, i)
      return wick.tensor(i), i * i
    end
    close({ { { 4, 2 }, { 16, 4 } } }, epoch(data.DataLoader(Squares(), 2, { sampler = { 4, 2 } })))
    local function total(samples)
      return samples[1][2] + samples[2][2]
    end
    assert.same({ { 5 }, { 25 } }, epoch(data.DataLoader(Squares(), 2, { collate_fn = total })))
  end)

  it("splits a dataset with no sample lost or shared", function()
    local parts = data.random_split(five, { 0.5, 0.5 }, { generator = seeded() })
    assert.same({ 3, 2 }, { parts[1]:len(), parts[2]:len() })
    local joined = wick.cat({ epoch(data.DataLoader(parts[1], 5))[1][1], epoch(data.DataLoader(parts[2], 5))[1][1] })
    close({ 1, 2, 3, 4, 5 }, (joined:sort()))
    assert.equal("c", data.Subset({ "a", "b", "c" }, { 3, 1 }):get(1))
  end)

  it("refuses what does not fit", function()
    raises("ShapeError", "Expected 2 rows", data.TensorDataset, wick.ones(2), wick.ones(3))
    raises("IndexError", "positions start at 1", data.Subset, five, { 0 })
    raises("ValueError", "sum to 5", data.random_split, five, { 2, 2 })
    raises("ValueError", "batch_size", data.DataLoader, five, 0)
    raises("TypeError", "Expected a dataset", data.DataLoader, "file")
  end)
end)
