#include "core/routines.h"
#include "core/scalar/fold.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(softmax, "Softmax")

/* The variant of each operator. */
enum { PLAIN, LOGARITHM };

/* y is the largest element. An infinite one is not subtracted, as that would make NaN of a sum that has a value. */
WK_MAP(exp_below, FLOAT, wk_math_exp(x - (fabs(y) == WK_INFINITY ? 0 : y)))
WK_MAP(log_above, FLOAT, wk_math_log(x) + (fabs(y) == WK_INFINITY ? 0 : y))

static wk_tensor *log_sum_exp(wk_tensor *self, const wk_reduction *r, wk_dtype dtype) {
  wk_reduction keeping = wk_keeping(r);
  wk_dtype wide = wk_dtypes[dtype].compute;
  wk_tensor *top = wk_fold(&highest_kernel, self, &keeping, wide, wide);
  wk_tensor *terms = wk_map(&exp_below_kernel, wide, wide, WK_TENSORS(self, top), WK_NO_CONSTANTS, NULL);
  wk_tensors parts = WK_TENSORS(wk_total(terms, &keeping, wide), top);
  return wk_finish_reduction(wk_map(&log_above_kernel, wide, dtype, parts, WK_NO_CONSTANTS, NULL), r);
}

static wk_tensor *logsumexp(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_reduction r = wk_reduction_of(call->arg), keeping = wk_keeping(&r);
  wk_dtype dtype = wk_inexact_dtype(self->dtype);
  if (self->numel == 0) return wk_log(wk_total(self, &r, dtype));
  if (!wk_is_complex(dtype)) return log_sum_exp(self, &r, dtype);
  wk_tensor *shift = WK_CALL(nan_to_num, wk_amax(WK_CALL(real, self), call->arg[1], true), 0, 0, 0);
  return wk_finish_reduction(wk_add(wk_log(wk_total(wk_exp(wk_sub(self, shift)), &keeping, dtype)), shift), &r);
}

static wk_tensor *logsumexp_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = wk_reduction_of(b->arg);
  wk_tensor *weights = wk_exp(wk_sub(b->arg[0].tensor, wk_unreduced(b->result[0], &r)));
  return wk_mul(wk_unreduced(b->grad[0], &r), wk_conj(weights));
}

WK_OPERATOR(logsumexp, "Tensor self, dims dim, bool keepdim=false", .names = "logsumexp special.logsumexp",
            .run = logsumexp, .derivative = logsumexp_derivative, .saves = "self result", .autocast = WK_FULL_ON_CUDA,
            .doc = "Logarithm of the sum of exponentials over the given dimensions, computed without overflow.")

/* With no dim, nn.functional takes the channels: the second dimension where the first could be a batch. */
static int64_t softmax_dim(const wk_value *arg) {
  int ndim = arg[0].tensor->ndim;
  return wk_given(arg[1]) ? arg[1].integer : ndim == 2 || ndim > 3;
}

WK_MAP(exp_of_difference, FLOAT, wk_math_exp(x - y))
WK_MAP(less_both, FLOAT, x - y - z)
WK_MAP(share_of, FLOAT, x / y)

/* Columns are vectorised side by side, which beats moving the dimension to the end and back. */
static wk_tensor *softmax_of_columns(wk_tensor *self, int64_t dim, bool logarithm) {
  wk_reduction r = wk_reduction_over(self, WK_INTS(dim), true);
  wk_dtype dtype = self->dtype, wide = wk_dtypes[dtype].compute;
  wk_tensor *top = wk_fold(&highest_kernel, self, &r, wide, wide);
  wk_tensor *terms = wk_map(&exp_of_difference_kernel, wide, wide, WK_TENSORS(self, top), WK_NO_CONSTANTS, NULL);
  wk_tensor *total = wk_total(terms, &r, wide), *out = dtype == wide ? terms : NULL;
  if (!logarithm) return wk_map(&share_of_kernel, wide, dtype, WK_TENSORS(terms, total), WK_NO_CONSTANTS, out);
  return wk_map(&less_both_kernel, wide, dtype, WK_TENSORS(self, top, wk_log(total)), WK_NO_CONSTANTS, out);
}

