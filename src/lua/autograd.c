/* What lua/wick/autograd needs to put its callbacks into a graph. Each function takes a callback's watch first. */
#include "autograd/callbacks.h"
#include "autograd/engine.h"
#include "lua/state.h"
#include "ops/signature.h"

static bool read_tensors(lua_State *L, int index, wk_tensors *tensors) {
  int count = lua_istable(L, index) ? (int)lua_rawlen(L, index) : 0;
  wk_tensor **items = wk_scratch((size_t)count, sizeof(wk_tensor *));
  for (int i = 0; items && i < count; i++) {
    lua_rawgeti(L, index, i + 1);
    items[i] = wk_lua_to_tensor(L, -1);
    lua_pop(L, 1);
    if (!items[i]) return wk_fail(WK_RUNTIME_ERROR, "Cannot use a " WK_FREED_TENSOR WK_HINT WK_FREED_HINT);
  }
  *tensors = (wk_tensors){items, count};
  return items;
}

static bool read_roles(lua_State *L, int index, int count, wk_ints *roles) {
  int64_t *items = wk_scratch((size_t)count, sizeof *items);
  for (int i = 0; items && i < count; i++) {
    lua_rawgeti(L, index, i + 1);
    items[i] = lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  *roles = (wk_ints){items, count};
  return items;
}

/* core.record_custom(watch, name, inputs, saved, results, roles, materializes, holds_tensors) gives the new results. */
static int record_custom(lua_State *L) {
  enum { WATCH = 1, NAME, INPUTS, SAVED, RESULTS, ROLES, MATERIALIZES, HOLDS_TENSORS };
  wk_custom_call call = {.name = luaL_checkstring(L, NAME),
                         .backward = wk_lua_check_callback(L, WATCH),
                         .materializes = lua_toboolean(L, MATERIALIZES),
                         .holds_tensors = lua_toboolean(L, HOLDS_TENSORS)};
  luaL_checktype(L, ROLES, LUA_TTABLE);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, call.name);
  bool ok = read_tensors(L, INPUTS, &call.inputs) && read_tensors(L, SAVED, &call.saved) &&
            read_tensors(L, RESULTS, &call.results) && read_roles(L, ROLES, call.results.count, &call.roles);
  wk_tensors results = {ok ? wk_record_custom(&call) : NULL, call.results.count};
  return wk_lua_leave(&frame, results.at, WK_VALUES(results));
}

/* core.add_hook(watch, tensor, after_accumulation, name) */
static int add_hook(lua_State *L) {
  const char *name = luaL_checkstring(L, 4);
  wk_callback *callback = wk_lua_check_callback(L, 1);
  wk_tensor *tensor = wk_lua_check_tensor(L, 2, name);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, name);
  return wk_lua_leave(&frame, wk_add_hook(tensor, callback, lua_toboolean(L, 3)), WK_NO_VALUES);
}

/* core.after_backward(watch) gives whether the running pass did not have the callback yet. */
static int after_backward(lua_State *L) {
  wk_callback *callback = wk_lua_check_callback(L, 1);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  bool is_new = false, ok = wk_after_backward(callback, &is_new);
  return wk_lua_leave(&frame, ok, WK_VALUES(is_new));
}

static int backward_reaches(lua_State *L) {
  const wk_tensor *leaf = wk_lua_to_tensor(L, 1);
  lua_pushboolean(L, leaf && wk_backward_reaches(leaf));
  return 1;
}

static int next_serial(lua_State *L) {
  lua_pushnumber(L, (lua_Number)wk_next_serial());
  return 1;
}

/* core.checkpoint(watch, inputs, results, since), where `since` is from core.next_serial. */
static int checkpoint(lua_State *L) {
  wk_callback *callback = wk_lua_check_callback(L, 1);
  uint64_t since = (uint64_t)luaL_checknumber(L, 4);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, "checkpoint");
  wk_tensors inputs, results;
  bool ok =
      read_tensors(L, 2, &inputs) && read_tensors(L, 3, &results) && wk_checkpoint(inputs, results, since, callback);
  return wk_lua_leave(&frame, ok, WK_NO_VALUES);
}

/* core.fingerprint(tensors, since) is of their graph from that serial number on. It leaves out settings, as a
   trace may record an operator as several others. */
static int fingerprint(lua_State *L) {
  uint64_t since = (uint64_t)luaL_checknumber(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_tensors roots;
  int count = 0;
  wk_node **nodes = read_tensors(L, 1, &roots) ? wk_nodes_since(roots, since, &count) : NULL;
  int64_t fitting_a_double = (int64_t)(wk_fingerprint(nodes, count, false) >> 11);
  return wk_lua_leave(&frame, nodes, WK_VALUES(fitting_a_double));
}

/* core.differentiable_operators() lists the id of every operator that declares a derivative, internal ones too. */
static int differentiable_operators(lua_State *L) {
  lua_newtable(L);
  int count = 0;
  for (wk_family *const *family = wk_families; *family; family++)
    for (const wk_operator *op = (*family)->first; op; op = op->next) {
      if (!op->derivative) continue;
      lua_pushstring(L, op->id);
      lua_rawseti(L, -2, ++count);
    }
  return 1;
}

/* core.operators_behind(tensors) lists the operator of each node in their graph. */
static int operators_behind(lua_State *L) {
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_tensors roots;
  int count = 0;
  wk_node **nodes = read_tensors(L, 1, &roots) ? wk_nodes_since(roots, 0, &count) : NULL;
  wk_value *ids = nodes ? wk_scratch((size_t)count, sizeof *ids) : NULL;
  for (int i = 0; ids && i < count; i++) ids[i] = wk_box_string(nodes[i]->op->id);
  wk_values list = {ids, count};
  return wk_lua_leave(&frame, ids, WK_VALUES(list));
}

const luaL_Reg wk_lua_autograd_functions[] = {
    {"record_custom", record_custom},       {"add_hook", add_hook},
    {"after_backward", after_backward},     {"backward_reaches", backward_reaches},
    {"next_serial", next_serial},           {"checkpoint", checkpoint},
    {"fingerprint", fingerprint},           {"differentiable_operators", differentiable_operators},
    {"operators_behind", operators_behind}, {NULL, NULL},
};
