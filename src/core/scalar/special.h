/* The error function's relatives and the gamma function's. Equation numbers are those of the NIST Digital Library of
   Mathematical Functions (DLMF). Every loop is bounded, whatever the arguments. */
#ifndef WK_CORE_SCALAR_SPECIAL_H
#define WK_CORE_SCALAR_SPECIAL_H

#ifndef __CUDACC_RTC__
#include "core/scalar/trigonometry.h"
#endif

#define WK_SQRT_PI 1.77245385090551602730
/* A term this much smaller than a sum of doubles no longer changes it. */
#define WK_NEGLIGIBLE 1e-17

#ifdef __CUDACC_RTC__
#define wk_erfcx(x) erfcx(x)
#define wk_positive_erfcx(x) erfcx(x)
#define wk_math_erfinv(x) erfinv(x)
#define wk_erfcinv(x) erfcinv(x)
#else
/* e^(x^2) erfc(x). The far tail is DLMF 7.12.1. */
WK_INLINE double wk_positive_erfcx(double x) {
  double inverse = 1 / x, series = WK_POLYNOMIAL(inverse * inverse / -2, 1, 1, 3, 15, 105, 945, 10395, 135135);
  double near = wk_fitted_erfcx(x), far = series * inverse * (1 / WK_SQRT_PI);
  return x > 27 ? far : near;
}

WK_INLINE double wk_erfcx(double x) {
  double size = fabs(x), head = wk_head(size, 26), mirrored = wk_positive_erfcx(size);
  double reflected = 2 * wk_exp_of_sum(head * head, (size - head) * (head + size)) - mirrored;
  reflected = x < -27 ? WK_INFINITY : reflected;
  return x < 0 ? reflected : mirrored;
}

#define wk_math_erfinv(x) WK_BY_TYPE(wk_erfinv, x)(x)

/* erfinv(x) / x, which is smooth in w = -log(1 - x^2): minimax fits, good to a float's precision up to w = 16.8. */
WK_INLINE float wk_erfinv_ratio(float w) {
  float near = w - 3, far = sqrtf(w) - 3.25F;
  near = WK_POLYNOMIAL(near, 1.62354207F, 0.24163042F, -0.00573847443F, -0.000836233026F, 0.000195355591F,
                       -1.26854593e-05F, -1.84062162e-06F, 4.4405985e-07F, -1.08029985e-08F, -5.2209943e-09F,
                       3.17958021e-10F);
  far = WK_POLYNOMIAL(far, 3.08388567F, 1.0052588F, 0.0053693708F, -0.00374503271F, 0.00250083697F, -0.00173084589F,
                      0.000940362865F, -0.000256600644F);
  return w < 6.25F ? near : far;
}

#define wk_erfinv_float wk_modest_erfinv_float
WK_INLINE float wk_modest_erfinv_float(float x) {
  float ratio = wk_erfinv_ratio(-wk_log_float((1 - x) * (1 + x)));
  return x * (fabsf(x) == 1 ? WK_INFINITY : ratio);
}

WK_INLINE float wk_modest_ndtri_float(float p) {
  return (2 * p - 1) * (float)(1 / WK_SQRT_HALF) * wk_erfinv_ratio(-wk_log_float(4 * p * (1 - p)));
}

/* Halley's step toward a root of erf, given Newton's. It triples the correct digits. */
WK_INLINE double wk_erf_halley(double z, double newton) { return z + newton / (1 - z * newton); }

/* The z > 0 where erf(z) = p and erfc(z) = q. The smaller of the two is the exact one. The first guess is cut
   short, so that its square is exact too. */
#define wk_is_modest_tail(q) ((q) > 3e-8F)
WK_INLINE double wk_modest_erf_root(double p, double q) {
  double z = wk_head(p * wk_erfinv_ratio(-wk_log_float((float)(q * (1 + p)))), 26), growth = wk_exp_double(z * z);
  double within = (p - wk_fitted_erf(z)) * growth, beyond = wk_fitted_erfcx(z) - q * growth;
  return wk_erf_halley(z, (p < q ? within : beyond) * (WK_SQRT_PI / 2));
}

