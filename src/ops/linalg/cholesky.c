#include "ops/linalg/matrices.h"

WK_FAMILY(cholesky, "Cholesky factors")

/* WK_CHOLESKY, with an item to a matrix. ints {n} */
WK_KERNEL(small_cholesky, FIELD, {
  const int64_t n = k->ints[0];
  T *a = (T *)k->out[0].data + item * n * n;
  int32_t *info = (int32_t *)k->out[1].data + item;
  *info = 0;
  for (int64_t j = 0; j < n; j++) {
    T *column = a + j * n;
    for (int64_t c = 0; c < j; c++) {
      const T factor = wk_conjugate_if(true, a[c * n + j]);
      for (int64_t i = j; i < n; i++) column[i] = wk_less_product(column[i], a[c * n + i], factor);
    }
    if (!(wk_real_part(column[j]) > 0)) {
      *info = (int32_t)j + 1;
      return;
    }
    column[j] = wk_like(column[j], sqrt(wk_real_part(column[j])));
    for (int64_t i = j + 1; i < n; i++) column[i] = wk_quotient(column[i], column[j]);
  }
})

static const char INDEFINITE[] = "The matrix is not positive-definite" WK_HINT
                                 "add a little to its diagonal, or see where it fails with linalg.cholesky_ex";

static wk_tensor *as_lower(wk_tensor *factor, wk_value upper) { return upper.integer ? wk_mH(factor) : factor; }

static wk_tensor *cholesky_ex(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  if (!wk_check_square(a)) return NULL;
  int64_t n = wk_size(a, -1);
  wk_tensor *lower = wk_copy_by_columns(as_lower(a, call->arg[1])), *info = wk_new_info(a);
  wk_launch launch = {WK_CHOLESKY,        &small_cholesky_kernel,      a->dtype,         WK_TENSORS(lower, info),
                      .ints = WK_INTS(n), .items = wk_matrix_count(a), .cost = n * n * n};
  if (a->numel && !(n <= WK_SMALL_MATRIX ? wk_run_items(launch) : wk_run(&launch))) return NULL;
  if (call->arg[2].integer && !wk_require_success(info, INDEFINITE)) return NULL;
  wk_tensor *transposed = wk_triu(wk_mT(lower));
  if (!transposed) return NULL;
  return wk_return(call, call->arg[1].integer ? wk_conj(transposed) : wk_tensor_alias(wk_mT(transposed)), info);
}

/* The gradient is Hermitian, as the input is taken to be. */
static wk_tensor *cholesky_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *lower = as_lower(b->result[0], b->arg[1]), *upper = wk_mH(lower);
  wk_tensor *middle = wk_mul(wk_mirror_lower(wk_matmul(upper, as_lower(b->grad[0], b->arg[1]))), 0.5);
  return wk_solve_right(lower, wk_solve_left(upper, middle, WK_UPPER), WK_LOWER);
}

WK_OPERATOR(cholesky_ex, "Tensor A, *, bool upper=false, bool check_errors=false -> Tensor L, Tensor info",
            .names = "linalg.cholesky_ex", .run = cholesky_ex, .derivative = cholesky_back, .saves = "result",
            .autocast = WK_FULL_ON_CPU,
            .doc = "The Cholesky factor, and the order of the first minor that is not positive, or 0.")

static wk_tensor *cholesky(wk_call *call) { return WK_CALL(cholesky_ex, call->arg[0], call->arg[1], true); }
WK_OPERATOR(cholesky, "Tensor self, *, bool upper=false", .names = "linalg.cholesky", .run = cholesky,
            .autocast = WK_FULL_ON_CPU,
            .doc = "The lower triangular L with L L^H = A, for Hermitian positive-definite A; or its adjoint.")

static wk_tensor *solve_with(wk_tensor *lower, wk_tensor *b) {
  return wk_solve_left(wk_mH(lower), wk_solve_left(lower, b, WK_LOWER), WK_UPPER);
}

static wk_tensor *cholesky_solve(wk_call *call) {
  wk_tensor *factor = call->arg[1].tensor;
  return wk_check_square(factor) ? solve_with(as_lower(factor, call->arg[2]), call->arg[0].tensor) : NULL;
}
WK_OPERATOR(cholesky_solve, "Tensor self, Tensor input2, bool upper=false", .run = cholesky_solve,
            .autocast = WK_FULL_ON_CPU, .doc = "The X of A X = self, given the Cholesky factor of A.")

static wk_tensor *cholesky_inverse(wk_call *call) {
  wk_tensor *factor = call->arg[0].tensor;
  if (!wk_check_square(factor) ||
      !wk_require_all(wk_diagonals(factor), WK_RUNTIME_ERROR, "The factor is singular: it has a zero on its diagonal"))
    return NULL;
  return solve_with(as_lower(factor, call->arg[1]), wk_identity(factor, wk_size(factor, -1), wk_size(factor, -1)));
}
WK_OPERATOR(cholesky_inverse, "Tensor self, bool upper=false", .run = cholesky_inverse, .autocast = WK_FULL_ON_CPU,
            .doc = "The inverse of a matrix, given its Cholesky factor.")
