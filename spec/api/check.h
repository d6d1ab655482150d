/* What the C specs share: checks, a report in busted's words, and an allocator that counts. */
#ifndef SPEC_API_CHECK_H
#define SPEC_API_CHECK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wick/wick.h>

static atomic_int failed_checks;
static int successes, failures;

static inline bool check_at(bool holds, const char *text, const char *file, int line) {
  if (holds) return true;
  failed_checks++;
  printf("%s:%d: %s does not hold; the latest error is %s: %s\n", file, line, text, wk_get_error().name,
         wk_get_error().message);
  return false;
}

#define CHECK(condition) check_at(condition, #condition, __FILE__, __LINE__)

static inline bool error_is(wk_error_kind kind, const char *fragment) {
  wk_error_info error = wk_get_error();
  return error.kind == kind && (strstr(error.message, fragment) || strstr(error.hint, fragment));
}

#define FAILS(call, kind, fragment) CHECK(!(call) && error_is(kind, fragment))

static inline void run_spec(void (*spec)(void), const char *name) {
  int before = failed_checks;
  spec();
  if (failed_checks != before) printf("Failure: %s\n", name);
  ++*(failed_checks == before ? &successes : &failures);
  fflush(stdout);
}

#define RUN(spec) run_spec(spec, #spec)

static inline int report(void) {
  printf("%d successes / %d failures / 0 errors / 0 pending\n", successes, failures);
  return failures > 0;
}

enum { MOST_VALUES = 16 };

/* Whether the tensor has exactly these values. It takes the reference. */
static inline bool has_values(wk_tensor *tensor, const double *expected, size_t count) {
  double values[MOST_VALUES];
  bool same = wk_tensor_read(tensor, WK_FLOAT64, values, count);
  for (size_t i = 0; same && i < count; i++) same = values[i] == expected[i];
  wk_tensor_release(tensor);
  return same;
}

#define VALUES(tensor, ...)                                                                                            \
  CHECK(has_values(tensor, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)))
#define T(tensor) wk_arg_tensor(tensor)
#define VECTOR(...)                                                                                                    \
  wk_tensor_create(WK_FLOAT32, 1, (int64_t[]){sizeof((float[]){__VA_ARGS__}) / sizeof(float)}, (float[]){__VA_ARGS__})

static _Atomic int64_t live_bytes;
static _Atomic int64_t allocations_left = INT64_MAX;

static inline void *counting_allocate(size_t bytes, void *context) {
  max_align_t *head = allocations_left-- > 0 ? malloc(sizeof *head + bytes) : NULL;
  if (!head) return NULL;
  memcpy(head, &bytes, sizeof bytes);
  *(_Atomic int64_t *)context += (int64_t)bytes;
  return head + 1;
}

static inline void counting_free(void *memory, void *context) {
  max_align_t *head = (max_align_t *)memory - 1;
  size_t bytes;
  memcpy(&bytes, head, sizeof bytes);
  *(_Atomic int64_t *)context -= (int64_t)bytes;
  free(head);
}

static inline int64_t tensor_bytes(void) {
  wk_arg allocated = wk_arg_int(-1);
  wk_eval_all("core.memory_stats", NULL, 0, &allocated, 1);
  return allocated.integer;
}

enum { MOST_THREADS = 8 };

static inline void on_threads(int count, void *(*work)(void *), void *argument) {
  pthread_t threads[MOST_THREADS];
  for (int i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, work, argument) == 0);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

/* What the work leaves allocated. A thread keeps spare memory until it ends, so the work has one of its own. */
static inline int64_t bytes_left_by(void *(*work)(void *), void *argument) {
  wk_eval_all("empty_cache", NULL, 0, NULL, 0);
  int64_t before = live_bytes;
  on_threads(1, work, argument);
  wk_eval_all("empty_cache", NULL, 0, NULL, 0);
  return live_bytes - before;
}

#endif
