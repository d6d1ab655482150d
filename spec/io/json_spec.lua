local decode = require("wick.core").decode_json
local support = require "spec.support"

describe("decode_json", function()
  it("reads nested values", function()
    local value = decode(' {"a": [1, -2.5, 1e3, true, false], "b": {"c": "d"}, "e": [], "f": {}}\r\n')
    assert.same({ a = { 1, -2.5, 1000, true, false }, b = { c = "d" }, e = {}, f = {} }, value)
  end)

  it("gives null as nil, or as the value asked for, and keeps later positions", function()
    assert.same({ [1] = 1, [3] = 3 }, decode("[1, null, 3]"))
    assert.same({ a = false }, decode('{"a": null}', false))
  end)

  it("unescapes strings to UTF-8", function()
    assert.equal('"\\/\b\f\n\r\t\0', decode([["\"\\\/\b\f\n\r\t\u0000"]]))
    assert.equal("A\195\182\226\130\172\240\159\152\128", decode([["\u0041\u00F6\u20ac\ud83d\ude00"]]))
    assert.equal("\195\182\240\159\152\128", decode('"\195\182\240\159\152\128"'))
  end)

  it("rounds numbers correctly", function()
    assert.same(
      { 0.1, 1e-5, 12.5e-2, 2 ^ -1074, 2 ^ 64 },
      decode("[0.1, 1E-05, 0.00125e+2, 5e-324, 18446744073709551616]")
    )
    assert.same({ math.huge, 0 }, decode("[1e99999999999999999999, 1e-99999999999999999999]"))
    assert.equal(-2 ^ 63, decode("-9223372036854775808"))
  end)

  it("takes what Python and Windows write", function()
    local value = decode("\239\187\191[Infinity, -Infinity, NaN]")
    support.close({ math.huge, -math.huge, 0 / 0 }, value)
  end)

  it("names the fault and its place", function()
    local faults = {
      [""] = "ends early",
      ['{"a": [1, 2'] = "ends early",
      ['"abc'] = "ends early",
      ['{\n  "a\\n": 1,\n  }'] = "expected a string at line 3, column 3",
      ["[1,]"] = "expected a value",
      ["[1 2]"] = "expected ',' or ']'",
      ['{"a" 1}'] = "expected ':'",
      ["[01]"] = "needless zero",
      ["[1.]"] = "expected a digit",
      ["[nul]"] = "expected null",
      ["1 2"] = "more text",
      ['"\\x"'] = "unknown escape",
      ['"\\u12g4"'] = "hexadecimal",
      ['"\\ud83d!"'] = "surrogate",
      ['"a\nb"'] = "control character",
      ['"\192\128"'] = "not UTF-8",
      ['"\237\160\128"'] = "not UTF-8",
      [("1"):rep(1001)] = "1000 characters",
      [("["):rep(100000)] = "128 deep",
    }
    for text, cause in pairs(faults) do
      support.raises("ValueError", cause, decode, text)
    end
    support.raises("TypeError", "#1 'text'", decode, {})
  end)
end)
