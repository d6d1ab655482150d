#include "core/scalar/activations.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(activations, "Activation functions")

#define INPLACE ", bool inplace=false"

/* An activation of floating numbers, whose gradient comes from its input. */
#define ACTIVATION(name, parameters, expression, gradient, ...)                                                        \
  WK_DERIVATIVE(name, gradient)                                                                                        \
  WK_POINTWISE_FROM(name, "Tensor self" parameters, FLOAT, #expression, expression, .derivative = name##_derivative,   \
                    .saves = "self", .implied_flags = WK_FLOATING_ONLY, __VA_ARGS__)

static wk_tensor *map_with(wk_call *call, const wk_operator *rule, wk_reals constants) {
  return wk_pointwise(rule, WK_TENSORS(call->arg[0].tensor), constants, call->destination);
}

/* A loop over integers converts its constants, which C allows only within int64's range. */
static wk_tensor *map_with_bounds(wk_call *call, double first, double second) {
  if (wk_is_inexact(call->arg[0].tensor->dtype)) return map_with(call, call->op, WK_REALS(first, second));
  const double limit = 0x1p63 - 1024;
  return map_with(call, call->op, WK_REALS(fmax(fmin(first, limit), -limit), fmax(fmin(second, limit), -limit)));
}

static bool check_order(const char *low_name, double low, const char *high_name, double high) {
  if (low <= high) return true;
  return wk_fail_parameter(low_name, WK_VALUE_ERROR, "Expected at most %s, which is %s, but got %s", high_name,
                           wk_number_text(high), wk_number_text(low));
}

/* Rectifiers. */

WK_GATE(threshold, "Tensor self, float threshold", "self", y <= a ? 0 : x)

WK_DERIVATIVE(relu, WK_CALL(threshold_backward, grad, result, 0.0))
WK_POINTWISE(relu, "Tensor self" INPLACE, REAL, (x < 0 ? 0 : x), .plain_operands = 1, .derivative = relu_derivative,
             .saves = "result", .flags = WK_INPLACE | WK_NO_BOOL, .names = "relu nn.functional.relu",
             .doc = "max(self, 0).")

static wk_tensor *threshold(wk_call *call) { return map_with_bounds(call, call->arg[1].real, call->arg[2].real); }

WK_MAP(threshold, REAL, x <= a ? b : x)
WK_DERIVATIVE(threshold, WK_CALL(threshold_backward, grad, self, b->arg[1]))
WK_OPERATOR(threshold, "Tensor self, float threshold, float value" INPLACE, .run = threshold, .map = &threshold_kernel,
            .derivative = threshold_derivative, .saves = "self", .flags = WK_INPLACE | WK_NO_BOOL,
            .names = "threshold nn.functional.threshold", .doc = "self above the threshold, and value elsewhere.")

static wk_tensor *hardtanh(wk_call *call) {
  double low = call->arg[1].real, high = call->arg[2].real;
  return check_order("min_val", low, "max_val", high) ? map_with_bounds(call, low, high) : NULL;
}

WK_MAP(hardtanh, REAL, WK_CLAMPED(x, a, b))
WK_GATE(hardtanh, "Tensor self, float min_val, float max_val", "self", (y <= a) | (y >= b) ? 0 : x)
WK_DERIVATIVE(hardtanh, WK_CALL(hardtanh_backward, grad, self, b->arg[1], b->arg[2]))
WK_OPERATOR(hardtanh, "Tensor self, float min_val=-1, float max_val=1" INPLACE, .run = hardtanh,
            .map = &hardtanh_kernel, .derivative = hardtanh_derivative, .saves = "self",
            .flags = WK_INPLACE | WK_NO_BOOL, .names = "nn.functional.hardtanh",
            .doc = "Each element clamped between min_val and max_val.")

static wk_tensor *relu6(wk_call *call) { return map_with(call, &wk_op_hardtanh, WK_REALS(0, 6)); }

