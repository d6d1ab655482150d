/* Bunch and Kaufman's factors of symmetric or Hermitian matrices, in LAPACK's form: D has blocks of one row or two, a
   block of two has a negative pivot in both rows, and each column of L keeps the order of the rows at its own step. */
#include "ops/linalg/matrices.h"

WK_FAMILY(ldl, "Symmetric indefinite systems")

/* An item is a matrix, by columns. Only its lower triangle is kept up, and what a step reads of the upper is mirrored
   first. ints {n, hermitian} */
WK_KERNEL(ldl_factor, VECTOR_FIELD, {
  const int64_t n = k->ints[0];
  const bool hermitian = k->ints[1] != 0;
  const double balance = (1 + sqrt(17.0)) / 8;
  T *a = (T *)k->out[0].data + item * n * n;
  int32_t *pivots = (int32_t *)k->out[1].data + item * n, info = 0;
  for (int64_t j = 0, end = 1; j < n; j = end++) {
    T *first = a + j * n, *second = first + n;
    int64_t best = j;
    double below = 0, beside = 0;
    for (int64_t i = j + 1; i < n; i++)
      if (wk_taxicab(first[i]) > below) below = wk_taxicab(first[best = i]);
    const int64_t involved[] = {j, j + 1, best};
    const int count = wk_taxicab(first[j]) >= balance * below || best == j ? 1 : 3;
    for (int which = 0; which < count; which++) {
      const int64_t r = involved[which];
      for (int64_t i = j; i < r; i++) a[r * n + i] = wk_conjugate_if(hermitian, a[i * n + r]);
      for (int64_t i = r + 1; i < n; i++) a[i * n + r] = wk_conjugate_if(hermitian, a[r * n + i]);
    }
    for (int64_t i = j; i < n && count > 1; i++)
      if (i != best && wk_taxicab(a[best * n + i]) > beside) beside = wk_taxicab(a[best * n + i]);
    pivots[j] = (int32_t)j + 1;
    if (!(wk_taxicab(first[j]) + below > 0)) {
      info = info ? info : (int32_t)j + 1;
      continue;
    }
    if (count == 1 || wk_taxicab(first[j]) >= balance * below * (below / beside))
      best = j;
    else if (wk_taxicab(a[best * n + best]) < balance * beside)
      end++;
    const bool pair = end - j == 2;
    pivots[j] = pivots[end - 1] = (int32_t)(pair ? -best - 1 : best + 1);
    for (int64_t i = j; i < n && best != end - 1; i++) WK_SWAP(a[i * n + end - 1], a[i * n + best]);
    for (int64_t i = j; i < n && best != end - 1; i++) WK_SWAP(a[(end - 1) * n + i], a[best * n + i]);
    for (int64_t i = end; i < n; i++) {
      if (pair)
        WK_SOLVE_PAIR(first[j], first[j + 1], second[j], second[j + 1], first[i], second[i]);
      else
        first[i] = wk_quotient(first[i], first[j]);
    }
    for (int64_t c = end; c < n; c++) {
      T *column = a + c * n;
      for (int64_t s = j, below = n - c; s < end; s++) {
        const T factor = column[s], *multipliers = a + s * n + c;
        WK_EACH_VECTOR_LANE (i, below) column[c + i] = wk_less_product(column[c + i], multipliers[i], factor);
      }
      if (hermitian) column[c] = wk_like(column[c], wk_real_part(column[c]));
    }
  }
  ((int32_t *)k->out[2].data)[item] = info;
})

static wk_tensor *ldl_factor_ex(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor;
  if (!wk_check_square(a)) return NULL;
  int64_t n = wk_size(a, -1), hermitian = call->arg[1].integer;
  wk_tensor *factors = wk_copy_by_columns(hermitian ? wk_mirror_lower(a) : a);
  wk_tensor *pivots = wk_new_for_each(a, WK_INTS(n), WK_INT32), *info = wk_new_info(a);
  if (!WK_RUN_ITEMS(ldl_factor, .dtype = a->dtype, .outputs = WK_TENSORS(factors, pivots, info),
                    .ints = WK_INTS(n, hermitian), .items = wk_matrix_count(a), .cost = n * n * 4) ||
      (call->arg[2].integer &&
       !wk_require_success(info, "The matrix is singular" WK_HINT "see where with linalg.ldl_factor_ex")))
    return NULL;
  return wk_return(call, wk_tril(factors), pivots, info);
}
WK_OPERATOR(ldl_factor_ex,
            "Tensor A, *, bool hermitian=false, bool check_errors=false -> Tensor LD, Tensor pivots, Tensor info",
            .names = "linalg.ldl_factor_ex", .run = ldl_factor_ex, .flags = WK_CONSTANT,
            .doc = "As ldl_factor, with the position of the first zero on D's diagonal, or 0.")

