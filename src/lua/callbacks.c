/* Lets C call Lua functions that it knows only by number. lua/wick/autograd/callbacks.lua keeps the functions, and
   holds each callback through a watch. So C objects never refer to a Lua value, and can be destroyed anywhere. */
#include "autograd/callbacks.h"

#include "autograd/engine.h"
#include "lua/pins.h"
#include "lua/state.h"

/* Each level is a backward pass inside another, and takes several kilobytes of the C stack. */
enum { DEEPEST_CALLBACK = 30 };

typedef struct callback {
  wk_callback base;
  lua_Number id;
} callback;

typedef struct invocation {
  const callback *callback;
  wk_values arguments;
  wk_lua_context *context, outer; /* NULL until the modes have been changed; and what they were */
} invocation;

/* Runs protected. Upvalue 2 is the Lua function that finds a callback, and its result stays on the stack. */
static int call_protected(lua_State *L) {
  invocation *in = lua_touserdata(L, 1);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_pushnumber(L, in->callback->id);
  in->context = wk_lua_context_of(L, wk_lua_state_of(L), true);
  in->outer = *in->context;
  in->context->no_grad = !wk_grad_enabled();
  in->context->autocast = (wk_autocast){0};
  for (int i = 0; i < in->arguments.count; i++) wk_lua_push(L, in->arguments.at[i]);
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

static bool call(wk_callback *called, wk_values arguments, wk_tensors *results) {
  wk_lua_state *state = (wk_lua_state *)wk_this_thread.host;
  if (!state || state->host.collect != wk_lua_collect)
    return wk_fail(WK_RUNTIME_ERROR, "A graph that has Lua functions in it can only be used from Lua");
  if (state->callback_depth == DEEPEST_CALLBACK)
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
  ok = ok ? read_results(L, results) : keep_error(L, state);
  lua_settop(L, top);
  return ok;
}

wk_callback *wk_lua_check_callback(lua_State *L, int index) { return wk_lua_check_held(L, index, WK_LUA_WATCH); }

/* core.open_callbacks(find), where find(id, ...) calls a callback. */
static int open_callbacks(lua_State *L) {
  lua_settop(L, 1);
  wk_lua_push_function(L, call_protected, 1);
  wk_lua_set_reference(L, WK_CALL_BACK);
  lua_createtable(L, 1, 0);
  lua_pushboolean(L, false);
  lua_rawseti(L, -2, 1);
  wk_lua_set_reference(L, WK_CALLBACK_ERROR);
  return 0;
}

/* core.new_callback() gives its watch and its id, which no other state has, as a host may pass graphs between them. */
static int new_callback(lua_State *L) {
  static _Atomic int64_t count;
  lua_Number id = (lua_Number)++count;
  wk_lua_frame frame;
  wk_lua_holder *watch = wk_lua_enter_for_object(&frame, L, WK_LUA_WATCH);
  callback *made = wk_object_new(sizeof *made, NULL);
  if (made) *made = (callback){{made->base.object, call}, id};
  wk_lua_leave_object(&frame, watch, made);
  lua_pushnumber(L, id);
  return 2;
}

/* core.withdraw(watch, handle): the handle, which is optional, is of the tensor that it was a hook on. */
static int withdraw(lua_State *L) {
  wk_callback *held = wk_lua_check_callback(L, 1);
  const wk_tensor *tensor = wk_lua_to_tensor(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  held->call = NULL;
  if (tensor && !tensor->history.node) wk_note_change(tensor);
  return wk_lua_leave(&frame, true, WK_NO_VALUES);
}

const luaL_Reg wk_lua_callbacks_functions[] = {
    {"open_callbacks", open_callbacks},
    {"new_callback", new_callback},
    {"withdraw", withdraw},
    {NULL, NULL},
};
