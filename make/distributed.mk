# The specs that start several ranks. They are named so that `make specs` leaves them out.
.PHONY: test-distributed

test-distributed: ready
	$(INSTALL_PACKAGES) openmpi-bin lua-busted g++
	$(QUIET)$(MAKE) stand-in
	$(QUIET)$(ON_STAND_IN) $(call checkout,$(LUA)) $(LUA) spec/run.lua --pattern=_under_mpi $(or $(SPECS),spec/distributed)
