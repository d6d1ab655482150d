# Windows under Wine, and 64-bit Arm Linux under qemu. Each builds LuaJIT, LuaFileSystem and wick for its platform, then
# runs specs of the core and the C API, on the slim build. They take minutes, so .ci/run leaves them out.
.PHONY: test-cross test-windows test-arm cross-specs
test-cross: test-windows test-arm

# What most often breaks those builds takes no time to find: a header of one system's, outside its own files.
.PHONY: test-includes
test: test-includes
test-includes:
	$(QUIET)! grep -rnE --exclude='os*' \
	  '^.include <(sys/|net|arpa/|(unistd|fcntl|dlfcn|signal|sched|poll|spawn|termios|dirent|windows)\.h)' src

CROSS_SOURCES = $(BUILD)/cross-sources
CROSS = $(MAKE) $(PARALLEL) LUA=luajit CROSS_SOURCES=$(CROSS_SOURCES) CFLAGS=-O1 SLIM=1

$(CROSS_SOURCES)/luajit/src/lua.h:
	$(INSTALL_PACKAGES) dpkg-dev
	$(QUIET)sh make/unpack-sources $(CROSS_SOURCES) luajit lua-filesystem

# $(call cross,folder,the compiler's prefix)
cross = $(CROSS) BUILD=$(BUILD)/$1 CC=$2-gcc AR=$2-ar TOOLS=$2- LUA_CFLAGS=-I$(CROSS_SOURCES)/luajit/src

test-windows: $(CROSS_SOURCES)/luajit/src/lua.h
	$(INSTALL_PACKAGES) gcc gcc-mingw-w64-x86-64-posix wine wine64 lua-busted libdlpack-dev
	$(QUIET)WINEPREFIX=$(abspath $(BUILD))/windows/wine WINEDEBUG=-all WINEPATH='$(BUILD)\windows\luajit' \
	  $(call cross,windows,x86_64-w64-mingw32) LUA_LIBS=$(BUILD)/windows/luajit/lua51.dll EMULATOR=wine cross-specs

test-arm: $(CROSS_SOURCES)/luajit/src/lua.h
	$(INSTALL_PACKAGES) gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user lua-busted libdlpack-dev
	$(QUIET)QEMU_LD_PREFIX=/usr/aarch64-linux-gnu \
	  $(call cross,arm,aarch64-linux-gnu) LUA_LIBS=$(BUILD)/arm/luajit/libluajit.a EMULATOR=qemu-aarch64 cross-specs

ifdef EMULATOR
CROSS_LUAJIT = $(BUILD)/luajit/luajit$(EXE)
BUSTED_FOLDER = /usr/share/lua/5.1

$(CROSS_LUAJIT):
	$(QUIET)mkdir -p $(BUILD) && cp -R $(CROSS_SOURCES)/luajit/dynasm $(BUILD) && cp -RT $(CROSS_SOURCES)/luajit/src $(@D)
	$(QUIET)MAKEFLAGS= $(MAKE) -s -C $(@D) CC=gcc CFLAGS= CCOPT=-O1 CROSS=$(TOOLS) \
	  $(if $(ON_WINDOWS),TARGET_SYS=Windows,BUILDMODE=static)

$(MODULE) $(LUA_API_SPECS): | $(CROSS_LUAJIT)

$(BUILD)/lfs.$(SO): $(CROSS_LUAJIT)
	$(QUIET)$(CC) -w -shared -fPIC $(LUA_CFLAGS) -o $@ $(CROSS_SOURCES)/lua-filesystem/src/lfs.c $(MODULE_LIBS)

# The specs start further interpreters by the name that this one was given.
$(BUILD)/lua: $(CROSS_LUAJIT)
	$(QUIET)printf '%s\n' '#!/bin/sh' 'exec $(EMULATOR) $(if $(ON_WINDOWS),,-0 "$$0") $(abspath $<) "$$@"' >$@ && chmod +x $@

# Those that need no optional library. Some of them need OpenBLAS, and go by their names.
CROSS_SPECS = $(filter-out spec/ops/linalg,$(wildcard spec/ops/*)) \
  spec/lua spec/nn spec/autograd spec/compile spec/optim spec/quantize spec/io/safetensors_spec.lua
NEED_OPENBLAS = orthonormal linalg%.pinv linalg%.svd linalg%.eig every.operator.that.declares

cross-specs: all $(BUILD)/lfs.$(SO) $(BUILD)/lua $(API_SPECS) $(LUA_API_SPECS)
	$(QUIET)$(MAKE) -j1 api-specs lua-api-specs
	$(QUIET)LUA_CPATH='$(BUILD)/?.$(SO)' \
	  LUA_PATH='lua/?.lua;lua/?/init.lua;spec/cross/?.lua;$(BUSTED_FOLDER)/?.lua;$(BUSTED_FOLDER)/?/init.lua' \
	  $(abspath $(BUILD))/lua spec/run.lua $(addprefix --filter-out=,$(NEED_OPENBLAS)) \
	  $(if $(ON_WINDOWS),--exclude-tags=posix) $(or $(SPECS),$(CROSS_SPECS))
endif
