/* Tensors from nested Lua arrays, and back. */

#include "core/scalar/number.h"
#include "lua/state.h"
#include "ops/signature.h"
#include "ops/support.h"

/* Values are staged as doubles, unless one is an integer that a double would round: then all are read again. */
typedef struct staging {
  lua_State *L;
  wk_dims shape;
  wk_dtype dtype;
  char *next;
  bool all_booleans, all_whole, needs_int64;
  int64_t at[WK_MAX_DIMS]; /* the positions of the entry being read */
} staging;

static bool find_shape(lua_State *L, int index, wk_dims *shape) {
  int top = lua_gettop(L);
  lua_pushvalue(L, index);
  for (shape->count = 0; lua_istable(L, -1) && shape->count < WK_MAX_DIMS; lua_rawgeti(L, -1, 1))
    shape->at[shape->count++] = (int64_t)lua_rawlen(L, -1);
  bool too_deep = lua_istable(L, -1);
  lua_settop(L, top);
  return !too_deep || wk_fail(WK_VALUE_ERROR, "The table is nested more than %d deep" WK_HINT "does it contain itself?",
                              WK_MAX_DIMS);
}

static const char *place(const staging *stage, int depth) { return wk_ints_text((wk_ints){stage->at, depth}); }

static bool read_leaf_value(staging *stage, wk_value *value) {
  if (!wk_lua_read(stage->L, -1, value)) return false;
  wk_tensor *tensor = value->type == WK_TENSOR_VALUE ? value->tensor : NULL;
  if (tensor && tensor->numel == 1 && !wk_is_complex(tensor->dtype)) return wk_read_item(tensor, value);
  if (value->type == WK_BOOL_VALUE || value->type == WK_INT_VALUE || value->type == WK_REAL_VALUE) return true;
  return wk_fail(value->type == WK_LIST_VALUE ? WK_SHAPE_ERROR : WK_TYPE_ERROR, "Expected a number at %s but got %s%s",
                 place(stage, stage->shape.count), wk_describe(*value),
                 tensor ? WK_HINT "join tensors with wick.stack" : "");
}

static bool read_leaf(staging *stage) {
  wk_value value;
  if (!read_leaf_value(stage, &value)) return false;
  bool is_real = value.type == WK_REAL_VALUE;
  double real = is_real ? value.real : (double)value.integer;
  stage->all_booleans &= value.type == WK_BOOL_VALUE;
  stage->all_whole &= !is_real || (double)wk_to_int64(real) == real;
  stage->needs_int64 |= !is_real && (real >= 0x1p63 || (int64_t)real != value.integer);
  if (stage->dtype == WK_INT64)
    *(int64_t *)stage->next = is_real ? wk_to_int64(real) : value.integer;
  else
    *(double *)stage->next = real;
  stage->next += sizeof(double);
  return true;
}

enum { BETWEEN_POPS = 8 };

/* The usual row holds only plain numbers. Reads those that it starts with, and returns how many. */
static int read_numbers(staging *stage, int count) {
  lua_State *L = stage->L;
  double *values = (double *)stage->next;
  int top = lua_gettop(L), done = 0;
  while (done < count) {
    lua_rawgeti(L, top, done + 1);
    double real = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : NAN;
    if (!(fabs(real) < 0x1p53)) break;
    stage->all_whole &= (double)(int64_t)real == real;
    values[done++] = real;
    if (done % BETWEEN_POPS == 0) lua_settop(L, top);
  }
  lua_settop(L, top);
  stage->all_booleans &= done == 0;
  stage->next += done * sizeof(double);
  return done;
}

/* {x = 1, y = 2} has a length of 0, but is not an empty row. */
static bool check_empty(const staging *stage, int depth) {
  lua_pushnil(stage->L);
  if (!lua_next(stage->L, -2)) return true;
  lua_pop(stage->L, 2);
  return wk_fail(WK_TYPE_ERROR,
                 "Expected a list at %s but got a " WK_NAMED_FIELDS WK_HINT "list its values in order, as {p.x, p.y}",
                 place(stage, depth));
}

/* Reads the value on top of the stack. */
static bool read_level(staging *stage, int depth) {
  lua_State *L = stage->L;
  int64_t size = stage->shape.at[depth];
  if (!lua_istable(L, -1) || (int64_t)lua_rawlen(L, -1) != size)
    return wk_fail(WK_SHAPE_ERROR,
                   "Expected a table of %" PRId64 " at %s but got %s" WK_HINT
                   "rows must be equally long; wick.nested.nested_tensor takes ragged ones",
                   size, place(stage, depth),
                   lua_istable(L, -1) ? wk_text("one of %zu", (size_t)lua_rawlen(L, -1)) : luaL_typename(L, -1));
  if (!wk_lua_check_starts_at_one(L, -1) || (size == 0 && !check_empty(stage, depth))) return false;
  bool is_row = depth + 1 == stage->shape.count;
  for (int i = is_row && stage->dtype == WK_FLOAT64 ? read_numbers(stage, (int)size) + 1 : 1; i <= size; i++) {
    stage->at[depth] = i;
    lua_rawgeti(L, -1, i);
    bool ok = is_row ? read_leaf(stage) : read_level(stage, depth + 1);
    lua_pop(L, 1);
    if (!ok) return false;
  }
  return true;
}