WK_FUNCTION double wk_erf_root(double p, double q) {
  if (!(q > 0)) return q == 0 ? WK_INFINITY : WK_NAN;
  if (wk_is_modest_tail(q)) return wk_modest_erf_root(p, q);
  double log_q = log(q), z = sqrt(-log_q - log(WK_SQRT_PI * sqrt(-log_q)));
  for (int step = 0; step < 3; step++) z = wk_erf_halley(z, (wk_erfcx(z) - exp(z * z + log_q)) * (WK_SQRT_PI / 2));
  return z;
}

WK_INLINE double wk_modest_ndtri_double(double p) {
  return copysign(wk_modest_erf_root(fabs(2 * p - 1), 2 * (p > 0.5 ? 1 - p : p)), p - 0.5) / WK_SQRT_HALF;
}

WK_INLINE double wk_modest_erfinv_double(double x) { return copysign(wk_modest_erf_root(fabs(x), 1 - fabs(x)), x); }
WK_FUNCTION double wk_erfinv_double(double x) { return copysign(wk_erf_root(fabs(x), 1 - fabs(x)), x); }
WK_FUNCTION double wk_erfcinv(double x) { return x > 1 ? -wk_erf_root(x - 1, 2 - x) : wk_erf_root(1 - x, x); }
#endif

WK_INLINE double wk_log_ndtr(double x) {
  double t = fabs(x) * WK_SQRT_HALF, tail = wk_math_erfc(t) / 2;
  double low = wk_math_log(wk_positive_erfcx(t) / 2) - t * t, high = wk_math_log1p(-tail);
  return x < 0 ? low : high;
}

/* Each of these climbs by 8 (DLMF 5.5.1) to where Stirling's series (5.11.1, 5.11.2) is enough. The steps pair up, as
   (x + k)(x + 7 - k) is x (x + 7) and a constant. */
#define wk_is_modest_gamma(x) (((x) > 1e-30F) & ((x) < 1e30F))

WK_INLINE double wk_modest_digamma(double x) {
  double u = x * (x + 7), outer = u * (u + 12), inner = (u + 6) * (u + 10);
  double steps = (2 * x + 7) * ((2 * u + 12) * inner + (2 * u + 16) * outer) / (outer * inner);
  double inverse = 1 / (x + 8), z = inverse * inverse;
  double far = 691. / 32760 - z * (1. / 12 - z * (3617. / 8160));
  double series = z * (1. / 12 - z * (1. / 120 - z * (1. / 252 - z * (1. / 240 - z * (1. / 132 - z * far)))));
  return wk_math_log(x + 8) - inverse / 2 - series - steps;
}

#ifndef __CUDACC_RTC__
/* Good enough for a float. Negative arguments reflect (DLMF 5.5.3). */
WK_INLINE double wk_modest_lgamma(double given) {
  double x = given < 0 ? 1 - given : given, u = x * (x + 7), inverse = 1 / (x + 8), z = inverse * inverse;
  double series =
      inverse * (1. / 12 - z * (1. / 360 - z * (1. / 1260 - z * (1. / 1680 - z * (1. / 1188 - z * (691. / 360360))))));
  double steps = u * (u + 6) * (u + 10) * (u + 12), part = fabs(given - rint(given)), sinc = 1;
  WK_UNROLLED
  for (int k = 18; k > 0; k -= 2) sinc = 1 - sinc * (part * part * (WK_PI * WK_PI / (k * (k + 1))));
  double value = (x + 7.5) * wk_math_log(x + 8) - (x + 8) + series -
                 wk_math_log(steps * (1 / WK_SQRT_2PI) * (given < 0 ? 1 / (part * sinc) : 1));
  return given < 0 ? -value : (x == 1) | (x == 2) ? 0 : value;
}
#endif

/* Negative arguments reflect (DLMF 5.5.4). */
WK_FUNCTION double wk_digamma(double x) {
  if (fabs(x) <= 1e-30F) return -1 / x;
  if (x < 0 && x == floor(x)) return WK_NAN;
  if (x < 0) return wk_modest_digamma(1 - x) - WK_PI / tan(WK_PI * (x - rint(x)));
  return wk_is_modest_gamma(x) ? wk_modest_digamma(x) : log(x);
}

