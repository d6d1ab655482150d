local support = require "spec.support"
local wick = require "wick"

local raises = support.raises
local has_ffi, ffi = pcall(require, "ffi")

local function collect()
  for _ = 1, 4 do
    collectgarbage()
  end
end

describe("from_pointer", function()
  it("shares memory both ways, with strides and a dtype", function()
    local x = wick.arange(6, { dtype = "int16" })
    local view = wick.from_pointer(x:data_ptr(), { 2, 2 }, { dtype = "int16", strides = { 1, 3 }, owner = x })
    x[4] = 30
    view[{ 2, 2 }] = 40
    assert.same({ { 0, 30 }, { 1, 40 } }, view:tolist())
    assert.same({ 0, 1, 2, 30, 40, 5 }, x:tolist())
  end)

  it("keeps the owner for as long as anything views the memory", function()
    local alive, views = setmetatable({}, { __mode = "v" }), {}
    coroutine.wrap(function()
      local owner = { memory = wick.ones(4) }
      alive.owner, views.part =
        owner, wick.from_pointer(owner.memory:data_ptr(), { 4 }, { owner = owner })[{ { 1, 2 } }]
    end)()
    collect()
    assert.truthy(alive.owner)
    views.part:free()
    collect()
    assert.is_nil(alive.owner)
  end)

  it("gives the out-of-place result where two views of one block overlap", function()
    local x = wick.tensor({ 1, 2, 3, 4 })
    x[{ { 2, 4 } }]:copy_(wick.from_pointer(x:data_ptr(), { 3 }))
    assert.same({ 1, 1, 2, 3 }, x:tolist())
  end)

  it("explains bad arguments", function()
    local pointer = wick.ones(4):data_ptr()
    raises("TypeError", { "#1", "frombuffer" }, wick.from_pointer, "bytes", { 1 })
    raises("TypeError", "light userdata", wick.from_pointer, 4096, { 1 })
    raises("TypeError", "#2 'shape'", wick.from_pointer, pointer)
    raises("TypeError", "did you mean 'owner'?", wick.from_pointer, pointer, { 1 }, { ownr = 1 })
    raises("ValueError", "negative", wick.from_pointer, pointer, { 2 }, { strides = { -1 } })
    raises("ShapeError", "a stride for each size", wick.from_pointer, pointer, { 2 }, { strides = { 1, 1 } })
    raises("ValueError", "too large", wick.from_pointer, pointer, { 2 ^ 62, 2 })
    raises("DeviceError", "meta", wick.from_pointer, pointer, { 1 }, { device = "meta" })
  end)

  it("is read afresh by a plan", function()
    local memory = wick.ones(2)
    local pointer = memory:data_ptr()
    local scaled = wick.compile(function(x)
      return x * wick.from_pointer(pointer, { 2 }):exp2()
    end)
    for i = 1, 3 do
      memory:fill_(i)
      support.close({ 2 ^ i, 2 ^ i }, scaled(wick.ones(2)))
    end
  end)

  if has_ffi then
    it("takes the FFI's arrays, which it keeps alive and within which it stays, and its pointers", function()
      local x = wick.from_pointer(ffi.new("double[?]", 3, { 1, 2, 3 }), { 3 }, { dtype = "float64" })
      collect()
      local pointer = ffi.cast("double *", x:data_ptr())
      pointer[2] = 9
      assert.same({ 2, 9 }, wick.from_pointer(pointer + 1, { 2 }, { dtype = "float64" }):tolist())
      assert.same({ 1, 2, 9 }, x:tolist())
      raises("ValueError", "needs 16 bytes, but the array has 12", wick.from_pointer, ffi.new("float[3]"), { 4 })
      raises("ValueError", "null pointer", wick.from_pointer, ffi.new("float *"), { 1 })
      raises("TypeError", "Expected a pointer", wick.from_pointer, ffi.new("int64_t", 8), { 1 })
    end)
  end
end)

describe("data_ptr", function()
  it("parts a loaded weight from the checkpoint that it shared memory with", function()
    local source = wick.ones(32, 32)
    local layer = wick.nn.Linear(32, 32, { bias = false, device = "meta" }):to_empty("cpu")
    layer:load_state_dict({ weight = source })
    wick.from_pointer(layer.weight:data_ptr(), { 1 }):fill_(5)
    assert.same({ 5, 1 }, { layer.weight:item(1, 1), source:item(1, 1) })
  end)

  it("fails on meta, and while tracing", function()
    local meta = wick.ones(1, { device = "meta" })
    raises("NotImplementedError", "no data", meta.data_ptr, meta)
    for _, read in ipairs({ meta.data_ptr, meta.tobytes, wick.to_dlpack }) do
      raises("RuntimeError", "while tracing", wick.compile(read), wick.ones(1))
    end
  end)
end)

describe("DLPack", function()
  it("keeps every dtype, the strides and the memory", function()
    for name in
      ("bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"):gmatch("%w+")
    do
      local x = wick.zeros(2, 3, { dtype = name }):t()
      local y = wick.from_dlpack(wick.to_dlpack(x))
      assert.is_true(y.dtype == x.dtype and y:data_ptr() == x:data_ptr())
      assert.same({ { 3, 2 }, { 1, 3 } }, { y.shape, y:stride() })
    end
  end)

  it("uses a capsule once", function()
    local capsule = wick.to_dlpack(wick.tensor({ 7 }))
    assert.same({ 7 }, wick.from_dlpack(capsule:take()):tolist())
    raises("RuntimeError", "unused capsule", wick.from_dlpack, capsule)
    raises("TypeError", "a capsule or a pointer", wick.from_dlpack, {})
  end)

  it("frees an export that no one took", function()
    collect()
    local before = wick.memory_stats().allocated_bytes
    coroutine.wrap(wick.to_dlpack)(wick.ones(1000))
    collect()
    assert.is_true(wick.memory_stats().allocated_bytes <= before)
  end)
end)

describe("strings of bytes", function()
  it("hold values in row-major order, low byte first", function()
    assert.equal("\1\0\3\0\2\0\0\1", wick.tensor({ { 1, 2 }, { 3, 256 } }):short():t():tobytes())
    assert.equal("", wick.ones(0):tobytes())
    assert.same({ 1.5 }, wick.frombuffer("?\0\0\192\63", { dtype = "float32", offset = 1 }):tolist())
    assert.same({ 258 }, wick.frombuffer("\2\1\3", { dtype = wick.int16, count = 1 }):tolist())
    assert.equal("\0\1", wick.frombuffer("\0\7", { dtype = "bool" }):tobytes())
  end)

  it("must hold what is asked for", function()
    raises("ValueError", "3 bytes do not hold a whole number of int16", wick.frombuffer, "abc", { dtype = "int16" })
    raises("ValueError", "do not hold 4 uint8", wick.frombuffer, "abc", { dtype = "uint8", count = 4 })
    raises("ValueError", "'offset'", wick.frombuffer, "abc", { dtype = "uint8", offset = 4 })
    raises("TypeError", "'dtype'", wick.frombuffer, "abc")
  end)
end)
