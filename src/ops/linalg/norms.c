#include "ops/linalg/matrices.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(matrix_norms, "Norms of matrices")

/* An order is a number, or a string's index among these. */
#define NAMED_ORDER "{fro|nuc}"
enum { FROBENIUS, NUCLEAR };

static bool is_named(wk_value order) { return order.type != WK_REAL_VALUE; }

/* The largest, or for a negative order the smallest. */
static wk_tensor *extreme(wk_tensor *sizes, double order) {
  if (!sizes) return NULL;
  if (order < 0) return wk_amin(sizes, WK_INTS(-1));
  return wk_size(sizes, -1) ? wk_amax(sizes, WK_INTS(-1)) : wk_sum(sizes, WK_INTS(-1));
}

static bool check_order(const char *parameter, wk_value order) {
  double size = fabs(order.real);
  return is_named(order) || size == 1 || size == 2 || isinf(size) ||
         wk_fail_parameter(parameter, WK_VALUE_ERROR,
                           "Expected \"fro\", \"nuc\", or plus or minus 1, 2 or infinity, but got %s",
                           wk_number_text(order.real));
}

static wk_tensor *norm_of_each(wk_tensor *a, wk_value order) {
  if (is_named(order))
    return order.integer == FROBENIUS ? WK_CALL(vector_norm, a, 2, WK_INTS(-2, -1))
                                      : wk_sum(WK_CALL(svdvals, a), WK_INTS(-1));
  if (fabs(order.real) == 2) return extreme(WK_CALL(svdvals, a), order.real);
  return extreme(WK_CALL(vector_norm, a, 1, WK_INTS(isinf(order.real) ? -1 : -2)), order.real);
}

enum { INPUT, ORDER, DIM, KEEPDIM, DTYPE };

static wk_tensor *matrix_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *a = arg[INPUT].tensor;
  if (!wk_check_ndim(a, 2, WK_MAX_DIMS) || !wk_check_inexact(a) || !check_order("ord", arg[ORDER])) return NULL;
  wk_ints dims = wk_given(arg[DIM]) ? arg[DIM].ints : WK_INTS(a->ndim - 2, a->ndim - 1);
  if (dims.count != 2) return wk_fail_parameter("dim", WK_VALUE_ERROR, "Expected the two dimensions of the matrices");
  wk_dtype dtype = wk_given(arg[DTYPE]) ? arg[DTYPE].dtype : a->dtype;
  if (!wk_check_norm_dtype(a, dtype)) return NULL;
  wk_tensor *norms = norm_of_each(wk_movedim(wk_cast(a, dtype), dims, WK_INTS(-2, -1)), arg[ORDER]);
  wk_reduction r = wk_reduction_over(a, dims, false);
  return arg[KEEPDIM].integer ? wk_reshape(norms, wk_list(&r.kept)) : norms;
}

#define NORM(order) "Tensor A, " order ", dims dim=None, bool keepdim=false, *, dtype dtype=None"

WK_OPERATOR(
    matrix_norm, NORM("float ord"), .names = "linalg.matrix_norm", .run = matrix_norm,
    .doc = "The largest column sum (order 1), singular value (2) or row sum (infinity); or if negative the smallest.")
WK_OPERATOR(matrix_norm_named, NORM(NAMED_ORDER " ord=fro"), .names = "linalg.matrix_norm", .run = matrix_norm,
            .doc = "The Frobenius norm, or the sum of the singular values.")

static wk_tensor *linalg_norm(wk_call *call) {
  const wk_value *arg = call->arg;
  int count = wk_given(arg[DIM]) ? arg[DIM].ints.count : arg[INPUT].tensor->ndim;
  if (wk_given(arg[DIM]) && count != 1 && count != 2)
    return wk_fail_parameter("dim", WK_VALUE_ERROR, "Expected one dimension or two but got %d", count);
  if (wk_given(arg[ORDER]) && !wk_given(arg[DIM]) && !wk_check_ndim(arg[INPUT].tensor, 1, 2)) return NULL;
  if (wk_given(arg[ORDER]) && (count == 2 || is_named(arg[ORDER]))) return matrix_norm(call);
  return WK_CALL(vector_norm, arg[INPUT], arg[ORDER], arg[DIM], arg[KEEPDIM], arg[DTYPE]);
}
WK_OPERATOR(
    linalg_norm, NORM("float ord=None"), .names = "linalg.norm", .run = linalg_norm,
    .doc = "vector_norm over one dimension and matrix_norm over two. With no order, the root of the sum of squares.")
WK_OPERATOR(linalg_norm_named, NORM(NAMED_ORDER " ord"), .names = "linalg.norm", .run = linalg_norm,
            .doc = "The Frobenius norm, or the sum of the singular values.")

static wk_tensor *cond(wk_call *call) {
  wk_tensor *a = call->arg[INPUT].tensor;
  wk_value order = call->arg[ORDER];
  if (!wk_check_matrices(a) || !check_order("p", order)) return NULL;
  if (a->numel == 0) return wk_new_zeroed(wk_batch(a), wk_real_dtype(a->dtype), a->device);
  if (!is_named(order) && fabs(order.real) == 2) {
    wk_tensor *values = WK_CALL(svdvals, a), *largest = wk_select(values, -1, 0), *smallest = wk_select(values, -1, -1);
    return order.real > 0 ? wk_div(largest, smallest) : wk_div(smallest, largest);
  }
  wk_results inverse = WK_CALL_ALL(inv_ex, a);
  wk_tensor *singular = wk_ne(inverse.at[1].tensor, 0);
  wk_tensor *finite = wk_where(wk_as_column(wk_as_column(singular)), 0, inverse.at[0].tensor);
  return wk_where(singular, INFINITY, wk_mul(norm_of_each(a, order), norm_of_each(finite, order)));
}
WK_OPERATOR(cond, "Tensor A, float p=2", .names = "linalg.cond", .run = cond, .autocast = WK_FULL_ON_CPU,
            .doc = "The condition number: the norm of each matrix times that of its inverse.")
WK_OPERATOR(cond_named, "Tensor A, " NAMED_ORDER " p", .names = "linalg.cond", .run = cond, .autocast = WK_FULL_ON_CPU,
            .doc = "The condition number in the Frobenius or the nuclear norm.")
