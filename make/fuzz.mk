.PHONY: fuzz fuzz-calls fuzz-parsers
fuzz: fuzz-calls fuzz-parsers

# The long run of hostile calls, under the sanitizers. After a crash, the last line of the log is the call.
FUZZ_SEEDS ?= 1 2000

fuzz-calls:
	$(QUIET)$(MAKE) test-sanitize SPECS=spec/hostile
	$(QUIET)FUZZ_LOG=$(BUILD)/fuzz.log ASAN_OPTIONS=allocator_may_return_null=1 \
	  LUA_PATH='lua/?.lua;lua/?/init.lua;;' LUA_CPATH='$(BUILD)/sanitize/lua5.4/?.so' \
	  $(BUILD)/sanitize/lua spec/hostile/fuzz.lua $(FUZZ_SEEDS)

# libFuzzer on each target in spec/parsers. An input that fails is left in $(FUZZED)/TARGET.
FUZZ_TARGETS ?= safetensors pytorch pickle numpy gguf image onnx tokenizer template config
FUZZ_SECONDS ?= 60
FUZZED = $(BUILD)/fuzz

fuzz-parsers:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(MODEL_PACKAGES) $(SPEC_PACKAGES) $(call lua_packages,lua5.4) clang libclang-rt-dev
	$(QUIET)$(MAKE) $(PARALLEL) LUA=lua5.4 $(FUZZED)/fuzzer
	$(QUIET)for target in $(FUZZ_TARGETS); do \
	  echo "Fuzzing $$target" && mkdir -p $(FUZZED)/$$target/corpus && \
	  FUZZ_TARGET=$$target FUZZ_FOLDER=$(FUZZED)/$$target $(call checkout,lua5.4) \
	    ASAN_OPTIONS=allocator_may_return_null=1:malloc_context_size=5 \
	    $(FUZZED)/fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=10 -max_len=16384 -verbosity=0 -print_funcs=0 \
	    -print_final_stats=1 -artifact_prefix=$(FUZZED)/$$target/ $(FUZZED)/$$target/corpus || exit; \
	done

# Only the parsers, and the memory that they use, are instrumented. Coverage of the operators would lead it astray.
PARSER_SOURCES = $(wildcard src/io/*.c src/text/*.c src/core/*.c) src/cpu/allocator.c \
  $(addprefix src/lua/,image.c io.c json.c spans.c text.c)
PARSER_OBJECTS = $(PARSER_SOURCES:src/%.c=$(FUZZED)/obj/%.o)
FUZZ_CFLAGS = $(LANGUAGE_FLAGS) $(LUA_CFLAGS) -fwrapv -O1 -g1 -D__SANITIZE_ADDRESS__

$(PARSER_OBJECTS): $(FUZZED)/obj/%.o: src/%.c
	@mkdir -p $(@D)
	$(QUIET)clang $(FUZZ_CFLAGS) $(SANITIZERS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZED)/fuzzer.o: spec/parsers/fuzzer.c $(PARSER_OBJECTS)
	$(QUIET)clang $(FUZZ_CFLAGS) -c -o $@ $<

$(FUZZED)/fuzzer: $(FUZZED)/fuzzer.o $(PARSER_OBJECTS) $(filter-out $(addprefix %/obj/,$(PARSER_SOURCES:src/%.c=%.o)),$(OBJECTS))
	$(QUIET)clang $(SANITIZERS) -fsanitize=fuzzer -o $@ $^ $(LUA_LIBS) $(LDLIBS)

-include $(PARSER_OBJECTS:.o=.d)
