#define _DEFAULT_SOURCE /* for j0, j1, y0 and y1 */
#include "core/scalar/bessel.h"
#include "core/os_math.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(bessel, "Bessel and Airy functions")

WK_UNARY(i0, DOUBLE, wk_bessel_i(0, x, false), wk_mul(grad, WK_CALL(i1, self)), .saves = "self",
         .names = "i0 special.i0 special.modified_bessel_i0",
         .doc = "Modified Bessel function of the first kind and order 0.")

WK_UNARY(i0e, DOUBLE, wk_bessel_i(0, x, true), wk_mul(grad, wk_sub(WK_CALL(i1e, self), wk_mul(wk_sign(self), result))),
         .saves = "self result", .names = "special.i0e", .doc = "exp(-|self|) * i0(self), without overflow.")

/* A function of the first kind and order 1 over x, which tends to 1/2 at zero. */
static wk_tensor *over_argument(wk_tensor *result, wk_tensor *self) {
  wk_tensor *zero = wk_eq(self, 0);
  return wk_masked_fill(wk_div(result, wk_masked_fill(self, zero, 1)), zero, 0.5);
}

WK_UNARY(i1, DOUBLE, wk_bessel_i(1, x, false), wk_mul(grad, wk_sub(WK_CALL(i0, self), over_argument(result, self))),
         .saves = "self result", .names = "special.i1 special.modified_bessel_i1",
         .doc = "Modified Bessel function of the first kind and order 1.")

WK_UNARY(i1e, DOUBLE, wk_bessel_i(1, x, true),
         wk_mul(grad, wk_sub(wk_sub(WK_CALL(i0e, self), over_argument(result, self)), wk_mul(wk_sign(self), result))),
         .saves = "self result", .names = "special.i1e", .doc = "exp(-|self|) * i1(self), without overflow.")

#define BESSEL(name, expression, slope, text)                                                                          \
  WK_DERIVATIVE(name, wk_mul(grad, slope))                                                                             \
  WK_POINTWISE_FROM(name, "Tensor self", DOUBLE, #expression, expression, .derivative = name##_derivative,             \
                    .saves = "self result", .names = "special." #name, .doc = (text))

/* Those that oscillate are NaN at infinity, as in PyTorch and SciPy. */
BESSEL(bessel_j0, (fabs(x) < WK_INFINITY ? j0(x) : WK_NAN), wk_neg(WK_CALL(bessel_j1, self)),
       "Bessel function of the first kind and order 0.")
BESSEL(bessel_j1, (fabs(x) < WK_INFINITY ? j1(x) : WK_NAN),
       wk_sub(WK_CALL(bessel_j0, self), over_argument(result, self)), "Bessel function of the first kind and order 1.")
BESSEL(bessel_y0, (fabs(x) < WK_INFINITY ? y0(x) : WK_NAN), wk_neg(WK_CALL(bessel_y1, self)),
       "Bessel function of the second kind and order 0.")
BESSEL(bessel_y1, (fabs(x) < WK_INFINITY ? y1(x) : WK_NAN), wk_sub(WK_CALL(bessel_y0, self), wk_div(result, self)),
       "Bessel function of the second kind and order 1.")

BESSEL(modified_bessel_k0, wk_bessel_k(0, x, false), wk_neg(WK_CALL(modified_bessel_k1, self)),
       "Modified Bessel function of the second kind and order 0.")
BESSEL(modified_bessel_k1, wk_bessel_k(1, x, false),
       wk_neg(wk_add(WK_CALL(modified_bessel_k0, self), wk_div(result, self))),
       "Modified Bessel function of the second kind and order 1.")
BESSEL(scaled_modified_bessel_k0, wk_bessel_k(0, x, true), wk_sub(result, WK_CALL(scaled_modified_bessel_k1, self)),
       "exp(self) * modified_bessel_k0(self), without underflow.")
BESSEL(scaled_modified_bessel_k1, wk_bessel_k(1, x, true),
       wk_sub(result, wk_add(WK_CALL(scaled_modified_bessel_k0, self), wk_div(result, self))),
       "exp(self) * modified_bessel_k1(self), without underflow.")

BESSEL(spherical_bessel_j0,
       (x == 0                   ? 1
        : fabs(x) == WK_INFINITY ? 0
                                 : sin(x) / x),
       wk_div(wk_sub(wk_cos(self), result), wk_masked_fill(self, wk_eq(self, 0), 1)),
       "Spherical Bessel function of the first kind and order 0.")

WK_POINTWISE(airy_ai, "Tensor self", DOUBLE, wk_airy_ai(x), .flags = WK_CONSTANT, .names = "special.airy_ai",
             .doc = "Airy's function Ai. It has no gradient.")
