/* wick's one pool of threads. It starts at the first large job, sleeps when idle and survives a fork. */
#ifndef WK_CPU_POOL_H
#define WK_CPU_POOL_H

#include <stdint.h>

/* A task does not fail, allocate tensors or call operators. `worker` is below wk_thread_count(), and no two tasks of
   one job run with the same at once, so it can index scratch space. */
typedef void wk_task(void *context, int64_t first, int64_t end, int worker);

/* Runs task over [0, count), in ranges of at least `grain`. The ranges depend only on count, grain and the thread
   count. Inside a task, or while another thread has the pool, the caller runs them all itself. */
void wk_parallel(int64_t count, int64_t grain, wk_task *task, void *context);

enum { WK_MAX_THREADS = 256 };

int wk_thread_count(void);
void wk_set_thread_count(int count);
/* Between these two, wk_thread_count() stays the same for this thread whatever another sets, so scratch space that was
   sized by it is large enough. Routines run so. They nest: hand the first's result to the second. */
int wk_hold_thread_count(void);
void wk_restore_thread_count(int outer);

/* About how many elements of light work are worth handing to another thread. */
enum { WK_GRAIN = 32768 };

#endif
