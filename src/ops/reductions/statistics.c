#include "ops/reductions/reduction.h"

WK_FAMILY(statistics, "Statistics")

/* The variant of each operator of spread, as bits. */
enum { ROOT = 1, WITH_MEAN = 2 };
enum { SELF, DIM, UNBIASED, KEEPDIM, CORRECTION };

WK_MAP(variance_of, FLOAT, b != 0 ? sqrt(x / a) : x / a)

static wk_reduction spread_reduction(const wk_value *arg) {
  return wk_reduction_over(arg[SELF].tensor, arg[DIM].ints, arg[KEEPDIM].integer);
}

static double degrees_of_freedom(const wk_value *arg, const wk_reduction *r) {
  double correction =
      wk_given(arg[CORRECTION]) ? arg[CORRECTION].real : !wk_given(arg[UNBIASED]) || arg[UNBIASED].integer;
  return fmax((double)r->count - correction, 0.0);
}

/* The mean is found in double precision, so that equal elements have no spread at all. */
static wk_tensor *spread(wk_call *call) {
  wk_tensor *self = call->arg[SELF].tensor;
  if (!wk_check_inexact(self)) return NULL;
  if (wk_given(call->arg[UNBIASED]) && wk_given(call->arg[CORRECTION]))
    return wk_fail_parameter("correction", WK_TYPE_ERROR, "Expected either unbiased or correction, not both");
  wk_reduction r = spread_reduction(call->arg), keeping = wk_keeping(&r);
  wk_dtype dtype = wk_real_dtype(self->dtype);
  wk_tensor *mean =
      wk_average(self, &keeping, wk_promote_types(self->dtype, WK_FLOAT64), wk_promote_types(self->dtype, WK_FLOAT32));
  return wk_map(&variance_of_kernel, dtype, dtype, WK_TENSORS(wk_sum_terms(WK_SQUARES, self, mean, &r)),
                WK_REALS(degrees_of_freedom(call->arg, &r), call->op->variant & ROOT), NULL);
}

static wk_tensor *spread_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = spread_reduction(b->arg);
  wk_tensor *x = wk_widened(b->arg[SELF].tensor), *grad = wk_widened(b->grad[0]), *result = b->result[0];
  if (b->op->variant & ROOT)
    grad = wk_div(grad, wk_masked_fill(result, wk_eq(result, 0), INFINITY));
  else
    grad = wk_mul(grad, 2);
  return wk_mul(wk_unreduced(wk_div(grad, degrees_of_freedom(b->arg, &r)), &r),
                wk_sub(x, wk_mean(x, b->arg[DIM], true)));
}

static wk_tensor *spread_and_mean(wk_call *call, const wk_value *arg) {
  wk_tensor *result = wk_invoke(call->op->variant & ROOT ? WK_OP(std) : WK_OP(var), (wk_values){arg, CORRECTION + 1});
  if (!result || !(call->op->variant & WITH_MEAN)) return result;
  return wk_return(call, result, wk_mean(arg[SELF], arg[DIM], arg[KEEPDIM]));
}

static wk_tensor *with_mean(wk_call *call) { return spread_and_mean(call, call->arg); }

static wk_tensor *of_all(wk_call *call) {
  return spread_and_mean(call, WK_VALUES(call->arg[0], WK_DEFAULT, call->arg[1], false, WK_DEFAULT).at);
}

#define SPREAD "Tensor self, dims dim=None, bool unbiased=None, bool keepdim=false, *, float correction=None"
#define OF_ALL "Tensor self, bool unbiased"

WK_OPERATOR(var, SPREAD, .run = spread, .derivative = spread_derivative, .saves = "self",
            .doc = "Variance over the given dimensions, or over all. It divides by the count less `correction`, or 1.")
WK_OPERATOR(var_of_all, OF_ALL, .names = "var", .run = of_all, .doc = "Variance of all the elements.")
WK_OPERATOR(std, SPREAD, .run = spread, .variant = ROOT, .derivative = spread_derivative, .saves = "self result",
            .doc = "Standard deviation: the square root of `var`.")
WK_OPERATOR(std_of_all, OF_ALL, .names = "std", .run = of_all, .variant = ROOT,
            .doc = "Standard deviation of all the elements.")
