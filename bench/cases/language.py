"""The published language models beside transformers, in float32 unless a case says otherwise."""

import functools
import json
import warnings
from pathlib import Path

import torch
from harness import PEAK_BYTES, Budget, PyTorch, Race, case, lua_string

GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
INPUTS = json.loads((Path(__file__).parents[2] / "spec/models/published/inputs.json").read_text())
PROMPT_TOKENS, NEW_TOKENS = 4, 32


def load(name, dtype="float32", device="cpu"):
    options = f"{{ dtype = {lua_string(dtype)}, device = {lua_string(device)} }}"
    return f"local model, companion = wick.models.from_pretrained({lua_string(name)}, {options})\n"


def quiet_transformers():
    import transformers

    warnings.simplefilter("ignore", FutureWarning)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@functools.cache
def reference(name, device="cpu", dtype="float32"):
    transformers = quiet_transformers()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype)).eval()
    return model.to(device), torch.tensor([tokenizer.encode(INPUTS["paragraph"])], device=device)


def prompt(name, target):
    model, ids = reference(name)
    ids = ids.narrow(1, 0, 128)
    peers = [PyTorch(lambda: model(ids, use_cache=False).logits)]
    return Race("model(ids)", peers, {"ids": ids}, load(name), targets={"PyTorch": target}, atol=1e-3, rtol=0)


def decode(device="cpu", peer=PyTorch, name=GPT2, dtype="float32", target=2, options="{}"):
    model, ids = reference(name, device, dtype)
    ids = ids[:, :PROMPT_TOKENS]

    # A bare loop, which is quicker than transformers' generate.
    def generate():
        tokens, cache = [ids], None
        for _ in range(NEW_TOKENS):
            output = model(tokens[-1], past_key_values=cache, logits_to_keep=1)
            cache = output.past_key_values
            tokens.append(output.logits.argmax(-1))
        return torch.cat(tokens[1:], 1)[0]

    # In halves, rounding soon sends the two down different texts, so only the first token is compared.
    compared = NEW_TOKENS if dtype == "float32" else 1
    wick = f'wick.tensor(model:generate(ids[1]:tolist(), {NEW_TOKENS}, {options}), {{ dtype = "int64" }})'
    wick, peers = f"{wick}:narrow(1, 1, {compared})", [peer(lambda: generate()[:compared])]
    setup = load(name, dtype, device) + "model.config.eos_token_id = nil"
    return Race(wick, peers, {"ids": ids.cpu()}, setup, {"PyTorch": target}, atol=0, rtol=0, steps=NEW_TOKENS)


def memory(name, dtype="float32", run=f"model:generate({{ 464, 3139, 286, 4881 }}, {NEW_TOKENS})"):
    script = f"""
        local wick = require "wick"
        {load(name, dtype)}
        {run}
        local bytes = 0
        for _, parameter in ipairs(model:parameters()) do bytes = bytes + parameter:element_size() * parameter:numel() end
        print({PEAK_BYTES} / bytes)
    """
    return Budget(script, 1.15, "x the weights")


case("gpt2/prompt-128")(lambda: prompt(GPT2, 1.3))
case("gpt2/decode")(decode)
case("gpt2/decode-eager")(lambda: decode(options="{ compile = false }"))
case("gpt2/memory")(lambda: memory(GPT2))
case("llama/prompt-128")(lambda: prompt(SMOLLM, 1.5))
case("llama/decode")(lambda: decode(name=SMOLLM, target=1.5))
case("llama/decode-bfloat16")(lambda: decode(name=SMOLLM, dtype="bfloat16", target=1.5))
case("llama/memory")(lambda: memory(SMOLLM, "bfloat16"))
