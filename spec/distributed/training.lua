-- What each of two ranks checks of DistributedDataParallel. The reference is a plain module that sees the whole batch.
local assert = require "luassert"
local job = require "spec.distributed.job"
local support = require "spec.support"
local wick = require "wick"

local nn, F, dist = wick.nn, wick.nn.functional, wick.distributed
local Parallel = nn.DistributedDataParallel

local checks, it = job.checks()

local function network(seed)
  wick.manual_seed(seed)
  return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
end

-- The sum of each gain times its input, so a gain's gradient is that input. It skips those that are given none.
local Gains = nn.Module:extend("Gains")
local NAMES = { "a", "b", "c" }

function Gains:init()
  for _, name in ipairs(NAMES) do
    self[name] = nn.Parameter(wick.ones(1))
  end
end

function Gains:forward(inputs)
  local sum = 0
  for _, name in ipairs(NAMES) do
    if inputs[name] then sum = self[name] * inputs[name] + sum end
  end
  return sum
end

local function gradients(model)
  local values = {}
  for name, parameter in model.module:named_parameters() do
    values[name] = parameter.grad and parameter.grad:item()
  end
  return values
end

local function train(model, loader, prepare)
  local optimizer = wick.optim.SGD(model:parameters(), { lr = 0.1, momentum = 0.9 })
  local step = prepare(function(x, y)
    optimizer:zero_grad()
    F.mse_loss(model(x), y):backward()
    optimizer:step()
  end)
  for _ = 1, 2 do
    for x, y in loader:iter() do
      step(x:to(wick.get_default_device()), y:to(wick.get_default_device()))
    end
  end
  return model:parameters()
end

local function in_scope(step)
  return function(...)
    wick.scope(step, ...)
  end
end

local function compiled(step)
  return wick.compile(step, { on_retrace = function() end })
end

for _, case in ipairs({
  { "in one bucket", 25, in_scope },
  { "in many", 0, in_scope },
  { "compiled", 25, compiled },
}) do
  it("two ranks reach the weights of one process on the whole batch, " .. case[1], function(rank)
    wick.manual_seed(7)
    local samples =
      wick.data.TensorDataset(wick.randn(24, 3, { device = "cpu" }), wick.randn(24, 2, { device = "cpu" }))
    local whole = wick.data.DataLoader(samples, { batch_size = 8 })
    local sampler = wick.data.DistributedSampler(samples, { shuffle = false })
    local shard = wick.data.DataLoader(samples, { batch_size = 4, sampler = sampler })
    local trained = train(Parallel(network(rank), { bucket_cap_mb = case[2] }), shard, case[3])
    support.close(train(network(0), whole, in_scope), trained)
    local own = wick.no_grad(nn.utils.parameters_to_vector, trained)
    local other = own:clone()
    dist.broadcast(other, 0)
    assert.is_true(own:equal(other))
  end)
end

it("sends a bucket before backward has ended", function(rank)
  local model = Parallel(network(0), { bucket_cap_mb = 0 })
  local hidden = model.module[1](wick.ones(3))
  hidden:register_hook(function()
    error("stopped half way", 0)
  end)
  if rank == 1 then
    local loss = model.module[3](hidden):sum()
    assert.is_false((pcall(loss.backward, loss)))
  else
    -- A barrier that meets a bucket says what it met.
    support.raises("RuntimeError", { "averaging", "2.bias" }, dist.barrier)
  end
  model:zero_grad()
  model(wick.ones(3)):sum():mul(rank + 1):backward()
  support.close({ 1.5, 1.5 }, model.module[3].bias.grad, 0)
end)

it("a rank that runs out of batches first is one error on each, and leaves them in step", function(rank)
  local model = Parallel(Gains(), { bucket_cap_mb = 0 })
  support.raises("RuntimeError", { "barrier", "averaging" }, function()
    if rank == 0 then model({ a = 1, b = 1, c = 1 }):backward() end
    dist.barrier()
  end)
  model:zero_grad()
  model({ a = 2 * rank }):backward()
  assert.same({ a = 1 }, gradients(model))
end)

it("averages a tied weight once, over both its uses", function(rank)
  local gains = Gains()
  gains.c = gains.a
  local model = Parallel(gains, { bucket_cap_mb = 0 })
  model({ a = 2 * rank, b = 4, c = 20 * rank }):backward()
  assert.same({ a = 11, b = 4 }, gradients(model))
end)

it("keeps wrappers of one shape apart, in whatever order a rank uses them", function(rank)
  local first, second = Parallel(Gains(), { bucket_cap_mb = 0 }), Parallel(Gains(), { bucket_cap_mb = 0 })
  local inputs = { [first] = { c = 2 * rank }, [second] = { a = 6, b = rank == 0 and 8 or nil, c = 20 * rank } }
  local one, other = first, second
  if rank == 1 then
    one, other = second, first
  end
  one(inputs[one]):add(other(inputs[other])):backward()
  assert.same({ { c = 1 }, { a = 6, b = 4, c = 10 } }, { gradients(first), gradients(second) })
  local alone, with_clone = one({ c = 1 }), first({ c = 1 }) + first:clone()({ c = 1 })
  support.raises("RuntimeError", "wrapper " .. first.serial, alone.backward, alone)
  support.raises("RuntimeError", "from its clone", with_clone.backward, with_clone)
end)

