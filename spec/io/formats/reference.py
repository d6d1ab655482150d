"""Writes the files that formats_spec.lua reads, with PyTorch, NumPy and gguf."""

import argparse
import os
from pathlib import Path

import gguf
import numpy as np
import torch

os.chdir(Path(__file__).parent)
grid = torch.arange(6.0).reshape(2, 3)
layer = torch.nn.Linear(2, 1)
layer.load_state_dict({"weight": torch.tensor([[1.5, -2.0]]), "bias": torch.tensor([0.25])})
checkpoint = {
    "model": layer.state_dict(),
    "views": [grid, grid.T, grid[1, 1:]],
    "parameter": torch.nn.Parameter(torch.tensor(3.0, dtype=torch.bfloat16)),
    "steps": torch.tensor([-1, 2**40]),
    "mask": torch.tensor([True, False]),
    "empty": torch.zeros(0, 2),
    "bytes": bytearray(b"raw"),
    "buffer": torch.nn.Buffer(torch.tensor([7.0])),
    "scores": [np.float64(-0.75), np.float32(1.5), np.int64(-3), np.uint8(200), np.bool_(True)],
    "notes": {"epoch": 3, "lr": 0.1, "best": True, "name": "größe", "none": None, 7: -(2**33)},
}
torch.save(checkpoint, "checkpoint.pt")
torch.save(checkpoint, "legacy.pt", _use_new_zipfile_serialization=False)
torch.save(checkpoint, "protocol4.pt", pickle_protocol=4)
torch.save(checkpoint, "protocol5.pt", pickle_protocol=5)
torch.save(grid, "lone.pt")
torch.save({"args": argparse.Namespace(lr=1)}, "object.pt")

grid = grid.numpy()
np.save("grid.npy", grid)
arrays = {
    "fortran": np.asfortranarray(np.arange(12, dtype="i2").reshape(2, 3, 2)),
    "big": grid.astype(">f8"),
    "complex": np.array([1 + 2j], ">c8"),
    "unsigned": np.array([1, 2**32 - 1], "u4"),
    "scalar": np.float16(0.5),
    "mask": np.array([True, False]),
    "empty": np.zeros((0, 2), "f4"),
}
np.savez("stored.npz", **arrays)
np.savez_compressed("deflated.npz", **arrays, long=np.arange(100000, dtype="i4") % 7)
np.savez("objects.npz", grid=grid, objects=np.array([{}]))

writer, unpacked = gguf.GGUFWriter("model.gguf", "tiny"), {}
writer.add_custom_alignment(64)
writer.add_int32("shift", -2)
writer.add_float32("eps", 0.5)
writer.add_uint64("size", 2**40)
writer.add_bool("flag", True)
writer.add_array("tokens", ["a", "é"])
writer.add_array("scores", [0.25, -1.0])
writer.add_array("nested", [[1], [2, 3]])
for kind in "F32", "F16", "BF16", "Q8_0", "Q4_0":
    stored = gguf.GGMLQuantizationType[kind]
    blocks = gguf.quantize(np.sin(np.arange(128, dtype="f4")).reshape(2, 1, 64), stored)
    writer.add_tensor(kind, blocks, raw_dtype=stored)
    unpacked[kind] = gguf.dequantize(blocks, stored)
# The package cannot make the K types, so these blocks are random bytes, but for a bit that keeps each scale finite.
for kind in "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K":
    stored = gguf.GGMLQuantizationType[kind]
    blocks = np.random.default_rng(stored.value).integers(0, 256, (2, gguf.GGML_QUANT_SIZES[stored][1]), "u1")
    blocks[:, [1, 3, -1]] &= 0xBF
    writer.add_tensor(kind, blocks, raw_dtype=stored)
    unpacked[kind] = gguf.dequantize(blocks, stored)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
np.savez("unpacked.npz", **unpacked)
