#include "ops/graph.h"

#include <stdalign.h>
#include <string.h>

#include "ops/functions.h"
#include "ops/signature.h"
#include "ops/support.h"

static void destroy(void *object) {
  wk_node *node = object;
  for (int i = 0; i < node->copy_count; i++) wk_release(node->copies[i]);
  if (node->segment) wk_release(node->segment);
  if (node->custom) wk_release(node->custom);
  if (node->hooks) wk_release(node->hooks);
}

static _Thread_local uint64_t next_serial;

uint64_t wk_next_serial(void) { return next_serial; }

/* A node and all its lists are one allocation, handed out from the front. */
static void *carve(char **spare, size_t count, size_t size) {
  void *piece = *spare;
  *spare += (count * size + alignof(wk_value) - 1) & -alignof(wk_value);
  return piece;
}

static size_t list_bytes(const wk_value *value) {
  switch (value->type) {
    case WK_INTS_VALUE: return (size_t)value->ints.count * sizeof(int64_t);
    case WK_REALS_VALUE: return (size_t)value->reals.count * sizeof(double);
    case WK_STRING_VALUE: return strlen(value->string) + 1;
    default: return 0;
  }
}

/* Gives a value its own copy of what it borrows. Lists of anything and generators are of no use to a derivative. */
static void own(wk_value *value, char **spare) {
  size_t bytes = list_bytes(value);
  if (value->type == WK_LIST_VALUE || value->type == WK_GENERATOR_VALUE) *value = WK_DEFAULT;
  if (!bytes) return;
  void *copy = carve(spare, bytes, 1);
  if (value->type == WK_INTS_VALUE) value->ints.at = memcpy(copy, value->ints.at, bytes);
  if (value->type == WK_REALS_VALUE) value->reals.at = memcpy(copy, value->reals.at, bytes);
  if (value->type == WK_STRING_VALUE) value->string = memcpy(copy, value->string, bytes);
}

static wk_tensor *keep_copy(wk_node *node, const wk_tensor *tensor, bool with_data, int argument) {
  wk_tensor *copy = wk_retain(wk_tensor_alias(tensor));
  if (!copy) return NULL;
  node->copies[node->copy_count++] = copy;
  copy->is_number = tensor->is_number;
  if (!with_data && !wk_is_plain_number(copy)) WK_HOLD(copy->storage, NULL);
  if (with_data && tensor->storage)
    node->saved[node->saved_count++] = (wk_saved){copy, tensor->storage->version, argument};
  return copy;
}

void wk_stand_in_for_leaf(wk_tensor *alias, wk_tensor *leaf) {
  alias->history.leaf = wk_retain(leaf);
  atomic_fetch_add_explicit(&leaf->history.stand_ins, 1, memory_order_relaxed);
}

static void stand_in_for(wk_tensor *alias, wk_tensor *tensor) {
  wk_take_history(alias, tensor);
  if (!tensor->history.node) wk_stand_in_for_leaf(alias, tensor->history.leaf ? tensor->history.leaf : tensor);
}

static bool keep_argument(wk_node *node, int argument, bool with_data) {
  wk_value *value = &node->arg[argument];
  wk_tensors tensors = wk_tensors_in(value);
  wk_tensor **copies = node->copies + node->copy_count;
  for (int k = 0; k < tensors.count; k++) {
    wk_tensor *tensor = tensors.at[k], *copy = keep_copy(node, tensor, with_data, argument);
    if (!copy) return false;
    if (!tensor->history.requires_grad) continue;
    stand_in_for(copy, tensor);
    wk_tracer *tracer = wk_tracing();
    bool is_captured = tracer && tensor->storage && tensor->storage->trace != tracer->id;
    if (is_captured && copy->history.leaf && !tracer->use_leaf(tracer, copy->history.leaf)) return false;
    if (is_captured && copy->history.node && copy->history.node->trace != tracer->id)
      wk_obstruct_trace("it uses a tensor that is part of a graph from outside it");
    node->edges[node->edge_count++] = (wk_edge){copy, argument, k};
  }
  if (value->type == WK_TENSORS_VALUE) value->tensors.at = copies;
  if (value->type == WK_TENSOR_VALUE && tensors.count) value->tensor = copies[0];
  return true;
}

