/* The userdata for dtypes, devices, memory formats and generators. */
#include <string.h>

#include "lua/state.h"

static const char mark = 0;

typedef struct constant {
  const void *mark;
  wk_value value;
} constant;

bool wk_lua_read_constant(lua_State *L, int index, wk_value *value) {
  const constant *found = lua_touserdata(L, index);
  if (!found || lua_rawlen(L, index) != sizeof *found || found->mark != &mark) return false;
  *value = found->value;
  return true;
}

static void push_new(lua_State *L, wk_value value, int metatable) {
  *(constant *)lua_newuserdata(L, sizeof(constant)) = (constant){&mark, value};
  wk_lua_push_reference(L, wk_lua_state_of(L), metatable);
  lua_setmetatable(L, -2);
}

/* Only the last type of device has indices, so adding the index keeps devices apart. */
static int key_of(wk_value value) {
  enum {
    FIRST_DTYPE = 1,
    FIRST_FORMAT = FIRST_DTYPE + WK_DTYPE_COUNT,
    FIRST_DEVICE = FIRST_FORMAT + WK_MEMORY_FORMAT_COUNT
  };
  if (value.type == WK_DTYPE_VALUE) return FIRST_DTYPE + (int)value.dtype;
  if (value.type == WK_FORMAT_VALUE) return FIRST_FORMAT + (int)value.format;
  return FIRST_DEVICE + value.device.type + value.device.index + 1;
}

static void push_generator(lua_State *L, wk_value value) {
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_GENERATORS);
  lua_pushlightuserdata(L, value.generator);
  lua_rawget(L, -2);
  if (lua_isnil(L, -1)) {
    lua_pop(L, 1);
    push_new(L, value, WK_GENERATOR_METATABLE);
    lua_pushlightuserdata(L, wk_retain(value.generator));
    lua_pushvalue(L, -2);
    lua_rawset(L, -4);
  }
  lua_remove(L, -2);
}

void wk_lua_push_constant(lua_State *L, wk_value value) {
  if (value.type == WK_GENERATOR_VALUE) {
    push_generator(L, value);
    return;
  }
  int key = key_of(value);
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_CONSTANTS);
  lua_rawgeti(L, -1, key);
  if (lua_isnil(L, -1)) {
    lua_pop(L, 1);
    push_new(L, value, WK_CONSTANT_METATABLE);
    lua_pushvalue(L, -1);
    lua_rawseti(L, -3, key);
  }
  lua_remove(L, -2);
}

static wk_value constant_at(lua_State *L, int index) {
  wk_value value = WK_DEFAULT;
  wk_lua_read_constant(L, index, &value);
  return value;
}

static int to_string(lua_State *L) {
  wk_value value = constant_at(L, 1);
  lua_pushstring(L, value.type == WK_DTYPE_VALUE    ? wk_dtypes[value.dtype].name
                    : value.type == WK_DEVICE_VALUE ? wk_device_text(value.device)
                                                    : wk_memory_format_names[value.format]);
  return 1;
}

static wk_value field_of(wk_value value, const char *key) {
  if (value.type == WK_DEVICE_VALUE) {
    if (strcmp(key, "type") == 0) return wk_box_string(wk_device_type_names[value.device.type]);
    if (strcmp(key, "index") == 0 && value.device.index >= 0) return wk_box_integer(value.device.index);
  }
  if (value.type != WK_DTYPE_VALUE) return WK_DEFAULT;
  const wk_dtype_traits *traits = &wk_dtypes[value.dtype];
  if (strcmp(key, "is_floating_point") == 0) return wk_box_bool(traits->category == WK_FLOATING);
  if (strcmp(key, "is_complex") == 0) return wk_box_bool(traits->category == WK_COMPLEX);
  if (strcmp(key, "is_signed") == 0) return wk_box_bool(traits->lowest < 0);
  return strcmp(key, "itemsize") == 0 ? wk_box_integer(traits->size) : WK_DEFAULT;
}

static int get_field(lua_State *L) {
  wk_lua_push(L, lua_type(L, 2) == LUA_TSTRING ? field_of(constant_at(L, 1), lua_tostring(L, 2)) : WK_DEFAULT);
  return 1;
}

static int release_generator(lua_State *L) {
  wk_value value = constant_at(L, 1);
  if (value.type != WK_GENERATOR_VALUE) return 0;
  ((constant *)lua_touserdata(L, 1))->mark = NULL;
  wk_release(value.generator);
  return 0;
}

/* core.kind_of(value): "dtype", "device", "memory_format", "generator", or nil. */
static int kind_of(lua_State *L) {
  static const char *const kinds[WK_GENERATOR_VALUE + 1] = {[WK_DTYPE_VALUE] = "dtype",
                                                            [WK_DEVICE_VALUE] = "device",
                                                            [WK_FORMAT_VALUE] = "memory_format",
                                                            [WK_GENERATOR_VALUE] = "generator"};
  lua_pushstring(L, kinds[constant_at(L, 1).type]);
  return 1;
}

static void set_constant(lua_State *L, const char *name, wk_value value) {
  if (!name) return;
  wk_lua_push_constant(L, value);
  lua_setfield(L, -2, name);
}

void wk_lua_open_constants(lua_State *L) {
  wk_lua_register(L, (const luaL_Reg[]){{"kind_of", kind_of}, {NULL, NULL}});
  lua_newtable(L);
  wk_lua_set_reference(L, WK_CONSTANTS);
  lua_newtable(L);
  wk_lua_register(L, (const luaL_Reg[]){{"__tostring", to_string}, {"__index", get_field}, {NULL, NULL}});
  wk_lua_set_reference(L, WK_CONSTANT_METATABLE);

  lua_newtable(L);
  wk_lua_register(L, (const luaL_Reg[]){{"__gc", release_generator}, {NULL, NULL}});
  lua_pushvalue(L, -1);
  wk_lua_set_reference(L, WK_GENERATOR_METATABLE);
  lua_setfield(L, -2, "generator_metatable");
  wk_lua_push_weak_table(L, "v");
  lua_pushvalue(L, -1);
  wk_lua_set_reference(L, WK_GENERATORS);
  lua_setfield(L, -2, "generators");

  lua_newtable(L);
  for (wk_dtype dtype = 0; dtype < WK_DTYPE_COUNT; dtype++) {
    set_constant(L, wk_dtypes[dtype].name, wk_box_dtype(dtype));
    set_constant(L, wk_dtypes[dtype].alias, wk_box_dtype(dtype));
  }
  for (wk_memory_format format = 0; format < WK_MEMORY_FORMAT_COUNT; format++)
    set_constant(L, wk_memory_format_names[format], (wk_value){WK_FORMAT_VALUE, .format = format});
  lua_setfield(L, -2, "constants");
}
