/* The singular value decomposition, and the ranks, pseudoinverses and least squares that it gives. */
#include "core/tracer.h"
#include "cpu/lapack.h"
#include "ops/linalg/matrices.h"

WK_FAMILY(svd, "Singular values and least squares")

typedef enum extent { NO_VECTORS, THIN, FULL } extent;

typedef struct singular {
  wk_tensor *u, *values, *vh;
} singular;

/* The routine takes tall matrices, so wide ones go through their transposes. */
static singular decompose(wk_tensor *a, extent wanted) {
  if (!wk_check_matrices(a)) return (singular){0};
  int64_t m = wk_longer_side(a), n = wk_shorter_side(a), columns = wanted == FULL ? m : n;
  bool wide = wk_size(a, -2) < m;
  wk_tensor *u = wanted ? wk_new_by_columns(a, m, columns) : WK_NONE,
            *vh = wanted ? wk_new_by_columns(a, n, n) : WK_NONE;
  wk_tensor *values = wk_new_for_each(a, WK_INTS(n), wk_real_dtype(a->dtype)), *info = wk_new_info(a);
  if (!u || !vh) return (singular){0};
  bool done = a->numel == 0
                  ? wanted != FULL || u->numel == 0 || wk_assign(u, wk_identity(a, m, m))
                  : WK_RUN(WK_SVD, .dtype = a->dtype,
                           .outputs = WK_TENSORS(wk_copy_by_columns(wide ? wk_mT(a) : a), values, u, vh, info)) &&
                        wk_require_success(info, "The singular values did not converge" WK_HINT
                                                 "look for NaN or infinity in the matrix");
  if (!done) return (singular){0};
  return wide && wanted ? (singular){wk_tensor_alias(wk_mT(vh)), values, wk_tensor_alias(wk_mT(u))}
                        : (singular){u, values, vh};
}

static wk_tensor *svd(wk_call *call) {
  singular parts = decompose(call->arg[0].tensor, call->arg[1].integer ? FULL : THIN);
  return wk_return(call, parts.u, parts.values, parts.vh);
}

static wk_tensor *skew(wk_tensor *a) { return wk_sub(a, wk_mH(a)); }

/* The part of a gradient of singular vectors that lies outside their span, over the values. */
static wk_tensor *outside_span(wk_tensor *vectors, wk_tensor *grad, wk_tensor *values) {
  return wk_div(wk_sub(grad, wk_matmul(vectors, wk_matmul(wk_mH(vectors), grad))), wk_as_row(values));
}

static wk_tensor *svd_back(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *a = b->arg[0].tensor, *values = b->result[1], *values_grad = wk_grad_or_zeros(b, 1);
  int64_t k = wk_shorter_side(a);
  wk_tensor *u = wk_first_columns(b->result[0], k), *vh = wk_first_rows(b->result[2], k);
  if (b->grad[0] == WK_NONE && b->grad[2] == WK_NONE) return wk_matmul(wk_mul(u, wk_as_row(values_grad)), vh);
  wk_tensor *u_grad = wk_first_columns(wk_grad_or_zeros(b, 0), k),
            *v_grad = wk_mH(wk_first_rows(wk_grad_or_zeros(b, 2), k));
  wk_tensor *u_turn = skew(wk_matmul(wk_mH(u), u_grad)), *v_turn = skew(wk_matmul(vh, v_grad));
  wk_tensor *middle = wk_add(wk_mul(u_turn, wk_as_row(values)), wk_mul(wk_as_column(values), v_turn));
  if (wk_is_complex(a->dtype)) values_grad = wk_add(values_grad, wk_div(wk_diagonals(u_turn), wk_mul(values, 2)));
  middle = wk_add(wk_mul(middle, wk_inverse_gaps(wk_square(values))), wk_diagonal_matrices(values_grad));
  wk_tensor *grad = wk_matmul(u, wk_matmul(middle, vh));
  if (wk_size(a, -2) > k && b->grad[0] != WK_NONE) return wk_add(grad, wk_matmul(outside_span(u, u_grad, values), vh));
  if (wk_size(a, -1) > k && b->grad[2] != WK_NONE)
    return wk_add(grad, wk_matmul(u, wk_mH(outside_span(wk_mH(vh), v_grad, values))));
  return grad;
}