WK_DERIVATIVE(relu6, WK_CALL(hardtanh_backward, grad, result, 0.0, 6.0))
WK_OPERATOR(relu6, "Tensor self" INPLACE, .run = relu6, .derivative = relu6_derivative, .saves = "result",
            .names = "nn.functional.relu6", .doc = "Each element clamped between 0 and 6.")

WK_GATE(leaky_relu, "Tensor self, float negative_slope", "self", (y > 0 ? x : x * a))
ACTIVATION(leaky_relu, ", float negative_slope=0.01" INPLACE, (x > 0 ? x : x * a),
           WK_CALL(leaky_relu_backward, grad, self, b->arg[1]), .flags = WK_INPLACE,
           .names = "nn.functional.leaky_relu", .doc = "self above zero, and negative_slope * self elsewhere.")

WK_BINARY(sloped_relu, FLOAT, (x > 0 ? x : x * y), wk_where(wk_gt(self, 0), grad, wk_mul(grad, other)),
          wk_mul(grad, WK_CALL(clamp_max, self, 0)), .saves = "self: self other; other: self",
          .flags = WK_FLOATING_ONLY, .names = "", .doc = "leaky_relu with a tensor of slopes.")

static wk_tensor *prelu(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *weight = call->arg[1].tensor;
  if (!wk_check_ndim(weight, 0, 1) || !wk_check_dtype(weight, self->dtype)) return NULL;
  int64_t channels = self->ndim > 1 ? self->sizes[1] : 1;
  if (weight->numel != 1 && weight->numel != channels) {
    return wk_fail_tensor(weight, WK_SHAPE_ERROR, "Expected 1 slope or %" PRId64 ", one per channel, but got %" PRId64,
                          channels, weight->numel);
  }
  wk_dims shape = {.count = self->ndim};
  for (int d = 0; d < self->ndim; d++) shape.at[d] = d == 1 ? weight->numel : 1;
  return WK_CALL(sloped_relu, self, wk_reshape(weight, wk_list(&shape)));
}

WK_OPERATOR(prelu, "Tensor self, Tensor weight", .run = prelu, .names = "prelu nn.functional.prelu",
            .autocast = WK_LOWERED, .doc = "leaky_relu with one learned slope, or one for each channel.")

static wk_tensor *rrelu(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double lower = call->arg[1].real, upper = call->arg[2].real;
  if (!wk_check_floating(self) || !check_order("lower", lower, "upper", upper)) return NULL;
  if (!call->arg[3].integer) return WK_CALL(leaky_relu, wk_clone(self), (lower + upper) / 2);
  wk_tensor *slopes = WK_CALL_INPLACE(uniform, wk_empty_like(self), lower, upper, call->arg[5]);
  return wk_mul(self, wk_where(wk_gt(self, 0), 1, slopes));
}

WK_OPERATOR(rrelu,
            "Tensor self, float lower=0.125, float upper=0.3333333333333333, bool training=false" INPLACE
            ", *, generator generator=None",
            .run = rrelu, .flags = WK_INPLACE, .names = "rrelu nn.functional.rrelu",
            .doc = "leaky_relu with slopes drawn between lower and upper in training, and their mean otherwise.")

/* Exponential linear units: b x above zero, and a (e^(c x) - 1) elsewhere. */

WK_MAP(elu, FLOAT, (x > 0 ? b * x : a * wk_math_expm1(c * x)))
WK_SLOPE(elu, ", float depth, float scale, float rate", (x * (y > 0 ? b : a * c * wk_math_exp(c * y))),
         wk_where(wk_gt(at, 0), 0,
                  wk_mul(wk_exp(wk_mul(WK_CALL(clamp_max, at, 0), b->arg[4])),
                         b->arg[2].real * b->arg[4].real * b->arg[4].real)))

enum { ELU, CELU, SELU };

typedef struct elu_curve {
  double depth, scale, rate;
} elu_curve;

