/* Lua values to wick's, and back. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "lua/state.h"
#include "ops/signature.h"

/* Deeper than any argument goes, and so an end to a table that contains itself. */
enum { DEEPEST_LIST = 4 };

const char wk_lua_marks[WK_ANCHOR_HANDLE + 1] = {0};

static wk_value read_number(lua_State *L, int index) {
#if LUA_VERSION_NUM >= 503
  if (lua_isinteger(L, index)) return wk_box_integer(lua_tointeger(L, index));
#endif
  double value = lua_tonumber(L, index);
  bool whole = value >= -0x1p63 && value < 0x1p63 && (double)(int64_t)value == value && (value != 0 || !signbit(value));
  return whole ? wk_box_integer((int64_t)value) : wk_box_real(value);
}

static wk_value foreign(const char *type) { return (wk_value){WK_FOREIGN_VALUE, .string = type}; }

static bool read_value(lua_State *L, int index, wk_value *value, wk_lua_pool *pool, int depth);

static bool read_list(lua_State *L, int index, wk_value *value, wk_lua_pool *pool, int depth) {
  size_t count = lua_rawlen(L, index);
  if (depth == DEEPEST_LIST || count > INT_MAX) {
    *value = foreign("table");
    return true;
  }
  bool pooled = pool && count <= sizeof pool->items / sizeof *pool->items - (size_t)pool->used;
  wk_value *items = pooled ? pool->items + pool->used : wk_scratch(count, sizeof *items);
  if (!items) return false;
  if (pooled) pool->used += (int)count;
  for (int i = 0; i < (int)count; i++) {
    lua_rawgeti(L, index, i + 1);
    bool ok = read_value(L, lua_gettop(L), &items[i], pool, depth + 1);
    lua_pop(L, 1);
    if (!ok) return false;
  }
  *value = wk_box_list((wk_values){items, (int)count});
  if (count > 0) return true;
  if (luaL_getmetafield(L, index, "__call")) {
    lua_pop(L, 1);
    *value = foreign(WK_CALLABLE_TABLE);
    return true;
  }
  lua_pushnil(L);
  if (!lua_next(L, index)) return true;
  lua_pop(L, 2);
  *value = foreign(WK_NAMED_FIELDS);
  return true;
}

static bool read_value(lua_State *L, int index, wk_value *value, wk_lua_pool *pool, int depth) {
  int type = lua_type(L, index);
  const wk_lua_handle *handle;
  switch (type) {
    case LUA_TUSERDATA:
      if ((handle = wk_lua_to_handle(L, index)))
        *value = handle->tensor ? wk_box_tensor(handle->tensor) : foreign(WK_FREED_TENSOR);
      else if (!wk_lua_read_constant(L, index, value))
        *value = foreign("userdata");
      return true;
    case LUA_TNUMBER: *value = read_number(L, index); return true;
    case LUA_TBOOLEAN: *value = wk_box_bool(lua_toboolean(L, index)); return true;
    case LUA_TSTRING: *value = wk_box_string(lua_tostring(L, index)); return true;
    case LUA_TTABLE: return read_list(L, index, value, pool, depth);
    case LUA_TNONE:
    case LUA_TNIL: *value = WK_DEFAULT; return true;
    default: *value = foreign(lua_typename(L, type)); return true;
  }
}

bool wk_lua_read_pooled(lua_State *L, int index, wk_value *value, wk_lua_pool *pool) {
  return read_value(L, index < 0 ? lua_gettop(L) + 1 + index : index, value, pool, 0);
}

bool wk_lua_read(lua_State *L, int index, wk_value *value) { return wk_lua_read_pooled(L, index, value, NULL); }

/* {1, keepdim = true} is neither a list nor keywords, and to read it as a list would drop the name in silence. Data
   may be a record with fields of its own, so there only the names of parameters count. */
static bool check_key(lua_State *L, const wk_signature *of_data) {
  const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : NULL;
  if (!name || (of_data ? wk_parameter_named(of_data, name) < 0 : strcmp(name, "n") == 0)) return true;
  return wk_fail(WK_TYPE_ERROR,
                 "A list cannot also hold the keyword '%.64s'" WK_HINT
                 "keywords go in a last table of their own, as f(x, {1, 2}, {name = value})",
                 name);
}

static bool check_position(lua_State *L, size_t count) {
  return lua_type(L, -2) != LUA_TNUMBER || lua_tonumber(L, -2) <= (double)count ||
         wk_fail(WK_TYPE_ERROR, "A list has nil at position %zu, and more items after it" WK_HINT "fill the gap",
                 count + 1);
}

bool wk_lua_check_starts_at_one(lua_State *L, int index) {
  lua_rawgeti(L, index, 0);
  bool ok = lua_isnil(L, -1);
  lua_pop(L, 1);
  return ok ||
         wk_fail(WK_INDEX_ERROR, "A list cannot have an item at 0" WK_HINT "positions start at 1, in Lua's tables too");
}

