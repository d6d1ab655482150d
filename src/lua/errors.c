/* Turns the thread's error into a Lua error that points at the user's line. */
#include <string.h>

#include "lua/state.h"
#include "ops/signature.h"

/* Finding a level takes time in proportion to its depth, so the search of a runaway recursion is cut short. */
enum { DEEPEST_LEVEL = 1000 };

static bool is_separator(char c) { return c == '/' || c == '\\'; }

/* On Windows the files of one folder may have been found with either separator. */
bool wk_lua_is_in_folder(const char *source, const char *folder) {
  size_t length = folder ? strlen(folder) : 0;
  return length && strncmp(source, folder, length - 1) == 0 && is_separator(source[length - 1]);
}

static void push_location(lua_State *L, const wk_lua_state *state) {
  wk_lua_push_reference(L, state, WK_SOURCE_PREFIX);
  const char *prefix = lua_tostring(L, -1);
  lua_pop(L, 1);
  lua_Debug frame;
  for (int level = 0; level < DEEPEST_LEVEL && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (frame.currentline <= 0 || wk_lua_is_in_folder(frame.source, prefix)) continue;
    lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
    return;
  }
  lua_pushliteral(L, "");
}

/* Reading the running modules off the stack now costs their calls nothing. */
static void push_module_path(lua_State *L, const wk_lua_state *state) {
  int base = lua_gettop(L), count = 0, depth = 0;
  lua_Debug frame;
  wk_lua_push_reference(L, state, WK_MODULE_CALL);
  wk_lua_push_reference(L, state, WK_MODULE_PATH);
  lua_newtable(L);
  while (depth < DEEPEST_LEVEL && lua_getstack(L, depth, &frame)) depth++;
  for (int level = depth - 1; level >= 0 && lua_isfunction(L, base + 1); level--) {
    lua_getstack(L, level, &frame);
    lua_getinfo(L, "f", &frame);
    if (lua_rawequal(L, -1, base + 1) && lua_getlocal(L, &frame, 1)) lua_rawseti(L, base + 3, ++count);
    lua_pop(L, 1);
  }
  bool found = count && lua_pcall(L, 1, 1, 0) == 0 && lua_type(L, -1) == LUA_TSTRING && lua_rawlen(L, -1) > 0;
  lua_pushfstring(L, found ? " in module %s" : "", lua_tostring(L, -1));
  lua_replace(L, base + 1);
  lua_settop(L, base + 1);
}

/* Expects the message and the hint on the stack. */
static int raise_with_context(lua_State *L, const char *kind) {
  const wk_lua_state *state = wk_lua_state_of(L);
  int message = lua_gettop(L) - 1, hint = message + 1;
  push_location(L, state);
  lua_pushfstring(L, "%s: ", kind);
  lua_pushvalue(L, message);
  push_module_path(L, state);
  lua_pushstring(L, lua_rawlen(L, hint) ? WK_HINT : "");
  lua_pushvalue(L, hint);
  lua_concat(L, 6);
  return lua_error(L);
}

int wk_lua_raise(lua_State *L, const char *name) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (wk_lua_push_callback_error(L)) return lua_error(L);
  wk_complete_error(name);
  /* A copy, because making a string may run a finaliser that calls wick. */
  wk_error error = *wk_last_error();
  lua_pushstring(L, error.message);
  lua_pushstring(L, error.hint);
  return raise_with_context(L, wk_error_names[error.kind]);
}

/* core.raise(kind, message, hint) */
static int raise_from_lua(lua_State *L) {
  const char *kind = luaL_checkstring(L, 1);
  luaL_checkstring(L, 2);
  lua_settop(L, 3);
  lua_pushstring(L, luaL_optstring(L, 3, ""));
  lua_replace(L, 3);
  return raise_with_context(L, kind);
}

/* core.track_modules(call, describe) */
static int track_modules(lua_State *L) {
  lua_settop(L, 2);
  wk_lua_set_reference(L, WK_MODULE_PATH);
  wk_lua_set_reference(L, WK_MODULE_CALL);
  return 0;
}

/* Tells errors to pass over every file in the caller's folder. */
static int mark_source_folder(lua_State *L) {
  lua_Debug caller;
  if (!lua_getstack(L, 1, &caller) || !lua_getinfo(L, "S", &caller)) return 0;
  size_t length = strlen(caller.source);
  while (length && !is_separator(caller.source[length - 1])) length--;
  if (!length) return 0;
  lua_pushlstring(L, caller.source, length);
  wk_lua_set_reference(L, WK_SOURCE_PREFIX);
  return 0;
}

static int error_kinds(lua_State *L) {
  lua_newtable(L);
  for (int kind = 0; kind < WK_ERROR_KIND_COUNT; kind++) {
    lua_pushboolean(L, true);
    lua_setfield(L, -2, wk_error_names[kind]);
  }
  return 1;
}

static int edit_distance(lua_State *L) {
  lua_pushinteger(L, wk_edit_distance(luaL_checkstring(L, 1), luaL_checkstring(L, 2)));
  return 1;
}

const luaL_Reg wk_lua_errors_functions[] = {
    {"raise", raise_from_lua},    {"track_modules", track_modules}, {"mark_source_folder", mark_source_folder},
    {"error_kinds", error_kinds}, {"edit_distance", edit_distance}, {NULL, NULL},
};
