/* Makes a Lua function of every operator's name. */
#include <string.h>

#include "lua/state.h"
#include "ops/signature.h"

enum { MOST_KEYWORDS = WK_MAX_PARAMETERS + 1, STACK_ARGUMENTS = 20 };

/* An object has a metatable, and a list has a first item. */
static bool holds_keywords(lua_State *L, int index) {
  if (lua_rawlen(L, index) > 0) return false;
  int top = lua_gettop(L);
  lua_pushnil(L);
  bool named = lua_next(L, index) && lua_type(L, -2) == LUA_TSTRING && !lua_getmetatable(L, index);
  lua_settop(L, top);
  return named;
}

typedef struct reading {
  wk_request request;
  wk_value arguments[STACK_ARGUMENTS];
  wk_keyword keywords[MOST_KEYWORDS];
  wk_lua_pool pool;
} reading;

static bool read_keywords(lua_State *L, int table, reading *into) {
  int top = lua_gettop(L), count = 0;
  bool ok = true;
  for (lua_pushnil(L); ok && count < MOST_KEYWORDS && lua_next(L, table); lua_pop(L, 1)) {
    wk_keyword *keyword = &into->keywords[count++];
    keyword->name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "(not a string)";
    ok = wk_lua_read_pooled(L, top + 2, &keyword->value, &into->pool);
  }
  lua_settop(L, top);
  into->request.keyword_count = count;
  return ok;
}

static bool read_table(lua_State *L, int index, const wk_signature *of_data, wk_value *value, wk_lua_pool *pool) {
  if (!of_data || lua_rawlen(L, index) == 0) {
    if (!wk_lua_read_pooled(L, index, value, pool)) return false;
    if (value->type != WK_LIST_VALUE) return true;
    if (!of_data) return value->list.count == 0 || wk_lua_check_list(L, index, NULL);
  }
  *value = wk_box_tensor(wk_lua_check_list(L, index, of_data) ? wk_lua_read_data(L, index) : NULL);
  return value->tensor;
}

static bool read_request(lua_State *L, int count, const wk_signature *signature, reading *into) {
  wk_value *arguments = count <= STACK_ARGUMENTS ? into->arguments : wk_scratch((size_t)count, sizeof *arguments);
  if (!arguments) return false;
  into->pool.used = 0;
  into->request = (wk_request){.arguments = {arguments, 0}, .keywords = into->keywords};
  /* From the last, as only the last that is not nil can be the keywords, and the nils after the rest do not count. */
  for (int i = count; i > 0; i--) {
    wk_value *value = &arguments[i - 1];
    const wk_lua_handle *handle = wk_lua_to_handle(L, i);
    bool is_last = !into->request.arguments.count, ok = true;
    value->type = WK_NIL;
    if (handle && handle->tensor)
      *value = wk_box_tensor(handle->tensor);
    else if (!lua_istable(L, i))
      ok = wk_lua_read_pooled(L, i, value, &into->pool);
    else if (is_last && !into->request.keyword_count && holds_keywords(L, i))
      ok = read_keywords(L, i, into);
    else
      ok = read_table(L, i, i - 1 == signature->data_at ? signature : NULL, value, &into->pool);
    if (!ok) return false;
    if (is_last && value->type != WK_NIL) into->request.arguments.count = i;
  }
  return true;
}

/* An object such as a nested tensor takes over a call that no operator accepts, if its metatable has __wick_function.
   That is given the function's path and the arguments. The object may be in a list, or among the keywords. */
static bool push_override(lua_State *L, int count) {
  for (int i = 1; i <= count; i++) {
    if (luaL_getmetafield(L, i, "__wick_function")) return true;
    if (!lua_istable(L, i)) continue;
    for (lua_pushnil(L); lua_next(L, i); lua_pop(L, 1)) {
      if (!luaL_getmetafield(L, -1, "__wick_function")) continue;
      lua_replace(L, count + 1);
      lua_settop(L, count + 1);
      return true;
    }
  }
  return false;
}

static int fail_or_delegate(wk_lua_frame *frame, const wk_function *function) {
  lua_State *L = frame->L;
  wk_lua_abandon(frame);
  lua_settop(L, frame->arguments);
  if (!push_override(L, frame->arguments)) return wk_lua_raise(L, function->name);
  lua_insert(L, 1);
  lua_pushstring(L, function->path);
  lua_insert(L, 2);
  lua_call(L, frame->arguments + 1, LUA_MULTRET);
  return lua_gettop(L);
}

int wk_lua_call(lua_State *L, const wk_function *function) {
  const wk_signature *signature = wk_signature_of(function->overloads[0]);
  if (!signature) return wk_lua_raise(L, function->name);
  if (signature->data_at >= 0) luaL_checkstack(L, WK_MAX_DIMS + LUA_MINSTACK, NULL);
  wk_lua_frame frame;
  if (signature->gives_tensor && !function->inplace)
    wk_lua_enter_for_tensor(&frame, L, function->name);
  else
    wk_lua_enter(&frame, L, function->name);
  reading read;
  wk_call call;
  if (!read_request(L, frame.arguments, signature, &read) || !wk_dispatch(function, &read.request, &call))
    return fail_or_delegate(&frame, function);
  return wk_lua_leave(&frame, true, (wk_values){call.result, call.results});
}

static int call_operator(lua_State *L) { return wk_lua_call(L, lua_touserdata(L, lua_upvalueindex(2))); }

/* Pushes core.namespaces[prefix], making it if it is new. */
static void push_namespace(lua_State *L, int namespaces, const char *prefix, size_t length) {
  lua_pushlstring(L, prefix, length);
  lua_rawget(L, namespaces);
  if (!lua_isnil(L, -1)) return;
  lua_pop(L, 1);
  lua_newtable(L);
  lua_pushlstring(L, prefix, length);
  lua_pushvalue(L, -2);
  lua_rawset(L, namespaces);
}

void wk_lua_open_operators(lua_State *L) {
  int module = lua_gettop(L), namespaces = module + 1, methods = module + 2, count;
  const wk_function *functions = wk_functions(&count);
  lua_newtable(L);
  push_namespace(L, namespaces, "Tensor", strlen("Tensor"));
  for (const wk_function *function = functions; function < functions + count; function++) {
    size_t prefix = (size_t)(function->name - function->path);
    push_namespace(L, namespaces, function->path, prefix ? prefix - 1 : 0);
    lua_pushlightuserdata(L, (void *)function);
    wk_lua_push_function(L, call_operator, 1);
    /* A name declared for methods alone wins over a function of the same name. */
    lua_getfield(L, methods, function->name);
    if (function->is_method && lua_isnil(L, -1)) {
      lua_pushvalue(L, -2);
      lua_setfield(L, methods, function->name);
    }
    lua_pop(L, 1);
    lua_setfield(L, -2, function->name);
    lua_pop(L, 1);
  }
  lua_setfield(L, module, "methods");
  push_namespace(L, namespaces, "nn.functional", strlen("nn.functional"));
  lua_setfield(L, module, "functional");
  lua_setfield(L, module, "namespaces");
}
