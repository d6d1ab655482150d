/* Compilation: watching one call of a function, and replaying what it launched.

   The watched call really runs, so its results are the first results, and whatever it sets up lazily is set up. */
#ifndef WK_COMPILE_COMPILE_H
#define WK_COMPILE_COMPILE_H

#include "core/tracer.h"
#include "ops/census.h"

typedef struct wk_plan wk_plan;   /* a wk_object */
typedef struct wk_trace wk_trace; /* a wk_object */
typedef struct wk_job wk_job;     /* a wk_object */

/* Fills `stand_ins` with what the function is to be given: tensors over the arguments' memory that the trace can tell
   from any that the function captured. The caller installs the tracer in the thread's modes around the call. */
wk_trace *wk_trace_begin(wk_tensors arguments, wk_tensor **stand_ins);
wk_tracer *wk_trace_tracer(wk_trace *trace);

typedef struct wk_trace_outcome {
  const char *obstacle; /* why this function, with such arguments, can have no plan; or NULL */
  bool lost_history;    /* the results are in need of gradients, which the caller must see to, for */
  wk_tensors leaves;    /* the arguments and these. The list lasts until the trace ends */
} wk_trace_outcome;

/* Call with the tracer still installed. Replaces `results` by what the function's caller is to be given. */
bool wk_trace_take_results(wk_trace *trace, wk_tensor **results, int count, wk_trace_outcome *outcome);
/* Call with the tracer removed, once the function's other tensors are freed. The plan is retained for the caller. It is
   NULL after an obstacle, and also if the function set up some state, in which case its next call may give one. */
bool wk_trace_end(wk_trace *trace, wk_plan **made);

typedef enum wk_fit {
  WK_FITS,
  WK_OTHER_ARGUMENTS,
  WK_OTHER_MODES,
  WK_OTHER_GRADIENTS,
  WK_STALE,         /* for good: a captured tensor has become something else */
  WK_FITS_BUT_BUSY, /* with a job */
  WK_OVERLAPS,      /* it would write to memory that two of its tensors now share */
  WK_FIT_COUNT
} wk_fit;

wk_fit wk_plan_fit(const wk_plan *plan, wk_tensors arguments);
/* A number that grows whenever a captured tensor that the plan only reads is changed. */
uint64_t wk_plan_version(const wk_plan *plan);
int wk_plan_result_count(const wk_plan *plan);
wk_lister wk_list_plan;
/* For arguments that fit. */
bool wk_plan_run(wk_plan *plan, wk_tensors arguments, wk_tensor **results);

/* Line 0 is a summary; then there is one for each step. NULL past the last. */
const char *wk_plan_line(const wk_plan *plan, int line);

/* A replay that is advanced a little at a time, or by a thread of its own. */
wk_job *wk_job_start(wk_plan *plan, wk_tensors arguments, bool on_thread);
/* Works, or waits for the thread, for about as long. Returns false on an error, which ends the job. */
bool wk_job_advance(wk_job *job, double seconds, bool *done);
/* Finishes it first if need be. */
bool wk_job_results(wk_job *job, wk_tensors *results);
void wk_job_cancel(wk_job *job);

#endif
