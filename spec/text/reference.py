"""Writes reference.json: small tokenizers of each sort and some chat templates, with what `tokenizers` and
`transformers` make of them."""

import json
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p
from transformers.utils.chat_template_utils import render_jinja_template

HERE = Path(__file__).parent
INPUTS = json.loads((HERE / "../models/published/inputs.json").read_text())
TEXTS = [
    "",
    " ",
    INPUTS["scripts"],
    "The  keeper's 1234 boats, aaaaaaa... <s>at</s> the <mask>  rocks",
    "<s>lamp lamps (lamp) NOTEBOOK <end>  x--y-z- é ☃",
    "w" * 120 + " winter ☃☃ a\u0301\u0323\u0302\u0316",
]
ADDED = [
    AddedToken("<mask>", lstrip=True, special=True),
    AddedToken("<end>", rstrip=True, normalized=False),
    AddedToken("lamp", single_word=True),
    AddedToken("Notebook"),
    AddedToken("é ☃", normalized=False),
]
SPECIAL = ["<unk>", "<s>", "</s>"]
LLAMA3 = r"(?i:'s|'t|'re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s[\p{L}\p{N}]]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def trained(model, normalizer=None, pre_tokenizer=None, post_processor=None, decoder=None, alphabet=(), more=()):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.post_processor, tokenizer.decoder = post_processor, decoder
    kind = trainers.BpeTrainer if isinstance(model, models.BPE) else trainers.WordPieceTrainer
    trainer = kind(vocab_size=130 + len(alphabet), special_tokens=SPECIAL, initial_alphabet=list(alphabet))
    tokenizer.train_from_iterator([INPUTS["paragraph"], "aaaaaaa 12 34 -- мир 世界 " * 3], trainer)
    spec = json.loads(tokenizer.to_str())
    for token in more:
        spec["model"]["vocab"][token] = len(spec["model"]["vocab"])
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_tokens(ADDED)
    return tokenizer


BYTES = {"decoder": decoders.ByteLevel(), "alphabet": p.ByteLevel.alphabet()}
TEMPLATE = processors.TemplateProcessing("<s> $A", "<s> $A </s>:1 $B:1", [("<s>", 1), ("</s>", 2)])
TOKENIZERS = {
    "gpt2": trained(models.BPE(), None, p.ByteLevel(True), processors.RobertaProcessing(("</s>", 2), ("<s>", 1)), **BYTES),
    "llama3": trained(
        models.BPE(ignore_merges=True),
        n.NFC(),
        p.Sequence([p.Split(Regex(LLAMA3), "isolated"), p.ByteLevel(False, use_regex=False)]),
        processors.Sequence([processors.ByteLevel(), TEMPLATE]),
        more=["Ġboats"],
        **BYTES,
    ),
    "llama2": trained(
        models.BPE(unk_token="<unk>", byte_fallback=True),
        n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁")]),
        None,
        TEMPLATE,
        decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]),
        more=[f"<0x{byte:02X}>" for byte in range(256)],
    ),
    "metaspace": trained(
        models.BPE(unk_token="<unk>", fuse_unk=True),
        n.Sequence([n.NFKC(), n.Strip()]),
        p.Sequence([p.Metaspace(prepend_scheme="first"), p.Digits(), p.Split("-", "merged_with_previous")]),
        decoder=decoders.Metaspace(),
    ),
    "bert": trained(
        models.WordPiece(unk_token="<unk>"),
        n.BertNormalizer(),
        p.BertPreTokenizer(),
        processors.BertProcessing(("</s>", 2), ("<s>", 1)),
        decoders.WordPiece(),
    ),
    "words": trained(
        models.WordPiece(unk_token="<unk>"),
        n.Sequence([n.NFKD(), n.StripAccents(), n.Lowercase()]),
        p.Sequence([p.Whitespace(), p.Punctuation()]),
    ),
}

