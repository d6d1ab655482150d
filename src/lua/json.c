/* core.decode_json(text, null) gives JSON as Lua values. JSON's null becomes `null`, which is nil if left out. */
#include <string.h>

#include "io/json.h"
#include "lua/binding.h"

enum { TEXT_AT = 1, NULL_AT = 2 };

static void push_string(lua_State *L, wk_string string) { lua_pushlstring(L, string.at, string.length); }

static void push_number(lua_State *L, wk_json_number number) {
  if (LUA_VERSION_NUM >= 503 && number.is_integer) {
    lua_pushinteger(L, (lua_Integer)number.integer);
  } else {
    lua_pushnumber(L, number.real);
  }
}

static void push_value(lua_State *L, wk_json *json) {
  luaL_checkstack(L, 3, "JSON");
  wk_json_type type = wk_json_peek(json);
  switch (type) {
    case WK_JSON_INVALID:
    case WK_JSON_NULL:
      wk_json_skip(json);
      lua_pushvalue(L, NULL_AT);
      break;
    case WK_JSON_BOOLEAN: lua_pushboolean(L, wk_json_read_boolean(json)); break;
    case WK_JSON_NUMBER: push_number(L, wk_json_read_number(json)); break;
    case WK_JSON_STRING: push_string(L, wk_json_read_string(json)); break;
    case WK_JSON_ARRAY:
      wk_json_enter(json, type);
      lua_newtable(L);
      for (int position = 1; wk_json_next_item(json); position++) {
        push_value(L, json);
        lua_rawseti(L, -2, position);
      }
      break;
    case WK_JSON_OBJECT:
      wk_json_enter(json, type);
      lua_newtable(L);
      for (wk_string key; wk_json_next_key(json, &key);) {
        push_string(L, key);
        push_value(L, json);
        lua_rawset(L, -3);
      }
  }
}

static int decode_json(lua_State *L) {
  lua_settop(L, NULL_AT);
  if (lua_type(L, TEXT_AT) != LUA_TSTRING) {
    wk_fail(WK_TYPE_ERROR, "Expected a string but got %s for argument #1 'text'", luaL_typename(L, TEXT_AT));
    return wk_lua_raise(L, "decode_json");
  }
  size_t length;
  const char *text = lua_tolstring(L, TEXT_AT, &length);
  /* Lua owns the copy that the reader overwrites, so running out of memory part-way leaks nothing. */
  wk_json json = wk_json_start(memcpy(lua_newuserdata(L, length + 1), text, length), length);
  push_value(L, &json);
  if (wk_json_finish(&json)) return 1;
  wk_fail(WK_VALUE_ERROR, "Malformed JSON: %s", wk_json_problem_text(&json));
  return wk_lua_raise(L, "decode_json");
}

const luaL_Reg wk_lua_json_functions[] = {{"decode_json", decode_json}, {NULL, NULL}};
