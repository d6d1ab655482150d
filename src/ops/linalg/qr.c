#include "ops/linalg/matrices.h"

WK_FAMILY(qr, "QR and Householder reflections")

enum { REFLECTIONS_AT_ONCE = 128 };

/* WK_QR, with an item to a matrix. A column is scaled before its length is taken, lest its squares overflow.
   ints {m, n} */
WK_KERNEL(small_qr, FIELD, {
  const int64_t m = k->ints[0], n = k->ints[1], steps = m < n ? m : n;
  T *a = (T *)k->out[0].data + item * m * n, *taus = (T *)k->out[1].data + item * steps;
  const T zero = wk_like(*a, 0), one = wk_like(*a, 1);
  for (int64_t j = 0; j < steps; j++) {
    T *v = a + j * m + j, minus_squares = zero;
    double below = 0;
    for (int64_t i = 1; i < m - j; i++) below += wk_taxicab(v[i]);
    taus[j] = zero;
    if (below == 0 && wk_taxicab(*v) == fabs(wk_real_part(*v))) continue;
    const double size = (below + wk_taxicab(*v)) / (double)(2 * (m - j));
    for (int64_t i = 0; i < m - j; i++) {
      const T scaled = wk_quotient(v[i], wk_like(one, size));
      minus_squares = wk_less_product(minus_squares, wk_conjugate_if(true, scaled), scaled);
    }
    const T top = wk_like(one, -copysign(size * sqrt(-wk_real_part(minus_squares)), (double)wk_real_part(*v)));
    const T gap = wk_less_product(*v, one, top), tau = wk_less_product(one, one, wk_quotient(*v, top));
    for (int64_t i = 1; i < m - j; i++) v[i] = wk_quotient(v[i], gap);
    *v = top;
    taus[j] = tau;
    for (int64_t c = 1; c < n - j; c++) WK_REFLECT(v + c * m, m - j, wk_conjugate_if(true, tau), v, 1);
  }
})

/* An item is a matrix of out[0], which is packed by columns. In[1] holds packed taus. ints {m, columns, reflections} */
WK_KERNEL(small_q, FIELD, {
  const wk_array *in = &k->in[0];
  const int64_t m = k->ints[0], down = in->strides[in->ndim - 2], across = in->strides[in->ndim - 1];
  const T *a = (const T *)in->data + wk_offset(in, in->ndim - 2, item),
          *taus = (const T *)k->in[1].data + item * k->ints[2];
  for (int64_t c = 0; c < k->ints[1]; c++) {
    T *column = (T *)k->out[0].data + (item * k->ints[1] + c) * m;
    for (int64_t i = 0; i < m; i++) column[i] = wk_like(*a, i == c);
    for (int64_t j = c < k->ints[2] ? c : k->ints[2] - 1; j >= 0; j--)
      WK_REFLECT(column + j, m - j, taus[j], a + j * (down + across), down);
  }
})

static wk_tensor *geqrf(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  if (!wk_check_matrices(a)) return NULL;
  int64_t m = wk_size(a, -2), n = wk_size(a, -1);
  wk_tensor *tau = wk_new_for_each(a, WK_INTS(wk_shorter_side(a)), a->dtype);
  wk_launch launch = {WK_QR,
                      &small_qr_kernel,
                      a->dtype,
                      WK_TENSORS(wk_copy_by_columns(a), tau),
                      .ints = WK_INTS(m, n),
                      .items = wk_matrix_count(a),
                      .cost = m * n * 8};
  return wk_return(call, wk_longer_side(a) <= WK_SMALL_MATRIX ? wk_run_items(launch) : wk_run(&launch), tau);
}
WK_OPERATOR(geqrf, "Tensor self -> Tensor a, Tensor tau", .run = geqrf, .flags = WK_CONSTANT,
            .autocast = WK_FULL_ON_CPU,
            .doc = "R with the reflections that make Q below its diagonal, and their scales. It has no gradient.")

