#include "ops/elementwise/elementwise.h"

WK_FAMILY(rounding, "Rounding and floating-point parts")

WK_MAP(already_whole, INTEGER, x)

#define ROUNDING .integer = &already_whole_kernel, .derivative = wk_zero_derivative, .flags = WK_INPLACE | WK_NO_BOOL

WK_POINTWISE(floor, "Tensor self", FLOAT, floor(x), ROUNDING, .doc = "Each element rounded down.")
WK_POINTWISE(ceil, "Tensor self", FLOAT, ceil(x), ROUNDING, .doc = "Each element rounded up.")
WK_POINTWISE(trunc, "Tensor self", FLOAT, trunc(x), ROUNDING, .names = "trunc fix",
             .doc = "Each element rounded toward zero.")

WK_UNARY(frac, FLOAT, x - trunc(x), grad, .flags = WK_FLOATING_ONLY,
         .doc = "The fractional part of each element, with its sign.")

/* a is a power of ten. Where scaling overflows, the element has no digits that far down. */
WK_MAP(round, FLOAT, rint(x))
WK_MAP(round_fraction, FLOAT, (fabs(x * a) < WK_INFINITY ? rint(x * a) / a : x))
WK_MAP(round_whole, FLOAT, (a < WK_INFINITY ? rint(x / a) * a : x * 0))

static wk_tensor *round_to(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  double decimals = (double)call->arg[1].integer;
  if (decimals == 0) return wk_apply(call, call->op, 1);
  if (!wk_check_floating(self)) return NULL;
  return wk_map(decimals > 0 ? &round_fraction_kernel : &round_whole_kernel, self->dtype, self->dtype, WK_TENSORS(self),
                WK_REALS(pow(10.0, fabs(decimals))), call->destination);
}

WK_OPERATOR(round, "Tensor self, int decimals=0", ROUNDING, .run = round_to, .map = &round_kernel,
            .names = "round special.round", .doc = "Each element rounded to the nearest, with ties to even.")

WK_MAP(binary_exponent, FLOAT, (T)wk_binary_exponent(x))

static wk_tensor *split_exponent(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!wk_check_floating(self)) return NULL;
  wk_tensor *exponent = wk_map(&binary_exponent_kernel, self->dtype, WK_INT32, WK_TENSORS(self), WK_NO_CONSTANTS, NULL);
  return wk_return(call, WK_CALL(ldexp, self, wk_neg(exponent)), exponent);
}

WK_OPERATOR(frexp, "Tensor self -> Tensor mantissa, Tensor exponent", .run = split_exponent,
            .doc = "Splits each element into mantissa * 2^exponent, with the mantissa's size from 0.5 up to 1.")

WK_MAP(nextafter, FLOAT, wk_math_next_after(x, y, a, b, c))

static wk_tensor *next_after(wk_call *call) {
  wk_dtype dtype = wk_result_type(WK_TENSORS(call->arg[0].tensor, call->arg[1].tensor));
  wk_tensor *self = wk_operand_as(call->arg[0].tensor, dtype), *other = wk_operand_as(call->arg[1].tensor, dtype);
  const wk_dtype_traits *format = &wk_dtypes[dtype];
  return wk_pointwise(call->op, WK_TENSORS(self, other), WK_REALS(format->epsilon, format->tiny, format->highest),
                      call->destination);
}

WK_DERIVATIVE(nextafter, argument == 0 ? wk_mul(grad, wk_ne(wk_promoted(b, 0), result)) : wk_zeros_like(grad))
WK_OPERATOR(nextafter, WK_BINARY_SIGNATURE, .derivative = nextafter_derivative, .saves = "self: self result",
            .run = next_after, .map = &nextafter_kernel, .flags = WK_INPLACE | WK_FLOATING_ONLY,
            .doc = "The next number after self, in its dtype, in the direction of other.")
