/* Arithmetic and elementary functions of wk_complex. Branch cuts are C's, and the sign of zero picks their side. */
#ifndef WK_CORE_SCALAR_COMPLEX_H
#define WK_CORE_SCALAR_COMPLEX_H

#ifndef __CUDACC_RTC__
#include "core/scalar/math.h"
#endif

WK_INLINE wk_complex wk_complex_add(wk_complex x, wk_complex y) { return wk_complex_of(x.re + y.re, x.im + y.im); }
WK_INLINE wk_complex wk_complex_sub(wk_complex x, wk_complex y) { return wk_complex_of(x.re - y.re, x.im - y.im); }
WK_INLINE wk_complex wk_complex_neg(wk_complex x) { return wk_complex_of(-x.re, -x.im); }
WK_INLINE wk_complex wk_complex_conj(wk_complex x) { return wk_complex_of(x.re, -x.im); }
WK_INLINE wk_complex wk_complex_scale(wk_complex x, double by) { return wk_complex_of(x.re * by, x.im * by); }
WK_INLINE wk_complex wk_complex_shift(wk_complex x, double by) { return wk_complex_of(x.re + by, x.im); }
WK_INLINE wk_complex wk_complex_times_i(wk_complex x) { return wk_complex_of(-x.im, x.re); }
WK_INLINE wk_complex wk_complex_over_i(wk_complex x) { return wk_complex_of(x.im, -x.re); }
WK_INLINE bool wk_complex_equal(wk_complex x, wk_complex y) { return x.re == y.re && x.im == y.im; }
WK_INLINE bool wk_complex_is_zero(wk_complex x) { return x.re == 0 && x.im == 0; }
WK_INLINE bool wk_complex_is_nan(wk_complex x) { return x.re != x.re || x.im != x.im; }
WK_INLINE bool wk_complex_is_infinite(wk_complex x) { return fabs(x.re) == WK_INFINITY || fabs(x.im) == WK_INFINITY; }

WK_INLINE wk_complex wk_complex_mul(wk_complex x, wk_complex y) {
  return wk_complex_of(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re);
}

WK_INLINE double wk_complex_abs(wk_complex x) {
  double square = x.re * x.re + x.im * x.im;
  return square > 1e-290 && square < 1e290 ? sqrt(square) : hypot(x.re, x.im);
}

/* Smith's method, which forms no square that could overflow. */
WK_FUNCTION wk_complex wk_complex_div(wk_complex x, wk_complex y) {
  if (fabs(y.re) < fabs(y.im)) {
    x = wk_complex_over_i(x);
    y = wk_complex_over_i(y);
  }
  if (wk_complex_is_zero(y)) return wk_complex_of(x.re / fabs(y.re), x.im / fabs(y.re));
  double ratio = y.im / y.re, divisor = y.re + y.im * ratio;
  return wk_complex_of((x.re + x.im * ratio) / divisor, (x.im - x.re * ratio) / divisor);
}

WK_INLINE wk_complex wk_complex_reciprocal(wk_complex x) { return wk_complex_div(wk_complex_of(1, 0), x); }

WK_FUNCTION wk_complex wk_complex_sgn(wk_complex x) {
  double size = wk_complex_abs(x);
  return size == 0 ? wk_complex_of(0, 0) : wk_complex_of(x.re / size, x.im / size);
}

WK_FUNCTION wk_complex wk_complex_polar(double size, double angle) {
  return wk_complex_of(size * cos(angle), size * sin(angle));
}

WK_FUNCTION wk_complex wk_complex_exp(wk_complex x) {
  double size = exp(x.re);
  if (x.im == 0) return wk_complex_of(size, x.im);
  return x.re == -WK_INFINITY ? wk_complex_of(0, 0) : wk_complex_polar(size, x.im);
}

WK_FUNCTION wk_complex wk_complex_expm1(wk_complex x) {
  if (!(fabs(x.re) < 1)) return wk_complex_shift(wk_complex_exp(x), -1);
  double sine = sin(x.im / 2);
  return wk_complex_of(expm1(x.re) * cos(x.im) - 2 * sine * sine, exp(x.re) * sin(x.im));
}

WK_FUNCTION wk_complex wk_complex_log(wk_complex x) { return wk_complex_of(log(wk_complex_abs(x)), atan2(x.im, x.re)); }

WK_FUNCTION wk_complex wk_complex_log1p(wk_complex x) {
  if (!(wk_complex_abs(x) < 0.5)) return wk_complex_log(wk_complex_shift(x, 1));
  return wk_complex_of(log1p(x.re * (2 + x.re) + x.im * x.im) / 2, atan2(x.im, 1 + x.re));
}

