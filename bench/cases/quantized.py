"""Quantised GPT-2 beside llama.cpp, and quantised ResNet-18 beside ONNX Runtime's float32.

llama.cpp comes through llama-cpp-python, which pip compiles for this processor. The text is the King James Bible's
Genesis, which is in the public domain, from Debian's bible-kjv."""

import contextlib
import functools
import json
import subprocess
import tempfile
from pathlib import Path

import safetensors.numpy
import torch
from harness import THREADS, Budget, OnnxRuntime, Peer, Race, case

from cases.language import GPT2, NEW_TOKENS, load, reference
from cases.vision import RESNET, resnet_18

WINDOWS, WINDOW = 8, 512
LOAD = load(GPT2)


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


@functools.cache
def float_file():
    import gguf
    from huggingface_hub import hf_hub_download

    path = f"{scratch().name}/float32.gguf"
    config = json.loads(Path(hf_hub_download(GPT2, "config.json")).read_text())
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, array in safetensors.numpy.load_file(hf_hub_download(GPT2, "model.safetensors")).items():
        if not name.endswith(".attn.bias"):
            renamed = names.get_name(f"transformer.{name}", (".weight", ".bias"))
            writer.add_tensor(renamed, array.T.copy() if ".c_" in name else array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@functools.cache
def llama(bits):
    """Q8_0 or Q4_0, as llama-quantize makes them."""
    import llama_cpp

    llama_cpp._logger.set_verbose(False)
    path, settings = f"{scratch().name}/{bits}.gguf", llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_Q{bits}_0")
    llama_cpp.llama_model_quantize(float_file().encode(), path.encode(), settings)
    return llama_cpp.llama_model_load_from_file(path.encode(), llama_cpp.llama_model_default_params())


class LlamaCpp(Peer):
    """`call` is given this peer, to feed."""

    def __init__(self, bits, call=None):
        import llama_cpp

        super().__init__("llama.cpp", lambda: call(self), {1, THREADS})
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = WINDOW, THREADS, THREADS
        self.api, self.batch, self.length = llama_cpp, llama_cpp.llama_batch_init(WINDOW, 0, 1), 0
        self.context = llama_cpp.llama_init_from_model(llama(bits), settings)
        self.words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(llama(bits)))

    def setting(self, threads):
        self.api.llama_set_n_threads(self.context, threads, threads)
        return contextlib.nullcontext(self.call)

    def forget(self):
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)
        self.length = 0

    def feed(self, ids):
        batch = self.batch
        batch.n_tokens = len(ids)
        for i, token in enumerate(ids):
            batch.token[i], batch.pos[i], batch.logits[i] = token, self.length + i, True
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
        self.length += len(ids)
        self.api.llama_decode(self.context, batch)

    def logits(self):
        import numpy

        shape = (self.batch.n_tokens, self.words)
        return torch.from_numpy(numpy.ctypeslib.as_array(self.api.llama_get_logits(self.context), shape))


def decode(bits):
    """Both are fed the same tokens, as two roundings of a model need not choose the same."""
    ids = reference(GPT2)[1][:, :NEW_TOKENS]
    tokens = ids[0].tolist()

    def feed(peer):
        peer.forget()
        for token in tokens:
            peer.feed([token])
        return peer.logits()[0].softmax(0)

    setup = f"""{LOAD}
        wick.quantize(model, {{ bits = {bits} }})
        local step, memory = wick.compile(model.step), model:new_cache({NEW_TOKENS}).memory
        local positions = wick.arange(1, {NEW_TOKENS} + 1)
        local function feed()
          local logits
          for i = 1, {NEW_TOKENS} do logits = step(model, ids:narrow(2, i, 1), positions:narrow(1, i, 1), memory) end
          return logits:flatten():softmax(1)
        end
    """
    return Race("feed()", [LlamaCpp(bits, feed)], {"ids": ids}, setup, {"llama.cpp": 1.1}, 0.15, steps=NEW_TOKENS)


