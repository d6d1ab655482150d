/* Orders the graph, checks it, and only then runs it, so a graph that cannot be differentiated changes nothing.
   Nothing here recurses. */
#include "autograd/engine.h"

#include <string.h>

#include "autograd/callbacks.h"
#include "core/hashing.h"
#include "ops/functions.h"
#include "ops/signature.h"
#include "ops/support.h"
#include "ops/watch.h"

/* A node or a leaf. */
typedef struct vertex {
  wk_node *node;
  wk_tensor *leaf;
  int next_edge;                  /* while it is being explored */
  int parent;                     /* the vertex that it was reached from */
  bool is_input;                  /* the request names one of its results */
  bool runs;                      /* its derivative leads to a gradient that is wanted */
  wk_tensor *few[WK_MAX_RESULTS]; /* the gradient of each result, retained; NULL until one arrives */
  wk_tensor **many;               /* in place of `few`, for a node with more results; the scope owns it */
} vertex;

static int result_count(const vertex *v) { return v->node ? v->node->result_count : 1; }
static wk_tensor **grads_of(vertex *v) { return v->many ? v->many : v->few; }

enum { NO_VERTEX = -1 };

typedef struct pass {
  const wk_backward_request *request;
  uint64_t since; /* the edges of older nodes are not followed */
  vertex *vertices;
  int count, capacity;
  int *slots;    /* an open hash table of 2 * capacity places in `vertices`, from 1 */
  int *finished; /* places in `vertices`, each after all that it leads to; they run from the last */
  int finished_count;
  wk_hook *final_hooks; /* to run at its end, if it is the outermost */
} pass;

static const void *key_of(const wk_tensor *tensor) {
  const wk_history *history = &tensor->history;
  return history->node ? (const void *)history->node : history->leaf ? history->leaf : tensor;
}

static const void *vertex_key(const vertex *v) { return v->node ? (const void *)v->node : v->leaf; }

static int *slot_for(const pass *pass, const void *key) {
  size_t mask = 2 * (size_t)pass->capacity - 1, at = wk_first_slot((uintptr_t)key) & mask;
  while (pass->slots[at] && vertex_key(&pass->vertices[pass->slots[at] - 1]) != key) at = (at + 1) & mask;
  return &pass->slots[at];
}

static vertex *vertex_of(const pass *pass, const wk_tensor *tensor) {
  int place = *slot_for(pass, key_of(tensor));
  return place ? &pass->vertices[place - 1] : NULL;
}

static bool grow(pass *pass) {
  size_t capacity = pass->capacity ? 2 * (size_t)pass->capacity : 32;
  vertex *vertices = wk_malloc(capacity * (sizeof *vertices + 3 * sizeof(int)));
  if (!vertices) return false;
  int *finished = (int *)(vertices + capacity);
  if (pass->count) {
    memcpy(vertices, pass->vertices, (size_t)pass->count * sizeof *vertices);
    memcpy(finished, pass->finished, (size_t)pass->finished_count * sizeof *finished);
  }
  wk_free(pass->vertices);
  pass->vertices = vertices;
  pass->finished = finished;
  pass->capacity = (int)capacity;
  pass->slots = memset(finished + capacity, 0, 2 * capacity * sizeof(int));
  for (int i = 0; i < pass->count; i++) *slot_for(pass, vertex_key(&vertices[i])) = i + 1;
  return true;
}

/* The vertex holds a reference, as a hook may let go of the graph. */
static bool add_vertex(pass *pass, const wk_tensor *tensor, int parent) {
  if (pass->count == pass->capacity && !grow(pass)) return false;
  wk_node *node = tensor->history.node;
  wk_tensor **many = NULL;
  if (node && node->result_count > WK_MAX_RESULTS &&
      !(many = wk_scratch((size_t)node->result_count, sizeof(wk_tensor *))))
    return false;
  void *key = wk_retain((void *)key_of(tensor));
  pass->vertices[pass->count] = (vertex){.node = node, .leaf = node ? NULL : key, .parent = parent, .many = many};
  int *slot = slot_for(pass, key);
  *slot = ++pass->count;
  return true;
}

