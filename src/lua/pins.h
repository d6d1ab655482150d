/* What the rest of the binding needs of lua/wick/pins.lua's C half. */
#ifndef WK_LUA_PINS_H
#define WK_LUA_PINS_H

#include "lua/holder.h"

/* The kind of holder by which a pin tells whether anything else holds its object. */
#define WK_LUA_WATCH "wick.watch"

/* C reaches what an anchor keeps only through the anchor, so waking it first lets C take hold of any of that. Reading a
   handle wakes it. None of these raises. */
void wk_lua_wake(lua_State *L, const wk_lua_state *state, int index);
void wk_lua_wake_all(lua_State *L, const wk_lua_state *state);
/* For after the collector may have run, as a function may have read its arguments before that. */
void wk_lua_wake_arguments(lua_State *L);

/* NULL unless the value holds a plan. */
struct wk_plan *wk_lua_to_plan(lua_State *L, int index);

#endif
