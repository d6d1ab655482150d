/* Image formats for wick/image.lua, which explains wrong arguments before they get here. */
#include "io/image.h"

#include "lua/holder.h"

/* (bytes, name) */
static int decode(lua_State *L, wk_tensor *(*decoder)(wk_string, const char *)) {
  wk_string bytes = wk_lua_check_string(L, 1);
  const char *name = luaL_checkstring(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  return wk_lua_leave_tensor(&frame, decoder(bytes, name));
}

static int decode_png(lua_State *L) { return decode(L, wk_decode_png); }
static int decode_jpeg(lua_State *L) { return decode(L, wk_decode_jpeg); }

static int encode_png(lua_State *L) {
  wk_tensor *pixels = wk_lua_check_tensor(L, 1, "encode_png");
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, WK_LUA_BUFFER);
  return wk_lua_leave_string(&frame, holder, wk_encode_png(pixels));
}

const luaL_Reg wk_lua_image_functions[] = {
    {"decode_png", decode_png}, {"decode_jpeg", decode_jpeg}, {"encode_png", encode_png}, {NULL, NULL}};
