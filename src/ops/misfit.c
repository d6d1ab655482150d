/* Puts into words why arguments do not fit a signature. */
#include <stdio.h>
#include <string.h>

#include "ops/signature.h"

static const char *describe_list(wk_values list) {
  if (list.count == 0) return "an empty list";
  int odd = 0;
  while (odd + 1 < list.count && list.at[odd].type == list.at[0].type) odd++;
  if (list.at[odd].type == list.at[0].type) odd = 0;
  if (odd && list.at[odd].type == WK_INT_VALUE) odd = 0;
  return wk_text("a list whose item %d is %s", odd + 1,
                 list.at[odd].type == WK_LIST_VALUE ? "a list" : wk_describe(list.at[odd]));
}

const char *wk_describe(wk_value value) {
  switch (value.type) {
    case WK_NIL: return "nil";
    case WK_BOOL_VALUE: return value.integer ? "true" : "false";
    case WK_INT_VALUE: return wk_text("the number %" PRId64, value.integer);
    case WK_REAL_VALUE: return wk_text("the number %s", wk_number_text(value.real));
    case WK_STRING_VALUE: return wk_text("the string \"%.40s\"", value.string);
    case WK_TENSOR_VALUE:
      return wk_text("a tensor (%s, shape %s)", wk_dtypes[value.tensor->dtype].name, wk_shape_text(value.tensor));
    case WK_DTYPE_VALUE: return wk_text("the dtype %s", wk_dtypes[value.dtype].name);
    case WK_DEVICE_VALUE: return wk_text("the device %s", wk_device_text(value.device));
    case WK_FORMAT_VALUE: return wk_text("the memory format %s", wk_memory_format_names[value.format]);
    case WK_GENERATOR_VALUE: return "a generator";
    case WK_LIST_VALUE: return describe_list(value.list);
    case WK_FOREIGN_VALUE: return wk_text("a %s", value.string);
    default: return "a list";
  }
}

int wk_edit_distance(const char *a, const char *b) {
  int row[WK_NAME_SIZE], length = 0;
  for (; length < WK_NAME_SIZE - 1 && b[length]; length++) row[length] = length;
  row[length] = length;
  for (int i = 0; i < WK_NAME_SIZE && a[i]; i++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= length; j++) {
      int replaced = diagonal + (a[i] != b[j - 1]), moved = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
      diagonal = row[j];
      row[j] = replaced < moved ? replaced : moved;
    }
  }
  return row[length];
}

/* Optional ones are in brackets, and those that must be named in braces. */
static const char *parameter_list(const wk_signature *signature) {
  char text[WK_MESSAGE_SIZE] = "";
  int length = 0;
  for (int i = 0; i < signature->count; i++) {
    const wk_parameter *parameter = &signature->parameters[i];
    bool optional = !parameter->required && i < signature->positional;
    length += snprintf(text + length, sizeof text - (size_t)length, "%s%s%s%.40s%s%s", i ? ", " : "",
                       i == signature->positional ? "{" : "", optional ? "[" : "", parameter->name,
                       parameter->gathers ? "..." : "", optional ? "]" : "");
  }
  return wk_text("(%s%s)", text, signature->positional < signature->count ? "}" : "");
}

static void explain_keyword(const wk_signature *signature, const char *keyword) {
  const char *nearest = "out";
  for (int i = 0; i < signature->count; i++)
    if (wk_edit_distance(keyword, signature->parameters[i].name) <= wk_edit_distance(keyword, nearest))
      nearest = signature->parameters[i].name;
  wk_fail(WK_TYPE_ERROR, "Unknown keyword '%.64s'" WK_HINT "did you mean '%s'? The parameters are %s", keyword, nearest,
          parameter_list(signature));
}

#define COLON_HINT "call a method with a colon, as x:f(...)"

static bool is_foreign(wk_value value, const char *type) {
  return value.type == WK_FOREIGN_VALUE && strcmp(value.string, type) == 0;
}

static bool has_item(wk_value value, wk_value_type type) {
  for (int i = 0; value.type == WK_LIST_VALUE && i < value.list.count; i++)
    if (value.list.at[i].type == type) return true;
  return false;
}

/* For a dtype or a device that was given by position, where it must be named. NULL for anything else. */
static const char *option_hint(wk_value value) {
  if (value.type == WK_LIST_VALUE && value.list.count) value = value.list.at[value.list.count - 1];
  wk_dtype dtype;
  if (value.type == WK_DTYPE_VALUE || (value.type == WK_STRING_VALUE && wk_dtype_named(value.string, &dtype)))
    return WK_HINT "name it in a last table: {dtype = ...}";
  bool is_device = value.type == WK_DEVICE_VALUE;
  for (int type = 0; value.type == WK_STRING_VALUE && type < WK_DEVICE_TYPE_COUNT; type++)
    is_device |= strncmp(value.string, wk_device_type_names[type], strlen(wk_device_type_names[type])) == 0;
  return is_device ? WK_HINT "name it in a last table: {device = ...}" : NULL;
}