# Each shows something that PCRE2 would otherwise take in another sense.
PATTERNS = r"(?=(\d{3})+(?!\d)) ^ $ a*|b \b \B \w+ \W+ [\w]+ \h+ \v \d{,2} \u4e16 \p{Han}+ \P{Han}+ [\p{Katakana}]+".split()
PATTERN_TEXT = "12345678 abba\nहिन्दी x_y ²Ⅷ Ⓐ\x0b世界、カター。"


def marked(pattern):
    """The text with a bar for each match, and the pieces that a split makes of it."""
    pieces = p.Split(Regex(pattern), "isolated").pre_tokenize_str(PATTERN_TEXT)
    return [pattern, n.Replace(Regex(pattern), "|").normalize_str(PATTERN_TEXT), [piece for piece, _ in pieces]]


MESSAGES = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "Héllo\n"},
    {"role": "assistant", "content": "<think>hm</think>\n\nHi"},
]
TEMPLATES = [
    "{{ bos_token }}{% for m in messages %}{{ '<' + m['role'] + '>\\n' + m.content | trim }}{% endfor %}"
    "{% if add_generation_prompt and tools is not defined or tools is none %}<go>{% endif %}\n",
    "{# note #}\n{% for m in messages[1:] %}\n  {% if loop.first %}\n    first\n  {%- elif loop.index0 % 2 != 1 %}\n"
    "odd\n  {% else -%}\n  {{ loop.index ~ '/' ~ loop.length }}\n  {%+ endif +%}\n{% endfor %}",
    "{% set ns = namespace(n=0, last=none) %}{% for m in messages[::-1] if m.role not in ['system', 'tool'] %}"
    "{% set ns.n = ns.n + m.content|length %}{% set ns.last = m.role %}{% set lost = 1 %}{% endfor %}"
    "{{ ns.n }} {{ ns.last }} {{ lost }} {{ -1 + 2 * 3 // 2 }} {{ (1 == 1) != (2 < 1) }} {{ 'a' if [] else \"b\\\"\" }}",
    "{{ messages[-1].content.split('</think>')[-1].lstrip('\\n') }}{{ messages[1].content[1:3] }}"
    "{{ messages | selectattr('role', 'equalto', 'user') | list | length }}{{ messages[0].get('name', 'x') }}"
    "{{ missing | default('d') }}{{ messages[0].role.startswith('sys') }}{{ ('a', 'b') | join('-') | upper }}"
    "{% for k, v in {'a': {'b': 1}}.items() %}{{ k }}{{ v.b }}{% endfor %}{{ 'role' in messages[0] }}"
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i > 3 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% for m in messages %}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.previtem.role if loop.previtem }}"
    "{{ loop.nextitem is defined }}{% endfor %}{{ tools is none }}{{ messages[:0] == [] }}{{ [1, [2]] != [1, [3]] }}"
    "{{ 'a-b-c'.split('-', 1)[1] }}{{ 'aaa'.replace('a', 'b', 2) }}{{ '\\u00a0\\u00e9 \\u3000' | trim }}"
    "{{ messages[0] | length }}",
]


def results(tokenizer):
    ids = [tokenizer.encode(text).ids for text in TEXTS]
    made = {"file": tokenizer.to_str(), "ids": ids, "decoded": [tokenizer.decode(row, False) for row in ids]}
    made["backwards"] = tokenizer.decode(ids[2][::-1])
    tokenizer.enable_truncation(21)
    pair = tokenizer.encode(TEXTS[3], TEXTS[4])
    return made | {"pair": pair.ids, "pair_types": pair.type_ids}


def rendered(template):
    return render_jinja_template([MESSAGES], chat_template=template, add_generation_prompt=True, bos_token="<s>")[0][0]


reference = {
    "texts": TEXTS,
    "tokenizers": {name: results(tokenizer) for name, tokenizer in TOKENIZERS.items()},
    "pattern_text": PATTERN_TEXT,
    "patterns": [marked(pattern) for pattern in PATTERNS],
    "messages": MESSAGES,
    "templates": [[template, rendered(template)] for template in TEMPLATES],
}
(HERE / "reference.json").write_text(json.dumps(reference, ensure_ascii=False, separators=(",", ":")) + "\n")
