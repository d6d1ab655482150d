/* Lets C call Lua functions that it knows only by number. lua/wick/autograd/callbacks.lua keeps the functions, and
   holds each callback through a token. So C objects never refer to a Lua value, and can be destroyed anywhere. */
#include "autograd/callbacks.h"

#include "autograd/engine.h"
#include "lua/state.h"

/* Each level is a backward pass inside another, and takes several kilobytes of the C stack. */
enum { DEEPEST_CALLBACK = 30 };

typedef struct callback {
  wk_callback base;
  lua_Number id;
} callback;

typedef struct token {
  const void *mark;
  callback *held; /* NULL once it is finalised */
} token;

static const char token_mark = 0;

typedef struct invocation {
  const callback *callback;
  const wk_values *arguments;     /* NULL to wake it */
  wk_lua_context *context, outer; /* NULL until the modes have been changed; and what they were */
} invocation;

/* Runs protected. Upvalue 2 is the Lua function that finds a callback, and its result stays on the stack. */
static int call_protected(lua_State *L) {
  invocation *in = lua_touserdata(L, 1);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_pushnumber(L, in->callback->id);
  lua_pushboolean(L, in->arguments != NULL);
  if (in->arguments) {
    in->context = wk_lua_context_of(L, wk_lua_state_of(L), true);
    in->outer = *in->context;
    in->context->no_grad = !wk_grad_enabled();
    in->context->autocast = (wk_autocast){0};
    for (int i = 0; i < in->arguments->count; i++) wk_lua_push(L, in->arguments->at[i]);
  }
  lua_call(L, lua_gettop(L) - 2, 1);
  return 1;
}

/* A Lua error waits in a table while the C code between unwinds, with the table's owner as the culprit. */
static bool keep_error(lua_State *L, const wk_lua_state *state) {
  wk_lua_push_reference(L, state, WK_CALLBACK_ERROR);
  lua_insert(L, -2);
  lua_rawseti(L, -2, 1);
  return wk_fail_tensor(state, WK_RUNTIME_ERROR, "A Lua function that backward called has failed");
}

bool wk_lua_push_callback_error(lua_State *L) {
  const wk_lua_state *state = wk_lua_state_of(L);
  if (wk_last_error()->culprit != state) return false;
  wk_lua_push_reference(L, state, WK_CALLBACK_ERROR);
  lua_rawgeti(L, -1, 1);
  lua_pushboolean(L, false);
  lua_rawseti(L, -3, 1);
  return true;
}

/* The handles may be collected at the next allocation, so the scope gets tensors of its own. */
static bool read_results(lua_State *L, wk_tensors *results) {
  int count = lua_istable(L, -1) ? (int)lua_rawlen(L, -1) : 0;
  wk_tensor **tensors = wk_scratch((size_t)count, sizeof(wk_tensor *));
  for (int i = 0; tensors && i < count; i++) {
    lua_rawgeti(L, -1, i + 1);
    wk_tensor *tensor = wk_lua_to_tensor(L, -1);
    lua_pop(L, 1);
    if (!(tensors[i] = tensor ? wk_graph_alias(tensor) : WK_NONE)) return false;
  }
  *results = (wk_tensors){tensors, count};
  return tensors;
}

static bool invoke(wk_callback *called, const wk_values *arguments, wk_tensors *results) {
  wk_lua_state *state = (wk_lua_state *)wk_this_thread.host;
  if (!state || state->host.collect != wk_lua_collect)
    return wk_fail(WK_RUNTIME_ERROR, "A graph that has Lua functions in it can only be used from Lua");
  if (arguments && state->callback_depth == DEEPEST_CALLBACK)
    return wk_fail(WK_RUNTIME_ERROR,
                   "Backward passes are nested more than %d deep" WK_HINT
                   "look for a hook or a backward function that sets itself off",
                   DEEPEST_CALLBACK);
  lua_State *L = state->L;
  int top = lua_gettop(L);
  invocation in = {.callback = (callback *)called, .arguments = arguments};
  wk_lua_push_reference(L, state, WK_CALL_BACK);
  lua_pushlightuserdata(L, &in);
  state->callback_depth++;
  bool ok = lua_pcall(L, 1, 1, 0) == 0;
  state->callback_depth--;
  if (in.context) *in.context = in.outer;
  ok = ok ? !results || read_results(L, results) : keep_error(L, state);
  lua_settop(L, top);
  return ok;
}

