# The libraries that a host links, and `make install`. libwick has no Lua in it. libwick-luajit, or whatever LUA is, has
# all of that, the binding and the Lua files, and takes Lua's own functions from the host.
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^.define WK_VERSION "\(.*\)"/\1/p' include/wick/wick.h)
LUA_NAME = $(notdir $(LUA))
LUA_VERSION ?= $(if $(filter lua5.%,$(LUA_NAME)),$(LUA_NAME:lua%=%),5.1)

LIB = $(BUILD)/lib
LIBRARY_NAMES = wick wick-$(LUA_NAME)
LIBRARIES = $(foreach name,$(LIBRARY_NAMES),$(LIB)/lib$(name).a $(LIB)/lib$(name).$(SO))

LUA_SOURCES := $(sort $(shell find lua -name '*.lua'))
BUILT_IN = $(MODULE_FOLDER)/obj/lua_files.o
LUA_LIBRARY_OBJECTS = $(filter-out %/lua/built_in.o,$(OBJECTS)) $(BUILT_IN)

.PHONY: libraries install
libraries: $(LIBRARIES)

$(BUILT_IN): src/lua/built_in.c $(LUA_SOURCES) $(MODULE_FOLDER)/obj/lua/built_in.o $(BUILD)/obj/lua_files.stamp
	$(call compile,$(LUA_CFLAGS) -Ilua '-DWK_LUA_FILES=$(foreach file,$(LUA_SOURCES:lua/%=%),WK_LUA_FILE($(file)))')

$(BUILD)/obj/lua_files.stamp: FORCE
	$(call stamp,$(LUA_SOURCES))

$(LIB)/libwick.a $(LIB)/libwick.so.0 $(LIB)/libwick.dll: $(CORE_OBJECTS) $(MODULE_FOLDER)/obj/link.stamp
$(addprefix $(LIB)/libwick-$(LUA_NAME),.a .so.0 .dll): $(LUA_LIBRARY_OBJECTS) $(MODULE_FOLDER)/obj/link.stamp

$(LIB)/%.a:
	@mkdir -p $(@D) && rm -f $@
	$(QUIET)$(AR) qcs $@ $(filter %.o,$^)

$(LIB)/%.so.0:
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(MODULE_LDFLAGS) -Wl,-soname,$(@F) $(LDFLAGS) -o $@ $(filter %.o,$^) $(LDLIBS)

$(LIB)/%.dll:
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(MODULE_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(if $(filter-out libwick,$*),$(LUA_LIBS)) $(LDLIBS)

$(LIB)/%.so: $(LIB)/%.so.0
	$(QUIET)ln -sf $(<F) $@

ROOT = $(DESTDIR)$(PREFIX)

# $(call describe,library,packages that it requires)
describe = printf '%s\n' 'prefix=$(abspath $(PREFIX))' 'Name: $1' 'Description: A tensor runtime for Lua' 'Version: $(VERSION)' \
  'Requires: $2' 'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -l$1' 'Libs.private: $(STAY_LOADED) $(LDLIBS)' \
  >'$(ROOT)/lib/pkgconfig/$1.pc'

install: all libraries
	$(QUIET)mkdir -p '$(ROOT)/include/wick' '$(ROOT)/lib/pkgconfig'
	$(QUIET)cp include/wick/*.h '$(ROOT)/include/wick'
	$(QUIET)cp -P --remove-destination $(LIBRARIES) $(patsubst %.so,%.so.0,$(filter %.so,$(LIBRARIES))) '$(ROOT)/lib'
	$(QUIET)$(call describe,wick,) && $(call describe,wick-$(LUA_NAME),$(LUA_NAME))
	$(QUIET)$(MAKE) install-rock LUADIR='$(ROOT)/share/lua/$(LUA_VERSION)' LIBDIR='$(ROOT)/lib/lua/$(LUA_VERSION)'
