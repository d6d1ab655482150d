local dir = require "pl.dir"
local path = require "pl.path"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local REFERENCE = "spec/io/reference.safetensors"
local REFERENCE_VALUES = {
  bool = { true, false },
  uint8 = { 1, 255 },
  int8 = { 1, -2 },
  int16 = { 1, -2 },
  int32 = { 1, -2 },
  int64 = { 1, -2 },
  float16 = { 1.5, -2 },
  bfloat16 = { 1.5, -2 },
  float32 = { 1.5, -2 },
  float64 = { 1.5, -2 },
  complex64 = { { 1.5, -2 } },
}

local function little_endian(value, size)
  local bytes = {}
  for i = 1, size do
    bytes[i] = string.char(math.floor(value / 256 ^ (i - 1)) % 256)
  end
  return table.concat(bytes)
end

local function file_of(header, data)
  return little_endian(#header, 8) .. header .. (data or "")
end

local function entry(name, dtype, shape, offsets)
  return ('"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s]}'):format(name, dtype, shape, offsets)
end

local function file_with(data, ...)
  return file_of("{" .. table.concat({ ... }, ",") .. "}", data)
end

local function with_path(fn)
  return function()
    support.with_folder(function(folder)
      fn(folder .. "/model.safetensors", folder)
    end)
  end
end

describe("wick.load", function()
  it("reads each dtype as Python's safetensors wrote it", function()
    local tensors, metadata = wick.load(REFERENCE, { metadata = true })
    for name, values in pairs(REFERENCE_VALUES) do
      assert.equal(wick[name], tensors[name].dtype)
      support.close(values, tensors[name], 0)
    end
    assert.same({ format = "pt" }, metadata)
  end)

  it("gives one result by default, so that it can be a last argument", function()
    assert.equal(1, select("#", wick.load(REFERENCE)))
  end)

  it("casts the floating tensors alone", function()
    local tensors = wick.load(REFERENCE, { dtype = "float16" })
    assert.same({ wick.float16, wick.int64 }, { tensors.float64.dtype, tensors.int64.dtype })
    support.close({ 1.5, -2 }, tensors.float64, 0)
    support.raises("TypeError", { "floating", "hint:" }, wick.load, REFERENCE, { dtype = "int32" })
  end)

  it("gives shapes and dtypes on meta", function()
    local x = wick.load(REFERENCE, { device = "meta" }).int16
    assert.same({ true, { 2 }, wick.int16 }, { x.is_meta, x.shape, x.dtype })
  end)

  it(
    "reads tensors that span several tasks and staging buffers",
    with_path(function(file)
      local saved = { a = wick.arange(3):float(), b = wick.arange(1300001):float(), c = wick.arange(300007) }
      wick.save(saved, file)
      for _, options in ipairs({ {}, { dtype = "float64" } }) do
        local loaded = wick.load(file, options)
        for name, x in pairs(saved) do
          assert.is_true(wick.equal(x, loaded[name]:to(x.dtype)))
        end
      end
    end)
  )

  it(
    "gives tensors that outlive their file",
    with_path(function(file)
      wick.save({ x = wick.ones(100000) }, file)
      local x = wick.load(file).x
      assert(utils.writefile(file, "short"))
      assert.equal(100000, x:sum():item())
    end)
  )

  it(
    "names the path of what is not a file #posix",
    with_path(function(file, folder)
      support.raises("IOError", { file, "no such file", "in call to load" }, wick.load, file)
      support.raises("IOError", { folder, "a folder", "hint:" }, wick.load, folder)
      assert(utils.execute("mkfifo " .. file))
      support.raises("IOError", { file, "not a regular file" }, wick.load, file)
    end)
  )

  it(
    "names the path of a file that is cut off anywhere",
    with_path(function(file)
      local whole = file_with("12345678", entry("x", "F32", "2", "0,8"))
      for length = 0, #whole - 1 do
        assert(utils.writefile(file, whole:sub(1, length), true))
        support.raises("IOError", { file, "cut off" }, wick.load, file)
      end
    end)
  )

  it("checks its arguments", function()
    support.raises("TypeError", "#1 'path'", wick.load, {})
    support.raises("ValueError", "zero byte", wick.load, REFERENCE .. "\0.bak")
    support.raises("TypeError", { "devise", "device" }, wick.load, REFERENCE, { devise = "cpu" })
    support.raises("TypeError", "in call to load", wick.load, REFERENCE, "cpu")
    support.raises("TypeError", "'dtype'", wick.load, REFERENCE, { dtype = "real" })
  end)
end)

describe("wick.deserialize", function()
  it("reads only the tensors that are named", function()
    local bytes = wick.serialize({ a = wick.ones(1), b = wick.ones(2), c = wick.ones(3) })
    local tensors = wick.deserialize(bytes, { names = { "z", "c", "a" } })
    assert.same({ 1, 3 }, { #tensors.a, #tensors.c, tensors.b })
    assert.same({}, wick.deserialize(bytes, { names = {} }))
    support.raises("TypeError", "'names'", wick.deserialize, bytes, { names = { 1 } })
  end)

  it("takes any order, alignment, spacing and unknown fields", function()
    local header = ' { "b" : {"note": [{}], "data_offsets": [1, 3], "shape": [], "dtype": "I16"}, "__metadata__": null,'
      .. entry("empty", "F32", "0,3", "1,1")
      .. ","
      .. entry("\\u00e9", "U8", "1", "0,1")
      .. "}  "
    local tensors = wick.deserialize(file_of(header, "\7\1\1"))
    assert.same({ 257, { 0, 3 }, { 7 } }, { tensors.b:item(), tensors.empty.shape, tensors["\195\169"]:tolist() })
  end)

  it("reads any byte but zero as true", function()
    assert.equal(2, wick.deserialize(file_with("\0\2\255", entry("x", "BOOL", "3", "0,3"))).x:sum():item())
  end)

  it("is not misled by a header's length that starts like another format", function()
    for _, length in ipairs({ 0x280, 0x7B, 0x3C }) do
      assert.same({}, wick.deserialize(file_of("{}" .. (" "):rep(length - 2))))
    end
  end)

  local broken = {
    ["git-lfs pointer"] = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
    ["zip archive"] = "PK\3\4\0\0\8\8" .. ("\0"):rep(32),
    ["a pickle"] = "\128\4\149\2\0\0\0\0\0\0\0}.",
    ["web page"] = "<!DOCTYPE html><html></html>",
    ["looks like JSON"] = '{"weight_map": {}}',
    ["not in the safetensors format"] = ("\0"):rep(64),
    ["past the limit"] = little_endian(100000001, 8) .. "{}",
    ["malformed: expected a string"] = file_of("{,}"),
    ["malformed: expected an object"] = file_of('{"x": 1}'),
    ["'x' has no dtype"] = file_of('{"x": {}}'),
    ["'x' has no shape"] = file_of('{"x": {"dtype": "U8"}}'),
    ["F8_E4M3, which wick lacks"] = file_with("1", entry("x", "F8_E4M3", "1", "0,1")),
    ["from 0 to 2^63"] = file_with("", entry("x", "U8", "-1", "0,0")),
    ["at most 16 sizes"] = file_with("1", entry("x", "U8", ("1,"):rep(16) .. "1", "0,1")),
    ["in order"] = file_with("1", entry("x", "U8", "1", "1,0")),
    ["do not fit its shape {3}"] = file_with("12", entry("x", "U8", "3", "0,2")),
    ["do not fit its shape {4294967296"] = file_with("", entry("x", "U8", "4294967296,4294967296", "0,0")),
    ["only 0 of its 1099511627776"] = file_with("", entry("x", "U8", "1099511627776", "0,1099511627776")),
    ["two tensors are named 'x'"] = file_with("12", entry("x", "U8", "1", "0,1"), entry("x", "U8", "1", "1,2")),
    ["overlaps"] = file_with("12", entry("x", "U8", "2", "0,2"), entry("y", "U8", "1", "1,2")),
    ["gap"] = file_with("12", entry("x", "U8", "1", "1,2")),
    ["2 bytes follow"] = file_with("123", entry("x", "U8", "1", "0,1")),
  }
  it("names the cause of each kind of damage", function()
    for cause, bytes in pairs(broken) do
      support.raises("IOError", cause, wick.deserialize, bytes)
    end
  end)

  it("gives tensors or an IOError whichever byte is changed", function()
    local whole = utils.readfile(REFERENCE, true)
    for position = 1, #whole do
      for _, byte in ipairs({ "\0", "9", '"', "\255" }) do
        local ok, result = pcall(wick.deserialize, whole:sub(1, position - 1) .. byte .. whole:sub(position + 1))
        assert(ok or wick.error_kind(result) == "IOError", result)
      end
    end
  end)
end)

describe("wick.serialize", function()
  it("writes a padded header in a fixed order, then the widest tensors first", function()
    local tensors = wick.load(REFERENCE)
    local chosen = { uint8 = tensors.uint8, int64 = tensors.int64 }
    local header = '{"__metadata__":{"a":"1","b":"2"},'
      .. entry("int64", "I64", "2", "0,16")
      .. ","
      .. entry("uint8", "U8", "2", "16,18")
      .. "}"
    local data = little_endian(1, 8) .. "\254" .. ("\255"):rep(7) .. "\1\255"
    local expected = file_of(header .. (" "):rep(-#header % 8), data)
    assert.equal(expected, wick.serialize(chosen, { metadata = { b = "2", a = "1" } }))
  end)

  it("keeps every dtype", function()
    local tensors = wick.deserialize(wick.serialize(wick.load(REFERENCE)))
    for name, values in pairs(REFERENCE_VALUES) do
      assert.equal(wick[name], tensors[name].dtype)
      support.close(values, tensors[name], 0)
    end
  end)

  it("takes views, ties, parameters and empty tensors", function()
    local grid = wick.tensor({ { 1, 2 }, { 3, 4 } }, { requires_grad = true })
    local saved = { a = grid, b = grid, turned = grid.T, wide = grid[2]:expand(2, 2), none = wick.zeros(2, 0) }
    local loaded = wick.deserialize(wick.serialize(saved))
    loaded.a:zero_()
    support.close({ { 1, 2 }, { 3, 4 } }, loaded.b)
    support.close({ { 1, 3 }, { 2, 4 } }, loaded.turned)
    support.close({ { 3, 4 }, { 3, 4 } }, loaded.wide)
    assert.same({ 2, 0 }, loaded.none.shape)
  end)

  it("keeps names and metadata as text", function()
    local text = '"},\\\n\0\195\169'
    local bytes = wick.serialize({ [text] = wick.ones(1) }, { metadata = { [text] = text } })
    local tensors, metadata = wick.deserialize(bytes, { metadata = true })
    assert.equal(text, (next(tensors)))
    assert.same({ [text] = text }, metadata)
  end)

  it("takes 100,000 tensors", function()
    local saved, x = {}, wick.ones(1)
    for i = 1, 100000 do
      saved["layer." .. i] = x
    end
    local count = 0
    for _ in pairs(wick.deserialize(wick.serialize(saved), { device = "meta" })) do
      count = count + 1
    end
    assert.equal(100000, count)
  end)

  it("refuses what the format cannot hold", function()
    local x = wick.ones(1)
    support.raises("TypeError", { "'step'", "number" }, wick.serialize, { step = 3 })
    support.raises("TypeError", "name", wick.serialize, { x })
    support.raises("TypeError", "hint:", wick.serialize, x)
    support.raises("TypeError", "state_dict", wick.serialize, wick.nn.Linear(1, 1))
    support.raises("TypeError", "complex128", wick.serialize, { x = x:to("complex128") })
    support.raises("TypeError", "metadata", wick.serialize, {}, { metadata = { step = 3 } })
    support.raises("ValueError", "UTF-8", wick.serialize, { ["\255"] = x })
    support.raises("ValueError", "__metadata__", wick.serialize, { __metadata__ = x })
    support.raises("NotImplementedError", { "'x'", "meta" }, wick.serialize, { x = x:to("meta") })
  end)
end)

describe("wick.save", function()
  it(
    "replaces the target of a link, and keeps its permissions #posix",
    with_path(function(file, folder)
      local link = folder .. "/latest"
      wick.save({ x = wick.zeros(1) }, file)
      assert(utils.execute(("chmod 640 %s && ln -s %s %s"):format(file, file, link)))
      wick.save({ x = wick.ones(1) }, link)
      support.close({ 1 }, wick.load(file).x)
      assert.is_true(path.islink(link))
      assert.equal("rw-r-----", path.attrib(file, "permissions"))
    end)
  )

  it(
    "leaves the old file whole, and nothing else, when a write fails #posix",
    with_path(function(file, folder)
      wick.save({ x = wick.ones(1) }, file)
      local code = ("local wick = require 'wick'; wick.save({ x = wick.zeros(100000) }, %q)"):format(file)
      local ok, output = support.run_lua(code, "trap '' XFSZ; ulimit -f 16")
      assert.is_false(ok)
      assert.matches("IOError: Cannot write '" .. file, output, 1, true)
      support.close({ 1 }, wick.load(file).x)
      assert.same({ file }, dir.getfiles(folder))
    end)
  )

  it(
    "leaves the old file whole, and no other, when the process is killed part-way #posix",
    with_path(function(file, folder)
      wick.save({ x = wick.ones(1) }, file)
      -- The signal for too large a file ends the process in the middle of a write.
      local code = ("local wick = require 'wick'; pcall(wick.save, { x = wick.zeros(100000) }, %q)"):format(file)
      assert.is_false((support.run_lua(code, "exec 2>&-; ulimit -c 0; ulimit -f 16")))
      support.close({ 1 }, wick.load(file).x)
      assert.same({ file }, dir.getfiles(folder))
    end)
  )

  it(
    "removes a draft that nothing has written to for a day #posix",
    with_path(function(file, folder)
      local touch = "(cd %s && touch -t 200001010000 .wick-1-0.tmp notes.tmp && touch .wick-2-0.tmp)"
      assert(support.run_lua(("require('wick').save({}, %q)"):format(file), touch:format(utils.quote_arg(folder))))
      local left = dir.getfiles(folder)
      table.sort(left)
      assert.same({ folder .. "/.wick-2-0.tmp", file, folder .. "/notes.tmp" }, left)
    end)
  )

  it(
    "names a path that it cannot write",
    with_path(function(file, folder)
      support.raises("IOError", file .. "/x", wick.save, {}, file .. "/x")
      support.raises("IOError", "a folder", wick.save, {}, folder)
      support.raises("TypeError", "hint:", wick.save, file, {})
    end)
  )
end)
