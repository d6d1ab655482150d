local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"
local image = wick.image

local FOLDER = "spec/io/images/"
local expected = wick.load(FOLDER .. "expected.safetensors")
local rgb = expected["alpha.png"]:narrow(1, 1, 3)

describe("wick.image", function()
  for name, pixels in pairs(expected) do
    local method, height, width = name:match("(%a+) (%d+) (%d+)")
    it("gives Pillow's bytes for " .. name, function()
      local actual = method and image.resize(rgb, { tonumber(height), tonumber(width) }, { interpolation = method })
      assert.same(pixels:tolist(), (actual or image.load(FOLDER .. name, { mode = "RGBA" })):tolist())
    end)
  end

  it("drops alpha by default, and weighs colours for grey", function()
    assert.same(rgb:tolist(), image.load(FOLDER .. "alpha.png"):tolist())
    local primaries = image.encode(wick.eye(3):view(3, 1, 3))
    assert.same({ { { 76, 150, 29 } } }, image.decode(primaries, { mode = "GRAY" }):tolist())
  end)

  it("writes a PNG that reads back the same", function()
    support.with_folder(function(folder)
      image.save(expected["alpha.png"], folder .. "/a.png")
      assert.same(expected["alpha.png"]:tolist(), image.load(folder .. "/a.png", { mode = "RGBA" }):tolist())
    end)
    assert.same({ { { 0, 128, 255 } } }, image.decode(image.encode(wick.tensor({ { -1, 0.5, 2 } })), "GRAY"):tolist())
  end)

  it("resizes the shorter side, crops the middle and normalises", function()
    assert.same({ 2, 3, 6, 8 }, image.resize(wick.stack({ rgb, rgb }), 6).shape)
    assert.same({ { { 8, 9 } } }, image.center_crop(wick.arange(1, 16):view(1, 3, 5):float(), { 1, 2 }):tolist())
    local bytes = wick.tensor({ { { 51 } }, { { 255 } } }, { dtype = "uint8" })
    support.close({ { { -0.6 } }, { { 0.5 } } }, image.normalize(bytes, { 0.5, 0 }, { 0.5, 2 }))
  end)

  it("names what is wrong with a file", function()
    for _, path in ipairs({ FOLDER .. "alpha.png", "examples/cat.jpg" }) do
      local bytes = utils.readfile(path, true)
      for _, length in ipairs({ 9, 30, math.floor(#bytes / 2) }) do
        support.raises("IOError", "cut short", image.decode, bytes:sub(1, length))
      end
    end
    local huge = utils.readfile("examples/cat.jpg", true):gsub("(\255\192...)....", "%1\240\240\240\240", 1)
    support.raises("IOError", "over the limit", image.decode, huge)
    support.raises("ShapeError", "1,000,000 on a side", image.encode, wick.zeros(1, 1000001))
    support.raises("IOError", "it is a WebP", image.decode, "RIFF1234WEBP")
    support.raises("IOError", "it is empty", image.decode, "")
    support.raises("IOError", { "absent.png", "no such file" }, image.load, "absent.png")
  end)

  it("passes over stray bytes in a JPEG, and still sees how it is turned and whether it is whole", function()
    local bytes = utils.readfile(FOLDER .. "turned6.jpg", true):gsub("\255\225", "abc\255%0", 1)
    assert.is_true(image.decode(bytes, "RGBA"):equal(expected["turned6.jpg"]))
    support.raises("IOError", "cut short", image.decode, bytes:sub(1, -8))
  end)

  it("names the package of a library that does not load", function()
    local ok, output = support.run_lua(
      'require("wick").image.decode("\\255\\216\\255\\218\\255\\217")',
      ": >libturbojpeg.so.0; export LD_LIBRARY_PATH=."
    )
    assert.is_false(ok)
    assert.matches("NotImplementedError: Reading a JPEG needs libjpeg%-turbo.*package is libturbojpeg0", output)
  end)

  it("scales 16 bits to 8", function()
    assert.same({ { { 0, 64, 128, 255 } } }, image.load(FOLDER .. "deep.png", { mode = "GRAY" }):tolist())
  end)

  it("explains wrong arguments", function()
    support.raises("ShapeError", "1 to 4 channels", image.encode, wick.zeros(5, 2, 2))
    support.raises("TypeError", "uint8", image.encode, wick.zeros(3, 2, 2):long())
    support.raises("ValueError", "Cannot take {10, 10}", image.center_crop, rgb, 10)
    support.raises("ValueError", "JPEG", image.save, rgb, "a.jpg")
    support.raises("ValueError", {}, image.resize, rgb, 0)
    support.raises("ValueError", "over the limit", image.resize, wick.zeros(1, 1, 10000), 224)
  end)
end)
