/* A wrapper is a tensor of another sort, such as a nested one, written in Lua around one dense tensor. It is a userdata
   because Lua 5.1 ignores a table's __len. Its fields are a table, whose `values` is the tensor that scopes look after.
 */
#include "lua/wrappers.h"

static const char mark = 0;

static bool is_wrapper(lua_State *L, int index) {
  const void *const *wrapper = lua_touserdata(L, index);
  return wrapper && lua_rawlen(L, index) == sizeof *wrapper && *wrapper == &mark;
}

wk_lua_handle *wk_lua_to_held_handle(lua_State *L, int index) {
  if (!is_wrapper(L, index)) return wk_lua_to_handle(L, index);
  lua_getuservalue(L, index);
  lua_getfield(L, -1, "values");
  wk_lua_handle *handle = wk_lua_to_handle(L, -1);
  lua_pop(L, 2);
  return handle;
}

/* core.new_wrapper(metatable, fields) */
static int new_wrapper(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, 2, LUA_TTABLE);
  const void **wrapper = lua_newuserdata(L, sizeof *wrapper);
  *wrapper = &mark;
  lua_pushvalue(L, 1);
  lua_setmetatable(L, -2);
  lua_pushvalue(L, 2);
  lua_setuservalue(L, -2);
  return 1;
}

/* nil for anything but a wrapper. */
static int wrapper_fields(lua_State *L) {
  if (is_wrapper(L, 1))
    lua_getuservalue(L, 1);
  else
    lua_pushnil(L);
  return 1;
}

static int is_tensor_or_wrapper(lua_State *L) {
  lua_pushboolean(L, wk_lua_to_handle(L, 1) || is_wrapper(L, 1));
  return 1;
}

const luaL_Reg wk_lua_wrappers_functions[] = {
    {"new_wrapper", new_wrapper},
    {"wrapper_fields", wrapper_fields},
    {"is_tensor_or_wrapper", is_tensor_or_wrapper},
    {NULL, NULL},
};
