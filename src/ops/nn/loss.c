/* Losses that compare two tensors element by element, or vector by vector. */
#include "ops/nn/loss.h"

#include "core/scalar/math.h"
#include "ops/pointwise.h"

WK_FAMILY(loss, "Losses")

#define PAIR "Tensor input, Tensor target, "

/* A loss's first two arguments, ready for arithmetic. */
typedef struct pair {
  wk_tensor *input, *target;
  wk_dtype dtype; /* of the loss */
} pair;

static wk_tensor *as_inexact(wk_tensor *tensor, wk_dtype dtype) {
  return wk_cast(tensor, wk_is_half(dtype) ? WK_FLOAT32 : dtype);
}

/* Whether one is {..., n, 1} and the other {..., n}. They broadcast to every pair of samples, which no loss means. */
static bool is_column_of(const wk_tensor *column, const wk_tensor *row) {
  return column->ndim == row->ndim + 1 && wk_size(column, -1) == 1 && wk_size(row, -1) > 1 &&
         wk_ints_equal((wk_ints){column->sizes, row->ndim}, wk_shape(row));
}

static bool check_pair(const wk_tensor *input, const wk_tensor *target) {
  if (is_column_of(input, target) || is_column_of(target, input))
    return wk_fail_tensor(target, WK_SHAPE_ERROR,
                          "Shapes %s and %s would compare every sample with every other" WK_HINT
                          "drop the last size of 1 with squeeze(-1)",
                          wk_shape_text(input), wk_shape_text(target));
  wk_dims shape = wk_dims_of(wk_shape(input));
  return wk_broadcast_into(&shape, wk_shape(target), target);
}

static pair read_pair(const wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *target = call->arg[1].tensor;
  wk_dtype dtype = wk_inexact_dtype(wk_result_type(WK_TENSORS(input, target)));
  if (!check_pair(input, target)) return (pair){NULL, NULL, dtype};
  return (pair){as_inexact(input, dtype), as_inexact(target, dtype), dtype};
}

static bool check_above_zero(const char *parameter, double value) {
  return value > 0 ||
         wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected a number above 0 but got %s", wk_number_text(value));
}

static wk_tensor *positive_part(wk_tensor *tensor) { return wk_clamp(tensor, 0); }

/* The losses that are a function of the error's size: the square times b up to a, and beyond that a line of slope c. */
WK_MAP(error_term, FLOAT, fabs(x - y) <= a ? (x - y) * (x - y) * b : (fabs(x - y) - a / 2) * c)
/* With no square, the slope is a sign, which is 0 for NaN: a missing target that is masked out then does no harm. */
WK_MAP(error_slope, FLOAT, (x - y > a ? c : x - y < -a ? -c : a > 0 ? (x - y) * b : 0) * z)

enum { INPUT, TARGET, REDUCTION, KNEE, CURVE, SLOPE };

static wk_dtype error_dtype(const wk_value *arg) {
  return wk_inexact_dtype(wk_result_type(WK_TENSORS(arg[INPUT].tensor, arg[TARGET].tensor)));
}

static wk_tensor *error_loss(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_dtype wide = wk_dtypes[error_dtype(arg)].compute;
  wk_tensor *losses = wk_map(&error_term_kernel, wide, wide, WK_TENSORS(arg[INPUT].tensor, arg[TARGET].tensor),
                             WK_REALS(arg[KNEE].real, arg[CURVE].real, arg[SLOPE].real), NULL);
  return wk_reduce_losses(losses, (wk_loss_reduction)arg[REDUCTION].integer, wide);
}

