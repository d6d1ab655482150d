#include "ops/signature.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const wk_parameter_type_traits wk_parameter_types[WK_PARAMETER_TYPE_COUNT] = {
    [WK_TAKES_TENSOR] = {"Tensor", "a tensor", WK_TENSOR_VALUE},
    [WK_TAKES_OPERAND] = {"Operand", "a tensor or a number", WK_TENSOR_VALUE},
    [WK_TAKES_DATA] = {"Data", "a table of numbers, a number or a tensor", WK_TENSOR_VALUE},
    [WK_TAKES_POSITION_TENSOR] = {"Positions", "a tensor of positions", WK_TENSOR_VALUE},
    [WK_TAKES_TENSORS] = {"Tensors", "a list of tensors", WK_TENSORS_VALUE},
    [WK_TAKES_DIM] = {"dim", "a dimension", WK_INT_VALUE},
    [WK_TAKES_NEW_DIM] = {"newdim", "a dimension", WK_INT_VALUE},
    [WK_TAKES_POSITION] = {"position", "a position", WK_INT_VALUE},
    [WK_TAKES_DIMS] = {"dims", "a dimension or a list of them", WK_INTS_VALUE},
    [WK_TAKES_POSITIONS] = {"positions", "a position or a list of them", WK_INTS_VALUE},
    [WK_TAKES_INTS] = {"ints", "a whole number or a list of them", WK_INTS_VALUE},
    [WK_TAKES_BOOL] = {"bool", "a boolean", WK_BOOL_VALUE},
    [WK_TAKES_INT] = {"int", "a whole number", WK_INT_VALUE},
    [WK_TAKES_FLOAT] = {"float", "a number", WK_REAL_VALUE},
    [WK_TAKES_FLOATS] = {"floats", "a number or a list of them", WK_REALS_VALUE},
    [WK_TAKES_STRING] = {"string", "a string", WK_STRING_VALUE},
    [WK_TAKES_CHOICE] = {"", "a string", WK_NIL},
    [WK_TAKES_DTYPE] = {"dtype", "a dtype", WK_DTYPE_VALUE},
    [WK_TAKES_DEVICE] = {"device", "a device", WK_DEVICE_VALUE},
    [WK_TAKES_FORMAT] = {"format", "a memory format", WK_FORMAT_VALUE},
    [WK_TAKES_GENERATOR] = {"generator", "a generator", WK_GENERATOR_VALUE},
    [WK_TAKES_LIST] = {"List", "a list", WK_LIST_VALUE},
};

int wk_parameter_named(const wk_signature *signature, const char *name) {
  for (int i = 0; i < signature->count; i++)
    if (strcmp(signature->parameters[i].name, name) == 0) return i;
  return -1;
}

int wk_choice_index(const char *choices, const char *word) {
  size_t wanted = strlen(word);
  for (int index = 0;; index++) {
    size_t length = strcspn(choices, "|");
    if (length == wanted && strncmp(choices, word, length) == 0) return index;
    if (!choices[length]) return -1;
    choices += length + 1;
  }
}

/* Cuts the text at the first `separator` outside brackets, and returns what follows, or NULL if there is none. */
static char *cut(char *text, char separator) {
  for (int depth = 0; *text; text++) {
    depth += (*text == '{' || *text == '[') - (*text == '}' || *text == ']');
    if (*text != separator || depth) continue;
    *text++ = '\0';
    return text + strspn(text, " ");
  }
  return NULL;
}

/* The point is moved into the exponent, since strtod would read it by the host's locale. */
static bool parse_number(const char *text, wk_value *value) {
  char *end, digits[64];
  long long whole = strtoll(text, &end, 10);
  if (end != text && !*end) {
    *value = wk_box_integer(whole);
    return true;
  }
  int before = (int)strcspn(text, ".");
  if (text[before]) {
    const char *fraction = text + before + 1;
    int after = (int)strspn(fraction, "0123456789");
    long exponent = fraction[after] ? strtol(fraction + after + 1, NULL, 10) : 0;
    snprintf(digits, sizeof digits, "%.*s%.*se%ld", before, text, after, fraction, exponent - after);
    text = digits;
  }
  *value = wk_box_real(strtod(text, &end));
  return end != text && !*end;
}