WK_OPERATOR(var_mean, SPREAD " -> Tensor var, Tensor mean", .run = with_mean, .variant = WITH_MEAN,
            .doc = "Variance and mean over the given dimensions, or over all.")
WK_OPERATOR(var_mean_of_all, OF_ALL " -> Tensor var, Tensor mean", .names = "var_mean", .run = of_all,
            .variant = WITH_MEAN, .doc = "Variance and mean of all the elements.")
WK_OPERATOR(std_mean, SPREAD " -> Tensor std, Tensor mean", .run = with_mean, .variant = ROOT | WITH_MEAN,
            .doc = "Standard deviation and mean over the given dimensions, or over all.")
WK_OPERATOR(std_mean_of_all, OF_ALL " -> Tensor std, Tensor mean", .names = "std_mean", .run = of_all,
            .variant = ROOT | WITH_MEAN, .doc = "Standard deviation and mean of all the elements.")

/* In the order of the signature's list. */
enum { LINEAR, LOWER, HIGHER, MIDPOINT, NEAREST };

/* The values at fractional ranks, from 0, along the last dimension. */
static wk_tensor *at_ranks(wk_tensor *sorted, wk_tensor *ranks, int64_t interpolation) {
  wk_tensor *below = wk_invoke(interpolation == HIGHER    ? WK_OP(ceil)
                               : interpolation == NEAREST ? WK_OP(round)
                                                          : WK_OP(floor),
                               WK_VALUES(ranks));
  wk_tensor *low = wk_gather(sorted, -1, wk_add(wk_cast(below, WK_INT64), 1));
  if (!low || (interpolation != LINEAR && interpolation != MIDPOINT)) return low;
  wk_tensor *high = wk_gather(sorted, -1, wk_add(wk_cast(WK_CALL(ceil, ranks), WK_INT64), 1));
  wk_tensor *weight = interpolation == LINEAR ? wk_sub(ranks, below) : wk_full_like(ranks, 0.5);
  return WK_CALL(lerp, low, high, wk_cast(weight, low->dtype));
}

static wk_tensor *quantile(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *q = call->arg[1].tensor;
  bool ignores_nan = call->op->variant;
  wk_ints dim = {&call->arg[2].integer, wk_given(call->arg[2])};
  wk_reduction r = wk_reduction_over(self, dim, call->arg[3].integer);
  if (!wk_check_floating(self) || !wk_check_not_empty(self, &r) || !wk_check_ndim(q, 0, 1) || !wk_check_real(q) ||
      !wk_check_rank(self->ndim + q->ndim) ||
      !wk_require_all(wk_logical_and(wk_ge(q, 0), wk_le(q, 1)), WK_VALUE_ERROR, "Expected quantiles from 0 to 1"))
    return NULL;
  wk_tensor *x = wk_widened(dim.count && self->ndim ? wk_movedim(self, dim, WK_INTS(-1)) : self);
  wk_tensor *sorted = WK_CALL_ALL(sort, wk_reshape(x, WK_INTS(-1, r.count))).at[0].tensor;
  if (!sorted) return NULL;
  /* NaN sorts last. Unless it is ignored, a row that has one takes every quantile from there. */
  wk_dtype exact = r.count > 1 << 24 ? WK_FLOAT64 : sorted->dtype;
  wk_tensor *present = wk_sum(wk_eq(sorted, sorted), WK_INTS(1), true, exact);
  wk_tensor *fractions = wk_reshape(wk_on_device(wk_cast(q, exact), self->device), WK_INTS(q->numel));
  wk_tensor *ranks = wk_mul(fractions, wk_clamp(wk_sub(present, 1), 0));
  if (!ignores_nan) ranks = wk_masked_fill(ranks, wk_lt(present, r.count), r.count - 1);
  wk_dims shape = {{q->numel}, q->ndim};
  for (int d = 0; d < self->ndim; d++)
    if (r.keepdim || !(r.mask >> d & 1)) shape.at[shape.count++] = r.kept.at[d];
  wk_tensor *values = wk_packed(wk_transpose(at_ranks(sorted, ranks, call->arg[4].integer), 0, 1));
  return wk_cast(wk_reshape(values, wk_list(&shape)), self->dtype);
}