static elu_curve curve_of(int variant, const wk_value *arg) {
  const double selu_alpha = 1.6732632423543772848, selu_scale = 1.0507009873554804934;
  if (variant == SELU) return (elu_curve){selu_alpha * selu_scale, selu_scale, 1};
  return (elu_curve){arg[1].real, 1, variant == CELU ? 1 / arg[1].real : 1};
}

static wk_tensor *elu(wk_call *call) {
  if (call->op->variant == CELU && call->arg[1].real == 0) {
    return wk_fail_parameter("alpha", WK_VALUE_ERROR, "Expected a number other than 0");
  }
  elu_curve curve = curve_of(call->op->variant, call->arg);
  return map_with(call, call->op, WK_REALS(curve.depth, curve.scale, curve.rate));
}

static wk_tensor *elu_derivative(wk_backward *b, WK_UNUSED int argument) {
  elu_curve curve = curve_of(b->op->variant, b->arg);
  return WK_CALL(elu_backward, b->grad[0], b->arg[0], curve.depth, curve.scale, curve.rate);
}

#define EXPONENTIAL_UNIT(kind)                                                                                         \
  .run = elu, .variant = (kind), .map = &elu_kernel, .derivative = elu_derivative, .saves = "self",                    \
  .flags = WK_INPLACE | WK_FLOATING_ONLY

WK_OPERATOR(elu, "Tensor self, float alpha=1" INPLACE, EXPONENTIAL_UNIT(ELU), .names = "nn.functional.elu",
            .doc = "self above zero, and alpha * (exp(self) - 1) elsewhere.")
WK_OPERATOR(celu, "Tensor self, float alpha=1" INPLACE, EXPONENTIAL_UNIT(CELU), .names = "celu nn.functional.celu",
            .doc = "self above zero, and alpha * (exp(self / alpha) - 1) elsewhere.")
WK_OPERATOR(selu, "Tensor self" INPLACE, EXPONENTIAL_UNIT(SELU), .names = "selu nn.functional.selu",
            .doc = "elu, scaled so that it keeps a mean of 0 and a variance of 1.")

/* Sigmoids. */

static wk_tensor *times_complement(wk_tensor *gate) { return wk_mul(gate, wk_sub(1, gate)); }
static wk_tensor *sigmoid_slope(wk_tensor *x) { return times_complement(wk_sigmoid(x)); }

WK_SLOPE(sigmoid, "", (x * y * (1 - y)), wk_sub(1, wk_mul(at, 2)))
WK_ANALYTIC(sigmoid, wk_math_sigmoid(x), wk_complex_reciprocal(wk_complex_shift(wk_complex_exp(wk_complex_neg(x)), 1)),
            wk_is_complex(result->dtype) ? wk_mul(grad, times_complement(result))
                                         : WK_CALL(sigmoid_backward, grad, result),
            .saves = "result", .names = "sigmoid special.expit nn.functional.sigmoid", .doc = "1 / (1 + exp(-self)).")

WK_SLOPE(logsigmoid, "", (x * wk_math_sigmoid(-y)), wk_neg(sigmoid_slope(at)))
ACTIVATION(logsigmoid, "", -wk_math_softplus(-x), WK_CALL(logsigmoid_backward, grad, self),
           .names = "nn.functional.logsigmoid", .doc = "log(sigmoid(self)), without underflow.")

WK_SLOPE(softplus, ", float beta, float threshold", (x * (a * y > b ? 1 : wk_math_sigmoid(a * y))),
         wk_where(wk_gt(wk_mul(at, b->arg[2]), b->arg[3]), 0, wk_mul(sigmoid_slope(wk_mul(at, b->arg[2])), b->arg[2])))
ACTIVATION(softplus, ", float beta=1, float threshold=20", (a * x > b ? x : wk_math_softplus(a * x) / a),
           WK_CALL(softplus_backward, grad, self, b->arg[1], b->arg[2]), .names = "nn.functional.softplus",
           .autocast = WK_FULL_ON_CUDA,
           .doc = "log(1 + exp(beta * self)) / beta, or self where beta * self is above the threshold.")

