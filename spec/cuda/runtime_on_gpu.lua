local dir = require "pl.dir"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local cuda = wick.cuda
local GPU = { device = "cuda" }
local with_two_devices = cuda.device_count() > 1 and describe or pending

describe("a CUDA device", function()
  it("starts at its first use, and not before", function()
    local ok, output = support.run_lua([[
      local wick = require "wick"
      print(wick.cuda.is_available(), wick.cuda.is_initialized())
      wick.empty({ 1 }, { device = "cuda" })
      print(wick.cuda.is_initialized())
    ]])
    assert(ok, output)
    assert.equal("true\tfalse\ntrue\n", output)
  end)

  it("describes itself", function()
    local properties, free, total = cuda.get_device_properties(0), cuda.mem_get_info()
    assert.equal(properties.name, cuda.get_device_name("cuda:0"))
    assert.same({ properties.major, properties.minor }, { cuda.get_device_capability() })
    assert.is_true(properties.multi_processor_count > 0 and free > 0 and free <= total)
  end)

  it("must exist, and be CUDA's", function()
    support.raises("DeviceError", { "no cuda:31", "hint: " }, wick.ones, { 1 }, { device = "cuda:31" })
    support.raises("DeviceError", "cpu", cuda.synchronize, "cpu")
    support.raises("DeviceError", "cuda:-1", cuda.set_device, -1)
  end)

  it("is the current one wherever it is named without an index", function()
    local x, current = wick.ones(2), "cuda:" .. cuda.current_device()
    for _, made in ipairs({
      wick.zeros_like(x, GPU),
      wick.empty_like(x:to("meta"), GPU),
      wick.rand_like(x, GPU),
      x:new_ones({ 2 }, GPU),
      wick.deserialize(wick.serialize({ x = x }), GPU).x,
      wick.nn.Linear(2, 2, { device = "meta" }):to_empty("cuda").weight,
    }) do
      assert.equal(current, tostring(made.device))
    end
  end)

  it("takes a cpu scalar as an operand, but no larger cpu tensor", function()
    local x = wick.ones({ 2 }, GPU)
    support.close({ 4, 4 }, x + wick.tensor(3))
    support.raises("DeviceError", { "cuda:0", "cpu", "argument #2" }, wick.add, x, wick.ones(2))
  end)

  it("repeats its random numbers after a seed", function()
    cuda.manual_seed(7)
    local first = wick.rand({ 5 }, GPU):tolist()
    assert.are_not.same(first, wick.rand({ 5 }, GPU):tolist())
    cuda.manual_seed_all(7)
    assert.same(first, wick.rand({ 5 }, GPU):tolist())
    assert.equal(7, cuda.initial_seed())
  end)

  it("keeps TF32 off until asked", function()
    assert.is_false(cuda.allow_tf32())
    local x = wick.full({ 64, 64 }, 1 + 2 ^ -20, GPU)
    assert.equal(1 + 2 ^ -20, x:mm(wick.eye(64, GPU)):min():item())
    assert.same({ true, false }, { cuda.allow_tf32(true), cuda.allow_tf32(false) })
  end)
end)

describe("a position out of range", function()
  local function gather_at(position)
    return wick.arange(3, GPU):gather(1, wick.tensor({ position }, { dtype = "int64", device = "cuda" }))
  end

  it("is raised once by the next synchronisation, and work goes on", function()
    support.raises("IndexError", { "Position 9", "size of 3" }, function()
      gather_at(9)
      cuda.synchronize()
    end)
    assert.same({ 2 }, gather_at(3):tolist())
  end)

  it("is raised by reading a result", function()
    support.raises("IndexError", "positions start at 1", function()
      return gather_at(0):tolist()
    end)
  end)

  it("is raised by its own call under WICK_CUDA_BLOCKING", function()
    local _, output = support.run_lua(
      'local wick = require "wick" wick.ones(3):cuda():gather(1, wick.tensor({ 9 }):long():cuda())',
      "export WICK_CUDA_BLOCKING=1"
    )
    assert.matches("IndexError: [^\n]* in call to gather", output)
  end)
end)

