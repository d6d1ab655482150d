/* wick/lua.h: what a host's C code does with a state. Its functions lack the binding's upvalue, so they find wick's
   data in the registry. */
#include <string.h>

#include "core/tracer.h"
#include "lua/state.h"
#include "wick/lua.h"

static wk_lua_state *find_state(lua_State *L) {
  lua_pushlightuserdata(L, (void *)&wk_lua_state_key);
  lua_rawget(L, LUA_REGISTRYINDEX);
  wk_lua_state *state = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return state;
}

static wk_lua_state *check_state(lua_State *L) {
  wk_lua_state *state = find_state(L);
  if (!state) luaL_error(L, "RuntimeError: wick is not open in this Lua state" WK_HINT "call wk_openlib first");
  return state;
}

static void push_bound(lua_State *L, lua_CFunction function) {
  lua_pushlightuserdata(L, check_state(L));
  lua_pushcclosure(L, function, 1);
}

/* A plan would leave out whatever the host does with the tensor. */
static void obstruct_trace(const wk_lua_state *state) {
  wk_tracer *tracer = state->defaults.tracer;
  if (tracer && !tracer->obstacle) tracer->obstacle = "it exchanges a tensor with the host's C code";
}

static int raise_error(lua_State *L) {
  *wk_last_error() = *(const wk_error *)lua_touserdata(L, 1);
  return wk_lua_raise(L, NULL);
}

int wk_raise(lua_State *L) {
  /* A copy, because making a function may run a finaliser that calls wick. */
  wk_error error = *wk_last_error();
  push_bound(L, raise_error);
  lua_pushlightuserdata(L, &error);
  lua_call(L, 1, 0);
  return 0;
}

void wk_pushtensor(lua_State *L, wk_tensor *tensor) {
  if (!tensor) {
    wk_raise(L);
    return;
  }
  wk_lua_state *state = check_state(L);
  obstruct_trace(state);
  const wk_lua_context *context = wk_lua_context_of(L, state, false);
  wk_lua_handle *handle = lua_newuserdata(L, sizeof *handle);
  wk_lua_fill_handle(L, state, context, handle, wk_retain(tensor));
  int64_t held = wk_this_thread.net_bytes, bytes = tensor->object.size + tensor->storage->capacity;
  wk_lua_count_bytes(&state->pace, held - bytes, held, context && context->scope);
  if (state->pace.debt >= WK_STEP_BYTES) wk_lua_catch_up(L, state);
  wk_lua_leave_room(L, state);
}

void wk_pushweights(lua_State *L, const wk_weights *weights) {
  if (!weights) wk_raise(L);
  wk_lua_state *state = check_state(L);
  lua_newtable(L);
  const char *name;
  for (size_t i = 0; (name = wk_weights_name(weights, i)); i++) {
    /* The userdata comes first, so that a raise leaks no tensor. */
    wk_lua_handle *handle = lua_newuserdata(L, sizeof *handle);
    handle->mark = NULL;
    wk_tensor *tensor = wk_weights_get(weights, name);
    if (!tensor) wk_raise(L);
    wk_lua_fill_handle(L, state, NULL, handle, tensor);
    lua_setfield(L, -2, name);
  }
}

wk_tensor *wk_totensor(lua_State *L, int index) {
  wk_tensor *tensor = wk_lua_to_tensor(L, index);
  if (!tensor) return NULL;
  wk_lua_peek_handle(L, index)->mark = &wk_lua_marks[WK_LENT_HANDLE];
  obstruct_trace(find_state(L));
  return tensor;
}

wk_tensor *wk_checktensor(lua_State *L, int index) {
  wk_tensor *tensor = wk_totensor(L, index);
  if (!tensor) {
    wk_lua_fail_not_tensor(L, index);
    wk_raise(L);
  }
  return tensor;
}

void wk_setpacing(lua_State *L, bool enabled) { check_state(L)->pace.off = !enabled; }

