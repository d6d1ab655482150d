-- What needs no mpirun. `make test-distributed` runs the rest.
local support = require "spec.support"
local wick = require "wick"

local nn, dist, data = wick.nn, wick.distributed, wick.data

describe("with no process group", function()
  it("says what to call first", function()
    assert.is_false(dist.is_initialized())
    support.raises("ValueError", "init_process_group", dist.get_rank)
    support.raises("ValueError", "init_process_group", dist.all_reduce, wick.ones(1))
    support.raises("ValueError", "init_process_group", nn.DistributedDataParallel, nn.Linear(1, 1))
    support.raises("ValueError", "init_process_group", data.DistributedSampler, { 1 })
    support.raises("ValueError", "timeout", dist.init_process_group, { timeout = 0 })
  end)

  it("refuses to be the whole job under another launcher #posix", function()
    local ok, output = support.run_lua('require("wick").distributed.init_process_group()', "export PMI_SIZE=2")
    assert.is_false(ok)
    assert.matches("PMI_SIZE is 2, but Open MPI did not start", output)
  end)
end)

describe("a world of one", function()
  before_each(dist.init_process_group)
  after_each(dist.destroy_process_group)

  it("is what a program gets without mpirun", function()
    assert.same({ 0, 1, 0 }, { dist.get_rank(), dist.get_world_size(), dist.get_node_local_rank() })
    local tensor, list = wick.tensor({ 1, 2 }), { wick.zeros(2) }
    dist.all_reduce(tensor, dist.ReduceOp.AVG)
    dist.broadcast(tensor, 0)
    dist.all_gather(list, tensor, { async_op = true }):wait()
    dist.barrier()
    support.close({ { 1, 2 } }, list, 0)
  end)

  it("makes the checks that a larger one does", function()
    local tensor = wick.ones(2)
    support.raises("ValueError", "already", dist.init_process_group)
    support.raises("ValueError", "ranks count from 0", dist.broadcast, tensor, 1)
    support.raises("TypeError", "avg of int64", dist.all_reduce, tensor:long(), "avg")
    support.raises("TypeError", "max of complex64", dist.all_reduce, tensor:cfloat(), "max")
    support.raises("TypeError", "nested", dist.all_reduce, wick.nested.nested_tensor({ tensor }))
    support.raises("ValueError", "each of 1 ranks", dist.all_gather, { tensor, tensor }, tensor)
    support.raises("ShapeError", "{3}", dist.all_gather, { wick.ones(3) }, tensor)
    support.raises("TypeError", "float64", dist.all_gather, { tensor:double() }, tensor)
    support.raises("RuntimeError", "to_empty", nn.DistributedDataParallel, nn.Linear(1, 1, { device = "meta" }))
    support.raises("RuntimeError", "lazy layers", nn.DistributedDataParallel, nn.LazyLinear(1))
  end)

  it("trains a wrapped module, whose state has PyTorch's names", function()
    local model = nn.DistributedDataParallel(nn.Linear(2, 1, false))
    model(wick.tensor({ 3, 4 })):backward()
    support.close({ { 3, 4 } }, model.module.weight.grad, 0)
    assert.equal("module.weight", (next(model:state_dict())))
  end)
end)

describe("DistributedSampler", function()
  local function shares(count, ranks, options, epoch)
    local list = {}
    for rank = 0, ranks - 1 do
      local sampler = data.DistributedSampler(wick.zeros(count), ranks, rank, options)
      sampler:set_epoch(epoch or 0)
      list[rank + 1] = sampler:positions():tolist()
      assert.equal(sampler:len(), #list[rank + 1])
    end
    return list
  end

  it("deals in turn, and repeats or drops samples to make the shares equal", function()
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 1 } }, shares(5, 3, { shuffle = false }))
    assert.same({ { 1 }, { 2 }, { 3 } }, shares(5, 3, { shuffle = false, drop_last = true }))
    assert.same({ { 1 }, { 1 }, { 1 } }, shares(1, 3))
    assert.same({ {}, {} }, shares(0, 2))
    support.raises("ValueError", "ranks count from 0", data.DistributedSampler, { 1 }, 2, 2)
  end)

  it("shuffles alike on every rank, and anew for each epoch", function()
    local first = shares(40, 4)
    assert.is_true(wick.tensor(first):flatten():sort():equal(wick.arange(1, 41):float()))
    assert.same(first, shares(40, 4))
    assert.not_same(first, shares(40, 4, nil, 1))
    assert.not_same(first, shares(40, 4, { seed = 5 }))
  end)

  it("gives a loader its batches", function()
    local samples = wick.arange(10, 80, 10)
    local loader = data.DataLoader(samples, { batch_size = 3, sampler = data.DistributedSampler(samples, 2, 1, false) })
    local batches = {}
    for batch in loader:iter() do
      batches[#batches + 1] = batch:tolist()
    end
    assert.same({ { 20, 40, 60 }, { 10 } }, batches)
    assert.equal(2, loader:len())
  end)
end)