/* A long list is searched from its last item, which costs nothing
   and passes over no other key where Lua stores the items as an array. */
bool wk_lua_check_list(lua_State *L, int index, const wk_signature *of_data) {
  size_t count = lua_rawlen(L, index);
  int top = lua_gettop(L);
  bool ok = true;
  if (count > WK_MAX_DIMS)
    lua_pushinteger(L, (lua_Integer)count);
  else
    lua_pushnil(L);
  for (; ok && lua_next(L, index); lua_pop(L, 1)) ok = check_key(L, of_data) && check_position(L, count);
  lua_settop(L, top);
  return ok && wk_lua_check_starts_at_one(L, index);
}

wk_tensor *wk_lua_to_tensor(lua_State *L, int index) {
  const wk_lua_handle *handle = wk_lua_to_handle(L, index);
  return handle ? handle->tensor : NULL;
}

void wk_lua_fail_not_tensor(lua_State *L, int index) {
  if (wk_lua_to_handle(L, index))
    wk_fail(WK_RUNTIME_ERROR, "Cannot use a " WK_FREED_TENSOR WK_HINT WK_FREED_HINT);
  else
    wk_fail(WK_TYPE_ERROR, "Expected a tensor but got %s for argument #%d%s", luaL_typename(L, index), index,
            index == 1 ? WK_HINT "call a method with a colon, as x:f(...)" : "");
}

wk_tensor *wk_lua_check_tensor(lua_State *L, int index, const char *name) {
  const wk_lua_handle *handle = wk_lua_to_handle(L, index);
  if (handle && handle->tensor) return handle->tensor;
  wk_lua_fail_not_tensor(L, index);
  wk_lua_raise(L, name);
  return NULL;
}

void wk_lua_fill_handle(lua_State *L, wk_lua_state *state, const wk_lua_context *context, wk_lua_handle *handle,
                        wk_tensor *tensor) {
  wk_link *scope = context ? context->scope : NULL;
  *handle =
      (wk_lua_handle){{&handle->scope, &handle->scope}, scope, &wk_lua_marks[WK_PLAIN_HANDLE], tensor, state->newest};
  state->newest = (wk_lua_trail){tensor, tensor->storage};
  if (scope) wk_link_into(scope, &handle->scope);
  wk_lua_push_reference(L, state, WK_TENSOR_METATABLE);
  lua_setmetatable(L, -2);
}

void wk_lua_push_tensor(lua_State *L, wk_tensor *tensor) {
  wk_lua_state *state = wk_lua_state_of(L);
  wk_lua_handle *handle = lua_newuserdata(L, sizeof *handle);
  wk_lua_fill_handle(L, state, wk_lua_context_of(L, state, false), handle, wk_retain(tensor));
}

bool wk_lua_check_integer(int64_t value) {
  double rounded = (double)value;
  return LUA_VERSION_NUM >= 503 || (rounded < 0x1p63 && (int64_t)rounded == value) ||
         wk_fail(WK_VALUE_ERROR,
                 "The int64 %" PRId64 " does not fit a Lua number exactly" WK_HINT
                 "round it with :double(), or keep it in a tensor",
                 value);
}

void wk_lua_push_scalar(lua_State *L, wk_value value) {
  if (value.type == WK_NIL)
    lua_pushnil(L);
  else if (value.type == WK_BOOL_VALUE)
    lua_pushboolean(L, value.integer != 0);
  else if (value.type == WK_INT_VALUE && LUA_VERSION_NUM >= 503)
    lua_pushinteger(L, (lua_Integer)value.integer);
  else /* LuaJIT keeps its other values in the payloads of NaNs, so only the plain one may reach it. */
    lua_pushnumber(L, value.type == WK_INT_VALUE ? (double)value.integer : isnan(value.real) ? NAN : value.real);
}

void wk_lua_push(lua_State *L, wk_value value) {
  switch (value.type) {
    case WK_FOREIGN_VALUE:
    case WK_STRING_VALUE: lua_pushstring(L, value.string); break;
    case WK_TENSOR_VALUE:
      if (value.tensor == WK_NONE)
        lua_pushnil(L);
      else
        wk_lua_push_tensor(L, value.tensor);
      break;
    case WK_DTYPE_VALUE:
    case WK_DEVICE_VALUE:
    case WK_FORMAT_VALUE:
    case WK_GENERATOR_VALUE: wk_lua_push_constant(L, value); break;
    case WK_INTS_VALUE:
    case WK_REALS_VALUE:
    case WK_TENSORS_VALUE:
    case WK_LIST_VALUE:
      luaL_checkstack(L, LUA_MINSTACK / 2, NULL);
      lua_createtable(L, value.list.count, 0);
      for (int i = 0; i < value.list.count; i++) {
        wk_lua_push(L, wk_item_of(value, i));
        lua_rawseti(L, -2, i + 1);
      }
      break;
    default: wk_lua_push_scalar(L, value);
  }
}