WK_INLINE double wk_inverse_power(double x, double s) { return s == 2 ? 1 / (x * x) : pow(x, -s); }

/* B(2), B(4) and so on. */
enum { WK_BERNOULLI_COUNT = 10 };
WK_TABLE double wk_bernoulli[WK_BERNOULLI_COUNT] = {1. / 6,       -1. / 30, 1. / 42,      -1. / 30,     5. / 66,
                                                    -691. / 2730, 7. / 6,   -3617. / 510, 43867. / 798, -174611. / 330};

/* Hurwitz's zeta over its first term, by Euler-Maclaurin summation, for q of at least 8 + s. */
WK_INLINE double wk_zeta_tail(double s, double q) {
  double inverse = 1 / q, tail = q / (s - 1) + 0.5, factor = s / 2 * inverse;
  WK_UNROLLED
  for (int k = 1; k <= WK_BERNOULLI_COUNT; k++) {
    tail += wk_bernoulli[k - 1] * factor;
    factor *= (s + 2 * k - 1) * inverse * ((s + 2 * k) * inverse) * (1.0 / ((2 * k + 1) * (2 * k + 2)));
  }
  return tail;
}

/* Hurwitz's zeta for s > 1 and q > 0, with the first terms taken one by one. */
WK_FUNCTION double wk_zeta_positive(double s, double q) {
  double sum = 0, term = 1;
  for (int k = 0; k < 100 && q < 8 + s && term > sum * WK_NEGLIGIBLE; k++) {
    term = wk_inverse_power(q++, s);
    sum += term;
  }
  if (q < 8 + s || q == WK_INFINITY) return sum;
  /* The tail is about q times its first term, which may underflow alone. */
  return sum + pow(q, 1 - s) * (wk_zeta_tail(s, q) / q);
}

WK_INLINE double wk_modest_trigamma(double x) {
  double sum = wk_zeta_tail(2, x + 10) * wk_inverse_power(x + 10, 2);
  WK_UNROLLED
  for (int k = 9; k >= 0; k--) sum += wk_inverse_power(x + k, 2);
  return sum;
}

/* For a negative q, the terms below zero are the difference of two sums from above it. */
WK_FUNCTION double wk_zeta(double s, double q) {
  if (!(s > 1)) return s == 1 ? WK_INFINITY : WK_NAN;
  if (!(q <= 0)) return wk_zeta_positive(s, q);
  if (q == floor(q)) return WK_INFINITY;
  if (s != floor(s)) return WK_NAN;
  double below = wk_zeta_positive(s, ceil(q) - q) - wk_zeta_positive(s, 1 - q);
  return wk_zeta_positive(s, q - floor(q)) + (fmod(s, 2.0) == 0 ? below : -below);
}

/* Derivative number n + 1 of log gamma, which is itself n = -1. */
WK_FUNCTION double wk_polygamma(double n, double x) {
  if (n <= 0) return n == 0 ? wk_digamma(x) : lgamma(x);
  if (n == 1) return wk_zeta(2, x);
  return (fmod(n, 2.0) == 0 ? -1 : 1) * tgamma(n + 1) * wk_zeta(n + 1, x);
}

/* The same for the multivariate gamma function of dimension p. */
WK_FUNCTION double wk_multivariate_polygamma(double n, double p, double x) {
  double sum = n < 0 ? p * (p - 1) / 4 * log(WK_PI) : 0;
  for (int k = 0; k < p; k++) sum += wk_polygamma(n, x - k / 2.0);
  return sum;
}

/* The regularised incomplete gamma functions are P (lower) and Q = 1 - P (upper). Below this a, the series and the
   continued fraction need no more than about 9 sqrt(a) steps. */
enum { WK_LARGE_SHAPE = 10000, WK_GAMMA_STEPS = 2000 };

