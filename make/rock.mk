# What LuaRocks calls, and a test of the installed rock.

.PHONY: rock install-rock test-rock

rock:
	$(QUIET)$(MAKE) $(PARALLEL) all

install-rock:
	mkdir -p '$(LUADIR)' '$(LIBDIR)/wick'
	cp -R lua/wick '$(LUADIR)/'
	cp -R definitions '$(LUADIR)/wick/'
	install $(MODULE) '$(LIBDIR)/wick/'

test-rock:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(OPTIONAL_PACKAGES) git luarocks $(foreach lua,lua5.1 luajit,$(call lua_packages,$(lua)))
	sh make/test-rock '$(abspath $(BUILD))/rock-test'
