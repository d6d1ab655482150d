"""Writes reference.safetensors, with a tensor of each dtype, using the Python safetensors package."""
from pathlib import Path

import torch
from safetensors.torch import save_file

VALUES = {
    "bool": [True, False],
    "uint8": [1, 255],
    **dict.fromkeys(["int8", "int16", "int32", "int64"], [1, -2]),
    **dict.fromkeys(["float16", "bfloat16", "float32", "float64"], [1.5, -2]),
    "complex64": [1.5 - 2j],
}
tensors = {name: torch.tensor(values, dtype=getattr(torch, name)) for name, values in VALUES.items()}
save_file(tensors, Path(__file__).with_name("reference.safetensors"), metadata={"format": "pt"})
