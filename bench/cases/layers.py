"""Forward and backward through the recurrent and attention layers, and the losses."""

import torch
from harness import PyTorch, Race, case
from torch import nn
from torch.nn import functional as F


def gradient_race(model, lua_model, x, target):
    """Each side gives its first parameter's gradient, which has come back through the whole model."""
    first = next(model.parameters())

    def step():
        model.zero_grad()
        output = model(x)
        F.mse_loss(output[0] if isinstance(output, tuple) else output, x, reduction="sum").div(len(x)).backward()
        return first.grad

    setup = f"""
        local model = {lua_model}
        model:load_state_dict(inputs, {{ strict = false }})
        local first = model:parameters()[1]
        local function step()
          model:zero_grad()
          F.mse_loss(model(x), x, {{ reduction = "sum" }}):div(#x):backward()
          return first.grad
        end
    """
    inputs = {"x": x, **model.state_dict()}
    return Race("step()", [PyTorch(step, grad=True)], inputs, setup, {"PyTorch": target}, 1e-2, 1e-2, grad=True)


def recurrent(name, steps, batch, width):
    model, x = getattr(nn, name)(width, width, 2), torch.randn(steps, batch, width)
    return gradient_race(model, f"nn.{name}({width}, {width}, 2)", x, 1.3)


case("layers/lstm-train")(lambda: recurrent("LSTM", 50, 32, 128))
case("layers/lstm-train-small")(lambda: recurrent("LSTM", 20, 8, 32))
case("layers/gru-train")(lambda: recurrent("GRU", 50, 32, 128))


@case("layers/transformer-train")
def transformer():
    block = nn.TransformerEncoderLayer(128, 4, 512, 0, "gelu", batch_first=True, norm_first=True)
    lua_block = 'nn.TransformerEncoderLayer(128, 4, 512, 0, "gelu", { batch_first = true, norm_first = true })'
    model = nn.TransformerEncoder(block, 4, enable_nested_tensor=False)
    return gradient_race(model, f"nn.TransformerEncoder({lua_block}, 4)", torch.randn(16, 64, 128), 1.3)


@case("layers/lstm-one-sequence")
def lstm_inference():
    model, x = nn.LSTM(64, 128), torch.randn(50, 1, 64)
    setup = "local model = nn.LSTM(64, 128); model:load_state_dict(inputs, { strict = false })"
    return Race("(model(x))", [PyTorch(lambda: model(x)[0])], {"x": x, **model.state_dict()}, setup)


def loss_race(name, x, target, lua_target):
    x.requires_grad_()

    def step():
        x.grad = None
        getattr(F, name)(x, target).backward()
        return x.grad

    setup = f"""
        local target = {lua_target}
        x:requires_grad_()
        local function step()
          x.grad = nil
          F.{name}(x, target):backward()
          return x.grad
        end
    """
    return Race("step()", [PyTorch(step, grad=True)], {"x": x, "target": target}, setup, atol=1e-7, grad=True)


def cross_entropy(rows, classes):
    return loss_race("cross_entropy", torch.randn(rows, classes), torch.randint(classes, (rows,)), "target + 1")


case("layers/cross-entropy-32x8")(lambda: cross_entropy(32, 8))
case("layers/cross-entropy-1024x4096")(lambda: cross_entropy(1024, 4096))
case("layers/mse-32x8")(lambda: loss_race("mse_loss", torch.randn(32, 8), torch.randn(32, 8), "target"))
