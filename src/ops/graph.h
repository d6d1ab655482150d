/* Recording the gradient graph. src/autograd walks it.

   A node keeps its own copy of each tensor argument: an alias that freezes the geometry and the history of that
   moment. The copy is also the graph's edge: its history names the node and output that computed the argument, or the
   leaf that it is. A copy has a storage only if the derivative needs the data, or it is a plain number. */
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

/* A function of the host's that backward calls. It runs in the grad mode of its caller. */
typedef struct wk_callback wk_callback;
struct wk_callback {
  wk_object object;
  /* The scope owns the results, among which WK_NONE is nil. NULL once the host has withdrawn the function. */
  bool (*call)(wk_callback *callback, wk_values arguments, wk_tensors *results);
};

/* Hooks form a list, in history.hooks of a leaf or in the hooks of a node. */
typedef struct wk_hook {
  wk_object object;
  struct wk_hook *next;  /* retained */
  wk_callback *callback; /* retained */
  int output;            /* which of a node's results it watches */
  bool after_accumulation;
} wk_hook;

/* Gives a tensor that is no leaf a .grad. The tensor owns it, and it follows the tensor from node to node. */
typedef struct wk_retainer {
  wk_object object;
  wk_tensor *tensor;
  struct wk_node *node;     /* retained */
  struct wk_retainer *next; /* of the same node */
} wk_retainer;

/* The derivative of a function that the host defines. */
typedef struct wk_custom {
  wk_object object;
  wk_callback *backward; /* retained */
  const char *name;
  bool materializes;   /* a result that had no gradient gets zeros */
  bool holds_tensors;  /* beyond those that its node saved */
  int saved_outputs[]; /* for each saved tensor, which result it is, or -1 */
} wk_custom;

typedef struct wk_segment_slot {
  const wk_operator *op; /* that saved it; NULL for an input of the segment */
  wk_tensor *tensor;     /* retained; an alias that has a storage only while it is an input or waits for its node */
  const void *origin;    /* the storage that it first had; only ever compared */
  uint64_t version;
} wk_segment_slot;

/* The nodes of one checkpoint share it; see autograd/checkpoint.c. */
typedef struct wk_segment {
  wk_object object;
  wk_callback *recompute; /* retained; NULL once it has run */
  uint64_t fingerprint;   /* of its nodes */
  int input_count, count;
  wk_segment_slot slots[]; /* the inputs, then what each node saved */
} wk_segment;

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
  wk_tensor **results; /* copies with no history, which would be a cycle; WK_NONE for other values */
  uint64_t serial;     /* counts the thread's nodes */
  uint32_t trace;      /* the tracer that saw it made, or 0 */
  bool spent;          /* backward has freed what it saved */
  int segment_at;      /* where its saved tensors are in the segment */
  wk_segment *segment; /* retained; the checkpoint that has taken away its saved data, if one has */
  wk_custom *custom;   /* retained; NULL for an operator */
  wk_object *hooks;    /* retained; on its results */
  wk_retainer *retainers;
} wk_node;

static inline const char *wk_node_name(const wk_node *node) { return node->custom ? node->custom->name : node->op->id; }

static inline bool wk_is_plain_number(const wk_tensor *tensor) {
  return tensor->is_number && tensor->ndim == 0 && tensor->device.type == WK_CPU && !wk_is_complex(tensor->dtype);
}

/* The serial number that the thread's next node will have. */
uint64_t wk_next_serial(void);

/* Brings a view's history up to date after a recorded write to its base. Read a history only after this. */
bool wk_history_refresh(wk_tensor *tensor);

static inline bool wk_requires_grad(const wk_tensor *tensor) {
  const wk_history *history = &tensor->history;
  return history->requires_grad || (history->base && history->base->history.requires_grad);
}

/* Makes the node for a finished call, and makes it the history of the inexact results, which must be new tensors. */
wk_node *wk_record_results(const wk_call *call, wk_values results);
static inline wk_node *wk_record(const wk_call *call) {
  return wk_record_results(call, (wk_values){call->result, call->results});
}

/* Ties a new view to the base of `source`. */
void wk_record_view(wk_tensor *view, wk_tensor *source);

/* The only ways to a tensor's .grad, so that a compiled function knows of it. WK_NONE is no gradient. The gradient
   must have the tensor's shape, dtype and device. */
wk_tensor *wk_grad_of(wk_tensor *tensor);
bool wk_set_grad(wk_tensor *tensor, wk_tensor *grad);

static inline bool wk_is_only_reference(void *object) { return atomic_load(&((wk_object *)object)->references) == 1; }

/* Whether the holder of one reference to a gradient may overwrite it. A derivative may ask this of the one it is given.
 */
bool wk_is_private(wk_tensor *grad);

/* The derivative of a view of some of a tensor's elements, each once. The engine knows it by its address. */
wk_derivative wk_place_in_zeros;

/* Makes `target` stand in the graph where `source` does. */
void wk_take_history(wk_tensor *target, const wk_tensor *source);

/* A new tensor with the same memory, which stands in the graph where `tensor` does. WK_NONE passes through. */
wk_tensor *wk_graph_alias(wk_tensor *tensor);

/* Makes the gradients that reach `alias` go to the leaf. */
void wk_stand_in_for_leaf(wk_tensor *alias, wk_tensor *leaf);

/* The hooks on a leaf that graphs hold. One that has since been given a node has a retainer in their place. */
static inline wk_hook *wk_hooks_of_leaf(const wk_tensor *leaf) {
  return leaf->history.node ? NULL : (wk_hook *)leaf->history.hooks;
}

/* Has backward fill the .grad of a tensor that has a node. */
bool wk_retain_grad(wk_tensor *tensor);

/* For a leaf of an inexact dtype. A view becomes a leaf of its own. */
bool wk_set_requires_grad(wk_tensor *tensor, bool wanted);

/* Whether a recorded write may go to this tensor: not if it is a leaf that requires a gradient, or a view of one. */
bool wk_check_recordable_write(const wk_tensor *target);
/* Records that `target` now holds the values of `source`. If target is a view, this rebases its base's history. */
bool wk_record_write(wk_tensor *target, wk_tensor *source);

/* Frees the saved data. If there was any, the node cannot run again, so it lets go of its callbacks too. */
void wk_node_spend(wk_node *node);

#endif
