#ifndef WK_LUA_WRAPPERS_H
#define WK_LUA_WRAPPERS_H

#include "lua/state.h"

/* The handle of a tensor, or of the tensor that a wrapper holds; else NULL. */
wk_lua_handle *wk_lua_to_held_handle(lua_State *L, int index);

#endif
