#include "ops/linalg/matrices.h"

WK_FAMILY(matrix_functions, "Functions of matrices")

static wk_tensor *matrix_power(wk_call *call) {
  wk_tensor *base = call->arg[0].tensor, *power = WK_NONE;
  int64_t n = call->arg[1].integer;
  if (!wk_check_ndim(base, 2, WK_MAX_DIMS)) return NULL;
  if (wk_size(base, -2) != wk_size(base, -1))
    return wk_fail_tensor(base, WK_SHAPE_ERROR, "Expected square matrices but got shape %s", wk_shape_text(base));
  /* Choosing gives the identity base's batch, and a gradient of zeros. */
  if (n == 0)
    return wk_where(wk_ones(WK_NO_INTS, WK_BOOL, base->device), wk_identity(base, wk_size(base, -1), wk_size(base, -1)),
                    base);
  if (n == 1) return wk_clone(base);
  if (n < 0) base = WK_CALL(inverse, base);
  for (uint64_t bits = n < 0 ? -(uint64_t)n : (uint64_t)n; bits; bits >>= 1) {
    if (bits & 1) power = power == WK_NONE ? base : wk_matmul(power, base);
    if (bits > 1) base = wk_matmul(base, base);
  }
  return power;
}
WK_OPERATOR(matrix_power, "Tensor self, int n", .names = "matrix_power linalg.matrix_power", .run = matrix_power,
            .doc = "Each matrix multiplied by itself n times; or its inverse, if n is negative.")

/* An item is a packed matrix of out[0], which is squared as often as in[0] says. Out[1] is spare. ints {n} */
WK_KERNEL(square_often, FIELD, {
  const int64_t n = k->ints[0];
  T *a = (T *)k->out[0].data + item * n * n, *spare = (T *)k->out[1].data + item * n * n;
  const T zero = wk_like(*a, 0), one = wk_like(*a, 1);
  for (int64_t times = ((const int64_t *)k->in[0].data)[item]; times > 0; times--) {
    for (int64_t i = 0; i < n * n; i++) spare[i] = zero;
    for (int64_t i = 0; i < n; i++)
      for (int64_t j = 0; j < n; j++)
        for (int64_t c = 0; c < n; c++)
          spare[i * n + c] = wk_less_product(spare[i * n + c], a[i * n + j], a[j * n + c]);
    for (int64_t i = 0; i < n * n; i++) a[i] = wk_less_product(zero, one, spare[i]);
  }
})

/* Only large matrices make the host wait to learn how many rounds there are. */
static wk_tensor *squared_often(wk_tensor *a, wk_tensor *times) {
  if (!a) return NULL;
  int64_t n = wk_size(a, -1);
  if (n <= WK_SMALL_MATRIX || a->device.type == WK_META)
    return WK_RUN_ITEMS(square_often, .dtype = a->dtype, .outputs = WK_TENSORS(wk_packed(a), wk_empty_like(a)),
                        .inputs = WK_TENSORS(wk_packed(times)), .ints = WK_INTS(n), .items = wk_matrix_count(a),
                        .cost = n * n * n);
  wk_value most;
  if (!wk_read_item(wk_amax(times), &most)) return NULL;
  for (int64_t round = 0; round < most.integer; round++) {
    wk_scope scope = wk_scope_open();
    bool done = wk_assign(a, wk_where(wk_gt(times, round), wk_matmul(a, a), a));
    wk_scope_close(scope, NULL);
    if (!done) return NULL;
  }
  return a;
}

