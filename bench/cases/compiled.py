"""What wick.compile does for a small network and an element-wise chain, and how long it takes to do it.

The compiled published models are in published.py and language.py, and the training steps in training.py.
"""

import torch
from cases.language import GPT2, load
from cases.published import RESNET
from cases.runtime import one_row
from harness import Budget, OnnxRuntime, PyTorch, Race, TorchCompile, case

case("compiled/mlp-one-row")(lambda: one_row("compiled(x)", "local compiled = wick.compile(model)", {"ONNX Runtime": 3}))


@case("compiled/mlp-one-row-out")
def mlp_with_out():
    setup = "local compiled, into = wick.compile(model), { out = wick.empty(1, 8) }"
    return one_row("compiled(x, into)", setup, {"ONNX Runtime": 3})


class Chain(torch.nn.Module):
    def forward(self, a, b):
        return ((a * b + 0.5).tanh() * a - b).relu()


def chain(size):
    module, a, b = Chain(), torch.randn(size), torch.randn(size)
    setup = "local chain = wick.compile(function(a, b) return ((a * b + 0.5):tanh() * a - b):relu() end)"
    peers = [PyTorch(lambda: module(a, b)), OnnxRuntime(module, a, b), TorchCompile(module, a, b)]
    return Race("chain(a, b)", peers, {"a": a, "b": b}, setup)


case("compiled/chain-small")(lambda: chain(256))
case("compiled/chain-large")(lambda: chain(1 << 22))


def time_to_compile(name, x):
    """The processor time of the traced call and of the first replay, which folds and packs the weights."""
    script = f"""
        local wick = require "wick"
        {load(name)}
        wick.set_grad_enabled(false)
        wick.set_num_threads(1)
        local x, compiled = {x}, wick.compile(model)
        model(x)
        local start = os.clock()
        compiled(x)
        compiled(x)
        assert(compiled.traces == 1 and not compiled.reason)
        print(os.clock() - start)
    """
    return Budget(script, 0.3, " s")


case("compiled/first-calls-resnet")(lambda: time_to_compile(RESNET, "wick.randn(1, 3, 224, 224)"))
case("compiled/first-calls-gpt2")(lambda: time_to_compile(GPT2, "wick.randint(1000, { 1, 1 })"))