static wk_tensor *error_loss_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *input = b->arg[INPUT].tensor, *target = b->arg[TARGET].tensor;
  wk_dims shape = wk_dims_of(wk_shape(input));
  if (!wk_broadcast_into(&shape, wk_shape(target), target)) return NULL;
  int64_t count = wk_product(wk_list(&shape), 0, shape.count);
  double scale = (argument == INPUT ? 1 : -1) / (b->arg[REDUCTION].integer == WK_LOSS_MEAN ? (double)count : 1);
  double knee = b->arg[KNEE].real, curve = 2 * b->arg[CURVE].real * scale, slope = b->arg[SLOPE].real * scale;
  if (wk_grad_enabled()) {
    wk_tensor *error = wk_sub(wk_widened(input), target);
    return wk_mul(knee > 0 ? wk_clamp(error, -knee, knee) : wk_sign(error), wk_mul(grad, knee > 0 ? curve : slope));
  }
  const wk_tensor *asked = b->arg[argument].tensor;
  wk_dtype wide = b->result[0]->dtype;
  return wk_map(&error_slope_kernel, wide, asked->numel == count ? asked->dtype : wide, WK_TENSORS(input, target, grad),
                WK_REALS(knee, curve, slope), NULL);
}

/* With its reduction inside, such a loss is one node, whose gradient is one pass. Halves give float32. */
WK_OPERATOR(error_loss, PAIR "int reduction, float knee, float curve, float slope", .names = "", .run = error_loss,
            .derivative = error_loss_derivative, .saves = "input target")

static wk_tensor *errors(const wk_call *call, wk_loss_reduction reduction, double knee, double curve, double slope) {
  wk_tensor *input = call->arg[INPUT].tensor, *target = call->arg[TARGET].tensor;
  if (!check_pair(input, target)) return NULL;
  if (knee == 0 && wk_is_complex(error_dtype(call->arg)))
    return wk_reduce_losses(wk_abs(wk_sub(input, target)), reduction, wk_real_dtype(error_dtype(call->arg)));
  if (!wk_check_real(input) || !wk_check_real(target)) return NULL;
  return WK_CALL(error_loss, input, target, reduction, knee, curve, slope);
}

/* With weights, the mean is over them, and not over the elements. */
static wk_tensor *power_loss(wk_call *call, double knee, double curve) {
  wk_tensor *weight = call->arg[5].tensor;
  wk_loss_reduction reduction = wk_reduction_at(call->arg + 2);
  wk_dtype dtype = wk_real_dtype(error_dtype(call->arg));
  if (weight == WK_NONE) return wk_cast(errors(call, reduction, knee, curve, 1), dtype);
  if (!wk_check_shape(weight, wk_shape(call->arg[INPUT].tensor))) return NULL;
  wk_tensor *losses = wk_mul(errors(call, WK_LOSS_NONE, knee, curve, 1), weight);
  if (reduction != WK_LOSS_MEAN) return wk_reduce_losses(losses, reduction, dtype);
  return wk_cast(wk_div(wk_sum(losses), wk_sum(wk_widened(weight))), dtype);
}

static wk_tensor *l1_loss(wk_call *call) { return power_loss(call, 0, 0); }
WK_LOSS(l1_loss, PAIR WK_REDUCTIONS ", Tensor weight=None", "|input - target|, reduced.")

static wk_tensor *mse_loss(wk_call *call) { return power_loss(call, INFINITY, 1); }
WK_LOSS(mse_loss, PAIR WK_REDUCTIONS ", Tensor weight=None", "(input - target)^2, reduced.")

static wk_tensor *huber_loss(wk_call *call) {
  wk_tensor *weight = call->arg[4].tensor;
  wk_loss_reduction reduction = (wk_loss_reduction)call->arg[2].integer;
  double delta = call->arg[3].real;
  wk_dtype dtype = error_dtype(call->arg);
  if (!check_above_zero("delta", delta) || !wk_check_shape(weight, wk_shape(call->arg[0].tensor))) return NULL;
  if (weight == WK_NONE) return wk_cast(errors(call, reduction, delta, 0.5, delta), dtype);
  return wk_reduce_losses(wk_mul(errors(call, WK_LOSS_NONE, delta, 0.5, delta), weight), reduction, dtype);
}

WK_LOSS(huber_loss, PAIR WK_REDUCTION ", float delta=1, Tensor weight=None",
        "Half the squared error up to `delta`, and linear beyond it.")

