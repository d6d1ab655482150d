/* Fails every allocation in turn, C's and then Lua's, through the calls that change a model. Each must give an
   out-of-memory error, leave things as they were, and leak nothing. */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <wick/lua.h>

#include "check.h"

/* It returns a function that sets a case up by name, and gives its action and a test that nothing has changed. */
static const char cases[] =
    "local wick = ...\n"
    "local nn = wick.nn\n"
    "if jit then jit.off() end\n"
    "return function(name)\n"
    "  local model = nn.Sequential(nn.Linear(4, 200), nn.BatchNorm1d(200), nn.Tanh(), nn.Linear(200, 1)):eval()\n"
    "  local x, optimizer = wick.ones(3, 4), wick.optim.Adam(model:parameters())\n"
    "  local bytes, other = wick.serialize(model:state_dict()), model:clone()\n"
    "  wick.no_grad(function() for _, p in ipairs(other:parameters()) do p:add_(1) end end)\n"
    "  local state, compiled = other:state_dict(), wick.compile(model)\n"
    "  if name == 'step' then model(x):sum():backward() end\n"
    "  if name == 'hooks' then wick.ones(1):requires_grad_():register_hook(print) collectgarbage() end\n"
    "  local actions = {\n"
    "    load = function() model:load_state_dict(state) end,\n"
    "    deserialize = function() wick.deserialize(bytes) end,\n"
    "    serialize = function() wick.serialize(state) end,\n"
    "    to = function() model:to(wick.float64) end,\n"
    "    to_empty = function() model:to_empty('cpu') end,\n"
    "    backward = function() model(x):sum():backward() end,\n"
    "    step = function() optimizer:step() end,\n"
    "    compile = function() for _ = 1, 2 do wick.no_grad(compiled, x) end end,\n"
    "    lists = function() wick.scope(function() return wick.tensor(x:sort(2):unbind()[1]:tolist()) end) end,\n"
    "    hooks = function()\n"
    "      local leaf = wick.ones(1):requires_grad_()\n"
    "      local y, box = leaf * 2, {}\n"
    "      y:register_hook(function(grad) return box and grad * 5 end)\n"
    "      box[1], y = y + 1, nil\n"
    "      collectgarbage() collectgarbage()\n"
    "      box[1]:backward()\n"
    "      assert(leaf.grad[1] == 10, 'the hook did not run')\n"
    "    end,\n"
    "  }\n"
    "  return actions[name], function()\n"
    "    assert(wick.is_grad_enabled(), 'the grad mode has changed')\n"
    "    assert(wick.serialize(model:state_dict()) == bytes, 'the model has changed')\n"
    "    assert(wick.allclose(wick.no_grad(compiled, x), wick.no_grad(model, x), 0, 1e-5), 'the plan is wrong')\n"
    "  end\n"
    "end";

static const char *const names[] = {"load",     "deserialize", "serialize", "to",    "to_empty",
                                    "backward", "step",        "compile",   "lists", "hooks"};

static _Atomic int64_t lua_allocations_left = INT64_MAX;

static void *lua_allocate(void *context, void *memory, size_t old_bytes, size_t bytes) {
  (void)context;
  if (bytes > (memory ? old_bytes : 0) && lua_allocations_left-- <= 0) return NULL;
  if (bytes) return realloc(memory, bytes);
  free(memory);
  return NULL;
}

/* Lua has no other words for a stack that it lacks the memory to grow. */
static bool is_luas_own(const char *error) {
  return strstr(error, "not enough memory") || strstr(error, "stack overflow");
}

typedef struct attempt {
  lua_State *L;
  _Atomic int64_t *left;
  int64_t allowed;
  int status;
} attempt;

/* On a thread of its own, which has no spare memory to draw on. */
static void *act(void *argument) {
  attempt *try = argument;
  *try->left = try->allowed;
  try->status = lua_pcall(try->L, 0, 0, 0);
  *try->left = INT64_MAX;
  return NULL;
}

