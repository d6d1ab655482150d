"""Convolution, pooling and resampling, and the networks that are made of them."""

from functools import partial

import torch
import torch.nn.functional as F
from harness import OnnxRuntime, PyTorch, Race, case
from torch import nn


def lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {lua(item)}" for key, item in value.items()) + "}"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def functional(name, *shapes, **options):
    """Operands are scaled so that a convolution's results are near 1."""
    inputs = dict(zip("xw", (torch.randn(shape) for shape in shapes)))
    if name.startswith("conv"):
        inputs["w"] /= inputs["w"][0].numel() ** 0.5
    call = partial(getattr(F, name), *inputs.values(), **options)
    return Race(f"F.{name}({', '.join(inputs)}, {lua(options)})", [PyTorch(call)], inputs)


class Block(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            *convolution(channels, width, 3, stride), nn.ReLU(True), *convolution(width, width, 3, 1)
        )
        self.shortcut = nn.Sequential(*convolution(channels, width, 1, stride) if stride > 1 else ())

    def forward(self, x):
        return self.body(x).add_(self.shortcut(x)).relu_()


def convolution(channels, width, kernel, stride):
    return nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(width)


RESNET = """
    local function convolution(channels, width, kernel, stride, ...)
      local conv = nn.Conv2d(channels, width, kernel, stride, math.floor(kernel / 2), { bias = false })
      return conv, nn.BatchNorm2d(width), ...
    end
    local Block = nn.Module:extend("Block")
    function Block:init(channels, width, stride)
      self.body = nn.Sequential(convolution(channels, width, 3, stride, nn.ReLU(true), convolution(width, width, 3, 1)))
      self.shortcut = stride > 1 and nn.Sequential(convolution(channels, width, 1, stride)) or nn.Sequential()
    end
    function Block:forward(x) return self.body(x):add_(self.shortcut(x)):relu_() end
    local model = nn.Sequential(convolution(3, 64, 7, 2, nn.ReLU(true), nn.MaxPool2d(3, 2, 1),
      Block(64, 64, 1), Block(64, 64, 1), Block(64, 128, 2), Block(128, 128, 1),
      Block(128, 256, 2), Block(256, 256, 1), Block(256, 512, 2), Block(512, 512, 1),
      nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)))
    model:eval():load_state_dict(inputs, { strict = false })
"""


def resnet_18():
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    blocks = [Block(channels, width, width // channels) for channels, width in zip(widths, widths[1:])]
    stem = *convolution(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    model = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)).eval()
    return model, torch.randn(1, 3, 224, 224)


@case("vision/resnet-18")
def resnet():
    model, x = resnet_18()
    peers = [PyTorch(lambda: model(x)), OnnxRuntime(model, x)]
    return Race("model(x)", peers, {"x": x, **model.state_dict()}, RESNET, targets={"PyTorch": 3, "ONNX Runtime": 1})


@case("vision/cnn-gradient")
def cnn_gradient():
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 10)),
    )
    x, classes = torch.randn(64, 1, 28, 28), torch.randint(10, (64,))

    def gradient():
        model.zero_grad()
        F.cross_entropy(model(x), classes).backward()
        return model[0].weight.grad

    setup = """
        local model = nn.Sequential(nn.Conv2d(1, 32, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2),
          nn.Conv2d(32, 64, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(3136, 10))
        model:load_state_dict(inputs, { strict = false })
        local function gradient()
          model:zero_grad()
          F.cross_entropy(model(x), classes):backward()
          return model[1].weight.grad
        end
    """
    inputs = {"x": x, "classes": classes + 1, **model.state_dict()}
    return Race("gradient()", [PyTorch(gradient, grad=True)], inputs, setup, {"PyTorch": 1.3}, grad=True)


def square(channels, width, size, kernel, **options):
    weight = (width, channels // options.get("groups", 1), kernel, kernel)
    return partial(functional, "conv2d", (1, channels, size, size), weight, padding=kernel // 2, **options)


FEATURES, PHOTO = (1, 64, 112, 112), (1, 3, 480, 640)

for name, make in {
    "conv/tiny": square(2, 4, 8, 3),
    "conv/stem": square(3, 64, 224, 7, stride=2),
    "conv/64x56": square(64, 64, 56, 3),
    "conv/128x28": square(128, 128, 28, 3),
    "conv/256x14": square(256, 256, 14, 3),
    "conv/512x7": square(512, 512, 7, 3),
    "conv/strided": square(128, 256, 28, 3, stride=2),
    "conv/pointwise": square(24, 144, 56, 1),
    "conv/depthwise": square(144, 144, 56, 3, groups=144),
    "conv/grouped": square(128, 128, 56, 3, groups=32),
    "conv/blur": square(3, 3, 512, 5, groups=3),
    "conv/1d": partial(functional, "conv1d", (1, 80, 3000), (384, 80, 3), padding=1),
    "conv/3d": partial(functional, "conv3d", (1, 16, 16, 32, 32), (32, 16, 3, 3, 3), padding=1),
    "conv/transposed": partial(functional, "conv_transpose2d", (1, 128, 32, 32), (128, 64, 4, 4), stride=2, padding=1),
    "conv/unfold": partial(functional, "unfold", (1, 64, 56, 56), kernel_size=3, padding=1),
    "pool/tiny": partial(functional, "max_pool2d", (1, 4, 8, 8), kernel_size=2),
    "pool/max": partial(functional, "max_pool2d", FEATURES, kernel_size=3, stride=2, padding=1),
    "pool/average": partial(functional, "avg_pool2d", FEATURES, kernel_size=2),
    "pool/adaptive": partial(functional, "adaptive_avg_pool2d", FEATURES, output_size=6),
    "resize/tiny": partial(functional, "interpolate", (1, 4, 8, 8), scale_factor=2, mode="bilinear"),
    "resize/nearest": partial(functional, "interpolate", (1, 64, 56, 56), scale_factor=2),
    "resize/bilinear": partial(functional, "interpolate", (1, 64, 56, 56), scale_factor=2, mode="bilinear"),
    "resize/antialias": partial(functional, "interpolate", PHOTO, size=224, mode="bicubic", antialias=True),
    "resize/grid": partial(functional, "grid_sample", (4, 16, 64, 64), (4, 64, 64, 2), align_corners=True),
}.items():
    case(name)(make)