describe("CUDA's memory", function()
  before_each(function()
    collectgarbage()
    collectgarbage()
    cuda.empty_cache()
  end)

  it("is counted, kept for reuse, and handed back", function()
    local before = cuda.memory_allocated()
    local x = wick.empty({ 2 ^ 20 }, GPU)
    assert.equal(before + 2 ^ 22, cuda.memory_allocated())
    x:free()
    assert.same({ before, before + 2 ^ 22 }, { cuda.memory_allocated(), cuda.memory_reserved() })
    wick.empty({ 2 ^ 20 - 1 }, GPU):free()
    assert.equal(before + 2 ^ 22, cuda.memory_reserved())
    cuda.empty_cache()
    assert.equal(before, cuda.memory_reserved())
  end)

  it("does not pile up as sizes change", function()
    local largest = 2 ^ 27
    for bytes = 2 ^ 22, largest, 2 ^ 22 do
      wick.empty({ bytes }, { dtype = "uint8", device = "cuda" }):free()
    end
    local bound = math.max(2 ^ 28, cuda.max_memory_allocated()) + largest
    assert.is_true(cuda.memory_reserved() - cuda.memory_allocated() <= bound)
  end)

  it("runs out with an error, after which work goes on", function()
    support.raises("OutOfMemoryError", { "cuda:0", "hint: " }, wick.empty, { 2 ^ 42 }, GPU)
    assert.equal(3, wick.ones({ 3 }, GPU):sum():item())
  end)

  it("is taken back from garbage before it runs out", function()
    local options = { dtype = "uint8", device = "cuda" }
    local bytes = math.floor(cuda.mem_get_info() * 0.6)
    wick.set_collector_pacing(false)
    finally(function()
      wick.set_collector_pacing(true)
    end)
    wick.empty({ bytes }, options)
    local second = wick.empty({ bytes }, options)
    assert.is_true(cuda.memory_allocated() < 2 * bytes)
    second:free()
  end)
end)

describe("a non-blocking copy", function()
  local LATER = { non_blocking = true }

  it("keeps its pinned source from reuse", function()
    local source = wick.full({ 1000 }, 3):pin_memory()
    local copy = source:to("cuda", LATER)
    source:free()
    wick.zeros(1000):pin_memory()
    assert.equal(3000, copy:sum():item())
  end)

  it("ends before the host writes to its source", function()
    local source = wick.ones(4):pin_memory()
    local copy = source:to("cuda", LATER)
    source:fill_(2)
    assert.same({ 1, 1, 1, 1 }, copy:tolist())
  end)

  it("ends before the host reads its destination", function()
    local destination = wick.zeros(2):pin_memory()
    destination:copy_(wick.full({ 2 }, 5, GPU), LATER)
    assert.same({ 5, 5 }, destination:tolist())
    destination:copy_(wick.full({ 1 }, 6, GPU):expand(2), LATER)
    assert.same({ 7, 7 }, (destination + 1):tolist())
  end)
end)