/* Depth first. */
static bool explore(pass *pass, const wk_tensor *root) {
  if (vertex_of(pass, root)) return true;
  if (!add_vertex(pass, root, NO_VERTEX)) return false;
  for (int at = pass->count - 1; at != NO_VERTEX;) {
    vertex *v = &pass->vertices[at];
    if (!v->node || v->next_edge == v->node->edge_count || v->node->serial < pass->since) {
      pass->finished[pass->finished_count++] = at;
      at = v->parent;
      continue;
    }
    const wk_tensor *input = v->node->edges[v->next_edge++].input;
    if (vertex_of(pass, input)) continue;
    if (!add_vertex(pass, input, at)) return false;
    at = pass->count - 1;
  }
  return true;
}

static bool is_wanted(const pass *pass, const vertex *v) {
  return v->runs || v->is_input || (v->leaf && !pass->request->inputs.count && v->leaf->history.requires_grad);
}

static bool check_saved(const wk_node *node) {
  if (node->spent)
    return wk_fail(WK_RUNTIME_ERROR,
                   "An earlier backward has freed what %s saved for its gradient" WK_HINT
                   "pass {retain_graph = true} to the first one, or detach what is carried from step to step",
                   wk_node_name(node));
  for (int i = 0; i < node->saved_count && !node->segment; i++) {
    const wk_saved *saved = &node->saved[i];
    if (saved->tensor->storage->version == saved->version) continue;
    return wk_fail(WK_RUNTIME_ERROR,
                   "A tensor that %s saved for its gradient has been modified in place since: '%s', of shape %s" WK_HINT
                   "change a clone of it, use the form without the underscore, or call backward first",
                   wk_node_name(node),
                   saved->argument < 0 ? "result" : wk_signature_of(node->op)->parameters[saved->argument].name,
                   wk_shape_text(saved->tensor));
  }
  return true;
}

static bool choose_nodes(const pass *pass) {
  for (int i = 0; i < pass->finished_count; i++) {
    vertex *v = &pass->vertices[pass->finished[i]];
    for (int e = 0; v->node && !v->runs && e < v->node->edge_count; e++)
      v->runs = is_wanted(pass, vertex_of(pass, v->node->edges[e].input));
    if (v->runs && !check_saved(v->node)) return false;
  }
  return true;
}

static bool add_to(wk_tensor **sum, wk_tensor *grad) {
  if (grad && *sum) grad = !wk_grad_enabled() && wk_is_private(*sum) ? wk_add_(*sum, grad) : wk_add(*sum, grad);
  if (grad) WK_HOLD(*sum, grad);
  return grad;
}

/* Adds a view's gradient to its part of the sum alone, so that a loop over n rows costs n rows and not n tensors. */
static bool add_to_part(wk_tensor **sum, const wk_backward *b) {
  wk_tensor *own = wk_is_private(*sum) ? *sum : wk_clone(*sum);
  if (own) WK_HOLD(*sum, own);
  return wk_add_(wk_invoke_again(b, own), b->grad[0]);
}

static wk_tensor *conform(wk_tensor *grad, const wk_tensor *input) {
  if (grad == WK_NONE) return wk_new_zeroed(wk_shape(input), input->dtype, input->device);
  if (grad && !wk_ints_equal(wk_shape(grad), wk_shape(input)))
    grad = wk_broadcasts_to(wk_shape(input), wk_shape(grad)) ? wk_sum_to_size(grad, wk_shape(input))
                                                             : wk_expand(grad, wk_shape(input));
  return wk_on_device(wk_cast(grad, input->dtype), input->device);
}

/* Adds to a tensor's .grad. `grad` may become it, if nothing else refers to its memory. */
static bool add_to_grad(wk_tensor *tensor, wk_tensor *grad) {
  wk_tensor *held = wk_grad_of(tensor);
  /* The tensor may have been given other memory since the graph was recorded. */
  if (!held || !wk_check_shape(grad, wk_shape(tensor)) || !(grad = conform(grad, tensor))) return false;
  if (held != WK_NONE) return wk_grad_enabled() ? wk_set_grad(tensor, wk_add(held, grad)) : wk_add_(held, grad) != NULL;
  bool adopts = wk_is_private(grad) && grad->contiguous == tensor->contiguous &&
                (grad->contiguous || wk_ints_equal(wk_strides(grad), wk_strides(tensor))) &&
                grad->numel * wk_element_size(grad) == grad->storage->bytes;
  if (!adopts) grad = wk_copy_(wk_tensor_new_like(tensor, tensor->dtype, WK_PRESERVE_FORMAT), grad);
  return wk_set_grad(tensor, grad);
}

