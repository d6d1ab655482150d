"""Reductions, scans, sorting, softmax and normalisation."""

from functools import partial

import torch
import torch.nn.functional as F
from harness import PyTorch, Race, case

SQUARE = (1024, 1024)
IMAGES = (32, 64, 28, 28)


def race(shape, lua, peer):
    """`w` has one value for each element of the last dimension, and `c` one for each channel."""
    x, w, c = torch.randn(shape), torch.rand(shape[-1]), torch.rand(shape[:2][-1])
    return Race(lua, [PyTorch(lambda: peer(x, w, c))], {"x": x, "w": w, "c": c}, atol=1e-2)


def batch_norm(x, w, c):
    return F.batch_norm(x, None, None, c, c, True)


def layer_norm(x, w, c):
    return F.layer_norm(x, w.shape, w, w)


for name, arguments in {
    "sum/16": ((16,), "x:sum()", lambda x, *_: x.sum()),
    "sum/all": (SQUARE, "x:sum()", lambda x, *_: x.sum()),
    "sum/rows": (SQUARE, "x:sum(2)", lambda x, *_: x.sum(1)),
    "sum/columns": (SQUARE, "x:sum(1)", lambda x, *_: x.sum(0)),
    "sum/short-rows": ((1 << 18, 3), "x:sum(2)", lambda x, *_: x.sum(1)),
    "sum/channels": (IMAGES, "x:sum({ 1, 3, 4 })", lambda x, *_: x.sum((0, 2, 3))),
    "extreme/amax": (SQUARE, "x:amax(2)", lambda x, *_: x.amax(1)),
    "extreme/argmax": ((50257,), "x:argmax()", lambda x, *_: x.argmax() + 1),
    "statistics/var": (SQUARE, "x:var(2)", lambda x, *_: x.var(1)),
    "statistics/norm": (SQUARE, "x:norm(2, 2)", lambda x, *_: x.norm(2, 1)),
    "cumsum/rows": (SQUARE, "x:cumsum(2)", lambda x, *_: x.cumsum(1)),
    "cumsum/columns": (SQUARE, "x:cumsum(1)", lambda x, *_: x.cumsum(0)),
    "sort/long": ((200000,), "(x:sort())", lambda x, *_: x.sort()[0]),
    "sort/rows": ((256, 1024), "(x:sort())", lambda x, *_: x.sort()[0]),
    "sort/topk": ((50257,), "(x:topk(50))", lambda x, *_: x.topk(50)[0]),
    "softmax/32x10": ((32, 10), "x:softmax(2)", lambda x, *_: x.softmax(1)),
    "softmax/rows": (SQUARE, "x:softmax(2)", lambda x, *_: x.softmax(1)),
    "layer_norm/one-row": ((1, 768), "F.layer_norm(x, 768, w, w)", layer_norm),
    "layer_norm/rows": ((1024, 768), "F.layer_norm(x, 768, w, w)", layer_norm),
    "batch_norm/64x16": ((64, 16), "F.batch_norm(x, nil, nil, c, c, true)", batch_norm),
    "batch_norm/images": (IMAGES, "F.batch_norm(x, nil, nil, c, c, true)", batch_norm),
}.items():
    case(name)(partial(race, *arguments))
