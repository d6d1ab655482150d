/* Hooks on a tensor's gradient. */
#include "autograd/callbacks.h"
#include "autograd/engine.h"
#include "ops/support.h"

static void destroy(void *object) {
  wk_hook *hook = object;
  wk_release(hook->next);
  wk_release(hook->callback);
}

/* Unlinks the withdrawn hooks on the way, so that adding and removing hooks for ever takes no more memory. */
static wk_hook **end_of(wk_hook **link) {
  while (*link)
    if ((*link)->callback->call)
      link = &(*link)->next;
    else
      WK_HOLD(*link, (*link)->next);
  return link;
}

bool wk_append_hook(wk_hook **list, wk_callback *callback, uint16_t output, bool after_accumulation) {
  wk_hook *hook = wk_object_new(sizeof *hook, destroy);
  if (!hook) return false;
  *hook = (wk_hook){.object = hook->object,
                    .callback = wk_retain(callback),
                    .output = output,
                    .after_accumulation = after_accumulation};
  *end_of(list) = wk_retain(hook);
  return true;
}

/* The start of the list that a tensor's hooks are in. */
static wk_hook **hooks_of(wk_tensor *tensor) {
  wk_history *history = &tensor->history;
  if (history->node) return (wk_hook **)&history->node->hooks;
  bool stands_for_leaf = history->leaf && !history->leaf->history.node;
  return (wk_hook **)(stands_for_leaf ? &history->leaf->history.hooks : &history->hooks);
}

bool wk_add_hook(wk_tensor *tensor, wk_callback *callback, bool after_accumulation) {
  if (!wk_check_in_graph(tensor)) return false;
  if (after_accumulation && tensor->history.node)
    return wk_fail(WK_RUNTIME_ERROR, "Only a leaf accumulates a gradient" WK_HINT "use x:register_hook instead");
  if (!tensor->history.node) wk_note_change(tensor);
  return wk_append_hook(hooks_of(tensor), callback, tensor->history.output, after_accumulation);
}

static bool replace_gradient(wk_callback *callback, wk_tensor **grad) {
  wk_tensors given;
  if (!callback->call(callback, WK_VALUES(*grad), &given)) return false;
  if (given.count == 0 || given.at[0] == WK_NONE) return true;
  const wk_tensor *old = *grad, *replacement = given.at[0];
  if (!wk_ints_equal(wk_shape(old), wk_shape(replacement)))
    return wk_fail(WK_SHAPE_ERROR, "A hook gave a gradient of shape %s in place of one of shape %s",
                   wk_shape_text(replacement), wk_shape_text(old));
  if (!wk_check_dtype(replacement, old->dtype) || !wk_check_device(replacement, old->device))
    return wk_fail(wk_last_error()->kind, "%s from a hook", wk_last_error()->message);
  WK_HOLD(*grad, given.at[0]);
  return true;
}

/* Each hook is held while it runs, as it may remove itself or any other. With a leaf, they are its later hooks. */
static bool run_each(wk_hook *first, wk_tensor **grads, wk_tensor *leaf) {
  wk_hook *hook = wk_retain(first);
  bool ok = true;
  while (ok && hook) {
    wk_callback *callback = hook->callback;
    wk_tensors ignored;
    if (callback->call && hook->after_accumulation && leaf)
      ok = callback->call(callback, WK_VALUES(leaf), &ignored);
    else if (callback->call && !hook->after_accumulation && grads && grads[hook->output])
      ok = replace_gradient(callback, &grads[hook->output]);
    WK_HOLD(hook, hook->next);
  }
  wk_release(hook);
  return ok;
}

bool wk_run_hooks(wk_hook *first, wk_tensor **grads) { return run_each(first, grads, NULL); }

bool wk_run_accumulation_hooks(wk_tensor *leaf) { return run_each(*hooks_of(leaf), NULL, leaf); }

bool wk_run_final_hooks(wk_hook *first) { return run_each(first, NULL, WK_NONE); }