WK_GATE(hardsigmoid, "Tensor self", "self", (fabs(y) < 3 ? x / 6 : 0))
ACTIVATION(hardsigmoid, INPLACE, WK_CLAMPED(x + 3, 0, 6) / 6, WK_CALL(hardsigmoid_backward, grad, self),
           .names = "nn.functional.hardsigmoid", .doc = "relu6(self + 3) / 6.")

static wk_tensor *softsign(wk_call *call) { return wk_div(call->arg[0], wk_add(wk_abs(call->arg[0]), 1)); }
WK_OPERATOR(softsign, "Tensor self", .run = softsign, .names = "nn.functional.softsign", .doc = "self / (1 + |self|).")

/* Gated units. */

/* The second derivative of x sigmoid(u), given u and its own first two. */
static wk_tensor *gated_curvature(wk_tensor *x, wk_tensor *u, wk_value slope, wk_value curvature) {
  wk_tensor *gate = wk_sigmoid(u);
  wk_tensor *bend = wk_add(wk_mul(wk_mul(wk_sub(1, wk_mul(gate, 2)), slope), slope), curvature);
  return wk_mul(times_complement(gate), wk_add(wk_mul(x, bend), slope, 2));
}

static wk_tensor *gelu_curvature(wk_tensor *x) {
  wk_tensor *square = wk_square(x);
  return wk_mul(wk_exp(wk_mul(square, -0.5)), wk_div(wk_sub(2, square), WK_SQRT_2PI));
}

static wk_tensor *gelu_tanh_curvature(wk_tensor *x) {
  wk_tensor *cubic = wk_mul(wk_square(x), WK_GELU_CUBIC);
  return gated_curvature(x, wk_mul(x, wk_add(cubic, WK_GELU_LINEAR)), WK_BOX(wk_add(wk_mul(cubic, 3), WK_GELU_LINEAR)),
                         WK_BOX(wk_mul(x, 6 * WK_GELU_CUBIC)));
}

WK_MAP(gelu, FLOAT, wk_math_gelu(x))
WK_SLOPE(gelu, "", (x * wk_gelu_slope(y)), gelu_curvature(at))
WK_MAP(gelu_tanh, FLOAT, wk_math_gelu_tanh(x))
WK_SLOPE(gelu_tanh, "", (x * wk_gelu_tanh_slope(y)), gelu_tanh_curvature(at))

static wk_tensor *gelu(wk_call *call) {
  static const wk_operator approximation = {.map = &gelu_tanh_kernel, .flags = WK_FLOATING_ONLY};
  return wk_apply(call, call->arg[1].integer ? &approximation : call->op, 1);
}

WK_DERIVATIVE(gelu, b->arg[1].integer ? WK_CALL(gelu_tanh_backward, grad, self) : WK_CALL(gelu_backward, grad, self))
WK_OPERATOR(gelu, "Tensor self, {none|tanh} approximate=none", .run = gelu, .map = &gelu_kernel,
            .derivative = gelu_derivative, .saves = "self", .flags = WK_FLOATING_ONLY, .names = "nn.functional.gelu",
            .doc = "self times the standard normal distribution function of self.")

WK_SLOPE(silu, "", (x * wk_silu_slope(y)), gated_curvature(at, at, WK_BOX(1), WK_BOX(0)))
ACTIVATION(silu, INPLACE, wk_math_silu(x), WK_CALL(silu_backward, grad, self), .names = "nn.functional.silu",
           .doc = "self * sigmoid(self).")

