/* Calling any operator by its name. */
#include "api/api.h"
#include "ops/signature.h"

enum { MOST_ARGS = 2 * WK_MAX_PARAMETERS };

static const wk_function *fail_unknown(const char *name) {
  int count;
  const wk_function *functions = wk_functions(&count), *nearest = functions;
  for (int i = 0; i < count; i++)
    if (wk_edit_distance(name, functions[i].name) < wk_edit_distance(name, nearest->name)) nearest = &functions[i];
  return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "wick has no operator '%.64s'" WK_HINT "did you mean '%s'?", name,
                 nearest->path);
}

static const wk_function *find(const char *name) {
  if (!wk_start() || !wk_api_check_given(name, "name")) return NULL;
  const wk_function *function = wk_function_named(name);
  if (!function) function = wk_function_named(wk_text("Tensor.%s", name));
  return function ? function : fail_unknown(name);
}

/* A list reaches the operator as Lua's does, so that it is accepted in the same places. */
static bool read_list(const wk_arg *arg, wk_value *value) {
  if (arg->count < 0 || (arg->count && !arg->ints)) return wk_fail(WK_VALUE_ERROR, "A list has no items to go by");
  wk_value *items = wk_scratch((size_t)arg->count, sizeof *items);
  for (int i = 0; items && i < arg->count; i++)
    items[i] = arg->type == WK_ARG_INTS     ? wk_box_integer(arg->ints[i])
               : arg->type == WK_ARG_FLOATS ? wk_box_real(arg->floats[i])
                                            : wk_box_tensor(arg->tensors[i]);
  *value = wk_box_list((wk_values){items, arg->count});
  return items;
}

static bool read_arg(const wk_arg *arg, wk_value *value) {
  switch (arg->type) {
    case WK_ARG_NONE: *value = WK_DEFAULT; return true;
    case WK_ARG_BOOL: *value = wk_box_bool(arg->boolean); return true;
    case WK_ARG_INT: *value = wk_box_integer(arg->integer); return true;
    case WK_ARG_FLOAT: *value = wk_box_real(arg->real); return true;
    case WK_ARG_STRING: *value = wk_box_string(arg->string); return wk_api_check_given(arg->string, "string");
    case WK_ARG_DTYPE: *value = wk_box_dtype(arg->dtype); return wk_api_check_dtype(arg->dtype);
    case WK_ARG_TENSOR: *value = wk_box_tensor(arg->tensor); return true;
    case WK_ARG_INTS:
    case WK_ARG_FLOATS:
    case WK_ARG_TENSORS: return read_list(arg, value);
  }
  return wk_fail(WK_TYPE_ERROR, "Expected a wk_arg_type but got %d", (int)arg->type);
}

static bool holds_null_tensor(const wk_arg *args, int count) {
  for (int i = 0; args && i < count; i++) {
    if (args[i].type == WK_ARG_TENSOR && !args[i].tensor) return true;
    for (int k = 0; args[i].type == WK_ARG_TENSORS && args[i].tensors && k < args[i].count; k++)
      if (!args[i].tensors[k]) return true;
  }
  return false;
}

static bool dispatch(const wk_function *function, const wk_arg *args, int count, wk_call *call) {
  if (count < 0 || count > MOST_ARGS)
    return wk_fail(WK_VALUE_ERROR, "Expected from 0 to %d arguments but got %d", MOST_ARGS, count);
  if (count && !wk_api_check_given(args, "args")) return false;
  wk_value positional[MOST_ARGS];
  wk_keyword keywords[MOST_ARGS];
  wk_request request = {.arguments = {positional, 0}, .keywords = keywords, .counts_from_zero = true};
  for (const wk_arg *arg = args; arg < args + count; arg++) {
    if (arg->keyword) keywords[request.keyword_count].name = arg->keyword;
    if (!read_arg(arg,
                  arg->keyword ? &keywords[request.keyword_count++].value : &positional[request.arguments.count++]))
      return false;
  }
  return wk_dispatch(function, &request, call);
}

static wk_tensor *first_tensor(const wk_call *call) {
  if (call->results > 0 && call->result[0].type == WK_TENSOR_VALUE && call->result[0].tensor != WK_NONE)
    return call->result[0].tensor;
  return wk_fail(WK_TYPE_ERROR, "The result is not a tensor" WK_HINT "wk_eval_all takes any results");
}

wk_tensor *wk_eval(const char *name, const wk_arg *args, int count) {
  const wk_function *function = holds_null_tensor(args, count) ? NULL : find(name);
  if (!function) return NULL;
  wk_scope scope = wk_scope_open();
  wk_call call;
  return wk_api_give(scope, dispatch(function, args, count, &call) ? first_tensor(&call) : NULL, function->name);
}

wk_arg wk_api_arg_of(wk_value value) {
  switch (value.type) {
    case WK_BOOL_VALUE: return wk_arg_bool(value.integer);
    case WK_INT_VALUE: return wk_arg_int(value.integer);
    case WK_REAL_VALUE: return wk_arg_float(value.real);
    case WK_STRING_VALUE: return wk_arg_string(value.string);
    case WK_TENSOR_VALUE: return value.tensor == WK_NONE ? wk_arg_none() : wk_arg_tensor(value.tensor);
    case WK_DTYPE_VALUE: return wk_arg_dtype(value.dtype);
    case WK_DEVICE_VALUE: return wk_arg_string(wk_device_text(value.device));
    case WK_FORMAT_VALUE: return wk_arg_string(wk_memory_format_names[value.format]);
    case WK_INTS_VALUE: return wk_arg_ints(value.ints.at, value.ints.count);
    case WK_REALS_VALUE: return wk_arg_floats(value.reals.at, value.reals.count);
    case WK_TENSORS_VALUE: return wk_arg_tensors(value.tensors.at, value.tensors.count);
    default: return wk_arg_none();
  }
}

/* Returns the count of results after this value's. */
static int store(wk_value value, wk_arg *results, int count, int room) {
  if (value.type >= WK_INTS_VALUE && value.type <= WK_LIST_VALUE) {
    for (int i = 0; i < value.list.count; i++) count = store(wk_item_of(value, i), results, count, room);
    return count;
  }
  if (results && count < room) {
    results[count] = wk_api_arg_of(value);
    if (results[count].type == WK_ARG_TENSOR) wk_retain(value.tensor);
  }
  return count + 1;
}

int wk_eval_all(const char *name, const wk_arg *args, int count, wk_arg *results, int room) {
  const wk_function *function = holds_null_tensor(args, count) ? NULL : find(name);
  if (!function) return -1;
  wk_scope scope = wk_scope_open();
  wk_call call;
  bool ok = dispatch(function, args, count, &call);
  int total = 0;
  for (int i = 0; ok && i < call.results; i++) total = store(call.result[i], results, total, room);
  return wk_api_leave(scope, ok, function->name) ? total : -1;
}
