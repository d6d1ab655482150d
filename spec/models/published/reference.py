"""Writes reference.safetensors: what transformers and timm give for inputs.json and examples/cat.jpg, in float32."""

import json
from pathlib import Path

import PIL.Image
import safetensors.torch
import timm
import torch
import transformers as hf

HERE = Path(__file__).parent
INPUTS = json.loads((HERE / "inputs.json").read_text())
CAT = PIL.Image.open(HERE / "../../../examples/cat.jpg")
tensors, texts = {}, {}


def load(kind, name, key):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tensors[f"{key}.scripts"] = torch.tensor(tokenizer.encode(INPUTS["scripts"]))
    return kind.from_pretrained(name, dtype=torch.float32).eval(), tokenizer


def language_model(name, key, prompt):
    model, tokenizer = load(hf.AutoModelForCausalLM, name, key)
    tensors[f"{key}.logits"] = model(torch.tensor([tokenizer.encode(INPUTS["paragraph"])])).logits[0, ::4, ::997]
    if isinstance(prompt, str):
        batch = tokenizer(prompt, return_tensors="pt")
    else:
        batch = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_tensors="pt")
    tensors[f"{key}.prompt"] = batch["input_ids"][0]
    new = model.generate(**batch, max_new_tokens=32, do_sample=False)[0, batch["input_ids"].shape[1] :]
    tensors[f"{key}.tokens"], texts[key] = new, tokenizer.decode(new, skip_special_tokens=True)


torch.set_grad_enabled(False)
language_model("openai-community/gpt2", "gpt2", INPUTS["prompt"])
language_model("HuggingFaceTB/SmolLM2-135M-Instruct", "llama", INPUTS["chat"])

model, tokenizer = load(hf.AutoModel, "sentence-transformers/all-MiniLM-L6-v2", "embedder")
batch = tokenizer(INPUTS["sentences"], padding=True, return_tensors="pt")
features, mask = model(**batch).last_hidden_state, batch["attention_mask"].unsqueeze(-1)
tensors["embedder.features"] = features[:, :, ::16]
tensors["embedder.embeddings"] = torch.nn.functional.normalize((features * mask).sum(1) / mask.sum(1))

model, tokenizer = load(hf.AutoModelForSequenceClassification, "cross-encoder/ms-marco-MiniLM-L6-v2", "ranker")
batch = tokenizer([INPUTS["question"]] * 3, INPUTS["sentences"], padding=True, return_tensors="pt")
tensors["ranker.logits"] = model(**batch).logits

model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
tensors["resnet.logits"] = model(timm.data.create_transform(**timm.data.resolve_model_data_config(model))(CAT)[None])

for key, name in ("vit", "google/vit-base-patch16-224"), ("resnet50", "microsoft/resnet-50"):
    model = hf.AutoModelForImageClassification.from_pretrained(name).eval()
    logits = model(**hf.AutoImageProcessor.from_pretrained(name, backend="pil")(CAT, return_tensors="pt")).logits
    tensors[f"{key}.logits"], texts[key] = logits, model.config.id2label[logits.argmax().item()]

safetensors.torch.save_file({k: v.contiguous() for k, v in tensors.items()}, HERE / "reference.safetensors", texts)