/* PyTorch chooses among cuSOLVER's methods with this. */
#define DRIVER "{gesvd|gesvdj|gesvda} driver=None"

WK_OPERATOR(svd, "Tensor A, bool full_matrices=true, *, " DRIVER " -> Tensor U, Tensor S, Tensor Vh",
            .names = "linalg.svd", .run = svd, .derivative = svd_back, .saves = "result", .autocast = WK_FULL_ON_CPU,
            .doc = "Unitary U and Vh, and falling singular values S, with U diag(S) Vh = A.")

static wk_tensor *svdvals(wk_call *call) {
  if (call->records) return WK_CALL_ALL(svd, call->arg[0], false).at[1].tensor;
  return decompose(call->arg[0].tensor, NO_VECTORS).values;
}
WK_OPERATOR(svdvals, "Tensor A, *, " DRIVER, .names = "linalg.svdvals", .run = svdvals, .autocast = WK_FULL_ON_CPU,
            .doc = "The singular values, from the largest.")

enum { MATRIX, ATOL, RTOL, IS_HERMITIAN, WANTS_VALUES };

/* Which of a's singular values count as more than 0. */
static wk_tensor *significant(const wk_value *arg, wk_tensor *values) {
  wk_tensor *a = arg[MATRIX].tensor, *atol = arg[ATOL].tensor, *rtol = arg[RTOL].tensor;
  if (!values || !wk_check_real(atol) || !wk_check_real(rtol)) return NULL;
  if (wk_shorter_side(a) == 0) return wk_cast(values, WK_BOOL);
  wk_tensor *largest = wk_amax(values, WK_INTS(-1));
  wk_tensor *least = rtol == WK_NONE ? wk_mul(largest, wk_dtypes[values->dtype].epsilon * (double)wk_longer_side(a))
                                     : wk_mul(largest, rtol);
  if (atol != WK_NONE) least = wk_maximum(rtol == WK_NONE ? wk_mul(least, wk_le(atol, 0)) : least, atol);
  return wk_gt(values, wk_as_column(wk_cast(least, values->dtype)));
}

#define TOLERANCES "Tensor A, *, Operand atol=None, Operand rtol=None, bool hermitian=false"

static wk_tensor *matrix_rank(wk_call *call) {
  wk_tensor *a = wk_detach(call->arg[MATRIX]);
  wk_tensor *values = call->arg[IS_HERMITIAN].integer ? wk_abs(WK_CALL(eigvalsh, a)) : WK_CALL(svdvals, a);
  return wk_sum(significant(call->arg, values), WK_INTS(-1));
}
WK_OPERATOR(matrix_rank, TOLERANCES, .names = "linalg.matrix_rank", .run = matrix_rank, .flags = WK_CONSTANT,
            .autocast = WK_FULL_ON_CPU, .doc = "How many singular values exceed both atol and rtol times the largest.")

static wk_tensor *matrix_rank_above(wk_call *call) {
  return WK_CALL(matrix_rank, call->arg[0], call->arg[1], 0, call->arg[2]);
}
WK_OPERATOR(matrix_rank_above, "Tensor A, Operand tol, bool hermitian=false", .names = "linalg.matrix_rank",
            .run = matrix_rank_above, .flags = WK_CONSTANT, .autocast = WK_FULL_ON_CPU,
            .doc = "How many singular values exceed tol.")

static wk_tensor *nothing(wk_dtype dtype, const wk_tensor *like) {
  return wk_tensor_new(WK_INTS(0), dtype, like->device);
}

/* By QR, which is several times quicker, if that shows every matrix to have full rank; else WK_NONE. The singular
   values lie between the norm of R and 1 over the norm of its inverse. Reading the verdict would stall a GPU, or end a
   trace. */
