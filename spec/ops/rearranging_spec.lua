local support = require "spec.support"
local wick = require "wick"

local close, raises = support.close, support.raises
local F = wick.nn.functional

local function square()
  return wick.tensor({ { 1, 2 }, { 3, 4 } })
end

describe("repeating and reversing", function()
  it("repeats the whole, or each position", function()
    close({ { 1, 2, 1, 2 }, { 3, 4, 3, 4 } }, square():tile(2))
    close({ { 1, 2 }, { 1, 2 } }, square()[1]:repeat_dims(2, 1))
    close({ 1, 1, 2, 2, 3, 3, 4, 4 }, square():repeat_interleave(2))
    close({ { 2, 2 }, { 4, 4 } }, square():repeat_interleave(wick.tensor({ 0, 2 }):long(), 2))
    close({ 1, 1, 3 }, wick.repeat_interleave(wick.tensor({ 2, 0, 1 }):long()))
  end)

  it("repeats matrices with long rows both ways", function()
    local x = wick.arange(420):view(2, 3, 70)
    close(wick.cat({ x, x, x }, 3):repeat_dims(1, 2, 1), x:tile(2, 3), 0)
    assert.same({ 2, 0, 140 }, x:tile(0, 2).shape)
    raises("ValueError", "overflow", x.tile, x, 1, 2 ^ 62)
  end)

  it("refuses counts that are negative, overflow or do not add up", function()
    local x, counts = square(), wick.tensor({ 1, 2 }):long()
    raises("ValueError", "0 or more", x.repeat_interleave, x, -counts, 1)
    raises("ValueError", "overflow", x.tile, x, 2 ^ 62)
    raises("ShapeError", "output_size", x.repeat_interleave, x, counts, 1, { output_size = 2 })
  end)

  it("flips, turns and rolls", function()
    close({ { 4, 3 }, { 2, 1 } }, square():flip(1, 2))
    close({ { 2, 4 }, { 1, 3 } }, square():rot90())
    close({ { 3, 1 }, { 4, 2 } }, square():rot90(-1))
    close({ { 4, 1 }, { 2, 3 } }, square():roll(1))
    close({ { 3, 4 }, { 1, 2 } }, square():roll(-3, 1))
  end)

  it("flips a tensor in the layout that it has", function()
    local x = wick.arange(24):view(2, 3, 1, 4):permute(4, 1, 3, 2)
    for _, dims in ipairs({ { 1 }, { 2, 4 }, { 1, 3, 4 } }) do
      close(x:contiguous():flip(dims), x:flip(dims))
      assert.equal(1, x:flip(dims):stride(1))
    end
  end)

  it("copies even when nothing moves", function()
    local x = square()
    local copies = { x:tile(1), x:roll(0), x:flip({}), x:rot90(4), x:repeat_interleave(1), F.pad(x, { 0, 0 }) }
    for _, copy in ipairs(copies) do
      copy:zero_()
    end
    close(square(), x)
  end)

  it("shuffles pixels and channels", function()
    local channels = square():view(4, 1, 1)
    close({ { { 1, 2 }, { 3, 4 } } }, F.pixel_shuffle(channels, 2))
    close(channels, F.pixel_unshuffle(square():view(1, 2, 2), 2))
    close({ 1, 3, 2, 4 }, F.channel_shuffle(channels:view(1, 4, 1), 2):flatten())
  end)
end)

describe("padding", function()
  it("fills the edges in each mode", function()
    local x = wick.tensor({ { 1, 2, 3 } })
    close({ { 9, 9, 1, 2, 3, 9 } }, F.pad(x, { 2, 1 }, { value = 9 }))
    close({ { 3, 2, 1, 2, 3, 2 } }, F.pad(x, { 2, 1 }, "reflect"))
    close({ { 1, 1, 1, 2, 3, 3 } }, F.pad(x, { 2, 1 }, "replicate"))
    close({ { 2, 3, 1, 2, 3, 1 } }, F.pad(x, { 2, 1 }, "circular"))
    close({ { 0, 0 }, { 2, 0 }, { 4, 0 } }, F.pad(square(), { -1, 1, 1, 0 }))
  end)

  it("refuses more than the mode can give", function()
    raises("ShapeError", "at most 1", F.pad, square(), { 2, 0 }, "reflect")
    raises("ShapeError", "crops", F.pad, square(), { -2, -1 })
    raises("ValueError", "pair", F.pad, square(), { 1 })
    raises("ValueError", "constant", F.pad, square(), { 1, 1 }, "circular", 5)
  end)
end)

describe("diagonals and triangles", function()
  it("keep one side of a diagonal", function()
    close({ { 1, 0 }, { 3, 4 } }, square():tril())
    close({ { 0, 3 }, { 0, 0 } }, square():t():triu_(1))
    close(square(), square():tril(2 ^ 62))
  end)

  it("list the positions that tril and triu keep", function()
    for offset = -4, 5 do
      close(wick.ones(3, 4):tril(offset):nonzero():t(), wick.tril_indices(3, 4, offset))
      close(wick.ones(3, 4):triu(offset):nonzero():t(), wick.triu_indices(3, 4, offset))
    end
  end)

  it("build matrices", function()
    close({ { 0, 0, 0 }, { 1, 0, 0 }, { 0, 2, 0 } }, square()[1]:diag(-1))
    close({ { 1, 2, 0 }, { 3, 4, 0 }, { 0, 0, 5 } }, wick.block_diag(square(), wick.tensor(5)))
    close({ { 7, 0 }, { 0, 7 }, { 0, 0 }, { 7, 0 } }, wick.zeros(4, 2):fill_diagonal_(7, true))
  end)
end)

describe("combinations", function()
  it("come in lexicographic order", function()
    local x = wick.tensor({ 5, 6, 7 })
    close({ { 5, 6 }, { 5, 7 }, { 6, 7 } }, x:combinations())
    close({ { 1, 1 }, { 1, 2 }, { 2, 2 } }, square()[1]:combinations(2, true))
    close({ { 1, 3 }, { 1, 4 }, { 2, 3 }, { 2, 4 } }, wick.cartesian_prod(square()[1], square()[2]))
    close({ { 5, 6, 7 }, { 5, 6, 7 } }, wick.meshgrid(x, square()[1], { indexing = "xy" })[1])
    raises("ValueError", "too many", wick.combinations, wick.zeros(1000), 500)
  end)
end)
