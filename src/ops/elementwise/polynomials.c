#include "core/scalar/polynomials.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(polynomials, "Orthogonal polynomials")

/* The constant a is the family, and b is 1 to shift the interval to [0, 1]. */
WK_MAP(polynomial, DOUBLE, wk_polynomial((int)a, (1 + b) * x - b, y))

/* The same for one degree of at least 1, which lets packed elements take each step side by side.
   ints {elements, those in an item, family, shifted, degree} */
WK_KERNEL(polynomials_in_step, VECTOR, {
  const wk_polynomials f = wk_polynomial_families[k->ints[2]];
  const int64_t first = item * k->ints[1], count = k->ints[0] - first < k->ints[1] ? k->ints[0] - first : k->ints[1];
  const double shift = (double)k->ints[3];
  double x[WK_POLYNOMIALS_AT_ONCE], previous[WK_POLYNOMIALS_AT_ONCE], current[WK_POLYNOMIALS_AT_ONCE];
  WK_EACH_VECTOR_LANE (i, count) {
    x[i] = (1 + shift) * ((const T *)k->in[0].data)[first + i] - shift;
    previous[i] = 1;
    current[i] = f.first_slope * x[i] + f.first_offset;
  }
  for (int step = 1; step < k->ints[4]; step++) {
    WK_EACH_VECTOR_LANE (i, count) {
      const double next = wk_polynomial_step(&f, step, x[i], current[i], previous[i]);
      previous[i] = current[i];
      current[i] = next / (1 + f.growth * step);
    }
  }
  WK_EACH_VECTOR_LANE (i, count) ((T *)k->out[0].data)[first + i] = (T)current[i];
})

enum { SHIFTED = WK_LEGENDRE + 1 };

static wk_tensor *polynomial(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor, *n = call->arg[1].tensor;
  int family = call->op->variant % SHIFTED, shifted = call->op->variant >= SHIFTED;
  double degree = n->is_number ? wk_number_value(n) : 0;
  if (!(degree >= 1 && degree < WK_CLOSED_FORM_DEGREE) || x->is_number || wk_is_complex(x->dtype))
    return wk_pointwise(call->op, WK_TENSORS(x, n), WK_REALS(family, shifted), call->destination);
  x = wk_cast(x, wk_inexact_dtype(x->dtype));
  x = x && wk_is_dense(x) ? x : wk_packed(x);
  if (!x) return NULL;
  int64_t each = wk_side_by_side(x, x->numel, WK_POLYNOMIALS_AT_ONCE);
  return WK_RUN_ITEMS(polynomials_in_step, .dtype = x->dtype, .inputs = WK_TENSORS(x),
                      .outputs = WK_TENSORS(wk_tensor_new_like(x, x->dtype, WK_PRESERVE_FORMAT)),
                      .ints = WK_INTS(x->numel, each, family, shifted, (int64_t)degree),
                      .items = wk_pieces(x->numel, each), .cost = each * (int64_t)degree);
}

#define POLYNOMIAL(name, family, text)                                                                                 \
  WK_OPERATOR(name, "Operand input, Operand n", .run = polynomial, .map = &polynomial_kernel, .variant = (family),     \
              .flags = WK_CONSTANT, .names = "special." #name, .doc = (text))

POLYNOMIAL(chebyshev_polynomial_t, WK_CHEBYSHEV_T, "Chebyshev polynomial of the first kind and degree n.")
POLYNOMIAL(chebyshev_polynomial_u, WK_CHEBYSHEV_U, "Chebyshev polynomial of the second kind and degree n.")
POLYNOMIAL(chebyshev_polynomial_v, WK_CHEBYSHEV_V, "Chebyshev polynomial of the third kind and degree n.")
POLYNOMIAL(chebyshev_polynomial_w, WK_CHEBYSHEV_W, "Chebyshev polynomial of the fourth kind and degree n.")
POLYNOMIAL(shifted_chebyshev_polynomial_t, SHIFTED + WK_CHEBYSHEV_T, "chebyshev_polynomial_t(2 * input - 1, n).")
POLYNOMIAL(shifted_chebyshev_polynomial_u, SHIFTED + WK_CHEBYSHEV_U, "chebyshev_polynomial_u(2 * input - 1, n).")
POLYNOMIAL(shifted_chebyshev_polynomial_v, SHIFTED + WK_CHEBYSHEV_V, "chebyshev_polynomial_v(2 * input - 1, n).")
POLYNOMIAL(shifted_chebyshev_polynomial_w, SHIFTED + WK_CHEBYSHEV_W, "chebyshev_polynomial_w(2 * input - 1, n).")
POLYNOMIAL(hermite_polynomial_h, WK_HERMITE_H, "Physicists' Hermite polynomial of degree n.")
POLYNOMIAL(hermite_polynomial_he, WK_HERMITE_HE, "Probabilists' Hermite polynomial of degree n.")
POLYNOMIAL(laguerre_polynomial_l, WK_LAGUERRE, "Laguerre polynomial of degree n; NaN past a million.")
POLYNOMIAL(legendre_polynomial_p, WK_LEGENDRE, "Legendre polynomial of degree n; NaN past a million.")
