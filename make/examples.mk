# The demos and the benchmarks.
# The benchmarks' peers go into a virtual environment, unless PYTHON names an interpreter that has them.
PYTHON ?= .venv/bin/python
PEERS = $(if $(filter file,$(origin PYTHON)),.venv/installed)

.PHONY: demo demo-gpt2 bench sweep

demo: ready
	$(QUIET)$(call checkout,$(LUA)) $(LUA) examples/demo.lua

demo-gpt2: ready
	$(QUIET)$(call checkout,$(LUA)) $(LUA) examples/gpt2.lua

bench: ready $(PEERS)
	$(INSTALL_PACKAGES) bible-kjv openmpi-bin lua-socket
	$(QUIET)$(call checkout,$(LUA)) LUA=$(LUA) $(PYTHON) bench/run.py $(ARGS)

sweep: ready $(PEERS)
	$(QUIET)$(call checkout,$(LUA)) LUA=$(LUA) $(PYTHON) bench/sweep.py $(ARGS)

docs/performance.svg: docs/performance.md bench/chart.lua
	$(LUA) bench/chart.lua <$< >$@

.venv/installed: bench/requirements.txt
	$(INSTALL_PACKAGES) python3-venv g++
	python3 -m venv .venv
	.venv/bin/pip install --quiet --requirement $<
	$(QUIET)touch $@