static wk_tensor *smooth_l1_loss(wk_call *call) {
  double beta = call->arg[5].real;
  if (beta != 0 && !check_above_zero("beta", beta)) return NULL;
  wk_dtype dtype = wk_real_dtype(error_dtype(call->arg));
  /* The curve of a subnormal beta would overflow. */
  if (beta < wk_dtypes[wk_dtypes[dtype].compute].tiny) beta = 0;
  return wk_cast(errors(call, wk_reduction_at(call->arg + 2), beta, beta > 0 ? 0.5 / beta : 0, 1), dtype);
}

WK_LOSS(smooth_l1_loss, PAIR WK_REDUCTIONS ", float beta=1", "The absolute error, rounded off within `beta` of zero.")

static bool check_weight(const wk_tensor *weight, const wk_tensor *input) {
  if (weight == WK_NONE || wk_broadcasts_to(wk_shape(weight), wk_shape(input))) return wk_check_real(weight);
  return wk_fail_tensor(weight, WK_SHAPE_ERROR, "Expected a shape that broadcasts to the input's %s but got %s",
                        wk_shape_text(input), wk_shape_text(weight));
}

static bool check_binary(const wk_call *call) {
  const wk_tensor *input = call->arg[0].tensor, *target = call->arg[1].tensor;
  return wk_check_floating(input) && wk_check_real(target) && wk_check_shape(target, wk_shape(input)) &&
         check_weight(call->arg[2].tensor, input);
}

/* Logarithms stop at -100, and the slope's divisor at 1e-12, so that a sure and wrong prediction stays finite. */
static wk_tensor *binary_entropy_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *input = b->arg[0].tensor, *target = b->arg[1].tensor;
  if (argument == 1)
    return wk_mul(grad, wk_sub(wk_clamp(wk_log1p(wk_neg(input)), -100), wk_clamp(wk_log(input), -100)));
  return wk_div(wk_mul(grad, wk_sub(input, target)), wk_clamp(wk_mul(input, wk_sub(1, input)), 1e-12));
}

WK_POINTWISE(binary_entropy, "Tensor input, Tensor target", FLOAT,
             (y - 1) * (x < 1 ? wk_math_log1p(-x) : -100) - y * (wk_math_log(x) > -100 ? wk_math_log(x) : -100),
             .names = "", .derivative = binary_entropy_derivative, .saves = "input target")
WK_POINTWISE(both_probabilities, "Tensor input, Tensor target", TEST, (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1),
             .names = "", .flags = WK_CONSTANT)

static wk_tensor *binary_cross_entropy(wk_call *call) {
  if (!check_binary(call)) return NULL;
  pair p = read_pair(call);
  if (!wk_require_all(WK_CALL(both_probabilities, p.input, p.target), WK_VALUE_ERROR,
                      "Expected every input and target to be from 0 to 1" WK_HINT
                      "for scores before the sigmoid, use binary_cross_entropy_with_logits"))
    return NULL;
  wk_tensor *losses = wk_weighted(WK_CALL(binary_entropy, p.input, p.target), call->arg[2].tensor);
  return wk_reduce_losses(losses, wk_reduction_at(call->arg + 3), call->arg[0].tensor->dtype);
}

WK_LOSS(binary_cross_entropy, PAIR "Tensor weight=None, " WK_REDUCTIONS,
        "Cross entropy between predicted and true probabilities of yes-or-no outcomes.")

WK_DERIVATIVE(logit_entropy, wk_mul(grad, argument == 0 ? wk_sub(wk_sigmoid(self), other) : wk_neg(self)))
WK_POINTWISE(logit_entropy, "Tensor input, Operand target", FLOAT,
             (x > 0 ? 1 - y : -y) * x + wk_math_log1p(wk_math_exp(-fabs(x))), .names = "",
             .derivative = logit_entropy_derivative, .saves = "input target")

/* -log(sigmoid(logits)) */
static wk_tensor *surprise(wk_tensor *logits) { return WK_CALL(logit_entropy, logits, 1); }

