#include "core/scalar/trigonometry.h"
#include "core/os_math.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(trigonometry, "Trigonometry")

static wk_tensor *one_minus_square(wk_tensor *x) { return wk_sub(1, wk_square(x)); }
static wk_tensor *one_plus_square(wk_tensor *x) { return wk_add(wk_square(x), 1); }

#define CIRCULAR(name, gradient, ...)                                                                                  \
  WK_UNARY_OF_MAP(name, gradient, .complex = &name##_complex_kernel, .flags = WK_HOLOMORPHIC, __VA_ARGS__)

WK_MAP_WITH_SHORTCUT(sin, sin(x), wk_is_modest_angle(x), wk_modest_sin(x))
WK_MAP(sin_complex, COMPLEX, wk_complex_over_i(wk_complex_sinh(wk_complex_times_i(x))))
CIRCULAR(sin, wk_mul(grad, wk_cos(self)), .saves = "self", .doc = "Sine of each element, in radians.")

WK_MAP_WITH_SHORTCUT(cos, cos(x), wk_is_modest_angle(x), wk_modest_cos(x))
WK_MAP(cos_complex, COMPLEX, wk_complex_cosh(wk_complex_times_i(x)))
CIRCULAR(cos, wk_mul(grad, wk_neg(wk_sin(self))), .saves = "self", .doc = "Cosine of each element, in radians.")

WK_MAP_WITH_SHORTCUT(tan, tan(x), wk_is_modest_angle(x), wk_modest_sin(x) / wk_modest_cos(x))
WK_MAP(tan_complex, COMPLEX, wk_complex_over_i(wk_complex_tanh(wk_complex_times_i(x))))
CIRCULAR(tan, wk_mul(grad, one_plus_square(result)), .saves = "result", .autocast = WK_FULL_ON_CUDA,
         .doc = "Tangent of each element, in radians.")

WK_ANALYTIC(asin, wk_math_asin(x), wk_complex_asin(x), wk_mul(grad, wk_rsqrt(one_minus_square(self))), .saves = "self",
            .names = "asin arcsin", .autocast = WK_FULL_ON_CUDA, .doc = "Inverse sine of each element.")

WK_ANALYTIC(acos, wk_math_acos(x), wk_complex_acos(x), wk_mul(wk_neg(grad), wk_rsqrt(one_minus_square(self))),
            .saves = "self", .names = "acos arccos", .autocast = WK_FULL_ON_CUDA,
            .doc = "Inverse cosine of each element.")

WK_ANALYTIC(atan, wk_math_atan2(x, (T)1), wk_complex_over_i(wk_complex_atanh(wk_complex_times_i(x))),
            wk_div(grad, one_plus_square(self)), .saves = "self", .names = "atan arctan",
            .doc = "Inverse tangent of each element.")

/* The origin is taken as flat. */
static wk_tensor *atan2_derivative(wk_backward *b, int argument) {
  wk_tensor *rise = wk_promoted(b, 0), *run = wk_promoted(b, 1), *square = wk_add(wk_square(rise), wk_square(run));
  return wk_div(wk_mul(b->grad[0], argument == 0 ? run : wk_neg(rise)), wk_masked_fill(square, wk_eq(square, 0), 1));
}

WK_POINTWISE(atan2, WK_BINARY_SIGNATURE, FLOAT, wk_math_atan2(x, y), .derivative = atan2_derivative,
             .saves = "self other", .flags = WK_INPLACE, .names = "atan2 arctan2", .autocast = WK_WIDEST,
             .doc = "The angle of the point (other, self), from -pi to pi.")

WK_BINARY(hypot, FLOAT, wk_math_hypot(x, y), wk_mul(grad, wk_div(self, result)), wk_mul(grad, wk_div(other, result)),
          .saves = "self: self result; other: other result", .flags = WK_FLOATING_ONLY,
          .doc = "sqrt(self^2 + other^2), without overflow.")

WK_ANALYTIC(sinh, wk_math_sinh(x), wk_complex_sinh(x), wk_mul(grad, WK_CALL(cosh, self)), .saves = "self",
            .autocast = WK_FULL_ON_CUDA, .doc = "Hyperbolic sine of each element.")

WK_ANALYTIC(cosh, wk_math_cosh(x), wk_complex_cosh(x), wk_mul(grad, WK_CALL(sinh, self)), .saves = "self",
            .autocast = WK_FULL_ON_CUDA, .doc = "Hyperbolic cosine of each element.")

WK_SLOPE(tanh, "", (x * (1 - y * y)), wk_mul(at, -2))
WK_ANALYTIC(tanh, wk_math_tanh(x), wk_complex_tanh(x),
            wk_is_complex(result->dtype) ? wk_mul(grad, one_minus_square(result))
                                         : WK_CALL(tanh_backward, grad, result),
            .saves = "result", .names = "tanh nn.functional.tanh", .doc = "Hyperbolic tangent of each element.")

WK_ANALYTIC(asinh, wk_math_asinh(x), wk_complex_over_i(wk_complex_asin(wk_complex_times_i(x))),
            wk_mul(grad, wk_rsqrt(one_plus_square(self))), .saves = "self", .names = "asinh arcsinh",
            .doc = "Inverse hyperbolic sine of each element.")

WK_ANALYTIC(acosh, wk_math_acosh(x), wk_complex_acosh(x),
            wk_mul(grad, wk_mul(wk_rsqrt(wk_sub(self, 1)), wk_rsqrt(wk_add(self, 1)))), .saves = "self",
            .names = "acosh arccosh", .doc = "Inverse hyperbolic cosine of each element.")

WK_ANALYTIC(atanh, wk_math_atanh(x), wk_complex_atanh(x), wk_div(grad, one_minus_square(self)), .saves = "self",
            .names = "atanh arctanh", .doc = "Inverse hyperbolic tangent of each element.")

/* grad times the slope at y. */
WK_MAP_WITH_WIDE_SHORTCUT(sinc_slope, x *wk_sinc_slope(WK_PI *y, sin(WK_PI *y), cos(WK_PI *y)),
                          wk_is_modest_angle(WK_PI *y),
                          x *wk_sinc_slope(WK_PI *y, wk_modest_sin(WK_PI *y), wk_modest_cos(WK_PI *y)))

/* At zero the slope is its series' first term, which keeps the next derivative right there too. */
static wk_tensor *sinc_gradient(wk_tensor *grad, wk_tensor *self) {
  if (!wk_grad_enabled() && !wk_is_complex(self->dtype))
    return wk_map(&sinc_slope_kernel, WK_FLOAT64, grad->dtype, WK_TENSORS(grad, self), WK_NO_CONSTANTS, NULL);
  wk_tensor *x = wk_cast(self, wk_promote_types(self->dtype, WK_FLOAT64)), *zero = wk_eq(x, 0);
  wk_tensor *slope = wk_div(wk_sub(wk_cos(wk_mul(x, WK_PI)), WK_CALL(sinc, x)), wk_masked_fill(x, zero, 1));
  return wk_mul(grad, wk_where(zero, wk_mul(x, -WK_PI * WK_PI / 3), slope));
}

WK_ANALYTIC(sinc, x == 0 ? 1 : wk_math_sin((T)WK_PI * x) / ((T)WK_PI * x),
            wk_complex_is_zero(x) ? wk_complex_of(1, 0)
                                  : wk_complex_div(wk_complex_sinh(wk_complex_times_i(wk_complex_scale(x, WK_PI))),
                                                   wk_complex_times_i(wk_complex_scale(x, WK_PI))),
            sinc_gradient(grad, self), .saves = "self", .names = "sinc special.sinc",
            .doc = "sin(pi self) / (pi self), which is 1 at zero.")

WK_UNARY(deg2rad, FLOAT, (x * (T)(WK_PI / 180)), WK_CALL(deg2rad, grad), .doc = "Degrees as radians.")
WK_UNARY(rad2deg, FLOAT, (x * (T)(180 / WK_PI)), WK_CALL(rad2deg, grad), .doc = "Radians as degrees.")
