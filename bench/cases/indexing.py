"""Joining and selecting, where the call is the cost and where memory is."""

import torch
import torch.nn.functional as F
from harness import PyTorch, Race, case


def register(size, side, target):
    def race(name, expression, peer, index_shape=(side,)):
        @case(f"indexing/{name}-{size}")
        def _():
            x, index = torch.randn(side, side), torch.randint(side, index_shape)
            inputs = {"x": x, "index": index + 1}
            return Race(expression, [PyTorch(lambda: peer(x, index))], inputs, targets={"PyTorch": target})

    race("cat", "wick.cat({ x, x, x }, 2)", lambda x, _: torch.cat([x, x, x], 1))
    race("embedding", "F.embedding(index, x)", lambda x, index: F.embedding(index, x))
    race("rows", "x:index_select(1, index)", lambda x, index: x.index_select(0, index))
    race("columns", "x:index_select(2, index)", lambda x, index: x.index_select(1, index))
    race("gather", "x:gather(2, index)", lambda x, index: x.gather(1, index), (side, side))
    race("scatter-add", "x:scatter_add(2, index, x)", lambda x, index: x.scatter_add(1, index, x), (side, side))
    race("mask", "x[x:gt(0)]", lambda x, _: x[x > 0])
    race("flip", "x:flip(2)", lambda x, _: x.flip(1))


register("small", 8, 2)
register("large", 1024, 1)
