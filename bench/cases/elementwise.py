"""Element-wise operators, on a tensor that fits the second-level cache and on one that does not."""

import torch
from harness import PyTorch, Race, case
from torch.nn import functional as F

SIZES = {"64K": 1 << 16, "4M": 1 << 22}
OPERATORS = {
    "add": ("x + y", lambda x, y, mask: x + y),
    "scale": ("x * 0.5", lambda x, y, mask: x * 0.5),
    "where": ("wick.where(mask, x, y)", lambda x, y, mask: torch.where(mask, x, y)),
    "exp": ("x:exp()", lambda x, y, mask: x.exp()),
    "log": ("y:log()", lambda x, y, mask: y.log()),
    "sin": ("x:sin()", lambda x, y, mask: x.sin()),
    "tanh": ("x:tanh()", lambda x, y, mask: x.tanh()),
    "relu": ("x:relu()", lambda x, y, mask: x.relu()),
    "sigmoid": ("x:sigmoid()", lambda x, y, mask: x.sigmoid()),
    "gelu": ("F.gelu(x)", lambda x, y, mask: F.gelu(x)),
}


def race(expression, peer, size):
    inputs = {"x": torch.randn(size), "y": torch.rand(size) + 0.1, "mask": torch.rand(size) > 0.5}
    return Race(expression, [PyTorch(lambda: peer(**inputs))], inputs, targets={"PyTorch": 0.8})


for name, operator in OPERATORS.items():
    for label, count in SIZES.items():
        case(f"elementwise/{name}-{label}")(lambda operator=operator, count=count: race(*operator, count))
