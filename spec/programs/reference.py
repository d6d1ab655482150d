"""Usage: reference.py FOLDER. Runs each program there (see writer.lua) in PyTorch, and saves its results beside it.

A result has its own dtype's value, and the value of a second run in float64 under "wide". A program that PyTorch
refuses gets no file."""

import functools
import pathlib
import sys
import warnings

import torch
from safetensors.torch import load_file, save_file

folder = pathlib.Path(sys.argv[1])
NOISE = load_file(folder / "noise.safetensors")


class Named(dict):
    pass


def invoke(function, arguments):
    keywords = {key: value for a in arguments if isinstance(a, Named) for key, value in a.items()}
    return function(*(a for a in arguments if not isinstance(a, Named)), **keywords)


def run(text, wide):
    results, variables, written = [], [], []

    def dtype(name):
        own = getattr(torch, name)
        return torch.promote_types(own, torch.float64) if wide and (own.is_floating_point or own.is_complex) else own

    def cut(kind, start, count, name):
        values = NOISE[kind].narrow(0, start, count)
        if "complex" in name:
            values = torch.complex(values, NOISE[kind].narrow(0, start + 1, count))
        return (values.gt(0) if name == "bool" else values).to(getattr(torch, name)).to(dtype(name), copy=True)

    def make_input(kind, start, count, name, sizes, strides, offset, is_written):
        memory = cut(kind, start, count, name)
        if is_written:
            written.append(memory)
        return memory.as_strided(sizes, strides, offset)

    def variable(x):
        variables.append(x.detach().requires_grad_())
        return variables[-1]

    def keep(*values):
        for value in values:
            if isinstance(value, torch.Tensor):
                results.append(value)
            else:
                keep(*value)

    words = dict(
        yes=True,
        no=False,
        none=None,
        list=lambda *items: list(items),
        named=lambda key, value: Named({key: value}),
        call=lambda path, *arguments: invoke(functools.reduce(getattr, path.split("."), torch), arguments),
        method=lambda name, x, *arguments: invoke(getattr(x, name), arguments),
        at=lambda position: position - 1 if position > 0 else position,
        positions=lambda x: x,
        offsets=lambda x: x,
    )
    exec(text, dict(words, dtype=dtype, input=make_input, variable=variable, keep=keep))

    roots = [x for x in results if x.requires_grad]
    if roots:
        weights = [cut("coarse", 0, x.numel(), str(x.dtype)[len("torch.") :]).view(x.shape) for x in roots]
        torch.autograd.backward(roots, weights)
    return results + [torch.zeros_like(x) if x.grad is None else x.grad for x in variables] + written


def stored(x):
    x = x.detach().resolve_conj().resolve_neg()
    return (torch.view_as_real(x) if x.is_complex() else x).clone(memory_format=torch.contiguous_format)


warnings.simplefilter("ignore")
for path in folder.glob("*.program"):
    try:
        own, wide = run(path.read_text(), False), run(path.read_text(), True)
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        path.with_suffix(".refusal").write_text(f"{error}\n")
        continue
    tensors = {str(i): stored(x) for i, x in enumerate(own, 1)}
    tensors.update({f"{i}.wide": stored(y.to(x.dtype)) for i, (x, y) in enumerate(zip(own, wide), 1)})
    save_file(tensors, path.with_suffix(".safetensors"))
