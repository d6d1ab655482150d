"""Random numbers. The generators differ, so results need only agree in shape, dtype and rough size."""

from functools import partial

import torch
import torch.nn.functional as F
from harness import PyTorch, Race, case

LARGE = 1 << 20


def draw(expression, call, spread):
    x = torch.full((LARGE,), 0.5)
    return Race(expression, [PyTorch(partial(call, x))], {"x": x}, atol=spread)


for name, make in {
    "random/rand-16": partial(draw, "wick.rand(16)", lambda _: torch.rand(16), 1),
    "random/rand": partial(draw, "wick.rand_like(x)", torch.rand_like, 1),
    "random/randn": partial(draw, "wick.randn_like(x)", torch.randn_like, 12),
    "random/randint": partial(draw, "wick.randint(10, {#x})", lambda _: torch.randint(10, (LARGE,)), 10),
    "random/randperm": partial(draw, "wick.randperm(#x)", lambda _: torch.randperm(LARGE), LARGE),
    "random/dropout": partial(draw, "F.dropout(x)", F.dropout, 1),
    "random/multinomial": partial(draw, "x:multinomial(1)", lambda x: x.multinomial(1), LARGE),
}.items():
    case(name)(make)
