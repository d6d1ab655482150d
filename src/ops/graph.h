/* Recording the gradient graph. src/autograd walks it.

   A node keeps its own copy of each tensor argument: an alias that freezes the geometry and the history of that
   moment. The copy is also the graph's edge: its history names the node and output that computed the argument, or the
   leaf that it is. A copy has a storage only if the derivative needs the data. */
#ifndef WK_OPS_GRAPH_H
#define WK_OPS_GRAPH_H

#include "core/tracer.h"
#include "ops/operator.h"

/* Where one gradient goes. */
typedef struct wk_edge {
  wk_tensor *input; /* the node's copy */
  int argument;
  int item; /* its place in a list */
} wk_edge;

/* A copy whose data was saved. */
typedef struct wk_saved {
  wk_tensor *tensor;
  uint64_t version; /* of its storage, then */
  int argument;     /* -1 for a result */
} wk_saved;

typedef struct wk_node {
  wk_object object;
  const wk_operator *op;
  wk_value *arg; /* as many as the operator has parameters, and at least two */
  int copy_count;
  wk_tensor **copies; /* all of them, for the node to release */
  int edge_count;
  wk_edge *edges; /* for the arguments that require gradients, in order */
  int saved_count;
  wk_saved *saved;
  int result_count;
  wk_tensor *results[WK_MAX_RESULTS]; /* copies with no history, which would be a cycle; WK_NONE for other values */
  uint32_t trace;                     /* the tracer that saw it made, or 0 */
  bool spent;                         /* backward has freed what it saved */
  wk_object *attachment;              /* what a node that is no plain operator keeps; released with it */
  wk_object *hooks;                   /* on its results; released with it */
} wk_node;

/* Brings a view's history up to date after a recorded write to its base. Read a history only after this. */
bool wk_history_refresh(wk_tensor *tensor);

static inline bool wk_requires_grad(const wk_tensor *tensor) {
  const wk_history *history = &tensor->history;
  return history->requires_grad || (history->base && history->base->history.requires_grad);
}

/* Makes the node for a finished call, and makes it the history of the inexact results, which must be new tensors. */
wk_node *wk_record(wk_call *call);

/* Ties a new view to the base of `source`. */
void wk_record_view(wk_tensor *view, wk_tensor *source);

/* The only ways to a tensor's .grad, so that a compiled function knows of it. WK_NONE is no gradient. The gradient
   must have the tensor's shape, dtype and device. */
wk_tensor *wk_grad_of(wk_tensor *tensor);
bool wk_set_grad(wk_tensor *tensor, wk_tensor *grad);

/* Makes `target` stand in the graph where `source` does. */
void wk_take_history(wk_tensor *target, const wk_tensor *source);

/* For a leaf of an inexact dtype. A view becomes a leaf of its own. */
bool wk_set_requires_grad(wk_tensor *tensor, bool wanted);

/* Whether a recorded write may go to this tensor: not if it is a leaf that requires a gradient, or a view of one. */
bool wk_check_recordable_write(const wk_tensor *target);
/* Records that `target` now holds the values of `source`. If target is a view, this rebases its base's history. */
bool wk_record_write(wk_tensor *target, wk_tensor *source);

/* Frees the saved data, and marks the node spent if there was any. */
void wk_node_spend(wk_node *node);

#endif
