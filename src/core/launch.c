#include "core/launch.h"

#include "core/tracer.h"

_Static_assert((int)WK_FRAME_DIMS == (int)WK_MAX_DIMS, "a frame holds any tensor");

const wk_kernel_entry *wk_kernels;

bool wk_supports(wk_device device, int routine, wk_dtype dtype) {
  return device.type == WK_META || wk_backends[device.type]->supports(routine, dtype);
}

/* These catch a mistake in an operator before it becomes a crash or a silently lost gradient. */
__attribute__((noinline)) static bool check_operand(const wk_launch *launch, const wk_tensor *tensor,
                                                    wk_device device) {
  if (tensor == WK_NONE) return true;
  if (!tensor->storage) return wk_fail(WK_RUNTIME_ERROR, "A derivative read a tensor that its operator did not save");
  if (launch->routine == WK_TRANSFER) return true;
  bool by_value = launch->routine == WK_MAP_ELEMENTS && tensor->ndim == 0 && tensor->device.type == WK_CPU;
  if (!wk_same_device(tensor->device, device) && !by_value)
    return wk_fail_tensor(tensor, WK_DEVICE_ERROR,
                          "Expected a tensor on %s but got one on %s" WK_HINT "move it with :to(\"%s\")",
                          wk_device_text(device), wk_device_text(tensor->device), wk_device_text(device));
  if (tensor->history.requires_grad && launch->routine != WK_COPY && wk_grad_enabled() &&
      wk_is_inexact(launch->outputs.at[0]->dtype))
    return wk_fail_tensor(tensor, WK_NOT_IMPLEMENTED_ERROR,
                          "This operator has no derivative" WK_HINT "detach the tensor, or use wick.no_grad");
  return device.type != WK_CPU || wk_storage_settle(tensor->storage);
}

static inline bool check_operands(const wk_launch *launch, wk_tensors tensors, wk_device device) {
  for (int i = 0; i < tensors.count; i++) {
    const wk_tensor *tensor = tensors.at[i];
    if (!tensor) return false;
    bool is_plain = tensor->storage && !tensor->storage->settle && !tensor->history.requires_grad &&
                    wk_same_device(tensor->device, device);
    if (!is_plain && !check_operand(launch, tensor, device)) return false;
  }
  return true;
}

/* What a routine does to get its work done is its own affair. */
static wk_tensor *run_traced(const wk_launch *launch, wk_tracer *tracer) {
  wk_this_thread.modes.tracer = NULL;
  wk_tensor *result = tracer->launch(tracer, launch) ? wk_run(launch) : NULL;
  wk_this_thread.modes.tracer = tracer;
  if (!result) wk_obstruct_trace("it went on after an error");
  return result;
}

wk_tensor *wk_run(const wk_launch *launch) {
  wk_tensor *first = launch->outputs.at[0];
  if (!first) return NULL;
  wk_device device = first->device;
  if (!check_operands(launch, launch->outputs, device) || !check_operands(launch, launch->inputs, device)) return NULL;
  if (wk_tracing()) return run_traced(launch, wk_tracing());
  bool empty = true;
  for (int i = 0; i < launch->outputs.count; i++) {
    wk_tensor *output = launch->outputs.at[i];
    if (output == WK_NONE) continue;
    if (!wk_storage_begin_write(output->storage)) return NULL;
    empty &= output->numel == 0;
  }
  if (empty || device.type == WK_META) return first;
  if (launch->routine == WK_TRANSFER && device.type == WK_CPU) device = launch->inputs.at[0]->device;
  return wk_backends[device.type]->run(launch, device) ? first : NULL;
}

bool wk_fail_fault(const wk_fault *fault) {
  if (fault->code == WK_FAULT_REQUIREMENT)
    return wk_fail((wk_error_kind)fault->value, "%s", (const char *)(intptr_t)fault->bound); // NOLINT(*-int-to-ptr)
  return wk_fail(
      WK_INDEX_ERROR, "Position %" PRId64 " is out of range for a size of %" PRId64 "%s", fault->value, fault->bound,
      fault->value == 0 ? WK_HINT "positions start at 1, inside index tensors too: add 1 to ids that count from 0"
                        : "");
}

static void describe(wk_array *arrays, wk_tensors tensors) {
  for (int i = 0; i < tensors.count; i++) {
    const wk_tensor *tensor = tensors.at[i];
    arrays[i].data = tensor == WK_NONE || !tensor->storage->data ? NULL : wk_data(tensor);
    arrays[i].ndim = tensor->ndim;
    for (int d = 0; d == 0 || d < tensor->ndim; d++) {
      arrays[i].sizes[d] = tensor->sizes[d];
      arrays[i].strides[d] = tensor->strides[d];
    }
  }
}

void wk_frame_fill(wk_frame *frame, const wk_launch *launch) {
  describe(frame->out, launch->outputs);
  describe(frame->in, launch->inputs);
  for (int i = 0; i < launch->ints.count; i++) frame->ints[i] = launch->ints.at[i];
  for (int i = 0; i < launch->reals.count; i++) frame->reals[i] = launch->reals.at[i];
}
