/* Making tensors, and reaching their values. */
#include <string.h>

#include "api/api.h"
#include "ops/functions.h"
#include "ops/graph.h"
#include "ops/runtime/exchange.h"
#include "ops/support.h"

static bool check_layout(wk_dtype dtype, int ndim, const int64_t *sizes) {
  return wk_start() && wk_api_check_dtype(dtype) && wk_check_at_least("ndim", ndim, 0) &&
         (ndim == 0 || wk_api_check_given(sizes, "sizes"));
}

wk_tensor *wk_tensor_create(wk_dtype dtype, int ndim, const int64_t *sizes, const void *values) {
  wk_scope scope = wk_scope_open();
  wk_ints shape = {sizes, ndim};
  wk_tensor *tensor = !check_layout(dtype, ndim, sizes) ? NULL
                      : values                          ? wk_from_host(values, shape, dtype, WK_CPU_DEVICE)
                                                        : wk_new_zeroed(shape, dtype, WK_CPU_DEVICE);
  return wk_api_give(scope, tensor, __func__);
}

wk_tensor *wk_tensor_wrap(wk_dtype dtype, int ndim, const int64_t *sizes, const int64_t *strides, void *data,
                          void (*release)(void *), void *owner) {
  wk_scope scope = wk_scope_open();
  wk_foreign_memory memory = {.data = data, .device = WK_CPU_DEVICE, .release = release, .owner = owner};
  bool ok = check_layout(dtype, ndim, sizes);
  return wk_api_give(
      scope, ok ? wk_view_foreign(memory, dtype, (wk_ints){sizes, ndim}, (wk_ints){strides, ndim}) : NULL, __func__);
}

static wk_tensor *shared(wk_tensor *tensor) {
  wk_storage *storage = tensor->storage;
  if (storage->exposed || storage->device.type != WK_CPU) return wk_tensor_alias(tensor);
  if (!wk_storage_can_share(storage)) return wk_clone(wk_tensor_alias(tensor));
  return wk_tensor_over(wk_storage_new_sharing(storage), tensor->dtype, wk_shape(tensor), wk_strides(tensor),
                        tensor->offset);
}

wk_tensor *wk_tensor_share(wk_tensor *tensor) {
  wk_scope scope = wk_scope_open();
  return tensor ? wk_api_give(scope, shared(tensor), __func__) : NULL;
}

wk_tensor *wk_tensor_retain(wk_tensor *tensor) { return wk_retain(tensor); }
void wk_tensor_release(wk_tensor *tensor) { wk_release(tensor); }

int wk_tensor_ndim(const wk_tensor *tensor) { return tensor->ndim; }
const int64_t *wk_tensor_sizes(const wk_tensor *tensor) { return tensor->sizes; }
const int64_t *wk_tensor_strides(const wk_tensor *tensor) { return tensor->strides; }
int64_t wk_tensor_numel(const wk_tensor *tensor) { return tensor->numel; }
wk_dtype wk_tensor_dtype(const wk_tensor *tensor) { return tensor->dtype; }
const char *wk_tensor_device_type(const wk_tensor *tensor) { return wk_device_type_names[tensor->device.type]; }
int wk_tensor_device_index(const wk_tensor *tensor) { return tensor->device.index; }

static bool check_values(const wk_tensor *tensor, wk_dtype dtype, const void *values, size_t count) {
  if (count != (size_t)tensor->numel)
    return wk_fail(WK_SHAPE_ERROR, "Expected %" PRId64 " values for shape %s but got %zu", tensor->numel,
                   wk_shape_text(tensor), count);
  return wk_api_check_dtype(dtype) && (count == 0 || wk_api_check_given(values, "values"));
}

bool wk_tensor_read(wk_tensor *tensor, wk_dtype dtype, void *values, size_t count) {
  if (!tensor) return false;
  wk_scope scope = wk_scope_open();
  const wk_tensor *host = check_values(tensor, dtype, values, count) ? wk_to_host(tensor, dtype) : NULL;
  if (host && count) memmove(values, wk_data(host), count * (size_t)wk_element_size(host));
  return wk_api_leave(scope, host, __func__);
}

bool wk_tensor_write(wk_tensor *tensor, wk_dtype dtype, const void *values, size_t count) {
  if (!tensor) return false;
  wk_scope scope = wk_scope_open();
  bool was_enabled = wk_set_grad_enabled(false);
  bool ok = check_values(tensor, dtype, values, count) &&
            wk_copy_(tensor, wk_from_host(values, wk_shape(tensor), dtype, WK_CPU_DEVICE));
  wk_set_grad_enabled(was_enabled);
  return wk_api_leave(scope, ok, __func__);
}

static void *address(wk_tensor *tensor, bool writable, const char *call) {
  wk_scope scope = wk_scope_open();
  void *data = wk_address_for_host(tensor, writable);
  return tensor && wk_api_leave(scope, data, call) ? data : NULL;
}

const void *wk_tensor_const_data(wk_tensor *tensor) { return address(tensor, false, __func__); }
void *wk_tensor_data(wk_tensor *tensor) { return address(tensor, true, __func__); }

wk_tensor *wk_tensor_to(wk_tensor *tensor, const char *device, wk_dtype dtype) {
  return WK_EVAL("to", wk_arg_tensor(tensor), device ? wk_arg_string(device) : wk_arg_none(), wk_arg_dtype(dtype));
}

wk_tensor *wk_tensor_grad(wk_tensor *tensor) {
  if (!tensor) return NULL;
  wk_scope scope = wk_scope_open();
  wk_tensor *grad = wk_grad_of(tensor);
  if (grad == WK_NONE)
    grad =
        wk_fail(WK_RUNTIME_ERROR, "The tensor has no gradient" WK_HINT
                                  "call \"requires_grad_\" on it first, and \"backward\" on what is computed from it");
  return wk_api_give(scope, grad, __func__);
}

struct DLManagedTensor *wk_tensor_to_dlpack(wk_tensor *tensor) {
  wk_scope scope = wk_scope_open();
  struct DLManagedTensor *managed = wk_to_dlpack(tensor);
  return tensor && wk_api_leave(scope, managed, __func__) ? managed : NULL;
}

wk_tensor *wk_tensor_from_dlpack(struct DLManagedTensor *managed) {
  wk_scope scope = wk_scope_open();
  return wk_api_give(scope, wk_start() ? wk_from_dlpack(managed) : NULL, __func__);
}