static const char *type_hint(const wk_parameter *parameter, int at, wk_value value) {
  bool wants_tensor = wk_takes_tensor(parameter->type);
  if (is_foreign(value, WK_FREED_TENSOR)) return WK_HINT WK_FREED_HINT;
  if (is_foreign(value, WK_CALLABLE_TABLE))
    return parameter->type == WK_TAKES_TENSORS ? WK_HINT "pass its parameters(), or call it to get its output"
                                               : WK_HINT
               "call it to get its output; if it is self, define the method with a colon, as Net:forward(x)";
  if (wants_tensor && value.type == WK_LIST_VALUE && has_item(value, WK_TENSOR_VALUE))
    return WK_HINT "join them with wick.stack(list) or wick.cat(list)";
  if (wants_tensor && value.type == WK_LIST_VALUE)
    return parameter->type == WK_TAKES_POSITION_TENSOR ? WK_HINT "make one with wick.tensor(list, {dtype = wick.int64})"
                                                       : WK_HINT "make one with wick.tensor(list)";
  bool is_number = value.type == WK_INT_VALUE || value.type == WK_REAL_VALUE;
  bool may_lack_self = at == 0 && strcmp(parameter->name, "self") == 0;
  if (wants_tensor && value.type == WK_BOOL_VALUE && !may_lack_self)
    return WK_HINT "in Lua, == and ~= give one boolean; x:eq(y) and x:ne(y) give a mask";
  if (wants_tensor && is_number)
    return may_lack_self ? WK_HINT COLON_HINT ", or make a tensor with wick.tensor(number)"
                         : WK_HINT "make one with wick.tensor(number)";
  if (wants_tensor && at == 0 && parameter->type != WK_TAKES_DATA)
    return WK_HINT COLON_HINT ", or pass the tensor first";
  if (parameter->type == WK_TAKES_INTS && has_item(value, WK_NIL))
    return WK_HINT "if that is x.shape[0], the first size is x.shape[1]";
  if (parameter->type == WK_TAKES_TENSORS && value.type == WK_TENSOR_VALUE)
    return WK_HINT "put the tensors in a table: {a, b}";
  if (parameter->type == WK_TAKES_DTYPE) return WK_HINT "a dtype is wick.float32, wick.int64 and so on, or such a name";
  if (value.type == WK_REAL_VALUE && parameter->type >= WK_TAKES_DIM && parameter->type <= WK_TAKES_INT &&
      parameter->type != WK_TAKES_BOOL)
    return WK_HINT "round it with math.floor; it must also be below 2^63";
  if (value.type == WK_TENSOR_VALUE && value.tensor->numel == 1) return WK_HINT "read its value with :item()";
  if (value.type == WK_TENSOR_VALUE && parameter->gathers)
    return WK_HINT "x.shape gives a tensor's sizes, and x:tolist() its values";
  if (parameter->type == WK_TAKES_BOOL) return WK_HINT "write true or false";
  return parameter->gathers && option_hint(value) ? option_hint(value) : "";
}

static const char *hint_for(const wk_signature *signature, const wk_misfit *misfit, wk_values arguments) {
  const wk_parameter *first = &signature->parameters[0];
  if (arguments.count && is_foreign(arguments.at[0], WK_NAMED_FIELDS))
    return WK_HINT "call a function with a dot, as wick.f(...); the colon is for methods, and keywords go last";
  if (misfit->reason == WK_TOO_MANY) {
    if (option_hint(misfit->value)) return option_hint(misfit->value);
    if (signature->data_at >= 0) return WK_HINT "values go in a table, as {1, 2}; wick.empty and wick.zeros take sizes";
  } else if (misfit->reason == WK_WRONG_TYPE || misfit->parameter == 0) {
    return type_hint(first + misfit->parameter, misfit->parameter, misfit->value);
  }
  /* x.f(y) gives y as self, and so is one short. */
  bool lacks_self = misfit->reason == WK_MISSING && strcmp(first->name, "self") == 0 &&
                    wk_takes_tensor(first[misfit->parameter].type);
  return wk_text(WK_HINT "the parameters are %s%s", parameter_list(signature), lacks_self ? "; " COLON_HINT : "");
}

void wk_explain_misfit(const wk_signature *signature, const wk_misfit *misfit, const wk_request *request) {
  const wk_parameter *parameter = &signature->parameters[misfit->parameter < signature->count ? misfit->parameter : 0];
  switch (misfit->reason) {
    case WK_WRONG_TYPE:
    case WK_MISSING:
      wk_fail_parameter(parameter->name, WK_TYPE_ERROR, "Expected %s but got %s%s",
                        wk_parameter_types[parameter->type].description, wk_describe(misfit->value),
                        hint_for(signature, misfit, request->arguments));
      break;
    case WK_TOO_MANY:
      wk_fail(WK_TYPE_ERROR, "Expected at most %d argument%s but got %d%s", signature->positional,
              signature->positional == 1 ? "" : "s", request->arguments.count,
              hint_for(signature, misfit, request->arguments));
      break;
    case WK_UNKNOWN_KEYWORD: explain_keyword(signature, misfit->value.string); break;
    case WK_GIVEN_TWICE: wk_fail_parameter(parameter->name, WK_TYPE_ERROR, "Got two values"); break;
    case WK_BAD_OUT:
      wk_fail(WK_TYPE_ERROR, "Expected a tensor for 'out' but got %s", wk_describe(misfit->value));
      break;
    case WK_FAILED: break;
  }
}