static wk_tensor *stage_as(staging *stage, int index, wk_dtype dtype) {
  wk_tensor *tensor = wk_tensor_new(wk_list(&stage->shape), dtype, WK_CPU_DEVICE);
  if (!tensor) return NULL;
  stage->dtype = dtype;
  stage->next = wk_data(tensor);
  lua_pushvalue(stage->L, index);
  bool ok = read_level(stage, 0);
  lua_pop(stage->L, 1);
  return ok ? tensor : NULL;
}

wk_tensor *wk_lua_read_data(lua_State *L, int index) {
  staging stage = {.L = L, .all_booleans = true, .all_whole = true};
  wk_tensor *tensor = find_shape(L, index, &stage.shape) ? stage_as(&stage, index, WK_FLOAT64) : NULL;
  if (tensor && stage.needs_int64 && stage.all_whole) tensor = stage_as(&stage, index, WK_INT64);
  if (tensor && tensor->numel && stage.all_booleans) tensor = wk_cast(tensor, WK_BOOL);
  if (tensor) tensor->is_number = true;
  return tensor;
}

static void push_element(lua_State *L, const wk_tensor *host, wk_dtype dtype, int64_t at) {
  const void *data = wk_data(host);
  switch (host->dtype) {
    case WK_FLOAT32: wk_lua_push_scalar(L, wk_box_real(((const float *)data)[at])); break;
    case WK_FLOAT64: wk_lua_push_scalar(L, wk_box_real(((const double *)data)[at])); break;
    default:
      wk_lua_push_scalar(
          L, (wk_value){dtype == WK_BOOL ? WK_BOOL_VALUE : WK_INT_VALUE, .integer = ((const int64_t *)data)[at]});
  }
}

static void push_level(lua_State *L, const wk_tensor *host, wk_dtype dtype, int depth, int64_t *at) {
  if (depth == host->ndim) {
    push_element(L, host, dtype, (*at)++);
    return;
  }
  lua_createtable(L, (int)host->sizes[depth], 0);
  for (int i = 1; i <= host->sizes[depth]; i++) {
    push_level(L, host, dtype, depth + 1, at);
    lua_rawseti(L, -2, i);
  }
}

/* The most that one Lua table is sure to hold. */
enum { LONGEST_LIST = 1 << 27 };

static wk_tensor *readable_copy(wk_tensor *tensor) {
  if (wk_is_complex(tensor->dtype))
    return wk_fail(WK_TYPE_ERROR, "Lua has no complex numbers" WK_HINT "use wick.view_as_real(x):tolist()");
  for (int d = 0; d < tensor->ndim; d++)
    if (wk_product(wk_shape(tensor), 0, d + 1) > LONGEST_LIST && tensor->device.type != WK_META)
      return wk_fail(WK_VALUE_ERROR, "Shape %s is too large for Lua tables" WK_HINT "convert a slice at a time",
                     wk_shape_text(tensor));
  wk_tensor *host = wk_to_host(tensor, wk_dtypes[tensor->dtype].compute);
  for (int64_t i = 0; host && tensor->dtype == WK_INT64 && i < host->numel; i++)
    if (!wk_lua_check_integer(((const int64_t *)wk_data(host))[i])) return NULL;
  return wk_tensor_alias(host);
}

/* The values are first given a handle of their own, which owns them should Lua run out of memory for the tables. */
static int tolist(lua_State *L) {
  luaL_checkstack(L, WK_MAX_DIMS + LUA_MINSTACK, NULL);
  wk_lua_frame frame;
  wk_tensor *tensor = wk_lua_enter_from_tensor(&frame, L, "tolist");
  wk_dtype dtype = tensor->dtype;
  wk_lua_leave_tensor(&frame, readable_copy(tensor));
  wk_lua_handle *host = lua_touserdata(L, -1);
  int64_t at = 0;
  push_level(L, host->tensor, dtype, 0, &at);
  WK_HOLD(host->tensor, NULL);
  return 1;
}

const luaL_Reg wk_lua_tables_functions[] = {{"tolist", tolist}, {NULL, NULL}};
