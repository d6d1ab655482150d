#define _DEFAULT_SOURCE /* for j0, j1, y0 and y1 */
#include "core/scalar/bessel.h"
#include "ops/elementwise.h"

WK_FAMILY(bessel, "Bessel and Airy functions")

WK_UNARY(i0, DOUBLE, wk_bessel_i(0, x, false), wk_mul(grad, WK_CALL(i1, self)), .saves = "self",
         .names = "i0 special.i0 special.modified_bessel_i0",
         .doc = "Modified Bessel function of the first kind and order 0.")

WK_UNARY(i0e, DOUBLE, wk_bessel_i(0, x, true), wk_mul(grad, wk_sub(WK_CALL(i1e, self), wk_mul(wk_sign(self), result))),
         .saves = "self result", .names = "special.i0e", .doc = "exp(-|self|) * i0(self), without overflow.")

/* i1(x) / x, scaled or not, which tends to 1/2 at zero. */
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

/* As in PyTorch, the rest have no gradient, and those that oscillate are NaN at infinity. */
#define SPECIAL(name, expression, text)                                                                                \
  WK_POINTWISE_FROM(name, "Tensor self", DOUBLE, #expression, expression, .flags = WK_CONSTANT,                        \
                    .names = "special." #name, .doc = (text))

SPECIAL(bessel_j0, (fabs(x) < WK_INFINITY ? j0(x) : WK_NAN), "Bessel function of the first kind and order 0.")
SPECIAL(bessel_j1, (fabs(x) < WK_INFINITY ? j1(x) : WK_NAN), "Bessel function of the first kind and order 1.")
SPECIAL(bessel_y0, (fabs(x) < WK_INFINITY ? y0(x) : WK_NAN), "Bessel function of the second kind and order 0.")
SPECIAL(bessel_y1, (fabs(x) < WK_INFINITY ? y1(x) : WK_NAN), "Bessel function of the second kind and order 1.")
SPECIAL(modified_bessel_k0, wk_bessel_k(0, x, false), "Modified Bessel function of the second kind and order 0.")
SPECIAL(modified_bessel_k1, wk_bessel_k(1, x, false), "Modified Bessel function of the second kind and order 1.")
SPECIAL(scaled_modified_bessel_k0, wk_bessel_k(0, x, true), "exp(self) * modified_bessel_k0(self), without underflow.")
SPECIAL(scaled_modified_bessel_k1, wk_bessel_k(1, x, true), "exp(self) * modified_bessel_k1(self), without underflow.")
SPECIAL(spherical_bessel_j0,
        x == 0                   ? 1
        : fabs(x) == WK_INFINITY ? 0
                                 : sin(x) / x,
        "Spherical Bessel function of the first kind and order 0.")
SPECIAL(airy_ai, wk_airy_ai(x), "Airy's function Ai.")
