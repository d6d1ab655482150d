/* The C half of lua/wick/pins.lua, which explains pins, anchors and keepers. */
#include "lua/pins.h"

#include "compile/compile.h"
#include "lua/state.h"
#include "ops/signature.h"

/* A keeper's first items. The list of woken keepers has a head, and ends in true. */
enum { NEXT_WOKEN = 1, HEAD };

/* It only overwrites items that exist, and so needs no memory. */
static void wake_keeper_of(lua_State *L, int anchor) {
  lua_getuservalue(L, anchor);
  lua_rawgeti(L, -1, NEXT_WOKEN);
  if (!lua_toboolean(L, -1)) {
    lua_rawgeti(L, -2, HEAD);
    lua_rawgeti(L, -1, NEXT_WOKEN);
    lua_rawseti(L, -4, NEXT_WOKEN);
    lua_pushvalue(L, -3);
    lua_rawseti(L, -2, NEXT_WOKEN);
    lua_pop(L, 1);
  }
  lua_pop(L, 2);
}

/* Gives whether the value is a handle that had the first mark. */
static bool change_mark(lua_State *L, int index, int from, int to) {
  wk_lua_handle *handle = wk_lua_peek_handle(L, index);
  if (!handle || handle->mark != &wk_lua_marks[from]) return false;
  handle->mark = &wk_lua_marks[to];
  return true;
}

wk_lua_handle *wk_lua_wake_handle(lua_State *L, int index) {
  if (change_mark(L, index, WK_ANCHOR_HANDLE, WK_PLAIN_HANDLE)) wake_keeper_of(L, index);
  return wk_lua_peek_handle(L, index);
}

void wk_lua_wake(lua_State *L, const wk_lua_state *state, int index) {
  wk_lua_push_reference(L, state, WK_ANCHORS);
  lua_pushvalue(L, index);
  lua_rawget(L, -2);
  if (!lua_isnil(L, -1)) wake_keeper_of(L, index);
  lua_pop(L, 2);
}

void wk_lua_wake_all(lua_State *L, const wk_lua_state *state) {
  wk_lua_push_reference(L, state, WK_ANCHORS);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) wake_keeper_of(L, -2);
  lua_pop(L, 1);
}

void wk_lua_wake_arguments(lua_State *L) {
  for (int i = lua_gettop(L); i > 0; i--) wk_lua_to_handle(L, i);
}

/* core.anchor(holder, keeper) */
static int anchor(lua_State *L) {
  luaL_checktype(L, 1, LUA_TUSERDATA);
  luaL_checktype(L, 2, LUA_TTABLE);
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_ANCHORS);
  lua_pushvalue(L, 1);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pushvalue(L, 2);
  lua_setuservalue(L, 1);
  wk_lua_handle *handle = wk_lua_peek_handle(L, 1);
  if (handle) handle->mark = &wk_lua_marks[WK_ANCHOR_HANDLE];
  return 0;
}

/* Lua 5.1 must have some table in a keeper's place, and the weak one keeps nothing. */
static int lift_anchors(lua_State *L) {
  lua_settop(L, 0);
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_ANCHORS);
  for (lua_pushnil(L); lua_next(L, 1); lua_rawset(L, 1)) {
    change_mark(L, 2, WK_ANCHOR_HANDLE, WK_PLAIN_HANDLE);
    lua_pushvalue(L, 1);
    lua_setuservalue(L, 2);
    lua_pop(L, 1);
    lua_pushvalue(L, 2);
    lua_pushnil(L);
  }
  return 0;
}

/* The stack of holders_near. */
enum { ROOTS = 1, MOST_VALUES, MOST_PARTS, QUEUE, SEEN, HOLDERS, VALUE };

/* Pops a value, and queues it if it is new and may refer to others. */
static void meet(lua_State *L, int *queued) {
  int top = lua_gettop(L), type = lua_type(L, top);
  if (type >= LUA_TTABLE && type <= LUA_TTHREAD) {
    lua_pushvalue(L, top);
    lua_rawget(L, SEEN);
    if (lua_isnil(L, -1)) {
      lua_pushvalue(L, top);
      lua_pushboolean(L, true);
      lua_rawset(L, SEEN);
      lua_pushvalue(L, top);
      lua_rawseti(L, QUEUE, ++*queued);
    }
  }
  lua_settop(L, top - 1);
}

/* One that is running is not garbage. One that has yielded or failed has a slot to spare, and Lua 5.1 would exit if it
   were asked for more and had no memory. Lua finds each level by counting from the top, so only the first are seen. */
static void meet_locals(lua_State *L, lua_State *coroutine, int *queued) {
  enum { MOST_LEVELS = 200 };
  lua_Debug frame;
  if (lua_status(coroutine) == 0) return;
  for (int level = 0; level < MOST_LEVELS && lua_getstack(coroutine, level, &frame); level++) {
    lua_getinfo(coroutine, "f", &frame);
    int local = 0;
    do {
      lua_xmove(coroutine, L, 1);
      meet(L, queued);
    } while (lua_getlocal(coroutine, &frame, ++local));
  }
}

