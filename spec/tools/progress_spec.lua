local support = require "spec.support"
local wick = require "wick"

describe("wick.progress", function()
  local now, written, options

  before_each(function()
    now, written = 0, ""
    options = {
      clock = function()
        return now
      end,
      file = {
        write = function(_, ...)
          written = written .. table.concat({ ... })
        end,
        flush = function() end,
      },
    }
  end)

  it("shows the rate and the time left", function()
    options.label, options.unit = "epoch", "batch"
    local bar = wick.progress(1000, options)
    now, bar.note = 50, "loss 2"
    bar:update(250)
    assert.equal(
      "epoch   25% " .. ("█"):rep(6) .. ("░"):rep(18) .. "  250/1,000  5 batch/s  2:30 left  loss 2\n",
      written
    )
    now = 5000
    assert.matches("20 s/batch  4:10:00 left", tostring(bar), 1, true)
  end)

  it("counts a loop, and writes few lines to a log", function()
    local sum = 0
    for step in wick.progress(100, options) do
      sum, now = sum + step, now + 0.25
    end
    assert.equal(5050, sum)
    assert.equal(3, select(2, written:gsub("\n", "")))
    assert.matches("100/100  4 it/s  0:25\n$", written)
  end)

  it("does without a total, and with nothing to do", function()
    local bar = wick.progress(nil, options)
    bar:update()
    now = 2
    bar:close()
    bar:close()
    assert.equal("1  2 s/it  0:02\n", written)
    assert.is_nil(wick.progress(0, options)())
    support.raises("ValueError", "total", wick.progress, -1)
  end)
end)
