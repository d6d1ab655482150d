#include "lua/holder.h"

#include "lua/pins.h"

static int close_holder(lua_State *L) {
  wk_lua_holder *holder = luaL_checkudata(L, 1, lua_tostring(L, lua_upvalueindex(1)));
  WK_HOLD(holder->object, NULL);
  return 0;
}

wk_lua_holder *wk_lua_enter_for_object(wk_lua_frame *frame, lua_State *L, const char *kind) {
  wk_lua_holder *holder = lua_newuserdata(L, sizeof *holder);
  holder->object = NULL;
  if (luaL_newmetatable(L, kind)) {
    lua_pushstring(L, kind);
    lua_pushcclosure(L, close_holder, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "__gc");
    lua_setfield(L, -2, "close");
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
  }
  lua_setmetatable(L, -2);
  wk_lua_wake_arguments(L);
  wk_lua_enter(frame, L, NULL);
  return holder;
}

int wk_lua_leave_object(wk_lua_frame *frame, wk_lua_holder *holder, void *object) {
  holder->object = wk_retain(object);
  lua_settop(frame->L, frame->arguments);
  wk_lua_leave(frame, object, WK_NO_VALUES);
  return 1;
}

int wk_lua_leave_string(wk_lua_frame *frame, wk_lua_holder *holder, wk_buffer *buffer) {
  wk_lua_leave_object(frame, holder, buffer);
  if (buffer) lua_pushlstring(frame->L, buffer->at, buffer->length);
  WK_HOLD(holder->object, NULL);
  return 1;
}

void *wk_lua_check_held(lua_State *L, int index, const char *kind) {
  const wk_lua_holder *holder = luaL_checkudata(L, index, kind);
  luaL_argcheck(L, holder->object, index, "it is closed");
  return holder->object;
}

wk_string wk_lua_check_string(lua_State *L, int index) {
  wk_string string;
  string.at = luaL_checklstring(L, index, &string.length);
  return string;
}
