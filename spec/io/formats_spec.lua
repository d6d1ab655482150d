-- The files in spec/io/formats are written by the script beside them.
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local FOLDER = "spec/io/formats/"
local GRID = { { 0, 1, 2 }, { 3, 4, 5 } }

local function contents(name)
  return assert(utils.readfile(FOLDER .. name, true))
end

local function replaced(bytes, old, new)
  local first, last = assert(bytes:find(old, 1, true))
  return bytes:sub(1, first - 1) .. new .. bytes:sub(last + 1)
end

local function integer(value, size)
  local bytes = {}
  for i = 1, size do
    bytes[i], value = string.char(value % 256), math.floor(value / 256)
  end
  return table.concat(bytes)
end

local function text(value)
  return integer(#value, 8) .. value
end

-- Each tensor is {name, type, sizes from the last, data}.
local function gguf(tensors)
  local header = {
    "GGUF" .. integer(3, 4) .. integer(#tensors, 8) .. integer(4, 8),
    text("name") .. integer(8, 4) .. text("tiny"),
    text("shift") .. integer(5, 4) .. integer(-2, 4),
    text("eps") .. integer(6, 4) .. "\0\0\0\63",
    text("tokens") .. integer(9, 4) .. integer(8, 4) .. integer(2, 8) .. text("a") .. text("b"),
  }
  local data = ""
  for _, tensor in ipairs(tensors) do
    header[#header + 1] = text(tensor[1]) .. integer(#tensor[3], 4)
    for _, size in ipairs(tensor[3]) do
      header[#header + 1] = integer(size, 8)
    end
    data = data .. ("\0"):rep(-#data % 32)
    header[#header + 1] = integer(tensor[2], 4) .. integer(#data, 8)
    data = data .. tensor[4]
  end
  local start = table.concat(header)
  return start .. ("\0"):rep(-#start % 32) .. data
end

local HALF, MINUS_TWO = "\0\56", "\0\192"
local GGUF = gguf({
  { "f32", 0, { 1, 2 }, "\0\0\128\63\0\0\0\192" },
  { "f16", 1, { 2 }, HALF .. MINUS_TWO },
  { "bf16", 30, { 1 }, "\192\63" },
  { "q8", 8, { 32, 2 }, HALF .. "\4\253" .. ("\0"):rep(30) .. MINUS_TWO .. ("\1"):rep(32) },
  { "q4", 2, { 32 }, HALF .. "\240" .. ("\136"):rep(15) },
})

describe("a PyTorch file", function()
  for _, name in ipairs({ "checkpoint.pt", "legacy.pt", "protocol4.pt" }) do
    it("gives its tensors under dotted names, and the rest as metadata: " .. name, function()
      local tensors, metadata = wick.load(FOLDER .. name, { metadata = true })
      assert.same({ { 1.5, -2 } }, tensors["model.weight"]:tolist())
      assert.same(GRID, tensors["views.0"]:tolist())
      assert.same({ { 0, 3 }, { 1, 4 }, { 2, 5 } }, tensors["views.1"]:tolist())
      assert.same({ 4, 5 }, tensors["views.2"]:tolist())
      assert.same({ wick.bfloat16, 3 }, { tensors.parameter.dtype, tensors.parameter:item() })
      assert.same({ -1, 2 ^ 40 }, tensors.steps:tolist())
      assert.same({ true, false }, tensors.mask:tolist())
      assert.same({ 0, 2 }, tensors.empty.shape)
      local notes = { epoch = "3", lr = "0.1", best = "true", name = "größe", ["7"] = "-8589934592" }
      for key, value in pairs(notes) do
        assert.equal(value, metadata["notes." .. key])
      end
    end)
  end

  it("gives a lone tensor as it is", function()
    assert.same(GRID, wick.load(FOLDER .. "lone.pt"):tolist())
  end)

  it("is refused if it names anything but data", function()
    support.raises("IOError", { "object.pt", "argparse.Namespace", "state_dict" }, wick.load, FOLDER .. "object.pt")
  end)

  it("is refused if a view leaves its storage, or a list holds itself", function()
    support.raises("IOError", "past the end", wick.deserialize, replaced(contents("lone.pt"), "K\2K\3", "K\3K\3"))
    local start = contents("legacy.pt"):sub(1, 15)
    support.raises("IOError", "contains itself", wick.deserialize, start .. "N.N.]q\0h\0a.].")
  end)
end)

describe("a NumPy file", function()
  it("gives its array", function()
    assert.same(GRID, wick.load(FOLDER .. "grid.npy"):tolist())
  end)

  for _, name in ipairs({ "stored.npz", "deflated.npz" }) do
    it("is read in either order of bytes and of dimensions: " .. name, function()
      local arrays = wick.load(FOLDER .. name)
      assert.same({ { { 0, 1 }, { 2, 3 }, { 4, 5 } }, { { 6, 7 }, { 8, 9 }, { 10, 11 } } }, arrays.fortran:tolist())
      assert.same({ wick.float64, GRID }, { arrays.big.dtype, arrays.big:tolist() })
      support.close({ { 1, 2 } }, arrays.complex, 0)
      assert.same({ 1, 2 ^ 32 - 1 }, arrays.unsigned:tolist())
      assert.same(
        { 0.5, { true, false }, { 0, 2 } },
        { arrays.scalar:tolist(), arrays.mask:tolist(), arrays.empty.shape }
      )
    end)
  end

  it("inflates a long array, and checks its checksum", function()
    assert.is_true(wick.load(FOLDER .. "deflated.npz").long:equal((wick.arange(100000) % 7):int()))
    local bytes = contents("deflated.npz")
    local at = bytes:find("PK\1\2", 1, true) + 16
    support.raises("IOError", "checksum", wick.deserialize, bytes:sub(1, at - 1) .. "1234" .. bytes:sub(at + 4))
  end)

  it("names an array of objects, which `names` can leave out", function()
    support.raises("IOError", "'objects' holds Python objects", wick.load, FOLDER .. "objects.npz")
    assert.same(GRID, wick.load(FOLDER .. "objects.npz", { names = { "grid" } }).grid:tolist())
  end)
end)

describe("a GGUF file", function()
  it("gives floats, unpacked blocks and typed metadata", function()
    local tensors, metadata = wick.deserialize(GGUF, { metadata = true })
    assert.same({ name = "tiny", shift = -2, eps = 0.5, tokens = { "a", "b" } }, metadata)
    support.close({ { { 1 }, { -2 } }, { 0.5, -2 }, { 1.5 } }, { tensors.f32, tensors.f16, tensors.bf16 }, 0)
    support.close({ { 2, -1.5, 0 }, { -2, -2, -2 } }, tensors.q8:narrow(2, 1, 3), 0)
    support.close({ -4, 3.5, 7.5 }, { tensors.q4[1], tensors.q4[17], tensors.q4:abs():sum() }, 0)
  end)

  it("names a type that wick cannot read", function()
    support.raises("IOError", { "'w' is Q6_K", "hint:" }, wick.deserialize, gguf({ { "w", 14, { 256 }, "" } }))
  end)
end)

describe("every format", function()
  local samples = { GGUF = GGUF }
  for _, name in ipairs({ "checkpoint.pt", "legacy.pt", "stored.npz", "deflated.npz" }) do
    samples[name] = contents(name)
  end

  for name, bytes in pairs(samples) do
    it("takes the options of wick.load: " .. name, function()
      local whole = wick.deserialize(bytes)
      local shapes, cast = wick.deserialize(bytes, { device = "meta" }), wick.deserialize(bytes, { dtype = "float16" })
      for key, x in pairs(whole) do
        assert.same({ true, x.dtype, x.shape }, { shapes[key].is_meta, shapes[key].dtype, shapes[key].shape })
        assert.equal(x:is_floating_point() and wick.float16 or x.dtype, cast[key].dtype)
        local only = wick.deserialize(bytes, { names = { key, "absent" } })
        assert.same({ key }, { next(only), next(only, key) })
      end
    end)

    it("gives an IOError when cut off, and that or tensors when changed: " .. name, function()
      support.each_damaged(bytes, 60, function(damaged)
        local ok, result = pcall(wick.deserialize, damaged)
        assert(ok and #damaged == #bytes or wick.error_kind(result) == "IOError", result)
      end)
    end)
  end

  it("leaves alone a safetensors file whose length looks like a pickle", function()
    local header = "{}" .. (" "):rep(0x280 - 2)
    assert.same({}, wick.deserialize(integer(#header, 8) .. header))
  end)
end)
