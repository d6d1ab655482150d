/* The circular and hyperbolic functions beyond those in math.h, on the same terms. */
#ifndef WK_CORE_SCALAR_TRIGONOMETRY_H
#define WK_CORE_SCALAR_TRIGONOMETRY_H

#ifdef __CUDACC_RTC__
#define wk_math_asin(x) asin(x)
#define wk_math_acos(x) acos(x)
#define wk_math_atan2(y, x) atan2(y, x)
#define wk_math_hypot(x, y) hypot(x, y)
#define wk_math_sinh(x) sinh(x)
#define wk_math_cosh(x) cosh(x)
#define wk_math_asinh(x) asinh(x)
#define wk_math_acosh(x) acosh(x)
#define wk_math_atanh(x) atanh(x)
#define wk_modest_cos(x) cos(x)
#else
#include "core/scalar/math.h"

#define wk_math_asin(x) WK_BY_TYPE(wk_asin, x)(x)
#define wk_math_acos(x) WK_BY_TYPE(wk_acos, x)(x)
#define wk_math_atan2(y, x) WK_BY_TYPE(wk_atan2, y)(y, x)
#define wk_math_hypot(x, y) _Generic((x), float : wk_hypot_float, default : hypot)(x, y)
#define wk_math_sinh(x) WK_BY_TYPE(wk_sinh, x)(x)
#define wk_math_cosh(x) WK_BY_TYPE(wk_cosh, x)(x)
#define wk_math_asinh(x) WK_BY_TYPE(wk_asinh, x)(x)
#define wk_math_acosh(x) WK_BY_TYPE(wk_acosh, x)(x)
#define wk_math_atanh(x) WK_BY_TYPE(wk_atanh, x)(x)

/* The modest angles, which are nearly all, need only pi / 2 in three pieces, of which two have exact products. */
#define wk_is_modest_angle(x) (fabs(x) < 0x1p20F)
#define wk_modest_sin(x) WK_BY_TYPE(wk_modest_sin, x)(x)
#define wk_modest_cos(x) WK_BY_TYPE(wk_sine, x)(wk_reduce_modest_angle(x), 1)

/* The angle x - `lag`, for a small lag, and an eighth of a turn less if `by_eighth`. */
WK_INLINE wk_angle wk_reduce_lagging_angle(double x, double lag, bool by_eighth) {
  double rounded = (x - lag) * (2 / WK_PI) - (by_eighth ? 0.5 : 0) + WK_ROUNDER_DOUBLE;
  double n = rounded - WK_ROUNDER_DOUBLE - (by_eighth ? -0.5 : 0);
  return (wk_angle){wk_bits_of_double(rounded),
                    x - n * 0x1.921fb544p0 - lag - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2e037073p-69};
}

WK_INLINE wk_angle wk_reduce_modest_angle(double x) { return wk_reduce_lagging_angle(x, 0, false); }

WK_INLINE double wk_sine_double(wk_angle angle, uint32_t ahead) {
  uint64_t quarters = angle.quarters + ahead;
  double r = angle.rest, z = r * r;
  double sine = r + r * z *
                        WK_POLYNOMIAL(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800,
                                      -1. / 1307674368000, 1. / 355687428096000);
  double cosine = WK_POLYNOMIAL(z, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800, 1. / 479001600,
                                -1. / 87178291200, 1. / 20922789888000);
  return wk_double_of_bits(wk_bits_of_double(quarters & 1 ? cosine : sine) ^ (quarters & 2) << 62);
}

WK_GENERIC(wk_modest_sin, (x), {
  T sine = WK_BY_TYPE(wk_sine, x)(wk_reduce_modest_angle(x), 0);
  return x == 0 ? x : sine;
})

/* Fits of (asin(s) / s - 1) / s^2 up to s = 1/2, and of the same for atan up to 1, in z = s^2. */
WK_INLINE float wk_asin_series_float(float z) {
  return WK_POLYNOMIAL(z, 0.166667536F, 0.0749525204F, 0.0454760417F, 0.0241520926F, 0.0422117971F);
}

WK_INLINE double wk_asin_series_double(double z) {
  return WK_POLYNOMIAL(z, 0.1666666666666665, 0.07500000000020764, 0.044642857103423646, 0.03038194736709848,
                       0.02237204763174451, 0.017355259955786323, 0.013929652902326633, 0.011875494382636922,
                       0.0078029494773533175, 0.01603551434914882, -0.010749050339697808, 0.028169218060881414);
}

WK_INLINE float wk_atan_series_float(float z) {
  return WK_POLYNOMIAL(z, -0.333331674F, 0.199941471F, -0.142142847F, 0.106792226F, -0.0758115426F, 0.0435600914F,
                       -0.0165850837F, 0.00297553698F);
}