static wk_tensor *softmax(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (wk_given(call->arg[2])) self = wk_cast(self, call->arg[2].dtype);
  if (!wk_check_floating(self)) return NULL;
  int64_t dim = softmax_dim(call->arg);
  wk_dims around = wk_around(self, dim);
  if (self->numel && around.at[2] > 1) return softmax_of_columns(self, dim, call->op->variant);
  wk_tensor *out = wk_new_result(call, wk_shape(self), self->dtype, self->device);
  if (self->numel == 0) return out;
  wk_ints rows = {around.at, 2};
  return WK_RUN(.routine = WK_SOFTMAX, .dtype = self->dtype, .outputs = WK_TENSORS(wk_packed_as(out, rows)),
                .inputs = WK_TENSORS(wk_packed_as(self, rows)), .ints = WK_INTS(call->op->variant))
             ? out
             : NULL;
}

/* outputs {gradient}, inputs {grad, result}, ints {n, logarithm}: an item is a packed row. */
WK_KERNEL(softmax_gradient, VECTOR, {
  const int64_t n = k->ints[0];
  const T *grad = (const T *)k->in[0].data + item * n, *result = (const T *)k->in[1].data + item * n;
  T *out = (T *)k->out[0].data + item * n, sum = 0;
  if (k->ints[1]) {
    WK_SUM_OVER(sum, i, n, grad[i]);
    WK_EACH_VECTOR_LANE (i, n) out[i] = grad[i] - wk_math_exp(result[i]) * sum;
  } else {
    WK_SUM_OVER(sum, i, n, grad[i] * result[i]);
    WK_EACH_VECTOR_LANE (i, n) out[i] = result[i] * (grad[i] - sum);
  }
})

static wk_tensor *softmax_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *grad = b->grad[0], *result = b->result[0];
  int64_t dim = softmax_dim(b->arg);
  wk_dims around = wk_around(result, dim);
  wk_dtype wide = wk_dtypes[result->dtype].compute;
  if (!wk_grad_enabled() && around.at[2] == 1)
    return WK_RUN_ITEMS(softmax_gradient, .dtype = wide,
                        .outputs = WK_TENSORS(wk_tensor_new(wk_shape(result), wide, result->device)),
                        .inputs = WK_TENSORS(wk_packed(wk_cast(grad, wide)), wk_packed(wk_widened(result))),
                        .ints = WK_INTS(around.at[1], b->op->variant), .items = around.at[0],
                        .lanes = wk_summing_lanes(around.at[1]), .cost = around.at[1]);
  grad = wk_widened(grad);
  if (b->op->variant == LOGARITHM) return wk_sub(grad, wk_mul(wk_exp(result), wk_sum(grad, WK_INTS(dim), true)));
  return wk_mul(result, wk_sub(grad, wk_sum(wk_mul(grad, result), WK_INTS(dim), true)));
}

#define SOFTMAX(name, dim, ...)                                                                                        \
  WK_OPERATOR(name, "Tensor self, " dim ", dtype dtype=None", .run = softmax, .derivative = softmax_derivative,        \
              .saves = "result", __VA_ARGS__)

SOFTMAX(softmax, "dim dim", .names = "softmax special.softmax", .variant = PLAIN, .autocast = WK_FULL_ON_CUDA,
        .doc = "Exponentials scaled to sum to 1 along a dimension.")
SOFTMAX(log_softmax, "dim dim", .names = "log_softmax special.log_softmax", .variant = LOGARITHM,
        .autocast = WK_FULL_ON_CUDA, .doc = "Logarithm of the softmax, computed without underflow.")
SOFTMAX(functional_softmax, "dim dim=None", .names = "nn.functional.softmax", .variant = PLAIN,
        .autocast = WK_FULL_ON_CUDA,
        .doc = "Exponentials scaled to sum to 1 along a dimension, by default that of the channels.")
SOFTMAX(functional_log_softmax, "dim dim=None", .names = "nn.functional.log_softmax", .variant = LOGARITHM,
        .autocast = WK_FULL_ON_CUDA,
        .doc = "Logarithm of the softmax along a dimension, by default that of the channels.")

static wk_tensor *softmin(wk_call *call) {
  return wk_softmax(wk_neg(call->arg[0]), softmax_dim(call->arg), call->arg[2]);
}

WK_OPERATOR(softmin, "Tensor self, dim dim=None, dtype dtype=None", .names = "nn.functional.softmin", .run = softmin,
            .autocast = WK_FULL_ON_CUDA, .doc = "Softmax of the negated elements.")
