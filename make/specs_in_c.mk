# The C API's specs.
.PHONY: test-api api-specs lua-api-specs test-exports test-dlpack test-threads
test: test-api

API_SPECS = $(LIB)/api_specs$(EXE)
LUA_API_SPECS = $(MODULE_FOLDER)/lua_api_specs$(EXE) $(MODULE_FOLDER)/out_of_memory_specs$(EXE)
# Windows has no fork, and qemu aborts when a forked child starts a thread.
HOST_CFLAGS = $(if $(EMULATOR),-DEMULATED) -Iinclude -Wall -Wextra -Werror $(CFLAGS) $(LDFLAGS)

test-api:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) g++ libdlpack-dev python3-numpy $(foreach lua,$(TEST_LUAS),$(call lua_packages,$(lua)))
	$(QUIET)$(MAKE) $(PARALLEL) all libraries
	$(QUIET)$(MAKE) api-specs test-exports test-dlpack
	$(QUIET)for lua in $(TEST_LUAS); do $(MAKE) $(PARALLEL) LUA=$$lua lua-api-specs || exit; done

# One links the shared library and the other the static, so that both are tried.
$(API_SPECS): spec/api/c_api.c spec/api/check.h $(LIB)/libwick.$(SO)
	$(QUIET)$(CC) -std=c11 $(HOST_CFLAGS) -idirafter /usr/include -o $@ $< $(lastword $^) '-Wl,-rpath,$$ORIGIN' $(LDLIBS)

$(LUA_API_SPECS): $(MODULE_FOLDER)/%_specs$(EXE): spec/api/%.c spec/api/check.h $(LIB)/libwick-$(LUA_NAME).a
	$(QUIET)$(CC) -std=c11 $(HOST_CFLAGS) $(LUA_CFLAGS) -o $@ $< $(LIB)/libwick-$(LUA_NAME).a $(LUA_LIBS) $(LDLIBS)

api-specs: $(API_SPECS)
	@echo "Specs of the C API"
	$(QUIET)$(EMULATOR) $< $(BUILD)

lua-api-specs: $(LUA_API_SPECS)
	@echo "Specs of the C API on $(LUA)"
	$(QUIET)for specs in $^; do $(EMULATOR) $$specs || exit; done

# The libraries export what the headers declare and nothing else, no name in the static one can clash with a host's,
# and C++ can use it.
test-exports: libraries
	$(QUIET)sed -n 's/^WK_API [^(]*[ *]\([a-z_]*\)(.*/\1/p' include/wick/*.h src/lua/state.h | sort >$(LIB)/declared.txt
	$(QUIET)nm --dynamic --defined-only --format=just-symbols $(LIB)/libwick-$(LUA_NAME).so | sort | diff $(LIB)/declared.txt -
	$(QUIET)! nm --extern-only --defined-only --format=just-symbols $(LIB)/libwick-$(LUA_NAME).a | grep -Ev '^(wk_|luaopen_|$$)|:$$'
	$(QUIET)$(CXX) -std=c++11 -pedantic $(HOST_CFLAGS) -o $(BUILD)/from_cpp spec/api/from_cpp.cpp $(LIB)/libwick.a $(LDLIBS)
	$(QUIET)$(BUILD)/from_cpp

# With Debian's NumPy. DLPACK_PYTHON may name an interpreter that also has PyTorch.
DLPACK_PYTHON ?= /usr/bin/python3
test-dlpack: $(LIB)/libwick.so
	$(QUIET)$(DLPACK_PYTHON) spec/api/dlpack.py $<

test-threads:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) libdlpack-dev $(call lua_packages,lua5.4)
	$(QUIET)TSAN_OPTIONS=die_after_fork=0:allocator_may_return_null=1 $(MAKE) $(PARALLEL) api-specs lua-api-specs LUA=lua5.4 \
	  BUILD=$(BUILD)/threads CFLAGS='-O1 -g1 -fsanitize=thread' LDFLAGS=-fsanitize=thread
