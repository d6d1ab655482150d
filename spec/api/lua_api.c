/* wick/lua.h, in states that have only the base, string, table and math libraries. */
#define _POSIX_C_SOURCE 200809L
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <wick/lua.h>
#ifndef EMULATED
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "check.h"

static bool run(lua_State *L, const char *code) {
  if (luaL_loadbuffer(L, code, strlen(code), "@game.lua") == 0 && lua_pcall(L, 0, LUA_MULTRET, 0) == 0) return true;
  printf("%s\n", lua_tostring(L, -1));
  lua_pop(L, 1);
  return false;
}

static lua_State *new_sandbox(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  run(L,
      "for _, name in ipairs({ 'io', 'os', 'debug', 'jit', 'bit', 'package', 'require', 'dofile', 'loadfile', 'load',"
      "                        'loadstring', 'newproxy', 'coroutine', 'collectgarbage', 'print' }) do\n"
      "  _G[name] = nil\n"
      "end\n"
      "setmetatable(_G, { __newindex = function(_, name) error('sets ' .. name) end })");
  lua_pushnil(L);
  lua_setfield(L, LUA_REGISTRYINDEX, "_LOADED");
  return L;
}

/* Pops a value, past the sandbox's guard. */
static void set_global(lua_State *L, const char *name) {
  lua_getglobal(L, "_G");
  lua_pushstring(L, name);
  lua_pushvalue(L, -3);
  lua_rawset(L, -3);
  lua_pop(L, 2);
}

static lua_State *open_sandbox(void) {
  lua_State *L = new_sandbox();
  if (!CHECK(wk_openlib(L) && lua_gettop(L) == 1)) exit(1);
  set_global(L, "wick");
  return L;
}

static const char *const train = "local model, x = wick.nn.Linear(256, 1), wick.randn(512, 256)\n"
                                 "local optimizer, loss = wick.optim.SGD(model:parameters(), { lr = 0.1 })\n"
                                 "for _ = 1, 100 do\n"
                                 "  optimizer:zero_grad()\n"
                                 "  loss = wick.nn.functional.mse_loss(model(x), x:sum(2, true) / 16)\n"
                                 "  loss:backward()\n"
                                 "  optimizer:step()\n"
                                 "end\n"
                                 "assert(loss:item() < 0.01)";

static void works_in_a_sandbox(void) {
  lua_State *L = open_sandbox();
  CHECK(run(L, train));
  CHECK(run(L, "local x = wick.deserialize(wick.serialize({ x = wick.tensor({ 1, 2 }) })).x\n"
               "local double = wick.compile(function(x) return x * 2 end)\n"
               "assert(tostring(double(double(x))):find('8'))\n"
               "local view = wick.from_pointer(x:data_ptr(), { 2 }, { owner = x })\n"
               "assert(view[2] == 2 and wick.models.GPT2 and not wick.cuda.is_initialized())"));
  lua_close(L);
}

static void points_errors_at_the_hosts_script(void) {
  lua_State *L = open_sandbox();
  CHECK(run(L, "local _, err = pcall(function()\n"
               "  local y = wick.nn.Sequential(wick.nn.Linear(2, 2))(wick.ones(3))\n"
               "end)\n"
               "assert(err:find('^game.lua:2: ShapeError'), err)"));
  lua_close(L);
}

static void gives_require_the_same_wick(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  CHECK(run(L, "package.path, package.cpath = '', ''") && wk_openlib(L));
  lua_setglobal(L, "opened");
  CHECK(run(L, "assert(require 'wick' == opened and require 'wick.nn' == opened.nn)"));
  CHECK(run(L, "if jit then assert(opened.from_pointer(require('ffi').new('float[1]', 3), { 1 }):item() == 3) end"));
  lua_close(L);
}

static void reports_a_state_that_it_cannot_open(void) {
  lua_State *L = luaL_newstate();
  CHECK(!wk_openlib(L) && lua_gettop(L) == 0);
  lua_close(L);
}

static int negate(lua_State *L) {
  wk_tensor *result = WK_EVAL("neg", T(wk_checktensor(L, 1)));
  wk_pushtensor(L, result);
  wk_tensor_release(result);
  return 1;
}

static void pushes_and_checks_tensors(void) {
  lua_State *L = open_sandbox();
  wk_tensor *x = VECTOR(1, 2);
  wk_pushtensor(L, x);
  CHECK(wk_totensor(L, -1) == x);
  set_global(L, "x");
  lua_pushcfunction(L, negate);
  CHECK(!wk_totensor(L, -1));
  set_global(L, "negate");
  CHECK(run(L, "x:add_(negate(x) * 3)\n"
               "local _, err = pcall(function() negate(5) end)\n"
               "assert(err:find('^game.lua:2: TypeError: Expected a tensor but got number'), err)\n"
               "_, err = pcall(negate, wick.ones(1):bool())\n"
               "assert(wick.error_kind(err) and err:find('in call to neg'), err)"));
  lua_close(L);
  VALUES(x, -2, -4);
}

