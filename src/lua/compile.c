/* The C half of wick.compile. lua/wick/compile.lua turns a call's arguments into a flat array of tensors. */
#include "compile/compile.h"

#include "lua/pins.h"
#include "lua/state.h"
#include "ops/signature.h"
#include "ops/watch.h"

typedef enum holding { TRACE, PLAN, JOB } holding;

static const char marks[JOB + 1] = {0};

typedef struct holder {
  const char *mark;
  void *object; /* NULL until it is filled, and after it is closed */
} holder;

static holder *to_holder(lua_State *L, int index) {
  holder *found = lua_touserdata(L, index);
  bool fits = found && lua_rawlen(L, index) == sizeof *found && (uintptr_t)found->mark - (uintptr_t)marks <= JOB;
  return fits ? found : NULL;
}

wk_plan *wk_lua_to_plan(lua_State *L, int index) {
  const holder *found = to_holder(L, index);
  return found && found->mark == &marks[PLAN] ? found->object : NULL;
}

static void *check_held(lua_State *L, int index, holding what) {
  const holder *found = to_holder(L, index);
  if (!found || found->mark != &marks[what] || !found->object)
    luaL_argerror(L, index, "not a live part of wick.compile");
  return found ? found->object : NULL;
}

/* It is also their finaliser. */
static int close_holder(lua_State *L) {
  holder *found = to_holder(L, 1);
  wk_lua_state *state = wk_lua_state_of(L);
  if (!found || !found->object) return 0;
  if (found->mark == &marks[TRACE] && state->defaults.tracer == wk_trace_tracer(found->object))
    state->defaults.tracer = NULL;
  WK_HOLD(found->object, NULL);
  return 0;
}

static holder *push_holder(lua_State *L, holding what) {
  holder *made = lua_newuserdata(L, sizeof *made);
  *made = (holder){&marks[what], NULL};
  if (luaL_newmetatable(L, "wick.compiled"))
    wk_lua_register(L, (const luaL_Reg[]){{"__gc", close_holder}, {NULL, NULL}});
  lua_setmetatable(L, -2);
  return made;
}

enum { FEW_TENSORS = 8 };

/* `index` is an array's, and the next is its count's. Returns NULL on failure. */
static wk_tensor **read_tensors(lua_State *L, int index, int *count, wk_tensor **few) {
  *count = (int)lua_tointeger(L, index + 1);
  wk_tensor **tensors = few && *count <= FEW_TENSORS ? few : wk_scratch((size_t)*count + 1, sizeof(wk_tensor *));
  for (int i = 0; tensors && i < *count; i++) {
    lua_rawgeti(L, index, i + 1);
    tensors[i] = wk_lua_to_tensor(L, -1);
    lua_pop(L, 1);
    if (!tensors[i]) return wk_fail(WK_RUNTIME_ERROR, "Cannot use a " WK_FREED_TENSOR WK_HINT WK_FREED_HINT);
  }
  return tensors;
}

/* (tensors, count) -> trace, stand-ins. Every call in this state is traced until the trace is closed. */
static int begin_trace(lua_State *L) {
  holder *held = push_holder(L, TRACE);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  int count;
  wk_tensor **tensors = read_tensors(L, 1, &count, NULL),
            **stand_ins = wk_scratch((size_t)count + 1, sizeof(wk_tensor *));
  if (tensors && stand_ins) held->object = wk_retain(wk_trace_begin((wk_tensors){tensors, count}, stand_ins));
  wk_lua_leave(&frame, held->object, WK_VALUES(((wk_tensors){stand_ins, count})));
  frame.state->defaults.tracer = wk_trace_tracer(held->object);
  return 2;
}

/* As pcall, but a yield is an error: it would hand the trace to code that is no part of the function. */
static int call_unyielding(lua_State *L) {
  bool ok = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0) == 0;
  luaL_checkstack(L, 1, NULL);
  lua_pushboolean(L, ok);
  lua_insert(L, 1);
  return lua_gettop(L);
}

/* (trace, tensors, count) -> results, obstacle, and if the results need gradients, the leaves that they depend on. */
static int take_results(lua_State *L) {
  wk_trace *trace = check_held(L, 1, TRACE);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  int count;
  wk_trace_outcome outcome = {0};
  wk_tensor **results = read_tensors(L, 2, &count, NULL);
  bool ok = results && wk_trace_take_results(trace, results, count, &outcome);
  frame.state->defaults.tracer = NULL;
  return wk_lua_leave(&frame, ok,
                      WK_VALUES(((wk_tensors){results, count}),
                                outcome.obstacle ? wk_box_string(outcome.obstacle) : WK_DEFAULT,
                                outcome.lost_history ? wk_box_tensors(outcome.leaves) : WK_DEFAULT));
}

/* (trace) -> plan or nil */
static int end_trace(lua_State *L) {
  wk_trace *trace = check_held(L, 1, TRACE);
  holder *held = push_holder(L, PLAN);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_plan *plan;
  bool ok = wk_trace_end(trace, &plan);
  held->object = plan;
  wk_lua_leave(&frame, ok, WK_NO_VALUES);
  return plan != NULL;
}

