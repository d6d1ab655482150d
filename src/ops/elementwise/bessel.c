#define _DEFAULT_SOURCE /* for j0, j1, y0 and y1 */
#include "core/scalar/bessel.h"
#include "core/os_math.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(bessel, "Bessel and Airy functions")

/* The bits of a variant, which a kernel has as `a`. */
enum { ORDER_1 = 1, SCALED = 2 };

#define BESSEL(name, loops, slope, ...)                                                                                \
  WK_DERIVATIVE(name, wk_mul(grad, slope))                                                                             \
  WK_OPERATOR(name, "Tensor self", .run = wk_run_variant, .map = &loops##_kernel, .derivative = name##_derivative,     \
              .saves = "self result", __VA_ARGS__)

WK_MAP(bessel_i, FLOAT, (T)wk_bessel_i((int)a & 1, x, (int)a >> 1, sizeof(T) == sizeof(float)))
WK_DERIVATIVE(i0, wk_mul(grad, WK_CALL(i1, self)))
WK_OPERATOR(i0, "Tensor self", .run = wk_run_variant, .map = &bessel_i_kernel, .derivative = i0_derivative,
            .saves = "self", .flags = WK_INPLACE, .names = "i0 special.i0 special.modified_bessel_i0",
            .doc = "Modified Bessel function of the first kind and order 0.")

BESSEL(i0e, bessel_i, wk_sub(WK_CALL(i1e, self), wk_mul(wk_sign(self), result)), .variant = SCALED, .flags = WK_INPLACE,
       .names = "special.i0e", .doc = "exp(-|self|) * i0(self), without overflow.")

/* A function of the first kind and order 1 over x, which tends to 1/2 at zero. */
static wk_tensor *over_argument(wk_tensor *result, wk_tensor *self) {
  wk_tensor *zero = wk_eq(self, 0);
  return wk_masked_fill(wk_div(result, wk_masked_fill(self, zero, 1)), zero, 0.5);
}

BESSEL(i1, bessel_i, wk_sub(WK_CALL(i0, self), over_argument(result, self)), .variant = ORDER_1, .flags = WK_INPLACE,
       .names = "special.i1 special.modified_bessel_i1",
       .doc = "Modified Bessel function of the first kind and order 1.")
BESSEL(i1e, bessel_i, wk_sub(wk_sub(WK_CALL(i0e, self), over_argument(result, self)), wk_mul(wk_sign(self), result)),
       .variant = ORDER_1 | SCALED, .flags = WK_INPLACE, .names = "special.i1e",
       .doc = "exp(-|self|) * i1(self), without overflow.")

/* Those that oscillate are NaN at infinity, as in PyTorch and SciPy. */
WK_MAP_WITH_WIDE_SHORTCUT(bessel_j,
                          (fabs(x) == WK_INFINITY ? WK_NAN
                           : a != 0               ? j1(x)
                                                  : j0(x)),
                          wk_is_modest_angle(x), wk_modest_bessel_j((int)a, x))
BESSEL(bessel_j0, bessel_j, wk_neg(WK_CALL(bessel_j1, self)), .names = "special.bessel_j0",
       .doc = "Bessel function of the first kind and order 0.")
BESSEL(bessel_j1, bessel_j, wk_sub(WK_CALL(bessel_j0, self), over_argument(result, self)), .variant = ORDER_1,
       .names = "special.bessel_j1", .doc = "Bessel function of the first kind and order 1.")

WK_MAP_WITH_WIDE_SHORTCUT(bessel_y,
                          (fabs(x) == WK_INFINITY ? WK_NAN
                           : a != 0               ? y1(x)
                                                  : y0(x)),
                          (x > 1e-300) & wk_is_modest_angle(x), wk_modest_bessel_y((int)a, x))
BESSEL(bessel_y0, bessel_y, wk_neg(WK_CALL(bessel_y1, self)), .names = "special.bessel_y0",
       .doc = "Bessel function of the second kind and order 0.")
BESSEL(bessel_y1, bessel_y, wk_sub(WK_CALL(bessel_y0, self), wk_div(result, self)), .variant = ORDER_1,
       .names = "special.bessel_y1", .doc = "Bessel function of the second kind and order 1.")

WK_MAP(bessel_k, WIDE, wk_bessel_k((int)a & 1, x, (int)a >> 1))
BESSEL(modified_bessel_k0, bessel_k, wk_neg(WK_CALL(modified_bessel_k1, self)), .names = "special.modified_bessel_k0",
       .doc = "Modified Bessel function of the second kind and order 0.")
BESSEL(modified_bessel_k1, bessel_k, wk_neg(wk_add(WK_CALL(modified_bessel_k0, self), wk_div(result, self))),
       .variant = ORDER_1, .names = "special.modified_bessel_k1",
       .doc = "Modified Bessel function of the second kind and order 1.")
BESSEL(scaled_modified_bessel_k0, bessel_k, wk_sub(result, WK_CALL(scaled_modified_bessel_k1, self)), .variant = SCALED,
       .names = "special.scaled_modified_bessel_k0", .doc = "exp(self) * modified_bessel_k0(self), without underflow.")
BESSEL(scaled_modified_bessel_k1, bessel_k,
       wk_sub(result, wk_add(WK_CALL(scaled_modified_bessel_k0, self), wk_div(result, self))),
       .variant = ORDER_1 | SCALED, .names = "special.scaled_modified_bessel_k1",
       .doc = "exp(self) * modified_bessel_k1(self), without underflow.")

WK_MAP_WITH_WIDE_SHORTCUT(spherical_bessel_j0,
                          (x == 0                   ? 1
                           : fabs(x) == WK_INFINITY ? 0
                                                    : sin(x) / x),
                          wk_is_modest_angle(x), x == 0 ? 1 : wk_modest_sin(x) / x)
BESSEL(spherical_bessel_j0, spherical_bessel_j0,
       wk_div(wk_sub(wk_cos(self), result), wk_masked_fill(self, wk_eq(self, 0), 1)),
       .names = "special.spherical_bessel_j0", .doc = "Spherical Bessel function of the first kind and order 0.")

WK_POINTWISE(airy_ai, "Tensor self", WIDE, wk_airy_ai(x), .flags = WK_CONSTANT, .names = "special.airy_ai",
             .doc = "Airy's function Ai. It has no gradient.")