static void keeps_the_owner_of_a_tensor_that_the_host_borrowed(void) {
  lua_State *L = open_sandbox();
  CHECK(run(L, "local owner = { memory = wick.tensor({ 1, 2 }) }\n"
               "owner.view = wick.from_pointer(owner.memory:data_ptr(), { 2 }, { owner = owner })\n"
               "rawset(_G, 'weak', setmetatable({ owner }, { __mode = 'v' }))\n"
               "return owner.view"));
  wk_tensor *view = wk_totensor(L, 1);
  for (int i = 0; i < 3; i++) lua_gc(L, LUA_GCCOLLECT, 0);
  wk_tensor_retain(view);
  lua_pop(L, 1);
  for (int i = 0; i < 3; i++) lua_gc(L, LUA_GCCOLLECT, 0);
  CHECK(run(L, "assert(weak[1])"));
  VALUES(view, 1, 2);
  lua_close(L);
}

static void never_takes_another_states_hook_for_its_own(void) {
  static const char *const hooked = "local x = wick.ones(1, { requires_grad = true })\n"
                                    "x:register_hook(function(grad) return grad * 5 end)\n"
                                    "return x * 2";
  lua_State *L = open_sandbox(), *other = open_sandbox();
  CHECK(run(L, hooked) && run(other, hooked));
  wk_pushtensor(L, wk_totensor(other, 1));
  set_global(L, "foreign");
  CHECK(run(L, "assert(select(2, pcall(foreign.backward, foreign)):find('another Lua state'))"));
  lua_close(other);
  lua_close(L);
}

static wk_tensor *add_step(const wk_arg *args, void *step) {
  return WK_EVAL("add", args[0], wk_arg_int(++*(int *)step));
}

static void never_replays_the_hosts_code_from_a_plan(void) {
  static int step;
  CHECK(wk_define(&(wk_definition){.name = "add_step", .signature = "Tensor self", .run = add_step, .context = &step}));
  lua_State *L = open_sandbox();
  lua_pushcfunction(L, negate);
  set_global(L, "negate");
  CHECK(run(L, "local stepped = wick.compile(function(x) return x:add_step() * 2 end)\n"
               "local negated = wick.compile(function(x) return negate(x) * 2 end)\n"
               "for i = 1, 4 do\n"
               "  assert(stepped(wick.zeros(1))[1] == 2 * i and negated(wick.full({ 1 }, i))[1] == -2 * i)\n"
               "end"));
  lua_close(L);
}

static void calls_a_module(void) {
  lua_State *L = open_sandbox();
  CHECK(run(L, "local layer = wick.nn.Linear(2, 1)\n"
               "layer:load_state_dict({ weight = wick.tensor({ { 2, 3 } }), bias = wick.ones(1) })\n"
               "return layer, function() return 1 end, function() error({}) end"));
  wk_tensor *x = VECTOR(10, 100), *wrong = VECTOR(1), *y = wk_callmodule(L, 1, &x, 1);
  CHECK(wk_eval_all("backward", (wk_arg[]){T(y)}, 1, NULL, 0) < 0);
  VALUES(y, 321);
  CHECK(!wk_callmodule(L, 1, &wrong, 1) && wk_get_error().kind == WK_SHAPE_ERROR);
  CHECK(!strstr(wk_get_error().message, "ShapeError") && !strstr(wk_get_error().message, "hint:"));
  FAILS(wk_callmodule(L, -2, NULL, 0), WK_TYPE_ERROR, "but got number");
  FAILS(wk_callmodule(L, -1, NULL, 0), WK_RUNTIME_ERROR, "not a string");
  CHECK(lua_gettop(L) == 3 && run(L, "assert(wick.is_grad_enabled())"));
  wk_tensor_release(x);
  wk_tensor_release(wrong);
  lua_close(L);
}

static int64_t garbage_after_pushing(bool paced) {
  lua_State *L = open_sandbox();
  wk_setpacing(L, paced);
  lua_gc(L, LUA_GCSTOP, 0);
  int64_t before = tensor_bytes();
  for (int i = 0; i < 100; i++) {
    wk_tensor *x = WK_EVAL("empty", wk_arg_int(1 << 18));
    wk_pushtensor(L, x);
    wk_tensor_release(x);
    lua_pop(L, 1);
  }
  int64_t garbage = tensor_bytes() - before;
  lua_close(L);
  return garbage;
}

static void paces_the_collector_unless_told_not_to(void) {
  CHECK(garbage_after_pushing(true) < 50 << 20);
  CHECK(garbage_after_pushing(false) == 100 << 20);
}

