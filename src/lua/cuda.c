/* CUDA's events, the one part of wick.cuda that owns something and so is no operator. A stream comes as two numbers:
   its device's index and its own. */
#include "cuda/cuda.h"
#include "lua/binding.h"

static const char event_type[] = "wick.cuda.Event";

static wk_cuda_event *event_at(lua_State *L, int index) { return luaL_checkudata(L, index, event_type); }

static wk_cuda_stream stream_at(lua_State *L, int index) {
  return (wk_cuda_stream){{WK_CUDA, (int8_t)luaL_checkinteger(L, index)}, (int)luaL_checkinteger(L, index + 1)};
}

static int finalize_event(lua_State *L) {
  wk_cuda_event_clear(event_at(L, 1));
  return 0;
}

static int new_event(lua_State *L) {
  bool timed = lua_toboolean(L, 1);
  *(wk_cuda_event *)lua_newuserdata(L, sizeof(wk_cuda_event)) = (wk_cuda_event){.timed = timed};
  if (luaL_newmetatable(L, event_type)) {
    lua_pushcfunction(L, finalize_event);
    lua_setfield(L, -2, "__gc");
  }
  lua_setmetatable(L, -2);
  return 1;
}

static int record(lua_State *L) {
  return wk_cuda_event_record(event_at(L, 1), stream_at(L, 2)) ? 0 : wk_lua_raise(L, "record");
}

static int wait_in_stream(lua_State *L) {
  return wk_cuda_stream_wait(stream_at(L, 2), event_at(L, 1)) ? 0 : wk_lua_raise(L, "wait");
}

static int synchronize(lua_State *L) {
  return wk_cuda_event_synchronize(event_at(L, 1)) ? 0 : wk_lua_raise(L, "synchronize");
}

static int query(lua_State *L) {
  bool reached = false;
  if (!wk_cuda_event_query(event_at(L, 1), &reached)) return wk_lua_raise(L, "query");
  lua_pushboolean(L, reached);
  return 1;
}

static int elapsed_time(lua_State *L) {
  float milliseconds = 0;
  if (!wk_cuda_event_elapsed(event_at(L, 1), event_at(L, 2), &milliseconds)) return wk_lua_raise(L, "elapsed_time");
  lua_pushnumber(L, milliseconds);
  return 1;
}

const luaL_Reg wk_lua_cuda_functions[] = {{"cuda_new_event", new_event},
                                          {"cuda_event_record", record},
                                          {"cuda_event_wait", wait_in_stream},
                                          {"cuda_event_synchronize", synchronize},
                                          {"cuda_event_query", query},
                                          {"cuda_event_elapsed_time", elapsed_time},
                                          {NULL, NULL}};
