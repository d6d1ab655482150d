"""The cost of a call, of starting, and of leaving memory to the collector."""

import torch
from harness import PEAK_BYTES, Budget, NumPy, OnnxRuntime, PyTorch, Race, TorchCompile, case


@case("runtime/add-16")
def add():
    a, b = torch.randn(2, 16)
    x, y = a.numpy(), b.numpy()
    peers = [PyTorch(lambda: a + b), NumPy(lambda: x + y)]
    return Race("a + b", peers, {"a": a, "b": b}, targets={"PyTorch": 5, "NumPy": 2})


def one_row(call, more_setup, targets):
    nn, x = torch.nn, torch.randn(1, 64)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 8)).eval()
    setup = """
        local model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 8))
        model:eval():load_state_dict(inputs, { strict = false })
    """
    peers = [PyTorch(lambda: model(x)), OnnxRuntime(model, x)] + ([TorchCompile(model, x)] if more_setup else [])
    return Race(call, peers, {"x": x, **model.state_dict()}, setup + more_setup, targets)


case("runtime/mlp-one-row")(lambda: one_row("model(x)", "", {"PyTorch": 8}))


@case("runtime/require")
def require():
    return Budget('local start = os.clock(); require "wick"; print((os.clock() - start) * 1e3)', 5, " ms", tries=5)


def temporaries(heap_megabytes):
    script = f"""
        local wick, heap = require "wick", {{}}
        while collectgarbage("count") < {heap_megabytes} * 1024 do heap[#heap + 1] = {{ #heap }} end
        local a = wick.ones(65536)
        for _ = 1, math.ceil(100e9 / (4 * #a)) do local _ = a + a end
        print({PEAK_BYTES} / 1e6)
    """
    return Budget(script, 300, " MB")


case("runtime/100-GB")(lambda: temporaries(0))
case("runtime/100-GB-large-heap")(lambda: temporaries(50))
