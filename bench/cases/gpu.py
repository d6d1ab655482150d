"""CUDA, beside PyTorch on the same card. These cases exist only where PyTorch sees one; `make bench-gpu` runs them."""

import itertools

import torch
import torch.nn.functional as F
from cases import language, training
from cases.bandwidth import MEMORY_BOUND, Bandwidth
from harness import THREADS, PyTorch, Race, case

DEVICE = "cuda"
gpu_case = case if torch.cuda.is_available() else lambda name: lambda make: make


class OnGpu(PyTorch):
    def __init__(self, call, name="PyTorch"):
        super().__init__(call)
        self.name, self.threads = name, (THREADS,)


def race(wick, peer, targets, moved_bytes=0, tolerance=1e-3, **inputs):
    on_card = {name: tensor.to(DEVICE) for name, tensor in inputs.items()}
    peers = [OnGpu(lambda: peer(**on_card))]
    if moved_bytes:
        peers.append(Bandwidth(moved_bytes, peers[0], DEVICE))
    return Race(wick, peers, inputs, targets=targets, atol=tolerance, rtol=tolerance, device=DEVICE)


@gpu_case("gpu/tiny-add")
def tiny_add():
    return race("x + y", lambda x, y: x + y, {"PyTorch": 2}, x=torch.randn(16), y=torch.randn(16))


def memory_bound(wick, peer, passes, dtype):
    x = torch.randn(16384, 4096, dtype=dtype)
    return race(wick, peer, {"a copy": 0.85}, passes * x.nbytes, 1e-3 if dtype == torch.float32 else 2e-2, x=x)


for title, work in MEMORY_BOUND.items():
    for suffix, element in {"": torch.float32, "-bfloat16": torch.bfloat16}.items():
        gpu_case(f"gpu/{title}{suffix}")(lambda work=work, element=element: memory_bound(*work, element))


@gpu_case("gpu/matmul-bfloat16")
def matmul():
    x, y = (torch.randn(4096, 4096, dtype=torch.bfloat16) / 8 for _ in range(2))
    return race("x:mm(y)", lambda x, y: x @ y, {"PyTorch": 0.95}, tolerance=2e-2, x=x, y=y)


@gpu_case("gpu/pinned-copy")
def pinned_copy():
    x = torch.randn(1 << 24).pin_memory()
    peers = [OnGpu(lambda: x.to(DEVICE, non_blocking=True))]
    return Race('x:to("cuda", { non_blocking = true })', peers, {"x": x}, "x = x:pin_memory()", {"PyTorch": 0.95})


def attention(batch, heads, shared_heads, length, depth, masked=False):
    """Causal, or else with a quarter of the keys masked."""
    q, k, v = (torch.randn(batch, count, length, depth).bfloat16() for count in (heads, shared_heads, shared_heads))
    inputs = {"mask": torch.rand(batch, 1, length, length) < 0.75} if masked else {}

    def peer(q, k, v, mask=None):
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=not masked, enable_gqa=shared_heads < heads)

    wick = "F.scaled_dot_product_attention(q, k, v, mask, { is_causal = not mask, enable_gqa = true })"
    return race(wick, peer, {"PyTorch": 0.95}, tolerance=2e-2, q=q, k=k, v=v, **inputs)


gpu_case("gpu/attention-causal")(lambda: attention(4, 32, 8, 4096, 128))
gpu_case("gpu/attention-padded")(lambda: attention(8, 12, 12, 1000, 64))
gpu_case("gpu/attention-masked")(lambda: attention(32, 12, 12, 512, 64, masked=True))

gpu_case("gpu/training")(lambda: training.race(training.TASKS["mlp"], 3, device=DEVICE))
gpu_case("gpu/training-compiled")(lambda: training.race(training.TASKS["mlp"], 10, compiled=True, device=DEVICE))


class StaticGpt2(torch.nn.Module):
    """Gives the next token, over a cache of fixed size, so that a step compiles whole and replays as one graph."""

    def __init__(self, model, length):
        super().__init__()
        self.body, self.heads = model.transformer, model.config.n_head
        shape = (1, self.heads, length, model.config.n_embd // self.heads)
        self.caches = [[self.body.wte.weight.new_zeros(shape) for _ in "kv"] for _ in self.body.h]
        self.places = torch.arange(length, device=DEVICE)
        for tensor in [self.places, *itertools.chain(*self.caches)]:
            torch._dynamo.mark_static_address(tensor)

    def forward(self, ids, positions):
        x, seen = self.body.wte(ids) + self.body.wpe(positions), self.places <= positions[:, None]
        for block, (keys, values) in zip(self.body.h, self.caches):
            q, k, v = block.attn.c_attn(block.ln_1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            keys[:, :, positions], values[:, :, positions] = k, v
            x = x + block.attn.c_proj(F.scaled_dot_product_attention(q, keys, values, seen).transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        return F.linear(self.body.ln_f(x[:, -1:]), self.body.wte.weight).argmax(-1)


def generator_with_graphs(dtype):
    model, ids = language.reference(language.GPT2, DEVICE, dtype)
    ids, length = ids[:, : language.PROMPT_TOKENS], language.PROMPT_TOKENS + language.NEW_TOKENS
    static = StaticGpt2(model, length)
    step = torch.compile(static, mode="reduce-overhead", fullgraph=True, dynamic=False)
    places = [part.clone() for part in static.places.split([ids.size(1)] + [1] * language.NEW_TOKENS)]

    def generate():
        tokens = [ids]
        for positions in places[:-1]:
            tokens.append(step(tokens[-1], positions).clone())  # the next replay overwrites it
        return torch.cat(tokens[1:], 1)[0]

    return generate


gpu_case("gpt2/gpu-decode")(lambda: language.decode(DEVICE, OnGpu))
gpu_case("gpt2/gpu-decode-eager")(lambda: language.decode(DEVICE, OnGpu, options="{ compile = false }"))


@gpu_case("gpt2/gpu-decode-bfloat16")
def decode_in_bfloat16():
    contest, generate = language.decode(DEVICE, OnGpu, dtype="bfloat16", target=5), generator_with_graphs("bfloat16")
    contest.peers.append(OnGpu(lambda: generate()[:1], "torch.compile"))
    contest.targets["torch.compile"] = 1.2
    return contest