#define QUANTILE                                                                                                       \
  "Tensor self, Operand q, dim dim=None, bool keepdim=false, *, {linear|lower|higher|midpoint|nearest} "               \
  "interpolation=linear"

WK_OPERATOR(quantile, QUANTILE, .run = quantile, .autocast = WK_FULL_ON_CPU,
            .doc = "The values below which the fractions q of the elements lie, along a dimension or among all.")
WK_OPERATOR(nanquantile, QUANTILE, .run = quantile, .variant = true, .autocast = WK_FULL_ON_CPU,
            .doc = "Quantiles of the elements that are not NaN.")

static bool check_weights(wk_tensor *weights, int64_t observations, wk_category category) {
  if (weights == WK_NONE) return true;
  if (!wk_check_ndim(weights, 0, 1) ||
      (weights->numel != observations && !wk_check_shape(weights, WK_INTS(observations))))
    return false;
  if (wk_dtypes[weights->dtype].category != category)
    return wk_fail_tensor(weights, WK_TYPE_ERROR, "Expected %s weights but got scalar type %s",
                          category == WK_INTEGRAL ? "integer" : "floating", wk_dtypes[weights->dtype].title);
  return wk_require_all(wk_ge(weights, 0), WK_VALUE_ERROR, "Expected weights that are not negative");
}

static wk_tensor *cov(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *frequencies = call->arg[2].tensor, *reliabilities = call->arg[3].tensor;
  int64_t n = wk_size(self, -1);
  if (!wk_check_ndim(self, 0, 2) || !check_weights(frequencies, n, WK_INTEGRAL) ||
      !check_weights(reliabilities, n, WK_FLOATING))
    return NULL;
  if (self->dtype == WK_BOOL)
    return wk_fail_tensor(self, WK_TYPE_ERROR,
                          "Expected numbers but got scalar type Bool" WK_HINT "convert it with float()");
  wk_dtype dtype = wk_inexact_dtype(self->dtype), wide = wk_promote_types(dtype, WK_FLOAT32),
           real = wk_real_dtype(wide);
  wk_tensor *x = wk_reshape(wk_cast(self, wide), WK_INTS(self->ndim == 2 ? self->sizes[0] : 1, n));
  wk_tensor *weights = frequencies == WK_NONE ? wk_ones(WK_INTS(n), real, self->device) : wk_cast(frequencies, real);
  if (reliabilities != WK_NONE) weights = wk_mul(weights, reliabilities = wk_cast(reliabilities, real));
  wk_tensor *total = wk_sum(weights), *lost = wk_number((double)call->arg[1].integer);
  if (n && !wk_require_all(wk_ne(total, 0), WK_VALUE_ERROR, "Expected weights whose sum is not zero")) return NULL;
  if (reliabilities != WK_NONE) lost = wk_mul(wk_div(wk_sum(wk_mul(weights, reliabilities)), total), lost);
  x = wk_sub(x, wk_div(wk_sum(wk_mul(x, weights), WK_INTS(1), true), total));
  wk_tensor *products = wk_mm(x, wk_conj(wk_transpose(wk_mul(x, weights), 0, 1)));
  return wk_cast(wk_squeeze(wk_div(products, wk_clamp(wk_sub(total, lost), 0))), dtype);
}

WK_OPERATOR(cov, "Tensor self, *, int correction=1, Tensor fweights=None, Tensor aweights=None", .run = cov,
            .doc = "Covariance matrix of variables that are rows, with an observation in each column.")

static wk_tensor *corrcoef(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *c = WK_CALL(cov, wk_widened(self));
  if (!c) return NULL;
  wk_dtype dtype = wk_inexact_dtype(self->dtype);
  if (c->ndim == 0) return wk_cast(wk_div(c, c), dtype);
  wk_tensor *deviations = wk_sqrt(wk_abs(wk_diagonal(c)));
  c = wk_div(wk_div(c, deviations), wk_unsqueeze(deviations, 1));
  if (!wk_is_complex(dtype)) return wk_cast(wk_clamp(c, -1, 1), dtype);
  return WK_CALL(view_as_complex, wk_clamp(WK_CALL(view_as_real, c), -1, 1));
}

WK_OPERATOR(corrcoef, "Tensor self", .run = corrcoef,
            .doc = "Pearson correlation matrix of variables that are rows, with an observation in each column.")