static const char *const misfits[WK_FIT_COUNT] = {
    [WK_OTHER_ARGUMENTS] = "arguments", [WK_OTHER_MODES] = "modes",
    [WK_OTHER_GRADIENTS] = "gradients", [WK_STALE] = "stale",
    [WK_FITS_BUT_BUSY] = "busy",        [WK_OVERLAPS] = "overlaps",
};

static int leave_with_results(wk_lua_frame *frame, bool ok, wk_tensor **results, int count) {
  if (ok && count == 1) return wk_lua_leave_tensor(frame, results[0]);
  return wk_lua_leave(frame, ok, WK_VALUES(count ? wk_box_tensors((wk_tensors){results, count}) : wk_box_bool(true)));
}

static bool run_plan(wk_plan *plan, wk_tensors arguments, wk_tensor **results) {
  wk_span span;
  if (!wk_is_watched()) return wk_plan_run(plan, arguments, results);
  return wk_span_open(&span, "compiled", "", true) && wk_span_close(&span, wk_plan_run(plan, arguments, results));
}

/* (plan, tensors, count) or (plan, tensor) -> a string that says why the plan does not fit; or true, the one result, or
 * an array. */
static int replay(lua_State *L) {
  wk_plan *plan = check_held(L, 1, PLAN);
  int result_count = wk_plan_result_count(plan), count;
  wk_lua_frame frame;
  (result_count == 1 ? wk_lua_enter_for_tensor : wk_lua_enter)(&frame, L, NULL);
  wk_tensor *few[FEW_TENSORS], *one, **tensors = few;
  if (frame.arguments == 2)
    count = (few[0] = wk_lua_to_tensor(L, 2)) != NULL;
  else
    tensors = read_tensors(L, 2, &count, few);
  wk_fit fit = tensors ? wk_plan_fit(plan, (wk_tensors){tensors, count}) : WK_FITS;
  if (fit != WK_FITS) return wk_lua_leave(&frame, true, WK_VALUES(misfits[fit]));
  wk_tensor **results = result_count <= 1 ? &one : wk_scratch((size_t)result_count, sizeof(wk_tensor *));
  return leave_with_results(&frame, tensors && results && run_plan(plan, (wk_tensors){tensors, count}, results),
                            results, result_count);
}

/* (plan, tensors, count, on_thread) -> a job, or a string as from replay. */
static int start_job(lua_State *L) {
  wk_plan *plan = check_held(L, 1, PLAN);
  bool on_thread = lua_toboolean(L, 4);
  holder *held = push_holder(L, JOB);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, NULL);
  wk_lua_wake(L, frame.state, 1);
  int count;
  wk_tensor **tensors = read_tensors(L, 2, &count, NULL);
  wk_fit fit = tensors ? wk_plan_fit(plan, (wk_tensors){tensors, count}) : WK_FITS;
  if (fit != WK_FITS) return wk_lua_leave(&frame, true, WK_VALUES(misfits[fit]));
  if (tensors) held->object = wk_retain(wk_job_start(plan, (wk_tensors){tensors, count}, on_thread));
  return 1 + wk_lua_leave(&frame, held->object, WK_NO_VALUES);
}

static int advance_job(lua_State *L) {
  wk_job *job = check_held(L, 1, JOB);
  double seconds = luaL_checknumber(L, 2);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, "advance");
  bool done, ok = wk_job_advance(job, seconds, &done);
  return wk_lua_leave(&frame, ok, WK_VALUES(done));
}

static int job_results(lua_State *L) {
  wk_job *job = check_held(L, 1, JOB);
  wk_lua_frame frame;
  wk_lua_enter(&frame, L, "result");
  wk_tensors results = {0};
  bool ok = wk_job_results(job, &results);
  return leave_with_results(&frame, ok, (wk_tensor **)results.at, results.count);
}

static int cancel_job(lua_State *L) {
  wk_job_cancel(check_held(L, 1, JOB));
  return 0;
}

static int plan_version(lua_State *L) {
  lua_pushnumber(L, (lua_Number)wk_plan_version(check_held(L, 1, PLAN)));
  return 1;
}

static int describe_plan(lua_State *L) {
  const wk_plan *plan = check_held(L, 1, PLAN);
  lua_newtable(L);
  for (int line = 0; wk_plan_line(plan, line); line++) {
    lua_pushstring(L, wk_plan_line(plan, line));
    lua_rawseti(L, -2, line + 1);
  }
  return 1;
}

const luaL_Reg wk_lua_compile_functions[] = {
    {"begin_trace", begin_trace},
    {"take_trace_results", take_results},
    {"end_trace", end_trace},
    {"close_compiled", close_holder},
    {"replay", replay},
    {"start_job", start_job},
    {"advance_job", advance_job},
    {"job_results", job_results},
    {"cancel_job", cancel_job},
    {"plan_version", plan_version},
    {"describe_plan", describe_plan},
    {"call_unyielding", call_unyielding},
    {NULL, NULL},
};
