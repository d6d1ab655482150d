/* A replay that is spread over time: advanced by its owner within a budget, or run by a thread of its own. */
#include <pthread.h>

#include "compile/plan.h"
#include "core/os.h"
#include "ops/support.h"

typedef enum job_state { RUNNING, FINISHED, FAILED, CANCELLED } job_state;

struct wk_job {
  wk_object object;
  wk_plan *plan; /* retained */
  job_state state;
  int next;            /* step */
  uint64_t version;    /* the plan's, at its start */
  wk_tensor **tensors; /* retained: the arguments, then the results */
  wk_error error;

  bool has_thread;
  atomic_bool stop;
  pthread_mutex_t lock;
  pthread_cond_t ended;
  bool thread_running, thread_ok; /* under the lock */
};

static wk_tensors arguments_of(const wk_job *job) { return (wk_tensors){job->tensors, job->plan->argument_count}; }

static bool has_written_outside(const wk_job *job) {
  for (const wk_buffer *buffer = job->plan->buffers; buffer && job->plan->writes_outside; buffer = buffer->next)
    if (buffer->written && (buffer->role == WK_ARGUMENT || buffer->role == WK_CAPTURED) &&
        buffer->first_write < job->next)
      return true;
  return false;
}

/* Runs at least one step. It stops before the next if the last one, done again, would pass the deadline. */
static bool work_until(wk_job *job, int64_t deadline) {
  for (int64_t now = wk_os_nanoseconds(), took = 0; job->next < job->plan->step_count;) {
    if (job->stop ? !has_written_outside(job) : took && now + took > deadline) break;
    if (!wk_replay_step(job->plan, job->next++)) {
      job->error = *wk_last_error();
      return false;
    }
    took = wk_os_nanoseconds() - now + 1;
    now += took;
  }
  return true;
}

static void *work(void *argument) {
  wk_job *job = argument;
  bool ok = work_until(job, INT64_MAX);
  pthread_mutex_lock(&job->lock);
  job->thread_ok = ok;
  job->thread_running = false;
  pthread_cond_broadcast(&job->ended);
  pthread_mutex_unlock(&job->lock);
  return NULL;
}

enum { NANOSECONDS = 1000000000, LONGEST_WAIT_SECONDS = 1 << 30 };

/* Returns whether the thread has ended. */
static bool wait_for_thread(wk_job *job, int64_t nanoseconds) {
  struct timespec until = wk_os_deadline(nanoseconds);
  pthread_mutex_lock(&job->lock);
  while (nanoseconds && job->thread_running && pthread_cond_timedwait(&job->ended, &job->lock, &until) == 0) continue;
  bool ended = !job->thread_running;
  pthread_mutex_unlock(&job->lock);
  return ended;
}

static void conclude(wk_job *job, bool ok) {
  wk_plan *plan = job->plan;
  bool complete = ok && job->next == plan->step_count;
  if (complete && wk_plan_version(plan) != job->version) {
    complete = ok = wk_fail(WK_RUNTIME_ERROR, "A tensor that the job reads was changed while it ran" WK_HINT
                                              "start it again, and change weights only between jobs");
    job->error = *wk_last_error();
  }
  wk_tensor **results = wk_scratch((size_t)plan->result_count + 1, sizeof(wk_tensor *));
  bool delivered = wk_replay_end(plan, arguments_of(job), complete ? results : NULL);
  if (complete && !delivered) job->error = *wk_last_error();
  for (int i = 0; delivered && i < plan->result_count; i++)
    job->tensors[plan->argument_count + i] = wk_retain(results[i]);
  job->state = delivered ? FINISHED : ok && !complete ? CANCELLED : FAILED;
}

bool wk_job_advance(wk_job *job, double seconds, bool *done) {
  if (job->state == RUNNING) {
    int64_t nanoseconds = (int64_t)((seconds < LONGEST_WAIT_SECONDS ? seconds : LONGEST_WAIT_SECONDS) * NANOSECONDS);
    if (job->has_thread) {
      if (wait_for_thread(job, nanoseconds)) conclude(job, job->thread_ok);
    } else {
      bool ok = work_until(job, wk_os_nanoseconds() + nanoseconds);
      if (!ok || job->stop || job->next == job->plan->step_count) conclude(job, ok);
    }
  }
  *done = job->state != RUNNING;
  if (job->state == FAILED) *wk_last_error() = job->error;
  return job->state != FAILED;
}

bool wk_job_results(wk_job *job, wk_tensors *results) {
  bool done;
  if (!wk_job_advance(job, LONGEST_WAIT_SECONDS, &done)) return false;
  *results = (wk_tensors){job->tensors + job->plan->argument_count, job->plan->result_count};
  return job->state == FINISHED || wk_fail(WK_RUNTIME_ERROR, "The job was cancelled" WK_HINT "start another");
}

/* One that has begun to change the caller's tensors runs to its end, so that nothing is left half changed. */
void wk_job_cancel(wk_job *job) {
  bool done;
  job->stop = true;
  wk_scope scope = wk_scope_open();
  wk_job_advance(job, LONGEST_WAIT_SECONDS, &done);
  wk_scope_close(scope, NULL);
}

static void destroy(void *object) {
  wk_job *job = object;
  wk_job_cancel(job);
  for (int i = 0; i < job->plan->argument_count + job->plan->result_count; i++) wk_release(job->tensors[i]);
  wk_release(job->plan);
  pthread_mutex_destroy(&job->lock);
  pthread_cond_destroy(&job->ended);
}

/* An argument that is only read is copied, so that the caller may go on to change it. */
static wk_tensor *snapshot(wk_tensor *argument, const wk_pattern *pattern) {
  const wk_buffer *buffer = pattern->view->buffer;
  if (buffer->written || pattern->requires_grad || argument->device.type == WK_META) return argument;
  wk_ints span = WK_INTS(buffer->bytes / wk_element_size(argument));
  wk_tensor *copy = wk_assign(wk_tensor_new(span, argument->dtype, argument->device),
                              wk_tensor_over(argument->storage, argument->dtype, span, WK_INTS(1), argument->offset));
  return copy ? wk_tensor_over(copy->storage, copy->dtype, wk_shape(argument), wk_strides(argument), 0) : NULL;
}

wk_job *wk_job_start(wk_plan *plan, wk_tensors arguments, bool on_thread) {
  size_t count = (size_t)plan->argument_count + (size_t)plan->result_count;
  wk_job *job = wk_object_new(sizeof *job + count * sizeof(wk_tensor *), destroy);
  if (!job) return NULL;
  *job = (wk_job){.object = job->object,
                  .plan = wk_retain(plan),
                  .state = CANCELLED,
                  .next = plan->setup_count,
                  .tensors = (wk_tensor **)(job + 1)};
  for (size_t i = 0; i < count; i++) job->tensors[i] = NULL;
  pthread_mutex_init(&job->lock, NULL);
  pthread_cond_init(&job->ended, NULL);
  for (int i = 0; i < arguments.count; i++)
    if (!(job->tensors[i] = wk_retain(snapshot(arguments.at[i], &plan->arguments[i])))) return NULL;
  if (!wk_replay_begin(plan, arguments_of(job))) return NULL;
  job->state = RUNNING;
  job->version = wk_plan_version(plan);
  job->has_thread = job->thread_running = on_thread;
  if (!on_thread || wk_os_start_thread(work, job)) return job;
  job->has_thread = false;
  return wk_fail(WK_RUNTIME_ERROR, "Cannot start a thread" WK_HINT "use start() and advance the job yourself");
}
