"""Whole training steps with Adam, beside PyTorch's fused Adam: their time, and the memory that they take."""

import dataclasses
import itertools
import subprocess
import sys
from pathlib import Path

import torch
from harness import PEAK_BYTES, Budget, PyTorch, Race, case
from torch import nn
from torch.nn import functional as F

CHECKED_STEPS = 3


class Tagger(nn.Module):
    """Gives a class for each token."""

    def __init__(self, body):
        super().__init__()
        self.embed, self.body, self.head = nn.Embedding(64, 128), body, nn.Linear(128, 64)

    def forward(self, tokens):
        hidden = self.body(self.embed(tokens))
        return self.head(hidden[0] if isinstance(hidden, tuple) else hidden).flatten(0, 1)


LUA_TAGGER = """
    local Tagger = nn.Module:extend("Tagger")
    function Tagger:init(body) self.embed, self.body, self.head = nn.Embedding(64, 128), body, nn.Linear(128, 64) end
    function Tagger:forward(tokens) return self.head((self.body(self.embed(tokens)))):flatten(1, 2) end
"""


@dataclasses.dataclass
class Task:
    model: str  # an expression in both languages, but for keywords
    shape: tuple  # of a batch
    classes: int = 0  # none for regression
    tokens: bool = False

    def lua_model(self):
        return self.model.replace("**dict(", "{").replace("True, )", "true }")

    def batch(self):
        x = torch.randint(64, self.shape) if self.tokens else torch.randn(self.shape)
        rows = x.numel() if self.tokens else len(x)
        return x, torch.randint(self.classes, (rows,)) if self.classes else torch.randn(rows, 1)

    def loss(self):
        return "cross_entropy" if self.classes else "mse_loss"

    def trainer(self, x, y):
        model, loss_of = eval(self.model).to(x.device), getattr(F, self.loss())
        optimizer = torch.optim.Adam(model.parameters(), fused=True)

        def step():
            optimizer.zero_grad()
            loss = loss_of(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        return model, step

    def lua_trainer(self):
        return f"""{LUA_TAGGER}
            local model = {self.lua_model()}
            local optimizer = wick.optim.Adam(model:parameters())
            local function step(x, y)
              optimizer:zero_grad()
              local loss = F.{self.loss()}(model(x), y)
              loss:backward()
              optimizer:step()
              return loss
            end
        """

    def lua_program(self):
        rows = torch.Size(self.shape).numel() if self.tokens else self.shape[0]
        shape = "{" + ", ".join(map(str, self.shape)) + "}"
        return f"""
            local wick = require "wick"
            local nn, F = wick.nn, wick.nn.functional
            local before = {PEAK_BYTES}
            local x = {f"wick.randint(1, 65, {shape})" if self.tokens else f"wick.randn({shape})"}
            local y = {f"wick.randint(1, {self.classes + 1}, {{ {rows} }})" if self.classes else f"wick.randn({rows}, 1)"}
            {self.lua_trainer()}
        """


def sequential(*layers):
    return "nn.Sequential(" + ", ".join(f"nn.{layer}" for group in layers for layer in group.split(" | ")) + ")"


BLOCK = 'nn.TransformerEncoderLayer(128, 4, 512, 0, "gelu", **dict(batch_first=True, ))'
TASKS = {
    "mlp": Task(sequential("Linear(64, 128) | ReLU() | Linear(128, 128) | ReLU() | Linear(128, 8)"), (32, 64), 8),
    "ranker": Task(
        sequential(
            *(f"Linear({a}, {b}) | BatchNorm1d({b}) | ReLU() | Dropout(0.1)" for a, b in [(11, 16), (16, 16), (16, 8)]),
            "Linear(8, 1)",
        ),
        (32, 11),
    ),
    "convnet": Task(
        sequential(
            *(f"Conv2d({a}, {b}, 3, 1, 1) | BatchNorm2d({b}) | ReLU() | MaxPool2d(2)" for a, b in [(1, 16), (16, 32)]),
            "Flatten() | Linear(1568, 10)",
        ),
        (64, 1, 28, 28),
        10,
    ),
    "lstm": Task("Tagger(nn.LSTM(128, 128, 2))", (50, 32), 64, tokens=True),
    "transformer": Task(f"Tagger(nn.TransformerEncoder({BLOCK}, 4))", (16, 64), 64, tokens=True),
}


def race(task, target, compiled=False, device="cpu"):
    """The first call takes a few steps without dropout, whose noise differs, so that the losses can be compared."""
    x, y = (tensor.to(device) for tensor in task.batch())
    model, step = task.trainer(x, y)
    inputs = {name: tensor.clone() for name, tensor in model.state_dict().items()}

    def set_dropout(training):
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.train(training)

    def first():
        set_dropout(False)
        losses = torch.stack([step() for _ in range(CHECKED_STEPS)])
        set_dropout(True)
        return losses

    calls = itertools.chain([first], itertools.repeat(step))
    setup = f"""{task.lua_trainer()}
        model:load_state_dict(inputs, {{ strict = false }})
        model:to(device)
        x, y = {"x + 1" if task.tokens else "x"}, {"y + 1" if task.classes else "y"}
        if {str(compiled).lower()} then step = wick.compile(step) end
        local function set_dropout(training)
          for _, module in model:named_modules() do
            if module:is_a(nn.Dropout) then module:train(training) end
          end
        end
        local function call()
          set_dropout(false)
          local losses = {{}}
          for i = 1, {CHECKED_STEPS} do losses[i] = step(x, y):detach() end
          set_dropout(true)
          call = step
          return wick.stack(losses)
        end
    """
    peer = PyTorch(lambda: next(calls)(), grad=True)
    inputs = {"x": x, "y": y, **inputs}
    return Race("call(x, y)", [peer], inputs, setup, {"PyTorch": target}, 1e-3, 1e-3, grad=True, device=device)


for name, target in {"mlp": 3, "ranker": 10, "convnet": 1.3, "lstm": 1.3, "transformer": 1.3}.items():
    case(f"training/{name}")(lambda name=name, target=target: race(TASKS[name], target))
case("training/mlp-compiled")(lambda: race(TASKS["mlp"], 4, compiled=True))
case("training/ranker-compiled")(lambda: race(TASKS["ranker"], 10, compiled=True))


@case("training/adam-4M")
def adam():
    weight, grad = torch.randn(2, 1 << 22)
    inputs = {"weight": weight.clone(), "grad": grad}
    weight.grad = grad
    optimizer = torch.optim.Adam([weight], fused=True)
    setup = "weight.grad = grad; local optimizer = wick.optim.Adam({ weight })"
    return Race("optimizer:step() or weight", [PyTorch(lambda: optimizer.step() or weight, grad=True)], inputs, setup)


MEMORY_STEPS = 20


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def print_growth(name):
    """PyTorch is not charged for loading itself, nor for what its first optimizer imports."""
    torch.optim.Adam([torch.zeros(1)], fused=True).step()
    before, (_, step) = peak_megabytes(), TASKS[name].trainer(*TASKS[name].batch())
    for _ in range(MEMORY_STEPS):
        step()
    print(peak_megabytes() - before)


def memory(name):
    """How far training raises the process's peak. The limit is how far it raises PyTorch's."""
    code = f"from cases.training import print_growth; print_growth({name!r})"
    limit = subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], cwd=Path(__file__).parents[1])
    steps = f"for _ = 1, {MEMORY_STEPS} do step(x, y) end print(({PEAK_BYTES} - before) / 1e6)"
    return Budget(TASKS[name].lua_program() + steps, round(float(limit), 1), " MB")


for name in ("convnet", "lstm", "transformer"):
    case(f"training/memory-{name}")(lambda name=name: memory(name))


@case("training/memory-flat")
def flat_memory():
    """How far the peak rises between step 10,000 and step 100,000."""
    steps = f"""
        for i = 1, 100000 do
          step(x, y)
          if i == 10000 then before = {PEAK_BYTES} end
        end
        print(({PEAK_BYTES} - before) / 1e6)
    """
    return Budget(TASKS["ranker"].lua_program() + steps, 1, " MB")
