/* What belongs to a coroutine: its scopes, grad mode and default device. The wrappers that restore them are in Lua. */
#include "lua/wrappers.h"

typedef struct scope {
  wk_link handles;
  wk_link *outer;
} scope;

static wk_lua_context *own_context(lua_State *L) { return wk_lua_context_of(L, wk_lua_state_of(L), true); }

/* The caller keeps the result on its stack until it has closed it. */
static int open_scope(lua_State *L) {
  wk_lua_context *context = own_context(L);
  scope *opened = lua_newuserdata(L, sizeof *opened);
  *opened = (scope){{&opened->handles, &opened->handles}, context->scope};
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_SCOPE_METATABLE);
  lua_setmetatable(L, -2);
  context->scope = &opened->handles;
  return 1;
}

static int close_scope(lua_State *L) {
  wk_lua_context *context = own_context(L);
  scope *closing = (scope *)context->scope;
  if (!closing) return 0;
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  while (closing->handles.next != &closing->handles) wk_lua_empty_handle((wk_lua_handle *)closing->handles.next);
  wk_lua_leave(&frame, true, WK_NO_VALUES);
  context->scope = closing->outer;
  return 0;
}

/* A coroutine that is dropped inside a scope never closes it. Its handles are left to the collector. */
static int finalize_scope(lua_State *L) {
  wk_unlink(lua_touserdata(L, 1));
  return 0;
}

static int keep(lua_State *L) {
  wk_lua_handle *handle = wk_lua_to_held_handle(L, 1);
  if (handle) wk_unlink(&handle->scope);
  return 0;
}

/* Hands a tensor of the innermost scope on to the one around it. */
static int pass_outward(lua_State *L) {
  wk_lua_handle *handle = wk_lua_to_held_handle(L, 1);
  const scope *inner = (scope *)own_context(L)->scope;
  if (!handle || !inner || handle->owner != &inner->handles || handle->scope.next == &handle->scope) return 0;
  wk_unlink(&handle->scope);
  handle->owner = inner->outer;
  if (inner->outer) wk_link_into(inner->outer, &handle->scope);
  return 0;
}

/* Returns the previous setting. With no argument it changes nothing. */
static int swap_grad_enabled(lua_State *L) {
  bool changes = lua_gettop(L) > 0;
  wk_lua_context *context = wk_lua_context_of(L, wk_lua_state_of(L), changes);
  bool previous = !context || !context->no_grad;
  if (context && changes) context->no_grad = !lua_toboolean(L, 1);
  lua_pushboolean(L, previous);
  return 1;
}

/* Sets the coroutine's own default device, or with nil leaves that to the state. Returns the previous setting. */
static int swap_device(lua_State *L) {
  wk_lua_context *context = own_context(L);
  wk_value device = WK_DEFAULT;
  wk_lua_read_constant(L, 1, &device);
  wk_lua_push(L, context->has_device ? wk_box_device(context->device) : WK_DEFAULT);
  context->has_device = device.type == WK_DEVICE_VALUE;
  context->device = device.device;
  return 1;
}

/* core.swap_autocast(device, dtype) sets the dtype for that type of device, or with false turns autocast off there, and
   returns the previous setting. With no dtype it changes nothing. */
static int swap_autocast(lua_State *L) {
  wk_value device = wk_box_device(WK_CPU_DEVICE), dtype = wk_box_dtype(WK_BOOL);
  bool changes = lua_gettop(L) > 1;
  wk_lua_read_constant(L, 1, &device);
  wk_lua_read_constant(L, 2, &dtype);
  luaL_argcheck(L, device.type == WK_DEVICE_VALUE && dtype.type == WK_DTYPE_VALUE, 1, "expected a device and a dtype");
  uint8_t *setting = &own_context(L)->autocast.dtype[device.device.type];
  wk_lua_push(L, *setting ? wk_box_dtype(*setting) : wk_box_bool(false));
  if (changes) *setting = (uint8_t)dtype.dtype;
  return 1;
}

/* Takes a dtype or a device, for every coroutine of the state. */
static int set_default(lua_State *L) {
  wk_modes *defaults = &wk_lua_state_of(L)->defaults;
  wk_value value = WK_DEFAULT;
  wk_lua_read_constant(L, 1, &value);
  if (value.type == WK_DEVICE_VALUE) defaults->default_device = value.device;
  if (value.type == WK_DTYPE_VALUE) defaults->default_float64 = value.dtype == WK_FLOAT64;
  return 0;
}

void wk_lua_open_scopes(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"open_scope", open_scope},
      {"close_scope", close_scope},
      {"keep", keep},
      {"pass_outward", pass_outward},
      {"swap_autocast", swap_autocast},
      {"swap_device", swap_device},
      {"swap_grad_enabled", swap_grad_enabled},
      {"set_default", set_default},
      {NULL, NULL},
  };
  wk_lua_register(L, functions);
  lua_newtable(L);
  wk_lua_register(L, (const luaL_Reg[]){{"__gc", finalize_scope}, {NULL, NULL}});
  wk_lua_set_reference(L, WK_SCOPE_METATABLE);
}