/* tanh(softplus(x)) has the slope (1 - gate^2) sigmoid(x). */
static wk_tensor *mish_curvature(wk_tensor *x) {
  wk_tensor *sigmoid = wk_sigmoid(x), *gate = wk_tanh(WK_CALL(softplus, x, 1.0, 40.0));
  wk_tensor *bend = wk_sub(1, wk_mul(sigmoid, wk_add(wk_mul(gate, 2), 1)));
  return wk_mul(wk_mul(wk_sub(1, wk_square(gate)), sigmoid), wk_add(wk_mul(x, bend), 2));
}

WK_SLOPE(mish, "", (x * wk_mish_slope(y)), mish_curvature(at))
ACTIVATION(mish, INPLACE, (x * wk_mish_gate(x)), WK_CALL(mish_backward, grad, self), .names = "nn.functional.mish",
           .doc = "self * tanh(softplus(self)).")

WK_SLOPE(hardswish, "",
         (y <= -3 ? 0
          : y < 3 ? x * (y / 3 + (T)0.5)
                  : x),
         wk_div(wk_cast(wk_lt(wk_abs(at), 3), at->dtype), 3))
ACTIVATION(hardswish, INPLACE, (x * WK_CLAMPED(x + 3, 0, 6) / 6), WK_CALL(hardswish_backward, grad, self),
           .names = "nn.functional.hardswish", .doc = "self * hardsigmoid(self).")

WK_BINARY(sigmoid_gate, FLOAT, x / (1 + wk_math_exp(-y)), WK_CALL(sigmoid_gate, grad, other),
          WK_CALL(sigmoid_gate, wk_mul(grad, WK_CALL(sigmoid_gate, self, other)), wk_neg(other)),
          .saves = "self: other; other: self other", .flags = WK_FLOATING_ONLY, .names = "",
          .doc = "self * sigmoid(other).")

static wk_tensor *glu(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!wk_check_floating(self) || !wk_check_ndim(self, 1, WK_MAX_DIMS)) return NULL;
  int64_t dim = call->arg[1].integer, size = self->sizes[dim];
  if (size % 2) {
    return wk_fail_tensor(self, WK_SHAPE_ERROR,
                          "Expected an even size to halve in dimension %" PRId64 " but got %" PRId64, dim + 1, size);
  }
  return WK_CALL(sigmoid_gate, wk_narrow(self, dim, 0, size / 2), wk_narrow(self, dim, size / 2, size / 2));
}

WK_OPERATOR(glu, "Tensor self, dim dim=-1", .run = glu, .names = "nn.functional.glu",
            .doc = "The first half along a dimension, times the sigmoid of the second.")

/* Shrinkage. */

WK_GATE(shrink, "Tensor self, float lambd", "self", fabs(y) <= a ? 0 : x)
ACTIVATION(hardshrink, ", float lambd=0.5", fabs(x) <= a ? 0 : x, WK_CALL(shrink_backward, grad, self, b->arg[1]),
           .names = "hardshrink nn.functional.hardshrink", .doc = "Zero in place of each element within lambd of it.")

static wk_tensor *softshrink(wk_call *call) {
  double lambd = call->arg[1].real;
  if (lambd >= 0) return wk_run_pointwise(call);
  return wk_fail_parameter("lambd", WK_VALUE_ERROR, "Expected at least 0 but got %s", wk_number_text(lambd));
}

WK_MAP(softshrink, FLOAT, x - WK_CLAMPED(x, -a, a))
WK_OPERATOR(softshrink, "Tensor self, float lambd=0.5", .run = softshrink, .map = &softshrink_kernel,
            .derivative = hardshrink_derivative, .saves = "self", .flags = WK_FLOATING_ONLY,
            .names = "nn.functional.softshrink", .doc = "Each element moved lambd toward zero, and no further.")

static wk_tensor *tanhshrink(wk_call *call) { return wk_sub(call->arg[0], wk_tanh(call->arg[0])); }
WK_OPERATOR(tanhshrink, "Tensor self", .run = tanhshrink, .names = "nn.functional.tanhshrink",
            .doc = "self - tanh(self).")
