/* The LU decomposition, and the solutions and inverses that it gives. */
#include "ops/linalg/matrices.h"

WK_FAMILY(lu, "Linear systems and inverses")

static const char SINGULAR[] = "The matrix is singular" WK_HINT
                               "use linalg.lstsq or linalg.pinv, or find which one is with the _ex form of this call";

/* WK_LU, with an item to a matrix. ints {m, n, pivot} */
WK_KERNEL(small_lu, FIELD, {
  const int64_t m = k->ints[0], n = k->ints[1], steps = m < n ? m : n;
  T *a = (T *)k->out[0].data + item * m * n;
  int32_t *pivots = (int32_t *)k->out[1].data + item * steps, info = 0;
  for (int64_t j = 0; j < steps; j++) {
    T *column = a + j * m;
    int64_t best = j;
    for (int64_t i = j + 1; k->ints[2] && i < m; i++)
      best = wk_taxicab(column[i]) > wk_taxicab(column[best]) ? i : best;
    pivots[j] = (int32_t)best + 1;
    for (int64_t c = 0; c < n; c++) WK_SWAP(a[c * m + j], a[c * m + best]);
    const T pivot = column[j];
    if (wk_taxicab(pivot) != 0) {
      for (int64_t i = j + 1; i < m; i++) column[i] = wk_quotient(column[i], pivot);
    } else if (!info) {
      info = (int32_t)j + 1;
    }
    for (T *other = column + m; other < a + m * n; other += m) {
      const T factor = other[j];
      for (int64_t i = j + 1; i < m; i++) other[i] = wk_less_product(other[i], column[i], factor);
    }
  }
  ((int32_t *)k->out[2].data)[item] = info;
})

/* An item is a packed matrix, and a lane keeps to one column. ints {rows, columns, backwards} */
WK_KERNEL(exchange_rows, BITS, {
  const wk_array *list = &k->in[0];
  const int64_t rows = k->ints[0], columns = k->ints[1], last = list->ndim - 1, count = list->sizes[last];
  const int32_t *pivots = (const int32_t *)list->data + wk_offset(list, last, item);
  T *x = (T *)k->out[0].data + item * rows * columns;
  for (int64_t step = 0; step < count; step++) {
    const int64_t i = k->ints[2] ? count - 1 - step : step;
    const int64_t j = wk_position(k, pivots[i * list->strides[last]], rows, false);
    if (j < 0) return;
    WK_EACH_VECTOR_LANE (c, columns) WK_SWAP(x[i * columns + c], x[j * columns + c]);
  }
})

static wk_tensor *apply_pivots(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *pivots = call->arg[1].tensor;
  wk_tensor *x = wk_assign(wk_new_solution(wk_as_column(pivots), self), self);
  int64_t rows = wk_size(self, -2), columns = wk_size(self, -1);
  if (!x) return NULL;
  return WK_RUN_ITEMS(exchange_rows, .dtype = x->dtype, .outputs = WK_TENSORS(x),
                      .inputs = WK_TENSORS(wk_in_batch_of(x, pivots, 1)),
                      .ints = WK_INTS(rows, columns, call->arg[2].integer), .items = wk_matrix_count(x),
                      .lanes = columns, .cost = rows * columns);
}
static wk_tensor *apply_pivots_back(wk_backward *b, int argument) {
  return WK_CALL(apply_pivots, b->grad[argument], b->arg[1], !b->arg[2].integer);
}
WK_OPERATOR(apply_pivots, "Tensor self, Tensor pivots, bool backwards", .names = "", .run = apply_pivots,
            .derivative = apply_pivots_back, .saves = "pivots", .doc = "Exchanges rows as LU did, or undoes that.")

static wk_tensor *lu_factor_ex(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  if (!wk_check_matrices(a)) return NULL;
  int64_t m = wk_size(a, -2), n = wk_size(a, -1), pivot = call->arg[1].integer;
  wk_tensor *factors = wk_copy_by_columns(a), *info = wk_new_info(a);
  wk_tensor *pivots = wk_new_for_each(a, WK_INTS(wk_shorter_side(a)), WK_INT32);
  wk_launch launch = {WK_LU,
                      &small_lu_kernel,
                      a->dtype,
                      WK_TENSORS(factors, pivots, info),
                      .ints = WK_INTS(m, n, pivot),
                      .items = wk_matrix_count(a),
                      .cost = m * n * 4};
  if (a->numel && !(wk_longer_side(a) <= WK_SMALL_MATRIX || !pivot ? wk_run_items(launch) : wk_run(&launch)))
    return NULL;
  if (call->arg[2].integer && !wk_require_success(info, SINGULAR)) return NULL;
  return wk_return(call, factors, pivots, info);
}

