"""Matrix products and attention."""

from functools import partial

import torch
import torch.nn.functional as F
from harness import NumPy, PyTorch, Race, case


def matmul(a_shape, b_shape, dtype=torch.float32, **options):
    a, b = (torch.randn(shape, dtype=torch.promote_types(dtype, torch.float32)).to(dtype) for shape in (a_shape, b_shape))
    peers = [PyTorch(lambda: a @ b)]
    if dtype in (torch.float32, torch.float64, torch.complex64):
        x, y = a.numpy(), b.numpy()
        peers.append(NumPy(lambda: x @ y))
    flops = (8 if dtype.is_complex else 2) * a.numel() * (b.shape[-1] if b.ndim > 1 else 1)
    return Race("a:matmul(b)", peers, {"a": a, "b": b}, flops=flops, atol=1e-3, **options)


def linear(rows, features, outputs):
    x, layer = torch.randn(rows, features), torch.nn.Linear(features, outputs)
    weight, bias = layer.weight.detach(), layer.bias.detach()
    peers = [PyTorch(lambda: F.linear(x, weight, bias))]
    return Race("F.linear(x, weight, bias)", peers, {"x": x, **layer.state_dict()}, flops=2 * rows * weight.numel())


def attention(batch, heads, queries, keys, causal):
    q, k, v = (torch.randn(batch, heads, length, 64) for length in (queries, keys, keys))
    peers = [PyTorch(lambda: F.scaled_dot_product_attention(q, k, v, is_causal=causal))]
    return Race(f"F.scaled_dot_product_attention(q, k, v, nil, 0, {str(causal).lower()})", peers, {"q": q, "k": k, "v": v})


@case("attention/gradient")
def attention_gradient():
    qkv = torch.randn(3, 8, 4, 128, 32, requires_grad=True)

    def gradient():
        qkv.grad = None
        F.scaled_dot_product_attention(*qkv, is_causal=True).sum().backward()
        return qkv.grad

    setup = """
        qkv:requires_grad_()
        local function gradient()
          qkv.grad = nil
          local parts = qkv:unbind()
          F.scaled_dot_product_attention(parts[1], parts[2], parts[3], { is_causal = true }):sum():backward()
          return qkv.grad
        end
    """
    return Race("gradient()", [PyTorch(gradient, grad=True)], {"qkv": qkv}, setup, grad=True)


for name, make in {
    "attention/prompt-128": partial(attention, 1, 12, 128, 128, True),
    "attention/prompt-1024": partial(attention, 1, 12, 1024, 1024, True),
    "attention/one-token": partial(attention, 1, 12, 1, 512, False),
    "matmul/2048": partial(matmul, (2048, 2048), (2048, 2048), targets={"PyTorch": 1}),
    "matmul/256": partial(matmul, (256, 256), (256, 256)),
    "matmul/4": partial(matmul, (4, 4), (4, 4)),
    "matmul/batch-of-64": partial(matmul, (128, 64, 64), (128, 64, 64)),
    "matmul/batch-of-4": partial(matmul, (4096, 4, 4), (4096, 4, 4)),
    "matmul/vector": partial(matmul, (4096, 4096), (4096,)),
    "matmul/dot": partial(matmul, (1 << 20,), (1 << 20,)),
    "matmul/float64": partial(matmul, (1024, 1024), (1024, 1024), torch.float64),
    "matmul/complex64": partial(matmul, (512, 512), (512, 512), torch.complex64),
    "matmul/bfloat16": partial(matmul, (1024, 1024), (1024, 1024), torch.bfloat16, rtol=0.02),
    "matmul/int64": partial(matmul, (256, 256), (256, 256), torch.int64),
    "linear/16x384x1536": partial(linear, 16, 384, 1536),
    "linear/32x128x128": partial(linear, 32, 128, 128),
    "linear/1x64x128": partial(linear, 1, 64, 128),
}.items():
    case(name)(make)
