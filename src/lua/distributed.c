/* What lua/wick/distributed needs of the world of ranks. That makes the checks, and the buffers that are exchanged. */
#include "cuda/libraries.h"
#include "distributed/world.h"
#include "lua/holder.h"

static const char work_type[] = "wick.distributed.Work";

/* core.join_world(joining_seconds, seconds) gives the rank, the world's size and the rank on this machine. */
static int join_world(lua_State *L) {
  double joining_seconds = luaL_checknumber(L, 1), seconds = luaL_checknumber(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  const wk_world *world = wk_join_world(joining_seconds, seconds);
  return wk_lua_leave(&frame, world, world ? WK_VALUES(world->rank, world->size, world->local_rank) : WK_NO_VALUES);
}

/* core.start_collective(phrase, kind, buffer, root, previous) gives the work. */
static int start_collective(lua_State *L) {
  static const char *const kinds[] = {
      [WK_ALL_SUM] = "sum",         [WK_ALL_PRODUCT] = "product", [WK_ALL_MAX] = "max",     [WK_ALL_MIN] = "min",
      [WK_BROADCAST] = "broadcast", [WK_ALL_GATHER] = "gather",   [WK_BARRIER] = "barrier", NULL};
  const char *phrase = luaL_checkstring(L, 1);
  wk_collective collective = {luaL_checkoption(L, 2, NULL, kinds), (int)luaL_optinteger(L, 4, 0), NULL};
  if (collective.kind != WK_BARRIER) collective.buffer = wk_lua_check_tensor(L, 3, NULL);
  wk_work *previous = lua_isnoneornil(L, 5) ? NULL : wk_lua_check_held(L, 5, work_type);
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, work_type);
  return wk_lua_leave_object(&frame, holder, wk_start_collective(&collective, phrase, previous));
}

static int finish_collective(lua_State *L) {
  wk_work *work = wk_lua_check_held(L, 1, work_type);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  return wk_lua_leave(&frame, wk_finish_collective(work), WK_NO_VALUES);
}

static int open_nccl(lua_State *L) { return wk_cuda_open(WK_NCCL) ? 0 : wk_lua_raise(L, NULL); }

const luaL_Reg wk_lua_distributed_functions[] = {
    {"join_world", join_world},
    {"start_collective", start_collective},
    {"finish_collective", finish_collective},
    {"open_nccl", open_nccl},
    {NULL, NULL},
};