/* Temme's uniform expansion (DLMF 8.12), with Taylor series for its coefficients where they would cancel. */
WK_FUNCTION double wk_incomplete_gamma_large(double a, double x, bool upper) {
  double gap = (x - a) / a, side = upper ? 1 : -1;
  double excess =
      fabs(gap) < 1e-3 ? gap * gap * (1. / 2 - gap * (1. / 3 - gap * (1. / 4 - gap / 5))) : gap - log1p(gap);
  double eta = copysign(sqrt(2 * excess), gap);
  double first = fabs(eta) < 1e-2 ? -1. / 3 + eta * (1. / 12 - eta * (2. / 135 - eta / 864)) : 1 / gap - 1 / eta;
  double second = fabs(eta) < 1 ? -1. / 540 - eta * (1. / 288 - eta / 378) : 0;
  return erfc(side * eta * sqrt(a / 2)) / 2 + side * exp(-a * excess) / (WK_SQRT_2PI * sqrt(a)) * (first + second / a);
}

/* P over x^a e^-x / gamma(a): DLMF 8.7.1. */
WK_FUNCTION double wk_lower_gamma_series(double a, double x) {
  double term = 1 / a, sum = term;
  for (int k = 1; k < WK_GAMMA_STEPS && term > sum * WK_NEGLIGIBLE; k++) {
    term *= x / (a + k);
    sum += term;
  }
  return sum;
}

/* Q over the same, for x > a + 1: the even part of DLMF 8.9.2, by Lentz's method. */
WK_FUNCTION double wk_upper_gamma_fraction(double a, double x) {
  double denominator = x + 1 - a, forward = WK_INFINITY, backward = 1 / denominator, value = backward, change = 0;
  for (int k = 1; k < WK_GAMMA_STEPS && fabs(change - 1) > 4e-16; k++) {
    denominator += 2;
    backward = 1 / (denominator + k * (a - k) * backward);
    forward = denominator + k * (a - k) / forward;
    change = forward * backward;
    value *= change;
  }
  return value;
}

/* Q for a below 0.001 and x up to a + 1, where 1 - P would cancel: DLMF 8.7.3, with 5.7.3 for log gamma(1 + a). */
WK_FUNCTION double wk_upper_gamma_of_tiny_shape(double a, double x) {
  double sum = 0, term = 1;
  for (int k = 1; fabs(term) > WK_NEGLIGIBLE; k++) {
    term *= -x / k;
    sum += term / (a + k);
  }
  double log_gamma = a * (-0.5772156649015329 + a * (0.8224670334241132 - a * (0.400685634386531 - a * 0.2705808)));
  return -expm1(a * log(x) - log_gamma + log1p(a * sum));
}

WK_FUNCTION double wk_incomplete_gamma(double a, double x, bool upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == WK_INFINITY))) return WK_NAN;
  if (a == 0 || x == WK_INFINITY) return !upper;
  if (x == 0 || a == WK_INFINITY) return upper;
  if (a > WK_LARGE_SHAPE) return wk_incomplete_gamma_large(a, x, upper);
  bool beyond = x > a + 1;
  if (upper && !beyond && a < 1e-3) return wk_upper_gamma_of_tiny_shape(a, x);
  double part =
      exp(a * log(x) - x - lgamma(a)) * (beyond ? wk_upper_gamma_fraction(a, x) : wk_lower_gamma_series(a, x));
  return beyond == upper ? part : 1 - part;
}

#ifndef __CUDACC_RTC__
/* P by its series, over a common denominator. Here 1 - P is large enough to keep a float's precision too. */
#define wk_is_modest_incomplete_gamma(a, x) (((a) > 0.03F) & ((a) < WK_LARGE_SHAPE) & ((x) > 0) & ((x) < 8))
WK_INLINE double wk_modest_lower_gamma(double a, double x) {
  double numerator = 1, denominator = 1;
  WK_UNROLLED
  for (int k = 40; k > 0; k--) {
    denominator *= a + k;
    numerator = denominator + x * numerator;
  }
  return wk_math_exp(a * wk_math_log(x) - x - wk_modest_lgamma(a + 1)) * (numerator / denominator);
}
#endif

#endif
