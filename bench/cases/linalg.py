"""Linear algebra and Fourier transforms. Complex results are compared as pairs of reals."""

from functools import partial

import torch
from harness import PyTorch, Race, case


def matrices(expression, call, *shape):
    root = torch.randn(*shape, shape[-1])
    a = root @ root.mT / shape[-1] + torch.eye(shape[-1])
    return Race(expression, [PyTorch(partial(call, a))], {"a": a}, atol=1e-3, rtol=1e-3)


def signal(expression, call, *shape):
    x = torch.randn(*shape)
    peer = PyTorch(lambda: torch.view_as_real(call(x)))
    return Race(f"wick.view_as_real({expression})", [peer], {"x": x}, "local window = wick.hann_window(400)", atol=1e-2)


WINDOW = torch.hann_window(400)

for name, (expression, call) in {
    "inv": ("wick.linalg.inv(a)", torch.linalg.inv),
    "solve": ("wick.linalg.solve(a, a:select(-1, 1))", lambda a: torch.linalg.solve(a, a.select(-1, 0))),
    "logdet": ("a:logdet()", torch.logdet),
    "cholesky": ("wick.linalg.cholesky(a)", torch.linalg.cholesky),
    "qr": ("(wick.linalg.qr(a))", lambda a: torch.linalg.qr(a).Q),
    "eigvalsh": ("wick.linalg.eigvalsh(a)", torch.linalg.eigvalsh),
    "svdvals": ("wick.linalg.svdvals(a)", torch.linalg.svdvals),
}.items():
    for size, shape in {"4": (4,), "4-batched": (4096, 4), "512": (512,)}.items():
        case(f"linalg/{name}-{size}")(partial(matrices, expression, call, *shape))

for name, make in {
    "fft/rfft-256": partial(signal, "wick.fft.rfft(x)", torch.fft.rfft, 256),
    "fft/rfft-rows": partial(signal, "wick.fft.rfft(x)", torch.fft.rfft, 512, 1024),
    "fft/rfft-long": partial(signal, "wick.fft.rfft(x)", torch.fft.rfft, 1 << 20),
    "fft/rfft-prime": partial(signal, "wick.fft.rfft(x)", torch.fft.rfft, 10007),
    "fft/fft2": partial(signal, "wick.fft.fft2(x)", torch.fft.fft2, 512, 512),
    "fft/stft": partial(
        signal,
        "x:stft(400, 160, 400, window)",
        lambda x: x.stft(400, 160, 400, WINDOW, return_complex=True),
        480000,
    ),
}.items():
    case(name)(make)