static bool parse_default_list(wk_parameter *parameter, char *text) {
  int count = 0;
  bool single = *text != '{' && *text != '[';
  for (char *end = text; count < WK_DEFAULT_ITEMS; text = end) {
    text += strspn(text, "{[, ");
    long long item = strtoll(text, &end, 10);
    if (end == text) break;
    parameter->fallback_items[count++] = item - (wk_takes_position(parameter->type) && item > 0);
  }
  while (single && count < parameter->repeat) parameter->fallback_items[count++] = parameter->fallback_items[0];
  parameter->fallback = wk_box_ints((wk_ints){parameter->fallback_items, count});
  return !*text || *text == '}' || *text == ']';
}

static bool parse_default(wk_parameter *parameter, char *text) {
  wk_value *value = &parameter->fallback;
  if (strcmp(text, "None") == 0) return true;
  if (*text == '"' || *text == '\'') {
    text++;
    text[strlen(text) - 1] = '\0';
  }
  if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
    *value = wk_box_bool(*text == 't');
    return true;
  }
  switch (parameter->type) {
    case WK_TAKES_DIMS:
    case WK_TAKES_POSITIONS:
    case WK_TAKES_INTS: return parse_default_list(parameter, text);
    case WK_TAKES_STRING: *value = wk_box_string(text); return true;
    case WK_TAKES_CHOICE:
      *value = wk_box_integer(wk_choice_index(parameter->choices, text));
      return value->integer >= 0;
    case WK_TAKES_DTYPE: value->type = WK_DTYPE_VALUE; return wk_dtype_named(text, &value->dtype);
    case WK_TAKES_FORMAT:
      for (wk_memory_format format = 0; format < WK_MEMORY_FORMAT_COUNT; format++)
        if (strcmp(text, wk_memory_format_names[format]) == 0) *value = (wk_value){WK_FORMAT_VALUE, .format = format};
      return wk_given(*value);
    case WK_TAKES_FLOAT:
      if (!parse_number(text, value)) return false;
      if (value->type == WK_INT_VALUE) *value = wk_box_real((double)value->integer);
      return true;
    case WK_TAKES_OPERAND: return parse_number(text, value);
    case WK_TAKES_DIM:
    case WK_TAKES_NEW_DIM:
    case WK_TAKES_POSITION:
    case WK_TAKES_INT:
      if (!parse_number(text, value) || value->type != WK_INT_VALUE) return false;
      value->integer -= wk_takes_position(parameter->type) && value->integer > 0;
      return true;
    default: return false;
  }
}

static bool parse_type(wk_parameter *parameter, char *text) {
  if (*text == '{') {
    text[strlen(text) - 1] = '\0';
    parameter->choices = text + 1;
    parameter->type = WK_TAKES_CHOICE;
    return true;
  }
  char *suffix = text + strcspn(text, ".0123456789");
  parameter->gathers = *suffix == '.';
  parameter->repeat = *suffix > '0' && *suffix <= '0' + WK_DEFAULT_ITEMS ? *suffix - '0' : 0;
  *suffix = '\0';
  for (parameter->type = 0; parameter->type < WK_PARAMETER_TYPE_COUNT; parameter->type++)
    if (strcmp(text, wk_parameter_types[parameter->type].spelling) == 0) return true;
  return false;
}

