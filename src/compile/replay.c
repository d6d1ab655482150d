/* Checks that a plan still holds, and runs it. */
#include <string.h>

#include "compile/plan.h"
#include "ops/graph.h"

static bool matches(const wk_pattern *pattern, const wk_tensor *tensor) {
  const wk_tensor *model = &pattern->view->tensor;
  if (tensor->dtype != model->dtype || !wk_same_device(tensor->device, model->device) ||
      !wk_ints_equal(wk_shape(tensor), wk_shape(model)) || wk_requires_grad(tensor) != pattern->requires_grad ||
      (pattern->requires_grad && pattern->is_leaf != (tensor->history.requires_grad && !tensor->history.node)))
    return false;
  return tensor->contiguous ? model->contiguous : wk_ints_equal(wk_strides(tensor), wk_strides(model));
}

static wk_tensor *leaf_of(const wk_grad_effect *effect, wk_tensors arguments) {
  return effect->leaf ? effect->leaf : arguments.at[effect->argument];
}

static bool is_hazard(const wk_buffer *a, const wk_buffer *b) { return a->written || b->written; }

static bool clashes_with_captured(const wk_plan *plan, const wk_buffer *buffer, const wk_tensor *tensor) {
  for (int i = 0; i < plan->captured_count; i++)
    if (plan->captured[i]->storage == tensor->storage && is_hazard(buffer, plan->captured[i])) return true;
  return false;
}

/* The plan took each argument and gradient for memory of its own, which matters only where one side is written. */
static wk_fit check_overlaps(const wk_plan *plan, wk_tensors arguments) {
  for (int i = 0; i < arguments.count; i++) {
    const wk_buffer *buffer = plan->arguments[i].view->buffer;
    for (int k = 0; k < i; k++) {
      const wk_buffer *other = plan->arguments[k].view->buffer;
      if (other != buffer && is_hazard(buffer, other) && wk_may_overlap(arguments.at[i], arguments.at[k]))
        return arguments.at[i] == arguments.at[k] ? WK_OTHER_ARGUMENTS : WK_OVERLAPS;
    }
    if (clashes_with_captured(plan, buffer, arguments.at[i])) return WK_OVERLAPS;
    for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next)
      if (effect->leaf == arguments.at[i] ||
          (effect->before.view && is_hazard(buffer, effect->before.view->buffer) &&
           wk_may_overlap(arguments.at[i], leaf_of(effect, arguments)->history.grad)))
        return WK_OVERLAPS;
  }
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next) {
    const wk_tensor *grad = effect->before.view ? leaf_of(effect, arguments)->history.grad : NULL;
    /* A captured storage is held by the plan too, which spares most gradients the search. */
    if (grad && grad->storage->object.references > 1 && clashes_with_captured(plan, effect->before.view->buffer, grad))
      return WK_OVERLAPS;
  }
  return WK_FITS;
}

uint64_t wk_plan_version(const wk_plan *plan) {
  uint64_t sum = 0;
  for (int i = 0; i < plan->captured_count; i++) {
    const wk_storage *storage = plan->captured[i]->storage;
    sum += plan->captured[i]->written ? 0 : storage->version + storage->changes;
  }
  return sum;
}

wk_fit wk_plan_fit(const wk_plan *plan, wk_tensors arguments) {
  for (int i = 0; i < plan->captured_count; i++)
    if (plan->captured[i]->storage->changes != plan->captured[i]->changes) return WK_STALE;
  if (arguments.count != plan->argument_count) return WK_OTHER_ARGUMENTS;
  for (int i = 0; i < arguments.count; i++) {
    const wk_pattern *pattern = &plan->arguments[i];
    if (pattern->same_as >= 0 ? arguments.at[i] != arguments.at[pattern->same_as] : !matches(pattern, arguments.at[i]))
      return WK_OTHER_ARGUMENTS;
  }
  const wk_modes *now = &wk_this_thread.modes, *then = &plan->modes;
  if (now->no_grad != then->no_grad || memcmp(&now->autocast, &then->autocast, sizeof now->autocast) != 0 ||
      now->default_float64 != then->default_float64 || !wk_same_device(now->default_device, then->default_device))
    return WK_OTHER_MODES;
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next) {
    const wk_tensor *grad = leaf_of(effect, arguments)->history.grad;
    if (effect->reads && (effect->before.view ? !grad || !matches(&effect->before, grad) : grad != NULL))
      return WK_OTHER_GRADIENTS;
  }
  if (plan->busy) return WK_FITS_BUT_BUSY;
  return plan->writes_outside || plan->effects ? check_overlaps(plan, arguments) : WK_FITS;
}