WK_FUNCTION wk_complex wk_complex_logaddexp(wk_complex x, wk_complex y) {
  wk_complex larger = x.re < y.re ? y : x, smaller = x.re < y.re ? x : y;
  if (x.re == y.re && fabs(x.re) == WK_INFINITY) return larger;
  return wk_complex_add(larger, wk_complex_log1p(wk_complex_exp(wk_complex_sub(smaller, larger))));
}

WK_FUNCTION wk_complex wk_complex_sqrt(wk_complex x) {
  if (fabs(x.im) == WK_INFINITY) return wk_complex_of(WK_INFINITY, x.im);
  if (wk_complex_is_zero(x)) return wk_complex_of(0, x.im);
  double larger = sqrt(fabs(x.re) / 2 + wk_complex_abs(x) / 2), smaller = fabs(x.im) / (2 * larger);
  return x.re < 0 ? wk_complex_of(smaller, copysign(larger, x.im)) : wk_complex_of(larger, copysign(smaller, x.im));
}

WK_FUNCTION wk_complex wk_complex_pow(wk_complex x, wk_complex y) {
  if (wk_complex_is_zero(y)) return wk_complex_of(1, 0);
  if (wk_complex_is_zero(x) && y.re > 0) return wk_complex_of(0, 0);
  return wk_complex_exp(wk_complex_mul(y, wk_complex_log(x)));
}

WK_FUNCTION wk_complex wk_complex_sinh(wk_complex x) {
  return wk_complex_of(sinh(x.re) * cos(x.im), x.im == 0 ? x.im : cosh(x.re) * sin(x.im));
}

WK_FUNCTION wk_complex wk_complex_cosh(wk_complex x) {
  return wk_complex_of(cosh(x.re) * cos(x.im), x.im == 0 ? 0 : sinh(x.re) * sin(x.im));
}

/* This and the inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987). */
WK_FUNCTION wk_complex wk_complex_tanh(wk_complex x) {
  if (fabs(x.re) == WK_INFINITY) return wk_complex_of(copysign(1.0, x.re), copysign(0.0, x.im));
  if (fabs(x.re) > 22) return wk_complex_of(copysign(1.0, x.re), 2 * sin(2 * x.im) * exp(-2 * fabs(x.re)));
  double t = tan(x.im), secant_squared = 1 + t * t, s = sinh(x.re), divisor = 1 + secant_squared * s * s;
  return wk_complex_of(secant_squared * sqrt(1 + s * s) * s / divisor, t / divisor);
}

WK_FUNCTION wk_complex wk_complex_asin(wk_complex x) {
  if (wk_complex_is_infinite(x)) return wk_complex_of(atan2(x.re, fabs(x.im)), copysign(WK_INFINITY, x.im));
  wk_complex below = wk_complex_sqrt(wk_complex_of(1 - x.re, -x.im)), above = wk_complex_sqrt(wk_complex_shift(x, 1));
  return wk_complex_of(atan2(x.re, below.re * above.re - below.im * above.im),
                       asinh(below.re * above.im - below.im * above.re));
}

WK_FUNCTION wk_complex wk_complex_acos(wk_complex x) {
  if (wk_complex_is_infinite(x)) return wk_complex_of(atan2(fabs(x.im), x.re), copysign(WK_INFINITY, -x.im));
  wk_complex below = wk_complex_sqrt(wk_complex_of(1 - x.re, -x.im)), above = wk_complex_sqrt(wk_complex_shift(x, 1));
  return wk_complex_of(2 * atan2(below.re, above.re), asinh(above.re * below.im - above.im * below.re));
}

WK_FUNCTION wk_complex wk_complex_acosh(wk_complex x) {
  wk_complex angle = wk_complex_acos(x);
  return wk_complex_of(fabs(angle.im), copysign(angle.re, x.im));
}

WK_FUNCTION wk_complex wk_complex_atanh(wk_complex x) {
  if (wk_complex_is_infinite(x))
    return wk_complex_of(copysign(0.0, x.re), x.im != x.im ? x.im : copysign(WK_PI / 2, x.im));
  double re = fabs(x.re), gap = 1 - re;
  return wk_complex_of(copysign(log1p(4 * re / (gap * gap + x.im * x.im)) / 4, x.re),
                       atan2(2 * x.im, gap * (1 + re) - x.im * x.im) / 2);
}

#endif