/* A saved result is kept without its history, which it needs back if its gradient is to be differentiated. */
static wk_tensor *result_of(wk_node *node, int output) {
  wk_tensor *result = node->results[output];
  if (!wk_grad_enabled() || !result->storage || !wk_is_inexact(result->dtype)) return result;
  result = wk_tensor_alias(result);
  if (result)
    result->history = (wk_history){.node = wk_retain(node), .output = (uint16_t)output, .requires_grad = true};
  return result;
}

static bool run_operator(const pass *pass, vertex *v) {
  wk_node *node = v->node;
  wk_backward b = {.op = node->op, .arg = node->arg};
  bool conjugates = node->op->flags & WK_HOLOMORPHIC && wk_is_complex(node->results[0]->dtype);
  for (int i = 0; i < WK_MAX_RESULTS; i++) {
    b.result[i] = i < node->result_count ? result_of(node, i) : WK_NONE;
    b.grad[i] = !v->few[i] ? WK_NONE : conjugates ? wk_conj(v->few[i]) : v->few[i];
    /* The pass has yet to hand an input's gradient over, so the derivative must not find it private. */
    if (v->is_input) b.grad[i] = wk_graph_alias(b.grad[i]);
    if (!b.result[i] || !b.grad[i]) return false;
  }
  for (int e = 0; e < node->edge_count; e++)
    if (is_wanted(pass, vertex_of(pass, node->edges[e].input))) b.wanted |= 1U << node->edges[e].argument;
  for (int e = 0; e < node->edge_count; e++) {
    const wk_edge *edge = &node->edges[e];
    vertex *target = vertex_of(pass, edge->input);
    if (!is_wanted(pass, target)) continue;
    wk_tensor **sum = &grads_of(target)[edge->input->history.output];
    if (*sum && node->op->derivative == wk_place_in_zeros) return add_to_part(sum, &b);
    b.item = edge->item;
    wk_tensor *grad = conform(node->op->derivative(&b, edge->argument), edge->input);
    if (!add_to(sum, conjugates ? wk_conj(grad) : grad)) return false;
  }
  return true;
}

static bool run_custom(const pass *pass, vertex *v) {
  wk_node *node = v->node;
  wk_value *wanted = wk_scratch((size_t)node->edge_count, sizeof *wanted);
  if (!wanted) return false;
  int count = 0;
  for (int e = 0; e < node->edge_count; e++)
    if (is_wanted(pass, vertex_of(pass, node->edges[e].input)))
      wanted[count++] = wk_box_integer(node->edges[e].item + 1);
  wk_tensors gradients;
  if (!wk_custom_backward(node, grads_of(v), (wk_values){wanted, count}, &gradients)) return false;
  for (int e = 0; e < node->edge_count; e++) {
    const wk_edge *edge = &node->edges[e];
    vertex *target = vertex_of(pass, edge->input);
    wk_tensor *grad = gradients.at[edge->item];
    if (grad == WK_NONE || !is_wanted(pass, target)) continue;
    if (!add_to(&grads_of(target)[edge->input->history.output], conform(grad, edge->input))) return false;
  }
  return true;
}

static bool run_node(const pass *pass, vertex *v) {
  wk_node *node = v->node;
  if ((node->segment && !wk_restore_saved(node)) || !check_saved(node)) return false;
  if (wk_tracing() && node->trace != wk_tracing()->id)
    wk_obstruct_trace("its backward pass runs through a graph from outside it");
  wk_span span;
  bool is_watched = wk_is_watched();
  if (is_watched && !wk_span_open(&span, wk_node_name(node), " backward", true)) return false;
  bool ok = node->custom ? run_custom(pass, v) : run_operator(pass, v);
  if (!(is_watched ? wk_span_close(&span, ok) : ok)) return false;
  if (!pass->request->retain_graph) wk_node_spend(node);
  return true;
}

