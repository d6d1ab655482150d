/* What the operators that reduce, scan, sort and normalise share. Nothing here is recorded unless it says so, and
   NULL passes through. */
#ifndef WK_OPS_REDUCTION_H
#define WK_OPS_REDUCTION_H

#include "core/scalar/fold.h"
#include "ops/pointwise.h"
#include "ops/shape/shape.h"

/* Which dimensions of a tensor are reduced. */
typedef struct wk_reduction {
  unsigned mask; /* a bit for each */
  bool keepdim;
  int64_t count; /* of the elements that go into each result */
  wk_dims kept;  /* the tensor's shape, with 1 where it is reduced */
} wk_reduction;

/* An empty list, or None, means every dimension. */
wk_reduction wk_reduction_over(const wk_tensor *self, wk_ints dims, bool keepdim);
/* For the arguments `Tensor self, dims dim, bool keepdim`, in which `dim` may also be one dimension. */
wk_reduction wk_reduction_of(const wk_value *arg);
/* The same dimensions, with keepdim. */
wk_reduction wk_keeping(const wk_reduction *r);
/* For a reduction that has no value for no elements. */
bool wk_check_not_empty(const wk_tensor *self, const wk_reduction *r);

/* The dtype of a sum or a product, which a `dtype` argument may override. */
static inline wk_dtype wk_total_dtype(const wk_tensor *self, wk_value requested) {
  return wk_given(requested) ? requested.dtype : wk_is_inexact(self->dtype) ? self->dtype : WK_INT64;
}

extern WK_KERNEL_CALLED(highest);
extern WK_KERNEL_CALLED(lowest);

/* Folds a tensor that has elements to fold, computing in what suits `precision`. */
wk_tensor *wk_fold(const wk_kernel *kernel, wk_tensor *self, const wk_reduction *r, wk_dtype precision, wk_dtype dtype);
/* The sum, or the mean, in `dtype`. */
wk_tensor *wk_total(wk_tensor *self, const wk_reduction *r, wk_dtype dtype);
wk_tensor *wk_average(wk_tensor *self, const wk_reduction *r, wk_dtype precision, wk_dtype dtype);
/* The sum, as float32 or float64, of a function of each element of an inexact tensor less `centre`, which has the kept
   shape or is WK_NONE. */
wk_tensor *wk_sum_terms(wk_terms terms, wk_tensor *self, wk_tensor *centre, const wk_reduction *r);

/* Unless keepdim, drops the reduced dimensions from a tensor of the kept shape that the caller has just made. */
wk_tensor *wk_finish_reduction(wk_tensor *fresh, const wk_reduction *r);
/* A result, or its gradient, in a shape that broadcasts against the input. This is recorded. */
wk_tensor *wk_unreduced(wk_tensor *reduced, const wk_reduction *r);

/* The elements in row-major order, under another shape of the same count. A packed tensor is not copied. */
wk_tensor *wk_packed_as(wk_tensor *tensor, wk_ints shape);
/* A vector as the dimension `dim`, which counts from the end, of a shape that broadcasts. This is recorded. */
wk_tensor *wk_laid_along(wk_tensor *vector, int64_t dim);
/* The shape [outer, size, inner] around a dimension. */
wk_dims wk_around(const wk_tensor *tensor, int64_t dim);

/* How many neighbouring columns make an item: up to `most` on the cpu, which vectorises them, and elsewhere one. */
static inline int64_t wk_side_by_side(const wk_tensor *tensor, int64_t columns, int64_t most) {
  return tensor->device.type == WK_CPU ? wk_clamped(columns, 1, most) : 1;
}
/* Runs a kernel that is a WK_WALK along `dim` of a packed output, with inputs of that shape brought to its dtype. */
wk_tensor *wk_walk(const wk_kernel *kernel, wk_tensor *out, wk_tensors inputs, int64_t dim);
/* The lanes of an item that sums n elements. A GPU shares a sum within a warp, so more would repeat the work. */
static inline int64_t wk_summing_lanes(int64_t n) { return wk_clamped(n, 1, 32); }

/* The gradient of results (values, positions) picked along `dim` from the first argument. Saves "extras". */
wk_tensor *wk_picked_gradient(const wk_backward *b, int64_t dim, bool keepdim);
/* The gradient of a result that is one of the elements: it is shared among those equal to it. Saves "self result". */
wk_tensor *wk_shared_gradient(const wk_backward *b, const wk_reduction *r);

/* The first k values along `dim` in stable order, and their positions. The first `unordered`, less one for each NaN,
   may come in any order. */
typedef struct wk_ranked {
  wk_tensor *values, *positions;
} wk_ranked;
wk_ranked wk_rank(wk_tensor *self, int64_t dim, int64_t k, int64_t unordered, bool descending);

/* That a norm of x may be taken in `dtype`. */
bool wk_check_norm_dtype(const wk_tensor *x, wk_dtype dtype);

#endif
