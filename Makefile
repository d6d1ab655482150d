# `make` builds wick's C module. The files in make/ add every other target.
#
#   LUA=lua5.4   the interpreter to build for. LuaJIT's module is build/wick/core.so, and
#                any other's is build/$(LUA)/wick/core.so.
#   SLIM=1       leaves out the optional libraries
#   BUILD=dir    where the results go
#   V=1          shows each command
LUA ?= luajit
BUILD ?= build
CFLAGS ?= -O2
LUA_CFLAGS ?= $(shell pkg-config --cflags $(LUA))
LUA_LIBS ?= $(shell pkg-config --libs $(LUA))
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
QUIET = $(if $(V),,@)

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
COMPILER_IS_CLANG := $(findstring clang,$(shell $(CC) --version 2>/dev/null))
ON_WINDOWS := $(findstring mingw,$(MACHINE))

LANGUAGE_FLAGS = -std=c11 -Isrc -Iinclude $(if $(filter 1,$(SLIM)),-DWK_SLIM)
REQUIRED_CFLAGS = $(LANGUAGE_FLAGS) -fPIC -fvisibility=hidden -fwrapv -fopenmp-simd -fno-math-errno \
  -fno-trapping-math -ffp-contract=fast $(PLATFORM_FLAGS) -Wall -Wextra$(if $(COMPILER_IS_CLANG), -Wno-bitwise-conditional-parentheses)

ifneq ($(ON_WINDOWS),)
SO = dll
EXE = .exe
# gcc does not align the stack for AVX on Windows, so no instruction may rely on it.
PLATFORM_FLAGS = -DWK_EXPORTS $(if $(COMPILER_IS_CLANG),,-Wa,-muse-unaligned-vector-move)
MODULE_LDFLAGS ?= -shared
MODULE_LIBS = $(LUA_LIBS)
LDLIBS = -static -lpthread -lbcrypt
else
SO = so
# Every operator reads thread-local state, which descriptors make cheap in a shared library. Arm has them by default.
# gcc would clear each small struct with `rep stos`, which takes longer to start than a loop takes to finish.
X86_FLAGS = -mtls-dialect=gnu2 $(if $(filter 1,$(SLIM)),,-fno-plt -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign)
PLATFORM_FLAGS = $(if $(COMPILER_IS_CLANG),,$(if $(and $(filter x86_64-%,$(MACHINE)),$(findstring linux,$(MACHINE))),$(X86_FLAGS)))
# The pool's threads and the allocator outlive any one Lua state, so the library must stay loaded.
STAY_LOADED = -Wl,-z,nodelete
MODULE_LDFLAGS ?= -shared $(STAY_LOADED)
# Only the binding needs unwind tables, as Lua's errors pass through nothing else.
# A slim build also does without the second, narrower loop that gcc makes for the last few elements, and
# pads only loops.
SLIM_FLAGS = -fno-asynchronous-unwind-tables -fno-unwind-tables $(if $(COMPILER_IS_CLANG),,--param=vect-epilogues-nomask=0 \
  -falign-functions=1 -falign-jumps=1 -fno-reorder-blocks-and-partition)
CORE_FLAGS = $(if $(filter 1,$(SLIM)),$(SLIM_FLAGS))
LDLIBS = -lm -ldl -lpthread
endif

# Only src/lua depends on the interpreter, so all interpreters share the other objects.
module_folder = $(BUILD)$(if $(filter luajit,$1),,/$(notdir $1))
MODULE_FOLDER = $(call module_folder,$(LUA))
MODULE = $(MODULE_FOLDER)/wick/core.$(SO)

SOURCES := $(sort $(shell find src -name '*.c'))
CORE_OBJECTS = $(patsubst src/%.c,$(BUILD)/obj/%.o,$(filter-out src/lua/%,$(SOURCES)))
BINDING_OBJECTS = $(patsubst src/%.c,$(MODULE_FOLDER)/obj/%.o,$(filter src/lua/%,$(SOURCES)))
OBJECTS = $(CORE_OBJECTS) $(BINDING_OBJECTS)

# $(call checkout,lua5.4) is the environment in which that interpreter loads this checkout.
checkout = LUA_PATH='$(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua;;' \
  LUA_CPATH='$(abspath $(call module_folder,$1))/?.so;;'

.PHONY: all clean FORCE
all: $(MODULE)

$(MODULE): $(OBJECTS) $(MODULE_FOLDER)/obj/link.stamp
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(MODULE_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(MODULE_LIBS) $(LDLIBS)

define compile
@mkdir -p $(@D)
@echo CC $<
$(QUIET)$(CC) $(REQUIRED_CFLAGS) $1 $(CPPFLAGS) $(CFLAGS) $(EMBEDDING_FLAGS) -MMD -MP -c -o $@ $<
endef

$(CORE_OBJECTS): $(BUILD)/obj/%.o: src/%.c $(BUILD)/obj/compile.stamp
	$(call compile,$(CORE_FLAGS))

$(BINDING_OBJECTS): $(MODULE_FOLDER)/obj/%.o: src/%.c $(BUILD)/obj/compile.stamp $(MODULE_FOLDER)/obj/lua.stamp
	$(call compile,$(LUA_CFLAGS))

# These take in files, which link-time optimisation would look for without the include path.
%/cuda/source.o %/lua_files.o: EMBEDDING_FLAGS = -fno-lto

# A stamp is rewritten only when its text changes, so that other flags or a deleted source cause a rebuild.
stamp = @mkdir -p $(@D) && echo '$1' | cmp -s - $@ || echo '$1' >$@

$(BUILD)/obj/compile.stamp: FORCE
	$(call stamp,$(MACHINE) $(REQUIRED_CFLAGS) $(CORE_FLAGS) $(CPPFLAGS) $(CFLAGS))
$(MODULE_FOLDER)/obj/lua.stamp: FORCE
	$(call stamp,$(LUA_CFLAGS))
$(MODULE_FOLDER)/obj/link.stamp: FORCE
	$(call stamp,$(LDFLAGS) $(SOURCES))

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard make/*.mk))
-include $(OBJECTS:.o=.d)