def prompt(bits):
    ids = reference(GPT2)[1][:, :128]

    def feed(peer):
        peer.forget()
        peer.feed(ids[0].tolist())
        return peer.logits()[-1].softmax(0)

    setup = f"{LOAD} wick.quantize(model, {{ bits = {bits} }})"
    return Race("model(ids)[1][-1]:softmax(1)", [LlamaCpp(bits, feed)], {"ids": ids}, setup, atol=0.15)


@case("gpt2/bfloat16-prompt")
def bfloat16_prompt():
    """The peer is wick's own float32."""
    script = f"""
        local wick = require "wick"
        {LOAD}
        wick.set_num_threads(1)
        local ids = wick.randint(0, 50000, {{ 1, 128 }})
        local function seconds(which)
          local start = os.clock()
          wick.no_grad(wick.scope, which, ids):free()
          return os.clock() - start
        end
        local halved, wide, narrow = model:clone():bfloat16(), math.huge, math.huge
        for _ = 1, 7 do wide, narrow = math.min(wide, seconds(model)), math.min(narrow, seconds(halved)) end
        print(narrow / wide)
    """
    return Budget(script, 0.5, "x float32's time")


@functools.cache
def windows():
    import transformers

    verses = subprocess.run(["bible", "-f", "Gen1:1-Gen20:18"], capture_output=True, text=True, check=True).stdout
    text = " ".join(verse.partition(" ")[2] for verse in verses.splitlines())
    ids = transformers.AutoTokenizer.from_pretrained(GPT2).encode(text, verbose=False)
    return torch.tensor(ids[: WINDOWS * WINDOW]).view(WINDOWS, WINDOW)


def perplexity_of(logits_for):
    with torch.inference_mode():
        losses = [torch.nn.functional.cross_entropy(logits_for(ids)[:-1], ids[1:]) for ids in windows()]
    return torch.stack(losses).mean().exp().item()


def perplexity(bits):
    """At 8 bits the mark is PyTorch's float32, and at 4 it is llama.cpp's Q4_0."""
    if bits == 8:
        mark, name, limit = perplexity_of(lambda ids: reference(GPT2)[0](ids[None]).logits[0]), "float32", 1.01
    else:
        peer = LlamaCpp(bits)
        mark, name, limit = perplexity_of(lambda ids: peer.forget() or peer.feed(ids.tolist()) or peer.logits()), peer.name, 1
    script = f"""
        local wick = require "wick"
        {LOAD}
        wick.quantize(model, {{ bits = {bits} }})
        local windows = wick.tensor({str(windows().tolist()).translate(str.maketrans("[]", "{}"))}, {{ dtype = "int64" }})
        local function loss(ids)
          local logits = model(ids:unsqueeze(1))[1]:narrow(1, 1, {WINDOW - 1})
          return wick.nn.functional.cross_entropy(logits, ids:narrow(1, 2, {WINDOW - 1}) + 1):item()
        end
        local total = 0
        for i = 1, {WINDOWS} do total = total + wick.no_grad(wick.scope, loss, windows[i]) end
        print(100 * (math.exp(total / {WINDOWS}) / {mark} - 1))
    """
    return Budget(script, round(100 * (limit - 1)), f"% over {name}'s {mark:.2f}")


for bits in (8, 4):
    for make in (decode, prompt, perplexity):
        case(f"gpt2/{bits}-bit-{make.__name__}")(functools.partial(make, bits))


@case("vision/resnet-18-int8")
def resnet():
    model, x = resnet_18()
    setup = f"{RESNET} local compiled = wick.compile(wick.quantize(model))"
    inputs = {"x": x, **model.state_dict()}
    return Race("compiled(x)", [OnnxRuntime(model, x)], inputs, setup, {"ONNX Runtime": 2}, atol=0.01)
