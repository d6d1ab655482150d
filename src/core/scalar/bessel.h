/* Bessel functions and Airy's Ai. Equation numbers are those of the NIST Digital Library of Mathematical
   Functions (DLMF). */
#ifndef WK_CORE_SCALAR_BESSEL_H
#define WK_CORE_SCALAR_BESSEL_H

#ifndef __CUDACC_RTC__
#include "core/scalar/special.h"
#endif

#define WK_EULER_GAMMA 0.57721566490153286061

/* From one term of the large-argument expansions (DLMF 10.17.1) to the kth. */
WK_INLINE double wk_hankel_ratio(double order, int k, double x) {
  return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
}

/* The series about zero of I where `sign` is 1 (DLMF 10.25.2), and of J where it is -1. The order is 0 or 1. */
WK_INLINE double wk_bessel_series(int order, int sign, double x, int terms) {
  double square = sign * x * x / 4, sum = 1;
  WK_UNROLLED
  for (int k = terms; k > 0; k--) sum = 1 + sum * (square * (1.0 / (k * (k + order))));
  return order ? sum * x / 2 : sum;
}

/* The same of K (DLMF 10.31.1), and of -pi Y / 2 (10.8.1). */
WK_INLINE double wk_bessel_log_series(int order, int sign, double x, int terms) {
  double square = sign * x * x / 4, logarithm = wk_math_log(x) - WK_LN2;
  double term = 1, digamma = -WK_EULER_GAMMA, sum = 0;
  WK_UNROLLED
  for (int k = 1; k <= terms; k++) {
    sum += term * (digamma + order / (2.0 * k) - logarithm);
    term *= square * (1.0 / (k * (k + order)));
    digamma += 1.0 / k;
  }
  return order ? 1 / x - sign * sum * x / 2 : sum;
}

/* e^(rate x), which is 1 at a rate of 0 even for an infinite x. Choosing by the rate, and not by a branch, keeps the
   compiler from making a copy of the whole loop for each choice. */
WK_INLINE double wk_bessel_scale(double rate, double x) { return wk_math_exp(rate * (x > 2000 ? 2000 : x)); }

/* I, times e^-|x| if `scaled` is 1 and not 0. DLMF 10.40.1 takes over once it reaches the precision that is wanted. */
WK_INLINE double wk_bessel_i(int order, double x, double scaled, bool in_float) {
  double size = fabs(x), inverse = 1 / size, sum = 1;
  const int terms = in_float ? 10 : 26;
  bool far = size > (in_float ? 10 : 20);
  WK_UNROLLED
  for (int k = terms; k > 0; k--) sum = 1 - sum * (inverse * wk_hankel_ratio(order, k, 1));
  double near = wk_bessel_series(order, 1, size, in_float ? 18 : 35);
  double scale = wk_bessel_scale(far ? (1 - scaled) / 2 : -scaled, size);
  sum *= sqrt(inverse) * (1 / WK_SQRT_2PI) * scale;
  double value = (far ? sum : near) * scale;
  return order ? copysign(value, x) : value;
}

/* e^x K(x) for a finite x of at least 2. With cosh(t) = 1 + u^2 / x, DLMF 10.32.9 is a smooth function of u under a
   Gaussian, for which the trapezoidal rule converges geometrically. */
WK_INLINE double wk_bessel_k_scaled(double order, double x) {
  const double step = 0.3, decay = 0.91393118527122818675; /* e^(-step^2) */
  double sum = 1 / sqrt(2 * x), weight = 2, ratio = decay, inverse = 1 / x;
  WK_UNROLLED
  for (int k = 1; k <= 20; k++) {
    double square = k * k * (step * step), cosh_t = 1 + square * inverse;
    weight *= ratio;
    ratio *= decay * decay;
    sum += weight * (order == 0 ? 1 : order == 1 ? cosh_t : cosh(order * acosh(cosh_t))) / sqrt(2 * x + square);
  }
  return step * sum;
}

/* K, times e^x if `scaled` is 1. */
WK_INLINE double wk_bessel_k(int order, double x, double scaled) {
  double near = wk_bessel_log_series(order, 1, x, 13), far = wk_bessel_k_scaled(order, x);
  double value = (x > 2 ? far : near) * wk_bessel_scale(x > 2 ? scaled - 1 : scaled, x);
  return x == 0 ? WK_INFINITY : value;
}

/* DLMF 9.7.9, for x below -7. Even terms go with the cosine and odd ones with the sine, in alternating pairs. */
WK_FUNCTION double wk_airy_oscillating(double x, double zeta) {
  double even = 1, odd = 0, term = 1;
  for (int k = 1; k < 24; k += 2) {
    term *= -wk_hankel_ratio(1. / 3, k, zeta);
    odd += term;
    term *= wk_hankel_ratio(1. / 3, k + 1, zeta);
    even += term;
  }
  return (even * cos(zeta - WK_PI / 4) + odd * sin(zeta - WK_PI / 4)) / (WK_SQRT_PI * sqrt(sqrt(-x)));
}

/* Through K (DLMF 9.6.1) where it decays, and by its Maclaurin series (9.4.1) around zero. */
WK_FUNCTION double wk_airy_ai(double x) {
  if (!(fabs(x) < WK_INFINITY)) return WK_NAN;
  double zeta = 2. / 3 * fabs(x) * sqrt(fabs(x));
  if (x < -7) return wk_airy_oscillating(x, zeta);
  if (x > 2.1) return sqrt(x / 3) / WK_PI * exp(-zeta) * wk_bessel_k_scaled(1. / 3, zeta);
  double even = 0.35502805388781723926, odd = -0.25881940379280679841 * x, sum = even + odd;
  for (int k = 3; fabs(even) + fabs(odd) > WK_NEGLIGIBLE; k += 3) {
    even *= x * x * x / (k * (k - 1));
    odd *= x * x * x / (k * (k + 1));
    sum += even + odd;
  }
  return sum;
}

#endif
