#include "cpu/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/os.h"

/* A worker looks for the next job for this long before it sleeps. Waking it costs about as much, and a model's
   operators follow each other more closely. */
enum { LINGER_NANOSECONDS = 60000, RANGES_PER_THREAD = 4 };

typedef struct job {
  wk_task *task;
  void *context;
  int64_t count;
  int ranges;
} job;

static struct {
  pthread_mutex_t lock;
  pthread_cond_t wake;
  atomic_bool taken; /* by the thread whose job this is */
  atomic_int threads, sleepers;
  int started;
  job job;
  /* The ranges not yet begun, as first << 32 | end << 16, and in the low bits how many threads may take them. The
     caller takes from the front and workers from the back, so each tends to meet the data that it met last time. */
  _Alignas(64) _Atomic uint64_t open;
  _Alignas(64) atomic_int finished;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static void relax(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined __aarch64__
  __asm__ volatile("yield");
#endif
}

static _Thread_local int held_count;

int wk_thread_count(void) {
  if (held_count) return held_count;
  if (!atomic_load_explicit(&pool.threads, memory_order_relaxed)) {
    const char *setting = getenv("WICK_NUM_THREADS");
    long wanted = setting ? strtol(setting, NULL, 10) : 0;
    wk_set_thread_count(wanted > 0 && wanted <= WK_MAX_THREADS ? (int)wanted : wk_os_processor_count());
  }
  return atomic_load_explicit(&pool.threads, memory_order_relaxed);
}

void wk_set_thread_count(int count) { pool.threads = count < 1 ? 1 : count > WK_MAX_THREADS ? WK_MAX_THREADS : count; }

int wk_hold_thread_count(void) {
  int outer = held_count;
  held_count = wk_thread_count();
  return outer;
}

void wk_restore_thread_count(int outer) { held_count = outer; }

static void run_range(const job *job, int range, int worker) {
  int64_t share = job->count / job->ranges, extra = job->count % job->ranges;
  int64_t first = range * share + (range < extra ? range : extra);
  job->task(job->context, first, first + share + (range < extra), worker);
}

static int first_of(uint64_t open) { return (int)(open >> 32); }
static int end_of(uint64_t open) { return (int)(open >> 16 & 0xFFFF); }
static bool has_work(uint64_t open, int worker) {
  return first_of(open) < end_of(open) && worker < (int)(open & 0xFFFF);
}

/* The job is read only while holding one of its ranges, which keeps its owner waiting. */
static void take_ranges(int worker) {
  uint64_t open = pool.open;
  while (has_work(open, worker)) {
    if (!atomic_compare_exchange_weak(&pool.open, &open, worker ? open - (1U << 16) : open + (1ULL << 32))) continue;
    run_range(&pool.job, worker ? end_of(open) - 1 : first_of(open), worker);
    pool.finished++;
    open = pool.open;
  }
}

static void await_work(int worker) {
  for (int64_t deadline = wk_os_nanoseconds() + LINGER_NANOSECONDS; wk_os_nanoseconds() < deadline; relax())
    if (has_work(pool.open, worker)) return;
  pthread_mutex_lock(&pool.lock);
  pool.sleepers++;
  while (!has_work(pool.open, worker)) pthread_cond_wait(&pool.wake, &pool.lock);
  pool.sleepers--;
  pthread_mutex_unlock(&pool.lock);
}

static void *work(void *number) {
  for (;;) {
    await_work((int)(intptr_t)number);
    take_ranges((int)(intptr_t)number);
  }
  return NULL;
}

/* A forked child has none of the workers, and starts its own when it needs them. */
static void forget_workers(void) {
  pthread_mutex_init(&pool.lock, NULL);
  pthread_cond_init(&pool.wake, NULL);
  pool.started = 0;
  pool.sleepers = 0;
  pool.open = 0;
  pool.taken = false;
}

static void watch_for_forks(void) { wk_os_at_fork(NULL, NULL, forget_workers); }

/* If a thread cannot be had, those that there are do its share. */
static void start_workers(int threads) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_forks);
  while (pool.started + 1 < threads &&
         wk_os_start_thread(work, (void *)(intptr_t)(pool.started + 1))) // NOLINT(*-int-to-ptr)
    pool.started++;
}

static void share_out(const job *job, int threads) {
  if (pool.started + 1 < threads) start_workers(threads);
  pool.job = *job;
  pool.finished = 0;
  pool.open = (uint64_t)job->ranges << 16 | (uint64_t)threads;
  if (pool.sleepers) {
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
  }
  take_ranges(0);
  for (int spins = 0; pool.finished < job->ranges; spins++) {
    if (spins < 4096)
      relax();
    else
      sched_yield();
  }
}

void wk_parallel(int64_t count, int64_t grain, wk_task *task, void *context) {
  if (count <= 0) return;
  int64_t ranges = count / 2 < grain ? 1 : count / (grain > 0 ? grain : 1);
  int threads = ranges > 1 ? wk_thread_count() : 1;
  if (threads == 1) {
    task(context, 0, count, 0);
    return;
  }
  if (ranges > threads)
    ranges = threads * (ranges / threads < RANGES_PER_THREAD ? ranges / threads : RANGES_PER_THREAD);
  job job = {task, context, count, (int)ranges};
  if (atomic_exchange(&pool.taken, true)) {
    for (int range = 0; range < job.ranges; range++) run_range(&job, range, 0);
    return;
  }
  share_out(&job, threads);
  pool.taken = false;
}
