#include "ops/elementwise/elementwise.h"

WK_FAMILY(powers, "Powers and logarithms")

WK_MAP(square_complex, COMPLEX, wk_complex_mul(x, x))
WK_MAP(square, REAL, (x * x))
WK_SLOPE(square, "", (2 * x * y), 2)

static wk_tensor *square(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_tensor *base = self->dtype == WK_BOOL ? wk_cast(self, WK_INT64) : self;
  return wk_pointwise(call->op, WK_TENSORS(base), WK_NO_CONSTANTS, call->destination);
}

static wk_tensor *square_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_tensor *grad = b->grad[0], *self = b->arg[0].tensor;
  return wk_is_complex(self->dtype) ? wk_mul(grad, wk_mul(self, 2)) : WK_CALL(square_backward, grad, self);
}

WK_OPERATOR(square, "Tensor self", .run = square, .map = &square_kernel, .complex = &square_complex_kernel,
            .derivative = square_derivative, .saves = "self", .flags = WK_INPLACE | WK_HOLOMORPHIC,
            .doc = "Square of each element.")

WK_ANALYTIC(sqrt, sqrt(x), wk_complex_sqrt(x), wk_div(grad, wk_mul(result, 2)), .saves = "result",
            .doc = "Square root of each element.")

WK_ANALYTIC(rsqrt, 1 / sqrt(x), wk_complex_reciprocal(wk_complex_sqrt(x)),
            wk_mul(wk_mul(grad, -0.5), wk_pow(result, 3)), .saves = "result", .autocast = WK_FULL_ON_CUDA,
            .doc = "Reciprocal of the square root of each element.")

WK_ANALYTIC(reciprocal, 1 / x, wk_complex_reciprocal(x), wk_mul(wk_neg(grad), wk_square(result)), .saves = "result",
            .autocast = WK_FULL_ON_CUDA, .doc = "1 over each element.")

WK_MAP(cube, FLOAT, (x * x * x))
WK_MAP(cube_complex, COMPLEX, wk_complex_mul(wk_complex_mul(x, x), x))
WK_MAP(inverse_square, FLOAT, 1 / (x * x))
WK_MAP(inverse_square_complex, COMPLEX, wk_complex_reciprocal(wk_complex_mul(x, x)))

/* A cheaper way to raise inexact numbers to this power, or NULL. */
static const wk_operator *rule_for_exponent(double exponent) {
  static const wk_operator cube = {.map = &cube_kernel, .complex = &cube_complex_kernel};
  static const wk_operator inverse_square = {.map = &inverse_square_kernel, .complex = &inverse_square_complex_kernel};
  static const struct {
    double exponent;
    const wk_operator *rule;
  } rules[] = {{2, &wk_op_square},      {3, &cube},           {0.5, &wk_op_sqrt}, {-0.5, &wk_op_rsqrt},
               {-1, &wk_op_reciprocal}, {-2, &inverse_square}};
  for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
    if (rules[i].exponent == exponent) return rules[i].rule;
  }
  return NULL;
}

static wk_tensor *power(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *exponent = call->arg[1].tensor;
  if (!exponent->is_number) return wk_apply(call, call->op, 2);
  double value = wk_number_value(exponent);
  if (wk_is_inexact(self->dtype)) {
    if (value == 1 && !self->is_number) return wk_clone(self);
    const wk_operator *rule = rule_for_exponent(value);
    if (rule) return wk_apply(call, rule, 1);
  } else if (value < 0 && exponent->dtype == WK_INT64) {
    return wk_fail_parameter("exponent", WK_RUNTIME_ERROR,
                             "Cannot raise integers to a negative whole power" WK_HINT "convert them with float()");
  }
  return wk_apply(call, call->op, 2);
}

static wk_tensor *base_gradient(wk_backward *b) {
  wk_tensor *grad = b->grad[0], *self = b->arg[0].tensor, *exponent = b->arg[1].tensor;
  if (exponent->is_number) {
    double value = wk_number_value(exponent);
    if (value == 2) return square_derivative(b, 0);
    return value == 0 ? wk_zeros_like(grad) : wk_mul(wk_mul(grad, value), wk_pow(self, value - 1));
  }
  exponent = wk_promoted(b, 1);
  return wk_masked_fill(wk_mul(wk_mul(grad, exponent), wk_pow(self, wk_sub(exponent, 1))), wk_eq(exponent, 0), 0);
}

/* Zero to any power that is not negative is taken as flat. */
static wk_tensor *exponent_gradient(wk_backward *b) {
  wk_tensor *self = wk_promoted(b, 0);
  wk_tensor *flat = wk_logical_and(wk_eq(self, 0), wk_ge(WK_CALL(real, b->arg[1]), 0));
  return wk_mul(b->grad[0], wk_mul(b->result[0], wk_log(wk_where(flat, 1, self))));
}

static wk_tensor *pow_derivative(wk_backward *b, int argument) {
  return argument == 0 ? base_gradient(b) : exponent_gradient(b);
}

WK_MAP(pow, FLOAT, wk_math_pow(x, y))
WK_MAP(pow_integer, INTEGER, wk_integer_pow(x, y))
WK_MAP(pow_complex, COMPLEX, wk_complex_pow(x, y))
WK_OPERATOR(pow, "Operand self, Operand exponent", .run = power, .map = &pow_kernel, .integer = &pow_integer_kernel,
            .complex = &pow_complex_kernel, .derivative = pow_derivative,
            .saves = "self: self exponent; exponent: self exponent result", .flags = WK_INPLACE | WK_HOLOMORPHIC,
            .autocast = WK_FULL_ON_CUDA, .doc = "Each element raised to a power.")