/* Each frame leaves garbage that the host's next tensor would not fit beside, were it left to mount up. */
static void leaves_the_host_room_under_a_memory_limit(void) {
  lua_State *L = open_sandbox();
  CHECK(run(L, "return function(x) return x:sum() end") && wk_set_memory_limit((size_t)tensor_bytes() + (1 << 20)));
  for (int frame = 0; frame < 50; frame++) {
    wk_tensor *x = WK_EVAL("ones", wk_arg_int(1 << 16));
    bool ok = VALUES(wk_callmodule(L, 1, &x, 1), 1 << 16);
    wk_tensor_release(x);
    if (!ok) break;
  }
  CHECK(wk_set_memory_limit(0));
  lua_close(L);
}

static void *open_and_close(void *count) {
  for (int i = 0; i < *(int *)count; i++) {
    lua_State *L = open_sandbox();
    CHECK(run(L, "local x = wick.rand(300, { requires_grad = true }); (x * x):sum():backward(); rawset(_G, 'x', x)"));
    if (i % 50 == 0)
      CHECK(run(L, "rawset(_G, 'y', wick.from_pointer(x:data_ptr(), { 1 }, { owner = wick.to_dlpack(x) }))"));
    lua_close(L);
  }
  return NULL;
}

static void leaks_nothing_over_a_thousand_states(void) {
  on_threads(1, open_and_close, &(int){1});
  CHECK(bytes_left_by(open_and_close, &(int){1000}) == 0);
}

enum { STATES = 4, WEIGHT_BYTES = 4 * 512 * 512 };

static struct {
  wk_weights *weights;
  wk_tensor *input;
  pthread_barrier_t loaded;
  int64_t bytes_before;
} shared;

static void *serve(void *unused) {
  lua_State *L = open_sandbox();
  wk_pushweights(L, shared.weights);
  set_global(L, "weights");
  wk_pushtensor(L, shared.input);
  set_global(L, "input");
  CHECK(run(L, "rawset(_G, 'model', wick.nn.Linear(512, 512, { bias = false, device = 'meta' }):to_empty('cpu'))\n"
               "model:load_state_dict(weights)\n"
               "local compiled = wick.compile(function(x) return model(x * input):sum() end)\n"
               "for _ = 1, 20 do\n"
               "  assert(wick.no_grad(model, input):item(1, 1) == 512)\n"
               "  assert(wick.no_grad(compiled, input):item() == 2 ^ 20)\n"
               "end"));
  lua_gc(L, LUA_GCCOLLECT, 0);
  pthread_barrier_wait(&shared.loaded);
  CHECK(tensor_bytes() - shared.bytes_before < WEIGHT_BYTES);
  pthread_barrier_wait(&shared.loaded);
  CHECK(run(L, "wick.no_grad(wick.add_, model.weight, 1); assert(model(input):item(1, 1) == 1024)"));
  lua_close(L);
  return unused;
}

static void shares_weights_between_threads_without_a_copy(void) {
  lua_State *L = open_sandbox();
  CHECK(run(L, "return wick.serialize({ weight = wick.ones(512, 512) })"));
  size_t size;
  const char *bytes = lua_tolstring(L, -1, &size);
  shared.weights = wk_weights_parse(bytes, size);
  lua_close(L);
  shared.input = WK_EVAL("ones", wk_arg_int(4), wk_arg_int(512));
  shared.bytes_before = tensor_bytes();
  pthread_barrier_init(&shared.loaded, NULL, STATES);
  on_threads(STATES, serve, NULL);
  wk_weights_release(shared.weights);
  wk_tensor_release(shared.input);
}

#ifndef EMULATED
static void trains_in_a_forked_child(void) {
  lua_State *L = open_sandbox();
  CHECK(wk_set_num_threads(2) && run(L, train));
  pid_t child = fork();
  if (child == 0) _exit(!run(L, train));
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  lua_close(L);
}
#endif

/* Nothing can open wick after this. */
static void refuses_an_operator_that_hides_part_of_wick(void) {
  CHECK(wk_define(&(wk_definition){.name = "load", .signature = "Tensor self", .run = add_step}));
  lua_State *L = new_sandbox();
  FAILS(wk_openlib(L), WK_VALUE_ERROR, "'load' would hide");
  lua_close(L);
}

int main(void) {
  CHECK(wk_set_allocator(counting_allocate, counting_free, (void *)&live_bytes));
  RUN(works_in_a_sandbox);
  RUN(points_errors_at_the_hosts_script);
  RUN(gives_require_the_same_wick);
  RUN(reports_a_state_that_it_cannot_open);
  RUN(pushes_and_checks_tensors);
  RUN(keeps_the_owner_of_a_tensor_that_the_host_borrowed);
  RUN(never_takes_another_states_hook_for_its_own);
  RUN(never_replays_the_hosts_code_from_a_plan);
  RUN(calls_a_module);
  RUN(paces_the_collector_unless_told_not_to);
  RUN(leaves_the_host_room_under_a_memory_limit);
  RUN(leaks_nothing_over_a_thousand_states);
  RUN(shares_weights_between_threads_without_a_copy);
#ifndef EMULATED
  RUN(trains_in_a_forked_child);
#endif
  RUN(refuses_an_operator_that_hides_part_of_wick);
  return report();
}