WK_INLINE double wk_atan_series_double(double z) {
  return WK_POLYNOMIAL(z, -0.3333333333333333, 0.1999999999999753, -0.14285714285384132, 0.11111111093490827,
                       -0.09090908590891934, 0.07692298971033217, -0.06666564699289104, 0.05881506877793656,
                       -0.052579733342841106, 0.04737749579527779, -0.04260356632601652, 0.03749486812535247,
                       -0.031277189066996385, 0.023696731580048622, -0.015535152475414177, 0.008368931178450162,
                       -0.0034958859739163094, 0.0010496035084968515, -0.00019996189377901382, 1.806195461861215e-05);
}

/* asin(x) up to 1/2 in size, and beyond that half of acos(|x|), with x's sign. */
WK_GENERIC(wk_asin_reduced, (x), {
  bool far = fabs(x) > (T)0.5;
  T z = far ? (1 - fabs(x)) / 2 : x * x, root = sqrt(z), s = far ? root : fabs(x);
  return copysign(s + s * z * WK_BY_TYPE(wk_asin_series, x)(z), x);
})

WK_GENERIC(wk_asin, (x), {
  T angle = WK_BY_TYPE(wk_asin_reduced, x)(x), far = copysign((T)(WK_PI / 2), x) - 2 * angle;
  return fabs(x) > (T)0.5 ? far : angle;
})

WK_GENERIC(wk_acos, (x), {
  T angle = WK_BY_TYPE(wk_asin_reduced, x)(x), far = 2 * angle + (x < 0 ? (T)WK_PI : 0);
  return fabs(x) > (T)0.5 ? far : (T)(WK_PI / 2) - angle;
})

/* Folds the point into the first octant, and the angle back out. */
WK_GENERIC(wk_atan2, (y, x), {
  T rise = fabs(y), run = fabs(x), ratio = (rise > run ? run : rise) / (rise > run ? rise : run);
  T t = rise != run ? ratio : rise == 0 ? 0 : 1, angle = t + t * (t * t) * WK_BY_TYPE(wk_atan_series, x)(t * t);
  angle = rise > run ? (T)(WK_PI / 2) - angle : angle;
  return copysign(copysign((T)1, x) < 0 ? (T)WK_PI - angle : angle, y);
})

WK_INLINE float wk_hypot_float(float x, float y) {
  float length = (float)sqrt((double)x * x + (double)y * y);
  length = fabsf(x) == WK_INFINITY ? WK_INFINITY : length;
  return fabsf(y) == WK_INFINITY ? WK_INFINITY : length;
}

/* e^|x| / 2, which is finite a little past where e^|x| is. */
WK_GENERIC(wk_half_exp, (x), {
  const T limit = sizeof(T) == sizeof(float) ? 104 : 746;
  __auto_type parts = WK_BY_TYPE(wk_split_exp, x)(fabs(x));
  T half = (parts.excess * parts.scale + parts.scale) * (parts.rescale / 2);
  return fabs(x) > limit ? WK_INFINITY : half;
})

WK_GENERIC(wk_sinh, (x), {
  T excess = wk_math_expm1(fabs(x)), near = (excess + excess / (excess + 1)) / 2;
  T far = WK_BY_TYPE(wk_half_exp, x)(x);
  return copysign(fabs(x) < 20 ? near : far, x);
})

WK_GENERIC(wk_cosh, (x), {
  T half = WK_BY_TYPE(wk_half_exp, x)(x);
  return half + (T)0.25 / half;
})

/* Beyond this, asinh(x) and acosh(x) are log(2x), and x^2 is on its way to overflow. */
#define WK_LOGARITHMIC 0x1p55F

WK_GENERIC(wk_asinh, (x), {
  T size = fabs(x), near = size + size * size / (1 + sqrt(1 + size * size));
  bool far = size > WK_LOGARITHMIC;
  return copysign(wk_math_log1p(far ? size : near) + (far ? (T)WK_LN2 : 0), x);
})

WK_GENERIC(wk_acosh, (x), {
  T near = x - 1 + sqrt((x - 1) * (x + 1));
  bool far = x > WK_LOGARITHMIC;
  T angle = wk_math_log1p(far ? x : near) + (far ? (T)WK_LN2 : 0);
  return x < 1 ? WK_NAN : angle;
})

WK_GENERIC(wk_atanh, (x), { return copysign(wk_math_log1p(2 * (fabs(x) / (1 - fabs(x)))) / 2, x); })
#endif

/* The slope of sinc where pi x is `angle`. Near zero the two terms would cancel, so it takes their series. */
WK_INLINE double wk_sinc_slope(double angle, double sine, double cosine) {
  double series = 1;
  WK_UNROLLED
  for (int k = 14; k > 0; k -= 2) series = 1 - series * (angle * angle * (1.0 / (k * (k + 3))));
  double near = angle * series * (-1. / 3), far = (cosine - sine / angle) / angle;
  return WK_PI * (fabs(angle) < 0.75 ? near : far);
}

#endif
