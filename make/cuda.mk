# CUDA: the checks that need no card, and those that need one. docs/cuda.md describes them.
CUDA_HOME ?= /usr/local/cuda
CUDA_BUILD = $(BUILD)/cuda
CUDA_ARCHITECTURES = 80 90

# The assembler takes these in, which the compiler's own record of dependencies misses.
$(BUILD)/obj/cuda/source.o: $(wildcard src/core/scalar/*.h src/cuda/kernels/*)

.PHONY: test-cuda test-cuda-toolkit test-cuda-declarations test-stand-in stand-in
.PHONY: gpu-bundle test-gpu test-gpu-on-stand-in bench-gpu sweep-gpu
test: test-cuda

test-cuda: ready
	$(INSTALL_PACKAGES) g++ lua-busted liblapacke
	$(QUIET)$(MAKE) $(PARALLEL) test-cuda-toolkit test-stand-in

ifeq ($(wildcard $(CUDA_HOME)/include/nvrtc.h),)
test-cuda-toolkit:
	@echo "Skipping the checks against the CUDA Toolkit, as there is none in CUDA_HOME=$(CUDA_HOME)"
else
test-cuda-toolkit: test-cuda-declarations $(CUDA_ARCHITECTURES:%=test-cuda-sm_%)
endif

test-cuda-declarations:
	$(QUIET)$(CXX) -std=c++17 -Isrc -isystem $(CUDA_HOME)/include -w -fsyntax-only spec/cuda/declarations.cpp

test-cuda-sm_%: $(CUDA_BUILD)/compile_kernels $(CUDA_BUILD)/plan_attention $(CUDA_BUILD)/stub/libcuda.so.1
	$(QUIET)LD_LIBRARY_PATH=$(CUDA_HOME)/lib64 WICK_CACHE_DIR=$(CUDA_BUILD)/cache $< $*
	$(QUIET)LD_LIBRARY_PATH=$(CUDA_BUILD)/stub:$(CUDA_HOME)/lib64 $(CUDA_BUILD)/plan_attention $*

$(CUDA_BUILD)/stub/libcuda.so.1:
	@mkdir -p $(@D)
	$(QUIET)ln -sf $(abspath $(CUDA_HOME))/lib64/stubs/libcuda.so $@

$(CUDA_BUILD)/plan_attention: spec/cuda/plan_attention.c $(CORE_OBJECTS)
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(REQUIRED_CFLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=wk_cuda_launch -o $@ $^ $(LDLIBS)

$(CUDA_BUILD)/compile_kernels: spec/cuda/compile_kernels.c $(CORE_OBJECTS)
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(REQUIRED_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# One library answers to all the names.
STAND_IN = $(CUDA_BUILD)/stand-in
ON_STAND_IN = LD_LIBRARY_PATH=$(abspath $(STAND_IN)) WICK_CACHE_DIR=$(abspath $(CUDA_BUILD))/cache

stand-in: $(STAND_IN)/libcuda.so.1

$(STAND_IN)/libcuda.so.1: $(wildcard spec/cuda/stand_in/* src/cuda/libraries/*) make/cuda.mk
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(LANGUAGE_FLAGS) -Ispec/cuda/stand_in -O2 -U_FORTIFY_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden \
	  -shared -o $@ $(filter %.c,$^) $(LDLIBS)
	$(QUIET)for name in libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9 libcudnn_cnn.so.9 libcusolver.so.12 \
	  libcufft.so.12 libnccl.so.2; do ln -sf $(@F) $(@D)/$$name; done

# The specs that need a device are named so that `make specs` leaves them out.
DEVICE_SPECS = spec/run.lua --pattern=_on_ spec/cuda

test-stand-in: all stand-in
	@echo "Specs on the stand-in for CUDA"
	$(QUIET)$(ON_STAND_IN) $(call checkout,$(LUA)) $(LUA) $(DEVICE_SPECS)

$(CUDA_BUILD)/mirror/wick/core.so: spec/cuda/mirror.c $(OBJECTS)
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(REQUIRED_CFLAGS) $(CFLAGS) $(MODULE_LDFLAGS) $(LDFLAGS) -Wl,--wrap=wk_start -o $@ $^ $(LDLIBS)

# All that the checks on a card need, LuaJIT and busted included, in one folder that can be copied to its machine.
BUNDLE = $(CUDA_BUILD)/bundle
# For tokenizers, and for the cpu's decompositions. Which of them a system has depends on its release and processor.
BUNDLED_LIBRARIES = libutf8proc.so.2 libutf8proc.so.3 libpcre2-8.so.0 libopenblas.so.0 libgfortran.so.5 libquadmath.so.0

gpu-bundle:
	$(INSTALL_PACKAGES) lua-busted
	$(QUIET)$(MAKE) LUA=luajit ready $(CUDA_BUILD)/mirror/wick/core.so
	$(QUIET)rm -rf $(BUNDLE) && mkdir -p $(BUNDLE)/plain $(BUNDLE)/modules $(BUNDLE)/libraries
	$(QUIET)cp -RL .busted lua spec $(CUDA_BUILD)/mirror spec/cuda/run-on-gpu "$$(command -v luajit)" $(BUNDLE)
	$(QUIET)cp -R $(BUILD)/wick $(BUNDLE)/plain
	$(QUIET)for kind in LMOD CMOD; do cp -RL "$$(pkg-config --variable=INSTALL_$$kind luajit)/." $(BUNDLE)/modules; done
	$(QUIET)for name in $(BUNDLED_LIBRARIES); do \
	  file=$$($(CC) -print-file-name=$$name); [ ! -e "$$file" ] || cp -L "$$file" $(BUNDLE)/libraries || exit; done

test-gpu: gpu-bundle
	$(QUIET)$(BUNDLE)/run-on-gpu

test-gpu-on-stand-in: gpu-bundle stand-in
	$(QUIET)$(ON_STAND_IN) $(BUNDLE)/run-on-gpu

bench-gpu:
	$(QUIET)$(MAKE) bench ARGS="gpu/ gpt2/gpu"

sweep-gpu:
	$(QUIET)$(MAKE) sweep ARGS="--device cuda $(ARGS)"
