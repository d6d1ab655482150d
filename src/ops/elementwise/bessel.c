#define _DEFAULT_SOURCE /* for j0, j1, y0 and y1 */
#include "core/scalar/bessel.h"
#include "core/os_math.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(bessel, "Bessel and Airy functions")

/* The variant of a modified function, which its kernel has as `a`. */
enum { PLAIN, SCALED };

static wk_tensor *evaluate(wk_call *call) {
  return wk_pointwise(call->op, WK_TENSORS(call->arg[0].tensor), WK_REALS(call->op->variant), call->destination);
}

#define BESSEL(name, loops, slope, ...)                                                                                \
  WK_DERIVATIVE(name, wk_mul(grad, slope))                                                                             \
  WK_OPERATOR(name, "Tensor self", .run = evaluate, .map = &loops##_kernel, .derivative = name##_derivative,           \
              .saves = "self result", __VA_ARGS__)

WK_MAP(i0, FLOAT, (T)wk_bessel_i(0, x, a, sizeof(T) == sizeof(float)))
WK_DERIVATIVE(i0, wk_mul(grad, WK_CALL(i1, self)))
WK_OPERATOR(i0, "Tensor self", .run = evaluate, .map = &i0_kernel, .derivative = i0_derivative, .saves = "self",
            .flags = WK_INPLACE, .names = "i0 special.i0 special.modified_bessel_i0",
            .doc = "Modified Bessel function of the first kind and order 0.")

BESSEL(i0e, i0, wk_sub(WK_CALL(i1e, self), wk_mul(wk_sign(self), result)), .variant = SCALED, .flags = WK_INPLACE,
       .names = "special.i0e", .doc = "exp(-|self|) * i0(self), without overflow.")

/* A function of the first kind and order 1 over x, which tends to 1/2 at zero. */
static wk_tensor *over_argument(wk_tensor *result, wk_tensor *self) {
  wk_tensor *zero = wk_eq(self, 0);
  return wk_masked_fill(wk_div(result, wk_masked_fill(self, zero, 1)), zero, 0.5);
}

WK_MAP(i1, FLOAT, (T)wk_bessel_i(1, x, a, sizeof(T) == sizeof(float)))
BESSEL(i1, i1, wk_sub(WK_CALL(i0, self), over_argument(result, self)), .flags = WK_INPLACE,
       .names = "special.i1 special.modified_bessel_i1",
       .doc = "Modified Bessel function of the first kind and order 1.")
BESSEL(i1e, i1, wk_sub(wk_sub(WK_CALL(i0e, self), over_argument(result, self)), wk_mul(wk_sign(self), result)),
       .variant = SCALED, .flags = WK_INPLACE, .names = "special.i1e",
       .doc = "exp(-|self|) * i1(self), without overflow.")

/* Those that oscillate are NaN at infinity, as in PyTorch and SciPy. Their series alternate, and so serve only as far
   as the digits that cancel can be spared. */
enum { SERIES_REACH = 8, SERIES_TERMS = 22 };

WK_MAP_WITH_FLOAT_SHORTCUT(bessel_j0, (T)(fabs(x) < WK_INFINITY ? j0((double)x) : WK_NAN), fabs(x) < SERIES_REACH,
                           wk_bessel_series(0, -1, x, SERIES_TERMS))
BESSEL(bessel_j0, bessel_j0, wk_neg(WK_CALL(bessel_j1, self)), .names = "special.bessel_j0",
       .doc = "Bessel function of the first kind and order 0.")

WK_MAP_WITH_FLOAT_SHORTCUT(bessel_j1, (T)(fabs(x) < WK_INFINITY ? j1((double)x) : WK_NAN), fabs(x) < SERIES_REACH,
                           wk_bessel_series(1, -1, x, SERIES_TERMS))
BESSEL(bessel_j1, bessel_j1, wk_sub(WK_CALL(bessel_j0, self), over_argument(result, self)),
       .names = "special.bessel_j1", .doc = "Bessel function of the first kind and order 1.")

WK_MAP_WITH_FLOAT_SHORTCUT(bessel_y0, (T)(fabs(x) < WK_INFINITY ? y0((double)x) : WK_NAN), (x > 0) & (x < SERIES_REACH),
                           wk_bessel_log_series(0, -1, x, SERIES_TERMS) * (-2 / WK_PI))
BESSEL(bessel_y0, bessel_y0, wk_neg(WK_CALL(bessel_y1, self)), .names = "special.bessel_y0",
       .doc = "Bessel function of the second kind and order 0.")

WK_MAP_WITH_FLOAT_SHORTCUT(bessel_y1, (T)(fabs(x) < WK_INFINITY ? y1((double)x) : WK_NAN), (x > 0) & (x < SERIES_REACH),
                           wk_bessel_log_series(1, -1, x, SERIES_TERMS) * (-2 / WK_PI))
BESSEL(bessel_y1, bessel_y1, wk_sub(WK_CALL(bessel_y0, self), wk_div(result, self)), .names = "special.bessel_y1",
       .doc = "Bessel function of the second kind and order 1.")

WK_MAP(k0, WIDE, wk_bessel_k(0, x, a))
WK_MAP(k1, WIDE, wk_bessel_k(1, x, a))
BESSEL(modified_bessel_k0, k0, wk_neg(WK_CALL(modified_bessel_k1, self)), .names = "special.modified_bessel_k0",
       .doc = "Modified Bessel function of the second kind and order 0.")
BESSEL(modified_bessel_k1, k1, wk_neg(wk_add(WK_CALL(modified_bessel_k0, self), wk_div(result, self))),
       .names = "special.modified_bessel_k1", .doc = "Modified Bessel function of the second kind and order 1.")
BESSEL(scaled_modified_bessel_k0, k0, wk_sub(result, WK_CALL(scaled_modified_bessel_k1, self)), .variant = SCALED,
       .names = "special.scaled_modified_bessel_k0", .doc = "exp(self) * modified_bessel_k0(self), without underflow.")
BESSEL(scaled_modified_bessel_k1, k1,
       wk_sub(result, wk_add(WK_CALL(scaled_modified_bessel_k0, self), wk_div(result, self))), .variant = SCALED,
       .names = "special.scaled_modified_bessel_k1", .doc = "exp(self) * modified_bessel_k1(self), without underflow.")

WK_MAP(spherical_bessel_j0, DOUBLE, (x == 0 ? 1 : fabs(x) == WK_INFINITY ? 0 : sin(x) / x))
BESSEL(spherical_bessel_j0, spherical_bessel_j0,
       wk_div(wk_sub(wk_cos(self), result), wk_masked_fill(self, wk_eq(self, 0), 1)),
       .names = "special.spherical_bessel_j0", .doc = "Spherical Bessel function of the first kind and order 0.")

WK_POINTWISE(airy_ai, "Tensor self", DOUBLE, wk_airy_ai(x), .flags = WK_CONSTANT, .names = "special.airy_ai",
             .doc = "Airy's function Ai. It has no gradient.")