static wk_tensor *binary_cross_entropy_with_logits(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *pos_weight = call->arg[6].tensor;
  if (!check_binary(call) || !check_weight(pos_weight, input)) return NULL;
  pair p = read_pair(call);
  wk_tensor *losses = pos_weight == WK_NONE ? WK_CALL(logit_entropy, p.input, p.target)
                                            : wk_add(wk_mul(wk_mul(p.target, pos_weight), surprise(p.input)),
                                                     wk_mul(wk_sub(1, p.target), surprise(wk_neg(p.input))));
  return wk_reduce_losses(wk_weighted(losses, call->arg[2].tensor), wk_reduction_at(call->arg + 3), p.dtype);
}

WK_LOSS(binary_cross_entropy_with_logits, PAIR "Tensor weight=None, " WK_REDUCTIONS ", Tensor pos_weight=None",
        "binary_cross_entropy of sigmoid(input), without its loss of precision.")

static wk_tensor *soft_margin_loss(wk_call *call) {
  if (!check_weight(call->arg[1].tensor, call->arg[0].tensor)) return NULL;
  pair p = read_pair(call);
  return wk_reduce_losses(surprise(wk_mul(p.input, p.target)), wk_reduction_at(call->arg + 2), p.dtype);
}

WK_LOSS(soft_margin_loss, PAIR WK_REDUCTIONS, "log(1 + exp(-target * input)) for targets of 1 or -1, reduced.")

static wk_tensor *multilabel_soft_margin_loss(wk_call *call) {
  pair p = read_pair(call);
  wk_tensor *losses = wk_weighted(WK_CALL(logit_entropy, p.input, p.target), call->arg[2].tensor);
  return wk_reduce_losses(wk_mean(losses, -1), wk_reduction_at(call->arg + 3), p.dtype);
}

WK_LOSS(multilabel_soft_margin_loss, PAIR "Tensor weight=None, " WK_REDUCTIONS,
        "Each sample's mean, over its labels, of binary_cross_entropy_with_logits.")

static wk_tensor *kl_div(wk_call *call) {
  enum { BATCH_MEAN = WK_LOSS_SUM + 1 };
  wk_tensor *input = call->arg[0].tensor;
  if (!wk_check_floating(input) || !wk_check_floating(call->arg[1].tensor)) return NULL;
  pair p = read_pair(call);
  wk_tensor *losses = call->arg[5].integer ? wk_mul(wk_exp(p.target), wk_sub(p.target, p.input))
                                           : wk_sub(WK_CALL(xlogy, p.target, p.target), wk_mul(p.target, p.input));
  wk_loss_reduction reduction = wk_reduction_at(call->arg + 2);
  if ((int)reduction != BATCH_MEAN) return wk_reduce_losses(losses, reduction, p.dtype);
  return wk_cast(wk_div(wk_sum(losses), input->sizes[0]), p.dtype);
}

WK_LOSS(kl_div,
        PAIR "bool size_average=None, bool reduce=None, {none|mean|sum|batchmean} reduction=mean, "
             "bool log_target=false",
        "Kullback-Leibler divergence of the target from log-probabilities; \"batchmean\" gives its usual scale.")

static wk_tensor *poisson_nll_loss(wk_call *call) {
  pair p = read_pair(call);
  wk_tensor *losses = call->arg[2].integer
                          ? WK_CALL(addcmul, wk_exp(p.input), p.target, p.input, -1)
                          : wk_sub(p.input, wk_mul(p.target, wk_log(wk_add(p.input, call->arg[5].real))));
  if (call->arg[3].integer) {
    /* Stirling's approximation of log(target!). Counts up to 1 are masked before the logarithm, for the gradient. */
    wk_tensor *small = wk_le(p.target, 1), *count = wk_masked_fill(p.target, small, 1);
    wk_tensor *stirling = wk_add(wk_sub(wk_mul(wk_add(count, 0.5), wk_log(count)), count), log(WK_SQRT_2PI));
    losses = wk_add(losses, wk_masked_fill(stirling, small, 0));
  }
  return wk_reduce_losses(losses, wk_chosen_reduction(call->arg[4], call->arg[6], call->arg[7]), p.dtype);
}

