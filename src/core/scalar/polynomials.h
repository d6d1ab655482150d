/* Orthogonal polynomials. A degree is rounded toward zero, and a negative one gives 0. */
#ifndef WK_CORE_SCALAR_POLYNOMIALS_H
#define WK_CORE_SCALAR_POLYNOMIALS_H

#ifndef __CUDACC_RTC__
#include "core/scalar/fold.h"
#endif

/* Chebyshev's of the second kind, in closed form, for n from -1. */
WK_FUNCTION double wk_chebyshev_u(double x, double n) {
  double size = fabs(x), sign = x < 0 && fmod(n, 2.0) != 0 ? -1 : 1;
  if (size == 1) return sign * (n + 1);
  return sign *
         (size < 1 ? sin((n + 1) * acos(size)) / sin(acos(size)) : sinh((n + 1) * acosh(size)) / sinh(acosh(size)));
}

/* A family starts from 1 and first_slope x + first_offset, and goes on by
     (1 + growth k) p[k + 1] = ((slope + slope_step k) x + centre (2 k + 1)) p[k] - (lag + lag_step k) p[k - 1]. */
typedef struct wk_polynomials {
  double first_slope, first_offset, growth, slope, slope_step, centre, lag, lag_step;
} wk_polynomials;

enum {
  WK_CHEBYSHEV_T,
  WK_CHEBYSHEV_U,
  WK_CHEBYSHEV_V,
  WK_CHEBYSHEV_W,
  WK_HERMITE_H,
  WK_HERMITE_HE,
  WK_LAGUERRE,
  WK_LEGENDRE
};
WK_TABLE wk_polynomials wk_polynomial_families[] = {
    {1, 0, 0, 2, 0, 0, 1, 0}, {2, 0, 0, 2, 0, 0, 1, 0}, {2, -1, 0, 2, 0, 0, 1, 0},  {2, 1, 0, 2, 0, 0, 1, 0},
    {2, 0, 0, 2, 0, 0, 0, 2}, {1, 0, 0, 1, 0, 0, 0, 1}, {-1, 1, 1, -1, 0, 1, 0, 1}, {1, 0, 1, 1, 2, 0, 0, 1}};

WK_INLINE double wk_polynomial_step(const wk_polynomials *f, int k, double x, double current, double previous) {
  return ((f->slope + f->slope_step * k) * x + f->centre * (2 * k + 1)) * current -
         (f->lag + f->lag_step * k) * previous;
}

/* From the first of these, Chebyshev's take closed forms. The others take a step for each degree, and so give NaN past
   the second. */
enum { WK_CLOSED_FORM_DEGREE = 65, WK_HIGHEST_DEGREE = 1000000 };

enum { WK_POLYNOMIALS_AT_ONCE = WK_SIDE_BY_SIDE(256) };

WK_FUNCTION double wk_polynomial(int family, double x, double degree) {
  if (!(degree >= 1)) return degree > -1;
  const wk_polynomials *f = wk_polynomial_families + family;
  double previous = 1, current = f->first_slope * x + f->first_offset;
  if (family <= WK_CHEBYSHEV_W && degree >= WK_CLOSED_FORM_DEGREE) {
    double n = trunc(degree), leading = current * wk_chebyshev_u(x, n - 1);
    return fabs(leading) == WK_INFINITY ? leading : leading - wk_chebyshev_u(x, n - 2);
  }
  if (degree > WK_HIGHEST_DEGREE) return WK_NAN;
  for (int k = 1; k < (int)degree && current == current; k++) {
    double next = wk_polynomial_step(f, k, x, current, previous);
    previous = current;
    current = f->growth != 0 ? next / (k + 1) : next;
  }
  return current;
}

#endif