static bool check_reflections(const wk_tensor *a, const wk_tensor *tau) {
  if (!wk_check_matrices(a) || !wk_check_dtype(tau, a->dtype) || !wk_check_ndim(tau, a->ndim - 1, a->ndim - 1))
    return false;
  return (wk_ints_equal(wk_batch(a), (wk_ints){tau->sizes, tau->ndim - 1}) && wk_size(tau, -1) <= wk_shorter_side(a)) ||
         wk_fail_tensor(tau, WK_SHAPE_ERROR,
                        "Expected at most %" PRId64 " scales for each matrix of %s but got shape %s",
                        wk_shorter_side(a), wk_shape_text(a), wk_shape_text(tau));
}

/* Q c, or Q^H c. A run of reflections I - tau v v^H multiplies to I - V (I + D S)^-1 D V^H, where D holds the taus and
   S is what lies above the diagonal of V^H V. */
static wk_tensor *reflected(wk_tensor *a, wk_tensor *tau, wk_tensor *c, bool adjoint) {
  int64_t m = wk_size(a, -2), k = wk_size(tau, -1), runs = k ? wk_pieces(k, REFLECTIONS_AT_ONCE) : 1;
  for (int64_t run = 0; run < runs; run++) {
    wk_scope scope = wk_scope_open();
    int64_t first = (adjoint ? run : runs - 1 - run) * REFLECTIONS_AT_ONCE;
    int64_t count = wk_clamped(k - first, 0, REFLECTIONS_AT_ONCE);
    wk_tensor *v = wk_tril(wk_narrow(a, -1, first, count), -first - 1);
    v = wk_add(v, WK_CALL(constant_pad_nd, wk_identity(a, m - first, count), WK_INTS(0, 0, first, 0)));
    wk_tensor *scales = wk_as_column(wk_narrow(tau, -1, first, count));
    wk_tensor *scaled = wk_mul(adjoint ? wk_conj(scales) : scales, wk_mH(v));
    int form = (adjoint ? WK_LOWER : WK_UPPER) | WK_UNIT_DIAGONAL;
    c = wk_scope_close(scope, wk_sub(c, wk_matmul(v, wk_solve_left(wk_matmul(scaled, v), wk_matmul(scaled, c), form))));
  }
  return c;
}

static wk_tensor *ormqr(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *tau = call->arg[1].tensor, *c = call->arg[2].tensor;
  bool left = call->arg[3].integer, adjoint = call->arg[4].integer;
  if (!check_reflections(a, tau) || !wk_check_ndim(c, a->ndim, a->ndim) || !wk_check_dtype(c, a->dtype)) return NULL;
  if (!wk_ints_equal(wk_batch(a), wk_batch(c)) || wk_size(c, left ? -2 : -1) != wk_size(a, -2))
    return wk_fail_tensor(c, WK_SHAPE_ERROR, "Expected the batch of %s, with %" PRId64 " %s, but got shape %s",
                          wk_shape_text(a), wk_size(a, -2), left ? "rows" : "columns", wk_shape_text(c));
  return left ? reflected(a, tau, c, adjoint) : wk_mH(reflected(a, tau, wk_mH(c), !adjoint));
}
WK_OPERATOR(ormqr, "Tensor self, Tensor tau, Tensor other, bool left=true, bool transpose=false", .run = ormqr,
            .autocast = WK_FULL_ON_CPU,
            .doc = "Multiplies other by the Q that geqrf's results stand for, or by its adjoint.")

