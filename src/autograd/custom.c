/* Functions whose derivative the host supplies. */
#include <string.h>

#include "autograd/callbacks.h"
#include "ops/functions.h"
#include "ops/support.h"

enum { INPUTS, SAVED };

WK_FAMILY(custom, "Custom functions")

/* Only a node's description: the engine calls wk_custom_backward in place of a derivative. */
WK_OPERATOR(custom_function, "Tensors inputs, Tensors saved", .names = "", .saves = "saved",
            .doc = "A call of a function that has its own backward.")

static void destroy(void *object) { wk_release(((wk_custom *)object)->backward); }

static int position_in(wk_tensors tensors, const wk_tensor *tensor) {
  int at = tensors.count - 1;
  while (at >= 0 && tensors.at[at] != tensor) at--;
  return at;
}

/* A saved input that is also returned keeps its own history, unless it has been overwritten. */
static int saved_output(const wk_custom_call *call, const wk_tensor *saved) {
  int at = position_in(call->results, saved);
  if (at < 0 || call->roles.at[at] == WK_NOT_DIFFERENTIABLE || !wk_is_inexact(saved->dtype)) return -1;
  return call->roles.at[at] == WK_WRITTEN_INPUT || position_in(call->inputs, saved) < 0 ? at : -1;
}

static wk_custom *new_custom(const wk_custom_call *call) {
  size_t name_at = sizeof(wk_custom) + (size_t)call->saved.count * sizeof(int), name_size = strlen(call->name) + 1;
  wk_custom *custom = wk_object_new(name_at + name_size, destroy);
  if (!custom) return NULL;
  custom->backward = wk_retain(call->backward);
  custom->name = memcpy((char *)custom + name_at, call->name, name_size);
  custom->materializes = call->materializes;
  custom->holds_tensors = call->holds_tensors;
  for (int i = 0; i < call->saved.count; i++) custom->saved_outputs[i] = saved_output(call, call->saved.at[i]);
  return custom;
}

/* A result in an input's memory is copied: a later write to either would otherwise escape the other's history. */
static wk_tensor *own_result(const wk_custom_call *call, int at) {
  wk_tensor *result = call->results.at[at], *alias = wk_tensor_alias(result);
  if (call->roles.at[at] == WK_WRITTEN_INPUT) return wk_check_recordable_write(result) ? alias : NULL;
  for (int i = 0; i < call->inputs.count; i++)
    if (call->inputs.at[i]->storage == result->storage) return wk_clone(alias);
  return alias;
}

wk_tensor **wk_record_custom(const wk_custom_call *call) {
  int count = call->results.count;
  if (count > UINT16_MAX) return wk_fail(WK_VALUE_ERROR, "A function gives at most %d tensors", UINT16_MAX);
  wk_tensor **results = wk_scratch((size_t)count, sizeof(wk_tensor *));
  wk_value *boxed = wk_scratch((size_t)count, sizeof *boxed);
  wk_custom *custom = new_custom(call);
  if (!results || !boxed || !custom) return NULL;
  for (int i = 0; i < count; i++) {
    if (!(results[i] = own_result(call, i))) return NULL;
    boxed[i] = wk_box_tensor(results[i]);
  }
  wk_call recorded = {.op = &wk_op_custom_function, .arg = {wk_box_tensors(call->inputs), wk_box_tensors(call->saved)}};
  wk_node *node = wk_record_results(&recorded, (wk_values){boxed, count});
  if (!node) return NULL;
  node->custom = wk_retain(custom);
  /* Saved tensors keep their histories, but no gradient flows to them. */
  while (node->edge_count && node->edges[node->edge_count - 1].argument == SAVED) node->edge_count--;
  for (int i = 0; i < count; i++) {
    if (call->roles.at[i] == WK_NOT_DIFFERENTIABLE) wk_take_history(results[i], WK_NONE);
    if (call->roles.at[i] == WK_WRITTEN_INPUT && !wk_record_write(call->results.at[i], results[i])) return NULL;
  }
  return results;
}

static wk_tensor *unpack_saved(wk_node *node, int at) {
  wk_tensor *saved = node->arg[SAVED].tensors.at[at];
  int output = node->custom->saved_outputs[at];
  if (output < 0 || !wk_grad_enabled()) return wk_graph_alias(saved);
  wk_tensor *alias = wk_tensor_alias(saved);
  if (alias) alias->history = (wk_history){.node = wk_retain(node), .output = (uint16_t)output, .requires_grad = true};
  return alias;
}

static wk_tensor *incoming(const wk_node *node, int at, wk_tensor *grad) {
  const wk_tensor *result = node->results[at];
  return grad                         ? grad
         : node->custom->materializes ? wk_new_zeroed(wk_shape(result), result->dtype, result->device)
                                      : WK_NONE;
}

static bool check_gradient(const wk_node *node, const wk_tensor *grad, const wk_tensor *input) {
  return grad == WK_NONE || wk_broadcasts_to(wk_shape(input), wk_shape(grad)) ||
         wk_fail(WK_SHAPE_ERROR,
                 "%s.backward gave a gradient of shape %s for an input of shape %s" WK_HINT
                 "it returns one gradient, or nil, for each argument of forward, in order",
                 wk_node_name(node), wk_shape_text(grad), wk_shape_text(input));
}

bool wk_custom_backward(wk_node *node, wk_tensor *const *grads, wk_values wanted, wk_tensors *gradients) {
  wk_tensors inputs = node->arg[INPUTS].tensors;
  int saved_count = node->arg[SAVED].tensors.count, count = saved_count + node->result_count;
  wk_tensor **given = wk_scratch((size_t)count, sizeof(wk_tensor *));
  if (!given) return false;
  for (int i = 0; i < count; i++) {
    given[i] = i < saved_count ? unpack_saved(node, i) : incoming(node, i - saved_count, grads[i - saved_count]);
    if (!given[i]) return false;
  }
  wk_tensors saved = {given, saved_count}, results = {given + saved_count, node->result_count};
  wk_callback *backward = node->custom->backward;
  if (!backward->call(backward, WK_VALUES(saved, results, wanted), gradients)) return false;
  if (gradients->count != inputs.count)
    return wk_fail(WK_RUNTIME_ERROR, "%s.backward can no longer be called", wk_node_name(node));
  for (int e = 0; e < node->edge_count; e++)
    if (!check_gradient(node, gradients->at[node->edges[e].item], node->edges[e].input)) return false;
  return true;
}
