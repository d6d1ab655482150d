/* What the files of the Lua binding share. Operators need no code here: only what is not an operator does.

   Lua raises by a long jump, and any call that makes a Lua value may raise. So a binding function runs in phases:
     wk_lua_enter      installs the coroutine's modes and opens a scope; read arguments that may raise before it
     (the work)        which makes no Lua values
     wk_lua_leave      hands the results to Lua and closes the scope, or closes it and raises the thread's error */
#ifndef WK_LUA_BINDING_H
#define WK_LUA_BINDING_H

#include <lauxlib.h>
#include <lua.h>

#include "ops/operator.h"

#if LUA_VERSION_NUM < 502
#define lua_rawlen lua_objlen
#define lua_getuservalue lua_getfenv
#define lua_setuservalue lua_setfenv
#endif

/* wick's data for one Lua state. It is upvalue 1 of every function that wk_lua_register adds. */
typedef struct wk_lua_state wk_lua_state;

typedef struct wk_lua_frame {
  lua_State *L;
  wk_lua_state *state;
  const char *name; /* what the user called, for errors; may be NULL */
  wk_scope scope;
  wk_modes outer_modes;
  wk_host *outer_host;
  lua_State *outer_L;
  int64_t net_bytes;
  struct wk_lua_context *context;
  int arguments;
  struct wk_lua_handle *blank; /* made in advance for a tensor result, on top of the stack; or NULL */
} wk_lua_frame;

void wk_lua_enter(wk_lua_frame *frame, lua_State *L, const char *name);
/* Pushes the values and returns their count, or raises if not `ok`. A tensor that is one of the function's arguments
   comes back as the same Lua value. */
int wk_lua_leave(wk_lua_frame *frame, bool ok, wk_values results);
/* The same for one tensor, where NULL raises and WK_NONE is nil. */
int wk_lua_leave_tensor(wk_lua_frame *frame, wk_tensor *tensor);
#define WK_NO_VALUES ((wk_values){NULL, 0})

/* Raises the thread's error, in wick's format, at the nearest line of the user's. No frame may be open. */
int wk_lua_raise(lua_State *L, const char *name);

/* NULL, with no error, if the value is not a live tensor. */
wk_tensor *wk_lua_to_tensor(lua_State *L, int index);
/* Raises unless it is one. Call it before wk_lua_enter. */
wk_tensor *wk_lua_check_tensor(lua_State *L, int index, const char *name);
/* Reads any Lua value, inside a frame: arrays become lists, whole numbers integers. Strings are borrowed. */
bool wk_lua_read(lua_State *L, int index, wk_value *value);
/* Pushes a new handle that retains the tensor. It may raise Lua's memory error. */
void wk_lua_push_tensor(lua_State *L, wk_tensor *tensor);
void wk_lua_push(lua_State *L, wk_value value);

/* Adds functions to the table on top of the stack. Each file of the binding has a list, named in lua/modules.inc, that
   goes into require("wick.core"). The functions above work only inside a function registered this way. */
void wk_lua_register(lua_State *L, const luaL_Reg *functions);

#endif
