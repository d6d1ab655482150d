"""The published GPT-2, beside transformers. `make bench` downloads it to the folder that GPT2 names."""

import functools
import os
import warnings

import torch
from harness import PEAK_BYTES, Budget, PyTorch, Race, case, lua_string

FOLDER = os.environ.get("GPT2", ".models/openai-community/gpt2")
TEXT = (
    "A lighthouse keeper writes down the weather every hour, and by winter the notebook has become a story. It begins "
    "with calm seas and a supply boat that arrives on time. In October the wind turns north, the gulls leave the rocks, "
    "and the entries grow shorter. One page records only the height of the waves; the next lists what is left in the "
    "pantry. There is a gap of three days in December that nobody has been able to explain. When the writing resumes, "
    "it is in pencil, and it describes a fishing boat at anchor in the bay, with its lamps lit and no one on deck. "
    "Historians still argue about what happened next, though the keeper himself lived for another forty years."
)
NEW_TOKENS = 32

BUILD = 'local model = wick.models.GPT2({}, { device = "meta" })\n'
STATE = f"wick.load({lua_string(FOLDER + '/model.safetensors')})"
LOAD = f'{BUILD} model:to_empty("cpu"):load_state_dict({STATE})\n'


@functools.cache
def reference(device):
    import transformers

    warnings.simplefilter("ignore", FutureWarning)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(FOLDER)
    model = transformers.GPT2LMHeadModel.from_pretrained(FOLDER).eval()
    return model.to(device), torch.tensor([tokenizer.encode(TEXT)], device=device)


@case("gpt2/prompt-128")
def prompt():
    model, ids = reference("cpu")
    ids = ids.narrow(1, 0, 128)
    peers = [PyTorch(lambda: model(ids, use_cache=False).logits)]
    return Race("model(ids)", peers, {"ids": ids}, LOAD, targets={"PyTorch": 1.1}, atol=1e-3, rtol=0)


@case("gpt2/decode")
def decode(device="cpu", peer=PyTorch):
    model, ids = reference(device)
    ids = ids[:, :4]

    # A bare loop, which is quicker than transformers' generate.
    def generate():
        tokens, cache = [ids], None
        for _ in range(NEW_TOKENS):
            output = model(tokens[-1], past_key_values=cache, logits_to_keep=1)
            cache = output.past_key_values
            tokens.append(output.logits.argmax(-1))
        return torch.cat(tokens[1:], 1)[0]

    wick = f'wick.tensor(model:generate(ids[1]:tolist(), {NEW_TOKENS}), {{ dtype = "int64" }})'
    setup = f"{LOAD} model:to({lua_string(device)})"
    return Race(wick, [peer(generate)], {"ids": ids.cpu()}, setup, {"PyTorch": 2}, atol=0, rtol=0, steps=NEW_TOKENS)


def memory(load):
    script = f"""
        local wick = require "wick"
        {load}
        model:generate({{ 464, 3139, 286, 4881 }}, {NEW_TOKENS})
        local bytes = 0
        for _, parameter in ipairs(model:parameters()) do bytes = bytes + 4 * parameter:numel() end
        print({PEAK_BYTES} / bytes)
    """
    return Budget(script, 1.15, "x the weights")


case("gpt2/memory-to_empty")(lambda: memory(LOAD))
case("gpt2/memory-assign")(lambda: memory(f"{BUILD} model:load_state_dict({STATE}, {{ assign = true }})"))
