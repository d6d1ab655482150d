/* wick in a host's Lua state. As in Lua's own API, a function that pushes may raise Lua's memory error, and needs a few
   free slots of the stack. */
#ifndef WICK_LUA_H
#define WICK_LUA_H

#include "wick.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;

/* Pushes the `wick` table, loaded from the Lua files that are built into the library. It needs Lua's base, string,
   table and math libraries, and sets no global. If the state has `require`, that then finds the same wick. */
WK_API int luaopen_wick(struct lua_State *L);
/* The same, but it never raises. After a failure it has pushed nothing. */
WK_API bool wk_openlib(struct lua_State *L);

/* The rest need wick to be open in the state by one of those, which may be left to `package.preload.wick`. A wick that
   `require` finds on the disk is another copy, whose tensors are not this library's. */

/* Pushes the same tensor, which Lua retains: each side sees the other's writes. NULL raises the thread's error. */
WK_API void wk_pushtensor(struct lua_State *L, wk_tensor *tensor);
/* Pushes a table from names to tensors, each as by wk_weights_get. NULL raises the thread's error. */
WK_API void wk_pushweights(struct lua_State *L, const wk_weights *weights);
/* The tensor at an index, borrowed from Lua: retain it to keep it after the value is popped or Lua code runs. For any
   other value the first returns NULL and sets no error, and the second raises. */
WK_API wk_tensor *wk_totensor(struct lua_State *L, int index);
WK_API wk_tensor *wk_checktensor(struct lua_State *L, int index);
/* Raises the thread's error as a Lua error: `return wk_raise(L);`. */
WK_API int wk_raise(struct lua_State *L);

/* Calls the module or function at an index without gradients, and returns its first result, which must be a tensor.
   It never raises, and leaves the stack as it was: a Lua error becomes the thread's. */
WK_API wk_tensor *wk_callmodule(struct lua_State *L, int index, wk_tensor *const *inputs, int count);

/* Turns off, or on again, the steps of this state's collector that wick takes as tensors are made. */
WK_API void wk_setpacing(struct lua_State *L, bool enabled);

#ifdef __cplusplus
}
#endif

#endif
