# What LuaRocks calls, and a test of the installed rock.
ROCKSPEC = rockspec/wick-scm-1.rockspec
ROCK_TREE = $(abspath $(BUILD))/rock-tree

.PHONY: rock install-rock test-rock

rock:
	$(QUIET)$(MAKE) $(PARALLEL) all

install-rock:
	mkdir -p '$(LUADIR)' '$(LIBDIR)/wick'
	cp -R lua/wick '$(LUADIR)/'
	install $(MODULE) '$(LIBDIR)/wick/'

# Installs into an empty tree, then runs the demo in a folder that holds nothing else.
test-rock:
	$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(OPTIONAL_PACKAGES) luarocks $(foreach lua,lua5.1 luajit,$(call lua_packages,$(lua)))
	rm -rf '$(ROCK_TREE)'
	luarocks --lua-version 5.1 --tree '$(ROCK_TREE)' make $(ROCKSPEC)
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && cp examples/demo.lua examples/iris.csv "$$folder" && cd "$$folder" && \
	  LUA_PATH='$(ROCK_TREE)/share/lua/5.1/?.lua;$(ROCK_TREE)/share/lua/5.1/?/init.lua' \
	  LUA_CPATH='$(ROCK_TREE)/lib/lua/5.1/?.so' luajit demo.lua
