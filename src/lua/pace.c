/* Paces Lua's collector, which sees each tensor as a few bytes.

   The collector rests until half a budget of tensor bytes may be garbage, and then finishes a cycle within the other
   half, in steps small enough not to be felt. A cycle costs in proportion to the Lua heap, so the budget grows with
   the heap, up to a cap that bounds the garbage. */
#include <limits.h>

#include "core/os.h"
#include "lua/pins.h"
#include "lua/state.h"

enum { BUDGET_PER_HEAP_BYTE = 32, FULL_COLLECTION = -1, SLICE_KILOBYTES = 32, NANOSECONDS_PER_BYTE = 2 };

/* Even the smallest heap's cycle takes as long as writing a few megabytes. More room makes cycles rarer but costs its
   page faults once, so a program earns it by the garbage that it makes. */
enum { EARNED_BUDGET = 16 << 20, BYTES_TO_EARN_ONE = 64 };

/* Lua counts a sweep as far cheaper than it is on a heap that has left the cache, so a step also has a deadline.
   Returns whether the cycle ended. */
static bool step(lua_State *L, int kilobytes, int64_t nanoseconds) {
  if (kilobytes <= SLICE_KILOBYTES || !nanoseconds) return lua_gc(L, LUA_GCSTEP, kilobytes) == 1;
  for (int64_t deadline = wk_os_nanoseconds() + nanoseconds; kilobytes > 0 && wk_os_nanoseconds() < deadline;
       kilobytes -= SLICE_KILOBYTES)
    if (lua_gc(L, LUA_GCSTEP, SLICE_KILOBYTES) == 1) return true;
  return false;
}

/* A step restarts a collector that the host has stopped. Lua 5.1 cannot say whether it has, hence the off switch. */
static int collect(lua_State *L) {
  int kilobytes = (int)lua_tointeger(L, 1);
#ifdef LUA_GCISRUNNING
  bool stopped = lua_gc(L, LUA_GCISRUNNING, 0) == 0;
#else
  bool stopped = false;
#endif
  bool full = kilobytes == FULL_COLLECTION;
  if (full) lua_gc(L, LUA_GCCOLLECT, 0);
  lua_pushboolean(L, full || step(L, kilobytes, (int64_t)lua_tonumber(L, 2)));
  if (stopped) lua_gc(L, LUA_GCSTOP, 0);
  return 1;
}

/* An error in one of the host's finalisers is not this call's, which has already done its work.
   A step of 0 nanoseconds has no deadline. */
static void collect_protected(lua_State *L, wk_lua_state *state, int kilobytes, int64_t nanoseconds) {
  wk_lua_push_reference(L, state, WK_COLLECT);
  lua_pushinteger(L, kilobytes);
  lua_pushnumber(L, (lua_Number)nanoseconds);
  state->pace.running++;
  if (lua_pcall(L, 2, 1, 0) == 0 && lua_toboolean(L, -1)) state->pace.mark = wk_this_thread.net_bytes;
  state->pace.running--;
  lua_pop(L, 1);
  wk_lua_wake_arguments(L);
}

/* What the sweep of pins lets go of takes another cycle. */
static void collect_in_full(lua_State *L, wk_lua_state *state) {
  wk_lua_pace *pace = &state->pace;
  pace->has_unpinned = false;
  pace->is_full = true;
  collect_protected(L, state, FULL_COLLECTION, 0);
  pace->is_full = false;
  if (pace->has_unpinned) collect_protected(L, state, FULL_COLLECTION, 0);
  if (state->L) wk_lua_wake_all(L, state);
  pace->floor = wk_this_thread.net_bytes;
}

void wk_lua_collect(wk_host *host) {
  wk_lua_state *state = (wk_lua_state *)host;
  collect_in_full(state->L, state);
}

void wk_lua_catch_up(lua_State *L, wk_lua_state *state) {
  wk_lua_pace *pace = &state->pace;
  int64_t held = wk_this_thread.net_bytes, debt = pace->debt;
  pace->debt = 0;
  /* Steps do not reach what a generational collector has aged, so steady growth earns a full collection. */
  if (held - pace->floor > 2 * (int64_t)WK_MOST_BUDGET + (pace->floor > 0 ? pace->floor / 2 : 0)) {
    collect_in_full(L, state);
    return;
  }
  int64_t heap_kilobytes = lua_gc(L, LUA_GCCOUNT, 0), budget = heap_kilobytes * 1024 * BUDGET_PER_HEAP_BYTE;
  if (pace->paid < (int64_t)EARNED_BUDGET * BYTES_TO_EARN_ONE)
    pace->paid += debt < EARNED_BUDGET ? debt : EARNED_BUDGET;
  int64_t least = WK_LEAST_BUDGET + pace->paid / BYTES_TO_EARN_ONE;
  budget = budget < least ? least : budget > WK_MOST_BUDGET ? WK_MOST_BUDGET : budget;
  int64_t kilobytes = 2 * heap_kilobytes * (debt < 2 * budget ? debt : 2 * budget) / budget + 1;
  bool is_behind = held - pace->mark > budget + budget / 2;
  if (heap_kilobytes > 0 && held - pace->mark >= budget / 2)
    collect_protected(L, state, kilobytes < INT_MAX / 1024 ? (int)kilobytes : INT_MAX / 1024,
                      is_behind ? 0 : debt * NANOSECONDS_PER_BYTE);
}

/* Keeps what may be garbage to half of the room that live tensors leave. */
void wk_lua_leave_room(lua_State *L, wk_lua_state *state) {
  const wk_memory_account *account = wk_memory_account_of(WK_CPU_DEVICE);
  int64_t limit = account->limit, used = account->allocated_bytes;
  if (used < state->pace.used) state->pace.used = used;
  if (!limit || state->pace.off || used - state->pace.used <= (limit > used ? limit - used : 0)) return;
  collect_in_full(L, state);
  state->pace.used = wk_memory_account_of(WK_CPU_DEVICE)->allocated_bytes;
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
