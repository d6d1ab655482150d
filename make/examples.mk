# The demos and the benchmarks.
MODELS ?= .models
HF_ENDPOINT ?= https://huggingface.co
GPT2 = $(MODELS)/openai-community/gpt2
GPT2_FILES = $(addprefix $(GPT2)/,config.json vocab.json model.safetensors)

# The benchmarks' peers go into a virtual environment, unless PYTHON names an interpreter that has them.
PYTHON ?= .venv/bin/python
PEERS = $(if $(filter file,$(origin PYTHON)),.venv/installed)

.PHONY: demo demo-gpt2 bench test-models

demo: ready
	$(QUIET)$(call checkout,$(LUA)) $(LUA) examples/demo.lua

demo-gpt2: ready $(GPT2_FILES)
	$(QUIET)$(call checkout,$(LUA)) $(LUA) examples/gpt2.lua $(GPT2)

$(GPT2_FILES): $(GPT2)/%:
	$(INSTALL_PACKAGES) curl ca-certificates
	@echo "Downloading $* from openai-community/gpt2"
	$(QUIET)curl --fail --location --progress-bar --retry 3 --create-dirs --output $@.part \
	  $(HF_ENDPOINT)/openai-community/gpt2/resolve/main/$*
	$(QUIET)mv $@.part $@

RUN_BENCH = $(call checkout,$(LUA)) LUA=$(LUA) GPT2=$(GPT2) $(PYTHON) bench/run.py

bench: ready $(PEERS) $(if $(or $(if $(ARGS),,all),$(filter gpt2%,$(ARGS))),$(GPT2_FILES))
	$(QUIET)$(RUN_BENCH) $(ARGS)

# Holds the published weights' logits to within 1e-3 of transformers', and the greedy tokens to the same.
test-models: ready $(PEERS) $(GPT2_FILES)
	$(QUIET)$(RUN_BENCH) --check gpt2/prompt gpt2/decode

.venv/installed: bench/requirements.txt
	$(INSTALL_PACKAGES) python3-venv
	python3 -m venv .venv
	.venv/bin/pip install --quiet --requirement $<
	$(QUIET)touch $@
