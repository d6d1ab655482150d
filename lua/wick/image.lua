---wick.image: PNG and JPEG files, and the steps that prepare a picture for a model.
---An image is {channels, height, width}.
local Span = require "wick.formats.span"
local core = require "wick.core"
local errors = require "wick.errors"
local signature = require "wick.signature"
local wick = require "wick"

local image = {}

local MOST_EXIF_BYTES, MOST_PIXELS, LONGEST_PNG_SIDE, HEAD_BYTES = 65536, 2 ^ 28, 1e6, 2 ^ 20

local function big_endian(digits)
  local value = 0
  for i = 1, #digits do
    value = value * 256 + digits:byte(i)
  end
  return value
end

---The orientation in the Exif data that starts there, from 1 to 8, which is how cameras say that they were held.
local function orientation_at(bytes, at)
  local tiff = bytes:sub(at, at + MOST_EXIF_BYTES)
  local function number(offset, size)
    local digits = tiff:sub(offset + 1, offset + size)
    return big_endian(tiff:sub(1, 2) == "II" and digits:reverse() or digits)
  end
  local ORIENTATION_TAG, ENTRY_BYTES, directory = 0x112, 12, math.min(number(4, 4), #tiff)
  for entry = directory + 2, directory + 1 + number(directory, 2) * ENTRY_BYTES, ENTRY_BYTES do
    if number(entry, 2) == ORIENTATION_TAG then return number(entry + 8, 2) end
  end
  return 1
end

---The dimensions to flip for each orientation. From 5 on, rows and columns change places first.
local FLIPS = { [2] = { 3 }, [3] = { 2, 3 }, [4] = { 2 }, [6] = { 3 }, [7] = { 2, 3 }, [8] = { 2 } }

local function to_bytes(x)
  return x:round():clamp_(0, 255):to(wick.uint8)
end

local function upright(x, bytes, exif_at)
  local orientation = exif_at and orientation_at(bytes, exif_at) or 1
  if orientation >= 5 and orientation <= 8 then x = x:transpose(2, 3) end
  return FLIPS[orientation] and x:flip(FLIPS[orientation]) or x
end

local START_OF_SCAN = 0xDA

---Where a JPEG's pixels start, its Exif data, and its size. As in libjpeg, bytes between segments are passed over.
local function jpeg_landmarks(bytes)
  local at, exif_at, size_at = 3, nil, nil
  while true do
    at = bytes:find("\255[\192-\254]..", at)
    if not at or bytes:byte(at + 1) == START_OF_SCAN then return at, exif_at, size_at end
    exif_at = exif_at or bytes:match("^\255\225..Exif..()", at)
    size_at = size_at or bytes:match("^\255[\192-\195\201-\203]...()", at)
    at = at + 2 + bytes:byte(at + 2) * 256 + bytes:byte(at + 3)
  end
end

---Refuses a picture that is too large by the start of its file, if that says.
local function check_size(bytes, name)
  local width, height = bytes:match("^\137PNG........IHDR(....)(....)")
  local size_at = bytes:find("^\255\216") and select(3, jpeg_landmarks(bytes))
  if size_at then
    height, width = bytes:match("^(..)(..)", size_at)
  end
  width, height = big_endian(width or ""), big_endian(height or "")
  if 1.0 * width * height <= MOST_PIXELS and math.max(width, height) <= LONGEST_PNG_SIDE then return end
  local message = "Cannot decode %s: %.0f by %.0f is over the limit of 2^28 pixels, or of 1,000,000 on a side"
  errors.raise("IOError", message:format(name, width, height))
end

local function decode_jpeg(bytes, name)
  local scan_at, exif_at = jpeg_landmarks(bytes)
  -- libjpeg-turbo gives only a file's first warning, so a harmless one would hide this.
  if not (scan_at and bytes:find("\255\217", scan_at, true)) then
    errors.raise("IOError", ("Cannot decode %s: it is cut short"):format(name), "fetch it again")
  end
  local x = core.decode_jpeg(bytes, name):permute(3, 1, 2)
  if #x == 4 then x = to_bytes(x:narrow(1, 1, 3):float():mul_(x[4]):div_(255)) end
  return upright(x, bytes, exif_at)
end

local function decode_png(bytes, name)
  local chunk_at = bytes:find("eXIfII*\0", 1, true) or bytes:find("eXIfMM\0*", 1, true)
  return upright(core.decode_png(bytes, name):permute(3, 1, 2), bytes, chunk_at and chunk_at + 4)
end

local OTHER_FORMATS = {
  ["^GIF8"] = "a GIF",
  ["^RIFF....WEBP"] = "a WebP",
  ["^BM"] = "a BMP",
  ["^II%*"] = "a TIFF",
  ["^....ftyp"] = "a HEIC or AVIF",
  ["^%s*<"] = "a web page or an SVG",
  ["^version https://git%-lfs"] = "a git-lfs pointer",
}

local function decode_any(bytes, name)
  if bytes:sub(1, 4) == "\137PNG" then return decode_png(bytes, name) end
  if bytes:sub(1, 2) == "\255\216" then return decode_jpeg(bytes, name) end
  local sort = bytes == "" and "empty" or "not a PNG or a JPEG"
  for signature_pattern, format in pairs(OTHER_FORMATS) do
    if bytes:find(signature_pattern) then sort = format end
  end
  errors.raise("IOError", ("Cannot decode %s: it is %s"):format(name, sort), "wick reads PNG and JPEG")
end

local function decode(bytes, name, mode)
  check_size(bytes, name)
  local x = decode_any(bytes, name)
  if mode == "GRAY" then
    x = to_bytes(x[1]:float():mul_(0.299):add_(x[2], { alpha = 0.587 }):add_(x[3], { alpha = 0.114 })):unsqueeze(1)
  elseif mode == "RGB" then
    x = x:narrow(1, 1, 3)
  elseif #x == 3 then
    x = wick.cat({ x, wick.full_like(x:narrow(1, 1, 1), 255) })
  end
  return x:contiguous()
end

local MODE = ", {RGB|RGBA|GRAY} mode=RGB"
local DECODE, LOAD = signature.new("decode", "string bytes" .. MODE), signature.new("load", "string path" .. MODE)

---Reads a PNG or a JPEG, turned the way that the camera was held.
---@param path string
---@param options? {mode?: "RGB"|"RGBA"|"GRAY"}
---@return wick.Tensor image uint8, on the cpu
function image.load(path, options)
  local call = LOAD:bind(path, options)
  local name = "'" .. call.path .. "'"
  if (select(2, core.path_kind(call.path)) or 0) > 8 * HEAD_BYTES then
    check_size(Span.with_file(call.path, Span.text, 0, HEAD_BYTES), name)
  end
  return wick.scope(decode, core.read_file(call.path), name, call.mode)
end

---As `load`, from the contents of a file.
---@param bytes string
---@param options? {mode?: "RGB"|"RGBA"|"GRAY"}
---@return wick.Tensor
function image.decode(bytes, options)
  local call = DECODE:bind(bytes, options)
  return wick.scope(decode, call.bytes, "the image", call.mode)
end

local function check_image(formal, x, most_dimensions)
  if x.ndim < 3 or x.ndim > most_dimensions or x:numel() == 0 then
    formal:blame("image", "ShapeError", "Expected {channels, height, width} but got " .. signature.show(x.shape))
  elseif x.dtype ~= wick.uint8 and not x:is_floating_point() then
    formal:blame("image", "TypeError", "Expected uint8 or a floating dtype but got " .. tostring(x.dtype))
  end
end

local function encode(formal, x)
  x = x.ndim == 2 and x:unsqueeze(1) or x
  check_image(formal, x, 3)
  return core.encode_png((x:is_floating_point() and to_bytes(x:detach():float() * 255) or x):permute(2, 3, 1))
end

local ENCODE, SAVE = signature.new("encode", "Tensor image"), signature.new("save", "Tensor image, string path")

---@param x wick.Tensor grey, grey and alpha, RGB or RGBA; uint8, or floating from 0 to 1
---@return string png
function image.encode(x)
  return wick.scope(encode, ENCODE, ENCODE:unpack(x))
end

---Writes a PNG. After a failure, any file that was there is whole.
---@param x wick.Tensor as for `encode`
---@param path string
function image.save(x, path)
  x, path = SAVE:unpack(x, path)
  if path:lower():find("%.jpe?g$") then SAVE:blame("path", "ValueError", "Cannot write a JPEG", "name it .png") end
  core.write_file(path, wick.scope(encode, SAVE, x))
end

local RESIZE = signature.new("resize", "Tensor image, ints size, {nearest|bilinear|bicubic} interpolation=bilinear")

---Resizes an image or a batch, with antialiasing. On uint8, bilinear and bicubic give Pillow's very bytes.
---@param x wick.Tensor
---@param size integer|integer[] {height, width}, or the length of the shorter side
---@param options? {interpolation?: "nearest"|"bilinear"|"bicubic"}
---@return wick.Tensor
function image.resize(x, size, options)
  local call = RESIZE:bind(x, size, options)
  check_image(RESIZE, x, 4)
  local height, width = call.size[1], call.size[2]
  if #call.size == 1 then
    local shorter = math.min(x:size(-2), x:size(-1))
    height, width = math.floor(height * x:size(-2) / shorter), math.floor(height * x:size(-1) / shorter)
  else
    RESIZE:check_as("size", "ints2", call.size)
  end
  -- A very thin picture in a tiny file would otherwise take gigabytes.
  if 1.0 * height * width > MOST_PIXELS then
    RESIZE:blame("size", "ValueError", ("%.0f by %.0f is over the limit of 2^28 pixels"):format(width, height))
  end
  local how = call.interpolation == "nearest" and { mode = "nearest-exact" }
    or { mode = call.interpolation, antialias = true }
  local resized = wick.nn.functional.interpolate(x.ndim == 3 and x:unsqueeze(1) or x, { height, width }, how)
  return x.ndim == 3 and resized[1] or resized
end

local CROP = signature.new("center_crop", "Tensor image, ints2 size")

---A view of the middle of an image or a batch.
---@param x wick.Tensor
---@param size integer|integer[] {height, width}, or one number for both
---@return wick.Tensor
function image.center_crop(x, size)
  x, size = CROP:unpack(x, size)
  check_image(CROP, x, 4)
  for i, length in ipairs(size) do
    local spare = x:size(i - 3) - length
    if spare < 0 or length < 1 then
      CROP:blame("size", "ValueError", ("Cannot take %s from %s"):format(signature.show(size), signature.show(x.shape)))
    end
    -- Half of an odd margin goes to the even side, as in torchvision.
    x = x:narrow(i - 3, math.floor(spare / 2) + (spare % 4 == 3 and 2 or 1), length)
  end
  return x
end

local NORMALIZE = signature.new("normalize", "Tensor image, any mean, any std")

---(x - mean) / std for each channel, where uint8 is first scaled to float32 from 0 to 1.
---@param x wick.Tensor
---@param mean number|number[]
---@param std number|number[]
---@return wick.Tensor
function image.normalize(x, mean, std)
  check_image(NORMALIZE, (NORMALIZE:unpack(x, mean, std)), 4)
  if x.dtype == wick.uint8 then x = x:float():div_(255) end
  return (x - x:new_tensor(mean):view(-1, 1, 1)) / x:new_tensor(std):view(-1, 1, 1)
end

return require("wick.names").guard(image, "wick.image")
