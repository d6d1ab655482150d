-- Tokenizers that no model has, to try one stage at a time.
local components = require "wick.tokenizer.components"
local core = require "wick.core"
local json = require "wick.json"
local support = require "spec.support"
local Added = require "wick.tokenizer.added"

local reference = json.read("spec/text/reference.json")

local function replace(source, content)
  return { type = "Replace", pattern = { Regex = source }, content = content }
end

local function repeated(count, item)
  local list = {}
  for i = 1, count do
    list[i] = item
  end
  return list
end

---The ids count from 1, and 0 is unknown.
local function word_pieces(tokens, text, pre_tokenizer)
  local vocab, ids = { ["?"] = 0 }, {}
  for i, token in ipairs(tokens) do
    vocab[token] = i
  end
  local model = { type = "WordPiece", vocab = vocab, unk_token = "?", max_input_chars_per_word = 100000 }
  core.encode_text(components.encoding(pre_tokenizer, model), text, ids)
  for i, id in ipairs(ids) do
    ids[i] = tokens[id] or "?"
  end
  return ids
end

local function random_word(longest)
  return (("."):rep(math.random(longest)):gsub(".", function()
    return math.random(2) == 1 and "a" or "b"
  end))
end

describe("a pattern", function()
  for _, case in ipairs(reference.patterns) do
    local source, replaced, pieces = case[1], case[2], case[3]
    it("means what it does to the tokenizers package: " .. source, function()
      assert.equal(replaced, components.normalizer(replace(source, "|"))(reference.pattern_text))
      local split = { type = "Split", pattern = { Regex = source } }
      assert.same(pieces, word_pieces(pieces, reference.pattern_text, split))
    end)
  end

  it("may repeat a group any number of times", function()
    assert.equal("|c", components.normalizer(replace("(a|b)+", "|"))(("ab"):rep(50000) .. "c"))
  end)

  it("finds the spaces that end a line, past a long run of others", function()
    local run = (" "):rep(100000)
    assert.equal("a" .. run .. "b|\n c|", components.normalizer(replace([[\s+$]], "|"))("a" .. run .. "b \n\n c\t "))
  end)

  it("is stopped if it takes more than linear time", function()
    for _, source in ipairs({ "(a+)+[bc]", "a*+b|a", "(?=a*[bc])|a" }) do
      local normalize = components.normalizer(replace(source, ""))
      support.raises("ValueError", "1000 steps for each byte", normalize, ("a"):rep(100000))
    end
  end)
end)

describe("the longest token at each place", function()
  it("is the one that trying every length gives", function()
    math.randomseed(1)
    for _ = 1, 200 do
      local by_text, text, expected = {}, random_word(40), {}
      for _ = 1, 6 do
        local word = random_word(5)
        by_text[word] = { text = word }
      end
      for first = 1, #text do
        for last = first, #text do
          expected[first] = by_text[text:sub(first, last)] or expected[first]
        end
      end
      local added, actual = Added.new(by_text), {}
      local found = added:find(text)
      for i = 1, #found, 2 do
        actual[found[i]] = added.tokens[found[i + 1]]
      end
      assert.same(expected, actual)
    end
  end)

  -- Trying every length would take days.
  it("is found in a long word, among tokens that almost fit", function()
    local almost = ("a"):rep(60000) .. "b"
    local pieces = word_pieces({ "a", "##a", almost, "##" .. almost }, ("a"):rep(99998) .. "b")
    assert.same({ 39999, "a", "##a", "##" .. almost }, { #pieces, pieces[1], pieces[2], pieces[#pieces] })
  end)
end)

describe("a stage", function()
  local doublings = repeated(60, replace("a", "aa"))

  it("may not make a text over 16 times as long", function()
    local normalize = components.normalizer({ type = "Sequence", normalizers = doublings })
    support.raises("ValueError", "16 times", normalize, "a")
    support.raises("ValueError", "16 times", components.decoder({ type = "Sequence", decoders = doublings }), { "a" })
    support.raises("ValueError", "16 times", components.decoder(replace("a", ("a"):rep(99))), repeated(99, "a"))
    assert.equal(33000, #components.normalizer({ type = "NFKC" })(("\239\183\186"):rep(1000)))
  end)

  it("may not have over 256 parts", function()
    local sequence = { type = "Sequence", normalizers = repeated(16, { type = "NFC" }) }
    sequence = { type = "Sequence", normalizers = repeated(16, sequence) }
    support.raises("ValueError", "256 parts", components.normalizer, sequence)
    local template = { type = "TemplateProcessing", single = repeated(257, {}), pair = {}, special_tokens = {} }
    support.raises("ValueError", "256 parts", components.layouts, template)
  end)
end)
