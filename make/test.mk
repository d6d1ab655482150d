# The specs. SPECS="spec/io" narrows any of these targets, and takes busted's options too.
TEST_LUAS ?= luajit lua5.4
SPECS ?=
SPEC_LUA ?= $(LUA)
SPEC_PACKAGES = lua-busted lua-socket expect

.PHONY: test specs test-models test-sanitize

test:
	$(INSTALL_PACKAGES) $(SPEC_PACKAGES) $(foreach lua,$(TEST_LUAS),$(call lua_packages,$(lua)))
	$(QUIET)status=0; for lua in $(TEST_LUAS); do $(MAKE) LUA=$$lua specs || status=1; done; exit $$status

# On $(LUA) alone. Other files add what their specs need built as prerequisites of spec-fixtures.
.PHONY: spec-fixtures
specs: ready
	$(QUIET)$(MAKE) $(PARALLEL) spec-fixtures
	@echo "Specs on $(SPEC_LUA)"
	$(QUIET)$(call checkout,$(LUA)) $(SPEC_LUA) spec/run.lua $(SPECS)
spec-fixtures:
	@:

# The specs that download published models are named so that `make specs` leaves them out.
test-models:
	$(INSTALL_PACKAGES) $(SPEC_PACKAGES)
	$(QUIET)HF_HUB_DISABLE_PROGRESS_BARS=1 $(MAKE) specs SPECS="--pattern=_online spec/models"

# On Lua 5.4, whose objects come from malloc, where the sanitizers see them. LuaJIT's do not.
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED = $(BUILD)/sanitize

test-sanitize:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(SPEC_PACKAGES) $(call lua_packages,lua5.4)
	$(QUIET)$(MAKE) $(SANITIZED)/lua
	$(QUIET)ASAN_OPTIONS=detect_leaks=1:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	  $(MAKE) specs LUA=lua5.4 BUILD=$(SANITIZED) SPEC_LUA=$(abspath $(SANITIZED))/lua \
	  CFLAGS='-O1 -g1 -fno-omit-frame-pointer $(SANITIZERS)' LDFLAGS='$(SANITIZERS)'

$(SANITIZED)/lua: spec/interpreter.c
	@mkdir -p $(@D)
	$(QUIET)$(CC) -g1 $(SANITIZERS) -o $@ $< $$(pkg-config --cflags --libs lua5.4)
