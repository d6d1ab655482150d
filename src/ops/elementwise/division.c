#include "ops/elementwise/elementwise.h"

WK_FAMILY(division, "Division and remainders")

static bool check_divisor(wk_tensor *self, wk_tensor *other) {
  wk_dtype dtype = wk_result_type(WK_TENSORS(self, other));
  if (!wk_is_integral(dtype) || self->numel == 0) return true;
  if (other->is_number && wk_number_value(other) != 0) return true;
  return wk_require_all(wk_ne(other, 0), WK_RUNTIME_ERROR,
                        "Integer division by zero" WK_HINT "convert to float() first to get inf or nan instead");
}

static wk_tensor *divide_by_rule(wk_call *call, const wk_operator *rule) {
  return check_divisor(call->arg[0].tensor, call->arg[1].tensor) ? wk_apply(call, rule, 2) : NULL;
}

static wk_tensor *divide_whole(wk_call *call) { return divide_by_rule(call, call->op); }

#define WHOLE_DIVISION(name)                                                                                           \
  .run = divide_whole, .map = &name##_kernel, .integer = &name##_integer_kernel, .flags = WK_INPLACE | WK_NO_BOOL

WK_MAP_WITH_SHORTCUT(floor_divide, wk_math_floor_quotient(x, y, fmod(x, y)), wk_is_modest_quotient(x, y),
                     wk_math_floor_quotient(x, y, wk_modest_fmod(x, y)))
WK_MAP(floor_divide_integer, INTEGER, wk_integer_floor_quotient(x, y))
WK_OPERATOR(floor_divide, WK_BINARY_SIGNATURE, WHOLE_DIVISION(floor_divide), .derivative = wk_zero_derivative,
            .doc = "self / other, rounded down.")

WK_MAP(trunc_divide, FLOAT, trunc(x / y))
WK_MAP(trunc_divide_integer, INTEGER, wk_integer_quotient(x, y))
static const wk_operator trunc_divide_rule = {WHOLE_DIVISION(trunc_divide)};

static wk_tensor *quotient_derivative(wk_backward *b, int argument) {
  wk_tensor *self = b->arg[0].tensor, *other = b->arg[1].tensor, *share = wk_div(b->grad[0], other);
  return argument == 0 ? share : wk_neg(wk_mul(share, wk_div(self, other)));
}

#define TRUE_DIVISION                                                                                                  \
  .map = &div_kernel, .complex = &div_complex_kernel, .saves = "self: other; other: self other",                       \
  .flags = WK_INPLACE | WK_HOLOMORPHIC

WK_MAP(div, FLOAT, x / y)
WK_MAP(div_complex, COMPLEX, wk_complex_div(x, y))
WK_OPERATOR(true_divide, WK_BINARY_SIGNATURE, TRUE_DIVISION, .run = wk_run_pointwise, .derivative = quotient_derivative,
            .doc = "self / other, in floating point.")

enum { TRUNC, FLOOR };

static wk_tensor *divide(wk_call *call) {
  if (!wk_given(call->arg[2])) return wk_apply(call, call->op, 2);
  return divide_by_rule(call, call->arg[2].integer == TRUNC ? &trunc_divide_rule : &wk_op_floor_divide);
}

static wk_tensor *div_derivative(wk_backward *b, int argument) {
  return wk_given(b->arg[2]) ? wk_zero_derivative(b, argument) : quotient_derivative(b, argument);
}

WK_OPERATOR(div, WK_BINARY_SIGNATURE ", *, {trunc|floor} rounding_mode=None", TRUE_DIVISION, .run = divide,
            .plain_operands = 2, .derivative = div_derivative, .names = "div divide",
            .doc = "self / other, in floating point unless it is to be rounded.")

/* The variant is how the quotient is rounded. */
static wk_tensor *remainder_derivative(wk_backward *b, int argument) {
  return argument == 0 ? b->grad[0] : wk_mul(wk_neg(b->grad[0]), wk_div(b->arg[0], b->arg[1], b->op->variant));
}

WK_MAP_WITH_SHORTCUT(remainder, wk_math_remainder(y, fmod(x, y)), wk_is_modest_quotient(x, y),
                     wk_math_remainder(y, wk_modest_fmod(x, y)))
WK_MAP(remainder_integer, INTEGER, wk_integer_remainder(x, y))
WK_OPERATOR(remainder, WK_BINARY_SIGNATURE, WHOLE_DIVISION(remainder), .derivative = remainder_derivative,
            .variant = FLOOR, .saves = "other: self other", .doc = "Remainder with the sign of other, as Lua's %.")

WK_MAP_WITH_SHORTCUT(fmod, fmod(x, y), wk_is_modest_quotient(x, y), wk_modest_fmod(x, y))
WK_MAP(fmod_integer, INTEGER, wk_integer_fmod(x, y))
WK_OPERATOR(fmod, WK_BINARY_SIGNATURE, WHOLE_DIVISION(fmod), .derivative = remainder_derivative, .variant = TRUNC,
            .saves = "other: self other", .doc = "Remainder with the sign of self, as math.fmod.")

WK_POINTWISE(gcd, WK_BINARY_SIGNATURE, INTEGER, wk_integer_gcd(x, y), .flags = WK_INPLACE | WK_CONSTANT | WK_NO_BOOL,
             .doc = "Greatest common divisor of each pair of integers.")

WK_POINTWISE(lcm, WK_BINARY_SIGNATURE, INTEGER, wk_integer_lcm(x, y), .flags = WK_INPLACE | WK_CONSTANT | WK_NO_BOOL,
             .doc = "Least common multiple of each pair of integers.")