static bool accumulate(wk_tensor *tensor, wk_tensor *grad) {
  return add_to_grad(tensor, grad) && (tensor->history.node || wk_run_accumulation_hooks(tensor));
}

static bool is_accumulated_input(const wk_backward_request *request, const wk_tensor *tensor) {
  for (int i = 0; i < request->inputs.count && !request->captured; i++)
    if (request->inputs.at[i] == tensor) return true;
  return false;
}

/* The tensors are gathered first, as an allocation may run the collector, which may end a retainer. */
static bool fill_retainers(const pass *pass, vertex *v) {
  size_t count = 0;
  for (const wk_retainer *each = v->node->retainers; each; each = each->next) count++;
  wk_tensor **tensors = wk_scratch(count, sizeof(wk_tensor *));
  if (!tensors) return false;
  count = 0;
  for (const wk_retainer *each = v->node->retainers; each; each = each->next)
    tensors[count++] = wk_retain(each->tensor);
  bool ok = true;
  for (size_t i = 0; i < count; i++) {
    wk_tensor *grad = grads_of(v)[tensors[i]->history.output];
    if (ok && grad && !is_accumulated_input(pass->request, tensors[i]))
      ok = (grad = wk_clone(grad)) && add_to_grad(tensors[i], grad);
    wk_release(tensors[i]);
  }
  return ok;
}

static void drop_gradients(vertex *v) {
  wk_tensor **grads = grads_of(v);
  for (int i = 0; i < result_count(v); i++)
    if (grads[i]) WK_HOLD(grads[i], NULL);
}

static bool run_vertex(const pass *pass, vertex *v) {
  bool reached = false;
  for (int i = 0; i < result_count(v); i++) reached |= grads_of(v)[i] != NULL;
  if (!reached || !is_wanted(pass, v)) return true;
  wk_scope scope = wk_scope_open();
  wk_hook *hooks = v->node ? (wk_hook *)v->node->hooks : wk_hooks_of_leaf(v->leaf);
  bool ok = (!hooks || wk_run_hooks(hooks, grads_of(v))) &&
            (!v->node || !v->node->retainers || fill_retainers(pass, v)) &&
            (v->node && v->runs ? run_node(pass, v) : v->is_input || accumulate(v->leaf, v->few[0]));
  wk_scope_close(scope, NULL);
  if (!v->is_input) drop_gradients(v);
  return ok;
}

static wk_tensor *root_gradient(wk_tensor *root, wk_tensor *given) {
  if (given != WK_NONE)
    return wk_check_shape(given, wk_shape(root)) && wk_check_device(given, root->device) ? wk_cast(given, root->dtype)
                                                                                         : NULL;
  if (root->numel != 1 || wk_is_complex(root->dtype))
    return wk_fail_tensor(root, WK_RUNTIME_ERROR,
                          "Only one real number has a gradient without being given one, not %s of shape %s" WK_HINT
                          "reduce it first, as with :sum(), or pass a gradient of its shape",
                          wk_dtypes[root->dtype].name, wk_shape_text(root));
  return wk_assign(wk_tensor_new_like(root, root->dtype, WK_PRESERVE_FORMAT), wk_integer(1));
}

bool wk_check_in_graph(wk_tensor *tensor) {
  return wk_history_refresh(tensor) &&
         (tensor->history.requires_grad ||
          wk_fail_tensor(tensor, WK_RUNTIME_ERROR,
                         "The tensor does not require a gradient" WK_HINT
                         "compute it outside wick.no_grad, from parameters or from tensors with requires_grad = true"));
}

