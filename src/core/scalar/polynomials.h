/* Orthogonal polynomials. A degree is rounded toward zero, and a negative one gives 0. */
#ifndef WK_CORE_SCALAR_POLYNOMIALS_H
#define WK_CORE_SCALAR_POLYNOMIALS_H

#ifndef __CUDACC_RTC__
#include "core/scalar/math.h"
#endif

/* Chebyshev's of the second kind, in closed form, for n from -1. */
WK_FUNCTION double wk_chebyshev_u(double x, double n) {
  double size = fabs(x), sign = x < 0 && fmod(n, 2.0) != 0 ? -1 : 1;
  if (size == 1) return sign * (n + 1);
  return sign *
         (size < 1 ? sin((n + 1) * acos(size)) / sin(acos(size)) : sinh((n + 1) * acosh(size)) / sinh(acosh(size)));
}

/* All four kinds follow one recurrence from 1 and `first`, their polynomial of degree 1. */
WK_INLINE double wk_chebyshev(double x, double degree, double first) {
  if (!(degree >= 1)) return degree > -1;
  if (degree >= 65) {
    double n = trunc(degree), leading = first * wk_chebyshev_u(x, n - 1);
    return fabs(leading) == WK_INFINITY ? leading : leading - wk_chebyshev_u(x, n - 2);
  }
  double previous = 1, current = first;
  for (int k = (int)degree; k > 1; k--) {
    double next = 2 * x * current - previous;
    previous = current;
    current = next;
  }
  return current;
}

enum { WK_HERMITE_H, WK_HERMITE_HE, WK_LAGUERRE, WK_LEGENDRE };
/* These take a step for each degree, so past this they give NaN. */
enum { WK_HIGHEST_DEGREE = 1000000 };

WK_INLINE double wk_recurrent_polynomial(int family, double x, double degree) {
  if (!(degree >= 1)) return degree > -1;
  if (degree > WK_HIGHEST_DEGREE) return WK_NAN;
  double previous = 1, current = family == WK_HERMITE_H ? 2 * x : family == WK_LAGUERRE ? 1 - x : x;
  for (int k = 1; k < (int)degree && current == current; k++) {
    double next;
    switch (family) {
      case WK_HERMITE_H: next = 2 * (x * current - k * previous); break;
      case WK_HERMITE_HE: next = x * current - k * previous; break;
      case WK_LAGUERRE: next = ((2 * k + 1 - x) * current - k * previous) / (k + 1); break;
      default: next = ((2 * k + 1) * x * current - k * previous) / (k + 1);
    }
    previous = current;
    current = next;
  }
  return current;
}

#endif
