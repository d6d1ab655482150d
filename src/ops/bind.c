/* Binds a request's arguments to a signature's parameters. */
#include <string.h>

#include "ops/graph.h"
#include "ops/signature.h"
#include "ops/support.h"

/* Both leave the conversion: a misfit lets the next overload be tried, and a failure has set the error. */
static bool misfit(wk_binding *binding, int reason, int parameter, wk_value value) {
  binding->misfit = (wk_misfit){reason, parameter, parameter, value};
  return false;
}

static bool failed(wk_binding *binding, const wk_parameter *parameter) {
  wk_last_error()->parameter = parameter->name;
  binding->misfit.reason = WK_FAILED;
  return false;
}

static int64_t *new_items(wk_binding *binding, int count) {
  if (count > (int)(sizeof binding->items / sizeof *binding->items) - binding->items_used)
    return wk_scratch((size_t)count, sizeof(int64_t));
  binding->items_used += count;
  return binding->items + binding->items_used - count;
}

static bool as_integer(wk_value value, int64_t *integer) {
  *integer = value.type == WK_INT_VALUE ? value.integer : 0;
  return value.type == WK_INT_VALUE || (value.type == WK_REAL_VALUE && value.real == 0);
}

static bool as_real(wk_value value, double *real) {
  *real = value.type == WK_INT_VALUE ? (double)value.integer : value.real;
  return value.type == WK_INT_VALUE || value.type == WK_REAL_VALUE;
}

/* Users may give a 0-dim tensor where a number is wanted, so long as reading it cuts no graph. */
static bool is_readable_number(wk_value value, bool whole) {
  if (value.type != WK_TENSOR_VALUE) return false;
  const wk_tensor *tensor = value.tensor;
  return tensor->ndim == 0 && !(tensor->history.requires_grad && wk_grad_enabled()) &&
         (wk_is_integral(tensor->dtype) || (!whole && wk_is_floating(tensor->dtype)));
}

static bool read_number(wk_binding *binding, const wk_parameter *parameter, wk_value *value, bool whole) {
  const wk_tensor *host = wk_to_host(value->tensor, whole ? WK_INT64 : WK_FLOAT64);
  if (!host) return failed(binding, parameter);
  *value = whole ? wk_box_integer(*(int64_t *)wk_data(host)) : wk_box_real(*(double *)wk_data(host));
  return true;
}

/* Converts a list, or one value standing for a list, item by item. */
static bool convert_list(wk_binding *binding, const wk_parameter *parameter, wk_value *value) {
  bool single = value->type != WK_LIST_VALUE;
  int count = !single ? value->list.count : parameter->repeat ? parameter->repeat : 1;
  int64_t *items = new_items(binding, count);
  if (!items) return failed(binding, parameter);
  for (int i = 0; i < count; i++) {
    wk_value item = single ? *value : value->list.at[i];
    if (parameter->type == WK_TAKES_TENSORS) {
      if (item.type != WK_TENSOR_VALUE || (single && !parameter->gathers && !parameter->repeat)) return false;
      memcpy((wk_tensor **)items + i, &item.tensor, sizeof(wk_tensor *));
    } else if (parameter->type == WK_TAKES_FLOATS) {
      double real;
      if (!as_real(item, &real)) return false;
      memcpy(&items[i], &real, sizeof real);
    } else if (!as_integer(item, &items[i])) {
      return false;
    }
  }
  *value = parameter->type == WK_TAKES_TENSORS  ? wk_box_tensors((wk_tensors){(wk_tensor **)items, count})
           : parameter->type == WK_TAKES_FLOATS ? wk_box_reals((wk_reals){(double *)items, count})
                                                : wk_box_ints((wk_ints){items, count});
  return true;
}

static bool convert_choice(wk_binding *binding, const wk_parameter *parameter, wk_value *value) {
  if (value->type != WK_STRING_VALUE) return value->type == WK_INT_VALUE && !binding->from_user;
  int index = wk_choice_index(parameter->choices, value->string);
  if (index < 0) {
    wk_fail(WK_VALUE_ERROR, "Expected one of %s but got \"%.64s\"", parameter->choices, value->string);
    return failed(binding, parameter);
  }
  *value = wk_box_integer(index);
  return true;
}

static bool convert_device(wk_binding *binding, const wk_parameter *parameter, wk_value *value) {
  wk_dtype dtype;
  wk_device device;
  if (value->type == WK_INT_VALUE && value->integer >= 0 && value->integer < WK_MAX_DEVICES) {
    *value = wk_box_device((wk_device){WK_CUDA, (int8_t)value->integer});
  } else if (value->type == WK_STRING_VALUE && !wk_dtype_named(value->string, &dtype)) {
    if (!wk_device_parse(value->string, &device)) return failed(binding, parameter);
    *value = wk_box_device(device);
  }
  return value->type == WK_DEVICE_VALUE;
}

