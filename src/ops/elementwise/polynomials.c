#include "core/scalar/polynomials.h"
#include "ops/elementwise/elementwise.h"

WK_FAMILY(polynomials, "Orthogonal polynomials")

/* The polynomial of degree 1 is a x + b, and c is 1 to shift the interval to [0, 1]. */
WK_MAP(chebyshev, DOUBLE, wk_chebyshev((1 + c) * x - c, y, a *((1 + c) * x - c) + b))

enum { KIND_T, KIND_U, KIND_V, KIND_W, SHIFTED };

static wk_tensor *evaluate(wk_call *call, wk_reals constants) {
  return wk_pointwise(call->op, WK_TENSORS(call->arg[0].tensor, call->arg[1].tensor), constants, call->destination);
}

static wk_tensor *chebyshev(wk_call *call) {
  static const double first[][2] = {[KIND_T] = {1, 0}, [KIND_U] = {2, 0}, [KIND_V] = {2, -1}, [KIND_W] = {2, 1}};
  int kind = call->op->variant % SHIFTED;
  return evaluate(call, WK_REALS(first[kind][0], first[kind][1], call->op->variant >= SHIFTED));
}

WK_MAP(recurrent, DOUBLE, wk_recurrent_polynomial((int)a, x, y))

static wk_tensor *recurrent(wk_call *call) { return evaluate(call, WK_REALS(call->op->variant)); }

#define POLYNOMIAL(name, method, which, text)                                                                          \
  WK_OPERATOR(name, "Operand input, Operand n", .run = method, .map = &method##_kernel, .variant = (which),            \
              .flags = WK_CONSTANT, .names = "special." #name, .doc = (text))

POLYNOMIAL(chebyshev_polynomial_t, chebyshev, KIND_T, "Chebyshev polynomial of the first kind and degree n.")
POLYNOMIAL(chebyshev_polynomial_u, chebyshev, KIND_U, "Chebyshev polynomial of the second kind and degree n.")
POLYNOMIAL(chebyshev_polynomial_v, chebyshev, KIND_V, "Chebyshev polynomial of the third kind and degree n.")
POLYNOMIAL(chebyshev_polynomial_w, chebyshev, KIND_W, "Chebyshev polynomial of the fourth kind and degree n.")
POLYNOMIAL(shifted_chebyshev_polynomial_t, chebyshev, SHIFTED + KIND_T, "chebyshev_polynomial_t(2 * input - 1, n).")
POLYNOMIAL(shifted_chebyshev_polynomial_u, chebyshev, SHIFTED + KIND_U, "chebyshev_polynomial_u(2 * input - 1, n).")
POLYNOMIAL(shifted_chebyshev_polynomial_v, chebyshev, SHIFTED + KIND_V, "chebyshev_polynomial_v(2 * input - 1, n).")
POLYNOMIAL(shifted_chebyshev_polynomial_w, chebyshev, SHIFTED + KIND_W, "chebyshev_polynomial_w(2 * input - 1, n).")
POLYNOMIAL(hermite_polynomial_h, recurrent, WK_HERMITE_H, "Physicists' Hermite polynomial of degree n.")
POLYNOMIAL(hermite_polynomial_he, recurrent, WK_HERMITE_HE, "Probabilists' Hermite polynomial of degree n.")
POLYNOMIAL(laguerre_polynomial_l, recurrent, WK_LAGUERRE, "Laguerre polynomial of degree n; NaN past a million.")
POLYNOMIAL(legendre_polynomial_p, recurrent, WK_LEGENDRE, "Legendre polynomial of degree n; NaN past a million.")
