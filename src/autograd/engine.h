/* The backward pass. */
#ifndef WK_AUTOGRAD_ENGINE_H
#define WK_AUTOGRAD_ENGINE_H

#include "ops/graph.h"

typedef struct wk_backward_request {
  wk_tensors roots;
  wk_tensors gradients; /* one for each root, or none; WK_NONE means 1, for a root of one element */
  wk_tensors inputs;    /* if there are any, only their gradients are computed */
  wk_tensor **captured; /* if given, receives the gradient of each input, or WK_NONE, and no .grad changes */
  bool retain_graph, create_graph;
} wk_backward_request;

bool wk_run_backward(const wk_backward_request *request);

/* That it requires a gradient. It brings the history up to date. */
bool wk_check_in_graph(wk_tensor *tensor);

/* The nodes that the roots lead to whose serial is `since` or later, in an order that depends only on how they are
   joined. The scope owns the array. */
wk_node **wk_nodes_since(wk_tensors roots, uint64_t since, int *count);
/* A hash of the plain numbers that the nodes were given as operands, in any order, and perhaps of their other scalars.
 */
uint64_t wk_fingerprint(wk_node *const *nodes, int count, bool with_settings);

#endif