static bool convert_dtype(const wk_binding *binding, wk_value *value) {
  wk_dtype dtype;
  if (value->type == WK_STRING_VALUE && wk_dtype_named(value->string, &dtype)) *value = wk_box_dtype(dtype);
  if (value->type == WK_INT_VALUE && !binding->from_user) *value = wk_box_dtype((wk_dtype)value->integer);
  return value->type == WK_DTYPE_VALUE;
}

static bool convert_format(const wk_binding *binding, wk_value *value) {
  for (wk_memory_format format = 0; format < WK_MEMORY_FORMAT_COUNT; format++)
    if (value->type == WK_STRING_VALUE ? strcmp(value->string, wk_memory_format_names[format]) == 0
                                       : value->type == WK_INT_VALUE && !binding->from_user && value->integer == format)
      *value = (wk_value){WK_FORMAT_VALUE, .format = format};
  return value->type == WK_FORMAT_VALUE;
}

static bool convert(wk_binding *binding, const wk_parameter *parameter, wk_value *value) {
  wk_value_type type = value->type;
  int64_t integer;
  double real;
  if (type == parameter->ready_type) return true;
  switch (parameter->type) {
    case WK_TAKES_OPERAND:
    case WK_TAKES_DATA: return type == WK_INT_VALUE || type == WK_REAL_VALUE || type == WK_BOOL_VALUE;
    case WK_TAKES_BOOL: return type == WK_INT_VALUE && !binding->from_user;
    case WK_TAKES_DIM:
    case WK_TAKES_NEW_DIM:
    case WK_TAKES_POSITION:
    case WK_TAKES_INT:
      if (!as_integer(*value, &integer)) return type == WK_BOOL_VALUE && !binding->from_user;
      *value = wk_box_integer(integer);
      return true;
    case WK_TAKES_FLOAT:
      if (!as_real(*value, &real)) return false;
      *value = wk_box_real(real);
      return true;
    case WK_TAKES_DIMS:
    case WK_TAKES_POSITIONS:
    case WK_TAKES_INTS:
    case WK_TAKES_FLOATS:
    case WK_TAKES_TENSORS: return convert_list(binding, parameter, value);
    case WK_TAKES_CHOICE: return convert_choice(binding, parameter, value);
    case WK_TAKES_DTYPE: return convert_dtype(binding, value);
    case WK_TAKES_DEVICE: return convert_device(binding, parameter, value);
    case WK_TAKES_FORMAT: return convert_format(binding, value);
    default: return false;
  }
}

static bool is_absent(wk_value value) {
  return value.type == WK_NIL || (value.type == WK_TENSOR_VALUE && value.tensor == WK_NONE);
}

static bool bind_one(wk_binding *binding, int at, wk_value value, wk_call *call) {
  const wk_parameter *parameter = &binding->signature->parameters[at];
  if (is_absent(value)) return true;
  if (binding->given >> at & 1) return misfit(binding, WK_GIVEN_TWICE, at, value);
  bool whole = parameter->type != WK_TAKES_FLOAT;
  if (binding->lenient && (!whole || parameter->type == WK_TAKES_INT || parameter->type == WK_TAKES_POSITION) &&
      is_readable_number(value, whole) && !read_number(binding, parameter, &value, whole))
    return false;
  call->arg[at] = value;
  binding->misfit.reason = WK_WRONG_TYPE;
  if (convert(binding, parameter, &call->arg[at])) {
    binding->given |= 1U << at;
    return true;
  }
  if (binding->misfit.reason == WK_FAILED) return false;
  /* Lua has no None, so false stands in for it. */
  if (value.type == WK_BOOL_VALUE && !value.integer && !parameter->required && !wk_given(parameter->fallback) &&
      binding->lenient)
    return true;
  return misfit(binding, WK_WRONG_TYPE, at, value);
}

/* An earlier nil for a required parameter is the first fault, and ranks the overload accordingly. */
static bool too_many(wk_binding *binding, int at, wk_value extra) {
  WK_EACH_BIT (i, ~binding->given & ((1U << at) - 1))
    if (binding->signature->parameters[i].required) return misfit(binding, WK_MISSING, i, WK_DEFAULT);
  return misfit(binding, WK_TOO_MANY, at, extra);
}