/* For norms up to 1, 12 terms reach float32's precision and 20 reach float64's. They go four to a product. */
static wk_tensor *taylor_series(wk_tensor *a) {
  enum { GROUP = 4, SINGLE_TERMS = 12, DOUBLE_TERMS = 20 };
  if (!a) return NULL;
  double coefficients[DOUBLE_TERMS] = {1};
  for (int i = 1; i < DOUBLE_TERMS; i++) coefficients[i] = coefficients[i - 1] / i;
  wk_tensor *square = wk_matmul(a, a), *fourth = wk_matmul(square, square), *sum = WK_NONE;
  wk_tensor *powers[GROUP] = {wk_identity(a, wk_size(a, -1), wk_size(a, -1)), a, square, wk_matmul(square, a)};
  for (int term = (wk_real_dtype(a->dtype) == WK_FLOAT32 ? SINGLE_TERMS : DOUBLE_TERMS) - 1; term >= 0; term--) {
    wk_tensor *power = powers[term % GROUP];
    sum = sum == WK_NONE ? wk_mul(power, coefficients[term]) : wk_add_(sum, power, coefficients[term]);
    if (term && term % GROUP == 0) sum = wk_matmul(sum, fourth);
  }
  return sum;
}

static wk_tensor *largest_column_sum(wk_tensor *a) {
  return wk_amax(wk_sum(wk_abs(a), WK_INTS(-2), true), WK_INTS(-1), true);
}

/* Each matrix is halved until its norm is at most 1, and the exponential of that is squared as often. */
static wk_tensor *matrix_exp(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *a = wk_widened(self);
  if (!wk_check_square(a)) return NULL;
  if (a->numel == 0 || wk_size(a, -1) == 1) return wk_exp(self);
  wk_tensor *halvings = WK_CALL(ceil, WK_CALL(log2, largest_column_sum(a)));
  halvings = wk_clamp(WK_CALL(nan_to_num, halvings, 0, 0, 0), 0);
  wk_tensor *small = taylor_series(wk_mul(a, WK_CALL(exp2, wk_neg(halvings))));
  return wk_cast(squared_often(small, wk_cast(halvings, WK_INT64)), self->dtype);
}

/* The derivative in a direction is a corner of the exponential of {{A, direction}, {0, A}}. It is linear, so the
   direction is scaled to add no halvings. */
static wk_tensor *matrix_exp_back(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[argument], *adjoint = wk_mH(b->arg[0].tensor);
  if (grad->numel == 0) return grad;
  int64_t n = wk_size(grad, -1);
  wk_tensor *size = largest_column_sum(wk_detach(grad));
  size = wk_where(wk_eq(size, 0), 1, size);
  wk_tensor *top = wk_cat(WK_TENSORS(adjoint, wk_div(grad, size)), -1);
  wk_tensor *whole = WK_CALL(matrix_exp, wk_cat(WK_TENSORS(top, WK_CALL(constant_pad_nd, adjoint, WK_INTS(n, 0))), -2));
  return wk_mul(wk_narrow(wk_first_rows(whole, n), -1, n, n), size);
}

WK_OPERATOR(matrix_exp, "Tensor self", .names = "matrix_exp linalg.matrix_exp", .run = matrix_exp,
            .derivative = matrix_exp_back, .saves = "self", .doc = "The exponential of each matrix.")

static wk_tensor *linalg_diagonal(wk_call *call) {
  return wk_diagonal(call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
}
WK_OPERATOR(linalg_diagonal, "Tensor A, *, int offset=0, dim dim1=-2, dim dim2=-1", .names = "linalg.diagonal",
            .run = linalg_diagonal, .doc = "A view of a diagonal of each matrix.")

static wk_tensor *linalg_vander(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor;
  if (x->dtype == WK_BOOL) return wk_fail_tensor(x, WK_TYPE_ERROR, "Expected numbers but got bool");
  if (x->ndim == 0) x = wk_unsqueeze(x, 0);
  wk_tensor *column = wk_as_column(x);
  if (!column) return NULL;
  int64_t count = wk_given(call->arg[1]) ? call->arg[1].integer : wk_size(x, -1);
  if (!wk_check_at_least("N", count, 1)) return NULL;
  wk_dims shape = wk_dims_of(wk_shape(column));
  shape.at[shape.count - 1] = count - 1;
  return WK_CALL(constant_pad_nd, WK_CALL(cumprod, wk_expand(column, wk_list(&shape)), -1), WK_INTS(1, 0), 1);
}
WK_OPERATOR(linalg_vander, "Tensor x, *, int N=None", .names = "linalg.vander", .run = linalg_vander,
            .doc = "Matrices whose N columns are rising powers of each vector, from the power 0.")
