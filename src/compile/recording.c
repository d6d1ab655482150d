/* Runs all of a plan's steps as one launch, on a device that can record them.

   A recording has fixed addresses. So arguments and results get memory of their own, and are copied in and out. */
#include "compile/plan.h"

/* Past this, the copies would cost more than the launches that they save. */
enum { MOST_STAGED_BYTES = 32 << 20 };

static bool is_staged(const wk_buffer *buffer) {
  return (buffer->role == WK_ARGUMENT || buffer->role == WK_RESULT) && buffer->last >= 0 && buffer->bytes > 0;
}

/* A cpu scalar is passed to a kernel by value, so only one that never changes can be recorded. */
static bool can_record(const wk_plan *plan, wk_device device) {
  int64_t staged_bytes = 0;
  int launches = 1;
  for (const wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next) {
    if (!is_staged(buffer)) continue;
    if (!wk_same_device(buffer->device, device)) return false;
    staged_bytes += buffer->bytes;
    launches++;
  }
  for (int at = plan->setup_count; at < plan->step_count; at++)
    for (int i = 0; i < plan->steps[at].count; i++) {
      const wk_buffer *buffer = wk_buffer_of(plan->steps[at].operands[i]);
      bool is_fixed_scalar = buffer && buffer->role == WK_LITERAL && plan->steps[at].launch.routine == WK_MAP_ELEMENTS;
      if (buffer && !wk_same_device(buffer->device, device) && !is_fixed_scalar) return false;
    }
  return staged_bytes <= MOST_STAGED_BYTES && launches < plan->step_count - plan->setup_count;
}

static bool stage(wk_plan *plan) {
  size_t count = 0;
  for (const wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next) count += is_staged(buffer);
  plan->stages = wk_plan_memory(plan, count, sizeof *plan->stages);
  for (wk_buffer *buffer = plan->buffers; plan->stages && buffer; buffer = buffer->next) {
    if (!is_staged(buffer)) continue;
    wk_tensor *own = wk_retain(wk_tensor_new(WK_INTS(buffer->bytes), WK_UINT8, buffer->device));
    wk_view *proxy = own ? wk_plan_view(plan, buffer, own) : NULL;
    plan->stages[plan->stage_count++] = (wk_staging){own, proxy};
    if (!proxy) return false;
    proxy->tensor.storage = buffer->storage;
  }
  return plan->stages;
}

static bool launch_all(void *plan) { return wk_replay_steps(plan); }

static void swap_memory(const wk_plan *plan) {
  for (int i = 0; i < plan->stage_count; i++) {
    wk_storage *own = plan->stages[i].own->storage, *proxy = plan->stages[i].proxy->tensor.storage;
    char *data = own->data;
    own->data = proxy->data;
    proxy->data = data;
  }
}

/* The first replay is left to load kernels and libraries. If recording fails, the steps serve as they are. */
static void record(wk_plan *plan, const wk_backend *backend, wk_device device) {
  if (plan->replays++ != 1 || !can_record(plan, device) || !stage(plan)) return;
  swap_memory(plan);
  plan->recording = wk_retain(backend->record(device, launch_all, plan));
  swap_memory(plan);
}

static bool copy(wk_tensor *to, wk_tensor *from) {
  return WK_RUN(.routine = WK_COPY, .outputs = WK_TENSORS(to), .inputs = WK_TENSORS(from));
}

static bool replay(const wk_plan *plan, const wk_backend *backend) {
  for (const wk_staging *s = plan->stages; s < plan->stages + plan->stage_count; s++)
    if (s->proxy->buffer->role == WK_ARGUMENT && !copy(s->own, &s->proxy->tensor)) return false;
  for (int i = 0; i < plan->captured_count; i++)
    if (plan->captured[i]->written && !wk_storage_begin_write(plan->captured[i]->storage)) return false;
  if (!backend->replay(plan->recording)) return false;
  for (const wk_staging *s = plan->stages; s < plan->stages + plan->stage_count; s++)
    if (s->proxy->buffer->last_write >= 0 && !copy(&s->proxy->tensor, s->own)) return false;
  return true;
}

bool wk_replay_at_once(wk_plan *plan) {
  wk_device device = plan->step_count ? plan->steps[plan->step_count - 1].operands[0]->device : WK_CPU_DEVICE;
  const wk_backend *backend = wk_backends[device.type];
  if (backend->record && plan->replays < 2) record(plan, backend, device);
  return plan->recording && backend->can_replay(plan->recording) ? replay(plan, backend) : wk_replay_steps(plan);
}
