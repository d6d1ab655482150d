#include "ops/runtime/exchange.h"

#include <stdalign.h>

#include "core/tracer.h"
#include "ops/support.h"

WK_FAMILY(exchange, "Exchange with the host")

typedef struct foreign_owner {
  wk_object object;
  wk_foreign_memory memory;
} foreign_owner;

static void tell_owner(void *object) {
  const wk_foreign_memory *memory = &((foreign_owner *)object)->memory;
  if (memory->release) memory->release(memory->owner);
}

static void release_owner(wk_storage *storage) { wk_release(storage->owner); }

static bool check_memory(wk_foreign_memory memory, const wk_tensor *layout) {
  int alignment = wk_dtypes[wk_real_dtype(layout->dtype)].size;
  if (memory.device.type == WK_META) return wk_fail(WK_DEVICE_ERROR, "Memory cannot be on meta");
  if (layout->numel && !memory.data) return wk_fail(WK_VALUE_ERROR, "Expected memory but got a null pointer");
  if (layout->numel && (uintptr_t)memory.data % (unsigned)alignment)
    return wk_fail(WK_VALUE_ERROR, "Memory for %s must be aligned to %d bytes" WK_HINT "copy the values instead",
                   wk_dtypes[layout->dtype].name, alignment);
  return !memory.bytes || layout->storage->bytes <= memory.bytes ||
         wk_fail(WK_VALUE_ERROR, "Shape %s of %s needs %" PRId64 " bytes, but the array has %" PRId64,
                 wk_shape_text(layout), wk_dtypes[layout->dtype].name, layout->storage->bytes, memory.bytes);
}

wk_tensor *wk_view_foreign(wk_foreign_memory memory, wk_dtype dtype, wk_ints shape, wk_ints strides) {
  const wk_tensor *layout = strides.at ? wk_tensor_new_strided(shape, strides, dtype, WK_META_DEVICE)
                                       : wk_tensor_new(shape, dtype, WK_META_DEVICE);
  if (!layout || !check_memory(memory, layout) || !wk_device_resolve(&memory.device)) return NULL;
  wk_storage *storage = wk_storage_wrap(memory.device, memory.data, layout->storage->bytes, release_owner, NULL);
  wk_tensor *tensor = wk_tensor_over(storage, dtype, wk_shape(layout), wk_strides(layout), 0);
  foreign_owner *owner = tensor ? wk_object_new(sizeof *owner, tell_owner) : NULL;
  if (!owner) return NULL;
  owner->memory = memory;
  storage->owner = wk_retain(owner);
  /* A plan must read it afresh in each replay, as it does what was made before the trace. */
  storage->trace = 0;
  return tensor;
}

static wk_tensor *from_pointer(wk_call *call) {
  enum { ADDRESS, SHAPE, DTYPE, STRIDES, DEVICE, BYTES };
  const wk_value *arg = call->arg;
  wk_foreign_memory memory = {.data = (void *)(intptr_t)arg[ADDRESS].integer, // NOLINT(*-int-to-ptr)
                              .device = wk_given(arg[DEVICE]) ? arg[DEVICE].device : WK_CPU_DEVICE,
                              .bytes = arg[BYTES].integer};
  return wk_view_foreign(memory, arg[DTYPE].dtype, arg[SHAPE].ints, arg[STRIDES].ints);
}

WK_OPERATOR(from_pointer,
            "int pointer, ints shape, dtype dtype=float32, ints strides=None, device device=None, int bytes=0",
            .names = "core.from_pointer", .run = from_pointer,
            .doc = "The checks and the view behind wick.from_pointer.")

void *wk_address_for_host(wk_tensor *tensor, bool writable) {
  static alignas(max_align_t) char nowhere[1];
  if (!tensor) return NULL;
  wk_tracer *tracer = wk_tracing();
  if (tracer && !tracer->read(tracer, tensor)) return NULL;
  if (tensor->device.type == WK_META) return wk_fail_no_data();
  if (!wk_storage_settle(tensor->storage) || (writable && !wk_storage_expose(tensor->storage))) return NULL;
  if (writable) wk_obstruct_trace("it takes the address of a tensor");
  return tensor->storage->data ? wk_data(tensor) : nowhere;
}
