# Formatters, linters and type checkers. FILES="a.c b.lua" narrows any of them.
ALL_FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard))
UPSTREAM = $(shell git merge-base HEAD '@{upstream}' 2>/dev/null)
CHANGED_FILES = $(wildcard $(shell git diff --name-only $(UPSTREAM); git ls-files --others --exclude-standard))

FILES ?= $(ALL_FILES)
ifeq ($(origin FILES),file)
format: FILES = $(if $(UPSTREAM),$(CHANGED_FILES),$(ALL_FILES))
endif
C_FILES = $(filter %.c %.h,$(FILES))
LUA_FILES = $(filter-out definitions/%,$(filter %.lua %.rockspec bin/%,$(FILES)))

# $(call on,files,command) runs the command on the files, if there are any.
on = $(if $1,$(QUIET)$2 $1)

LINTS = lint-clang-format lint-stylua lint-luacheck lint-lua-types lint-c-types lint-clang-tidy
.PHONY: format lint lint-tools $(LINTS)

# Debian has neither StyLua nor lua-language-server, so those that are not on PATH come from conda-forge.
export PATH := $(PATH):$(CURDIR)/.tools/bin
lint-tools:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(OPTIONAL_PACKAGES) $(call lua_packages,$(LUA)) git clang-format clang-tidy lua-check
	$(QUIET)command -v stylua >/dev/null && command -v lua-language-server >/dev/null || { \
	  echo "Installing StyLua and lua-language-server into .tools with micromamba"; \
	  micromamba create --yes --quiet --prefix '$(CURDIR)/.tools' --channel conda-forge stylua=2.5 lua-language-server=3.17; }

format:
	$(call on,$(C_FILES),clang-format -i)
	$(call on,$(LUA_FILES),stylua)

lint: $(LINTS)

lint-clang-format:
	$(call on,$(C_FILES),clang-format --dry-run --Werror)

lint-stylua:
	$(call on,$(LUA_FILES),stylua --check)

lint-luacheck:
	$(call on,$(LUA_FILES),luacheck --quiet --codes --no-color)

lint-lua-types:
	lua-language-server --check lua --checklevel Warning --configpath $(CURDIR)/.luarc.json \
	  --logpath $(abspath $(BUILD))/luals --metapath $(abspath $(BUILD))/luals/meta

lint-c-types:
	$(call on,$(filter src/%.c,$(C_FILES)),$(CC) $(REQUIRED_CFLAGS) $(LUA_CFLAGS) $(CPPFLAGS) -Werror -fsyntax-only)

lint-clang-tidy:
	$(QUIET)echo $(filter %.c,$(C_FILES)) | xargs -r -n 1 -P $(JOBS) \
	  sh -c 'clang-tidy --quiet "$$0" -- $(LANGUAGE_FLAGS) $(LUA_CFLAGS:-I%=-isystem %) $(CPPFLAGS) -fno-caret-diagnostics'