it("no_sync holds back only its own wrapper", function(rank)
  local held, free = Parallel(Gains()), Parallel(Gains())
  held:no_sync(function()
    held({ a = 2 * rank }):add(free({ a = 2 * rank })):backward()
  end)
  assert.same({ { a = 2 * rank }, { a = 1 } }, { gradients(held), gradients(free) })
end)

it("counts an unused parameter as zero, and leaves one that no rank used without a gradient", function(rank)
  local model = Parallel(Gains(), { bucket_cap_mb = 0 })
  model(rank == 0 and { a = 2, b = 8 } or { a = 4 }):backward()
  assert.same({ a = 3, b = 4 }, gradients(model))
end)

it("no_sync adds up gradients for the next backward to average", function(rank)
  local model = Parallel(Gains())
  model:no_sync(function()
    model({ a = 2 * rank + 2, b = 6 * rank }):backward()
  end)
  assert.same({ a = 2 * rank + 2, b = 6 * rank }, gradients(model))
  assert.has_error(function()
    model:no_sync(error, "inside", 0)
  end, "inside")
  model({ a = 10 * rank }):backward()
  assert.same({ a = 8, b = 3 }, gradients(model))
end)

it("follows parameters that are thawed, cast, cloned or wrapped again", function(rank)
  local model = Parallel(Gains():requires_grad_(false))
  model.module.b:requires_grad_(true)
  for _, each in ipairs({ model:clone(), model:bfloat16(), Parallel(model.module) }) do
    each:zero_grad()
    each:no_sync(function()
      each({ a = 1, b = rank }):backward()
    end)
    assert.same({ b = rank }, gradients(each))
    each({ a = 1, b = rank }):backward()
    assert.same({ b = 1 }, gradients(each))
  end
end)

it("averages through a checkpoint, and through a compiled forward pass", function(rank)
  local model = Parallel(Gains())
  local function forward(x)
    return model({ a = x })
  end
  local planned = compiled(forward)
  for step = 1, 3 do
    model:zero_grad()
    planned(wick.full({ 1 }, 2 * step * rank)):backward()
    assert.same({ a = step }, gradients(model))
    wick.utils.checkpoint(forward, wick.full({ 1 }, 20 * rank)):backward()
    assert.same({ a = step + 10 }, gradients(model))
  end
end)

it("holds no more memory after many steps than after one", function(_, _, device)
  local model = Parallel(network(0))
  local function allocated_after(steps)
    for _ = 1, steps do
      model(wick.ones(3)):sum():backward()
    end
    collectgarbage()
    collectgarbage()
    return wick.memory_stats(device).allocated_bytes
  end
  local first = allocated_after(1)
  assert.is_true(allocated_after(20) <= first)
end)

it("includes what a backward pass inside another adds", function(rank)
  local model = Parallel(Gains(), { bucket_cap_mb = 0 })
  local x = wick.ones(1, { requires_grad = true })
  x:register_hook(function()
    wick.enable_grad(model, { c = 10 * rank }):backward()
  end)
  local loss = x + model({ c = 2 * rank })
  loss:backward()
  assert.same({ c = 6 }, gradients(model))
end)

it("gives every rank the buffers of rank 0 after backward, and needs no other rank to evaluate", function(rank)
  for _, shares in ipairs({ true, false }) do
    local model = Parallel(nn.BatchNorm1d(1, { momentum = 1 }), { broadcast_buffers = shares })
    model(wick.tensor({ { 1 }, { 3 } }) + 10 * rank):sum():backward()
    support.close({ shares and 2 or 2 + 10 * rank }, model.module.running_mean)
    if rank == 0 then model:eval()(wick.ones(1, 1)) end
  end
end)

it("leaves a constant buffer usable by a second graph", function(rank)
  local gains = Gains()
  gains:register_buffer("scale", wick.full({ 1 }, 3 + rank))
  local model = Parallel(gains)
  local first, second = model({ a = gains.scale }), model({ b = gains.scale })
  first:backward()
  second:backward()
  assert.same({ a = 3, b = 3 }, gradients(model))
end)

it("refuses modules that differ, and changes neither", function(rank)
  local layer = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2 + rank))
  nn.init.constant_(layer[1].bias, rank)
  support.raises("RuntimeError", { '"1.weight"', "{2, 2}", "{3, 2}" }, Parallel, layer)
  support.close({ rank, rank }, layer[1].bias, 0)
  support.raises("RuntimeError", { '"bias"', "of 1 tensors" }, Parallel, nn.Linear(2, 2, rank == 0))
end)

return checks