static wk_tensor *unit_lower(wk_tensor *factors) {
  wk_tensor *lower = wk_tril(factors, -1);
  return wk_fill_(wk_diagonals(lower), 1) ? lower : NULL;
}

/* The rows or columns beyond the leading square are solutions of triangular systems in its factors. */
static wk_tensor *lu_factor_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *factors = b->result[0], *beyond = WK_NONE;
  int64_t k = wk_shorter_side(factors), extra = wk_longer_side(factors) - k;
  int dim = wk_size(factors, -2) > k ? -2 : -1;
  wk_tensor *square = wk_narrow(factors, dim, 0, k), *adjoint = wk_mH(square), *grad = wk_narrow(b->grad[0], dim, 0, k);
  if (extra) {
    wk_tensor *rest = wk_mH(wk_narrow(factors, dim, k, extra)), *rest_grad = wk_narrow(b->grad[0], dim, k, extra);
    beyond = dim == -2 ? wk_solve_right(adjoint, rest_grad, WK_LOWER)
                       : wk_solve_left(adjoint, rest_grad, WK_UPPER | WK_UNIT_DIAGONAL);
    grad = wk_sub(grad, dim == -2 ? wk_triu(wk_matmul(rest, beyond)) : wk_tril(wk_matmul(beyond, rest), -1));
  }
  wk_tensor *middle = wk_add(wk_tril(wk_matmul(wk_mH(unit_lower(square)), wk_tril(grad, -1)), -1),
                             wk_triu(wk_matmul(wk_triu(grad), wk_tril(adjoint))));
  grad = wk_solve_right(adjoint, wk_solve_left(adjoint, middle, WK_UPPER | WK_UNIT_DIAGONAL), WK_LOWER);
  return WK_CALL(apply_pivots, extra ? wk_cat(WK_TENSORS(grad, beyond), dim) : grad, b->result[1], true);
}

WK_OPERATOR(lu_factor_ex,
            "Tensor A, *, bool pivot=true, bool check_errors=false -> Tensor LU, Tensor pivots, Tensor info",
            .names = "linalg.lu_factor_ex", .run = lu_factor_ex, .derivative = lu_factor_back, .saves = "result",
            .doc = "As lu_factor, with the position of the first zero on U's diagonal, or 0.")

static wk_tensor *lu_factor(wk_call *call) {
  wk_results lu = WK_CALL_ALL(lu_factor_ex, call->arg[0], call->arg[1], true);
  return wk_return(call, lu.at[0].tensor, lu.at[1].tensor);
}
WK_OPERATOR(lu_factor, "Tensor A, *, bool pivot=true -> Tensor LU, Tensor pivots", .names = "linalg.lu_factor",
            .run = lu_factor, .doc = "L and U in one matrix, and the row that each row was exchanged with.")

static wk_tensor *unpack(wk_call *call, wk_tensor *factors, wk_tensor *pivots, bool wants_data, bool wants_pivots) {
  if (!wk_check_matrices(factors) || (wants_pivots && !wk_check_pivots(pivots, factors))) return NULL;
  int64_t m = wk_size(factors, -2), k = wk_shorter_side(factors);
  wk_tensor *parts[] = {wants_pivots ? WK_CALL(apply_pivots, wk_identity(factors, m, m), pivots, true) : WK_NONE,
                        wants_data ? unit_lower(wk_first_columns(factors, k)) : WK_NONE,
                        wants_data ? wk_triu(wk_first_rows(factors, k)) : WK_NONE};
  for (int i = 0; i < 3; i++)
    if (parts[i] == WK_NONE) parts[i] = wk_tensor_new(WK_INTS(0), factors->dtype, factors->device);
  return wk_return(call, parts[0], parts[1], parts[2]);
}

