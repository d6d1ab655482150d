-- What every rank checks of the collectives, in a world of two or more.
local assert = require "luassert"
local job = require "spec.distributed.job"
local support = require "spec.support"
local wick = require "wick"

local dist = wick.distributed

local checks, it = job.checks()

local function reduced(values, dtype, op)
  local tensor = wick.tensor(values, { dtype = dtype, device = "cpu" }):to(wick.get_default_device())
  dist.all_reduce(tensor, op)
  return tensor:cpu()
end

local function triangle(n)
  return n * (n + 1) / 2
end

it("all_reduce takes each sort of combination", function(rank, size)
  local factorial = size == 2 and 2 or 6
  for _, dtype in ipairs({ "int32", "int64", "float32", "float64", "bfloat16" }) do
    local own = { rank + 1, -1 - rank }
    support.close({ triangle(size), -triangle(size) }, reduced(own, dtype), 0)
    support.close({ factorial, (-1) ^ size * factorial }, reduced(own, dtype, dist.ReduceOp.PRODUCT), 0)
    support.close({ 1, -size }, reduced(own, dtype, dist.ReduceOp.MIN), 0)
    support.close({ size, -1 }, reduced(own, dtype, dist.ReduceOp.MAX), 0)
  end
  support.close((size + 1) / 2, reduced(rank + 1, "float32", dist.ReduceOp.AVG), 0)
end)

it("the least and the greatest are NaN wherever any rank has one", function(rank, size)
  local own = { 1, 1, 1, math.huge, -math.huge, rank }
  own[rank + 1] = 0 / 0
  for _, dtype in ipairs({ "float16", "float32", "float64" }) do
    for _, op in ipairs({ "min", "max" }) do
      local result = reduced(own, dtype, op)
      assert.same({ true, true, size > 2, false, false, false }, result:isnan():tolist())
      assert.same({ math.huge, -math.huge, op == "min" and 0 or size - 1 }, result:narrow(1, 4, 3):tolist())
    end
  end
end)

it("all_reduce keeps the arithmetic of the other dtypes", function(rank, size)
  support.close({ true, true, false }, reduced({ true, rank == 1, false }, "bool"))
  support.close({ true, false, false }, reduced({ true, rank == 1, false }, "bool", "product"))
  support.close(200 * size % 256, reduced(200, "uint8"), 0)
  support.close(60000, reduced(60000, "float16", "avg"), 0)
  local z = wick.view_as_complex(wick.tensor({ { rank + 1, 1 } }))
  dist.all_reduce(z)
  support.close({ { triangle(size), size } }, z:cpu(), 0)
end)

it("writes only to the view that it is given, which may be empty or a parameter", function(rank, size)
  local matrix = wick.full({ 2, 2 }, rank + 1)
  dist.all_reduce(matrix:select(2, 2))
  support.close({ { rank + 1, triangle(size) }, { rank + 1, triangle(size) } }, matrix, 0)
  dist.all_reduce(wick.ones(0, 3))
  local parameter = wick.nn.Parameter(wick.ones(1))
  dist.all_reduce(parameter)
  support.close({ size }, parameter, 0)
  assert.is_nil(parameter.grad_fn)
end)

it("broadcast copies from the rank that is named", function(rank, size)
  local tensor = (wick.arange(6):view(2, 3) + 10 * rank).T
  dist.broadcast(tensor, size - 1)
  local base = 10 * (size - 1)
  support.close({ { base, base + 3 }, { base + 1, base + 4 }, { base + 2, base + 5 } }, tensor, 0)
end)

it("all_gather lists the ranks' tensors in order", function(rank, size)
  local list, expected = {}, {}
  for i = 1, size do
    list[i], expected[i] = wick.empty(2), { i - 1, 7 }
  end
  dist.all_gather(list, wick.tensor({ rank, 7 }))
  support.close(expected, list, 0)
end)

it("carries more than one message holds #cpu", function(rank, size)
  local count = 2 ^ 22 + 3
  local tensor = wick.arange(count) + rank
  dist.all_reduce(tensor)
  assert.is_true(tensor:equal(wick.arange(count) * size + triangle(size - 1)))
  dist.broadcast(tensor:add_(rank), 1)
  assert.is_true(tensor:equal(wick.arange(count) * size + triangle(size - 1) + 1))
end)

it("barrier holds every rank until the last has come", function(rank)
  local path = os.getenv("TMPDIR") .. "/late"
  if rank == 1 then os.execute(("sleep 0.2 && touch '%s'"):format(path)) end
  dist.barrier()
  assert(io.open(path)):close()
end)

it("async_op delivers at wait, in any order and after a scope has ended", function(rank, size)
  local first, second = wick.ones(3), wick.full({ 2 }, rank)
  local sum = wick.scope(dist.all_reduce, first, { async_op = true })
  local copy = dist.broadcast(second, 1, { async_op = true })
  dist.barrier({ async_op = true })
  collectgarbage()
  copy:wait()
  sum:wait()
  sum:wait()
  support.close({ { size, size, size }, { 1, 1 } }, { first, second }, 0)
end)

it("ranks that disagree all get an error, keep their values, and can go on", function(rank, size)
  local odd = rank == size - 1
  local tensor = wick.ones(odd and { 3, 2 } or { 2, 3 })
  support.raises("RuntimeError", { "{2, 3}", "{3, 2}" }, dist.all_reduce, tensor)
  support.close(wick.ones_like(tensor), tensor, 0)
  tensor = wick.ones(2, { dtype = odd and "int32" or "float32" })
  support.raises("RuntimeError", { "int32", "float32" }, dist.broadcast, tensor, 0)
  support.raises("RuntimeError", { "min", "max" }, dist.all_reduce, wick.ones(2), odd and "min" or "max")
  support.raises("RuntimeError", { "from rank 0", "from rank 1" }, dist.broadcast, wick.ones(2), odd and 1 or 0)
  support.raises("RuntimeError", { "barrier", "all_reduce" }, function()
    return odd and { dist.barrier() } or dist.all_reduce(wick.ones(2))
  end)
  support.close(size, reduced(1, "float32"), 0)
end)

it("a compiled function communicates at every call", function(rank, size)
  local total = wick.compile(function(x)
    local doubled = x * 2
    dist.all_reduce(doubled)
    return doubled
  end, { on_retrace = function() end })
  for step = 1, 3 do
    support.close({ 2 * step * triangle(size) }, total(wick.tensor({ step * (rank + 1) })), 0)
  end
end)

it("a rank keeps to one GPU #cuda", function()
  local other = "cuda:" .. 1 - wick.cuda.current_device()
  support.raises("DeviceError", "a rank for each GPU", dist.all_reduce, wick.ones(2, { device = other }))
end)

it("ranks on one machine share its processors", function(rank, size)
  local _, alone = support.run_lua('io.write(require("wick").get_num_threads())')
  assert.equal(math.max(1, math.floor(tonumber(alone) / size)), wick.get_num_threads())
  assert.equal(rank, dist.get_node_local_rank())
end)

it("a rank's child gets an error if it tries to be that rank #cpu", function()
  local ok, output = support.run_lua('print(pcall(require("wick").distributed.init_process_group))')
  assert(ok and output:find("started by a rank", 1, true), output)
end)

it("a group can be made again", function(rank, size)
  dist.destroy_process_group()
  dist.init_process_group({ timeout = 300 })
  assert.equal(rank, dist.get_rank())
  support.close(size, reduced(1, "float32"), 0)
end)

return checks
