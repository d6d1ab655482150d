/* A userdata that holds a reference to a wk_object. It is made before the work, so that a raise leaks nothing. */
#ifndef WK_LUA_HOLDER_H
#define WK_LUA_HOLDER_H

#include "io/buffer.h"
#include "lua/binding.h"

typedef struct wk_lua_holder {
  void *object; /* NULL until it is filled, and once it is closed */
} wk_lua_holder;

/* Pushes an empty holder, then enters a frame. `kind` names its metatable. It has the method `close`. */
wk_lua_holder *wk_lua_enter_for_object(wk_lua_frame *frame, lua_State *L, const char *kind);
/* Leaves with the holder on top of the stack, or raises if the object is NULL. */
int wk_lua_leave_object(wk_lua_frame *frame, wk_lua_holder *holder, void *object);
/* The same, with the buffer's bytes on top as a string. */
int wk_lua_leave_string(wk_lua_frame *frame, wk_lua_holder *holder, wk_buffer *buffer);
#define WK_LUA_BUFFER "wick.buffer"

/* These raise unless the value is of that sort. */
void *wk_lua_check_held(lua_State *L, int index, const char *kind);
wk_string wk_lua_check_string(lua_State *L, int index);

#endif
