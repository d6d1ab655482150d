# Checks that take too long, or need too much, for `make test`. docs/reliability.md says what each shows.
.PHONY: test-pytorch test-large coverage

PROGRAM_SEEDS ?= 1 100

test-pytorch: ready $(PEERS)
	$(INSTALL_PACKAGES) lua-busted
	$(QUIET)$(call checkout,$(LUA)) $(LUA) spec/programs/against_pytorch.lua $(PYTHON) $(PROGRAM_SEEDS) $(RECIPES)

# These specs are named so that `make specs` leaves them out.
test-large:
	$(INSTALL_PACKAGES) $(SPEC_PACKAGES)
	$(QUIET)$(MAKE) specs SPECS="--pattern=_large spec/scale"

COVERED = $(BUILD)/coverage
LEAST_COVERAGE = 90

# Threads may lose one another's counts, which gcov then reports as negative.
coverage:
	$(INSTALL_PACKAGES) gcovr libdlpack-dev $(SPEC_PACKAGES)
	$(QUIET)mkdir -p $(COVERED)/report && find $(COVERED) -name '*.gcda' -delete
	$(QUIET)for goal in specs api-specs lua-api-specs; do \
	  $(MAKE) $$goal BUILD=$(COVERED) CFLAGS='-O1 --coverage' LDFLAGS=--coverage || exit; done
	$(QUIET)gcovr $(COVERED) --filter src/ --exclude src/cuda/ --gcov-ignore-parse-errors --print-summary \
	  --txt $(COVERED)/report/lines.txt --html-details $(COVERED)/report/index.html --fail-under-line $(LEAST_COVERAGE)