static bool keep_results(wk_node *node, wk_values results, unsigned saves) {
  for (int i = 0; i < results.count; i++) {
    bool with_data = saves >> WK_RESULT_BIT & 1 || (i > 0 && saves >> WK_EXTRAS_BIT & 1);
    bool is_tensor = results.at[i].type == WK_TENSOR_VALUE && results.at[i].tensor != WK_NONE;
    node->results[i] = is_tensor ? keep_copy(node, results.at[i].tensor, with_data, -1) : WK_NONE;
    if (!node->results[i]) return false;
  }
  node->result_count = results.count;
  for (int i = 0; i < results.count; i++) {
    if (node->results[i] == WK_NONE) continue;
    wk_history *history = &results.at[i].tensor->history;
    WK_HOLD(history->base, NULL);
    if (!wk_is_inexact(node->results[i]->dtype)) continue;
    WK_HOLD(history->node, node);
    history->output = (uint16_t)i;
    history->requires_grad = true;
  }
  return true;
}

wk_node *wk_record_results(const wk_call *call, wk_values results) {
  const wk_signature *signature = wk_signature_of(call->op);
  if (!signature) return NULL;
  size_t values = signature->count < 2 ? 2 : (size_t)signature->count, copies = (size_t)results.count, lists = 0;
  unsigned saves = 0;
  for (int i = 0; i < signature->count; i++) {
    wk_tensors tensors = wk_tensors_in(&call->arg[i]);
    copies += (size_t)tensors.count;
    lists += list_bytes(&call->arg[i]) + alignof(wk_value);
    for (int k = 0; k < tensors.count; k++) {
      if (!wk_history_refresh(tensors.at[k])) return NULL;
      if (tensors.at[k]->history.requires_grad) saves |= signature->parameters[i].saves;
    }
  }

  lists += (size_t)results.count * sizeof(wk_tensor *);
  size_t each_copy = sizeof(wk_tensor *) + sizeof(wk_edge) + sizeof(wk_saved);
  wk_node *node = wk_object_new(sizeof *node + values * sizeof(wk_value) + copies * each_copy + lists, destroy);
  if (!node) return NULL;
  *node = (wk_node){
      .object = node->object, .op = call->op, .serial = next_serial++, .trace = wk_tracing() ? wk_tracing()->id : 0};
  char *spare = (char *)(node + 1);
  node->arg = carve(&spare, values, sizeof(wk_value));
  node->copies = carve(&spare, copies, sizeof(wk_tensor *));
  node->results = carve(&spare, (size_t)results.count, sizeof(wk_tensor *));
  node->edges = carve(&spare, copies, sizeof(wk_edge));
  node->saved = carve(&spare, copies, sizeof(wk_saved));
  node->arg[1] = WK_DEFAULT;
  for (int i = 0; i < signature->count; i++) {
    node->arg[i] = call->arg[i];
    own(&node->arg[i], &spare);
    if (!keep_argument(node, i, saves >> i & 1)) return NULL;
  }
  return keep_results(node, results, saves) ? node : NULL;
}

/* A spent node is only ever walked through, and waits for the collector with nothing but its edges. The rest is reused
   while it is still in the cache. */
static void keep_only_edges(wk_node *node) {
  int kept = 0;
  for (int i = 0; i < node->copy_count; i++) {
    if (node->copies[i]->history.requires_grad)
      node->copies[kept++] = node->copies[i];
    else
      wk_release(node->copies[i]);
  }
  node->copy_count = kept;
}

void wk_node_spend(wk_node *node) {
  if (!node->saved_count && !(node->custom && node->custom->holds_tensors)) return;
  node->spent = true;
  for (int i = 0; i < node->saved_count; i++) WK_HOLD(node->saved[i].tensor->storage, NULL);
  node->saved_count = 0;
  if (node->hooks) WK_HOLD(node->hooks, NULL);
  if (node->custom) WK_HOLD(node->custom->backward, NULL);
  if (!node->custom && !node->segment) keep_only_edges(node);
}

static void move_retainer(wk_retainer *retainer, wk_node *to) {
  wk_retainer **link = retainer->node ? &retainer->node->retainers : NULL;
  while (link && *link != retainer) link = &(*link)->next;
  if (link) *link = retainer->next;
  if (to) {
    retainer->next = to->retainers;
    to->retainers = retainer;
  }
  WK_HOLD(retainer->node, to);
}

static void destroy_retainer(void *retainer) { move_retainer(retainer, NULL); }

bool wk_retain_grad(wk_tensor *tensor) {
  if (tensor->history.hooks) return true;
  wk_retainer *retainer = wk_object_new(sizeof *retainer, destroy_retainer);
  if (!retainer) return false;
  *retainer = (wk_retainer){.object = retainer->object, .tensor = tensor};
  move_retainer(retainer, tensor->history.node);
  tensor->history.hooks = wk_retain(retainer);
  return true;
}