/* Makes the Lua error on top of the stack the thread's, with its kind and hint if it is one of wick's. */
static void take_error(lua_State *L) {
  const char *text = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "Lua raised a value that is not a string";
  wk_error_kind kind = strstr(text, "not enough memory") ? WK_OUT_OF_MEMORY_ERROR : WK_RUNTIME_ERROR;
  const char *word = NULL, *rest = text;
  for (wk_error_kind each = 0; each < WK_ERROR_KIND_COUNT; each++) {
    const char *label = wk_text("%s: ", wk_error_names[each]), *found = strstr(text, label);
    if (!found || (word && word < found)) continue;
    kind = each;
    word = found;
    rest = found + strlen(label);
  }
  wk_fail(kind, "%.*s%s", word ? (int)(word - text) : 0, text, rest);
}

typedef struct module_call {
  wk_tensors inputs;
  wk_tensor *result;
} module_call;

/* (module, the module_call) */
static int call_module(lua_State *L) {
  module_call *call = lua_touserdata(L, 2);
  lua_pop(L, 1);
  luaL_checkstack(L, call->inputs.count + LUA_MINSTACK, NULL);
  for (int i = 0; i < call->inputs.count; i++) wk_pushtensor(L, call->inputs.at[i]);
  wk_lua_state *state = check_state(L);
  wk_lua_context *context = wk_lua_context_of(L, state, true);
  bool had_no_grad = context->no_grad;
  context->no_grad = true;
  bool raised = lua_pcall(L, call->inputs.count, 1, 0) != 0;
  context->no_grad = had_no_grad;
  wk_lua_leave_room(L, state);
  if (raised) return lua_error(L);
  obstruct_trace(state);
  call->result = wk_retain(wk_lua_to_tensor(L, -1));
  if (!call->result)
    return luaL_error(L, "TypeError: Expected a tensor as the result but got %s", luaL_typename(L, -1));
  return 0;
}

#if LUA_VERSION_NUM < 502
static int make_function(lua_State *L) {
  lua_pushcfunction(L, *(lua_CFunction *)lua_touserdata(L, 1));
  lua_rawset(L, LUA_REGISTRYINDEX);
  return 0;
}

/* Pushes the function, or else an error. Here that takes memory, and so on LuaJIT does the first pointer into this C
   stack. lua_cpcall protects both, but gives no results, so the function comes back through the registry. */
static bool push_without_raising(lua_State *L, lua_CFunction function) {
  if (lua_cpcall(L, make_function, (void *)&function) != 0) return false;
  lua_pushlightuserdata(L, (void *)&function);
  lua_rawget(L, LUA_REGISTRYINDEX);
  lua_pushlightuserdata(L, (void *)&function);
  lua_pushnil(L);
  lua_rawset(L, LUA_REGISTRYINDEX);
  return true;
}
#else
static bool push_without_raising(lua_State *L, lua_CFunction function) {
  lua_pushcfunction(L, function);
  return true;
}
#endif

bool wk_lua_protect(lua_State *L, lua_CFunction function, void *local, int arguments, int results) {
  int below = lua_gettop(L) - arguments;
  if (push_without_raising(L, function)) {
    lua_insert(L, below + 1);
    lua_pushlightuserdata(L, local);
    if (lua_pcall(L, arguments + 1, results, 0) == 0) return true;
  }
  take_error(L);
  lua_settop(L, below);
  return false;
}

wk_tensor *wk_callmodule(lua_State *L, int index, wk_tensor *const *inputs, int count) {
  if (count < 0 || (count && !inputs)) return wk_fail(WK_VALUE_ERROR, "Expected inputs in call to %s", __func__);
  for (int i = 0; i < count; i++)
    if (!inputs[i]) return NULL;
  module_call call = {{inputs, count}, NULL};
  lua_pushvalue(L, index);
  wk_lua_protect(L, call_module, &call, 1, 0);
  return call.result;
}