static wk_tensor *pseudoinverse_by_qr(const wk_value *arg) {
  wk_tensor *a = arg[MATRIX].tensor;
  if (!wk_check_matrices(a)) return NULL;
  if (a->device.type != WK_CPU || wk_tracing() || a->numel == 0) return WK_NONE;
  /* Whether the library is needed must not turn on the values. */
  if (!wk_lapack_is_present()) return WK_NONE;
  bool wide = wk_size(a, -2) < wk_size(a, -1);
  wk_results parts = WK_CALL_ALL(qr, wide ? wk_mH(a) : a);
  wk_tensor *r = parts.at[1].tensor, *inverse = wk_solve_left(r, wk_mH(parts.at[0].tensor), WK_UPPER);
  wk_tensor *bounds = wk_stack(WK_TENSORS(WK_CALL(vector_norm, r, 2, WK_INTS(-2, -1)),
                                          wk_reciprocal(WK_CALL(vector_norm, inverse, 2, WK_INTS(-2, -1)))),
                               -1);
  wk_tensor *kept = significant(arg, bounds);
  wk_value has_full_rank;
  if (!wk_read_item(wk_all(kept), &has_full_rank)) return NULL;
  if (!has_full_rank.integer || !wk_ints_equal(wk_shape(kept), wk_shape(bounds))) return WK_NONE;
  return wide ? wk_packed(wk_mH(inverse)) : inverse;
}

static wk_tensor *pseudoinverse(wk_call *call) {
  wk_tensor *a = call->arg[MATRIX].tensor;
  bool needs_values = call->arg[IS_HERMITIAN].integer || call->arg[WANTS_VALUES].integer;
  wk_tensor *inverse = needs_values ? WK_NONE : pseudoinverse_by_qr(call->arg);
  if (!inverse) return NULL;
  if (inverse != WK_NONE)
    return wk_return(call, wk_tensor_alias(inverse), wk_full(wk_batch(a), wk_shorter_side(a), WK_INT64, a->device),
                     nothing(WK_BOOL, a));
  singular parts;
  if (call->arg[IS_HERMITIAN].integer) {
    wk_results pairs = WK_CALL_ALL(eigh, call->arg[MATRIX]);
    parts = (singular){pairs.at[1].tensor, pairs.at[0].tensor, wk_mH(pairs.at[1].tensor)};
  } else {
    parts = decompose(call->arg[MATRIX].tensor, THIN);
  }
  wk_tensor *kept = significant(call->arg, wk_abs(parts.values));
  wk_tensor *scaled = wk_mul(wk_mH(parts.vh), wk_as_row(wk_where(kept, wk_reciprocal(parts.values), 0)));
  return wk_return(call, wk_matmul(scaled, wk_mH(parts.u)), wk_sum(kept, WK_INTS(-1)), parts.values);
}

/* Golub and Pereyra's formula, grouped so that no product is square in a's longer side. */
static wk_tensor *tall_pseudoinverse_back(wk_tensor *a, wk_tensor *inverse, wk_tensor *grad) {
  wk_tensor *adjoint = wk_mH(inverse), *inner = wk_matmul(grad, adjoint), *overlap = wk_mH(inner);
  wk_tensor *left = wk_matmul(wk_mH(grad), wk_matmul(inverse, adjoint));
  wk_tensor *right = wk_sub(wk_sub(overlap, wk_matmul(overlap, wk_matmul(inverse, a))), inner);
  return wk_add(wk_sub(left, wk_matmul(a, wk_matmul(inverse, left))), wk_matmul(adjoint, right));
}

static wk_tensor *pseudoinverse_back(wk_backward *b, int argument) {
  wk_tensor *a = b->arg[MATRIX].tensor;
  if (argument != MATRIX || b->grad[0] == WK_NONE) return WK_NONE;
  if (wk_size(a, -2) >= wk_size(a, -1)) return tall_pseudoinverse_back(a, b->result[0], b->grad[0]);
  return wk_mH(tall_pseudoinverse_back(wk_mH(a), wk_mH(b->result[0]), wk_mH(b->grad[0])));
}

WK_OPERATOR(pseudoinverse, TOLERANCES ", bool wants_values=false -> Tensor inverse, Tensor rank, Tensor values",
            .names = "", .run = pseudoinverse, .derivative = pseudoinverse_back, .saves = "A result",
            .doc = "pinv, with the rank and, if wanted, the values it found.")

