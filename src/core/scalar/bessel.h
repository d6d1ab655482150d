/* Modified Bessel functions and Airy's Ai. Equation numbers are those of the NIST Digital Library of Mathematical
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

/* I of order 0 or 1, times e^-|x| if `scaled`: DLMF 10.25.2, and 10.40.1 once that reaches a double's precision. */
WK_FUNCTION double wk_bessel_i(int order, double x, bool scaled) {
  double size = fabs(x), term = 1, sum = 1;
  bool far = size > 20;
  for (int k = 1; k < 40 && fabs(term) > sum * WK_NEGLIGIBLE; k++) {
    term *= far ? -wk_hankel_ratio(order, k, size) : x * x / (4 * k * (k + order));
    sum += term;
  }
  if (!far) return sum * (order ? x / 2 : 1) * (scaled ? exp(-size) : 1);
  double root = scaled ? 1 : exp(size / 2);
  return sum / (WK_SQRT_2PI * sqrt(size)) * root * root * (order && x < 0 ? -1 : 1);
}

/* e^x K(x) for x of at least 2. With cosh(t) = 1 + u^2 / x, DLMF 10.32.9 is a smooth function of u under a Gaussian,
   for which the trapezoidal rule converges geometrically. */
WK_FUNCTION double wk_bessel_k_scaled(double order, double x) {
  if (x == WK_INFINITY) return 0;
  const double step = 0.3, decay = 0.91393118527122818675; /* e^(-step^2) */
  double sum = 1 / sqrt(2 * x), weight = 2, ratio = decay;
  for (int k = 1; k <= 20; k++) {
    double square = k * k * (step * step), cosh_t = 1 + square / x;
    weight *= ratio;
    ratio *= decay * decay;
    sum += weight * (order == 0 ? 1 : order == 1 ? cosh_t : cosh(order * acosh(cosh_t))) / sqrt(2 * x + square);
  }
  return step * sum;
}

/* K of order 0 or 1, times e^x if `scaled`. Near zero it is DLMF 10.31.1. */
WK_FUNCTION double wk_bessel_k(int order, double x, bool scaled) {
  if (!(x > 0)) return x == 0 ? WK_INFINITY : WK_NAN;
  if (x > 2) return wk_bessel_k_scaled(order, x) * (scaled ? 1 : exp(-x));
  double term = 1, digamma = -WK_EULER_GAMMA, logarithm = log(x) - WK_LN2, sum = 0;
  for (int k = 1; term > WK_NEGLIGIBLE; k++) {
    sum += term * (digamma + order / (2.0 * k) - logarithm);
    term *= x * x / (4 * k * (k + order));
    digamma += 1.0 / k;
  }
  return (order ? 1 / x - sum * x / 2 : sum) * (scaled ? exp(x) : 1);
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
