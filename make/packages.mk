# What the targets need from the system, by Debian's names. Goals that install packages build in a second make, which
# then finds the compiler and Lua's headers.
INSTALL_PACKAGES = $(QUIET)sh make/install-packages

BUILD_PACKAGES = gcc libc6-dev pkg-config
OPTIONAL_PACKAGES = $(if $(filter 1,$(SLIM)),,libopenblas0)
lua_packages = $1 $(if $(filter luajit,$1),libluajit-5.1-dev,$(if $(filter lua5.1,$1),liblua5.1-0-dev,lib$1-dev))

PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# Installs what is missing, then builds the module for $(LUA) on every core.
.PHONY: ready
ready:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(OPTIONAL_PACKAGES) $(call lua_packages,$(notdir $(LUA)))
	$(QUIET)$(MAKE) $(PARALLEL) all