static wk_tensor *lu_unpack(wk_call *call) {
  return unpack(call, call->arg[0].tensor, call->arg[1].tensor, call->arg[2].integer, call->arg[3].integer);
}
WK_OPERATOR(
    lu_unpack,
    "Tensor LU_data, Tensor LU_pivots, bool unpack_data=true, bool unpack_pivots=true -> Tensor P, Tensor L, Tensor U",
    .run = lu_unpack, .doc = "The P, L and U that lu_factor's results stand for.")

static wk_tensor *lu(wk_call *call) {
  wk_results packed = WK_CALL_ALL(lu_factor_ex, call->arg[0], call->arg[1]);
  return unpack(call, packed.at[0].tensor, packed.at[1].tensor, true, call->arg[1].integer);
}
WK_OPERATOR(lu, "Tensor A, *, bool pivot=true -> Tensor P, Tensor L, Tensor U", .names = "linalg.lu", .run = lu,
            .doc = "A permutation, a unit lower triangle and an upper triangle whose product is A.")

static wk_tensor *solve_factored(wk_tensor *factors, wk_tensor *pivots, wk_tensor *b, bool adjoint) {
  if (!adjoint) {
    b = wk_solve_left(factors, WK_CALL(apply_pivots, b, pivots, false), WK_LOWER | WK_UNIT_DIAGONAL);
    return wk_solve_left(factors, b, WK_UPPER);
  }
  factors = wk_mH(factors);
  b = wk_solve_left(factors, wk_solve_left(factors, b, WK_LOWER), WK_UPPER | WK_UNIT_DIAGONAL);
  return WK_CALL(apply_pivots, b, pivots, true);
}

static wk_tensor *lu_solve(wk_call *call) {
  wk_tensor *factors = call->arg[0].tensor, *pivots = call->arg[1].tensor, *b = call->arg[2].tensor;
  bool left = call->arg[3].integer, adjoint = call->arg[4].integer;
  if (!wk_check_square(factors) || !wk_check_pivots(pivots, factors) || !wk_check_system(factors, b, left)) return NULL;
  return left ? solve_factored(factors, pivots, b, adjoint)
              : wk_mH(solve_factored(factors, pivots, wk_mH(b), !adjoint));
}
WK_OPERATOR(lu_solve, "Tensor LU, Tensor pivots, Tensor B, *, bool left=true, bool adjoint=false",
            .names = "linalg.lu_solve", .run = lu_solve, .autocast = WK_FULL_ON_CPU,
            .doc = "As solve, given the results of lu_factor.")

static wk_tensor *solve_matrices(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  if (!wk_check_system(a, b, call->arg[2].integer)) return NULL;
  wk_results lu = WK_CALL_ALL(lu_factor_ex, a, true, call->arg[3]);
  wk_tensor *x = WK_CALL(lu_solve, lu.at[0].tensor, lu.at[1].tensor, b, call->arg[2]);
  return x ? wk_return(call, wk_tensor_alias(x), lu.at[2].tensor) : NULL;
}
static wk_tensor *solve_matrices_back(wk_backward *b, int argument) {
  if (!b->memo[0]) b->memo[0] = WK_CALL(solve_matrices, wk_mH(b->arg[0].tensor), b->grad[0], b->arg[2], false);
  if (argument == 1) return b->memo[0];
  wk_tensor *x = wk_mH(b->result[0]);
  return wk_neg(b->arg[2].integer ? wk_matmul(b->memo[0], x) : wk_matmul(x, b->memo[0]));
}
WK_OPERATOR(solve_matrices, "Tensor A, Tensor B, bool left, bool check_errors -> Tensor X, Tensor info", .names = "",
            .run = solve_matrices, .derivative = solve_matrices_back, .saves = "A result",
            .doc = "solve_ex, where B holds matrices.")

static wk_tensor *solve_ex(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  if (!wk_check_square(a) || !wk_check_dtype(b, a->dtype)) return NULL;
  bool vectors = wk_holds_vectors(b, a);
  int dim = call->arg[2].integer ? -1 : -2;
  wk_results x = WK_CALL_ALL(solve_matrices, a, vectors ? wk_unsqueeze(b, dim) : b, call->arg[2], call->arg[3]);
  return wk_return(call, vectors ? wk_select(x.at[0].tensor, dim, 0) : x.at[0].tensor, x.at[1].tensor);
}
WK_OPERATOR(solve_ex, "Tensor A, Tensor B, *, bool left=true, bool check_errors=false -> Tensor X, Tensor info",
            .names = "linalg.solve_ex", .run = solve_ex,
            .doc = "As solve, with a number that is 0 unless A is singular.")

