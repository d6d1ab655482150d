/* Making tensors. */
#include "core/tensor.h"

#include <string.h>

#include "core/tracer.h"

/* Whoever else holds the gradient could yet give it a history that leads to the leaf, but cannot give an alias one. */
static void keep_gradient_apart(wk_history *history) {
  wk_scope scope = wk_scope_open();
  if (history->grad->history.requires_grad)
    WK_HOLD(history->grad, NULL);
  else if (history->grad->object.references > 1)
    WK_HOLD(history->grad, wk_tensor_alias(history->grad));
  wk_scope_close(scope, NULL);
}

void wk_break_cycles(wk_tensor *tensor) {
  wk_history *history = &tensor->history;
  if (!history->stand_ins || tensor->object.references != history->stand_ins + 1) return;
  if (history->grad) keep_gradient_apart(history);
  if (!history->node) return;
  history->requires_grad = false;
  WK_HOLD(history->hooks, NULL);
  WK_HOLD(history->node, NULL);
}

static void destroy(void *object) {
  wk_tensor *tensor = object;
  const wk_history *history = &tensor->history;
  wk_release(tensor->storage);
  if (history->node) wk_release(history->node);
  if (history->base) wk_release(history->base);
  if (history->leaf) atomic_fetch_sub_explicit(&history->leaf->history.stand_ins, 1, memory_order_relaxed);
  if (history->leaf) wk_release(history->leaf);
  if (history->grad) wk_release(history->grad);
  if (history->hooks) wk_release(history->hooks);
}

wk_tensor wk_none = {
    .object = {.references = 1 << 30, .destroy = destroy}, .device = {WK_CPU, -1}, .sizes = {1}, .strides = {1}};

static wk_tensor *blank(wk_dtype dtype, wk_device device) {
  wk_tensor *tensor = wk_object_new(sizeof *tensor, destroy);
  if (!tensor) return NULL;
  tensor->storage = NULL;
  tensor->offset = 0;
  tensor->dtype = dtype;
  tensor->device = device;
  tensor->is_number = tensor->is_parameter = false;
  tensor->history = (wk_history){0};
  return tensor;
}

static void *too_large(wk_ints shape) {
  return wk_fail(WK_VALUE_ERROR, "A tensor of shape %s is too large: its size overflows", wk_ints_text(shape));
}

/* Sizes of 0 count as 1 in the check, so that no product of some of a tensor's sizes can overflow. */
wk_tensor *wk_tensor_refresh(wk_tensor *tensor) {
  if (!tensor) return NULL;
  if (tensor->ndim == 0) tensor->sizes[0] = tensor->strides[0] = 1;
  int64_t count = 1;
  bool empty = false, contiguous = true;
  for (int d = tensor->ndim - 1; d >= 0; d--) {
    int64_t size = tensor->sizes[d];
    if (size < 0) return wk_fail(WK_VALUE_ERROR, "Sizes cannot be negative, but got %s", wk_shape_text(tensor));
    empty |= size == 0;
    if (size <= 1) continue;
    contiguous &= tensor->strides[d] == count;
    if (__builtin_mul_overflow(count, size, &count)) return too_large(wk_shape(tensor));
  }
  if (!empty && __builtin_mul_overflow(count, wk_element_size(tensor), &(int64_t){0}))
    return too_large(wk_shape(tensor));
  tensor->numel = empty ? 0 : count;
  tensor->contiguous = contiguous || empty;
  return tensor;
}

/* Packed in row-major order where strides is NULL. */
static wk_tensor *shaped(wk_ints shape, const int64_t *strides, wk_dtype dtype, wk_device device) {
  if (shape.count > WK_MAX_DIMS)
    return wk_fail(WK_VALUE_ERROR, "A tensor has at most %d dimensions, but got %d", WK_MAX_DIMS, shape.count);
  wk_tensor *tensor = blank(dtype, device);
  if (!tensor) return NULL;
  tensor->ndim = shape.count;
  int64_t packed = 1;
  for (int d = shape.count - 1; d >= 0; d--) {
    tensor->sizes[d] = shape.at[d];
    tensor->strides[d] = strides ? strides[d] : packed;
    if (shape.at[d] > 1) packed *= shape.at[d];
  }
  return wk_tensor_refresh(tensor);
}

static wk_tensor *strided(wk_ints shape, wk_ints strides, wk_dtype dtype, wk_device device) {
  if (strides.count != shape.count)
    return wk_fail(WK_SHAPE_ERROR, "Expected a stride for each size of %s but got %s", wk_ints_text(shape),
                   wk_ints_text(strides));
  for (int d = 0; d < strides.count; d++)
    if (strides.at[d] < 0)
      return wk_fail(WK_VALUE_ERROR, "Strides cannot be negative, but got %s", wk_ints_text(strides));
  return shaped(shape, strides.at, dtype, device);
}

