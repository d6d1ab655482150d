/* Entering and leaving C, so that neither a wick error nor one of Lua's leaks anything. */
#include "lua/state.h"

wk_lua_context *wk_lua_context_of(lua_State *L, wk_lua_state *state, bool create) {
  if (L == state->main_thread) return &state->main_context;
  wk_lua_push_reference(L, state, WK_CONTEXTS);
  if (lua_pushthread(L)) state->main_thread = L;
  lua_rawget(L, -2);
  wk_lua_context *context = L == state->main_thread ? &state->main_context : lua_touserdata(L, -1);
  if (!context && create) {
    lua_pushthread(L);
    context = lua_newuserdata(L, sizeof *context);
    *context = (wk_lua_context){0};
    lua_rawset(L, -4);
  }
  lua_pop(L, 2);
  return context;
}

static inline void enter(wk_lua_frame *frame, lua_State *L, const char *name) {
  wk_lua_state *state = wk_lua_state_of(L);
  wk_thread *thread = &wk_this_thread;
  if (state->pace.debt >= WK_STEP_BYTES) wk_lua_catch_up(L, state);
  wk_lua_context *context = L == state->main_thread ? &state->main_context : wk_lua_context_of(L, state, false);
  frame->L = L;
  frame->state = state;
  frame->name = name;
  frame->context = context;
  frame->scope = (wk_scope){thread->owned};
  frame->outer_modes = thread->modes;
  frame->outer_host = thread->host;
  frame->outer_L = state->L;
  frame->net_bytes = thread->net_bytes;
  thread->modes = state->defaults;
  if (context) {
    thread->modes.no_grad = context->no_grad;
    thread->modes.autocast = context->autocast;
    if (context->has_device) thread->modes.default_device = context->device;
  }
  thread->host = &state->host;
  state->L = L;
}

void wk_lua_enter(wk_lua_frame *frame, lua_State *L, const char *name) {
  frame->arguments = lua_gettop(L);
  frame->blank = NULL;
  enter(frame, L, name);
}

static inline void push_blank(wk_lua_frame *frame, lua_State *L) {
  frame->arguments = lua_gettop(L);
  frame->blank = lua_newuserdata(L, sizeof *frame->blank);
  frame->blank->mark = NULL;
}

void wk_lua_enter_for_tensor(wk_lua_frame *frame, lua_State *L, const char *name) {
  push_blank(frame, L);
  enter(frame, L, name);
}

wk_tensor *wk_lua_enter_from_tensor(wk_lua_frame *frame, lua_State *L, const char *name) {
  if (lua_gettop(L) == 0) lua_pushnil(L);
  push_blank(frame, L);
  wk_tensor *tensor = wk_lua_check_tensor(L, 1, name);
  enter(frame, L, name);
  return tensor;
}

void wk_lua_abandon(wk_lua_frame *frame) {
  if (wk_this_thread.owned != frame->scope.below) wk_scope_close(frame->scope, NULL);
  wk_this_thread.modes = frame->outer_modes;
  wk_this_thread.host = frame->outer_host;
  frame->state->L = frame->outer_L;
}

static int finish(wk_lua_frame *frame, int results) {
  wk_lua_abandon(frame);
  wk_lua_count_bytes(&frame->state->pace, frame->net_bytes, wk_this_thread.net_bytes,
                     frame->context && frame->context->scope);
  return results;
}

static int fail(wk_lua_frame *frame) {
  wk_lua_abandon(frame);
  lua_settop(frame->L, frame->arguments);
  return wk_lua_raise(frame->L, frame->name);
}

static bool is_handle_of(lua_State *L, int index, const wk_tensor *tensor) {
  const wk_lua_handle *handle = wk_lua_to_handle(L, index);
  return handle && handle->tensor == tensor;
}

/* Looks in a table and the tables in it, for `out`. Pushes the handle if it is found. */
static bool push_from_table(lua_State *L, int table, const wk_tensor *tensor, int depth) {
  int top = lua_gettop(L), looked = 0;
  for (lua_pushnil(L); looked++ < WK_MAX_PARAMETERS && lua_next(L, table); lua_pop(L, 1))
    if (is_handle_of(L, -1, tensor) ||
        (depth && lua_istable(L, -1) && push_from_table(L, top + 2, tensor, depth - 1))) {
      lua_replace(L, top + 1);
      lua_settop(L, top + 1);
      return true;
    }
  lua_settop(L, top);
  return false;
}

static bool push_argument(const wk_lua_frame *frame, wk_tensor *tensor) {
  lua_State *L = frame->L;
  for (int i = 1; i <= frame->arguments; i++) {
    if (!is_handle_of(L, i, tensor)) continue;
    lua_pushvalue(L, i);
    return true;
  }
  return frame->arguments && lua_istable(L, frame->arguments) && push_from_table(L, frame->arguments, tensor, 1);
}

static int push_result(lua_State *L) {
  wk_lua_push(L, *(const wk_value *)lua_touserdata(L, 1));
  return 1;
}

/* Returns false with Lua's error on the stack. */
static bool push_protected(const wk_lua_frame *frame, const wk_value *value) {
  wk_lua_push_reference(frame->L, frame->state, WK_PUSH_RESULTS);
  lua_pushlightuserdata(frame->L, (void *)value);
  return lua_pcall(frame->L, 1, 1, 0) == 0;
}

static bool was_made_in(const wk_lua_frame *frame, const wk_tensor *tensor) {
  const wk_object *made = wk_this_thread.owned;
  while (made != frame->scope.below && made != &tensor->object) made = made->next;
  return made != frame->scope.below;
}

int wk_lua_leave(wk_lua_frame *frame, bool ok, wk_values results) {
  lua_State *L = frame->L;
  for (int i = 0; ok && i < results.count; i++) {
    const wk_value *value = &results.at[i];
    bool is_tensor = value->type == WK_TENSOR_VALUE && value->tensor != WK_NONE;
    bool is_new = is_tensor && was_made_in(frame, value->tensor);
    if (value->type <= WK_REAL_VALUE) {
      ok = value->type != WK_INT_VALUE || wk_lua_check_integer(value->integer);
      wk_lua_push_scalar(L, *value);
    } else if (is_tensor && !is_new && push_argument(frame, value->tensor)) {
      continue;
    } else if (is_tensor && frame->blank && results.count == 1) {
      wk_lua_fill_handle(L, frame->state, frame->context, frame->blank,
                         is_new ? wk_take(value->tensor) : wk_retain(value->tensor));
    } else if (!push_protected(frame, value)) {
      wk_lua_abandon(frame);
      return lua_error(L);
    }
  }
  return ok ? finish(frame, results.count) : fail(frame);
}

int wk_lua_leave_tensor(wk_lua_frame *frame, wk_tensor *tensor) {
  return wk_lua_leave(frame, tensor, WK_VALUES(tensor));
}

void wk_lua_open_frames(lua_State *L) {
  wk_lua_push_function(L, push_result, 0);
  wk_lua_set_reference(L, WK_PUSH_RESULTS);
  wk_lua_push_weak_table(L, "k");
  wk_lua_set_reference(L, WK_CONTEXTS);
  wk_lua_push_weak_table(L, "k");
  wk_lua_set_reference(L, WK_ANCHORS);
}