static wk_tensor *solve(wk_call *call) { return WK_CALL(solve_ex, call->arg[0], call->arg[1], call->arg[2], true); }
WK_OPERATOR(solve, "Tensor A, Tensor B, *, bool left=true", .names = "linalg.solve", .run = solve,
            .autocast = WK_FULL_ON_CPU,
            .doc = "The X of A X = B, or of X A = B if not left. B holds matrices or vectors.")

static wk_tensor *inv_ex(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  if (!wk_check_square(a)) return NULL;
  wk_results lu = WK_CALL_ALL(lu_factor_ex, a, true, call->arg[1]);
  wk_tensor *identity = wk_identity(a, wk_size(a, -1), wk_size(a, -1));
  return wk_return(call, solve_factored(lu.at[0].tensor, lu.at[1].tensor, identity, false), lu.at[2].tensor);
}
static wk_tensor *inv_back(wk_backward *b, int argument) {
  wk_tensor *adjoint = wk_mH(b->result[0]);
  return wk_neg(wk_matmul(adjoint, wk_matmul(b->grad[argument], adjoint)));
}
WK_OPERATOR(inv_ex, "Tensor A, *, bool check_errors=false -> Tensor inverse, Tensor info", .names = "linalg.inv_ex",
            .run = inv_ex, .derivative = inv_back, .saves = "result", .autocast = WK_FULL_ON_CPU,
            .doc = "As inv, with a number that is 0 unless A is singular.")

static wk_tensor *inverse(wk_call *call) { return WK_CALL(inv_ex, call->arg[0], true); }
WK_OPERATOR(inverse, "Tensor self", .names = "inverse linalg.inv", .run = inverse, .autocast = WK_FULL_ON_CPU,
            .doc = "The inverse of each matrix.")

/* The first `count` dimensions as rows, and the others as columns. */
static wk_tensor *as_square(wk_tensor *a, int64_t count) {
  if (!a) return NULL;
  int64_t rows = wk_product(wk_shape(a), 0, count);
  if (rows == wk_product(wk_shape(a), count, a->ndim)) return wk_reshape(a, WK_INTS(rows, rows));
  return wk_fail_tensor(a, WK_SHAPE_ERROR,
                        "Expected the first %" PRId64 " sizes of %s to multiply to the same as the rest", count,
                        wk_shape_text(a));
}

static wk_tensor *tensorinv(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  int64_t count = call->arg[1].integer;
  if (!wk_check_at_least("ind", count, 1) || !wk_check_ndim(a, (int)wk_clamped(count, 1, WK_MAX_DIMS + 1), WK_MAX_DIMS))
    return NULL;
  wk_dims shape = {.count = a->ndim};
  for (int d = 0; d < a->ndim; d++) shape.at[d] = a->sizes[(d + count) % a->ndim];
  return wk_reshape(WK_CALL(inverse, as_square(a, count)), wk_list(&shape));
}
WK_OPERATOR(tensorinv, "Tensor A, int ind=2", .names = "linalg.tensorinv", .run = tensorinv, .autocast = WK_FULL_ON_CPU,
            .doc = "The inverse of A under tensordot over ind dimensions.")

static wk_tensor *tensorsolve(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  wk_dims last = {.count = call->arg[2].ints.count};
  for (int i = 0; i < last.count; i++) last.at[i] = a->ndim - last.count + i;
  if (last.count) a = wk_movedim(a, call->arg[2], wk_list(&last));
  if (!wk_check_ndim(a, b->ndim, WK_MAX_DIMS)) return NULL;
  wk_ints shape = {a->sizes + b->ndim, a->ndim - b->ndim};
  return wk_reshape(WK_CALL(solve, as_square(a, b->ndim), wk_flatten(b)), shape);
}
WK_OPERATOR(tensorsolve, "Tensor A, Tensor B, dims dims=None", .names = "linalg.tensorsolve", .run = tensorsolve,
            .autocast = WK_FULL_ON_CPU,
            .doc = "The X whose tensordot with A, over all of X's dimensions, is B. Dims of A first move to the end.")
