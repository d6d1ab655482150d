"""Writes a safetensors file for each tiny random model from transformers: its weights as they are published, its
config.json as metadata, and under "test." an input and the results."""

import tempfile
from pathlib import Path

import safetensors.torch
import torch
import transformers as hf

IDS = torch.tensor([[0, 22, 7, 3, 11, 5], [4, 4, 19, 0, 2, 13]])
MASK = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]])
SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "num_hidden_layers": 2}
TEXT = {"vocab_size": 23, "bos_token_id": None, "eos_token_id": None}
LLAMA = SIZES | TEXT | {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 16}
STRETCH = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0, "original_max_position_embeddings": 12}
LABELS = {"id2label": {0: "no", 1: "maybe", 2: "yes"}}
ENCODER = LABELS | {"vocab_size": 23, "max_position_embeddings": 16}


def write(name, kind, config, run):
    torch.manual_seed(2)
    model = kind(config).eval().requires_grad_(False)
    for key, parameter in model.named_parameters():
        parameter.normal_(std=0.1 if key.endswith("bias") else 1)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tensors = safetensors.torch.load(Path(folder, "model.safetensors").read_bytes())
        metadata = {"config": Path(folder, "config.json").read_text()}
    tensors |= {f"test.{key}": tensor.contiguous().clone() for key, tensor in run(model).items()}
    safetensors.torch.save_file(tensors, Path(__file__).with_name(f"{name}.safetensors"), metadata)


def continuing(model):
    tokens = model.generate(IDS[:1], attention_mask=MASK[:1], max_new_tokens=8, do_sample=False)[0, 6:]
    return {"ids": IDS, "logits": model(IDS).logits, "tokens": tokens}


def reading(model):
    batch = {"input_ids": IDS, "attention_mask": MASK, "token_type_ids": IDS % 2}
    if model.config.model_type != "bert":
        del batch["token_type_ids"]
    return batch | {"logits": model(**batch).logits, "features": model.base_model(**batch).last_hidden_state}


def looking(model):
    images = torch.randn(2, 3, 8, 8)
    return {"images": images, "logits": model(images).logits}


write("gpt2", hf.GPT2LMHeadModel, hf.GPT2Config(n_positions=16, n_embd=8, n_head=2, n_layer=2, **TEXT), continuing)
rope = STRETCH | {"low_freq_factor": 0.5, "high_freq_factor": 4.0}
write("llama", hf.LlamaForCausalLM, hf.LlamaConfig(head_dim=8, rope_parameters=rope, **LLAMA), continuing)
write("qwen2", hf.Qwen2ForCausalLM, hf.Qwen2Config(tie_word_embeddings=True, **LLAMA), continuing)
write("qwen3", hf.Qwen3ForCausalLM, hf.Qwen3Config(head_dim=4, **LLAMA), continuing)
bert = hf.BertConfig(**ENCODER, **SIZES)
write("bert_texts", hf.BertForSequenceClassification, bert, reading)
write("bert_tokens", hf.BertForTokenClassification, bert, reading)
write("roberta", hf.RobertaForSequenceClassification, hf.RobertaConfig(**ENCODER, **SIZES), reading)
distilled = hf.DistilBertConfig(dim=8, hidden_dim=12, n_heads=2, n_layers=2, **ENCODER)
write("distilbert", hf.DistilBertForSequenceClassification, distilled, reading)
write("vit", hf.ViTForImageClassification, hf.ViTConfig(image_size=8, patch_size=4, **SIZES, **LABELS), looking)
