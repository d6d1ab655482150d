"""The published encoders and tokenizers in steady state, and every model from process start to its first result."""

import copy
import dataclasses
import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from cases.language import GPT2, INPUTS, SMOLLM, load, memory, quiet_transformers
from harness import LUA, Failure, OnnxRuntime, Peer, PyTorch, Race, TorchCompile, case, lua_string, show_time

MINILM, RESNET, VIT = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k", "google/vit-base-patch16-224"
CAT = lua_string(Path(__file__).parents[2] / "examples/cat.jpg")


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


def forward(name, model, x, compiled, targets):
    peers = [PyTorch(lambda: model(x))] + ([OnnxRuntime(model, x)] if "ONNX Runtime" in targets else [])
    if x.ndim == 4:  # Of two peers with one name, the quicker counts.
        turned, image = (each.to(memory_format=torch.channels_last) for each in (copy.deepcopy(model), x))
        peers.append(PyTorch(lambda: turned(image)))
    if compiled:
        peers.append(TorchCompile(model, x))
    setup = load(name) + ("model = wick.compile(model)" if compiled else "")
    return Race("model(x)", peers, {"x": x}, setup, targets, atol=1e-3, rtol=0)


def minilm(compiled):
    model = FirstOutput(quiet_transformers().AutoModel.from_pretrained(MINILM)).eval()
    return forward(MINILM, model, torch.randint(1000, 9000, (1, 16)), compiled, {"PyTorch": 3, "ONNX Runtime": 1.2})


def resnet(compiled):
    import timm

    model = timm.create_model("hf-hub:" + RESNET, pretrained=True).eval()
    return forward(RESNET, model, torch.randn(1, 3, 224, 224), compiled, {"PyTorch": 3, "ONNX Runtime": 1})


def vit():
    model = FirstOutput(quiet_transformers().AutoModelForImageClassification.from_pretrained(VIT)).eval()
    return forward(VIT, model, torch.randn(1, 3, 224, 224), False, {"PyTorch": 1.5})


def tokenize(name):
    import tokenizers

    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer, text = tokenizers.Tokenizer.from_pretrained(name), (INPUTS["paragraph"] + INPUTS["sentences"][2]) * 100
    tokenizer.no_truncation()
    peer = Peer("tokenizers", lambda: tokenizer.encode_batch_fast([text])[0].ids)
    setup = f"local tokenizer, text = wick.Tokenizer.from_pretrained({lua_string(name)}), {lua_string(text)}"
    return Race('wick.tensor(tokenizer:encode(text), { dtype = "int64" })', [peer], {}, setup, {"tokenizers": 1})


@dataclasses.dataclass
class Start:
    """Two programs that must print the same, each timed as a whole process with its files in the cache."""

    name: str
    lua: str  # an expression that sees model and companion
    python: str  # a program that sees name

    def once(self, command, offline):
        start, variables = time.perf_counter(), {**os.environ, "HF_HUB_OFFLINE": str(int(offline))}
        process = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
        if process.returncode:
            raise Failure(process.stderr)
        return time.perf_counter() - start, process.stdout

    def run(self, rounds):
        wick = [LUA, "-e", f'local wick = require "wick"\n{load(self.name)}print({self.lua})']
        peer = [sys.executable, "-c", f"import torch\ntorch.set_grad_enabled(False)\nname = {self.name!r}\n{self.python}"]
        printed = [self.once(command, False)[1] for command in (wick, peer)]
        if printed[0] != printed[1]:
            raise Failure(f"wick and PyTorch print {printed}")
        if not rounds:
            return "agrees"
        own, other = (min(self.once(command, True)[0] for _ in range(min(rounds, 3))) for command in (wick, peer))
        verdict = "meets" if other / own >= 10 else "MISSES"
        return f"wick {show_time(own)} | PyTorch {show_time(other)} ({other / own:.1f}x, {verdict} 10x)"


def start_language(name):
    python = """from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name, dtype="float32")
print(tokenizer.decode(model(**tokenizer("The dragon said", return_tensors="pt")).logits[0, -1].argmax()))"""
    return Start(name, 'wick.models.generate(model, companion, "The dragon said", { max_new_tokens = 1 })', python)


def start_minilm():
    python = """from transformers import AutoModel, AutoTokenizer
batch = AutoTokenizer.from_pretrained(name)("A red dragon.", return_tensors="pt")
print(AutoModel.from_pretrained(name)(**batch)[0].mean(1).argmax().item())"""
    return Start(MINILM, 'model:embed(companion("A red dragon.")):argmax():item() - 1', python)


CLASSIFY = f"model(companion({CAT})):argmax():item() - 1"


def start_resnet():
    python = f"""import PIL.Image, timm
model = timm.create_model("hf-hub:" + name, pretrained=True).eval()
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
print(model(prepare(PIL.Image.open({CAT}))[None]).argmax().item())"""
    return Start(RESNET, CLASSIFY, python)


def start_vit():
    python = f"""import PIL.Image
from transformers import AutoImageProcessor, AutoModelForImageClassification
batch = AutoImageProcessor.from_pretrained(name)(PIL.Image.open({CAT}), return_tensors="pt")
print(AutoModelForImageClassification.from_pretrained(name)(**batch).logits.argmax().item())"""
    return Start(VIT, CLASSIFY, python)


case("minilm/16-tokens")(lambda: minilm(False))
case("minilm/16-tokens-compiled")(lambda: minilm(True))
case("resnet/one-image")(lambda: resnet(False))
case("resnet/one-image-compiled")(lambda: resnet(True))
case("vit/one-image")(vit)
case("vit/memory")(lambda: memory(VIT, run=f"model(companion({CAT}))"))
case("tokenizer/bpe")(lambda: tokenize(GPT2))
case("tokenizer/wordpiece")(lambda: tokenize(MINILM))
case("start/gpt2")(lambda: start_language(GPT2))
case("start/llama")(lambda: start_language(SMOLLM))
case("start/minilm")(start_minilm)
case("start/resnet")(start_resnet)
case("start/vit")(start_vit)
