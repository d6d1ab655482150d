/* The Lua files, built into libwick, and a `require` of their own that needs no file system or package library.
   The build lists them in WK_LUA_FILES, as WK_LUA_FILE(wick/init.lua) and so on. */
#include <string.h>

#include "core/embed.h"
#include "lua/state.h"
#include "wick/lua.h"

#ifdef WK_LUA_FILES

/* Each is its path, then its text. The first line gains a local, so line numbers stay true. */
#define WK_LUA_FILE(path) WK_TEXT(#path) WK_END_OF_TEXT WK_TEXT("local require = ...; ") WK_FILE(#path) WK_END_OF_TEXT
WK_EMBED(wk_lua_files, WK_LUA_FILES)

static const char *after(const char *text) { return text + strlen(text) + 1; }

/* Pushes the name by which a file is required. */
static const char *push_module_name(lua_State *L, const char *path) {
  lua_pushlstring(L, path, strlen(path) - strlen(strcmp(path, "wick/init.lua") == 0 ? "/init.lua" : ".lua"));
  const char *name = luaL_gsub(L, lua_tostring(L, -1), "/", ".");
  lua_remove(L, -2);
  return name;
}

/* Lua's own table of loaded modules, which a state with few libraries may lack. */
static void push_loaded(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
  if (lua_istable(L, -1)) return;
  lua_pop(L, 1);
  lua_newtable(L);
  lua_pushvalue(L, -1);
  lua_setfield(L, LUA_REGISTRYINDEX, "_LOADED");
}

static int require(lua_State *L);

/* Pushes the module, or returns false if it is not one of these. */
static bool run_file(lua_State *L, const char *name) {
  const char *wanted =
      strcmp(name, "wick") == 0 ? "wick/init.lua" : lua_pushfstring(L, "%s.lua", luaL_gsub(L, name, ".", "/"));
  const char *path = wk_lua_files;
  while (*path && strcmp(path, wanted) != 0) path = after(after(path));
  if (!*path) return false;
  /* No file of the user's is in such a folder, so errors can tell wick's lines from theirs. */
  const char *chunk_name = lua_pushfstring(L, "@[built in]/%s", path);
  if (luaL_loadbuffer(L, after(path), strlen(after(path)), chunk_name) != 0) lua_error(L);
  lua_pushcfunction(L, require);
  lua_call(L, 1, 1);
  return true;
}

static int require(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  lua_settop(L, 1);
  push_loaded(L);
  lua_getfield(L, 2, name);
  /* Lua's own `require` leaves another sort of value there while it waits for this function. */
  if (lua_istable(L, -1) || lua_isfunction(L, -1) || (lua_isboolean(L, -1) && lua_toboolean(L, -1))) return 1;
  if (strcmp(name, "wick.core") == 0) {
    lua_pushcfunction(L, luaopen_wick_core);
    lua_call(L, 0, 1);
  } else if (!run_file(L, name)) {
    lua_getglobal(L, "require");
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
  }
  if (lua_isnil(L, -1)) lua_pushboolean(L, true);
  lua_pushvalue(L, -1);
  lua_setfield(L, 2, name);
  return 1;
}

/* So that a script's `require "wick.nn"` finds these, and not those of another copy. */
static void offer_to_scripts(lua_State *L) {
  push_loaded(L);
  lua_getfield(L, -1, "package");
  if (lua_istable(L, -1)) lua_getfield(L, -1, "preload");
  for (const char *path = wk_lua_files; *path && lua_istable(L, -1); path = after(after(path))) {
    push_module_name(L, path);
    lua_pushcfunction(L, require);
    lua_settable(L, -3);
  }
}

int luaopen_wick(lua_State *L) {
  int top = lua_gettop(L);
  offer_to_scripts(L);
  lua_settop(L, top);
  lua_pushcfunction(L, require);
  lua_pushliteral(L, "wick");
  lua_call(L, 1, 1);
  return 1;
}

bool wk_openlib(lua_State *L) { return wk_lua_protect(L, luaopen_wick, &(char){0}, 0, 1); }

#endif
