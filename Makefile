LUA ?= luajit
BUILD ?= build
CFLAGS ?= -O2
LUA_CFLAGS ?= $(shell pkg-config --cflags $(LUA))
REQUIRED_CFLAGS = -std=c11 -Isrc -Iinclude -fPIC -fvisibility=hidden -fwrapv -fopenmp-simd -fno-math-errno \
  -fno-trapping-math -ffp-contract=fast -mtls-dialect=gnu2 -Wall -Wextra

SOURCES = $(sort $(shell find src -name '*.c'))
OBJECTS = $(SOURCES:src/%.c=$(BUILD)/obj/%.o)

$(BUILD)/wick/core.so: $(OBJECTS)
	@mkdir -p $(@D)
	@$(CC) -shared -Wl,-z,nodelete $(LDFLAGS) -o $@ $^ -lm -ldl -lpthread

$(BUILD)/obj/%.o: src/%.c
	@mkdir -p $(@D)
	@echo CC $<
	@$(CC) $(REQUIRED_CFLAGS) $(if $(filter src/lua/%,$<),$(LUA_CFLAGS)) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