static wk_tensor *ldl_factor(wk_call *call) {
  wk_results ldl = WK_CALL_ALL(ldl_factor_ex, call->arg[0], call->arg[1], true);
  return wk_return(call, ldl.at[0].tensor, ldl.at[1].tensor);
}
WK_OPERATOR(ldl_factor, "Tensor A, *, bool hermitian=false -> Tensor LD, Tensor pivots", .names = "linalg.ldl_factor",
            .run = ldl_factor, .flags = WK_CONSTANT,
            .doc = "L and D of a symmetric matrix, from its lower triangle, for ldl_solve. It has no gradient.")

/* An item is a packed column of out[0]. Each matrix of factors is packed by columns. ints {n, columns, hermitian} */
WK_KERNEL(ldl_solve, VECTOR_FIELD, {
  const int64_t n = k->ints[0], matrix = item / k->ints[1], batch_dims = k->in[0].ndim - 2;
  const bool hermitian = k->ints[2] != 0;
  const T *a = (const T *)k->in[0].data + wk_offset(&k->in[0], batch_dims, matrix);
  const int32_t *pivots = (const int32_t *)k->in[1].data + wk_offset(&k->in[1], batch_dims, matrix);
  T *x = (T *)k->out[0].data + item * n;
  for (int64_t j = 0, end = 1; j < n; j = end++) {
    const bool pair = pivots[j] < 0 && j + 1 < n && pivots[j + 1] == pivots[j];
    const int64_t other = wk_position(k, pair ? -(int64_t)pivots[end++] : pivots[j], n, false);
    if (other < 0) return;
    WK_SWAP(x[end - 1], x[other]);
    for (int64_t c = j, below = n - end; c < end; c++) {
      const T known = x[c], *column = a + c * n + end;
      WK_EACH_VECTOR_LANE (i, below) x[end + i] = wk_less_product(x[end + i], column[i], known);
    }
    const T *block = a + j * n + j;
    if (pair)
      WK_SOLVE_PAIR(block[0], wk_conjugate_if(hermitian, block[1]), block[1], block[n + 1], x[j], x[j + 1]);
    else
      x[j] = wk_quotient(x[j], block[0]);
  }
  for (int64_t end = n; end > 0;) {
    const int64_t pivot = pivots[end - 1], j = end - (pivot < 0 ? 2 : 1);
    for (int64_t c = j; c < end; c++) {
      const T *column = a + c * n, minus_one = wk_like(*x, -1);
      T parts[8], sum = x[c];
      int64_t i = end;
      WK_EACH_VECTOR_LANE (l, 8) parts[l] = wk_like(sum, 0);
      for (; i + 8 <= n; i += 8)
        WK_EACH_VECTOR_LANE (l, 8)
          parts[l] = wk_less_product(parts[l], wk_conjugate_if(hermitian, column[i + l]), x[i + l]);
      for (; i < n; i++) sum = wk_less_product(sum, wk_conjugate_if(hermitian, column[i]), x[i]);
      for (int l = 0; l < 8; l++) sum = wk_less_product(sum, minus_one, parts[l]);
      x[c] = sum;
    }
    WK_SWAP(x[end - 1], x[(pivot < 0 ? -pivot : pivot) - 1]);
    end = j;
  }
})

static wk_tensor *ldl_solve(wk_call *call) {
  wk_tensor *factors = call->arg[0].tensor, *pivots = call->arg[1].tensor, *b = call->arg[2].tensor;
  if (pivots->dtype == WK_INT64) pivots = wk_cast(pivots, WK_INT32);
  if (!wk_check_square(factors) || !wk_check_pivots(pivots, factors) || !wk_check_system(factors, b, true)) return NULL;
  int64_t n = wk_size(b, -2), columns = wk_size(b, -1);
  wk_tensor *transposed = wk_mT(b), *x = wk_assign(wk_new_solution(factors, transposed), transposed);
  if (!x) return NULL;
  return wk_mT(WK_RUN_ITEMS(
      ldl_solve, .dtype = x->dtype, .outputs = WK_TENSORS(x),
      .inputs = WK_TENSORS(wk_in_batch_of(x, wk_copy_by_columns(factors), 2), wk_in_batch_of(x, wk_packed(pivots), 1)),
      .ints = WK_INTS(n, columns, call->arg[3].integer), .items = wk_matrix_count(x) * columns, .cost = n * n));
}
WK_OPERATOR(ldl_solve, "Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=false", .names = "linalg.ldl_solve",
            .run = ldl_solve, .flags = WK_CONSTANT,
            .doc = "The X of A X = B, given the results of ldl_factor. It has no gradient.")
