#include "ops/linalg/matrices.h"

WK_FAMILY(determinants, "Determinants")

/* An item is a matrix. */
WK_KERNEL(signed_pivots, FIELD, {
  const wk_array *lu = &k->in[0];
  const int64_t rows_at = lu->ndim - 2, n = lu->sizes[rows_at], step = lu->strides[rows_at] + lu->strides[rows_at + 1];
  const T *diagonal = (const T *)lu->data + wk_offset(lu, rows_at, item);
  const int32_t *pivots = (const int32_t *)k->in[1].data + item * n;
  T *out = (T *)k->out[0].data + item * n;
  for (int64_t i = 0; i < n; i++) {
    const T x = diagonal[i * step], sign = wk_like(x, pivots[i] == i + 1 ? 1 : -1);
    out[i] = wk_quotient(x, sign);
  }
})

/* U's diagonal, negated wherever rows were exchanged: its product is the determinant. */
static wk_tensor *signed_pivots(wk_tensor *factors, wk_tensor *pivots) {
  if (!factors) return NULL;
  int64_t n = wk_size(factors, -1);
  return WK_RUN_ITEMS(signed_pivots, .dtype = factors->dtype, .inputs = WK_TENSORS(factors, pivots),
                      .outputs = WK_TENSORS(wk_new_for_each(factors, WK_INTS(n), factors->dtype)),
                      .items = wk_matrix_count(factors), .cost = n);
}

static wk_tensor *factors_of_determinant(wk_tensor *a) {
  if (!wk_check_square(a)) return NULL;
  wk_results lu = WK_CALL_ALL(lu_factor_ex, a);
  return signed_pivots(lu.at[0].tensor, lu.at[1].tensor);
}

static wk_tensor *scaled_each(wk_tensor *matrices, wk_tensor *scales) {
  return wk_mul(matrices, wk_as_column(wk_as_column(scales)));
}

static wk_tensor *det(wk_call *call) { return WK_CALL(prod, factors_of_determinant(call->arg[0].tensor), -1); }

/* The cofactors are the determinant times the inverse. They are continuous, so a singular matrix borrows those of a
   neighbour, which has a rounding error in place of each zero pivot. */
static wk_tensor *det_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *a = b->arg[0].tensor;
  int64_t n = wk_size(a, -1);
  if (a->numel == 0) return wk_zeros_shaped(a);
  wk_results lu = WK_CALL_ALL(lu_factor_ex, a);
  wk_tensor *pivots = lu.at[1].tensor, *sizes = wk_abs(wk_detach(wk_diagonals(lu.at[0].tensor)));
  wk_tensor *largest = wk_amax(sizes, WK_INTS(-1), true);
  wk_tensor *error = wk_mul(wk_where(wk_eq(largest, 0), 1, largest), wk_dtypes[wk_real_dtype(a->dtype)].epsilon);
  wk_tensor *factors = wk_add(lu.at[0].tensor, wk_diagonal_matrices(wk_where(wk_eq(sizes, 0), error, 0)));
  wk_tensor *diagonal = wk_diagonals(factors), *stayed = wk_eq(pivots, wk_counting(1, 1, n, a->device));
  wk_tensor *determinant = WK_CALL(prod, wk_where(stayed, diagonal, wk_neg(diagonal)), -1);
  return scaled_each(WK_CALL(lu_solve, factors, pivots, wk_identity(a, n, n), true, true),
                     wk_mul(b->grad[0], wk_conj(determinant)));
}

WK_OPERATOR(det, "Tensor self", .names = "det linalg.det", .run = det, .derivative = det_back, .saves = "self",
            .doc = "The determinant of each matrix.")

static wk_tensor *slogdet(wk_call *call) {
  wk_tensor *factors = factors_of_determinant(call->arg[0].tensor);
  return wk_return(call, WK_CALL(prod, WK_CALL(sgn, factors), -1), wk_sum(wk_log(wk_abs(factors)), WK_INTS(-1)));
}

/* A complex sign moves only around the unit circle. */
static wk_tensor *slogdet_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *a = b->arg[0].tensor, *scales = wk_grad_or_zeros(b, 1);
  if (wk_is_complex(a->dtype))
    scales = WK_CALL(complex, scales, WK_CALL(imag, wk_mul(wk_grad_or_zeros(b, 0), wk_conj(b->result[0]))));
  return scaled_each(wk_mH(WK_CALL(inv_ex, a)), scales);
}

WK_OPERATOR(slogdet, "Tensor self -> Tensor sign, Tensor logabsdet", .names = "slogdet linalg.slogdet", .run = slogdet,
            .derivative = slogdet_back, .saves = "self result",
            .doc = "The sign of each determinant, and the logarithm of its size.")

static wk_tensor *logdet(wk_call *call) {
  wk_results parts = WK_CALL_ALL(slogdet, call->arg[0]);
  return wk_add(wk_log(parts.at[0].tensor), parts.at[1].tensor);
}
WK_OPERATOR(logdet, "Tensor self", .run = logdet, .doc = "The logarithm of each determinant: NaN if that is negative.")
