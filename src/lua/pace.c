/* Paces Lua's collector, which sees each tensor as a few bytes.

   The collector rests until half a budget of tensor bytes may be garbage, and then finishes a cycle within the other
   half, in steps small enough not to be felt. A cycle costs in proportion to the Lua heap, so the budget grows with
   the heap, up to a cap that bounds the garbage. */
#include <limits.h>

#include "lua/state.h"

enum {
  LEAST_BUDGET = 8 << 20,
  MOST_BUDGET = 80 << 20,
  BUDGET_PER_HEAP_BYTE = 32,
  STEP_BYTES = 256 << 10, /* of debt, before a step is worth taking */
  FULL_COLLECTION = -1,
};

/* A step restarts a collector that the host has stopped. Lua 5.1 cannot say whether it has, hence the off switch. */
static int collect(lua_State *L) {
  int kilobytes = (int)lua_tointeger(L, 1);
#ifdef LUA_GCISRUNNING
  bool stopped = lua_gc(L, LUA_GCISRUNNING, 0) == 0;
#else
  bool stopped = false;
#endif
  bool full = kilobytes == FULL_COLLECTION;
  lua_pushboolean(L, lua_gc(L, full ? LUA_GCCOLLECT : LUA_GCSTEP, full ? 0 : kilobytes) == 1 || full);
  if (stopped) lua_gc(L, LUA_GCSTOP, 0);
  return 1;
}

/* An error in one of the host's finalisers is not this call's, which has already done its work. */
static void collect_protected(lua_State *L, wk_lua_state *state, int kilobytes) {
  wk_lua_push_reference(L, state, WK_COLLECT);
  lua_pushinteger(L, kilobytes);
  if (lua_pcall(L, 1, 1, 0) == 0 && lua_toboolean(L, -1)) state->pace.mark = wk_this_thread.net_bytes;
  lua_pop(L, 1);
  if (kilobytes == FULL_COLLECTION) state->pace.floor = wk_this_thread.net_bytes;
}

void wk_lua_collect(wk_host *host) {
  wk_lua_state *state = (wk_lua_state *)host;
  collect_protected(state->L, state, FULL_COLLECTION);
}

static void catch_up(lua_State *L, wk_lua_state *state, int64_t held) {
  wk_lua_pace *pace = &state->pace;
  /* Steps do not reach what a generational collector has aged, so steady growth earns a full collection. */
  if (held - pace->floor > 2 * (int64_t)MOST_BUDGET + (pace->floor > 0 ? pace->floor / 2 : 0)) {
    collect_protected(L, state, FULL_COLLECTION);
    return;
  }
  int64_t heap_kilobytes = lua_gc(L, LUA_GCCOUNT, 0), budget = heap_kilobytes * 1024 * BUDGET_PER_HEAP_BYTE;
  budget = budget < LEAST_BUDGET ? LEAST_BUDGET : budget > MOST_BUDGET ? MOST_BUDGET : budget;
  int64_t kilobytes = 2 * heap_kilobytes * (pace->debt < 2 * budget ? pace->debt : 2 * budget) / budget + 1;
  pace->debt = 0;
  if (heap_kilobytes > 0 && wk_this_thread.net_bytes - pace->mark >= budget / 2)
    collect_protected(L, state, kilobytes < INT_MAX / 1024 ? (int)kilobytes : INT_MAX / 1024);
}

void wk_lua_keep_pace(lua_State *L, wk_lua_state *state, int64_t bytes, bool in_scope) {
  wk_lua_pace *pace = &state->pace;
  int64_t now = wk_this_thread.net_bytes, before = bytes > 0 ? now - bytes : now;
  if (before < pace->mark) pace->mark = before;
  if (before < pace->floor) pace->floor = before;
  /* A scope frees its own, so it needs the collector only when a long loop runs inside it. */
  if (bytes <= 0 || now - pace->mark < (in_scope ? MOST_BUDGET : LEAST_BUDGET / 2) || pace->off) return;
  pace->debt += bytes;
  if (pace->debt >= STEP_BYTES) catch_up(L, state, before);
}

static int set_collector_pacing(lua_State *L) {
  wk_lua_state_of(L)->pace.off = !lua_toboolean(L, 1);
  return 0;
}

void wk_lua_open_pace(lua_State *L) {
  lua_pushcfunction(L, collect);
  wk_lua_set_reference(L, WK_COLLECT);
  wk_lua_register(L, (const luaL_Reg[]){{"set_collector_pacing", set_collector_pacing}, {NULL, NULL}});
}