static bool call(wk_callback *called, wk_values arguments, wk_tensors *results) {
  return invoke(called, &arguments, results);
}

static bool wake(wk_callback *called) {
  called->wake = NULL;
  if (invoke(called, NULL, NULL)) return true;
  called->wake = wake;
  return false;
}

static token *to_token(lua_State *L, int index) {
  token *found = lua_touserdata(L, index);
  return found && lua_rawlen(L, index) == sizeof *found && found->mark == &token_mark ? found : NULL;
}

wk_callback *wk_lua_check_callback(lua_State *L, int index) {
  const token *found = to_token(L, index);
  if (found && found->held) return &found->held->base;
  luaL_argerror(L, index, "expected a token");
  return NULL;
}

static int finalize_token(lua_State *L) {
  token *found = to_token(L, 1);
  if (found) WK_HOLD(found->held, NULL);
  return 0;
}

/* core.open_callbacks(find): find(id, true, ...) calls a callback, and find(id, false) wakes it. */
static int open_callbacks(lua_State *L) {
  lua_settop(L, 1);
  wk_lua_push_function(L, call_protected, 1);
  wk_lua_set_reference(L, WK_CALL_BACK);
  lua_createtable(L, 1, 0);
  lua_pushboolean(L, false);
  lua_rawseti(L, -2, 1);
  wk_lua_set_reference(L, WK_CALLBACK_ERROR);
  lua_newtable(L);
  wk_lua_register(L, (const luaL_Reg[]){{"__gc", finalize_token}, {NULL, NULL}});
  wk_lua_set_reference(L, WK_TOKEN_METATABLE);
  return 0;
}

/* core.new_token(id) */
static int new_token(lua_State *L) {
  token *made = lua_newuserdata(L, sizeof *made);
  *made = (token){&token_mark, NULL};
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_TOKEN_METATABLE);
  lua_setmetatable(L, -2);
  wk_scope scope = wk_scope_open();
  callback *held = made->held = wk_retain(wk_object_new(sizeof *held, NULL));
  wk_scope_close(scope, NULL);
  if (!held) return wk_lua_raise(L, NULL);
  held->base.call = call;
  held->base.wake = NULL;
  held->id = lua_tonumber(L, 1);
  return 1;
}

/* core.needs_pin(token, handle) says whether C may yet call the callback by a way that is not through the handle, which
   is optional. If the only way is through it, the callback is woken before there is another. */
static int needs_pin(lua_State *L) {
  const token *found = to_token(L, 1);
  wk_callback *held = found && found->held ? &found->held->base : NULL;
  wk_tensor *tensor = wk_lua_to_tensor(L, 2);
  bool is_used = held && held->call && !wk_is_only_reference(held);
  bool sleeps = is_used && tensor && wk_alone_reaches_hook(tensor, held);
  if (sleeps) held->wake = wake;
  lua_pushboolean(L, is_used && !sleeps);
  return 1;
}

/* core.withdraw(token, handle): the handle, which is optional, is of the tensor that it was a hook on. */
static int withdraw(lua_State *L) {
  wk_callback *held = wk_lua_check_callback(L, 1);
  const wk_tensor *tensor = wk_lua_to_tensor(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  held->call = NULL;
  held->wake = NULL;
  if (tensor && !tensor->history.node) wk_note_change(tensor);
  return wk_lua_leave(&frame, true, WK_NO_VALUES);
}

/* core.anchor(handle, table) keeps the table alive for as long as the handle is. */
static int anchor(lua_State *L) {
  wk_lua_check_tensor(L, 1, NULL);
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_settop(L, 2);
#if LUA_VERSION_NUM < 502
  lua_setfenv(L, 1);
#else
  lua_setuservalue(L, 1);
#endif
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

const luaL_Reg wk_lua_callbacks_functions[] = {
    {"open_callbacks", open_callbacks},
    {"new_token", new_token},
    {"needs_pin", needs_pin},
    {"withdraw", withdraw},
    {"anchor", anchor},
    {"new_userdata", new_userdata},
    {NULL, NULL},
};