WK_LOSS(poisson_nll_loss,
        PAIR
        "bool log_input=true, bool full=false, bool size_average=None, float eps=1e-8, bool reduce=None, " WK_REDUCTION,
        "Negative log-likelihood of counts under Poisson rates, or their logarithms.")

/* A variance has the input's shape, lacks its last dimension, or has size 1 in one dimension. */
static wk_tensor *aligned_variance(wk_tensor *var, const wk_tensor *input) {
  if (var->is_number) return var;
  if (input->ndim && wk_ints_equal(wk_shape(var), (wk_ints){input->sizes, input->ndim - 1}))
    return wk_unsqueeze(var, -1);
  int differing = 0;
  for (int d = 0; d < var->ndim && d < input->ndim; d++) differing += var->sizes[d] != input->sizes[d];
  if (var->ndim == input->ndim && differing <= 1 && wk_broadcasts_to(wk_shape(var), wk_shape(input))) return var;
  return wk_fail_tensor(var, WK_SHAPE_ERROR, "Expected variances for an input of shape %s but got shape %s",
                        wk_shape_text(input), wk_shape_text(var));
}

/* A variance that is raised to eps still gets the gradient there. */
static wk_tensor *normal_surprise_derivative(wk_backward *b, int argument) {
  wk_tensor *var = b->arg[2].tensor, *fixed = wk_detach(var), *raised = wk_clamp(fixed, b->arg[3].real);
  var = wk_grad_enabled() ? wk_where(wk_eq(raised, fixed), var, wk_add(raised, wk_sub(var, fixed))) : raised;
  wk_tensor *pull = wk_div(wk_sub(b->arg[argument == TARGET], b->arg[argument != TARGET]), var);
  return wk_mul(b->grad[0], argument < 2 ? pull : wk_mul(wk_sub(wk_reciprocal(var), wk_square(pull)), 0.5));
}

WK_POINTWISE(normal_surprise, "Tensor input, Tensor target, Operand var, float eps, float constant", FLOAT,
             (wk_math_log(z < a ? a : z) + (x - y) * (x - y) / (z < a ? a : z)) / 2 + b, .names = "",
             .derivative = normal_surprise_derivative, .saves = "input target var")

static wk_tensor *gaussian_nll_loss(wk_call *call) {
  pair p = read_pair(call);
  wk_tensor *var = aligned_variance(call->arg[2].tensor, call->arg[0].tensor);
  if (!var || !p.input) return NULL;
  wk_dtype dtype = var->is_number ? p.dtype : wk_promote_types(p.dtype, var->dtype);
  var = as_inexact(var, dtype);
  if (!wk_require_all(wk_logical_not(wk_lt(var, 0)), WK_VALUE_ERROR, "Expected no variance to be negative"))
    return NULL;
  wk_tensor *losses =
      WK_CALL(normal_surprise, p.input, p.target, var, call->arg[4], call->arg[3].integer ? log(WK_SQRT_2PI) : 0);
  return wk_reduce_losses(losses, (wk_loss_reduction)call->arg[5].integer, dtype);
}

WK_LOSS(gaussian_nll_loss, PAIR "Operand var, bool full=false, float eps=1e-6, " WK_REDUCTION,
        "Negative log-likelihood of the target under normal distributions of mean `input` and variance `var`.")

static wk_tensor *hinge_embedding_loss(wk_call *call) {
  wk_tensor *target = call->arg[1].tensor;
  wk_dtype dtype = wk_inexact_dtype(call->arg[0].tensor->dtype);
  wk_tensor *input = as_inexact(call->arg[0].tensor, dtype);
  wk_tensor *apart = wk_where(wk_ne(target, 1), positive_part(wk_sub(call->arg[2].real, input)), 0);
  wk_tensor *losses = wk_add(apart, wk_where(wk_ne(target, -1), input, 0));
  return wk_reduce_losses(losses, wk_reduction_at(call->arg + 3), dtype);
}

