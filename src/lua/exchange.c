/* Pointers, DLPack and strings of bytes for wick/exchange.lua, which explains wrong arguments before they get here. */
#include "ops/runtime/exchange.h"

#include "lua/pins.h"
#include "lua/state.h"
#include "ops/support.h"

#define EXPORT "wick.export"

/* A light userdata, or LuaJIT's box for a `void *`. */
static void *pointer_at(lua_State *L, int index) {
  return lua_islightuserdata(L, index) ? lua_touserdata(L, index) : *(void *const *)lua_topointer(L, index);
}

/* (pointer, shape, dtype, strides, device, bytes) */
static int from_pointer(lua_State *L) {
  enum { COUNT = 6 };
  lua_settop(L, COUNT);
  wk_value arguments[COUNT] = {wk_box_integer((intptr_t)pointer_at(L, 1))};
  wk_lua_frame frame;
  wk_lua_enter_for_tensor(&frame, L, "from_pointer");
  bool ok = true;
  for (int i = 1; ok && i < COUNT; i++) ok = wk_lua_read(L, i + 1, &arguments[i]);
  wk_call call;
  ok = ok && wk_dispatch(wk_function_named("core.from_pointer"), &(wk_request){.arguments = {arguments, COUNT}}, &call);
  return wk_lua_leave_tensor(&frame, ok ? call.result[0].tensor : NULL);
}

/* A reference to a tensor's memory, by which to tell when it is the last. */
static int watch_memory(lua_State *L) {
  wk_storage *storage = wk_lua_check_tensor(L, 1, NULL)->storage;
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, WK_LUA_WATCH);
  return wk_lua_leave_object(&frame, holder, storage);
}

static int data_ptr(lua_State *L) {
  wk_tensor *tensor = wk_lua_check_tensor(L, 1, "data_ptr");
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, "data_ptr");
  void *data = wk_address_for_host(tensor, true);
  wk_lua_leave(&frame, data, WK_NO_VALUES);
  lua_pushlightuserdata(L, data);
  return 1;
}

/* It is deleted with its holder, unless someone has taken it. */
typedef struct exported {
  wk_object object;
  struct DLManagedTensor *managed;
} exported;

static void delete_exported(void *object) { wk_delete_dlpack(((exported *)object)->managed); }

static int to_dlpack(lua_State *L) {
  wk_tensor *tensor = wk_lua_check_tensor(L, 1, "to_dlpack");
  wk_lua_frame frame;
  wk_lua_holder *holder = wk_lua_enter_for_object(&frame, L, EXPORT);
  frame.name = "to_dlpack";
  exported *made = wk_object_new(sizeof *made, delete_exported);
  if (made) made->managed = wk_to_dlpack(tensor);
  return wk_lua_leave_object(&frame, holder, made && made->managed ? made : NULL);
}

static int take_dlpack(lua_State *L) {
  exported *held = wk_lua_check_held(L, 1, EXPORT);
  lua_pushlightuserdata(L, held->managed);
  held->managed = NULL;
  return 1;
}

/* Takes a pointer, or a holder. */
static int from_dlpack(lua_State *L) {
  exported *held = lua_type(L, 1) == LUA_TUSERDATA ? wk_lua_check_held(L, 1, EXPORT) : NULL;
  wk_lua_frame frame;
  wk_lua_enter_for_tensor(&frame, L, "from_dlpack");
  wk_tensor *tensor = wk_from_dlpack(held ? held->managed : pointer_at(L, 1));
  if (tensor && held) held->managed = NULL;
  return wk_lua_leave_tensor(&frame, tensor);
}

static int is_light(lua_State *L) {
  lua_pushboolean(L, lua_islightuserdata(L, 1));
  return 1;
}

/* (string, dtype, offset, count) */
static int from_bytes(lua_State *L) {
  size_t length;
  const char *bytes = luaL_checklstring(L, 1, &length);
  wk_value dtype;
  luaL_argcheck(L, wk_lua_read_constant(L, 2, &dtype) && dtype.type == WK_DTYPE_VALUE, 2, "not a dtype");
  size_t offset = (size_t)luaL_checkinteger(L, 3), count = (size_t)luaL_checkinteger(L, 4);
  luaL_argcheck(L, offset <= length && count <= (length - offset) / (size_t)wk_dtypes[dtype.dtype].size, 4, "too many");
  wk_lua_frame frame;
  wk_lua_enter_for_tensor(&frame, L, "frombuffer");
  /* A bool must hold 0 or 1, which converting a byte ensures. */
  wk_dtype stored = dtype.dtype == WK_BOOL ? WK_UINT8 : dtype.dtype;
  return wk_lua_leave_tensor(
      &frame, wk_cast(wk_from_host(bytes + offset, WK_INTS((int64_t)count), stored, WK_CPU_DEVICE), dtype.dtype));
}

/* The values are first given a handle of their own, which owns them should Lua run out of memory for the string. */
static int tobytes(lua_State *L) {
  wk_lua_frame frame;
  wk_tensor *tensor = wk_lua_enter_from_tensor(&frame, L, "tobytes");
  wk_lua_leave_tensor(&frame, wk_tensor_alias(wk_to_host(tensor, tensor->dtype)));
  wk_lua_handle *host = lua_touserdata(L, -1);
  size_t length = (size_t)(host->tensor->numel * wk_element_size(host->tensor));
  lua_pushlstring(L, length ? wk_data(host->tensor) : "", length);
  WK_HOLD(host->tensor, NULL);
  return 1;
}

const luaL_Reg wk_lua_exchange_functions[] = {
    {"from_pointer", from_pointer}, {"watch_memory", watch_memory},
    {"data_ptr", data_ptr},         {"to_dlpack", to_dlpack},
    {"take_dlpack", take_dlpack},   {"from_dlpack", from_dlpack},
    {"is_light", is_light},         {"from_bytes", from_bytes},
    {"tobytes", tobytes},           {NULL, NULL},
};
