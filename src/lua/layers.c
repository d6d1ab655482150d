/* Runs a Sequential's built-in layers in one call. The tensors between them never reach Lua, so they cost it no
   garbage and reuse memory that is still in the cache, which is most of the time of a tiny model. */
#include "lua/state.h"

enum { MOST_LAYERS = 16 };

/* core.describe_layer(forward, path, fields) says that `forward` only passes its input, and then these fields of its
   module, to the operator at `path`. The list becomes the record of that, with the operator at 0. */
static int describe_layer(lua_State *L) {
  const wk_function *function = wk_function_named(luaL_checkstring(L, 2));
  luaL_checktype(L, 3, LUA_TTABLE);
  if (!function || lua_rawlen(L, 3) >= WK_MAX_PARAMETERS) return 0;
  lua_pushlightuserdata(L, (void *)function);
  lua_rawseti(L, 3, 0);
  wk_lua_push_reference(L, wk_lua_state_of(L), WK_LAYERS);
  lua_pushvalue(L, 1);
  lua_pushvalue(L, 3);
  lua_rawset(L, -3);
  return 0;
}

/* The stack of run_layers. */
enum { SEQUENCE = 1, FIRST, INPUT, RECORDS, PLAIN_CALL };
enum { CALL_KEY = 2, FORWARD_KEY, FIELDS_KEY, FUSION }; /* upvalues */

/* Two layers that one operator does together, with the first one's fields. */
typedef struct fusion {
  const wk_function *first, *second, *both;
} fusion;

typedef struct step {
  const wk_function *function;
  int fields_at, field_count;
} step;

/* Leaves the fields of the module at `position` on the stack, if it is described and has no hooks. */
static bool read_step(lua_State *L, int position, step *into) {
  luaL_checkstack(L, WK_MAX_PARAMETERS + LUA_MINSTACK, NULL);
  lua_rawgeti(L, SEQUENCE, position);
  int module = lua_gettop(L), fields = module + 3, record = module + 4;
  if (!lua_getmetatable(L, module)) return false;
  lua_pushvalue(L, lua_upvalueindex(CALL_KEY));
  lua_rawget(L, -2);
  if (!lua_rawequal(L, -1, PLAIN_CALL)) return false;
  lua_pushvalue(L, lua_upvalueindex(FIELDS_KEY));
  lua_rawget(L, module + 1);
  lua_pushvalue(L, lua_upvalueindex(FORWARD_KEY));
  lua_gettable(L, fields);
  lua_rawget(L, RECORDS);
  if (!lua_istable(L, record)) return false;
  lua_rawgeti(L, record, 0);
  *into = (step){lua_touserdata(L, -1), record + 2, (int)lua_rawlen(L, record)};
  for (int i = 1; i <= into->field_count; i++) {
    lua_rawgeti(L, record, i);
    lua_gettable(L, fields);
  }
  return true;
}

/* NULL unless it gives one tensor. */
static wk_tensor *take_step(lua_State *L, step s, wk_tensor *input) {
  wk_value arguments[WK_MAX_PARAMETERS];
  wk_lua_pool pool;
  pool.used = 0;
  arguments[0] = wk_box_tensor(input);
  for (int i = 0; i < s.field_count; i++)
    if (!wk_lua_read_pooled(L, s.fields_at + i, &arguments[i + 1], &pool)) return NULL;
  int count = s.field_count + 1;
  while (!wk_given(arguments[count - 1])) count--;
  wk_call call;
  if (!wk_dispatch(s.function, &(wk_request){.arguments = {arguments, count}}, &call)) return NULL;
  return call.results == 1 && call.result[0].type == WK_TENSOR_VALUE ? call.result[0].tensor : NULL;
}

/* core.run_layers(sequence, first, input) gives an output, and the position of the first module that is left to call.
   It stops short of a layer that fails, so that the error comes from that layer's own call and can name it. */
static int run_layers(lua_State *L) {
  wk_lua_state *state = wk_lua_state_of(L);
  luaL_checktype(L, SEQUENCE, LUA_TTABLE);
  int first = (int)lua_tointeger(L, FIRST), count = 0, taken = 0;
  lua_settop(L, INPUT);
  wk_lua_push_reference(L, state, WK_LAYERS);
  wk_lua_push_reference(L, state, WK_MODULE_CALL);
  step steps[MOST_LAYERS];
  while (count < MOST_LAYERS && read_step(L, first + count, &steps[count])) count++;
  if (count == 0 || !wk_lua_to_tensor(L, INPUT)) {
    lua_pushvalue(L, INPUT);
  } else {
    wk_lua_frame frame;
    wk_lua_enter_for_tensor(&frame, L, NULL);
    wk_tensor *tensor = wk_lua_to_tensor(L, INPUT);
    const fusion *fuses = lua_touserdata(L, lua_upvalueindex(FUSION));
    while (tensor && taken < count) {
      step next = steps[taken];
      bool is_pair = next.function == fuses->first && taken + 1 < count && steps[taken + 1].function == fuses->second;
      if (is_pair) next.function = fuses->both;
      wk_tensor *output = take_step(L, next, tensor);
      if (!output) break;
      tensor = wk_scope_close(frame.scope, output);
      taken += 1 + is_pair;
    }
    wk_lua_leave_tensor(&frame, tensor ? tensor : WK_NONE);
  }
  lua_pushinteger(L, first + taken);
  return 2;
}

void wk_lua_open_layers(lua_State *L) {
  lua_newtable(L);
  wk_lua_set_reference(L, WK_LAYERS);
  wk_lua_register(L, (const luaL_Reg[]){{"describe_layer", describe_layer}, {NULL, NULL}});
  lua_pushliteral(L, "__call");
  lua_pushliteral(L, "forward");
  lua_pushliteral(L, "fields");
  *(fusion *)lua_newuserdata(L, sizeof(fusion)) =
      (fusion){wk_function_named("nn.functional.linear"), wk_function_named("nn.functional.relu"),
               wk_function_named("core.linear_relu")};
  wk_lua_push_function(L, run_layers, 4);
  lua_setfield(L, -2, "run_layers");
}
