/* The backward pass. */
#ifndef WK_AUTOGRAD_ENGINE_H
#define WK_AUTOGRAD_ENGINE_H

#include "ops/graph.h"

/* Hooks form a list, in history.hooks of a leaf or in the hooks of a node. */
typedef struct wk_hook wk_hook;
struct wk_hook {
  wk_object object;
  wk_hook *next; /* retained */
  int output;    /* which of a node's results it watches */
  /* Sees a finished gradient, and returns it or another in its place. NULL once the hook is removed. */
  wk_tensor *(*run)(wk_hook *hook, wk_tensor *grad);
};

typedef struct wk_backward_request {
  wk_tensors roots;
  wk_tensors gradients; /* one for each root, or none; WK_NONE means 1, for a root of one element */
  wk_tensors inputs;    /* if there are any, only their gradients are computed */
  wk_tensor **captured; /* if given, receives the gradient of each input, or WK_NONE, and no .grad changes */
  bool retain_graph, create_graph;
} wk_backward_request;

bool wk_run_backward(const wk_backward_request *request);

/* Adds to a tensor's .grad. `grad` may become it, if nothing else refers to its memory. */
bool wk_accumulate_grad(wk_tensor *tensor, wk_tensor *grad);

#endif
