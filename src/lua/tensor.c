/* The tensor userdata: its fields, indexing and metamethods. */
#include <string.h>

#include "core/locker.h"
#include "lua/state.h"
#include "ops/graph.h"
#include "ops/signature.h"
#include "ops/support.h"

typedef enum field {
  SHAPE,
  DTYPE,
  DEVICE,
  NDIM,
  REQUIRES_GRAD,
  GRAD,
  GRAD_FN,
  IS_LEAF,
  RETAINS_GRAD,
  IS_CPU,
  IS_CUDA,
  IS_META,
  IS_NESTED,
  ITEMSIZE,
  NBYTES,
  FIELD_COUNT
} field;

static const char *const field_names[FIELD_COUNT] = {
    [SHAPE] = "shape",
    [DTYPE] = "dtype",
    [DEVICE] = "device",
    [NDIM] = "ndim",
    [REQUIRES_GRAD] = "requires_grad",
    [GRAD] = "grad",
    [GRAD_FN] = "grad_fn",
    [IS_LEAF] = "is_leaf",
    [RETAINS_GRAD] = "retains_grad",
    [IS_CPU] = "is_cpu",
    [IS_CUDA] = "is_cuda",
    [IS_META] = "is_meta",
    [IS_NESTED] = "is_nested",
    [ITEMSIZE] = "itemsize",
    [NBYTES] = "nbytes",
};

/* Operators that are read as fields. */
static const char *const computed_fields[] = {"Tensor.T",    "Tensor.mT", "Tensor.H", "Tensor.mH",
                                              "Tensor.data", "real",      "imag"};

static bool is_leaf(const wk_tensor *tensor) {
  return !tensor->history.node && (tensor->history.requires_grad || !wk_requires_grad(tensor));
}

static wk_value field_value(const wk_tensor *tensor, field which) {
  const wk_node *node = tensor->history.node;
  switch (which) {
    case SHAPE: return wk_box_ints(wk_shape(tensor));
    case DTYPE: return wk_box_dtype(tensor->dtype);
    case DEVICE: return wk_box_device(tensor->device);
    case NDIM: return wk_box_integer(tensor->ndim);
    case REQUIRES_GRAD: return wk_box_bool(wk_requires_grad(tensor));
    case GRAD_FN: return is_leaf(tensor) ? WK_DEFAULT : wk_box_string(node ? wk_node_name(node) : "as_strided");
    case IS_LEAF: return wk_box_bool(is_leaf(tensor));
    case RETAINS_GRAD: return wk_box_bool(node && tensor->history.hooks);
    case IS_CPU: return wk_box_bool(tensor->device.type == WK_CPU);
    case IS_CUDA: return wk_box_bool(tensor->device.type == WK_CUDA);
    case IS_META: return wk_box_bool(tensor->device.type == WK_META);
    case ITEMSIZE: return wk_box_integer(wk_element_size(tensor));
    case NBYTES: return wk_box_integer(tensor->numel * wk_element_size(tensor));
    default: return wk_box_bool(false);
  }
}

static int push_field(lua_State *L, field which) {
  if (which != GRAD) {
    wk_lua_push(L, field_value(wk_lua_check_tensor(L, 1, NULL), which));
    return 1;
  }
  wk_lua_frame frame;
  wk_lua_leave_tensor(&frame, wk_grad_of(wk_lua_enter_from_tensor(&frame, L, NULL)));
  /* A gradient belongs to its tensor, and so outlives a scope in which it was read. */
  if (!lua_isnil(L, -1) && !wk_lua_state_of(L)->defaults.tracer) wk_unlink(&wk_lua_to_handle(L, -1)->scope);
  return 1;
}

static wk_tensor *as_lua_value(wk_tensor *element, wk_value *value) {
  bool cuts_graph = wk_requires_grad(element) && wk_grad_enabled();
  if (cuts_graph || element->device.type == WK_META)
    return wk_fail(cuts_graph ? WK_RUNTIME_ERROR : WK_NOT_IMPLEMENTED_ERROR,
                   "Indexing down to one element gives a Lua value, which %s" WK_HINT
                   "x:item(i, j) gives the value regardless, and x:at(i, j) a 0-dim tensor",
                   cuts_graph ? "would cut the graph being recorded" : "a meta tensor does not have");
  return wk_read_item(element, value) ? element : NULL;
}