static bool bind_positional(wk_binding *binding, wk_values arguments, wk_call *call) {
  const wk_signature *signature = binding->signature;
  int limit = binding->from_user ? signature->positional : signature->count;
  for (int i = 0; i < arguments.count; i++) {
    if (i == limit) return too_many(binding, i, arguments.at[i]);
    const wk_value *value = &arguments.at[i];
    if (value->type == signature->parameters[i].ready_type && !is_absent(*value)) {
      call->arg[i] = value->type == WK_TENSOR_VALUE ? wk_box_tensor(value->tensor) : *value;
      binding->given |= 1U << i;
      continue;
    }
    if (binding->from_user && signature->parameters[i].gathers && arguments.at[i].type != WK_LIST_VALUE &&
        i + 1 < arguments.count)
      return bind_one(binding, i, wk_box_list((wk_values){arguments.at + i, arguments.count - i}), call);
    if (!bind_one(binding, i, arguments.at[i], call)) return false;
  }
  return true;
}

static bool bind_out(wk_binding *binding, wk_value out) {
  bool fits = out.type == WK_TENSOR_VALUE || out.type == WK_LIST_VALUE;
  for (int i = 0; out.type == WK_LIST_VALUE && i < out.list.count; i++) fits &= out.list.at[i].type == WK_TENSOR_VALUE;
  binding->out = out;
  return fits || misfit(binding, WK_BAD_OUT, binding->signature->count, out);
}

/* PyTorch takes these in place of the declared names. */
static int parameter_for_keyword(const wk_signature *signature, const char *name) {
  static const char *const synonyms[][2] = {{"input", "self"},       {"self", "input"}, {"axis", "dim"},
                                            {"keepdims", "keepdim"}, {"end", "end_"},   {"end_", "end"}};
  int at = wk_parameter_named(signature, name);
  for (size_t i = 0; at < 0 && i < sizeof synonyms / sizeof *synonyms; i++)
    if (strcmp(name, synonyms[i][0]) == 0) at = wk_parameter_named(signature, synonyms[i][1]);
  return at;
}

bool wk_bind(wk_binding *binding, const wk_request *request, wk_call *call) {
  const wk_signature *signature = binding->signature;
  binding->given = 0;
  binding->items_used = 0;
  binding->out.type = WK_NIL;
  if (!bind_positional(binding, request->arguments, call)) return false;
  for (int k = 0; k < request->keyword_count; k++) {
    const wk_keyword *keyword = &request->keywords[k];
    int at = parameter_for_keyword(signature, keyword->name);
    bool fits = at >= 0 ? bind_one(binding, at, keyword->value, call)
                : strcmp(keyword->name, "out") == 0
                    ? bind_out(binding, keyword->value)
                    : misfit(binding, WK_UNKNOWN_KEYWORD, 0, wk_box_string(keyword->name));
    if (fits) continue;
    binding->misfit.progress =
        request->arguments.count + 1 + (binding->misfit.reason == WK_WRONG_TYPE ? WK_MAX_PARAMETERS : k);
    return false;
  }
  WK_EACH_BIT (i, ~binding->given & ((1U << signature->count) - 1)) {
    const wk_parameter *parameter = &signature->parameters[i];
    if (parameter->required) return misfit(binding, WK_MISSING, i, WK_DEFAULT);
    call->arg[i] = parameter->fallback;
  }
  return true;
}

static bool shift(const wk_parameter *parameter, int64_t *position) {
  if (*position == 0)
    return wk_fail_parameter(
        parameter->name, WK_INDEX_ERROR, "%s 0 does not exist" WK_HINT "positions start at 1, and -1 is the last",
        parameter->type == WK_TAKES_POSITION || parameter->type == WK_TAKES_POSITIONS ? "Position" : "Dimension");
  *position -= *position > 0;
  return true;
}

static bool finish_positions(wk_binding *binding, const wk_parameter *parameter, wk_value *value, bool shifts,
                             int ndim) {
  bool is_list = parameter->type == WK_TAKES_DIMS || parameter->type == WK_TAKES_POSITIONS;
  int count = is_list ? value->ints.count : 1;
  int64_t *items = is_list ? new_items(binding, count) : &value->integer;
  if (!items) return false;
  unsigned seen = 0;
  for (int i = 0; i < count; i++) {
    if (is_list) items[i] = value->ints.at[i];
    if (shifts && !shift(parameter, &items[i])) return false;
    if (parameter->type == WK_TAKES_POSITION || parameter->type == WK_TAKES_POSITIONS) continue;
    if (!wk_wrap_dim(parameter->name, &items[i], ndim + (parameter->type == WK_TAKES_NEW_DIM))) return false;
    if (seen >> items[i] & 1)
      return wk_fail_parameter(parameter->name, WK_VALUE_ERROR, "Dimension %" PRId64 " is named twice", items[i] + 1);
    seen |= 1U << items[i];
  }
  if (is_list) value->ints.at = items;
  return true;
}

