"""Writes reference.txt: Lua expressions, each followed by what PyTorch prints for the same tensor."""
from math import inf, nan
from pathlib import Path

import torch


def lua(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {lua(item)}" for key, item in value.items()) + " }"
    if isinstance(value, (list, tuple)):
        return "{ " + ", ".join(map(lua, value)) + " }"
    names = {"True": "true", "False": "false", "inf": "1 / 0", "-inf": "-1 / 0", "nan": "0 / 0", "-0.0": "-1 / (1 / 0)"}
    return names.get(repr(value), repr(value))


def tensor(values, dtype="float32", **options):
    made = torch.tensor(values, dtype=getattr(torch, dtype), **options)
    return f"wick.tensor({lua(values)}, {lua(dict(dtype=dtype, **options))})", made


def empty(shape, dtype="float32", **options):
    made = torch.empty(shape, dtype=getattr(torch, dtype), **options)
    return f"wick.empty({lua(shape)}, {lua(dict(dtype=dtype, **options))})", made


def counting(*shape):
    count = torch.Size(shape).numel()
    return f"wick.arange({count}):view({lua(shape)})", torch.arange(count).view(shape)


def then(case, method, *arguments):
    return f"{case[0]}:{method}({', '.join(map(lua, arguments))})", getattr(case[1], method)(*arguments)


def paired(real, imaginary):
    return f"wick.complex({real[0]}, {imaginary[0]})", torch.complex(real[1], imaginary[1])


CASES = [
    (tensor(3.0), {}),
    (tensor([0.5, -1.25, 100]), {}),
    (tensor([[1, -20], [300, 0]]), {}),
    (tensor([0.03125, 0.09375, -0.15625]), {}),
    (tensor([1e-5, 1, 0]), {}),
    (tensor([1, 100025, 100035]), {}),
    (tensor([1e300, -1e-300], "float64"), {}),
    (tensor([nan, inf, -inf, -0.0, 2]), {}),
    (tensor([nan, 0.25]), {}),
    (tensor([0, 0]), {"sci_mode": True}),
    (tensor([1, 2.5]), {"sci_mode": True, "precision": 0}),
    (tensor([0.5, 1.5, 2.5, 1e6]), {"sci_mode": False, "precision": 0}),
    (tensor([0.1, 0.2], "float16"), {"precision": 8}),
    (tensor([0.1, 0.2], "bfloat16"), {"profile": "short"}),
    (tensor([[True, False]], "bool"), {}),
    (tensor([1, 255], "uint8"), {}),
    (then(tensor([2**31 + 1, -(2**31) - 1, 0], "int64"), "mul", 2**31 + 1), {}),
    (paired(tensor([1.5, -2, nan]), tensor([-1, 20, 0])), {}),
    (paired(tensor(1, "float64"), tensor(-0.5, "float64")), {}),
    (paired(then(counting(12), "div", 8), then(counting(12), "float")), {}),
    (counting(2, 2, 3), {}),
    (counting(2, 30), {}),
    (then(counting(16), "double"), {"linewidth": 40}),
    (then(counting(14), "short"), {}),
    (counting(1001), {}),
    (then(counting(40, 40), "div", 7), {}),
    (counting(7, 2, 80), {"edgeitems": 1}),
    (counting(3, 3), {"edgeitems": 0, "threshold": 1}),
    (counting(3), {"edgeitems": 0, "threshold": 1}),
    (then(tensor(1), "expand", 2**30, 2**30), {}),
    (empty([0]), {}),
    (empty([2, 0], "int64"), {}),
    (empty([3], device="meta", requires_grad=True), {}),
    (empty([], "bool", device="meta"), {}),
    (tensor([1, 2], "float64", requires_grad=True), {}),
    (then(tensor([1, 2], requires_grad=True), "mul", 2), {}),
]

with open(Path(__file__).with_name("reference.txt"), "w") as file:
    for (expression, made), options in CASES:
        torch.set_printoptions(profile="default")
        torch.set_printoptions(**options)
        print(f"> {expression}, {lua(options)}\n{made!r}".replace("torch.", "wick.").replace("{  }", "{}"), file=file)
