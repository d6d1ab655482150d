/* Joins maps into chains (core/chain.h). */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "compile/plan.h"

/* Devices know a kernel by its address, so each distinct chain is made once and never freed. That calls for a bound,
   past which maps are left unfused. */
enum { MOST_CHAINS = 4096, SOURCE_SIZE = 8192, STAGE_OVERHEAD = 320 };

typedef struct known_chain {
  wk_chain chain;
  struct known_chain *next;
  char source[];
} known_chain;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static known_chain *known;
static atomic_int known_count;

typedef struct joining {
  wk_chain chain;
  wk_tensor *inputs[WK_MAP_INPUTS];
  int input_count;
  size_t source_size;
  wk_dtype dtype;
} joining;

/* These return the number of an operand, or -1 if there is no room. */
static int add_stage(joining *j, wk_stage stage) {
  j->source_size += strlen(stage.kernel->source) + STAGE_OVERHEAD;
  if (j->chain.count == WK_CHAIN_STAGES || j->source_size > SOURCE_SIZE) return -1;
  for (int i = 0; i < WK_MAP_CONSTANTS; i++)
    if (!isfinite(stage.constants[i])) return -1;
  j->chain.stages[j->chain.count] = stage;
  return WK_MAP_INPUTS + j->chain.count++;
}

static int add_input(joining *j, wk_tensor *view) {
  const wk_buffer *buffer = wk_buffer_of(view);
  if (buffer->role == WK_LITERAL && view->is_number && view->ndim == 0 && view->dtype != WK_BOOL &&
      wk_is_floating(j->dtype)) {
    const void *data = buffer->storage->data;
    double value = view->dtype == WK_INT64 ? (double)*(const int64_t *)data : *(const double *)data;
    if (isfinite(value)) return add_stage(j, (wk_stage){.kernel = &wk_literal_kernel, .constants = {value}});
  }
  for (int i = 0; i < j->input_count; i++)
    if (wk_buffer_of(j->inputs[i]) == buffer && wk_same_view(j->inputs[i], view)) return i;
  if (j->input_count == WK_MAP_INPUTS) return -1;
  j->inputs[j->input_count] = view;
  return j->input_count++;
}

/* Where the step reads `joined`, it gets the operand `value` in its place. */
static int add_step(joining *j, const wk_step *step, const wk_buffer *joined, int value) {
  const wk_launch *launch = &step->launch;
  int numbers[WK_MAP_INPUTS + WK_CHAIN_STAGES] = {0}, last = -1;
  for (int i = 0; i < launch->inputs.count; i++) {
    numbers[i] = wk_buffer_of(launch->inputs.at[i]) == joined ? value : add_input(j, launch->inputs.at[i]);
    if (numbers[i] < 0) return -1;
  }
  wk_stage whole = {launch->kernel, {0, 1, 2, 3}, {0}};
  for (int i = 0; i < launch->reals.count; i++) whole.constants[i] = launch->reals.at[i];
  for (int s = 0; s < (step->chain ? step->chain->count : 1); s++) {
    wk_stage stage = step->chain ? step->chain->stages[s] : whole;
    for (int k = 0; k < WK_MAP_INPUTS; k++) stage.operands[k] = (uint8_t)numbers[stage.operands[k]];
    if ((last = numbers[WK_MAP_INPUTS + s] = add_stage(j, stage)) < 0) return -1;
  }
  return last;
}

bool wk_chain_join(wk_plan *plan, const wk_step *producer, wk_step *consumer) {
  joining j = {.dtype = consumer->launch.dtype};
  int value = known_count < MOST_CHAINS ? add_step(&j, producer, NULL, 0) : -1;
  if (value < 0 || add_step(&j, consumer, wk_buffer_of(producer->operands[0]), value) < 0) return false;
  wk_chain *chain = consumer->chain ? consumer->chain : wk_plan_memory(plan, 1, sizeof *chain);
  if (!chain || j.input_count == 0) return false;
  *chain = j.chain;
  consumer->chain = chain;
  consumer->launch.reals.count = 0;
  consumer->launch.inputs.count = j.input_count;
  consumer->count = 1 + j.input_count;
  for (int i = 0; i < j.input_count; i++) consumer->operands[1 + i] = j.inputs[i];
  return true;
}

/* C++, for devices that compile text. Constants are whole hexadecimal mantissas: exact, and free of the locale. */
static void write_source(const wk_chain *chain, char *source) {
  char *end = source + SOURCE_SIZE;
  source += snprintf(source, (size_t)(end - source), "[&] { const T v0 = x, v1 = y, v2 = z, v3 = w;");
  for (int s = 0; s < chain->count; s++) {
    const wk_stage *stage = &chain->stages[s];
    source += snprintf(source, (size_t)(end - source),
                       " const auto v%d = [](T x, T y, T z, T w, decltype(a) a, decltype(b) b, decltype(c) c) -> %s { "
                       "return (%s); }(v%d, v%d, v%d, v%d",
                       WK_MAP_INPUTS + s, stage->kernel->yields_bool ? "bool" : "T", stage->kernel->source,
                       stage->operands[0], stage->operands[1], stage->operands[2], stage->operands[3]);
    for (int i = 0; i < WK_MAP_CONSTANTS; i++) {
      int exponent;
      double fraction = frexp(fabs(stage->constants[i]), &exponent);
      source += snprintf(source, (size_t)(end - source), ", %s0x%" PRIx64 "p%d",
                         signbit(stage->constants[i]) ? "-" : "", (uint64_t)ldexp(fraction, 53), exponent - 53);
    }
    source += snprintf(source, (size_t)(end - source), ");");
  }
  snprintf(source, (size_t)(end - source), " return v%d; }()", WK_MAP_INPUTS + chain->count - 1);
}

static known_chain *remember(const wk_chain *chain, const char *source, wk_dtype dtype) {
  size_t size = strlen(source) + 1;
  known_chain *made = wk_malloc(sizeof *made + size);
  if (!made) return NULL;
  made->chain = *chain;
  made->chain.kernel = (wk_kernel){.name = "chain",
                                   .source = memcpy(made->source, source, size),
                                   .dtypes = 1U << dtype,
                                   .yields_bool = chain->stages[chain->count - 1].kernel->yields_bool};
  made->next = known;
  known_count++;
  return known = made;
}

bool wk_chain_finish(wk_step *step) {
  char source[SOURCE_SIZE];
  write_source(step->chain, source);
  pthread_mutex_lock(&lock);
  known_chain *found = known;
  while (found && (found->chain.kernel.dtypes != 1U << step->launch.dtype || strcmp(found->source, source) != 0))
    found = found->next;
  if (!found) found = remember(step->chain, source, step->launch.dtype);
  pthread_mutex_unlock(&lock);
  if (found) step->launch.kernel = &found->chain.kernel;
  return found;
}