static bool is_host_scalar(const wk_tensor *tensor) { return tensor->ndim == 0 && tensor->device.type == WK_CPU; }

/* The call's device is that of the first tensor that could not simply be read from the cpu. */
static const wk_tensor *leading_tensor(const wk_signature *signature, wk_call *call) {
  const wk_tensor *leader = NULL;
  WK_EACH_BIT (i, signature->tensors) {
    wk_tensors tensors = wk_tensors_in(&call->arg[i]);
    for (int k = 0; k < tensors.count; k++) {
      if (!is_host_scalar(tensors.at[k]) && signature->parameters[i].type != WK_TAKES_POSITION_TENSOR)
        return tensors.at[k];
      if (!leader) leader = tensors.at[k];
    }
  }
  return leader;
}

static bool finish_position_tensor(wk_value *value, const wk_tensor *leader) {
  wk_tensor *tensor = value->tensor;
  if (!wk_is_integral(tensor->dtype))
    return wk_fail_tensor(tensor, WK_TYPE_ERROR,
                          "Expected integer positions but got a %s tensor" WK_HINT
                          "make it with {dtype = wick.int64}, or convert it with :long()",
                          wk_dtypes[tensor->dtype].name);
  if (tensor->device.type == WK_CPU) tensor = wk_on_device(tensor, leader->device);
  tensor = wk_cast(tensor, WK_INT64);
  if (tensor) value->tensor = tensor;
  return tensor;
}

static bool unify_devices(const wk_signature *signature, wk_call *call) {
  const wk_tensor *leader = leading_tensor(signature, call);
  WK_EACH_BIT (i, leader ? signature->tensors : 0) {
    wk_parameter_type type = signature->parameters[i].type;
    if (type == WK_TAKES_POSITION_TENSOR && wk_given(call->arg[i]) && !finish_position_tensor(&call->arg[i], leader))
      return false;
    wk_tensors tensors = wk_tensors_in(&call->arg[i]);
    for (int k = 0; k < tensors.count && !(call->op->flags & WK_ANY_DEVICE); k++) {
      bool travels = is_host_scalar(tensors.at[k]) && (type == WK_TAKES_OPERAND || call->op->map);
      if (!travels && !wk_check_device(tensors.at[k], leader->device)) return false;
    }
  }
  return true;
}

/* One pass over the tensors makes operands of numbers and finds out what more, if anything, they need. */
static bool finish_tensors(const wk_binding *binding, wk_call *call) {
  const wk_signature *signature = binding->signature;
  bool on_cpu = true, requires_grad = false;
  WK_EACH_BIT (i, signature->tensors) {
    wk_value *value = &call->arg[i];
    if (value->type <= WK_REAL_VALUE) {
      if (value->type == WK_NIL) continue;
      *value = wk_box_tensor(value->type == WK_INT_VALUE    ? wk_integer(value->integer)
                             : value->type == WK_REAL_VALUE ? wk_number(value->real)
                                                            : wk_boolean(value->integer));
    }
    wk_tensors tensors = wk_tensors_in(value);
    for (int k = 0; k < tensors.count; k++) {
      if (!tensors.at[k]) return false;
      on_cpu &= tensors.at[k]->device.type == WK_CPU;
      requires_grad |= wk_requires_grad(tensors.at[k]);
    }
  }
  call->records = requires_grad && wk_grad_enabled() && !(call->op->flags & WK_CONSTANT);
  return (on_cpu && !(signature->position_tensors & binding->given)) || unify_devices(signature, call);
}

bool wk_bind_finish(wk_binding *binding, wk_call *call) {
  const wk_signature *signature = binding->signature;
  if (!finish_tensors(binding, call)) return false;
  if (!signature->positions) return true;
  wk_tensors first =
      signature->tensors ? wk_tensors_in(&call->arg[__builtin_ctz(signature->tensors)]) : (wk_tensors){0};
  int ndim = first.count ? first.at[0]->ndim : WK_MAX_DIMS;
  WK_EACH_BIT (i, signature->positions) {
    bool shifts = binding->from_one && binding->given >> i & 1;
    if (wk_given(call->arg[i]) && !finish_positions(binding, &signature->parameters[i], &call->arg[i], shifts, ndim))
      return false;
  }
  return true;
}