/* From the start of the storage to the end of the tensor's last element; -1 if that overflows. */
static int64_t bytes_spanned(const wk_tensor *tensor) {
  if (tensor->numel == 0) return 0;
  int64_t end, step;
  bool overflows = __builtin_add_overflow(tensor->offset, 1, &end);
  for (int d = 0; d < tensor->ndim; d++) {
    overflows |= __builtin_mul_overflow(tensor->sizes[d] - 1, tensor->strides[d], &step);
    overflows |= __builtin_add_overflow(end, step, &end);
  }
  overflows |= __builtin_mul_overflow(end, wk_element_size(tensor), &end);
  return overflows ? -1 : end;
}

static wk_tensor *with_storage(wk_tensor *tensor) {
  if (!tensor || !wk_device_resolve(&tensor->device)) return NULL;
  int64_t bytes = bytes_spanned(tensor);
  if (bytes < 0) return too_large(wk_shape(tensor));
  tensor->storage = wk_take(wk_storage_new(tensor->device, bytes));
  return tensor->storage ? tensor : NULL;
}

wk_tensor *wk_tensor_new(wk_ints shape, wk_dtype dtype, wk_device device) {
  return with_storage(shaped(shape, NULL, dtype, device));
}

wk_tensor *wk_tensor_new_strided(wk_ints shape, wk_ints strides, wk_dtype dtype, wk_device device) {
  return with_storage(strided(shape, strides, dtype, device));
}

static void copy_geometry(wk_tensor *tensor, const wk_tensor *source) {
  tensor->numel = source->numel;
  tensor->ndim = source->ndim;
  tensor->contiguous = source->contiguous;
  for (int d = 0; d == 0 || d < source->ndim; d++) {
    tensor->sizes[d] = source->sizes[d];
    tensor->strides[d] = source->strides[d];
  }
}

/* Its sizes have been checked already, and its device resolved. */
static wk_tensor *packed_like(const wk_tensor *like, wk_dtype dtype) {
  wk_tensor *tensor = blank(dtype, like->device);
  if (!tensor) return NULL;
  copy_geometry(tensor, like);
  tensor->storage = wk_take(wk_storage_new(like->device, like->numel * wk_dtypes[dtype].size));
  return tensor->storage ? tensor : NULL;
}

wk_tensor *wk_tensor_new_like(const wk_tensor *like, wk_dtype dtype, wk_memory_format format) {
  if (!like) return NULL;
  if (format == WK_PRESERVE_FORMAT && like->contiguous)
    return like->storage && like->numel <= INT32_MAX
               ? packed_like(like, dtype)
               : with_storage(shaped(wk_shape(like), like->strides, dtype, like->device));
  wk_dims strides;
  if (format == WK_PRESERVE_FORMAT)
    strides = wk_packed_strides_like(like);
  else if (!wk_format_strides(wk_shape(like), format, &strides))
    return NULL;
  return with_storage(shaped(wk_shape(like), strides.at, dtype, like->device));
}

wk_tensor *wk_tensor_over(wk_storage *storage, wk_dtype dtype, wk_ints shape, wk_ints strides, int64_t offset) {
  wk_tensor *tensor = storage ? strided(shape, strides, dtype, storage->device) : NULL;
  if (!tensor) return NULL;
  if (offset < 0) return wk_fail(WK_VALUE_ERROR, "A storage offset cannot be negative, but got %" PRId64, offset);
  tensor->offset = offset;
  int64_t bytes = bytes_spanned(tensor);
  if (bytes < 0 || bytes > storage->bytes)
    return wk_fail(WK_VALUE_ERROR,
                   "Sizes %s with strides %s and offset %" PRId64 " reach past a storage of %" PRId64 " elements",
                   wk_ints_text(shape), wk_ints_text(strides), offset, storage->bytes / wk_dtypes[dtype].size);
  tensor->storage = wk_retain(storage);
  return tensor;
}

static void take_view(wk_tensor *tensor, const wk_tensor *source) {
  WK_HOLD(tensor->storage, source->storage);
  tensor->offset = source->offset;
  tensor->dtype = source->dtype;
  tensor->device = source->device;
  copy_geometry(tensor, source);
}

void wk_tensor_rebind(wk_tensor *tensor, const wk_tensor *source) {
  wk_note_change(tensor);
  take_view(tensor, source);
}

wk_tensor *wk_tensor_alias(const wk_tensor *tensor) {
  wk_tensor *alias = tensor ? blank(tensor->dtype, tensor->device) : NULL;
  if (alias) take_view(alias, tensor);
  return alias;
}

static wk_tensor *plain_number(const void *value, wk_dtype dtype) {
  wk_tensor *tensor = wk_tensor_new(WK_NO_INTS, dtype, WK_CPU_DEVICE);
  if (!tensor) return NULL;
  memcpy(tensor->storage->data, value, (size_t)wk_element_size(tensor));
  tensor->is_number = true;
  return tensor;
}

wk_tensor *wk_number(double value) { return plain_number(&value, WK_FLOAT64); }
wk_tensor *wk_integer(int64_t value) { return plain_number(&value, WK_INT64); }
wk_tensor *wk_boolean(bool value) { return plain_number(&value, WK_BOOL); }
