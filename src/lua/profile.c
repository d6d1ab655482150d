/* The C half of wick.profile, and the clock. */
#include "core/os.h"
#include "lua/binding.h"
#include "ops/watch.h"

static void set_number(lua_State *L, const char *key, double value) {
  lua_pushnumber(L, value);
  lua_setfield(L, -2, key);
}

static void push_figures(lua_State *L, const char *name, int64_t nanoseconds, int64_t bytes) {
  lua_createtable(L, 0, 4);
  lua_pushstring(L, name);
  lua_setfield(L, -2, "name");
  set_number(L, "seconds", (double)nanoseconds / 1e9);
  lua_pushinteger(L, bytes);
  lua_setfield(L, -2, "bytes");
}

static void push_profile(lua_State *L, const wk_profile *profile) {
  lua_newtable(L);
  set_number(L, "seconds", (double)profile->nanoseconds / 1e9);
  lua_createtable(L, profile->row_count, 0);
  for (int i = 0; i < profile->row_count; i++) {
    const wk_profile_row *row = &profile->rows[i];
    push_figures(L, row->name, row->nanoseconds, row->bytes);
    lua_pushinteger(L, row->calls);
    lua_setfield(L, -2, "calls");
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "operators");
  lua_createtable(L, profile->event_count, 0);
  for (int i = 0; i < profile->event_count; i++) {
    const wk_profile_event *event = &profile->events[i];
    push_figures(L, event->row->name, event->nanoseconds, event->bytes);
    set_number(L, "start", (double)event->start / 1e9);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "events");
}

/* core.profile(fn, ...) gives the figures, then the results of fn, which cannot yield. */
static int profile(lua_State *L) {
  luaL_checkany(L, 1);
  wk_profile *recording = lua_newuserdata(L, sizeof *recording);
  lua_insert(L, 1);
  if (!wk_profile_begin(recording)) return wk_lua_raise(L, "profile");
  bool raised = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0) != 0;
  wk_profile_end();
  if (raised) return lua_error(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  push_profile(L, recording);
  lua_replace(L, 1);
  return lua_gettop(L);
}

/* Since some fixed moment. */
static int seconds(lua_State *L) {
  lua_pushnumber(L, (double)wk_os_nanoseconds() / 1e9);
  return 1;
}

const luaL_Reg wk_lua_profile_functions[] = {{"profile", profile}, {"seconds", seconds}, {NULL, NULL}};
