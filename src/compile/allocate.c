/* Gives every buffer its memory: temporaries share one arena for each device. */
#include "compile/plan.h"

enum { CPU_ALIGNMENT = 64, GPU_ALIGNMENT = 256 };

static int64_t footprint(const wk_buffer *buffer) {
  int64_t alignment = buffer->device.type == WK_CPU ? CPU_ALIGNMENT : GPU_ALIGNMENT;
  return (buffer->bytes + alignment - 1) & -alignment;
}

/* The buffers in use, in order of their offsets. */
typedef struct tenants {
  wk_buffer **at;
  int count;
} tenants;

/* Takes the first gap that is wide enough, and evicts those that ended before the step. Returns where it ends. */
static int64_t place(tenants *live, wk_buffer *buffer, int step) {
  int kept = 0, position = -1;
  int64_t free_from = 0;
  for (int i = 0; i < live->count; i++) {
    wk_buffer *tenant = live->at[i];
    if (tenant->last < step) continue;
    if (position < 0 && tenant->offset - free_from >= footprint(buffer)) position = kept;
    if (position < 0) free_from = tenant->offset + footprint(tenant);
    live->at[kept++] = tenant;
  }
  if (position < 0) position = kept;
  for (int i = kept; i > position; i--) live->at[i] = live->at[i - 1];
  live->at[position] = buffer;
  live->count = kept + 1;
  buffer->offset = free_from;
  return free_from + footprint(buffer);
}

/* It is exposed, so that nothing is cached from memory that is about to be something else. */
static bool give_proxy(wk_buffer *buffer) {
  buffer->storage = wk_retain(wk_storage_wrap(buffer->device, NULL, buffer->bytes, NULL, NULL));
  return buffer->storage;
}

static bool is_unplaced(const wk_buffer *buffer) {
  return buffer && buffer->role == WK_TEMPORARY && buffer->last >= 0 && !buffer->storage;
}

static bool make_arena(wk_plan *plan, wk_device device, size_t buffer_count) {
  tenants live = {wk_scratch(buffer_count, sizeof(wk_buffer *)), 0};
  if (!live.at) return false;
  int64_t bytes = 0;
  for (int at = 0; at < plan->step_count; at++)
    for (int i = 0; i < plan->steps[at].count; i++) {
      wk_buffer *buffer = wk_buffer_of(plan->steps[at].operands[i]);
      if (!is_unplaced(buffer) || !wk_same_device(buffer->device, device)) continue;
      int64_t end = place(&live, buffer, at);
      if (end > bytes) bytes = end;
      if (!give_proxy(buffer)) return false;
    }
  wk_storage *arena = wk_storage_new(device, bytes + CPU_ALIGNMENT);
  if (!arena) return false;
  plan->held[plan->held_count++] = wk_retain(arena);
  plan->arena_bytes += bytes;
  char *start = arena->data + -(uintptr_t)arena->data % CPU_ALIGNMENT;
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    if (buffer->role == WK_TEMPORARY && buffer->storage && wk_same_device(buffer->device, device))
      buffer->storage->data = start + buffer->offset;
  return true;
}

static bool provide(wk_plan *plan, wk_buffer *buffer, size_t buffer_count) {
  switch (buffer->role) {
    case WK_CAPTURED: plan->captured[plan->captured_count++] = buffer; return true;
    case WK_RESULT: plan->fresh[plan->fresh_count++] = buffer; return give_proxy(buffer);
    case WK_ARGUMENT: return give_proxy(buffer);
    case WK_TEMPORARY: return !is_unplaced(buffer) || make_arena(plan, buffer->device, buffer_count);
    case WK_DERIVED:
      if (buffer->last < 0) return true;
      plan->derived_bytes += buffer->bytes;
      buffer->storage = wk_retain(wk_storage_new(buffer->device, buffer->bytes));
      return buffer->storage;
    default: return true;
  }
}

bool wk_plan_allocate(wk_plan *plan) {
  size_t count = 0;
  for (const wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next) count++;
  plan->captured = wk_plan_memory(plan, count, sizeof(wk_buffer *));
  plan->fresh = wk_plan_memory(plan, count, sizeof(wk_buffer *));
  plan->held = wk_plan_memory(plan, (size_t)WK_DEVICE_TYPE_COUNT * WK_MAX_DEVICES, sizeof(wk_object *));
  if (!plan->captured || !plan->fresh || !plan->held) return false;
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    if (!provide(plan, buffer, count)) return false;
  for (int at = 0; at < plan->step_count; at++) {
    const wk_step *step = &plan->steps[at];
    plan->setup_count += step->in_setup;
    for (int i = 0; i < step->count; i++) {
      wk_buffer *buffer = wk_buffer_of(step->operands[i]);
      if (!buffer) continue;
      step->operands[i]->storage = buffer->storage;
      buffer->feeds_setup |= step->in_setup;
    }
  }
  return true;
}
