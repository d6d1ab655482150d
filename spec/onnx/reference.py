"""Writes the models that onnx_spec.lua loads, and expected.safetensors with their inputs and ONNX Runtime's outputs.

With a folder as its argument, it writes there instead, and exports each PyTorch model in every way that it can.
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import safetensors.numpy
import torch
import torch.nn.functional as F
from torch import nn

HERE = Path(__file__).resolve().parent
IS_WIDE = len(sys.argv) > 1
os.chdir(sys.argv[1] if IS_WIDE else HERE / "models")
torch.manual_seed(0)
expected = {}


def record(name, *inputs):
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    outputs = session.run(None, {given.name: x for given, x in zip(session.get_inputs(), inputs)})
    for side, arrays in (("in", inputs), ("out", outputs)):
        expected.update({f"{name}.{side}{i + 1}": np.array(x, order="C") for i, x in enumerate(arrays)})


def strip(graph):
    """Drops the exporter's notes, which hold paths and stack traces."""
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def export(name, model, x, opset, dynamo=False):
    ways = [(v, False) for v in (9, 11, 13, 17, 20)] + [(18, True), (20, True)] if IS_WIDE else [(opset, dynamo)]
    for version, by_dynamo in ways:
        key = f"{name}_{version}_{by_dynamo}" if IS_WIDE else name
        batch = {"dynamic_shapes": ({0: "batch"},)} if by_dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
        options = {"input_names": ["x"], "opset_version": version, "dynamo": by_dynamo, "verbose": False}
        try:
            torch.onnx.export(model.eval(), (x[:2],), f"{key}.onnx", external_data=False, **options, **batch)
        except torch.onnx.OnnxExporterError:
            continue
        proto = onnx.load(f"{key}.onnx")
        strip(proto.graph)
        onnx.save(proto, f"{key}.onnx", save_as_external_data=name == "policy", location=f"{key}.data", size_threshold=64)
        record(key, x.numpy())


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(32, 16), nn.Tanh(), nn.Linear(16, 3))

    def forward(self, x):
        logits = self.body(x.clamp(-1, 1))
        return logits.log_softmax(-1), logits.argmax(1)


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, 1))
        self.mix = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=2, padding_mode="reflect"), nn.GroupNorm(2, 4))
        self.up = nn.Sequential(nn.PReLU(4), nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), nn.Hardswish())

    def forward(self, x):
        y = self.down(x)
        y = self.up(F.silu(self.mix(y)) + y) + F.interpolate(y[:, ::2], scale_factor=2.0)
        return F.avg_pool2d(y, 2).view(x.size(0), -1), F.adaptive_avg_pool2d(y, 1).flatten(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)
        self.gru, self.rnn = nn.GRU(4, 3), nn.RNN(3, 2, nonlinearity="relu")

    def forward(self, x):
        y, (h, c) = self.lstm(x)
        y, g = self.gru(y.transpose(0, 1))
        return self.rnn(y)[0][-1], h, c, g


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(10, 8), nn.Embedding(6, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True)

    def forward(self, x):
        y = self.words(x) + self.places(torch.arange(x.size(1)))
        return F.normalize(self.layer(y, src_key_padding_mask=x == 0).mean(1))


for stale in Path().glob("*.data"):
    stale.unlink()
for text in (HERE / "operators.txt").read_text().split("\n\n"):
    proto = onnx.parser.parse_model(text)
    onnx.save(proto, f"{proto.graph.name}.onnx")
    record(proto.graph.name, torch.randn(1, 4, 4, 5).numpy())
export("policy", Policy(), torch.randn(3, 32), 9)
export("convolutional", Convolutional(), torch.randn(3, 2, 6, 6), 11)
export("recurrent", Recurrent(), torch.randn(3, 4, 3), 14)
export("encoder", Encoder(), torch.tensor([[1, 9, 4, 0], [2, 2, 3, 5], [7, 0, 0, 0]]), 17)
if not IS_WIDE:
    export("dynamo", Encoder(), torch.tensor([[1, 9, 4, 0], [2, 2, 3, 5], [7, 0, 0, 0]]), 20, dynamo=True)
safetensors.numpy.save_file(expected, "expected.safetensors")
