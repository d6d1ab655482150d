local json = require "wick.json"
local support = require "spec.support"
local utils = require "pl.utils"
local wick = require "wick"

local reference = json.read("spec/text/reference.json")

local function from_text(file, config)
  local tokenizer
  support.with_folder(function(folder)
    assert(utils.writefile(folder .. "/tokenizer.json", file))
    assert(utils.writefile(folder .. "/tokenizer_config.json", config or '{"bos_token": {"content": "<s>"}}'))
    tokenizer = wick.Tokenizer.from_pretrained(folder)
  end)
  return tokenizer
end

local function named(name, config)
  return from_text(reference.tokenizers[name].file, config)
end

for name, expected in pairs(reference.tokenizers) do
  describe("a tokenizer like " .. name, function()
    local tokenizer = named(name)

    it("gives the ids of the tokenizers package, and its text for them", function()
      for i, text in ipairs(reference.texts) do
        assert.same(expected.ids[i], tokenizer:encode(text), text)
        assert.equal(expected.decoded[i], tokenizer:decode(expected.ids[i]))
      end
    end)

    it("decodes ids that break characters", function()
      local ids = wick.tensor(expected.ids[3], { dtype = "int64" }):flip(1)
      assert.equal(expected.backwards, tokenizer:decode(ids, { skip_special_tokens = true }))
    end)

    it("lays out and shortens a pair", function()
      local batch = tokenizer(reference.texts[4], reference.texts[5], { max_length = 21 })
      assert.same({ expected.pair }, batch.input_ids:tolist())
      assert.same({ expected.pair_types }, batch.token_type_ids:tolist())
    end)

    it("streams the same text in whole characters", function()
      local decode, pieces = tokenizer:decode_stream(), {}
      for i, id in ipairs(expected.ids[3]) do
        pieces[i] = decode(id)
        assert.is_nil(pieces[i]:find("\239\191\189"))
      end
      assert.equal(expected.decoded[3], table.concat(pieces) .. decode())
    end)
  end)
end

