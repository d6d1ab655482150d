#include "ops/shape/shape.h"

#include <math.h>
#include <string.h>

bool wk_splice(wk_dims *dims, int64_t at, int64_t removed, wk_ints inserted) {
  int64_t count = dims->count - removed + inserted.count;
  if (!wk_check_rank(count)) return false;
  memmove(dims->at + at + inserted.count, dims->at + at + removed, (dims->count - at - removed) * sizeof(int64_t));
  for (int i = 0; i < inserted.count; i++) dims->at[at + i] = inserted.at[i];
  dims->count = (int)count;
  return true;
}

wk_tensor *wk_restrided(const wk_tensor *tensor, wk_ints shape, wk_ints strides, int64_t offset) {
  wk_tensor *view = wk_tensor_alias(tensor);
  if (!view) return NULL;
  view->ndim = shape.count;
  view->offset += offset;
  for (int d = 0; d < shape.count; d++) {
    view->sizes[d] = shape.at[d];
    view->strides[d] = strides.at[d];
  }
  return wk_tensor_refresh(view);
}

wk_tensor *wk_window(const wk_tensor *tensor, int64_t dim, int64_t start, int64_t length) {
  wk_tensor *view = wk_tensor_alias(tensor);
  if (!view) return NULL;
  view->offset += start * view->strides[dim];
  view->sizes[dim] = length;
  return wk_tensor_refresh(view);
}

/* From the last dimension on, `left` elements of an evenly spaced run of the tensor remain to be dealt out. */
bool wk_view_strides(const wk_tensor *tensor, wk_ints shape, wk_dims *strides) {
  strides->count = shape.count;
  bool packed = tensor->contiguous || tensor->numel == 0;
  int from = tensor->ndim - 1;
  int64_t left = 1, stride = 1;
  for (int d = shape.count - 1; d >= 0; d--) {
    int64_t size = shape.at[d];
    while (!packed && left % size != 0) {
      if (left == 1) stride = tensor->strides[from];
      if (tensor->sizes[from] != 1 && tensor->strides[from] != left * stride) return false;
      left *= tensor->sizes[from--];
    }
    strides->at[d] = stride;
    if (!packed) left /= size;
    if (size > 0) stride *= size;
  }
  return true;
}

bool wk_infer_shape(const char *parameter, wk_ints sizes, int64_t numel, wk_dims *shape) {
  if (!wk_check_rank(sizes.count)) return false;
  *shape = wk_dims_of(sizes);
  int open = -1;
  int64_t known = 1;
  for (int d = 0; d < sizes.count; d++) {
    if (sizes.at[d] == -1 && open < 0) {
      open = d;
    } else if (sizes.at[d] < 0) {
      return wk_fail_parameter(parameter, WK_VALUE_ERROR, "Shape %s may have one size of -1, and no other below 0",
                               wk_ints_text(sizes));
    } else if (__builtin_mul_overflow(known, sizes.at[d], &known)) {
      return wk_fail_parameter(parameter, WK_VALUE_ERROR, "Shape %s has too many elements", wk_ints_text(sizes));
    }
  }
  if (open >= 0 && known == 0 && numel == 0)
    return wk_fail_parameter(parameter, WK_SHAPE_ERROR,
                             "The -1 in shape %s could be any size, as there are no elements" WK_HINT "give every size",
                             wk_ints_text(sizes));
  if (open >= 0 ? known == 0 || numel % known != 0 : known != numel)
    return wk_fail_parameter(parameter, WK_SHAPE_ERROR,
                             "Shape %s is invalid for input of size %" PRId64 WK_HINT
                             "the sizes must multiply to that; one may be -1, to be worked out",
                             wk_ints_text(sizes), numel);
  if (open >= 0) shape->at[open] = numel / known;
  return true;
}

bool wk_check_fill_value(const wk_tensor *value, wk_dtype dtype) {
  if (value->ndim != 0)
    return wk_fail_tensor(value, WK_SHAPE_ERROR, "Expected a number or a 0-dim tensor but got shape %s",
                          wk_shape_text(value));
  if (!value->is_number || value->dtype == WK_BOOL || dtype == WK_BOOL || value->dtype == dtype) return true;
  double number = wk_number_value(value);
  const wk_dtype_traits *traits = &wk_dtypes[wk_real_dtype(dtype)];
  /* As in C, a negative integer wraps round in an unsigned type. */
  double lowest = dtype == WK_UINT8 && value->dtype == WK_INT64 ? -traits->highest : traits->lowest;
  bool fits = number >= lowest && number <= traits->highest && (wk_is_inexact(dtype) || number < 0x1p63);
  if (fits || (wk_is_inexact(dtype) && !isfinite(number))) return true;
  return wk_fail_tensor(value, WK_VALUE_ERROR, "The value %s cannot be converted to %s without overflow",
                        wk_number_text(number), wk_dtypes[dtype].name);
}
