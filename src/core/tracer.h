/* What the rest of wick tells a tracer (src/compile), which watches a computation in order to replay it. */
#ifndef WK_CORE_TRACER_H
#define WK_CORE_TRACER_H

#include "core/launch.h"
#include "core/thread.h"

typedef struct wk_tracer wk_tracer;
struct wk_tracer {
  uint32_t id; /* stamped on the storages and nodes that are made while it watches; never 0 */
  /* Why a replay would not do what was watched, as a phrase after "because"; NULL while one would. */
  const char *obstacle;
  bool ran_backward;
  bool (*launch)(wk_tracer *tracer, const wk_launch *launch);
  /* Fails unless the tensor's values would be the same in every replay. */
  bool (*read)(wk_tracer *tracer, const wk_tensor *tensor);
  /* Before a leaf's gradient is read, or else replaced. */
  bool (*touch_grad)(wk_tracer *tracer, wk_tensor *leaf, bool reads);
  /* When a leaf becomes an argument of a recorded call. */
  bool (*use_leaf)(wk_tracer *tracer, wk_tensor *leaf);
};

static inline wk_tracer *wk_tracing(void) { return wk_this_thread.modes.tracer; }

/* For work that is not a launch, and so would be missing from a replay. */
static inline void wk_obstruct_trace(const char *obstacle) {
  wk_tracer *tracer = wk_tracing();
  if (tracer && !tracer->obstacle) tracer->obstacle = obstacle;
}

/* Says that the work depends on where a tensor lies in its storage. A plan serves an argument wherever that lies. Of
   the storages that a trace makes, only the arguments' are exposed. */
static inline void wk_note_offset(const wk_tensor *tensor) {
  const wk_tracer *tracer = wk_tracing();
  if (tracer && tensor->storage && tensor->storage->trace == tracer->id && tensor->storage->exposed)
    wk_obstruct_trace("it depends on where an argument lies in its storage");
}

/* Says that a tensor is about to stand for something else: other memory, or another place in the graph. */
static inline void wk_note_change(const wk_tensor *tensor) {
  const wk_tracer *tracer = wk_tracing();
  if (!tensor->storage || (tracer && tensor->storage->trace == tracer->id)) return;
  tensor->storage->changes++;
  wk_obstruct_trace("it changes the shape, device or requires_grad of a tensor from outside it");
}

#endif
