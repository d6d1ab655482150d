#include "distributed/world.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/os.h"
#include "core/tracer.h"
#include "cpu/pool.h"
#include "cuda/nccl.h"
#include "distributed/mpi.h"

#define LONGEST_WAIT_SECONDS 1e9

struct wk_work {
  wk_object object;
  bool (*perform)(wk_work *work); /* on MPI's thread */
  wk_intent intent;
  wk_collective collective; /* it holds the buffer, which is NULL unless there is one for MPI */
  wk_work *previous;        /* retained until this is performed; may be NULL */
  wk_cuda_event queued;     /* where NCCL is done with a buffer on CUDA */
  bool finished, ok;
  wk_error error;
  wk_work *next;
};

static struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  wk_work *first, **end; /* each is retained */
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, &queue.first};

static wk_world world;
static int sharers;
static _Atomic double timeout;
static _Atomic(const char *) why_unusable;

static void *serve(void *unused) {
  for (;;) {
    pthread_mutex_lock(&queue.lock);
    while (!queue.first) pthread_cond_wait(&queue.changed, &queue.lock);
    wk_work *work = queue.first;
    if (!(queue.first = work->next)) queue.end = &queue.first;
    pthread_mutex_unlock(&queue.lock);

    if (work->previous && !work->previous->ok)
      work->error = work->previous->error;
    else if (!(work->ok = work->perform(work)))
      work->error = *wk_last_error();
    WK_HOLD(work->previous, NULL);
    WK_HOLD(work->collective.buffer, NULL);

    pthread_mutex_lock(&queue.lock);
    work->finished = true;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    wk_release(work);
  }
  return unused;
}

static void destroy(void *work) { wk_cuda_event_clear(&((wk_work *)work)->queued); }

static bool check_usable(void) {
  const char *why = why_unusable;
  return !why || wk_fail(WK_RUNTIME_ERROR, "The other ranks are out of reach, as %s", why);
}

static wk_work *submit(bool (*perform)(wk_work *), wk_collective collective, const char *phrase, wk_work *previous) {
  wk_work *work = check_usable() ? wk_object_new(sizeof *work, destroy) : NULL;
  if (!work) return NULL;
  *work =
      (wk_work){work->object, perform, wk_intent_of(phrase), .collective = collective, .previous = wk_retain(previous)};
  wk_retain(collective.buffer);
  pthread_mutex_lock(&queue.lock);
  *queue.end = wk_retain(work);
  queue.end = &work->next;
  pthread_cond_broadcast(&queue.changed);
  pthread_mutex_unlock(&queue.lock);
  return work;
}

static bool await(const wk_work *work, double seconds) {
  if (!work || !check_usable()) return false;
  struct timespec deadline = wk_os_deadline((int64_t)(fmin(seconds, LONGEST_WAIT_SECONDS) * 1e9));
  pthread_mutex_lock(&queue.lock);
  while (!work->finished && pthread_cond_timedwait(&queue.changed, &queue.lock, &deadline) == 0) continue;
  bool finished = work->finished;
  pthread_mutex_unlock(&queue.lock);
  if (!finished) {
    why_unusable = "an earlier wait for them timed out";
    return wk_fail(WK_RUNTIME_ERROR,
                   "Timed out after %s seconds of waiting for the other ranks: this one %s" WK_HINT
                   "one may be stuck or gone; if it is only slow, give init_process_group a longer timeout",
                   wk_number_text(seconds), work->intent.text);
  }
  if (!work->ok) *wk_last_error() = work->error;
  return work->ok;
}

/* What MPI's thread performs. */

static bool start(wk_work *work) { return work && wk_mpi_start(&world, &sharers); }

static bool communicate(wk_work *work) {
  bool agreed;
  return wk_mpi_agree(&work->intent, &agreed) && agreed && (!work->collective.buffer || wk_mpi_run(&work->collective));
}

/* Until the others are leaving too, it answers whatever they try, which they then see fail. */
static bool stop(wk_work *work) {
  for (bool agreed = false; !agreed;)
    if (!wk_mpi_agree(&work->intent, &agreed)) return false;
  wk_mpi_stop();
  return true;
}

/* A process that fails just goes, and mpirun then ends the others. */
static void leave(void) {
  wk_scope scope = wk_scope_open();
  await(submit(stop, (wk_collective){0}, "has exited", NULL), INFINITY);
  why_unusable = "this process is exiting";
  wk_scope_close(scope, NULL);
}

static void forget_in_child(void) { why_unusable = "this process was forked from a rank"; }

static void share_processors(void) {
  int processors = wk_os_processor_count();
  if (!getenv("WICK_NUM_THREADS") && wk_thread_count() == processors) wk_set_thread_count(processors / sharers);
}

static bool join(double seconds) {
  if (!check_usable() || !wk_mpi_open()) return false;
  if (!wk_os_start_thread(serve, NULL)) return wk_fail(WK_RUNTIME_ERROR, "Cannot start a thread for MPI");
  if (!await(submit(start, (wk_collective){0}, "called init_process_group", NULL), seconds)) {
    why_unusable = "MPI did not start";
    return false;
  }
  wk_os_at_fork(NULL, NULL, forget_in_child);
  wk_os_at_success(leave);
  share_processors();
  return true;
}

const wk_world *wk_join_world(double joining_seconds, double seconds) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static bool has_joined;
  pthread_mutex_lock(&lock);
  timeout = seconds;
  bool ok = has_joined = has_joined || join(joining_seconds);
  pthread_mutex_unlock(&lock);
  return ok && check_usable() ? &world : NULL;
}

/* Rank 0 makes the id by which NCCL's ranks find each other. */
static bool connect_nccl(wk_device device) {
  if (wk_nccl_is_connected()) return true;
  wk_collective id = {WK_BROADCAST, 0, wk_tensor_new(WK_INTS(sizeof(wk_nccl_id)), WK_UINT8, WK_CPU_DEVICE)};
  return id.buffer && wk_cuda_open(WK_NCCL) && (world.rank != 0 || wk_nccl_new_id(wk_data(id.buffer))) &&
         await(submit(communicate, id, "began its first collective on CUDA", NULL), timeout) &&
         wk_nccl_connect(device, wk_data(id.buffer), &world);
}

static wk_work *start_on_cuda(const wk_collective *collective, const char *phrase, wk_work *previous) {
  if (!connect_nccl(collective->buffer->device)) return NULL;
  wk_work *work =
      wk_nccl_check_device(collective->buffer) ? submit(communicate, (wk_collective){0}, phrase, previous) : NULL;
  return await(work, timeout) && wk_nccl_queue(collective, &world, &work->queued) ? work : NULL;
}

wk_work *wk_start_collective(const wk_collective *collective, const char *phrase, wk_work *previous) {
  wk_obstruct_trace("it communicates with other ranks");
  wk_tensor *buffer = collective->buffer;
  if (!buffer || !buffer->numel) return submit(communicate, (wk_collective){0}, phrase, previous);
  if (!wk_storage_begin_write(buffer->storage)) return NULL;
  return buffer->device.type == WK_CUDA ? start_on_cuda(collective, phrase, previous)
                                        : submit(communicate, *collective, phrase, previous);
}

bool wk_finish_collective(wk_work *work) { return await(work, timeout) && wk_nccl_await(&work->queued); }
