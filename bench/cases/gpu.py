"""CUDA, beside PyTorch on the same card. These cases exist only where PyTorch sees one; `make bench-gpu` runs them."""

import time

import torch
import torch.nn.functional as F
from cases import language
from harness import Peer, Race, case

DEVICE = "cuda"
gpu_case = case if torch.cuda.is_available() else lambda name: lambda make: make


class OnGpu(Peer):
    """A turn ends when the card has finished, as wick's does."""

    def __init__(self, call, name="PyTorch"):
        super().__init__(name, call)

    @torch.inference_mode()
    def result(self):
        return self.call().cpu()

    @torch.inference_mode()
    def seconds(self, threads, repeats):
        start = time.perf_counter()
        for _ in range(repeats):
            self.call()
        torch.cuda.synchronize()
        return time.perf_counter() - start


class Bandwidth(OnGpu):
    """The memory's limit: the time of a copy within the card that moves as many bytes."""

    def __init__(self, moved_bytes, peer):
        source = torch.empty(moved_bytes // 2, dtype=torch.uint8, device=DEVICE)
        target = torch.empty_like(source)
        super().__init__(lambda: target.copy_(source), "a copy")
        self.result = peer.result


def race(wick, peer, targets, moved_bytes=0, tolerance=1e-3, **inputs):
    on_card = {name: tensor.to(DEVICE) for name, tensor in inputs.items()}
    peers = [OnGpu(lambda: peer(**on_card))]
    if moved_bytes:
        peers.append(Bandwidth(moved_bytes, peers[0]))
    setup = "".join(f"{name} = {name}:cuda()\n" for name in inputs)
    return Race(wick, peers, inputs, setup, targets, atol=tolerance, rtol=tolerance)


@gpu_case("gpu/tiny-add")
def tiny_add():
    return race("x + y", lambda x, y: x + y, {"PyTorch": 2}, x=torch.randn(16), y=torch.randn(16))


# By name: wick's code, PyTorch's, and how many times it moves its input's size.
MEMORY_BOUND = {
    "add": ("x + 1", lambda x: x + 1, 2),
    "gelu": ("F.gelu(x)", F.gelu, 2),
    "sum": ("x:mean()", torch.mean, 1),
    "sum-rows": ("x:mean(2)", lambda x: x.mean(1), 1),
    "sum-columns": ("x:mean(1)", lambda x: x.mean(0), 1),
    "softmax": ("x:softmax(2)", lambda x: x.softmax(1), 2),
    "layer-norm": ("F.layer_norm(x, { 4096 })", lambda x: F.layer_norm(x, (4096,)), 2),
}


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


@gpu_case("gpt2/gpu-decode")
def decode():
    return language.decode(DEVICE, OnGpu)