static void meet_parts(lua_State *L, int *queued) {
  int type = lua_type(L, VALUE);
  if (lua_getmetatable(L, VALUE)) meet(L, queued);
  if (type == LUA_TTABLE) {
    lua_Number left = lua_tonumber(L, MOST_PARTS);
    for (lua_pushnil(L); left-- > 0 && lua_next(L, VALUE); meet(L, queued)) {
      meet(L, queued);
      lua_pushvalue(L, -1);
    }
  } else if (type == LUA_TTHREAD) {
    meet_locals(L, lua_tothread(L, VALUE), queued);
  } else {
    for (int i = 1; type == LUA_TFUNCTION && lua_getupvalue(L, VALUE, i); i++) meet(L, queued);
    if (type == LUA_TFUNCTION && LUA_VERSION_NUM >= 502) return;
    lua_getuservalue(L, VALUE);
    meet(L, queued);
  }
}

/* Loaded modules, the globals among them, are never garbage, and lead to most of the heap. */
static void pass_over_modules(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
  for (lua_pushnil(L); lua_next(L, VALUE); lua_rawset(L, SEEN)) lua_pushboolean(L, true);
  lua_pop(L, 1);
}

/* core.holders_near(roots, most_values, most_parts) lists the handles and plans that an array's items lead to. It meets
   about so many other values, the nearest first, and looks at so many entries of each table. */
static int holders_near(lua_State *L) {
  luaL_checktype(L, ROOTS, LUA_TTABLE);
  lua_settop(L, MOST_PARTS);
  while (lua_gettop(L) < HOLDERS) lua_newtable(L);
  pass_over_modules(L);
  int queued = 0, found = 0;
  for (int i = (int)lua_rawlen(L, ROOTS); i > 0; i--) {
    lua_rawgeti(L, ROOTS, i);
    meet(L, &queued);
  }
  for (int at = 1; at <= queued; at++) {
    lua_rawgeti(L, QUEUE, at);
    const wk_lua_handle *handle = wk_lua_peek_handle(L, VALUE);
    if (handle ? handle->mark != &wk_lua_marks[WK_LENT_HANDLE] : wk_lua_to_plan(L, VALUE) != NULL)
      lua_rawseti(L, HOLDERS, ++found);
    else if (!handle && queued - found <= lua_tonumber(L, MOST_VALUES))
      meet_parts(L, &queued);
    lua_settop(L, HOLDERS);
  }
  return 1;
}

static wk_holding holding_at(lua_State *L, int index) {
  const wk_lua_handle *handle = wk_lua_peek_handle(L, index);
  return handle ? (wk_holding){handle->tensor, wk_list_tensor} : (wk_holding){wk_lua_to_plan(L, index), wk_list_plan};
}

/* core.private_links(holders, watches) is wk_private_links, with the watches numbered after the holders. */
static int private_links(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, 2, LUA_TTABLE);
  int holder_count = (int)lua_rawlen(L, 1), count = holder_count + (int)lua_rawlen(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_holding *holdings = wk_scratch((size_t)count, sizeof *holdings);
  for (int i = 0; holdings && i < count; i++) {
    bool is_watch = i >= holder_count;
    lua_rawgeti(L, 1 + is_watch, 1 + i - is_watch * holder_count);
    holdings[i] = is_watch ? (wk_holding){((wk_lua_holder *)lua_touserdata(L, -1))->object, NULL} : holding_at(L, -1);
    lua_pop(L, 1);
  }
  wk_ints links = WK_NO_INTS;
  bool ok = holdings && wk_private_links(holdings, count, &links);
  return wk_lua_leave(&frame, ok, WK_VALUES(links));
}

/* core.is_held(watch): by anything else. */
static int is_held(lua_State *L) {
  const wk_object *object = ((wk_lua_holder *)luaL_checkudata(L, 1, WK_LUA_WATCH))->object;
  lua_pushboolean(L, object && atomic_load(&object->references) > 1);
  return 1;
}

/* core.collection_state() gives whether wick is collecting in full, and whether that or Lua has interrupted a call. */
static int collection_state(lua_State *L) {
  const wk_lua_state *state = wk_lua_state_of(L);
  lua_pushboolean(L, state->pace.is_full);
  lua_pushboolean(L, state->L != NULL);
  return 2;
}

static int note_unpinning(lua_State *L) {
  wk_lua_state_of(L)->pace.has_unpinned = true;
  return 0;
}

/* core.new_userdata(metatable) is for __gc and __len, which Lua 5.1 ignores on a table. */
static int new_userdata(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_newuserdata(L, 0);
  lua_pushvalue(L, 1);
  lua_setmetatable(L, -2);
  return 1;
}

const luaL_Reg wk_lua_pins_functions[] = {
    {"anchor", anchor},
    {"lift_anchors", lift_anchors},
    {"holders_near", holders_near},
    {"private_links", private_links},
    {"is_held", is_held},
    {"collection_state", collection_state},
    {"note_unpinning", note_unpinning},
    {"new_userdata", new_userdata},
    {NULL, NULL},
};