void wk_take_history(wk_tensor *target, const wk_tensor *source) {
  if (target->history.hooks && target->history.node && source->history.node)
    move_retainer((wk_retainer *)target->history.hooks, source->history.node);
  else if (target->history.hooks && (target->history.node || source->history.node))
    WK_HOLD(target->history.hooks, NULL);
  target->history.output = source->history.output;
  target->history.requires_grad = source->history.requires_grad;
  WK_HOLD(target->history.node, source->history.node);
}

wk_tensor *wk_graph_alias(wk_tensor *tensor) {
  if (tensor == WK_NONE) return tensor;
  wk_tensor *alias = tensor && wk_history_refresh(tensor) ? wk_tensor_alias(tensor) : NULL;
  if (alias && tensor->history.requires_grad) stand_in_for(alias, tensor);
  return alias;
}

/* A node's copy of a leaf, or a compiled function's stand-in for one, has the leaf's gradient. */
static wk_tensor *grad_holder(wk_tensor *tensor, bool reads) {
  wk_tensor *holder = tensor->history.leaf ? tensor->history.leaf : tensor;
  wk_tracer *tracer = wk_tracing();
  return !tracer || tracer->touch_grad(tracer, holder, reads) ? holder : NULL;
}

wk_tensor *wk_grad_of(wk_tensor *tensor) {
  const wk_tensor *holder = grad_holder(tensor, true);
  return !holder ? NULL : holder->history.grad ? holder->history.grad : WK_NONE;
}

bool wk_set_grad(wk_tensor *tensor, wk_tensor *grad) {
  wk_tensor *holder = grad ? grad_holder(tensor, false) : NULL;
  if (holder) WK_HOLD(holder->history.grad, grad == WK_NONE ? NULL : grad);
  return holder;
}

bool wk_set_requires_grad(wk_tensor *tensor, bool wanted) {
  if (!wk_history_refresh(tensor)) return false;
  if (wanted && !wk_is_inexact(tensor->dtype))
    return wk_fail_tensor(tensor, WK_TYPE_ERROR,
                          "Only floating and complex tensors can require gradients, not %s" WK_HINT
                          "convert it with :float()",
                          wk_dtypes[tensor->dtype].name);
  if (tensor->history.node)
    return wanted || wk_fail_tensor(tensor, WK_RUNTIME_ERROR,
                                    "Only a leaf can stop requiring gradients" WK_HINT "use x:detach() instead");
  if (wanted != tensor->history.requires_grad && (tensor->is_parameter || !wk_tracing())) wk_note_change(tensor);
  if (wanted) WK_HOLD(tensor->history.base, NULL);
  tensor->history.requires_grad = wanted;
  return true;
}

/* Module:to gives a parameter other memory, which leaves its old views on their own. */
static wk_tensor *base_of(const wk_tensor *tensor) {
  wk_tensor *base = tensor->history.base;
  return base && base->storage == tensor->storage ? base : NULL;
}

void wk_record_view(wk_tensor *view, wk_tensor *source) {
  if (view == source || view->storage != source->storage) return;
  wk_tensor *base = base_of(source) ? base_of(source) : source;
  /* Taken with recording off, a view of something that requires a gradient stands apart, as if detached. */
  if (!wk_grad_enabled() && wk_requires_grad(source)) base = NULL;
  WK_HOLD(view->history.base, base);
  view->history.epoch = base ? base->history.epoch : 0;
}

/* The view of `whole` that lies in its memory as `part` does in its base's, whose first element is at `origin`. */
static wk_tensor *matching_view(wk_tensor *whole, const wk_tensor *part, int64_t origin) {
  if (!whole) return NULL;
  if (wk_is_complex(whole->dtype) && !wk_is_complex(part->dtype))
    return matching_view(WK_CALL(view_as_real, whole), part, 2 * origin);
  if (wk_is_complex(whole->dtype) == wk_is_complex(part->dtype))
    return wk_as_strided(whole, wk_shape(part), wk_strides(part), part->offset - origin + whole->offset);
  if (!wk_check_rank(part->ndim + 1)) return NULL;
  wk_dims sizes = wk_dims_of(wk_shape(part)), strides = wk_dims_of(wk_strides(part));
  for (int d = 0; d < strides.count; d++) strides.at[d] *= 2;
  sizes.at[sizes.count++] = 2;
  strides.at[strides.count++] = 1;
  int64_t offset = 2 * part->offset - origin + whole->offset;
  return WK_CALL(view_as_complex, wk_as_strided(whole, wk_list(&sizes), wk_list(&strides), offset));
}

