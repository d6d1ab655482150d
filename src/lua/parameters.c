/* What nn.Module, which is written in Lua, needs to do to the tensors that it holds. */
#include "lua/state.h"
#include "ops/graph.h"

static int is_tensor(lua_State *L) {
  lua_pushboolean(L, wk_lua_to_handle(L, 1) != NULL);
  return 1;
}

static int is_freed(lua_State *L) {
  lua_pushboolean(L, wk_lua_to_handle(L, 1) && !wk_lua_to_tensor(L, 1));
  return 1;
}

static int is_parameter(lua_State *L) {
  const wk_tensor *tensor = wk_lua_to_tensor(L, 1);
  lua_pushboolean(L, tensor && tensor->is_parameter);
  return 1;
}

/* core.as_parameter(tensor, requires_grad): a new leaf that shares the tensor's memory. */
static int as_parameter(lua_State *L) {
  bool requires_grad = lua_toboolean(L, 2);
  wk_lua_frame frame;
  const wk_tensor *tensor = wk_lua_enter_from_tensor(&frame, L, "Parameter");
  wk_tensor *parameter = wk_tensor_alias(tensor);
  if (parameter) parameter->is_parameter = true;
  return wk_lua_leave_tensor(&frame, parameter && wk_set_requires_grad(parameter, requires_grad) ? parameter : NULL);
}

static int rebind(lua_State *L) {
  wk_tensor *tensor = wk_lua_check_tensor(L, 1, NULL), *source = wk_lua_check_tensor(L, 2, NULL);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_tensor_rebind(tensor, source);
  return wk_lua_leave(&frame, true, WK_NO_VALUES);
}

static int await_write(lua_State *L) {
  wk_lua_check_tensor(L, 1, NULL)->storage->awaits_write = true;
  return 0;
}

static int is_unwritten(lua_State *L) {
  const wk_tensor *tensor = wk_lua_check_tensor(L, 1, NULL);
  lua_pushboolean(L, tensor->storage->awaits_write && tensor->storage->version == 0 && tensor->numel > 0);
  return 1;
}

/* A key that two tensors share if they view one storage. */
static int storage_key(lua_State *L) {
  lua_pushlightuserdata(L, wk_lua_check_tensor(L, 1, NULL)->storage);
  return 1;
}

/* Whether the tensor can be written. It first takes any memory that a write would, so that the write cannot fail. */
static int prepare_write(lua_State *L) {
  const wk_tensor *tensor = wk_lua_check_tensor(L, 1, NULL);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, "load_state_dict");
  wk_value writable = wk_box_bool(!wk_overlaps_itself(tensor));
  return wk_lua_leave(&frame, wk_storage_stop_sharing(tensor->storage), (wk_values){&writable, 1});
}

const luaL_Reg wk_lua_parameters_functions[] = {
    {"is_tensor", is_tensor},
    {"is_freed", is_freed},
    {"is_parameter", is_parameter},
    {"as_parameter", as_parameter},
    {"rebind", rebind},
    {"await_write", await_write},
    {"is_unwritten", is_unwritten},
    {"storage_key", storage_key},
    {"prepare_write", prepare_write},
    {NULL, NULL},
};