static wk_tensor *pinv(wk_call *call) {
  return WK_CALL(pseudoinverse, call->arg[MATRIX], call->arg[ATOL], call->arg[RTOL], call->arg[IS_HERMITIAN]);
}
WK_OPERATOR(pinv, TOLERANCES, .names = "linalg.pinv", .run = pinv, .autocast = WK_FULL_ON_CPU,
            .doc = "The Moore-Penrose pseudoinverse, from the singular values that matrix_rank counts.")

static wk_tensor *pinv_rcond(wk_call *call) {
  return WK_CALL(pseudoinverse, call->arg[0], 0, call->arg[1], call->op->variant && call->arg[2].integer);
}
WK_OPERATOR(pinv_rcond, "Tensor A, Operand rcond, bool hermitian=false", .names = "linalg.pinv", .run = pinv_rcond,
            .variant = true, .autocast = WK_FULL_ON_CPU,
            .doc = "The pseudoinverse, from the singular values above rcond times the largest.")
WK_OPERATOR(pinverse, "Tensor self, Operand rcond=1e-15", .run = pinv_rcond, .autocast = WK_FULL_ON_CPU,
            .doc = "The pseudoinverse, from the singular values above rcond times the largest.")

enum { GELS, GELSY, GELSD, GELSS };

/* For matrices of full rank. */
static wk_tensor *least_squares_by_qr(wk_tensor *a, wk_tensor *b) {
  bool wide = wk_size(a, -2) < wk_size(a, -1);
  wk_results parts = WK_CALL_ALL(qr, wide ? wk_mH(a) : a);
  wk_tensor *q = parts.at[0].tensor, *r = parts.at[1].tensor;
  if (!wk_require_all(wk_diagonals(r), WK_RUNTIME_ERROR,
                      "The matrix does not have full rank" WK_HINT "use a driver other than \"gels\""))
    return NULL;
  return wide ? wk_matmul(q, wk_solve_left(wk_mH(r), b, WK_LOWER)) : wk_solve_left(r, wk_matmul(wk_mH(q), b), WK_UPPER);
}

static wk_tensor *lstsq(wk_call *call) {
  wk_tensor *a = call->arg[0].tensor, *b = call->arg[1].tensor;
  if (!wk_check_matrices(a) || !wk_check_dtype(b, a->dtype)) return NULL;
  bool vectors = wk_holds_vectors(b, a);
  if (vectors) b = wk_as_column(b);
  if (!wk_check_system(a, b, true)) return NULL;
  int64_t driver = wk_given(call->arg[3]) ? call->arg[3].integer : GELSY;
  wk_dtype real = wk_real_dtype(a->dtype);
  wk_tensor *x, *rank = nothing(WK_INT64, a), *values = nothing(real, a), *residuals = nothing(real, a);
  wk_value has_residuals = wk_box_bool(driver != GELSY && wk_size(a, -2) > wk_size(a, -1));
  if (driver == GELS) {
    x = least_squares_by_qr(a, b);
  } else {
    wk_value rcond = call->arg[2];
    if (wk_given(rcond) && rcond.real < 0) rcond.real = wk_dtypes[real].epsilon;
    wk_results parts = WK_CALL_ALL(pseudoinverse, a, WK_DEFAULT, rcond, false, driver != GELSY);
    x = wk_matmul(parts.at[0].tensor, b);
    rank = parts.at[1].tensor;
    if (driver != GELSY) values = wk_detach(parts.at[2].tensor);
    /* As in PyTorch, there are no residuals if any matrix lacks full rank. */
    if (has_residuals.integer && a->device.type != WK_META &&
        !wk_read_item(wk_all(wk_eq(rank, wk_size(a, -1))), &has_residuals))
      return NULL;
  }
  if (has_residuals.integer) residuals = wk_sum(wk_square(wk_abs(wk_sub(wk_matmul(a, x), b))), WK_INTS(-2));
  return wk_return(call, vectors ? wk_select(x, -1, 0) : x, residuals, rank, values);
}
WK_OPERATOR(lstsq,
            "Tensor A, Tensor B, float rcond=None, *, {gels|gelsy|gelsd|gelss} driver=None"
            " -> Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values",
            .names = "linalg.lstsq", .run = lstsq, .autocast = WK_FULL_ON_CPU,
            .doc = "The shortest X that brings A X nearest to B.")