/* x[key] and x[key] = value: the key becomes a list of entries, one for each dimension. */
static int subscript(lua_State *L, const wk_function *function) {
  bool assigns = lua_gettop(L) == 3;
  wk_value arguments[3] = {wk_box_tensor(wk_lua_check_tensor(L, 1, NULL))}, entry;
  if (assigns && lua_istable(L, 3)) luaL_checkstack(L, WK_MAX_DIMS + LUA_MINSTACK, NULL);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_lua_pool pool;
  pool.used = 0;
  bool ok = wk_lua_read_pooled(L, 2, &entry, &pool) && (entry.type != WK_LIST_VALUE || wk_lua_check_list(L, 2, NULL));
  arguments[1] = entry.type == WK_LIST_VALUE ? entry : wk_box_list((wk_values){&entry, 1});
  if (ok && assigns && lua_istable(L, 3)) {
    arguments[2] = wk_box_tensor(wk_tensor_alias(wk_lua_read_data(L, 3)));
    ok = arguments[2].tensor;
  } else if (ok && assigns) {
    ok = wk_lua_read_pooled(L, 3, &arguments[2], &pool);
  }
  wk_call call;
  ok = ok && wk_dispatch(function, &(wk_request){.arguments = {arguments, 2 + assigns}}, &call);
  wk_tensor *result = ok ? call.result[0].tensor : NULL;
  if (ok && !assigns && result->ndim == 0 && !wk_is_complex(result->dtype)) ok = as_lua_value(result, &call.result[0]);
  if (!ok) wk_last_error()->position = 0;
  return wk_lua_leave(&frame, ok, (wk_values){call.result, !assigns});
}

/* Upvalue 2 is the table of methods, in which a number stands for a field and a light userdata for a computed one. */
static int get(lua_State *L) {
  if (lua_type(L, 2) != LUA_TSTRING) return subscript(L, lua_touserdata(L, lua_upvalueindex(3)));
  lua_pushvalue(L, 2);
  lua_gettable(L, lua_upvalueindex(2));
  int type = lua_type(L, -1);
  if (type == LUA_TNUMBER) return push_field(L, (field)lua_tointeger(L, -1));
  if (type != LUA_TLIGHTUSERDATA) return 1;
  const wk_function *function = lua_touserdata(L, -1);
  lua_settop(L, 1);
  return wk_lua_call(L, function);
}

static bool set_grad(wk_tensor *tensor, wk_value grad) {
  if (grad.type != WK_NIL && grad.type != WK_TENSOR_VALUE)
    return wk_fail(WK_TYPE_ERROR, "A gradient is a tensor or nil, not %s", wk_describe(grad));
  if (wk_given(grad) && !(wk_check_shape(grad.tensor, wk_shape(tensor)) && wk_check_dtype(grad.tensor, tensor->dtype) &&
                          wk_check_device(grad.tensor, tensor->device)))
    return false;
  /* An alias, as a tensor that held itself through its gradient would never be freed. */
  return wk_set_grad(tensor, wk_given(grad) ? wk_tensor_alias(grad.tensor) : WK_NONE);
}

static bool set_field(wk_tensor *tensor, const char *name, wk_value value) {
  if (strcmp(name, "grad") == 0) return set_grad(tensor, value);
  if (strcmp(name, "requires_grad") == 0 && value.type == WK_BOOL_VALUE)
    return wk_set_requires_grad(tensor, value.integer);
  if (strcmp(name, "data") == 0 && value.type == WK_TENSOR_VALUE) {
    if (tensor->history.requires_grad && !wk_check_inexact(value.tensor)) return false;
    wk_tensor_rebind(tensor, value.tensor);
    return true;
  }
  return wk_fail(WK_TYPE_ERROR,
                 "Cannot set a tensor's field '%.64s' to %s" WK_HINT
                 "only grad, data and requires_grad can be set; keep other facts in a table beside the tensor",
                 name, wk_describe(value));
}

static int set(lua_State *L) {
  if (lua_type(L, 2) != LUA_TSTRING) return subscript(L, lua_touserdata(L, lua_upvalueindex(2)));
  wk_tensor *tensor = wk_lua_check_tensor(L, 1, NULL);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_value value;
  return wk_lua_leave(&frame, wk_lua_read(L, 3, &value) && set_field(tensor, lua_tostring(L, 2), value), WK_NO_VALUES);
}

static int length(lua_State *L) {
  const wk_tensor *tensor = wk_lua_check_tensor(L, 1, NULL);
  if (tensor->ndim == 0) {
    wk_fail(WK_TYPE_ERROR, "A 0-dim tensor has no length" WK_HINT "x:numel() counts its elements");
    return wk_lua_raise(L, NULL);
  }
  wk_lua_push_scalar(L, wk_box_integer(tensor->sizes[0]));
  return 1;
}

/* One tensor can have several handles, as each reading of x.grad makes one. */
static int is_same(lua_State *L) {
  const wk_tensor *tensor = wk_lua_to_tensor(L, 1);
  lua_pushboolean(L, tensor && tensor == wk_lua_to_tensor(L, 2));
  return 1;
}

