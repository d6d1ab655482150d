local core = require "wick.core"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local function by_name(profile)
  local rows = {}
  for _, row in ipairs(profile.operators) do
    rows[row.name] = row
  end
  return rows
end

describe("wick.profile", function()
  local function step(x)
    local loss = (x:exp() + x:exp()):sum()
    loss:backward()
    return loss:item(), "done"
  end

  it("counts the calls and memory of operators and derivatives, and passes results on", function()
    local profile, loss, word = wick.profile(step, wick.zeros(1000, { requires_grad = true }))
    assert.same({ 2000, "done" }, { loss, word })
    local rows, seconds = by_name(profile), 0
    assert.same({ 2, 8000, 1, 4000 }, { rows.exp.calls, rows.exp.bytes, rows.add.calls, rows.add.bytes })
    assert.same({ 2, 1 }, { rows["exp backward"].calls, rows.backward.calls })
    for _, row in ipairs(profile.operators) do
      assert.is_true(row.seconds >= 0)
      seconds = seconds + row.seconds
    end
    assert.is_true(seconds <= profile.seconds)
    assert.matches("\nexp +2 .* 8 kB", tostring(profile))
  end)

  it("sees layers and compiled calls", function()
    local model, x = wick.nn.Sequential(wick.nn.Linear(3, 2), wick.nn.Tanh()):requires_grad_(false), wick.ones(1, 3)
    assert.equal(1, by_name((wick.profile(model, x))).tanh.calls)
    local planned = wick.compile(model)
    planned(x)
    assert.equal(1, by_name((wick.profile(planned, x))).compiled.calls)
  end)

  it("writes a trace in which derivatives lie inside backward", function()
    support.with_folder(function(folder)
      wick.profile(step, wick.zeros(3, { requires_grad = true })):export_chrome_trace(folder .. "/trace.json")
      local events = by_name({ operators = core.decode_json(utils.readfile(folder .. "/trace.json")).traceEvents })
      local inner, outer = events["exp backward"], events.backward
      assert.same({ "X", 12 }, { events.add.ph, events.add.args.bytes })
      assert.is_true(outer.ts <= inner.ts and inner.ts + inner.dur <= outer.ts + outer.dur)
    end)
  end)

  it("keeps counting once its trace is full", function()
    local x = wick.ones(1)
    local profile = wick.profile(function()
      for _ = 1, 200001 do
        x:numel()
      end
    end)
    assert.same({ 200000, 200001 }, { #profile.events, profile.operators[1].calls })
  end)

  it("ends after an error, and refuses to nest", function()
    support.raises("ShapeError", "add", wick.profile, wick.add, wick.ones(2), wick.ones(3))
    support.raises("RuntimeError", "Another profile", wick.profile, wick.profile, print)
    support.raises("TypeError", "function", wick.profile, 3)
    assert.equal(1, #wick.profile(wick.ones, 1).events)
  end)
end)
