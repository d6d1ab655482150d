"""Operators that wait for memory, on a tensor far larger than the caches, beside the limit that memory sets."""

import torch
import torch.nn.functional as F
from harness import THREADS, PyTorch, Race, case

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


class Bandwidth(PyTorch):
    """The memory's limit: the time of a copy within the device that moves as many bytes."""

    def __init__(self, moved_bytes, peer, device="cpu"):
        source = torch.ones(moved_bytes // 2, dtype=torch.uint8, device=device)
        target = torch.empty_like(source)
        super().__init__(lambda: target.copy_(source))
        self.name, self.threads, self.result = "a copy", (THREADS,), peer.result


def race(wick, call, passes):
    x = torch.randn(16384, 4096)
    peer = PyTorch(lambda: call(x))
    return Race(wick, [peer, Bandwidth(passes * x.nbytes, peer)], {"x": x}, targets={"a copy": 0.9}, atol=1e-3)


for title, work in MEMORY_BOUND.items():
    case(f"bandwidth/{title}")(lambda work=work: race(*work))