static int arithmetic(lua_State *L) { return wk_lua_call(L, lua_touserdata(L, lua_upvalueindex(2))); }

/* Lua passes the operand of a unary operator twice. */
static int unary_arithmetic(lua_State *L) {
  lua_settop(L, 1);
  return arithmetic(L);
}

static int compare(lua_State *L) {
  const wk_function *function = lua_touserdata(L, lua_upvalueindex(2));
  wk_lua_call(L, function);
  wk_tensor *result = wk_lua_check_tensor(L, -1, function->name);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_value truth;
  bool ok = result->numel == 1 ? wk_read_item(result, &truth)
                               : wk_fail(WK_SHAPE_ERROR,
                                         "A comparison of shape %s is not one boolean" WK_HINT
                                         "a:%s(b) compares element by element; follow it with :all() or :any()",
                                         wk_shape_text(result), function->name) != NULL;
  return wk_lua_leave(&frame, ok, (wk_values){&truth, 1});
}

void wk_lua_empty_handle(wk_lua_handle *handle) {
  wk_tensor *tensor = handle->tensor;
  wk_unlink(&handle->scope);
  handle->tensor = NULL;
  wk_release(tensor);
}

static int finalize(lua_State *L) {
  wk_lua_handle *handle = wk_lua_peek_handle(L, 1);
  if (!handle) return 0;
  wk_prefetch(handle->older.tensor, offsetof(wk_tensor, sizes));
  wk_prefetch(handle->older.storage, sizeof(wk_storage));
  wk_lua_empty_handle(handle);
  return 0;
}

static int free_now(lua_State *L) {
  if (!wk_lua_to_handle(L, 1)) wk_lua_check_tensor(L, 1, "free");
  /* A host's finaliser has interrupted a call, which may be using the tensor. It is left to the collector. */
  if (wk_lua_state_of(L)->pace.running) return 0;
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, "free");
  finalize(L);
  return wk_lua_leave(&frame, true, WK_NO_VALUES);
}

static const struct {
  const char *event, *function;
  lua_CFunction handler;
} operators[] = {
    {"__add", "add", arithmetic},
    {"__sub", "sub", arithmetic},
    {"__mul", "mul", arithmetic},
    {"__div", "div", arithmetic},
    {"__mod", "remainder", arithmetic},
    {"__pow", "pow", arithmetic},
    {"__idiv", "floor_divide", arithmetic},
    {"__band", "bitwise_and", arithmetic},
    {"__bor", "bitwise_or", arithmetic},
    {"__bxor", "bitwise_xor", arithmetic},
    {"__shl", "bitwise_left_shift", arithmetic},
    {"__shr", "bitwise_right_shift", arithmetic},
    {"__bnot", "bitwise_not", unary_arithmetic},
    {"__unm", "neg", unary_arithmetic},
    {"__lt", "lt", compare},
    {"__le", "le", compare},
    {"__newindex", "Tensor.index_assign_", set},
};

static void add_fields(lua_State *L) {
  for (field each = 0; each < FIELD_COUNT; each++) {
    lua_pushinteger(L, each);
    lua_setfield(L, -2, field_names[each]);
  }
  for (size_t i = 0; i < sizeof computed_fields / sizeof *computed_fields; i++) {
    const wk_function *function = wk_function_named(computed_fields[i]);
    if (!function) continue;
    lua_pushlightuserdata(L, (void *)function);
    lua_setfield(L, -2, function->name);
  }
}

void wk_lua_open_tensors(lua_State *L) {
  lua_newtable(L);
  wk_lua_register(L, (const luaL_Reg[]){{"__gc", finalize}, {"__len", length}, {"__eq", is_same}, {NULL, NULL}});
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
    lua_pushlightuserdata(L, (void *)wk_function_named(operators[i].function));
    wk_lua_push_function(L, operators[i].handler, 1);
    lua_setfield(L, -2, operators[i].event);
  }
  lua_getfield(L, -2, "methods");
  wk_lua_register(L, (const luaL_Reg[]){{"free", free_now}, {NULL, NULL}});
  add_fields(L);
  lua_pushlightuserdata(L, (void *)wk_function_named("Tensor.index"));
  wk_lua_push_function(L, get, 2);
  lua_setfield(L, -2, "__index");
  lua_pushliteral(L, "wick.Tensor");
  lua_setfield(L, -2, "__name");
  lua_pushvalue(L, -1);
  wk_lua_set_reference(L, WK_TENSOR_METATABLE);
  lua_setfield(L, -2, "tensor_metatable");
}