static bool call(lua_State *L, int arguments, int results, const char *name, int64_t allowed) {
  if (lua_pcall(L, arguments, results, 0) == 0) return true;
  printf("%s after %d allocations: %s\n", name, (int)allowed, lua_tostring(L, -1));
  return false;
}

static void exhaust(lua_State *L, const char *name, _Atomic int64_t *left) {
  attempt try = {L, left, 0, -1};
  for (; try.status; try.allowed++) {
    lua_settop(L, 1);
    /* The collections that a failure sets off run no finalisers, and on Lua 5.2 they put off those that would. */
    if (try.allowed % 32 == 0) lua_gc(L, LUA_GCCOLLECT, 0);
    lua_pushvalue(L, 1);
    lua_pushstring(L, name);
    if (!CHECK(call(L, 1, 2, name, try.allowed))) return;
    lua_insert(L, 2);
    wk_eval_all("empty_cache", NULL, 0, NULL, 0);
    on_threads(1, act, &try);
    if (!try.status) break;
    const char *error = lua_tostring(L, -1);
    if (!CHECK(strstr(error, "OutOfMemoryError") || is_luas_own(error))) printf("%s: %s\n", name, error);
    lua_pop(L, 1);
    if (!CHECK(call(L, 0, 0, name, try.allowed))) return;
  }
}

/* Each case first runs whole, so that the Lua files that it needs are loaded. */
static void *run_cases(void *left) {
  lua_State *L = lua_newstate(lua_allocate, NULL);
  luaL_openlibs(L);
  if (!CHECK(luaL_loadbuffer(L, cases, strlen(cases), "=cases") == 0 && wk_openlib(L) && call(L, 1, 1, "", 0))) exit(1);
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    static _Atomic int64_t unused;
    exhaust(L, names[i], &unused);
    exhaust(L, names[i], left);
  }
  lua_close(L);
  return NULL;
}

/* The first round fills what the process keeps for good: parsed signatures and fused kernels. */
static int64_t leaked_by_failing(_Atomic int64_t *left) {
  on_threads(1, run_cases, left);
  return bytes_left_by(run_cases, left);
}

static void survives_wicks_allocations_failing(void) { CHECK(leaked_by_failing(&allocations_left) == 0); }

static void survives_luas_allocations_failing(void) { CHECK(leaked_by_failing(&lua_allocations_left) == 0); }

static bool ran_out(lua_State *L, int top) {
  return CHECK(wk_get_error().kind == WK_OUT_OF_MEMORY_ERROR || is_luas_own(wk_get_error().message)) &&
         CHECK(lua_gettop(L) == top);
}

/* No protected call surrounds these, so a raise would end the process. */
static void opens_and_calls_without_raising(void) {
  lua_State *L = lua_newstate(lua_allocate, NULL);
  luaL_openlibs(L);
  bool opened = false;
  for (int64_t allowed = 0; !opened; allowed += 1 + allowed / 8) {
    lua_allocations_left = allowed;
    opened = wk_openlib(L);
    lua_allocations_left = INT64_MAX;
    if (!opened && !ran_out(L, 0)) return;
  }
  lua_getfield(L, 1, "neg");
  wk_tensor *x = VECTOR(2), *y = NULL;
  for (int64_t allowed = 0; !y; allowed++) {
    lua_allocations_left = allowed;
    y = wk_callmodule(L, 2, &x, 1);
    lua_allocations_left = INT64_MAX;
    if (!y && !ran_out(L, 2)) break;
  }
  VALUES(y, -2);
  wk_tensor_release(x);
  lua_close(L);
}

int main(void) {
  CHECK(wk_set_allocator(counting_allocate, counting_free, &live_bytes));
  RUN(survives_wicks_allocations_failing);
  RUN(survives_luas_allocations_failing);
  RUN(opens_and_calls_without_raising);
  return report();
}