bool wk_history_refresh(wk_tensor *tensor) {
  wk_tensor *base = base_of(tensor);
  if (!base || !base->history.requires_grad) return true;
  if (tensor->history.node && tensor->history.epoch == base->history.epoch) return true;
  bool was_enabled = wk_set_grad_enabled(true);
  const wk_tensor *fresh = matching_view(base, tensor, base->offset);
  wk_set_grad_enabled(was_enabled);
  if (!fresh) return false;
  wk_take_history(tensor, fresh);
  tensor->history.epoch = base->history.epoch;
  return true;
}

bool wk_check_recordable_write(const wk_tensor *target) {
  const wk_tensor *owner = base_of(target) ? base_of(target) : target;
  if (!owner->history.requires_grad || owner->history.node) return true;
  return wk_fail_tensor(target, WK_RUNTIME_ERROR,
                        "Cannot write to %s that requires a gradient while gradients are recorded" WK_HINT
                        "make the change inside wick.no_grad(function() ... end)",
                        owner == target ? "a leaf" : "a view of a leaf");
}

bool wk_is_private(wk_tensor *grad) {
  if (!wk_is_only_reference(grad) || grad->storage->exposed) return false;
  if (wk_requires_grad(grad)) {
    if (!grad->history.node || !wk_grad_enabled()) return false;
  } else if (grad->history.base && wk_is_only_reference(grad->history.base)) {
    WK_HOLD(grad->history.base, NULL);
  }
  return wk_is_only_reference(grad->storage) && wk_is_dense(grad);
}

wk_tensor *wk_place_in_zeros(wk_backward *b, int argument) {
  const wk_tensor *self = b->arg[argument].tensor;
  wk_tensor *whole = wk_new_zeroed(wk_shape(self), self->dtype, self->device);
  return wk_copy_(wk_invoke_again(b, whole), b->grad[0]) ? whole : NULL;
}

/* The gradient is laid out as the base is, so that the written part can be picked out by the same strides. Reusing it
   spares a loop that fills a tensor row by row a copy of the whole for each. */
static wk_tensor *overwrite_derivative(wk_backward *b, int argument) {
  const wk_tensor *base = b->arg[0].tensor, *part = b->arg[2].tensor;
  if (part == WK_NONE) return argument == 0 ? WK_NONE : b->grad[0];
  if (!b->memo[0] && wk_ints_equal(wk_strides(b->grad[0]), wk_strides(base)) && wk_is_private(b->grad[0]))
    b->memo[0] = b->grad[0];
  if (!b->memo[0])
    b->memo[0] =
        wk_copy_(wk_tensor_new_strided(wk_shape(base), wk_strides(base), base->dtype, base->device), b->grad[0]);
  wk_tensor *written = matching_view(b->memo[0], part, base->offset);
  if (!b->memo[1] && b->wanted & 2) b->memo[1] = wk_clone(written);
  if (argument == 1) return b->memo[1];
  return wk_zero_(written) ? b->memo[0] : NULL;
}

WK_FAMILY(graph, "The gradient graph")

WK_OPERATOR(overwrite, "Tensor self, Tensor source, Tensor part=None", .names = "", .derivative = overwrite_derivative,
            .doc = "What a tensor is after all of it, or the part that a view covers, has been overwritten.")

bool wk_record_write(wk_tensor *target, wk_tensor *source) {
  if (!source || !wk_history_refresh(source)) return false;
  wk_tensor *base = base_of(target) ? base_of(target) : target;
  if (!wk_is_inexact(target->dtype) || !(base->history.requires_grad || source->history.requires_grad)) return true;
  if (wk_tracing()) wk_note_change(base);
  bool whole = wk_same_view(target, base);
  /* A whole overwrite leaves the old history a zero gradient, which matters only if nothing else keeps the graph. */
  wk_tensor *old = whole && source->history.requires_grad ? wk_tensor_alias(base) : base;
  wk_tensor *part = whole ? WK_NONE : wk_tensor_alias(target), *after = wk_tensor_alias(base);
  if (!old || !part || !after) return false;
  wk_call call = {.op = &wk_op_overwrite, .results = 1, .result = {wk_box_tensor(after)}};
  call.arg[0] = wk_box_tensor(old);
  call.arg[1] = wk_box_tensor(source);
  call.arg[2] = wk_box_tensor(part);
  if (!wk_record(&call)) return false;
  wk_take_history(base, after);
  base->history.epoch++;
  return wk_history_refresh(target);
}