describe("a tokenizer", function()
  it("streams a long run of U+FFFD with work in proportion to it", function()
    local tokenizer, text = named("gpt2", "{}"), " " .. ("\239\191\189"):rep(1000) .. " and so on"
    local ids, join, joined = tokenizer:encode(text, { add_special_tokens = false }), tokenizer.join, 0
    function tokenizer.join(tokens)
      joined = joined + #tokens
      return join(tokens)
    end
    local decode, pieces = tokenizer:decode_stream(), {}
    for i, id in ipairs(ids) do
      pieces[i] = decode(id)
    end
    assert.equal(text, table.concat(pieces) .. decode())
    assert.is_true(joined < 50 * #ids)
  end)

  it("pads a batch with its padding token", function()
    local tokenizer = named("bert", '{"pad_token": "</s>", "model_max_length": 5}')
    local a, batch = tokenizer:token_to_id("a"), tokenizer({ "a", "a a a a a" }, { truncation = true })
    assert.same({ { 1, a, 2, 2, 2 }, { 1, a, a, a, 2 } }, batch.input_ids:tolist())
    assert.same({ { 1, 1, 1, 0, 0 }, { 1, 1, 1, 1, 1 } }, batch.attention_mask:tolist())
    assert.equal("a", tokenizer:id_to_token(a))
    assert.is_nil(tokenizer:id_to_token(-1))
  end)

  it("can take a special token's name as text", function()
    local tokenizer = named("llama3")
    assert.same({ 2 }, tokenizer:encode("</s>", { add_special_tokens = false }))
    local ids = tokenizer:encode("</s>", { split_special_tokens = true })
    assert.equal("</s>", tokenizer:decode(ids, { skip_special_tokens = true }))
  end)

  it("is made from vocab.txt, with the special tokens that other files name", function()
    support.with_folder(function(folder)
      assert(utils.writefile(folder .. "/vocab.txt", "[PAD]\r\n?\r\n[CLS]\r\n[SEP]\r\n[MASK]\rKeep \n##er\r\n", true))
      assert(utils.writefile(folder .. "/tokenizer_config.json", '{"do_lower_case": false}'))
      assert(utils.writefile(folder .. "/special_tokens_map.json", '{"unk_token": "?", "pad_token": "[MASK]"}'))
      assert(utils.writefile(folder .. "/added_tokens.json", '{"lamp": 7}'))
      local tokenizer = wick.Tokenizer.from_pretrained(folder)
      assert.same({ 2, 5, 6, 1, 4, 7, 3 }, tokenizer:encode("Keeper keeper [MASK]lamp"))
      assert.equal(4, tokenizer.pad_token_id)
    end)
  end)

  it("takes one long word, and a long run of marks", function()
    local tokenizer, word = named("llama3"), ("a"):rep(200000)
    assert.equal("<s>" .. word, tokenizer:decode(tokenizer:encode(word)))
    local acute, dot = "\204\129", "\204\150"
    local sorted = tokenizer:decode(tokenizer:encode("1" .. (acute .. dot):rep(50000)))
    assert.is_true(sorted == "<s>1" .. dot:rep(50000) .. acute:rep(50000))
  end)

  it("explains wrong arguments", function()
    local tokenizer = named("bert")
    support.raises("ValueError", "not UTF-8", tokenizer.encode, tokenizer, "caf\233")
    support.raises("TypeError", "'text'", tokenizer.encode, tokenizer, 5)
    support.raises("TypeError", "'text'", tokenizer, {})
    support.raises("ValueError", "Expected 2 texts", tokenizer, { "a", "b" }, { "c" })
    support.raises("ValueError", "no room", tokenizer, "a", { max_length = 1 })
  end)

  it("refuses by name what it lacks, and names what is wrong with a file", function()
    local function refuses(kind, fragment, old, new)
      local file, count = reference.tokenizers.llama3.file:gsub(old, new, 1)
      assert.equal(1, count)
      support.raises(kind, { "tokenizer.json", fragment }, from_text, file)
    end
    refuses("NotImplementedError", '"Precompiled"', '"NFC"', '"Precompiled"')
    refuses("NotImplementedError", '"Unigram"', '"BPE"', '"Unigram"')
    refuses("NotImplementedError", "dropout", '"dropout":null', '"dropout":0.1')
    refuses("NotImplementedError", "&&", "%(%?i:", "[a-z&&b](")
    refuses("NotImplementedError", "{1,3}+", "{1,3}", "{1,3}+")
    refuses("NotImplementedError", "(?m", "%(%?i:", "(?m:")
    refuses("IOError", "Bad pattern", "%(%?i:", "((")
    refuses("IOError", "'behavior' in Split", '"Isolated"', "3")
    refuses("IOError", "Merge 1", '"merges":%[', '"merges":[["no","such"],')
    refuses("IOError", "The id of '<unk>'", '"<unk>":0', '"<unk>":1e12')
    refuses("IOError", "ends early", "}$", "")
    refuses("IOError", "git-lfs", "^", "version https://git-lfs.github.com/spec/v1\n")
  end)
end)

describe("a chat template", function()
  local tokenizer = named("llama3")

  local function render(template, messages, tokenize)
    tokenizer.chat_template = template
    local options = { add_generation_prompt = true, tokenize = tokenize or false }
    return tokenizer:apply_chat_template(messages or reference.messages, options)
  end

  it("gives transformers' text", function()
    for _, case in ipairs(reference.templates) do
      assert.equal(case[2], render(case[1]))
    end
  end)

  it("keeps a special token in a message as text", function()
    local ids = render("<s>{{ messages[0].content }}</s>", { { role = "user", content = "a</s><s>b" } }, true)
    assert.equal("<s>a</s><s>b</s>", tokenizer:decode(ids))
    assert.equal("a</s><s>b", tokenizer:decode(ids, { skip_special_tokens = true }))
    ids =
      render("{{ messages[0].role }}{{ messages[0].to[0] }}", { { role = "<s>", content = "", to = { "</s>" } } }, true)
    assert.equal("<s></s>", tokenizer:decode(ids, { skip_special_tokens = true }))
  end)

  it("says what it cannot do, and does not run for ever", function()
    support.raises("ValueError", "no chat template", render, nil)
    support.raises("ValueError", "no chat template", render, "")
    support.raises("TypeError", "'content' in call to a message", render, "x", { { role = "user" } })
    support.raises("ValueError", "roles must alternate", render, "{{ raise_exception('roles must alternate') }}")
    support.raises("NotImplementedError", "filter 'tojson'", render, "{{ messages | tojson }}")
    support.raises("ValueError", "ends early", render, "{% if true %}")
    support.raises("ValueError", "no end", render, "{{ 'a }}")
    support.raises("ValueError", "too deeply", render, "{{ " .. ("("):rep(5000) .. "1" .. (")"):rep(5000) .. " }}")
    support.raises("NotImplementedError", "argument boolean", render, "{{ '' | default('a', boolean=true) }}")
    for _, endless in ipairs({
      "{% for i in range(1000000000) %}{% endfor %}",
      "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}",
      "{% set s = 'a' %}" .. ("{% set s = s + s %}"):rep(40),
      "{% set s = 'a' %}"
        .. ("{% set s = s + s %}"):rep(20)
        .. "{% for i in range(9999) %}{{ s | length }}{% endfor %}",
      "{% set a = [] %}{% set b = [] %}" .. ("{% set a = [a, a] %}{% set b = [b, b] %}"):rep(60) .. "{{ a == b }}",
    }) do
      support.raises("ValueError", "more steps than the limit", render, endless)
    end
  end)

  it("takes a long conversation", function()
    local messages, content = {}, ("word "):rep(200)
    for i = 1, 600 do
      messages[i] = { role = "user", content = content }
    end
    assert.equal(600 * 999, #render("{% for m in messages %}{{ m.content[:999] | trim }}{% endfor %}", messages))
  end)
end)
