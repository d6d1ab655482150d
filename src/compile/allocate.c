/* Gives every buffer its memory: temporaries share one arena for each device. */
#include <string.h>

#include "compile/plan.h"

enum { CPU_ALIGNMENT = 64, GPU_ALIGNMENT = 256 };

static int64_t footprint(const wk_buffer *buffer) {
  int64_t alignment = buffer->device.type == WK_CPU ? CPU_ALIGNMENT : GPU_ALIGNMENT;
  return (buffer->bytes + alignment - 1) & -alignment;
}

typedef struct gap {
  int64_t start, end;
} gap;

/* The free parts of an arena, in order. None touches the next, and the last has no end. */
typedef struct gaps {
  gap *at;
  int count;
} gaps;

static void remove_gap(gaps *room, int i) {
  memmove(room->at + i, room->at + i + 1, (size_t)(--room->count - i) * sizeof(gap));
}

/* Takes the first gap that is wide enough. Returns where the buffer ends. */
static int64_t place(gaps *room, wk_buffer *buffer) {
  int i = 0;
  while (i + 1 < room->count && room->at[i].end - room->at[i].start < footprint(buffer)) i++;
  buffer->offset = room->at[i].start;
  buffer->is_tenant = buffer->bytes > 0;
  int64_t end = room->at[i].start += footprint(buffer);
  if (i + 1 < room->count && end == room->at[i].end) remove_gap(room, i);
  return end;
}

static void evict(gaps *room, wk_buffer *buffer) {
  int i = room->count - 1;
  while (i > 0 && room->at[i - 1].start > buffer->offset) i--;
  memmove(room->at + i + 1, room->at + i, (size_t)(room->count++ - i) * sizeof(gap));
  room->at[i] = (gap){buffer->offset, buffer->offset + footprint(buffer)};
  buffer->is_tenant = false;
  for (int later = i + 1; later >= i && later > 0; later--) {
    if (room->at[later - 1].end != room->at[later].start) continue;
    room->at[later - 1].end = room->at[later].end;
    remove_gap(room, later);
  }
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
  gaps room = {wk_scratch(buffer_count + 2, sizeof(gap)), 1};
  if (!room.at) return false;
  int64_t bytes = 0;
  for (int at = 0; at < plan->step_count; at++) {
    const wk_step *step = &plan->steps[at];
    for (int i = 0; i < step->count; i++) {
      wk_buffer *buffer = wk_buffer_of(step->operands[i]);
      if (!is_unplaced(buffer) || !wk_same_device(buffer->device, device)) continue;
      int64_t end = place(&room, buffer);
      if (end > bytes) bytes = end;
      if (!give_proxy(buffer)) return false;
    }
    for (int i = 0; i < step->count; i++) {
      wk_buffer *buffer = wk_buffer_of(step->operands[i]);
      if (buffer && buffer->is_tenant && buffer->last == at) evict(&room, buffer);
    }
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