static bool bind(wk_buffer *buffer, const wk_tensor *tensor) {
  wk_storage *storage = tensor->storage;
  if (!wk_storage_settle(storage) || (buffer->written && !wk_storage_begin_write(storage))) return false;
  buffer->bound = wk_retain(storage);
  buffer->storage->data = storage->data ? wk_data(tensor) : NULL;
  return true;
}

static void unbind(wk_buffer *buffer) {
  wk_release(buffer->bound);
  buffer->bound = NULL;
}

static bool set_up(wk_plan *plan) {
  for (int i = 0; i < plan->captured_count && plan->setup_count; i++) {
    wk_buffer *buffer = plan->captured[i];
    if (buffer->feeds_setup && (buffer->version != buffer->storage->version || buffer->storage->exposed))
      plan->is_set_up = false;
    buffer->version = buffer->storage->version;
  }
  for (int at = 0; at < plan->setup_count && !plan->is_set_up; at++)
    if (!wk_replay_step(plan, at)) return false;
  return plan->is_set_up = true;
}

static bool bind_all(wk_plan *plan, wk_tensors arguments) {
  for (int i = 0; i < plan->fresh_count; i++) {
    wk_buffer *buffer = plan->fresh[i];
    if (!(buffer->bound = wk_retain(wk_storage_new(buffer->device, buffer->bytes)))) return false;
    buffer->storage->data = buffer->bound->data;
  }
  for (int i = 0; i < arguments.count; i++)
    if (plan->arguments[i].same_as < 0 && !bind(plan->arguments[i].view->buffer, arguments.at[i])) return false;
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next)
    if (effect->before.view && !bind(effect->before.view->buffer, leaf_of(effect, arguments)->history.grad))
      return false;
  return true;
}

bool wk_replay_begin(wk_plan *plan, wk_tensors arguments) {
  plan->busy = true;
  return (set_up(plan) && bind_all(plan, arguments)) || wk_replay_end(plan, arguments, NULL);
}

bool wk_replay_step(wk_plan *plan, int at) {
  wk_scope scope = wk_scope_open();
  wk_workspace_lend(&plan->workspace);
  bool ok = wk_run(&plan->steps[at].launch);
  wk_workspace_lend(NULL);
  if (wk_this_thread.owned != scope.below) wk_scope_close(scope, NULL);
  return ok;
}

bool wk_replay_steps(wk_plan *plan) {
  for (int at = plan->setup_count; at < plan->step_count; at++)
    if (!wk_replay_step(plan, at)) return false;
  return true;
}

static wk_tensor *realize(const wk_view *view) {
  wk_tensor *tensor = wk_tensor_alias(&view->tensor);
  if (tensor) tensor->storage = wk_retain(view->buffer->bound);
  return tensor;
}

static bool deliver(const wk_plan *plan, wk_tensors arguments, wk_tensor **results) {
  for (int i = 0; i < plan->result_count; i++)
    if (!(results[i] = realize(plan->results[i]))) return false;
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next)
    if (effect->replaces && !wk_set_grad(leaf_of(effect, arguments), effect->after ? realize(effect->after) : WK_NONE))
      return false;
  return true;
}

bool wk_replay_end(wk_plan *plan, wk_tensors arguments, wk_tensor **results) {
  bool ok = results && deliver(plan, arguments, results);
  for (int i = 0; i < plan->fresh_count; i++) unbind(plan->fresh[i]);
  for (int i = 0; i < plan->argument_count; i++) unbind(plan->arguments[i].view->buffer);
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next)
    if (effect->before.view) unbind(effect->before.view->buffer);
  if (ok) wk_workspace_grow(&plan->workspace);
  plan->busy = false;
  return ok;
}

bool wk_plan_run(wk_plan *plan, wk_tensors arguments, wk_tensor **results) {
  return wk_replay_begin(plan, arguments) && wk_replay_end(plan, arguments, wk_replay_at_once(plan) ? results : NULL);
}
