"""Writes gpt2.safetensors: a tiny random GPT-2 from transformers, with its logits and greedy tokens for one prompt."""

from pathlib import Path

import safetensors.torch
import torch
import transformers

torch.manual_seed(2)
config = transformers.GPT2Config(
    vocab_size=23, n_positions=16, n_embd=8, n_head=2, n_layer=2, bos_token_id=None, eos_token_id=None
)
model = transformers.GPT2LMHeadModel(config).eval().requires_grad_(False)
for name, parameter in model.named_parameters():
    parameter.normal_(std=0.1 if name.endswith("bias") else 1)

ids = torch.tensor([[0, 22, 7, 3, 11, 5], [4, 4, 19, 0, 2, 13]])
tokens = model.generate(ids[:1], attention_mask=torch.ones_like(ids[:1]), max_new_tokens=8, do_sample=False)[0, 6:]
tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
tensors |= {"ids": ids, "logits": model(ids).logits, "tokens": tokens}
safetensors.torch.save_file(tensors, Path(__file__).with_name("gpt2.safetensors"))
