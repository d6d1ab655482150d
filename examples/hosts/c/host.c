/* A C program whose Lua script fits a model to the program's own memory.

     cc host.c $(pkg-config --cflags --libs wick-luajit) -o host */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdio.h>
#include <wick/lua.h>

static const char script[] = "local wick, shots = ...\n"
                             "local inputs, damage = shots[{ {}, { 1, 2 } }], shots[{ {}, { 3, 3 } }]\n"
                             "local model = wick.nn.Linear(2, 1)\n"
                             "local optimizer = wick.optim.SGD(model:parameters(), { lr = 0.05, momentum = 0.9 })\n"
                             "for _ = 1, 500 do\n"
                             "  optimizer:zero_grad()\n"
                             "  wick.nn.functional.mse_loss(model(inputs), damage):backward()\n"
                             "  optimizer:step()\n"
                             "end\n"
                             "return function(shot) return model(shot):at_least(0) end";

/* An operator of the program's own, which Lua calls like any other. */
static wk_tensor *at_least(const wk_arg *args, void *context) {
  (void)context;
  return WK_EVAL("clamp", args[0], wk_arg_named("min", args[1]));
}

static int fail(void) {
  wk_error_info error = wk_get_error();
  fprintf(stderr, "%s: %s\n%s\n", error.name, error.message, error.hint);
  return 1;
}

/* Leaves the script's function on the stack. */
static bool train(lua_State *L) {
  /* Power, distance and damage, which is 10 * power - 2 * distance + 5. */
  static float shots[][3] = {{1, 0, 15}, {1, 2, 11}, {2, 1, 23}, {0, 1, 3}};
  if (luaL_loadstring(L, script) != 0 || !wk_openlib(L)) return false;
  wk_tensor *view = wk_tensor_wrap(WK_FLOAT32, 2, (int64_t[]){4, 3}, NULL, shots, NULL, NULL);
  if (!view) return false;
  wk_pushtensor(L, view);
  wk_tensor_release(view);
  if (lua_pcall(L, 2, 1, 0) == 0) return true;
  wk_set_error(WK_RUNTIME_ERROR, lua_tostring(L, -1), NULL);
  return false;
}

static bool predict(lua_State *L) {
  wk_tensor *shots = wk_tensor_create(WK_FLOAT32, 2, (int64_t[]){2, 2}, (float[]){3, 4, 0, 9});
  wk_tensor *result = wk_callmodule(L, -1, &shots, 1);
  float damage[2];
  bool ok = wk_tensor_read(result, WK_FLOAT32, damage, 2);
  if (ok) printf("a strong shot does %.1f, and a far one %.1f\n", damage[0], damage[1]);
  wk_tensor_release(shots);
  wk_tensor_release(result);
  return ok;
}

int main(void) {
  wk_definition definition = {.name = "at_least", .signature = "Tensor self, float least", .run = at_least};
  if (!wk_set_num_threads(1) || !wk_set_memory_limit(64 << 20) || !wk_define(&definition)) return fail();
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  int status = train(L) && predict(L) ? 0 : fail();
  lua_close(L);
  return status;
}