static wk_tensor *float_power(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *exponent = call->arg[1].tensor;
  wk_dtype dtype = wk_is_complex(self->dtype) || wk_is_complex(exponent->dtype) ? WK_COMPLEX128 : WK_FLOAT64;
  if (call->destination && !wk_check_dtype(call->destination, dtype)) return NULL;
  return wk_pow(wk_operand_as(self, dtype), exponent->is_number ? exponent : wk_cast(exponent, dtype));
}

WK_OPERATOR(float_power, "Operand self, Operand exponent", .run = float_power, .flags = WK_INPLACE,
            .doc = "Each element raised to a power, in double precision.")

WK_ANALYTIC(exp, wk_math_exp(x), wk_complex_exp(x), wk_mul(grad, result), .saves = "result",
            .autocast = WK_FULL_ON_CUDA, .doc = "e to the power of each element.")

WK_ANALYTIC(exp2, wk_math_exp2(x), wk_complex_exp(wk_complex_scale(x, WK_LN2)), wk_mul(wk_mul(grad, result), WK_LN2),
            .saves = "result", .names = "exp2 special.exp2", .doc = "2 to the power of each element.")

WK_ANALYTIC(expm1, wk_math_expm1(x), wk_complex_expm1(x), wk_mul(grad, wk_add(result, 1)), .saves = "result",
            .names = "expm1 special.expm1", .autocast = WK_FULL_ON_CUDA, .doc = "exp(self) - 1, accurate near zero.")

WK_ANALYTIC(log, wk_math_log(x), wk_complex_log(x), wk_div(grad, self), .saves = "self", .autocast = WK_FULL_ON_CUDA,
            .doc = "Natural logarithm of each element.")

WK_ANALYTIC(log2, wk_math_log2(x), wk_complex_scale(wk_complex_log(x), 1 / WK_LN2), wk_div(grad, wk_mul(self, WK_LN2)),
            .saves = "self", .autocast = WK_FULL_ON_CUDA, .doc = "Logarithm to base 2 of each element.")

WK_ANALYTIC(log10, wk_math_log10(x), wk_complex_scale(wk_complex_log(x), 1 / WK_LN10),
            wk_div(grad, wk_mul(self, WK_LN10)), .saves = "self", .autocast = WK_FULL_ON_CUDA,
            .doc = "Logarithm to base 10 of each element.")

WK_ANALYTIC(log1p, wk_math_log1p(x), wk_complex_log1p(x), wk_div(grad, wk_add(self, 1)), .saves = "self",
            .names = "log1p special.log1p", .autocast = WK_FULL_ON_CUDA, .doc = "log(1 + self), accurate near zero.")

WK_MAP(ldexp_complex, COMPLEX, wk_complex_mul(x, wk_complex_exp(wk_complex_scale(y, WK_LN2))))
WK_BINARY(ldexp, FLOAT, wk_math_ldexp(x, y), WK_CALL(ldexp, grad, other), wk_mul(wk_mul(grad, result), WK_LN2),
          .complex = &ldexp_complex_kernel, .saves = "self: other; other: result", .flags = WK_HOLOMORPHIC,
          .doc = "self * 2^other.")

WK_MAP(logaddexp_complex, COMPLEX, wk_complex_logaddexp(x, y))
WK_BINARY(logaddexp, FLOAT, wk_math_logaddexp(x, y), wk_mul(grad, wk_sigmoid(wk_sub(self, other))),
          wk_mul(grad, wk_sigmoid(wk_sub(other, self))), .complex = &logaddexp_complex_kernel, .saves = "self other",
          .flags = WK_HOLOMORPHIC | WK_FLOATING_ONLY, .doc = "log(exp(self) + exp(other)), without overflow.")

WK_BINARY(logaddexp2, FLOAT, wk_math_logaddexp2(x, y), wk_mul(grad, wk_sigmoid(wk_mul(wk_sub(self, other), WK_LN2))),
          wk_mul(grad, wk_sigmoid(wk_mul(wk_sub(other, self), WK_LN2))), .saves = "self other",
          .flags = WK_FLOATING_ONLY, .doc = "log2(2^self + 2^other), without overflow.")

/* The variant is what is added to `other` under the logarithm. */
static wk_tensor *xlogy_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *self = b->arg[0].tensor, *other = wk_promoted(b, 1);
  int shift = b->op->variant;
  if (argument == 1) return wk_div(wk_mul(grad, self), wk_add(other, shift));
  wk_tensor *flat = wk_logical_and(wk_eq(self, 0), wk_le(other, -shift));
  return wk_masked_fill(wk_invoke(b->op, WK_VALUES(grad, other)), flat, 0);
}

WK_POINTWISE(xlogy, WK_BINARY_SIGNATURE, FLOAT, wk_math_xlogy(x, y, wk_math_log(y)), .derivative = xlogy_derivative,
             .saves = "self other", .flags = WK_INPLACE, .names = "xlogy special.xlogy",
             .doc = "self * log(other), which is 0 where self is.")

WK_POINTWISE(xlog1py, WK_BINARY_SIGNATURE, FLOAT, wk_math_xlogy(x, y, wk_math_log1p(y)), .derivative = xlogy_derivative,
             .variant = 1, .saves = "self other", .names = "special.xlog1py",
             .doc = "self * log(1 + other), which is 0 where self is.")
