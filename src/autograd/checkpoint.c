/* A checkpointed segment keeps its graph, and gives up only the data that its nodes saved. Computing it again yields a
   second graph of the same form, whose saved data moves into the first. So hooks, autograd.grad and higher orders
   work as they do with no checkpoint. */
#include "autograd/callbacks.h"
#include "autograd/engine.h"

typedef wk_segment_slot slot;

static void destroy(void *object) {
  wk_segment *segment = object;
  wk_release(segment->recompute);
  for (int i = 0; i < segment->count; i++) wk_release(segment->slots[i].tensor);
}

/* A checkpoint inside this one has already dealt with its nodes. */
static int saved_by(const wk_node *node) { return node->segment ? 0 : node->saved_count; }

static bool add_slot(wk_segment *segment, const wk_operator *op, const wk_tensor *tensor, uint64_t version) {
  wk_tensor *alias = wk_tensor_alias(tensor);
  if (!alias) return false;
  segment->slots[segment->count++] = (slot){op, wk_retain(alias), tensor->storage, version};
  if (op) WK_HOLD(alias->storage, NULL);
  return true;
}

bool wk_checkpoint(wk_tensors inputs, wk_tensors results, uint64_t since, wk_callback *recompute) {
  int node_count;
  wk_node **nodes = wk_nodes_since(results, since, &node_count);
  if (!nodes) return false;
  size_t count = (size_t)inputs.count;
  for (int n = 0; n < node_count; n++) count += (size_t)saved_by(nodes[n]);
  wk_segment *segment = wk_object_new(sizeof *segment + count * sizeof(slot), destroy);
  if (!segment) return false;
  segment->recompute = wk_retain(recompute);
  segment->fingerprint = wk_fingerprint(nodes, node_count, true);
  segment->input_count = inputs.count;
  segment->count = 0;
  for (int i = 0; i < inputs.count; i++)
    if (!add_slot(segment, NULL, inputs.at[i], inputs.at[i]->storage->version)) return false;
  for (int n = 0; n < node_count; n++)
    for (int i = 0; i < saved_by(nodes[n]); i++)
      if (!add_slot(segment, nodes[n]->op, nodes[n]->saved[i].tensor, nodes[n]->saved[i].version)) return false;

  for (int n = 0, at = inputs.count; n < node_count; n++) {
    wk_node *node = nodes[n];
    if (!saved_by(node)) continue;
    node->segment = wk_retain(segment);
    node->segment_at = at;
    at += node->saved_count;
    for (int i = 0; i < node->saved_count; i++)
      if (!wk_is_plain_number(node->saved[i].tensor)) WK_HOLD(node->saved[i].tensor->storage, NULL);
  }
  return true;
}

static bool check_inputs(const wk_segment *segment) {
  for (const slot *input = segment->slots; input < segment->slots + segment->input_count; input++)
    if (input->tensor->storage->version != input->version)
      return wk_fail(WK_RUNTIME_ERROR,
                     "An argument of a checkpointed function, of shape %s, has been modified in place since" WK_HINT
                     "change a clone of it, or call backward first",
                     wk_shape_text(input->tensor));
  return true;
}

static bool fits(const slot *slot, const wk_operator *op, const wk_tensor *tensor) {
  const wk_tensor *old = slot->tensor;
  return slot->op == op && old->dtype == tensor->dtype && wk_same_device(old->device, tensor->device) &&
         old->offset == tensor->offset && wk_ints_equal(wk_shape(old), wk_shape(tensor)) &&
         wk_ints_equal(wk_strides(old), wk_strides(tensor));
}

static bool fill_slots(wk_segment *segment, wk_node *const *nodes, int node_count) {
  slot *next = segment->slots + segment->input_count, *end = segment->slots + segment->count;
  for (int n = 0; n < node_count; n++)
    for (int i = 0; i < saved_by(nodes[n]); i++, next++) {
      const wk_tensor *fresh = nodes[n]->saved[i].tensor;
      if (next == end || !fits(next, nodes[n]->op, fresh)) return false;
      WK_HOLD(next->tensor->storage, fresh->storage);
      if (fresh->storage != next->origin) next->version = nodes[n]->saved[i].version;
    }
  return next == end;
}

static bool recompute(wk_segment *segment) {
  if (!check_inputs(segment)) return false;
  uint64_t since = wk_next_serial();
  wk_tensors results;
  if (!segment->recompute->call(segment->recompute, (wk_values){NULL, 0}, &results)) return false;
  int node_count;
  wk_node **nodes = wk_nodes_since(results, since, &node_count);
  if (!nodes) return false;
  if (wk_fingerprint(nodes, node_count, true) != segment->fingerprint || !fill_slots(segment, nodes, node_count))
    return wk_fail(
        WK_RUNTIME_ERROR,
        "A checkpointed function did other work when it was run again" WK_HINT
        "it must use the same operators, shapes and numbers; look for a mode or a variable that has changed");
  WK_HOLD(segment->recompute, NULL);
  return true;
}

/* What was not computed afresh keeps its first version, so a parameter that has changed is caught as in any node. */
bool wk_restore_saved(wk_node *node) {
  wk_segment *segment = wk_retain(node->segment);
  bool ok = !segment->recompute || recompute(segment);
  for (int i = 0; ok && node->segment && i < node->saved_count; i++) {
    const slot *waiting = &segment->slots[node->segment_at + i];
    node->saved[i].version = waiting->version;
    WK_HOLD(node->saved[i].tensor->storage, waiting->tensor->storage);
    WK_HOLD(waiting->tensor->storage, NULL);
  }
  if (ok) WK_HOLD(node->segment, NULL);
  wk_release(segment);
  return ok;
}
