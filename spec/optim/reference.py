"""Writes reference.safetensors: a model's weights and batches, PyTorch's loss at each step under each optimizer, and its
rates under each schedule. Each result is named by the expression that made it, which is put into Lua here."""
import re
from pathlib import Path

import safetensors.torch
import torch
from torch import nn
from torch.optim import *
from torch.optim.lr_scheduler import *

OPTIMIZERS = """
SGD(p, lr=0.1)
SGD(p, lr=0.05, momentum=0.9, dampening=0.3, weight_decay=0.01)
SGD(p, lr=0.05, momentum=0.8, nesterov=True)
SGD(p, lr=0.001, maximize=True, weight_decay=0.1)
Adam(p)
Adam(p, 0.01, [0.8, 0.9], 0.001, 0.02, True)
Adam(p, lr=0.001, maximize=True, weight_decay=0.5, decoupled_weight_decay=True)
AdamW(p, lr=0.01)
AdamW(p, lr=0.01, weight_decay=0.3, amsgrad=True)
RMSprop(p)
RMSprop(p, lr=0.002, momentum=0.7, weight_decay=0.01)
RMSprop(p, lr=0.005, alpha=0.9, centered=True, eps=0.001)
RMSprop(p, lr=0.0002, centered=True, momentum=0.5, maximize=True)
Adagrad(p)
Adagrad(p, lr=0.2, lr_decay=0.05, weight_decay=0.01, initial_accumulator_value=0.3, eps=0.01)
Adadelta(p)
Adadelta(p, lr=0.5, rho=0.8, eps=0.001, weight_decay=0.01)
Adamax(p)
Adamax(p, 0.01, [0.8, 0.9], 0.001, 0.02)
"""

SCHEDULES = """
StepLR(o, 7, gamma=0.5)
MultiStepLR(o, [3, 10, 10, 25])
ExponentialLR(o, 0.9)
ConstantLR(o)
LinearLR(o)
LinearLR(o, 1, 0, 20)
PolynomialLR(o, 20, 2)
LambdaLR(o, inverse)
MultiplicativeLR(o, [inverse, inverse])
CosineAnnealingLR(o, 8, eta_min=0.01)
CosineAnnealingWarmRestarts(o, 6)
CosineAnnealingWarmRestarts(o, 3, 2, 0.001)
CyclicLR(o, 0.01, [0.1, 0.2], 4, 7)
CyclicLR(o, 0.01, 0.1, 4, mode="triangular2", cycle_momentum=False)
CyclicLR(o, 0.01, 0.1, 4, mode="exp_range", gamma=0.9)
CyclicLR(o, 0.01, 0.1, 4, scale_fn=inverse)
OneCycleLR(o, [0.5, 1], 31)
OneCycleLR(o, 0.5, epochs=8, steps_per_epoch=4, anneal_strategy="linear", three_phase=True)
ReduceLROnPlateau(o, patience=2, cooldown=3, min_lr=[0.005, 0])
ReduceLROnPlateau(o, "max", 0.5, 1, 0.2, "abs")
SequentialLR(o, [LinearLR(o, 0.1, 1, 5), CosineAnnealingLR(o, 10), ExponentialLR(o, 0.8)], [5, 15])
ChainedScheduler([ConstantLR(o, 0.5, 4), ExponentialLR(o, 0.9)])
"""


def in_lua(expression):
    expression = re.sub(r"(\w+=.*)\)$", r"{\1})", expression).translate(str.maketrans("[]", "{}"))
    return expression.replace("True", "true").replace("False", "false")


def inverse(epoch):
    return 1 / (1 + epoch)


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 19), nn.Tanh(), nn.Linear(19, 2))


def losses(expression, x, y):
    model = new_model()
    optimizer = eval(expression, {**globals(), "p": model.parameters()})
    for step in range(100):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x[step % len(x)]), y[step % len(y)])
        loss.backward()
        optimizer.step()
        yield loss.item()


def rates(expression, metrics):
    first, second = torch.zeros(1), torch.zeros(1)
    optimizer = SGD([{"params": [first]}, {"params": [second], "lr": 0.3}], lr=0.1, momentum=0.5)
    scheduler = eval(expression, {**globals(), "o": optimizer})
    for metric in metrics.tolist():
        yield [group[name] for group in optimizer.param_groups for name in ("lr", "momentum")]
        optimizer.step()
        scheduler.step(*[metric] * isinstance(scheduler, ReduceLROnPlateau))


tensors = {f"model.{name}": tensor for name, tensor in new_model().state_dict().items()}
x = tensors["x"] = torch.randn(4, 8, 5)
y = tensors["y"] = x[..., :2].sin() * x[..., 2:4]
metrics = tensors["metrics"] = torch.rand(30)
for line in OPTIMIZERS.strip().splitlines():
    tensors[f"losses.{in_lua(line)}"] = torch.tensor(list(losses(line, x, y)))
for line in SCHEDULES.strip().splitlines():
    tensors[f"rates.{in_lua(line)}"] = torch.tensor(list(rates(line, metrics)), dtype=torch.float64)
safetensors.torch.save_file(tensors, Path(__file__).with_suffix(".safetensors"))
