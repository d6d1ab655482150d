/* Opens require("wick.core"). */
#include "lua/state.h"
#include "wick/wick.h"

#define WK_LISTED(name) extern const luaL_Reg wk_lua_##name##_functions[];
#include "lua/modules.inc"
#undef WK_LISTED

static const luaL_Reg *const modules[] = {
#define WK_LISTED(name) wk_lua_##name##_functions,
#include "lua/modules.inc"
};

void wk_lua_push_function(lua_State *L, lua_CFunction function, int extra) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, -extra - 1);
  lua_pushcclosure(L, function, extra + 1);
}

void wk_lua_register(lua_State *L, const luaL_Reg *functions) {
  for (; functions->name; functions++) {
    wk_lua_push_function(L, functions->func, 0);
    lua_setfield(L, -2, functions->name);
  }
}

void wk_lua_push_weak_table(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_newtable(L);
  lua_pushstring(L, mode);
  lua_setfield(L, -2, "__mode");
  lua_setmetatable(L, -2);
}

void wk_lua_set_reference(lua_State *L, int which) {
  int *reference = &wk_lua_state_of(L)->references[which], previous = *reference;
  *reference = luaL_ref(L, LUA_REGISTRYINDEX);
  luaL_unref(L, LUA_REGISTRYINDEX, previous);
}

/* The rest of the state stays usable, as the host's own finalisers may still call wick while Lua closes. */
static int close_state(lua_State *L) {
  wk_lua_state *state = lua_touserdata(L, 1);
  wk_release(state->host.generators);
  state->host.generators = NULL;
  return 0;
}

static int build_module(lua_State *L) {
  if (!wk_start()) return wk_lua_raise(L, NULL);
  lua_newtable(L);
  wk_lua_open_frames(L);
  wk_lua_open_pace(L);
  wk_lua_open_constants(L);
  wk_lua_open_scopes(L);
  wk_lua_open_operators(L);
  wk_lua_open_tensors(L);
  wk_lua_open_layers(L);
  for (size_t i = 0; i < sizeof modules / sizeof modules[0]; i++) wk_lua_register(L, modules[i]);
  lua_pushliteral(L, WK_VERSION);
  lua_setfield(L, -2, "version");
  return 1;
}

const char wk_lua_state_key = 0;

int luaopen_wick_core(lua_State *L) {
  wk_lua_state *state = lua_newuserdata(L, sizeof *state);
  *state = (wk_lua_state){.host.collect = wk_lua_collect, .pace.floor = wk_this_thread.net_bytes};
  for (int i = 0; i < WK_REFERENCE_COUNT; i++) state->references[i] = LUA_REFNIL;
  lua_newtable(L);
  lua_pushcfunction(L, close_state);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_pushlightuserdata(L, (void *)&wk_lua_state_key);
  lua_pushvalue(L, -2);
  lua_rawset(L, LUA_REGISTRYINDEX);
  lua_pushcclosure(L, build_module, 1);
  lua_call(L, 0, 1);
  return 1;
}