static bool parse_parameter(wk_signature *signature, char *text) {
  int at = signature->count++;
  wk_parameter *parameter = &signature->parameters[at];
  char *name = cut(text, ' ');
  if (!name || at == WK_MAX_PARAMETERS || !parse_type(parameter, text)) return false;
  char *fallback = cut(name, '=');
  parameter->name = name;
  parameter->required = !fallback;
  parameter->ready_type = wk_parameter_types[parameter->type].ready_type;
  if (wk_takes_tensor(parameter->type)) parameter->fallback.tensor = WK_NONE;
  if (parameter->type <= WK_TAKES_TENSORS) signature->tensors |= 1U << at;
  if (wk_takes_position(parameter->type)) signature->positions |= 1U << at;
  if (parameter->type == WK_TAKES_POSITION_TENSOR) signature->position_tensors |= 1U << at;
  if (parameter->type == WK_TAKES_DATA) signature->data_at = at;
  return !fallback || parse_default(parameter, fallback);
}

static bool parse_saves(wk_signature *signature, char *clause) {
  for (char *next; clause && *clause; clause = next) {
    next = cut(clause, ';');
    char *names = cut(clause, ':');
    int owner = names ? wk_parameter_named(signature, clause) : -1;
    if (names && owner < 0) return false;
    for (char *name = names ? names : clause, *rest; name && *name; name = rest) {
      rest = cut(name, ' ');
      int saved = strcmp(name, "result") == 0   ? WK_RESULT_BIT
                  : strcmp(name, "extras") == 0 ? WK_EXTRAS_BIT
                                                : wk_parameter_named(signature, name);
      if (saved < 0) return false;
      for (int i = 0; i < signature->count; i++)
        if (owner < 0 || owner == i) signature->parameters[i].saves |= 1U << saved;
    }
  }
  return true;
}

static bool parse(wk_signature *signature, char *text, char *saves) {
  char *results = strstr(text, "->");
  signature->results = 1;
  signature->gives_tensor = true;
  if (results) {
    results[results > text ? -1 : 0] = '\0';
    results += strlen("-> ");
    signature->results = strncmp(results, "nil", 3) != 0;
    for (const char *comma = results; (comma = strchr(comma + 1, ','));) signature->results++;
    bool is_list = strncmp(results, "Tensors", strlen("Tensors")) == 0;
    signature->gives_tensor = signature->results == 1 && !is_list && (*results == 'T' || *results == 'P');
  }
  signature->positional = signature->data_at = -1;
  for (char *next; text && *text; text = next) {
    next = cut(text, ',');
    if (strcmp(text, "*") == 0)
      signature->positional = signature->count;
    else if (!parse_parameter(signature, text))
      return false;
  }
  if (signature->positional < 0) signature->positional = signature->count;
  signature->inplace_at = wk_parameter_named(signature, "inplace");
  signature->requires_grad_at = wk_parameter_named(signature, "requires_grad");
  return signature->results <= WK_MAX_RESULTS && parse_saves(signature, saves);
}

/* The result lasts as long as the process, and holds its own copy of the text, which its names point into. */
const wk_signature *wk_signature_parse(const wk_operator *op) {
  const char *saves = op->saves ? op->saves : "";
  size_t most = 1, text_size = strlen(op->signature) + 1, saves_size = strlen(saves) + 1;
  for (const char *at = op->signature; *at; at++) most += *at == ',';
  size_t head_size = sizeof(wk_signature) + most * sizeof(wk_parameter);
  wk_signature *signature = wk_malloc(head_size + text_size + saves_size);
  if (!signature) return NULL;
  char *text = (char *)memset(signature, 0, head_size) + head_size;
  if (!parse(signature, memcpy(text, op->signature, text_size), memcpy(text + text_size, saves, saves_size))) {
    wk_free(signature);
    return wk_fail(WK_RUNTIME_ERROR, "The operator %s is wrongly declared: \"%s\", saving \"%s\"", op->id,
                   op->signature, saves);
  }
  const wk_signature *first = NULL;
  if (atomic_compare_exchange_strong(&((wk_operator *)op)->parsed, &first, signature)) return signature;
  wk_free(signature);
  return first;
}