WK_LOSS(hinge_embedding_loss, PAIR "float margin=1, " WK_REDUCTIONS,
        "The input where the target is 1, and its shortfall from `margin` where it is -1.")

#define TWO_AND_TARGET "Tensor input1, Tensor input2, Tensor target, float margin=0, " WK_REDUCTIONS

static bool check_like_first(const wk_call *call, int argument) {
  int ndim = call->arg[0].tensor->ndim;
  return wk_check_ndim(call->arg[argument].tensor, ndim, ndim);
}

static wk_tensor *margin_ranking_loss(wk_call *call) {
  if (!check_like_first(call, 1) || !check_like_first(call, 2)) return NULL;
  pair p = read_pair(call);
  wk_tensor *target = call->arg[2].tensor;
  wk_tensor *losses = positive_part(wk_sub(call->arg[3].real, wk_mul(target, wk_sub(p.input, p.target))));
  return wk_reduce_losses(losses, wk_reduction_at(call->arg + 4), wk_promote_types(p.dtype, target->dtype));
}

WK_LOSS(margin_ranking_loss, TWO_AND_TARGET,
        "How far input1 falls short of leading input2 by `margin`, or of trailing it where the target is -1.")

static wk_tensor *cosine_embedding_loss(wk_call *call) {
  wk_tensor *target = call->arg[2].tensor;
  if (!wk_check_ndim(target, 0, 1) || !wk_check_ndim(call->arg[0].tensor, target->ndim + 1, target->ndim + 1) ||
      !check_like_first(call, 1))
    return NULL;
  pair p = read_pair(call);
  wk_tensor *squares =
      wk_mul(wk_add(wk_sum(wk_square(p.input), -1), 1e-12), wk_add(wk_sum(wk_square(p.target), -1), 1e-12));
  wk_tensor *cosine = wk_div(wk_sum(wk_mul(p.input, p.target), -1), wk_sqrt(squares));
  wk_tensor *apart = wk_where(wk_eq(target, -1), positive_part(wk_sub(cosine, call->arg[3].real)), 0);
  wk_tensor *losses = wk_where(wk_eq(target, 1), wk_sub(1, cosine), apart);
  return wk_reduce_losses(losses, wk_reduction_at(call->arg + 4), p.dtype);
}

WK_LOSS(cosine_embedding_loss, TWO_AND_TARGET,
        "One minus two vectors' cosine where the target is 1, and its excess over `margin` where it is -1.")

static wk_tensor *triplet_margin_loss(wk_call *call) {
  double margin = call->arg[3].real;
  wk_value norm = call->arg[4], eps = call->arg[5];
  if (!check_above_zero("margin", margin) || !check_like_first(call, 1) || !check_like_first(call, 2)) return NULL;
  pair p = read_pair(call);
  wk_dtype dtype = wk_promote_types(p.dtype, call->arg[2].tensor->dtype);
  wk_tensor *negative = as_inexact(call->arg[2].tensor, dtype);
  wk_tensor *near = WK_CALL(pairwise_distance, p.input, p.target, norm, eps);
  wk_tensor *far = WK_CALL(pairwise_distance, p.input, negative, norm, eps);
  if (call->arg[6].integer) far = wk_minimum(far, WK_CALL(pairwise_distance, p.target, negative, norm, eps));
  wk_tensor *losses = positive_part(wk_add(wk_sub(near, far), margin));
  return wk_reduce_losses(losses, wk_reduction_at(call->arg + 7), wk_real_dtype(dtype));
}

WK_LOSS(triplet_margin_loss,
        "Tensor anchor, Tensor positive, Tensor negative, float margin=1, float p=2, float eps=1e-6, "
        "bool swap=false, " WK_REDUCTIONS,
        "How far the positive falls short of being nearer to the anchor than the negative, by `margin`.")
