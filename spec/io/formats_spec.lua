-- The files in spec/io/formats are written by the script beside them.
local pieces = require "spec.io.pieces"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local FOLDER = "spec/io/formats/"
local gguf_of, integer, legacy_of = pieces.gguf_of, pieces.integer, pieces.legacy_of
local GRID = { { 0, 1, 2 }, { 3, 4, 5 } }

local function contents(name)
  return assert(utils.readfile(FOLDER .. name, true))
end

local function replaced(bytes, old, new)
  local first, last = assert(bytes:find(old, 1, true))
  return bytes:sub(1, first - 1) .. new .. bytes:sub(last + 1)
end

describe("a PyTorch file", function()
  for _, name in ipairs({ "checkpoint.pt", "legacy.pt", "protocol4.pt", "protocol5.pt" }) do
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
      assert.same({ 7 }, tensors.buffer:tolist())
      assert.equal("raw", metadata.bytes)
      for i, score in ipairs({ "-0.75", "1.5", "-3", "200", "true" }) do
        assert.equal(score, metadata["scores." .. i - 1])
      end
      local notes = { epoch = "3", lr = "0.1", best = "true", name = "größe", ["7"] = "-8589934592" }
      for key, value in pairs(notes) do
        assert.equal(value, metadata["notes." .. key])
      end
    end)
  end

  it("gives every digit of a large integer, such as a seed", function()
    local cases = {
      ["9007199254740993"] = "\1\0\0\0\0\0\32",
      ["18446744073709551615"] = ("\255"):rep(8) .. "\0",
      ["-18446744073709551616"] = ("\0"):rep(8) .. "\255",
      ["1000000000000000000"] = "\0\0\100\167\179\182\224\13",
    }
    for digits, bytes in pairs(cases) do
      local file = legacy_of("}U\4seed\138" .. string.char(#bytes) .. bytes .. "s")
      assert.same({ seed = digits }, select(2, wick.deserialize(file, { metadata = true })))
    end
  end)

  it("may have a whole text for a key", function()
    local text = ("A long sentence. "):rep(1000)
    local file = legacy_of("}X" .. integer(#text, 4) .. text .. "K\7s")
    assert.same({ [text] = "7" }, select(2, wick.deserialize(file, { metadata = true })))
  end)

  it("gives a lone tensor as it is", function()
    assert.same(GRID, wick.load(FOLDER .. "lone.pt"):tolist())
  end)

  it("is refused if it names anything but data", function()
    support.raises("IOError", { "object.pt", "argparse.Namespace", "state_dict" }, wick.load, FOLDER .. "object.pt")
  end)

  it("is refused if a view leaves its storage, or a list holds itself", function()
    support.raises("IOError", "past the end", wick.deserialize, replaced(contents("lone.pt"), "K\2K\3", "K\3K\3"))
    support.raises("IOError", "contains itself", wick.deserialize, legacy_of("]q\0h\0a"))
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

  it("gives every array, though the count of them has wrapped", function()
    local bytes = contents("stored.npz")
    local wrapped = bytes:sub(1, -15) .. "\1\0\1\0" .. bytes:sub(-10)
    assert.equal(wick.serialize(wick.deserialize(bytes)), wick.serialize(wick.deserialize(wrapped)))
  end)

  it("names an array of objects, which `names` can leave out", function()
    support.raises("IOError", "'objects' holds Python objects", wick.load, FOLDER .. "objects.npz")
    assert.same(GRID, wick.load(FOLDER .. "objects.npz", { names = { "grid" } }).grid:tolist())
  end)
end)

describe("a GGUF file", function()
  it("gives what the gguf package unpacks, and typed metadata", function()
    local tensors, metadata = wick.load(FOLDER .. "model.gguf", { metadata = true })
    for name, expected in pairs(wick.load(FOLDER .. "unpacked.npz")) do
      support.close(expected, tensors[name], 0)
    end
    assert.same({
      ["general.architecture"] = "tiny",
      ["general.alignment"] = 64,
      shift = -2,
      eps = 0.5,
      size = 2 ^ 40,
      flag = true,
      tokens = { "a", "é" },
      scores = { 0.25, -1 },
      nested = { { 1 }, { 2, 3 } },
    }, metadata)
  end)

  it("names a type that wick cannot read", function()
    support.raises("IOError", { "'w' is Q2_K", "hint:" }, wick.deserialize, gguf_of(10, 256, ""))
  end)
end)

describe("a large tensor is converted a part at a time:", function()
  local COUNT, HALF = 6 * 2 ^ 20 + 32, "\0\56"
  local function floats()
    return ("\0\0\0\63"):rep(COUNT - 1) .. "\0\0\128\63"
  end
  local files = {
    pytorch = function()
      local size = "J" .. integer(COUNT, 4)
      local storage = "(U\7storagectorch\nFloatStorage\nU\1kN" .. size .. "tQ"
      local tensor = "ctorch._utils\n_rebuild_tensor\n(" .. storage .. "K\0" .. size .. "\133K\1\133tR"
      return legacy_of("}U\1w" .. tensor .. "s", "]U\1ka." .. integer(COUNT, 8) .. floats())
    end,
    gguf = function()
      local block = HALF .. ("\1"):rep(31)
      return gguf_of(8, COUNT, (block .. "\1"):rep(COUNT / 32 - 1) .. block .. "\2")
    end,
  }
  for name, make in pairs(files) do
    it(name, function()
      local bytes = make()
      collectgarbage()
      wick.set_memory_limit(wick.memory_stats().allocated_bytes + 2 * COUNT + 7e6)
      finally(wick.set_memory_limit)
      local w = wick.deserialize(bytes, { dtype = "bfloat16" }).w
      assert.same({ 1, 0.5, 0.5 }, { w[-1], w[{ { 1, -2 } }]:min():item(), w[{ { 1, -2 } }]:max():item() })
    end)
  end
end)

describe("every format", function()
  local samples = {}
  for _, name in ipairs({ "checkpoint.pt", "legacy.pt", "stored.npz", "deflated.npz", "model.gguf" }) do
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

    it("gives an IOError when cut off: " .. name, function()
      for part = 0, 19 do
        support.raises("IOError", {}, wick.deserialize, bytes:sub(1, math.floor(#bytes * part / 20)))
      end
    end)

    it("gives tensors that outlive their file: " .. name, function()
      support.with_folder(function(folder)
        assert(utils.writefile(folder .. "/file", bytes, true))
        local loaded = wick.load(folder .. "/file")
        assert(utils.writefile(folder .. "/file", "short"))
        assert.equal(wick.serialize(wick.deserialize(bytes)), wick.serialize(loaded))
      end)
    end)
  end

  it("leaves alone a safetensors file whose length looks like a pickle", function()
    local header = "{}" .. (" "):rep(0x280 - 2)
    assert.same({}, wick.deserialize(integer(#header, 8) .. header))
  end)
end)
