/* The operators' declarations as Lua tables, for the reference, for specs, and for types that stand in for tensors.

     core.declarations()     a list of every function
     core.declaration(path)  one function, such as "nn.functional.relu"; nil if there is none

     function   path, name, inplace, is_method, overloads
     overload   id, family, doc, signature, flags (a set), has_derivative, parameters, results
     parameter  name, type, required, default, keyword_only, gathers, repeats, choices
     result     type, name

   Types are spelled as in ops/operator.h, with "choice" for {a|b|c}. A default is the value that a user would pass. */
#include <string.h>

#include "lua/binding.h"
#include "ops/signature.h"

static const struct {
  unsigned bit;
  const char *name;
} flags[] = {
    {WK_INPLACE, "inplace"},
    {WK_INPLACE_ONLY, "inplace_only"},
    {WK_VIEW, "view"},
    {WK_CONSTANT, "constant"},
    {WK_HOLOMORPHIC, "holomorphic"},
    {WK_ANY_DEVICE, "any_device"},
    {WK_FLOATING_ONLY, "floating_only"},
    {WK_NO_BOOL, "no_bool"},
    {WK_COMPARES, "compares"},
    {WK_REAL_RESULT, "real_result"},
};

static void set_string(lua_State *L, const char *key, const char *value) {
  lua_pushstring(L, value);
  lua_setfield(L, -2, key);
}

static void set_boolean(lua_State *L, const char *key, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, key);
}

static void append(lua_State *L) { lua_rawseti(L, -2, (int)lua_rawlen(L, -2) + 1); }

static void push_choices(lua_State *L, const char *choices) {
  lua_newtable(L);
  for (size_t length; *choices; choices += length + (choices[length] == '|')) {
    length = strcspn(choices, "|");
    lua_pushlstring(L, choices, length);
    append(L);
  }
}

static void push_default(lua_State *L, const wk_parameter *parameter) {
  wk_value value = parameter->fallback;
  int64_t items[WK_DEFAULT_ITEMS];
  bool shifted = wk_takes_position(parameter->type);
  if (value.type == WK_INTS_VALUE) {
    for (int i = 0; i < value.ints.count; i++) items[i] = value.ints.at[i] + (shifted && value.ints.at[i] >= 0);
    value.ints.at = items;
  } else if (value.type == WK_INT_VALUE && parameter->choices) {
    push_choices(L, parameter->choices);
    lua_rawgeti(L, -1, (int)value.integer + 1);
    lua_remove(L, -2);
    return;
  } else if (value.type == WK_INT_VALUE) {
    value.integer += shifted && value.integer >= 0;
  }
  wk_lua_push(L, value);
}

static void push_parameter(lua_State *L, const wk_parameter *parameter, bool keyword_only) {
  lua_newtable(L);
  set_string(L, "name", parameter->name);
  set_string(L, "type", parameter->choices ? "choice" : wk_parameter_types[parameter->type].spelling);
  set_boolean(L, "required", parameter->required);
  set_boolean(L, "keyword_only", keyword_only);
  set_boolean(L, "gathers", parameter->gathers);
  lua_pushinteger(L, parameter->repeat);
  lua_setfield(L, -2, "repeats");
  push_default(L, parameter);
  lua_setfield(L, -2, "default");
  if (!parameter->choices) return;
  push_choices(L, parameter->choices);
  lua_setfield(L, -2, "choices");
}

static void push_results(lua_State *L, const char *signature, int count) {
  const char *arrow = strstr(signature, "->"), *text = arrow ? arrow + strlen("->") : "Tensor";
  lua_newtable(L);
  for (int i = 0; i < count; i++) {
    text += strspn(text, ", ");
    size_t type_length = strcspn(text, " ,"), length = strcspn(text, ",");
    lua_newtable(L);
    lua_pushlstring(L, text, type_length);
    lua_setfield(L, -2, "type");
    if (length > type_length) {
      lua_pushlstring(L, text + type_length + 1, length - type_length - 1);
      lua_setfield(L, -2, "name");
    }
    append(L);
    text += length;
  }
}

static void push_overload(lua_State *L, const wk_operator *op) {
  const wk_signature *signature = wk_signature_of(op);
  if (!signature) {
    wk_lua_raise(L, NULL);
    return;
  }
  lua_newtable(L);
  set_string(L, "id", op->id);
  set_string(L, "family", op->family->title);
  set_string(L, "doc", op->doc);
  set_string(L, "signature", op->signature);
  set_boolean(L, "has_derivative", op->derivative);
  lua_newtable(L);
  for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++)
    if (op->flags & flags[i].bit) set_boolean(L, flags[i].name, true);
  lua_setfield(L, -2, "flags");
  lua_newtable(L);
  for (int i = 0; i < signature->count; i++) {
    push_parameter(L, &signature->parameters[i], i >= signature->positional);
    append(L);
  }
  lua_setfield(L, -2, "parameters");
  push_results(L, op->signature, signature->results);
  lua_setfield(L, -2, "results");
}

static void push_function(lua_State *L, const wk_function *function) {
  lua_newtable(L);
  set_string(L, "path", function->path);
  set_string(L, "name", function->name);
  set_boolean(L, "inplace", function->inplace);
  set_boolean(L, "is_method", function->is_method);
  lua_newtable(L);
  for (int i = 0; i < function->count; i++) {
    push_overload(L, function->overloads[i]);
    append(L);
  }
  lua_setfield(L, -2, "overloads");
}

static int declaration(lua_State *L) {
  const wk_function *function = wk_function_named(luaL_checkstring(L, 1));
  if (function)
    push_function(L, function);
  else
    lua_pushnil(L);
  return 1;
}

static int declarations(lua_State *L) {
  int count;
  const wk_function *functions = wk_functions(&count);
  lua_newtable(L);
  for (int i = 0; i < count; i++) {
    push_function(L, &functions[i]);
    append(L);
  }
  return 1;
}

const luaL_Reg wk_lua_declarations_functions[] = {
    {"declaration", declaration},
    {"declarations", declarations},
    {NULL, NULL},
};
