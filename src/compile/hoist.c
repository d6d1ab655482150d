/* The passes that take steps out of a replay: those that nothing needs, and those that always give the same. */
#include "compile/plan.h"

/* What is derived from weights is a second copy of them, so it is bounded. */
enum { MOST_DERIVED_BUFFER = 32 << 20, MOST_DERIVED_BYTES = 256 << 20 };

/* An item kernel that only inspects its input has a 0-dim bool for an output. */
static bool is_check(const wk_step *step) {
  return step->launch.routine == WK_EACH_ITEM && step->operands[0]->ndim == 0 && step->operands[0]->dtype == WK_BOOL;
}

void wk_plan_prune(wk_plan *plan) {
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next) buffer->last = -1;
  for (int at = plan->step_count - 1; at >= 0; at--) {
    wk_step *step = &plan->steps[at];
    bool needed = is_check(step);
    for (int i = 0; i < step->launch.outputs.count; i++) {
      const wk_buffer *buffer = wk_buffer_of(step->operands[i]);
      needed |= buffer && step->operands[i]->numel &&
                (buffer->last >= 0 || (buffer->role != WK_TEMPORARY && buffer->role != WK_DERIVED));
    }
    step->dropped |= !needed;
    for (int i = 0; !step->dropped && i < step->count; i++)
      if (step->operands[i] != WK_NONE) wk_buffer_of(step->operands[i])->last = at;
  }
  wk_plan_survey(plan);
}

/* The setup runs before every other step, so a derived buffer must be complete before anything reads it. */
static bool may_be_constant(const wk_buffer *buffer) {
  switch (buffer->role) {
    case WK_LITERAL: return true;
    case WK_CAPTURED: return !buffer->written && !buffer->storage->exposed;
    case WK_TEMPORARY:
    case WK_DERIVED: return buffer->last_write <= buffer->first_read && buffer->bytes <= MOST_DERIVED_BUFFER;
    default: return false;
  }
}

/* Returns whether it found a buffer to vary that was thought constant. */
static bool spread_variation(wk_plan *plan) {
  bool spread = false;
  int64_t derived_bytes = 0;
  for (int at = 0; at < plan->step_count; at++) {
    wk_step *step = &plan->steps[at];
    bool varies = false;
    int64_t new_bytes = 0;
    for (int i = 0; i < step->count; i++) {
      const wk_buffer *buffer = wk_buffer_of(step->operands[i]);
      varies |= buffer && buffer->varies;
      if (buffer && i < step->launch.outputs.count && buffer->first == at) new_bytes += buffer->bytes;
    }
    varies |= derived_bytes + new_bytes > MOST_DERIVED_BYTES;
    step->in_setup = !varies;
    if (!varies) derived_bytes += new_bytes;
    for (int i = 0; varies && i < step->launch.outputs.count; i++) {
      wk_buffer *buffer = wk_buffer_of(step->operands[i]);
      if (!buffer) continue;
      spread |= !buffer->varies && buffer->first < at;
      buffer->varies = true;
    }
  }
  return spread;
}

void wk_plan_hoist(wk_plan *plan) {
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next) buffer->varies = !may_be_constant(buffer);
  while (spread_variation(plan)) continue;
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    if (buffer->role == WK_TEMPORARY || buffer->role == WK_DERIVED)
      buffer->role = buffer->varies ? WK_TEMPORARY : WK_DERIVED;
}
