#include "compile/plan.h"

#include <limits.h>
#include <stdalign.h>
#include <string.h>

enum { BLOCK_BYTES = 32 << 10 };

typedef struct wk_block {
  struct wk_block *next;
  size_t used, size;
  alignas(max_align_t) char data[];
} wk_block;

void *wk_plan_memory(wk_plan *plan, size_t count, size_t size) {
  size_t bytes = (count * size + alignof(max_align_t) - 1) & -alignof(max_align_t);
  wk_block *block = plan->memory;
  if (!block || bytes > block->size - block->used) {
    size_t room = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
    if (!(block = wk_malloc(sizeof *block + room))) return NULL;
    *block = (wk_block){plan->memory, 0, room};
    plan->memory = block;
  }
  block->used += bytes;
  return memset(block->data + block->used - bytes, 0, bytes);
}

static void destroy(void *object) {
  wk_plan *plan = object;
  for (const wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next) wk_release(buffer->storage);
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next) wk_release(effect->leaf);
  for (int i = 0; i < plan->held_count; i++) wk_release(plan->held[i]);
  for (int i = 0; i < plan->stage_count; i++) wk_release(plan->stages[i].own);
  wk_release(plan->recording);
  wk_release(plan->workspace.storage);
  wk_free(plan->steps);
  for (wk_block *block = plan->memory, *next; block; block = next) {
    next = block->next;
    wk_free(block);
  }
}

void wk_list_plan(wk_census *census, const void *object) {
  const wk_plan *plan = object;
  for (const wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    if (buffer->role == WK_CAPTURED) wk_census_count(census, buffer->storage, NULL);
  for (const wk_grad_effect *effect = plan->effects; effect; effect = effect->next)
    wk_census_count(census, effect->leaf, wk_list_tensor);
}

wk_plan *wk_plan_new(void) {
  wk_plan *plan = wk_object_new(sizeof *plan, destroy);
  if (plan) *plan = (wk_plan){.object = plan->object, .modes = wk_this_thread.modes};
  return plan;
}

int wk_plan_result_count(const wk_plan *plan) { return plan->result_count; }

wk_buffer *wk_plan_add_buffer(wk_plan *plan, wk_role role, wk_device device, int64_t bytes) {
  wk_buffer *buffer = wk_plan_memory(plan, 1, sizeof *buffer);
  if (!buffer) return NULL;
  *buffer = (wk_buffer){.role = role, .device = device, .bytes = bytes, .next = plan->buffers};
  buffer->varies = role == WK_ARGUMENT || role == WK_CAPTURED;
  return plan->buffers = buffer;
}

/* A routine may retain and release a view, which must never be destroyed for it. */
wk_view *wk_plan_view(wk_plan *plan, wk_buffer *buffer, const wk_tensor *like) {
  wk_view *view = buffer ? wk_plan_memory(plan, 1, sizeof *view) : NULL;
  if (!view) return NULL;
  view->buffer = buffer;
  wk_tensor *tensor = memcpy(&view->tensor, like, sizeof *like);
  tensor->object = (wk_object){.references = INT_MAX / 2};
  tensor->storage = NULL;
  tensor->history = (wk_history){0};
  return view;
}

static bool make_room(wk_plan *plan) {
  if (plan->step_count < plan->step_room) return true;
  int room = plan->step_room ? 2 * plan->step_room : 16;
  wk_step *steps = wk_malloc((size_t)room * sizeof *steps);
  if (!steps) return false;
  if (plan->step_count) memcpy(steps, plan->steps, (size_t)plan->step_count * sizeof *steps);
  wk_free(plan->steps);
  plan->steps = steps;
  plan->step_room = room;
  return true;
}

/* Lists have a little room to spare, for a pass to add an addend or an activation. */
wk_step *wk_plan_insert(wk_plan *plan, int at, const wk_launch *launch) {
  int outputs = launch->outputs.count, inputs = launch->inputs.count;
  wk_tensor **operands = wk_plan_memory(plan, (size_t)outputs + (size_t)inputs + WK_MAP_INPUTS, sizeof(wk_tensor *));
  int64_t *ints = wk_plan_memory(plan, (size_t)launch->ints.count, sizeof *ints);
  double *reals = wk_plan_memory(plan, (size_t)launch->reals.count, sizeof *reals);
  if (!operands || !ints || !reals || !make_room(plan)) return NULL;
  for (int i = 0; i < outputs + inputs; i++) {
    operands[i] = i < outputs ? launch->outputs.at[i] : launch->inputs.at[i - outputs];
    if (!operands[i]) return NULL;
  }
  for (int i = 0; i < launch->ints.count; i++) ints[i] = launch->ints.at[i];
  for (int i = 0; i < launch->reals.count; i++) reals[i] = launch->reals.at[i];

  wk_step *step = &plan->steps[at];
  memmove(step + 1, step, (size_t)(plan->step_count++ - at) * sizeof *step);
  *step = (wk_step){.launch = *launch, .operands = operands, .count = outputs + inputs};
  step->launch.outputs.at = operands;
  step->launch.inputs.at = operands + outputs;
  step->launch.ints.at = ints;
  step->launch.reals.at = reals;
  return step;
}

void wk_plan_survey(wk_plan *plan) {
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next) {
    buffer->first = buffer->first_read = buffer->first_write = INT_MAX;
    buffer->last = buffer->last_write = -1;
  }
  int count = 0;
  for (int i = 0; i < plan->step_count; i++)
    if (!plan->steps[i].dropped) plan->steps[count++] = plan->steps[i];
  plan->step_count = count;
  for (int at = 0; at < count; at++) {
    const wk_step *step = &plan->steps[at];
    for (int i = 0; i < step->count; i++) {
      wk_buffer *buffer = wk_buffer_of(step->operands[i]);
      if (!buffer) continue;
      if (buffer->first > at) buffer->first = at;
      buffer->last = at;
      int *first = i < step->launch.outputs.count ? &buffer->first_write : &buffer->first_read;
      if (*first > at) *first = at;
      if (i < step->launch.outputs.count) buffer->last_write = at;
    }
  }
}

bool wk_covers_buffer(const wk_tensor *view) {
  return view->numel * wk_element_size(view) == wk_buffer_of(view)->bytes && wk_is_dense(view);
}
