/* The parts of a graph that call the host: hooks, custom functions and checkpoints. */
#ifndef WK_AUTOGRAD_CALLBACKS_H
#define WK_AUTOGRAD_CALLBACKS_H

#include "ops/graph.h"

/* The callback is given the tensor's finished gradient, and may give another. One that runs after accumulation is given
   the leaf. */
bool wk_add_hook(wk_tensor *tensor, wk_callback *callback, bool after_accumulation);
/* `grads` has a retained gradient, or NULL, for each result. */
bool wk_run_hooks(wk_hook *first, wk_tensor **grads);
bool wk_run_accumulation_hooks(wk_tensor *leaf);
/* For a list that is no tensor's. Its hooks are those that run after accumulation, and are given no leaf. */
bool wk_append_hook(wk_hook **list, wk_callback *callback, uint16_t output, bool after_accumulation);
bool wk_run_final_hooks(wk_hook *first);

/* From a hook: has the callback run once the outermost backward pass has succeeded. `is_new` says that this pass did
   not have it yet. */
bool wk_after_backward(wk_callback *callback, bool *is_new);
/* From a hook: whether the outermost backward pass leads to the leaf's gradient. */
bool wk_backward_reaches(const wk_tensor *leaf);

typedef enum wk_result_role { WK_COMPUTED, WK_WRITTEN_INPUT, WK_NOT_DIFFERENTIABLE } wk_result_role;

/* A call that the host has made with recording off. */
typedef struct wk_custom_call {
  const char *name;
  /* Is given lists of the saved tensors, the results' gradients, and the positions from 1 of the inputs whose gradients
     are wanted. It gives a gradient, or none, for each input. */
  wk_callback *backward;
  wk_tensors inputs, saved, results;
  wk_ints roles; /* of the results */
  bool materializes, holds_tensors;
} wk_custom_call;

/* Records the call, and gives the tensors that stand for its results in the graph. The scope owns the array. */
wk_tensor **wk_record_custom(const wk_custom_call *call);
bool wk_custom_backward(wk_node *node, wk_tensor *const *grads, wk_values wanted, wk_tensors *gradients);

/* Frees the data saved by the nodes, from serial number `since` on, that lead to `results`. The first of them that
   backward reaches calls `recompute`, which must compute the results again from the same `inputs`. */
bool wk_checkpoint(wk_tensors inputs, wk_tensors results, uint64_t since, wk_callback *recompute);
/* For a node that has a segment. */
bool wk_restore_saved(wk_node *node);

#endif
