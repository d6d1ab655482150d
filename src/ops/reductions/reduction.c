#include "ops/reductions/reduction.h"

#include "core/routines.h"

wk_reduction wk_reduction_over(const wk_tensor *self, wk_ints dims, bool keepdim) {
  wk_reduction r = {dims.count ? 0 : (1U << self->ndim) - 1, keepdim, 1, wk_dims_of(wk_shape(self))};
  for (int i = 0; i < dims.count; i++) r.mask |= 1U << dims.at[i];
  for (int d = 0; d < self->ndim; d++) {
    if (!(r.mask >> d & 1)) continue;
    r.count *= self->sizes[d];
    r.kept.at[d] = 1;
  }
  return r;
}

wk_reduction wk_reduction_of(const wk_value *arg) {
  wk_ints dims = arg[1].type == WK_INT_VALUE ? (wk_ints){&arg[1].integer, 1} : arg[1].ints;
  return wk_reduction_over(arg[0].tensor, dims, arg[2].integer);
}

wk_reduction wk_keeping(const wk_reduction *r) {
  wk_reduction keeping = *r;
  keeping.keepdim = true;
  return keeping;
}

bool wk_check_not_empty(const wk_tensor *self, const wk_reduction *r) {
  for (int d = 0; d < self->ndim; d++)
    if (r->mask >> d & 1 && self->sizes[d] == 0)
      return wk_fail_tensor(self, WK_INDEX_ERROR,
                            "Expected elements to reduce, but dimension %d of shape %s has none" WK_HINT
                            "check numel() first, or pass a dim that is not empty",
                            d + 1, wk_shape_text(self));
  return true;
}

wk_tensor *wk_fold(const wk_kernel *kernel, wk_tensor *self, const wk_reduction *r, wk_dtype precision,
                   wk_dtype dtype) {
  if (!self) return NULL;
  wk_tensor *out = wk_tensor_new(wk_list(&r->kept), dtype, self->device);
  return wk_finish_reduction(WK_RUN(.routine = WK_REDUCE, .kernel = kernel, .dtype = wk_dtypes[precision].compute,
                                    .outputs = WK_TENSORS(out), .inputs = WK_TENSORS(self)),
                             r);
}

wk_tensor *wk_finish_reduction(wk_tensor *fresh, const wk_reduction *r) {
  if (!fresh || r->keepdim) return fresh;
  int ndim = 0;
  for (int d = 0; d < fresh->ndim; d++) {
    if (r->mask >> d & 1) continue;
    fresh->sizes[ndim] = fresh->sizes[d];
    fresh->strides[ndim++] = fresh->strides[d];
  }
  if (ndim == 0) fresh->sizes[0] = fresh->strides[0] = 1;
  fresh->ndim = ndim;
  return wk_tensor_refresh(fresh);
}

wk_tensor *wk_unreduced(wk_tensor *reduced, const wk_reduction *r) {
  return !reduced || r->keepdim || reduced->ndim == 0 ? reduced : wk_reshape(reduced, wk_list(&r->kept));
}

wk_tensor *wk_packed_as(wk_tensor *tensor, wk_ints shape) {
  if (tensor == WK_NONE) return tensor;
  tensor = wk_packed(tensor);
  if (!tensor || wk_ints_equal(wk_shape(tensor), shape)) return tensor;
  wk_dims strides;
  return wk_format_strides(shape, WK_CONTIGUOUS_FORMAT, &strides) ? wk_restrided(tensor, shape, wk_list(&strides), 0)
                                                                  : NULL;
}

wk_tensor *wk_laid_along(wk_tensor *vector, int64_t dim) {
  wk_dims shape = {{vector ? vector->numel : 0}, (int)-dim};
  for (int d = 1; d < shape.count; d++) shape.at[d] = 1;
  return wk_reshape(vector, wk_list(&shape));
}

wk_dims wk_around(const wk_tensor *tensor, int64_t dim) {
  wk_ints shape = wk_shape(tensor);
  return (wk_dims){{wk_product(shape, 0, dim), tensor->sizes[dim], wk_product(shape, dim + 1, shape.count)}, 3};
}

wk_tensor *wk_picked_gradient(const wk_backward *b, int64_t dim, bool keepdim) {
  wk_tensor *self = b->arg[0].tensor, *grad = b->grad[0], *positions = b->result[1];
  if (grad == WK_NONE || self->ndim == 0) return grad;
  if (!keepdim) {
    grad = wk_unsqueeze(grad, dim);
    positions = wk_unsqueeze(positions, dim);
  }
  return wk_scatter_add(wk_zeros_shaped(self), dim, positions, grad);
}

WK_MAP(is_same, TEST, (x == y) | ((x != x) & (y != y)))

wk_tensor *wk_shared_gradient(const wk_backward *b, const wk_reduction *r) {
  wk_tensor *self = b->arg[0].tensor, *result = wk_unreduced(b->result[0], r);
  wk_tensor *ties = wk_map(&is_same_kernel, self->dtype, WK_BOOL, WK_TENSORS(self, result), WK_NO_CONSTANTS, NULL);
  wk_reduction keeping = wk_keeping(r);
  wk_tensor *count = wk_total(ties, &keeping, wk_dtypes[self->dtype].compute);
  return wk_mul(wk_div(wk_unreduced(b->grad[0], r), count), ties);
}
