local support = require "spec.support"
local typed = require "wick.tools.plot.typed"
local utils = require "pl.utils"
local wick = require "wick"
local plot = wick.plot

describe("wick.plot", function()
  it("draws a line in dots, between its labelled ends", function()
    local figure = plot.line({ 10, 20, 30, 40 }, { width = 2, height = 1 })
    assert.equal("40 ┤⡠⠊\n   └──\n    1 4", typed.chart(figure, false))
  end)

  it("takes several lines in any form, and gaps", function()
    local rows = wick.tensor({ { 1, 2 }, { 3, 0 / 0 } }, { requires_grad = true })
    for _, lines in ipairs({ rows, rows:unbind(1), rows:tolist(), { a = rows[1], b = rows[2] } }) do
      local figure = plot.line(lines)
      assert.same({ 2, 1, 3 }, { #figure.series, figure.y.low, figure.y.high })
    end
    assert.same({ 5, 6 }, plot.line(wick.tensor({ { 5 }, { 6 } })).series[1].y)
    assert.same({ 5, 6 }, plot.line({ wick.tensor(5), wick.tensor(6) }).series[1].y)
  end)

  it("survives one value and the widest span", function()
    assert.matches("7.5 ┤", tostring(plot.line({ 7 })), 1, true)
    assert.matches("-1e+308 ┤", tostring(plot.line({ -1e308, 1 / 0, 1e308 })), 1, true)
    assert.matches("1000.002 ┤", tostring(plot.line({ 1000.001, 1000.002 })), 1, true)
  end)

  it("counts the finite values into bars", function()
    local figure = plot.histogram({ 0, 0, 0, 0, 1, 3, 3, 0 / 0 }, { bins = 3, width = 3, height = 1 })
    assert.same({ 4, 1, 2 }, figure.series[1].y)
    assert.same({ 1, 1, 1 }, plot.histogram({ -1e308, 0, 1e308 }, 3).series[1].y)
    assert.matches("┤█▂▄\n", typed.chart(figure, false), 1, true)
  end)

  it("shows an image in shades or in colour", function()
    assert.equal("██  \n  ██", typed.image(plot.image(wick.eye(2) * 9 - 3), false))
    local red = wick.tensor({ 255, 0, 0 }, { dtype = "uint8" }):view(3, 1, 1)
    assert.matches("\27[38;2;255;0;0;48;2;255;0;0m▀", typed.image(plot.image(red), true), 1, true)
  end)

  it("saves SVG, in which a title stays text, and PNG", function()
    support.with_folder(function(folder)
      plot.line({ 1, 2, 0 / 0, 3 }, { title = "<a> & b" }):save(folder .. "/line.svg")
      local svg = utils.readfile(folder .. "/line.svg")
      assert.matches(">&lt;a&gt; &amp; b<", svg, 1, true)
      assert.matches('"M800 3600h0L2567 2000M6100 400h0"', svg, 1, true)
      plot.image(wick.eye(2)):save(folder .. "/eye.png")
      assert.same({ { 255, 0 }, { 0, 255 } }, wick.image.load(folder .. "/eye.png")[1]:tolist())
      local figure = plot.histogram({ 1 })
      support.raises("ValueError", ".svg", figure.save, figure, folder .. "/bars.png")
    end)
  end)

  it("refuses what it cannot draw", function()
    support.raises("ValueError", "no finite value", plot.line, {})
    support.raises("ShapeError", "as many of x", plot.line, { 1, 2 }, { x = { 1 } })
    support.raises("TypeError", "array of numbers", plot.line, "text")
    support.raises("ValueError", "at most 1000", plot.line, { 1 }, { width = 1e9 })
    support.raises("ShapeError", "permute", plot.image, wick.ones(8, 8, 3))
  end)
end)