static bool plan(pass *pass) {
  const wk_backward_request *request = pass->request;
  if (request->gradients.count && request->gradients.count != request->roots.count)
    return wk_fail(WK_VALUE_ERROR, "Expected a gradient for each of %d tensors but got %d", request->roots.count,
                   request->gradients.count);
  if (!grow(pass)) return false;
  for (int i = 0; i < request->roots.count; i++) {
    wk_tensor *root = request->roots.at[i], *given = request->gradients.count ? request->gradients.at[i] : WK_NONE;
    if (!wk_check_in_graph(root) || !explore(pass, root) ||
        !add_to(&grads_of(vertex_of(pass, root))[root->history.output], root_gradient(root, given)))
      return false;
  }
  for (int i = 0; i < request->inputs.count; i++) {
    if (!wk_check_in_graph(request->inputs.at[i])) return false;
    vertex *v = vertex_of(pass, request->inputs.at[i]);
    if (v) v->is_input = true;
  }
  return choose_nodes(pass);
}

static bool deliver_inputs(const pass *pass) {
  const wk_backward_request *request = pass->request;
  for (int i = 0; i < request->inputs.count; i++) {
    wk_tensor *input = request->inputs.at[i];
    vertex *v = vertex_of(pass, input);
    wk_tensor **grad = v && grads_of(v)[input->history.output] ? &grads_of(v)[input->history.output] : NULL;
    if (request->captured) {
      /* The pass lets go of its gradients, so each is handed over as a new tensor that the scope owns. */
      bool shares = grad && !wk_requires_grad(*grad) && wk_is_private(*grad);
      request->captured[i] = !grad ? WK_NONE : shares ? wk_tensor_alias(*grad) : wk_clone(*grad);
      if (!request->captured[i]) return false;
    } else if (grad) {
      if (!accumulate(input, *grad)) return false;
      WK_HOLD(*grad, NULL);
    }
  }
  return true;
}

static void end_pass(const pass *pass) {
  for (int i = 0; i < pass->count; i++) {
    drop_gradients(&pass->vertices[i]);
    wk_release(pass->vertices[i].node);
    wk_release(pass->vertices[i].leaf);
  }
  wk_free(pass->vertices);
}

static _Thread_local pass *outermost;

bool wk_after_backward(wk_callback *callback, bool *is_new) {
  if (!outermost) return wk_fail(WK_RUNTIME_ERROR, "No backward pass is running");
  wk_obstruct_trace("its backward pass ends with a callback, as that of a DistributedDataParallel does");
  const wk_hook *hook = outermost->final_hooks;
  while (hook && hook->callback != callback) hook = hook->next;
  *is_new = !hook;
  return hook || wk_append_hook(&outermost->final_hooks, callback, 0, true);
}

bool wk_backward_reaches(const wk_tensor *leaf) {
  const vertex *v = outermost && !outermost->request->captured ? vertex_of(outermost, leaf) : NULL;
  return v && is_wanted(outermost, v);
}

bool wk_run_backward(const wk_backward_request *request) {
  pass pass = {.request = request};
  if (!outermost) outermost = &pass;
  if (wk_tracing()) wk_tracing()->ran_backward = true;
  bool was_enabled = wk_set_grad_enabled(request->create_graph), ok = plan(&pass);
  for (int i = pass.finished_count - 1; ok && i >= 0; i--) ok = run_vertex(&pass, &pass.vertices[pass.finished[i]]);
  ok = ok && deliver_inputs(&pass);
  if (outermost == &pass) outermost = NULL;
  end_pass(&pass);
  if (pass.final_hooks) {
    ok = ok && wk_run_final_hooks(pass.final_hooks);
    wk_release(pass.final_hooks);
  }
  wk_set_grad_enabled(was_enabled);
  return ok;
}

wk_node **wk_nodes_since(wk_tensors roots, uint64_t since, int *count) {
  pass pass = {.since = since};
  bool ok = grow(&pass);
  for (int i = 0; ok && i < roots.count; i++) ok = wk_history_refresh(roots.at[i]) && explore(&pass, roots.at[i]);
  wk_node **nodes = ok ? wk_scratch((size_t)pass.count, sizeof(wk_node *)) : NULL;
  *count = 0;
  for (int i = 0; nodes && i < pass.count; i++) {
    wk_node *node = pass.vertices[i].node;
    if (node && node->serial >= since) nodes[(*count)++] = node;
  }
  end_pass(&pass);
  return nodes;
}
