#include "ops/linalg/matrices.h"

bool wk_check_matrices(const wk_tensor *a) {
  if (!wk_check_ndim(a, 2, WK_MAX_DIMS)) return false;
  return a->dtype >= WK_FLOAT32 || wk_fail_tensor(a, WK_TYPE_ERROR,
                                                  "Expected float32, float64 or complex matrices but got %s" WK_HINT
                                                  "convert them with " WK_CULPRIT ":float()",
                                                  wk_dtypes[a->dtype].name);
}

bool wk_check_square(const wk_tensor *a) {
  return wk_check_matrices(a) &&
         (wk_size(a, -2) == wk_size(a, -1) ||
          wk_fail_tensor(a, WK_SHAPE_ERROR, "Expected square matrices but got shape %s", wk_shape_text(a)));
}

bool wk_check_system(const wk_tensor *a, const wk_tensor *b, bool left) {
  if (!wk_check_ndim(b, 2, WK_MAX_DIMS) || !wk_check_dtype(b, a->dtype)) return false;
  int side = left ? -2 : -1;
  if (wk_size(a, side) != wk_size(b, side))
    return wk_fail_tensor(b, WK_SHAPE_ERROR,
                          "Expected %" PRId64 " %s, to go with matrices of shape %s, but got shape %s",
                          wk_size(a, side), left ? "rows" : "columns", wk_shape_text(a), wk_shape_text(b));
  wk_dims batch = wk_dims_of(wk_batch(a));
  return wk_broadcast_into(&batch, wk_batch(b), b);
}

static wk_dims joined(wk_ints batch, wk_ints each) {
  wk_dims shape = wk_dims_of(batch);
  for (int d = 0; d < each.count; d++) shape.at[shape.count++] = each.at[d];
  return shape;
}

bool wk_check_pivots(const wk_tensor *pivots, const wk_tensor *a) {
  wk_dims shape = joined(wk_batch(a), WK_INTS(wk_shorter_side(a)));
  return wk_check_dtype(pivots, WK_INT32) && wk_check_shape(pivots, wk_list(&shape));
}

bool wk_holds_vectors(const wk_tensor *b, const wk_tensor *a) {
  return b->ndim == 1 || wk_ints_equal(wk_shape(b), (wk_ints){a->sizes, a->ndim - 1});
}

bool wk_require_success(wk_tensor *info, const char *message) {
  return wk_require_all(wk_logical_not(info), WK_RUNTIME_ERROR, message);
}

wk_tensor *wk_new_for_each(const wk_tensor *a, wk_ints each, wk_dtype dtype) {
  if (!a) return NULL;
  wk_dims shape = joined(wk_batch(a), each);
  return wk_tensor_new(wk_list(&shape), dtype, a->device);
}

wk_tensor *wk_new_info(const wk_tensor *a) {
  wk_tensor *info = wk_new_for_each(a, WK_NO_INTS, WK_INT32);
  return info && a->numel == 0 ? wk_assign(info, wk_integer(0)) : info;
}

wk_tensor *wk_new_by_columns(const wk_tensor *a, int64_t rows, int64_t columns) {
  wk_tensor *matrices = a ? wk_new_for_each(a, WK_INTS(rows, columns), a->dtype) : NULL;
  if (!matrices) return NULL;
  matrices->strides[a->ndim - 2] = 1;
  matrices->strides[a->ndim - 1] = rows > 1 ? rows : 1;
  return wk_tensor_refresh(matrices);
}

wk_tensor *wk_copy_by_columns(wk_tensor *a) {
  return a ? wk_assign(wk_new_by_columns(a, wk_size(a, -2), wk_size(a, -1)), a) : NULL;
}

wk_tensor *wk_new_solution(const wk_tensor *a, const wk_tensor *b) {
  if (!a || !b) return NULL;
  wk_dims batch = wk_dims_of(wk_batch(a));
  if (!wk_broadcast_into(&batch, wk_batch(b), b)) return NULL;
  wk_dims shape = joined(wk_list(&batch), WK_INTS(wk_size(b, -2), wk_size(b, -1)));
  return wk_tensor_new(wk_list(&shape), b->dtype, b->device);
}

wk_tensor *wk_in_batch_of(const wk_tensor *like, const wk_tensor *tensor, int kept) {
  if (!like || !tensor) return NULL;
  wk_dims shape = joined(wk_batch(like), (wk_ints){tensor->sizes + tensor->ndim - kept, kept});
  wk_dims strides = {.count = shape.count};
  for (int d = 0; d < tensor->ndim; d++)
    strides.at[shape.count - tensor->ndim + d] = tensor->sizes[d] == 1 ? 0 : tensor->strides[d];
  return wk_restrided(tensor, wk_list(&shape), wk_list(&strides), 0);
}

wk_tensor *wk_identity(const wk_tensor *a, int64_t rows, int64_t columns) {
  return a ? WK_CALL(eye, rows, columns, a->dtype, a->device) : NULL;
}

wk_tensor *wk_mirror_lower(wk_tensor *a) {
  wk_tensor *below = wk_tril(a, -1);
  return wk_add(wk_add(below, wk_mH(below)), wk_diagonal_matrices(WK_CALL(real, wk_diagonals(a))));
}

wk_tensor *wk_inverse_gaps(wk_tensor *values) {
  if (!values) return NULL;
  wk_tensor *identity = wk_identity(values, wk_size(values, -1), wk_size(values, -1));
  return wk_div(wk_sub(1, identity), wk_add(wk_sub(wk_as_row(values), wk_as_column(values)), identity));
}