/* The first columns of Q, of which there are at least as many as reflections. */
static wk_tensor *columns_of_q(wk_tensor *a, wk_tensor *tau, int64_t columns, bool records) {
  int64_t m = wk_size(a, -2), k = wk_size(tau, -1);
  if (!records && k > 0 && m <= WK_SMALL_MATRIX)
    return WK_RUN_ITEMS(small_q, .dtype = a->dtype, .outputs = WK_TENSORS(wk_new_by_columns(a, m, columns)),
                        .inputs = WK_TENSORS(a, wk_packed(tau)), .ints = WK_INTS(m, columns, k),
                        .items = wk_matrix_count(a), .cost = m * m * 8);
  if (records || k == 0 || !wk_supports(a->device, WK_HOUSEHOLDER_PRODUCT, a->dtype))
    return reflected(a, tau, wk_identity(a, m, columns), false);
  wk_tensor *q = wk_new_by_columns(a, m, columns);
  if (!wk_assign(wk_first_columns(q, k), wk_first_columns(a, k))) return NULL;
  return WK_RUN(WK_HOUSEHOLDER_PRODUCT, .dtype = a->dtype, .outputs = WK_TENSORS(q),
                .inputs = WK_TENSORS(wk_packed(tau)));
}

static wk_tensor *householder_product(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *tau = call->arg[1].tensor;
  if (!check_reflections(a, tau)) return NULL;
  if (wk_size(a, -2) < wk_size(a, -1))
    return wk_fail_tensor(a, WK_SHAPE_ERROR, "Expected at least as many rows as columns but got shape %s",
                          wk_shape_text(a));
  return columns_of_q(a, tau, wk_size(a, -1), call->records);
}
WK_OPERATOR(householder_product, "Tensor self, Tensor tau", .names = "orgqr linalg.householder_product",
            .run = householder_product, .autocast = WK_FULL_ON_CPU,
            .doc = "The first columns of the Q that geqrf's results stand for.")

enum { REDUCED, COMPLETE, ONLY_R };

static wk_tensor *qr(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  wk_results packed = WK_CALL_ALL(geqrf, a);
  if (!packed.ok) return NULL;
  int64_t mode = call->arg[1].integer, inner = mode == COMPLETE ? wk_size(a, -2) : wk_shorter_side(a);
  wk_tensor *q = mode == ONLY_R ? wk_tensor_new(WK_INTS(0), a->dtype, a->device)
                                : columns_of_q(packed.at[0].tensor, packed.at[1].tensor, inner, false);
  return wk_return(call, q, wk_triu(wk_first_rows(packed.at[0].tensor, inner)));
}

/* Columns beyond the leading square are Q times those of R. */
static wk_tensor *qr_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *a = b->arg[0].tensor, *q = b->result[0], *r = b->result[1], *beyond = WK_NONE;
  int64_t k = wk_shorter_side(a), extra = wk_size(a, -1) - k;
  if (b->arg[1].integer == ONLY_R || wk_size(q, -1) > k)
    return wk_fail(WK_RUNTIME_ERROR, "This mode of linalg.qr has no gradient" WK_HINT "use the mode \"reduced\"");
  wk_tensor *q_grad = wk_grad_or_zeros(b, 0), *r_grad = wk_grad_or_zeros(b, 1);
  if (extra) {
    wk_tensor *rest_grad = wk_narrow(r_grad, -1, k, extra);
    beyond = wk_matmul(q, rest_grad);
    q_grad = wk_add(q_grad, wk_matmul(q, wk_matmul(wk_narrow(r, -1, k, extra), wk_mH(rest_grad))));
  }
  wk_tensor *lower = wk_mH(wk_first_columns(r, k));
  wk_tensor *middle = wk_sub(wk_matmul(wk_first_columns(r_grad, k), lower), wk_matmul(wk_mH(q), q_grad));
  wk_tensor *grad = wk_solve_right(lower, wk_add(q_grad, wk_matmul(q, wk_mirror_lower(wk_mH(middle)))), WK_LOWER);
  return extra ? wk_cat(WK_TENSORS(grad, beyond), -1) : grad;
}

WK_OPERATOR(qr, "Tensor A, {reduced|complete|r} mode=reduced -> Tensor Q, Tensor R", .names = "linalg.qr", .run = qr,
            .derivative = qr_back, .saves = "result", .autocast = WK_FULL_ON_CPU,
            .doc = "Orthonormal columns and an upper triangle whose product is A.")
