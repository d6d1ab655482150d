#include "core/scalar/polynomials.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(polynomials, "Orthogonal polynomials")

/* The polynomial of degree 1 is a x + b, and c is 1 to shift the interval to [0, 1]. */
WK_MAP(chebyshev, DOUBLE, wk_chebyshev((1 + c) * x - c, y, a *((1 + c) * x - c) + b))

enum { KIND_T, KIND_U, KIND_V, KIND_W, SHIFTED };

static wk_tensor *chebyshev(wk_call *call) {
  static const double first[][2] = {[KIND_T] = {1, 0}, [KIND_U] = {2, 0}, [KIND_V] = {2, -1}, [KIND_W] = {2, 1}};
  int kind = call->op->variant % SHIFTED;
  return wk_pointwise(call->op, WK_TENSORS(call->arg[0].tensor, call->arg[1].tensor),
                      WK_REALS(first[kind][0], first[kind][1], call->op->variant >= SHIFTED), call->destination);
}

#define DEGREE_N "Operand input, Operand n"
#define CHEBYSHEV(name, which, text)                                                                                   \
  WK_OPERATOR(name, DEGREE_N, .run = chebyshev, .map = &chebyshev_kernel, .variant = (which), .flags = WK_CONSTANT,    \
              .names = "special." #name, .doc = (text))
#define RECURRENT(name, expression, text)                                                                              \
  WK_POINTWISE_FROM(name, DEGREE_N, DOUBLE, #expression, expression, .flags = WK_CONSTANT, .names = "special." #name,  \
                    .doc = (text))

CHEBYSHEV(chebyshev_polynomial_t, KIND_T, "Chebyshev polynomial of the first kind and degree n.")
CHEBYSHEV(chebyshev_polynomial_u, KIND_U, "Chebyshev polynomial of the second kind and degree n.")
CHEBYSHEV(chebyshev_polynomial_v, KIND_V, "Chebyshev polynomial of the third kind and degree n.")
CHEBYSHEV(chebyshev_polynomial_w, KIND_W, "Chebyshev polynomial of the fourth kind and degree n.")
CHEBYSHEV(shifted_chebyshev_polynomial_t, SHIFTED + KIND_T, "chebyshev_polynomial_t(2 * input - 1, n).")
CHEBYSHEV(shifted_chebyshev_polynomial_u, SHIFTED + KIND_U, "chebyshev_polynomial_u(2 * input - 1, n).")
CHEBYSHEV(shifted_chebyshev_polynomial_v, SHIFTED + KIND_V, "chebyshev_polynomial_v(2 * input - 1, n).")
CHEBYSHEV(shifted_chebyshev_polynomial_w, SHIFTED + KIND_W, "chebyshev_polynomial_w(2 * input - 1, n).")
RECURRENT(hermite_polynomial_h, wk_recurrent_polynomial(WK_HERMITE_H, x, y),
          "Physicists' Hermite polynomial of degree n.")
RECURRENT(hermite_polynomial_he, wk_recurrent_polynomial(WK_HERMITE_HE, x, y),
          "Probabilists' Hermite polynomial of degree n.")
RECURRENT(laguerre_polynomial_l, wk_recurrent_polynomial(WK_LAGUERRE, x, y),
          "Laguerre polynomial of degree n; NaN past a million.")
RECURRENT(legendre_polynomial_p, wk_recurrent_polynomial(WK_LEGENDRE, x, y),
          "Legendre polynomial of degree n; NaN past a million.")