describe("streams", function()
  it("are restored after cuda.stream, even on an error", function()
    local side = cuda.Stream()
    assert.equal(side, cuda.stream(side, cuda.current_stream))
    assert.is_false(pcall(cuda.stream, side, error))
    assert.equal(cuda.default_stream(), cuda.current_stream())
    assert.are_not.equal(0, side.cuda_stream)
  end)

  it("wait for each other when told", function()
    local main, side = cuda.current_stream(), cuda.Stream()
    local x = wick.ones({ 3 }, GPU) * 2
    side:wait_stream(main)
    local y = cuda.stream(side, wick.mul, x, 5)
    main:wait_event(side:record_event())
    assert.same({ 11, 11, 11 }, (y + 1):tolist())
  end)

  it("do not have memory reused under them", function()
    cuda.empty_cache()
    local side, x = cuda.Stream(), wick.ones({ 777 }, GPU)
    cuda.synchronize()
    local y = cuda.stream(side, wick.mul, x, 2)
    x:free()
    wick.zeros({ 777 }, GPU):tolist()
    side:synchronize()
    assert.is_true(side:query())
    assert.equal(2 * 777, y:sum():item())
  end)

  it("are timed by events", function()
    local start, stop = cuda.Event({ enable_timing = true }), cuda.Event({ enable_timing = true })
    support.raises("ValueError", "recorded", start.elapsed_time, start, stop)
    start:record()
    wick.ones({ 10000 }, GPU)
    stop:record()
    assert.is_true(start:elapsed_time(stop) > 0 and stop:query())
    support.raises("ValueError", "enable_timing", start.elapsed_time, start, cuda.Event())
    support.raises("TypeError", "a stream", start.record, start, "cuda")
  end)
end)

with_two_devices("a second device", function()
  it("is current only inside cuda.device", function()
    assert.equal(1, cuda.device(1, wick.ones, { 1 }, GPU):get_device())
    assert.equal(0, cuda.current_device())
  end)

  it("runs its own tensors, whichever device is current", function()
    local x = wick.tensor({ { 1, 2 }, { 3, 4 } }, { device = "cuda:1" })
    for _, y in ipairs({ x, x:bfloat16() }) do
      assert.equal(1, y:mm(y):get_device())
      assert.same({ { 7, 10 }, { 15, 22 } }, y:mm(y):tolist())
      assert.same({ { { 30 } } }, wick.nn.functional.conv2d(y:view(1, 2, 2), y:view(1, 1, 2, 2)):tolist())
    end
    support.raises("DeviceError", { "cuda:0", "cuda:1", "argument #2" }, wick.add, x, x:cuda(0))
  end)

  it("copies from the first after its writes, and before later ones", function()
    local x = wick.ones({ 3 }, GPU) * 2
    local y = x:cuda(1)
    assert.same({ 0, 0, 0 }, x:zero_():tolist())
    assert.same({ 2, 2, 2 }, y:tolist())
  end)
end)

describe("the cache of kernels", function()
  local function cached_files(folder)
    local ok, output = support.run_lua(
      'print(require("wick").tensor({ 2 }):cuda():neg():item() == -2)',
      "export WICK_CACHE_DIR=" .. utils.quote_arg(folder)
    )
    assert.same({ true, "true\n" }, { ok, output })
    return dir.getallfiles(folder)
  end

  it("is read by the next process, and made again when damaged", function()
    support.with_folder(function(parent)
      local folder = parent .. "/it's new"
      local file = cached_files(folder)[1]
      local whole, inode = utils.readfile(file, true), require("lfs").attributes(file, "ino")
      assert.same({ file }, cached_files(folder))
      assert.equal(inode, require("lfs").attributes(file, "ino"))
      for _, damaged in ipairs({ "", whole:sub(1, 100) .. "damage" .. whole:sub(107) }) do
        utils.writefile(file, damaged, true)
        assert.same({ file }, cached_files(folder))
        assert.are_not.equal(damaged, utils.readfile(file, true))
      end
    end)
  end)

  -- This loss goes on to launch work on its target after comparing its inputs has failed.
  it("leaves an operator's error alone when it misses", function()
    local code = [[
      local wick = require "wick"
      local x, wider, target = wick.ones(2, 3):cuda(), wick.ones(2, 4):cuda(), wick.ones(2):cuda()
      print(pcall(wick.nn.functional.cosine_embedding_loss, x, wider, target))
    ]]
    assert.matches("^false\t.*ShapeError", select(2, support.run_lua(code, "export WICK_CACHE_DIR=$PWD")))
  end)

  it("is done without where it cannot be written", function()
    support.with_folder(function(folder)
      utils.writefile(folder .. "/cuda", "in the way")
      assert.same({ folder .. "/cuda" }, cached_files(folder))
    end)
  end)
end)
