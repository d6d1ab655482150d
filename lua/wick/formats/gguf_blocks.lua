---ggml's quantised types. A file that is named after one of them has some tensors in others: Q4_0 comes with Q6_K.
local wick = require "wick"

---Takes a run of fields from each row of bytes, in turn.
local Blocks = {}
Blocks.__index = Blocks

function Blocks:take(count)
  self.at = self.at + count
  return self.bytes:narrow(2, self.at - count + 1, count)
end

function Blocks:half()
  return self:take(2):contiguous():view(wick.float16):float()
end

---Levels of `width` bits. Each `run` of bytes gives all their lowest levels, then the next, and so on.
function Blocks:levels(count, width, run)
  local shifts = wick.arange(0, 8, width, { dtype = wick.uint8, device = "cpu" }):view(-1, 1)
  local bytes = self:take(count * width / 8):unflatten(2, { -1, 1, run })
  return bytes:bitwise_right_shift(shifts):bitwise_and_(2 ^ width - 1):flatten(2)
end

local function five_bits(blocks, count, high_run, low_run)
  return blocks:levels(count, 1, high_run):mul_(16):add_(blocks:levels(count, 4, low_run))
end

local function four_bits(blocks, count, _, run)
  return blocks:levels(count, 4, run)
end

---32 values: a scale, then levels about `zero`.
local function centred(read_levels, zero)
  return function(blocks)
    local scale = blocks:half()
    return read_levels(blocks, 32, 1, 16):float():sub_(zero):mul_(scale)
  end
end

---32 values: a scale and the least value, then levels.
local function offset(read_levels)
  return function(blocks)
    local scale, least = blocks:half(), blocks:half()
    return read_levels(blocks, 32, 1, 16):float():mul_(scale):add_(least)
  end
end

---Eight numbers of 6 bits. The first four have a byte each, whose top two bits belong to the rest.
local function six_bits(own, low_of_rest)
  return wick.cat({ own:bitwise_and(63), own:bitwise_right_shift(6):mul_(16):add_(low_of_rest) }, 2)
end

---256 values in eight groups, whose scales and offsets are themselves quantised.
local function grouped(read_levels)
  return function(blocks)
    local scale, offset_scale, scales, offsets = blocks:half(), blocks:half(), blocks:take(4), blocks:take(4)
    local lows = blocks:levels(8, 4, 4):chunk(2, 2)
    scales, offsets = scale * six_bits(scales, lows[1]), offset_scale * six_bits(offsets, lows[2])
    return read_levels(blocks, 256, 32, 32):view(-1, 8, 32):float():mul_(scales:unsqueeze(3)):sub_(offsets:unsqueeze(3))
  end
end

local function q6_k(blocks)
  local levels = blocks:levels(256, 4, 64):add_(blocks:levels(256, 2, 32):mul_(16))
  local scales = blocks:take(16):view(wick.int8)
  return levels:view(-1, 16, 16):float():sub_(32):mul_((blocks:half() * scales):unsqueeze(3))
end

local function signed_bytes(blocks, count)
  return blocks:take(count):view(wick.int8)
end

local function format(values, bytes, read)
  local function unpack(data)
    return read(setmetatable({ bytes = data:view(-1, bytes), at = 0 }, Blocks)):view(-1)
  end
  return { values = values, bytes = bytes, unpack = unpack }
end

---By ggml's number: the values and bytes in a block, and a function from whole blocks to float32.
---@type table<integer, {values: integer, bytes: integer, unpack: fun(data: wick.Tensor): wick.Tensor}>
return {
  [2] = format(32, 18, centred(four_bits, 8)), -- Q4_0
  [3] = format(32, 20, offset(four_bits)), -- Q4_1
  [6] = format(32, 22, centred(five_bits, 16)), -- Q5_0
  [7] = format(32, 24, offset(five_bits)), -- Q5_1
  [8] = format(32, 34, centred(signed_bytes, 0)), -- Q8_0
  [12] = format(256, 144, grouped(four_bits)), -- Q4_K
  [13] = format(256, 176, grouped(five_bits)), -- Q5_K
  [14] = format(256, 210, q6_k), -- Q6_K
}
