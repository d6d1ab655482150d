# What the targets need from the system, by Debian's names. Goals that install packages build in a second make, which
# then finds the compiler and Lua's headers.
INSTALL_PACKAGES = $(QUIET)sh make/install-packages

BUILD_PACKAGES = gcc libc6-dev pkg-config
# A -dev package stands for a library whose own package has another name in each release.
MODEL_PACKAGES = libpcre2-8-0 libutf8proc-dev libpng-dev libturbojpeg0-dev zlib1g curl ca-certificates
OPTIONAL_PACKAGES = $(if $(filter 1,$(SLIM)),,libopenblas0 libedit2 $(MODEL_PACKAGES))
lua_packages = $1 $(if $(filter luajit,$1),libluajit-5.1-dev,$(if $(filter lua5.1,$1),liblua5.1-0-dev,lib$1-dev))

PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# Installs what is missing, then builds the module for $(LUA) on every core.
.PHONY: ready
ready:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(OPTIONAL_PACKAGES) $(call lua_packages,$(notdir $(LUA)))
	$(QUIET)$(MAKE) $(PARALLEL) all
