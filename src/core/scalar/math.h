/* The hot elementary functions, for float and double. On the cpu they are inline and have no branches, so that a loop
   that calls them is vectorised and fused. A GPU uses its own. spec/ops/accuracy_spec.lua holds their error bounds. */
#ifndef WK_CORE_SCALAR_MATH_H
#define WK_CORE_SCALAR_MATH_H

#ifndef __CUDACC_RTC__
#include "core/scalar/number.h"
#endif

#define WK_PI 3.14159265358979323846
#define WK_LN2 0.69314718055994530942
#define WK_LN10 2.30258509299404568402
#define WK_SQRT_HALF 0.70710678118654752440
#define WK_SQRT_2PI 2.50662827463100050242
#define WK_INFINITY wk_float_from_bits(0x7F800000U)
#define WK_NAN wk_float_from_bits(0x7FC00000U)

/* WK_GENERIC(name, (x, y), { body }) defines a function of one, two, three or five arguments for T as float and as
   double, and WK_BY_TYPE(name, x) is the one that suits x. */
#ifdef __CUDACC_RTC__
#define WK_FOR_TYPE(name, Type) name##_overloaded
#define WK_BY_TYPE(name, x) name##_overloaded
#else
#define WK_FOR_TYPE(name, Type) name##_##Type
#define WK_BY_TYPE(name, x) _Generic((x), float : name##_float, default : name##_double)
#endif
#define WK_PARAMETERS_1(Type, x) Type x
#define WK_PARAMETERS_2(Type, x, y) Type x, Type y
#define WK_PARAMETERS_3(Type, x, y, z) Type x, Type y, Type z
#define WK_PARAMETERS_5(Type, x, y, z, v, w) Type x, Type y, Type z, Type v, Type w
#define WK_SIXTH(x, y, z, v, w, chosen, ...) chosen
#define WK_PARAMETERS(Type, ...)                                                                                       \
  WK_SIXTH(__VA_ARGS__, WK_PARAMETERS_5, 0, WK_PARAMETERS_3, WK_PARAMETERS_2, WK_PARAMETERS_1, 0)(Type, __VA_ARGS__)
#define WK_UNWRAP(...) __VA_ARGS__
#define WK_GENERIC_FOR(Type, name, parameters, ...)                                                                    \
  WK_INLINE Type WK_FOR_TYPE(name, Type)(WK_PARAMETERS(Type, WK_UNWRAP parameters)) {                                  \
    typedef Type T;                                                                                                    \
    (void)sizeof(T);                                                                                                   \
    __VA_ARGS__                                                                                                        \
  }
#define WK_GENERIC(...) WK_GENERIC_FOR(float, __VA_ARGS__) WK_GENERIC_FOR(double, __VA_ARGS__)

WK_INLINE uint64_t wk_bits_of_double(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

WK_INLINE double wk_double_of_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

#ifdef __CUDACC_RTC__
#define wk_math_exp(x) exp(x)
#define wk_math_expm1(x) expm1(x)
#define wk_math_log(x) log(x)
#define wk_math_log1p(x) log1p(x)
#define wk_math_tanh(x) tanh(x)
#define wk_math_erf(x) erf(x)
#define wk_math_erfc(x) erfc(x)
#define wk_math_sin(x) sin(x)
#define wk_math_cos(x) cos(x)
#define wk_math_gelu(x) ((x)*wk_math_ndtr(x))
#define WK_UNROLLED
#else
#define wk_math_exp(x) WK_BY_TYPE(wk_exp, x)(x)
#define wk_math_expm1(x) WK_BY_TYPE(wk_expm1, x)(x)
#define wk_math_log(x) WK_BY_TYPE(wk_log, x)(x)
#define wk_math_log1p(x) WK_BY_TYPE(wk_log1p, x)(x)
#define wk_math_tanh(x) WK_BY_TYPE(wk_tanh, x)(x)
#define wk_math_erf(x) WK_BY_TYPE(wk_erf, x)(x)
#define wk_math_erfc(x) WK_BY_TYPE(wk_erfc, x)(x)
#define wk_math_sin(x) _Generic((x), float : wk_sin_float, default : sin)(x)
#define wk_math_cos(x) _Generic((x), float : wk_cos_float, default : cos)(x)
#define wk_math_gelu(x) WK_BY_TYPE(wk_gelu, x)(x)

/* For a loop with a constant count, inside one that is to be vectorised. Its constants are then folded too. */
#define WK_UNROLLED _Pragma("GCC unroll 40")

/* Coefficients run from the constant term up. Fractions are Taylor's, and decimals are fitted. */
#define WK_POLYNOMIAL(x, ...)                                                                                          \
  __extension__({                                                                                                      \
    const __typeof__(x) terms_[] = {__VA_ARGS__};                                                                      \
    const int last_ = (int)(sizeof terms_ / sizeof *terms_) - 1;                                                       \
    __typeof__((x) + 0) sum_ = terms_[last_];                                                                          \
    WK_UNROLLED                                                                                                        \
    for (int k_ = last_ - 1; k_ >= 0; k_--) sum_ = sum_ * (x) + terms_[k_];                                            \
    sum_;                                                                                                              \
  })

/* Adding one of these rounds a small number to a whole one, and leaves that in the sum's low bits. */
#define WK_ROUNDER_FLOAT 0x1.8p23F
#define WK_ROUNDER_DOUBLE 0x1.8p52

/* e^x = 2^n (1 + excess). 2^n comes as two factors, as it may be out of range where the result is not. */
typedef struct wk_exp_parts_float {
  float excess, scale, rescale;
} wk_exp_parts_float;

typedef struct wk_exp_parts_double {
  double excess, scale, rescale;
} wk_exp_parts_double;

/* The parts of 2^n e^r, for r within log(2) / 2 of zero. `rounded` is n plus the rounder. */
WK_INLINE wk_exp_parts_float wk_exp_parts_of_float(float rounded, float r) {
  float series = WK_POLYNOMIAL(r, 0.49999997F, 0.166665465F, 0.0416674353F, 0.00836627185F, 0.00138706958F);
  uint32_t whole = wk_float_bits(rounded) + 2 * 127, half = whole >> 1;
  return (wk_exp_parts_float){r + r * r * series, wk_float_from_bits((whole - half) << 23),
                              wk_float_from_bits(half << 23)};
}

/* e^r - 1 - r */
WK_INLINE double wk_exp_curve(double r) {
  return r * r *
         WK_POLYNOMIAL(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800,
                       1. / 39916800, 1. / 479001600, 1. / 6227020800);
}

WK_INLINE wk_exp_parts_double wk_exp_parts_of_double(double rounded, double r) {
  uint64_t whole = wk_bits_of_double(rounded) + 2046, half = whole >> 1;
  return (wk_exp_parts_double){r + wk_exp_curve(r), wk_double_of_bits((whole - half) << 52),
                               wk_double_of_bits(half << 52)};
}

/* log(2) comes in two pieces, of which the first is short enough for its product to be exact. */
#define WK_LN2_HEAD 0x1.62e42feep-1
#define WK_LN2_TAIL 0x1.a39ef35793c76p-33

WK_INLINE wk_exp_parts_float wk_split_exp_float(float x) {
  float rounded = x * (float)(1 / WK_LN2) + WK_ROUNDER_FLOAT, n = rounded - WK_ROUNDER_FLOAT;
  return wk_exp_parts_of_float(rounded, x - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F);
}

WK_INLINE wk_exp_parts_double wk_split_exp_double(double x) {
  double rounded = x * (1 / WK_LN2) + WK_ROUNDER_DOUBLE, n = rounded - WK_ROUNDER_DOUBLE;
  return wk_exp_parts_of_double(rounded, x - n * WK_LN2_HEAD - n * WK_LN2_TAIL);
}

/* The leading bits of x. A product of such numbers with no more than 53 bits in all is exact, fused or not. */
WK_INLINE double wk_head(double x, int bits) {
  return wk_double_of_bits(wk_bits_of_double(x) >> (53 - bits) << (53 - bits));
}

/* e^(head + tail), for an exponent that needs more than a double's precision: a head below 1000 and a small tail. */
WK_INLINE double wk_exp_of_sum(double head, double tail) {
  double rounded = head * (1 / WK_LN2) + WK_ROUNDER_DOUBLE, n = rounded - WK_ROUNDER_DOUBLE;
  double r = head - n * WK_LN2_HEAD, rest = tail - n * WK_LN2_TAIL, lead = 1 + r;
  wk_exp_parts_double scales = wk_exp_parts_of_double(rounded, 0);
  return (lead + (1 - lead + r + rest + wk_exp_curve(r + rest))) * scales.scale * scales.rescale;
}

WK_GENERIC(wk_exp, (x), {
  const T limit = sizeof(T) == sizeof(float) ? 104 : 746;
  __auto_type parts = WK_BY_TYPE(wk_split_exp, x)(x);
  T power = (parts.excess * parts.scale + parts.scale) * parts.rescale;
  power = x > limit ? WK_INFINITY : power;
  return x < -limit ? 0 : power;
})

/* Past the limit, either the 1 or the power is lost in rounding. */
WK_GENERIC(wk_expm1, (x), {
  const T limit = 40;
  __auto_type parts = WK_BY_TYPE(wk_split_exp, x)(x);
  T scale = parts.scale * parts.rescale, near = parts.excess * scale + (scale - 1), far = wk_math_exp(x) - 1;
  return copysign(fabs(x) < limit ? near : far, x);
})

WK_GENERIC(wk_tanh, (x), {
  const T saturated = 20;
  __auto_type parts = WK_BY_TYPE(wk_split_exp, x)(2 * fabs(x));
  T scale = parts.scale * parts.rescale, excess = parts.excess * scale + (scale - 1), ratio = excess / (excess + 2);
  return copysign(fabs(x) > saturated ? 1 : ratio, x);
})

/* log(x) = octaves log(2) + rest, for a normal x. That is 2^octaves (1 + f), with 1 + f from sqrt(1/2) to sqrt(2). */
typedef struct wk_log_parts_float {
  float octaves, rest;
} wk_log_parts_float;

typedef struct wk_log_parts_double {
  double octaves, rest;
} wk_log_parts_double;

WK_INLINE wk_log_parts_float wk_split_log_float(float x) {
  const uint32_t sqrt_half = 0x3F3504F3;
  uint32_t offset = wk_float_bits(x) - sqrt_half;
  float f = wk_float_from_bits((offset & 0x7FFFFF) + sqrt_half) - 1;
  float series = WK_POLYNOMIAL(f, -0.499999881F, 0.333333254F, -0.250016004F, 0.20002F, -0.166087627F, 0.14181219F,
                               -0.132446885F, 0.129084989F, -0.0762286186F);
  return (wk_log_parts_float){(float)((int32_t)offset >> 23), f + f * f * series};
}

/* The same with f as the rest. */
WK_INLINE wk_log_parts_double wk_split_octaves(double x) {
  const uint64_t sqrt_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000;
  uint64_t offset = wk_bits_of_double(x) - sqrt_half + one;
  return (wk_log_parts_double){wk_double_of_bits(wk_bits_of_double(0x1p52) | offset >> 52) - (0x1p52 + 1023),
                               wk_double_of_bits((offset & 0xFFFFFFFFFFFFF) + sqrt_half) - 1};
}

WK_INLINE wk_log_parts_double wk_split_log_double(double x) {
  wk_log_parts_double parts = wk_split_octaves(x);
  double f = parts.rest, s = f / (2 + f), z = s * s;
  double series =
      WK_POLYNOMIAL(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21);
  return (wk_log_parts_double){parts.octaves, f + s * (z * series - f)};
}

/* `value` where x is positive and finite, and otherwise what the logarithm of x is. */
WK_GENERIC(wk_log_limits, (x, value), {
  T outside = x == 0 ? -WK_INFINITY : WK_NAN;
  value = x < WK_INFINITY ? value : x;
  return x > 0 ? value : outside;
})

/* In the base whose logarithms of 2 and e are given. */
WK_GENERIC(wk_log_in_base, (x, of_two, of_e), {
  bool tiny = x < (T)0x1p-126;
  __auto_type parts = WK_BY_TYPE(wk_split_log, x)(x * (tiny ? (T)0x1p54 : 1));
  return WK_BY_TYPE(wk_log_limits, x)(x, parts.rest * of_e + (parts.octaves - (tiny ? (T)54 : 0)) * of_two);
})

WK_GENERIC(wk_log, (x), { return WK_BY_TYPE(wk_log_in_base, x)(x, (T)WK_LN2, 1); })

/* What rounding took from 1 + x comes back through the slope of the logarithm. */
WK_GENERIC(wk_log1p, (x), {
  T sum = 1 + x;
  __auto_type parts = WK_BY_TYPE(wk_split_log, x)(sum);
  T value = parts.octaves * (T)WK_LN2 + (parts.rest + (x - (sum - 1)) / sum);
  return WK_BY_TYPE(wk_log_limits, x)(sum, copysign(value, x));
})

WK_INLINE float wk_erf_float(float x) {
  float z = x * x, beyond = fabsf(x) - 1;
  float near = x + x * WK_POLYNOMIAL(z, 0.128379166F, -0.376126289F, 0.112836182F, -0.026855126F, 0.00519073382F,
                                     -0.000803076138F, 7.92036808e-05F);
  float log_erfc = WK_POLYNOMIAL(beyond, -1.84960556F, -2.63896298F, -0.843168676F, -0.0412792936F, 0.0094845295F,
                                 -0.00150612753F, 9.6969874e-05F);
  wk_exp_parts_float parts = wk_split_exp_float(log_erfc);
  float far = 1 - (parts.excess * parts.scale + parts.scale) * parts.rescale;
  far = copysignf(beyond > 3 ? 1 : far, x);
  return beyond < 0 ? near : far;
}

/* The relative error grows with x^2, as that is rounded. */
WK_INLINE float wk_erfc_float(float x) {
  float t = 2 / (2 + fabsf(x)), u = t - 0.5F;
  float scaled = t * WK_POLYNOMIAL(u, 0.510791361F, 0.687160909F, 0.558939934F, 0.145743638F, -0.171881318F,
                                   -0.103033759F, 0.0954321399F, 0.0484477617F, -0.0594017915F);
  float tail = scaled * wk_exp_float(-x * x);
  return x < 0 ? 2 - tail : tail;
}

/* e^(x^2) erfc(x) from 0 to 28, where erfc underflows. Times x + 1/2 it is nearly constant, and that is fitted. */
WK_INLINE double wk_fitted_erfcx(double x) {
  double u = (x - 4) / (x + 4);
  double scaled = WK_POLYNOMIAL(
      u, 0.6164975593127763, -0.06981055842028128, 0.007689826051303066, 0.03404852712735106, -0.050519533017790316,
      0.04686641749899231, -0.033165182913646396, 0.01858375777121038, -0.008098866947979927, 0.0025159849761645764,
      -0.00037888715308466854, -9.962834820212812e-05, 7.531283570684716e-05, -1.2199304676756453e-05,
      -5.616043011702367e-06, 2.853413737534132e-06, 1.5497201005415773e-07, -4.093831281457893e-07,
      2.9416153164572175e-08, 5.0906237375749856e-08, -4.728135762457846e-09, -4.453104331967311e-09);
  return scaled / (x + 0.5);
}

WK_INLINE double wk_erfc_double(double x) {
  double size = fabs(x) > 28 ? 28 : fabs(x), head = wk_head(size, 26);
  double tail = wk_fitted_erfcx(size) * wk_exp_of_sum(-head * head, (head - size) * (head + size));
  return x < 0 ? 2 - tail : tail;
}

/* For x up to 1 in size. */
WK_INLINE double wk_fitted_erf(double x) {
  return x + x * WK_POLYNOMIAL(x * x, 0.12837916709551256, -0.37612638903183543, 0.11283791670945006,
                               -0.02686617064323777, 0.0052239776071164225, -0.0008548325975389692,
                               0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
                               -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10);
}

WK_INLINE double wk_erf_double(double x) {
  double near = wk_fitted_erf(x), far = copysign(1 - wk_erfc_double(fabs(x)), x);
  return fabs(x) < 1 ? near : far;
}

/* The normal distribution's tail is 2 to the power of a polynomial, to within 1e-7, which needs no division. */
WK_INLINE float wk_gelu_float(float x) {
  float size = fabsf(x),
        exponent = WK_POLYNOMIAL(size, -1, -1.15110576F, -0.459202558F, -0.05251237F, 0.00707840361F, -0.000133434951F,
                                 -0.000200367285F, 4.83398435e-05F, -5.16166483e-06F, 2.19675798e-07F);
  float rounded = exponent + WK_ROUNDER_FLOAT, r = exponent - (rounded - WK_ROUNDER_FLOAT);
  float power = WK_POLYNOMIAL(r, 1, 0.693147004F, 0.240222469F, 0.0555071123F, 0.00967129413F, 0.0013269406F);
  float tail = size < 6 ? wk_float_from_bits(wk_float_bits(power) + (wk_float_bits(rounded) << 23)) : 0;
  return x * (x < 0 ? tail : 1 - tail);
}

WK_INLINE double wk_gelu_double(double x) { return x * (wk_erfc_double(x * -WK_SQRT_HALF) / 2); }

/* An angle as a whole number of quarter turns, in the low bits, and what is left, within pi / 4 of zero. */
typedef struct wk_angle {
  uint64_t quarters;
  double rest;
} wk_angle;

/* For any float. The pieces of 1 / (2 pi) have 29 bits, so their products are exact and whole turns can be dropped. */
WK_INLINE wk_angle wk_reduce_angle(float x) {
  const double pieces[] = {0.15915494272485375,    3.6704158115630214e-10, 5.690025167992954e-19,
                           1.4703036846932608e-27, 2.5867171752090537e-36, 9.458140970740169e-46};
  double turns = 0;
  WK_UNROLLED
  for (int k = 0; k < 6; k++) turns += x * pieces[k] - rint(x * pieces[k]);
  double rounded = 4 * turns + WK_ROUNDER_DOUBLE;
  return (wk_angle){wk_bits_of_double(rounded), (4 * turns - (rounded - WK_ROUNDER_DOUBLE)) * (WK_PI / 2)};
}

/* The sine of the angle turned on by `ahead` quarters. */
WK_INLINE float wk_sine_float(wk_angle angle, uint32_t ahead) {
  uint32_t quarters = (uint32_t)angle.quarters + ahead;
  float r = (float)angle.rest, z = r * r;
  float sine = r + r * z * WK_POLYNOMIAL(z, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  float cosine = WK_POLYNOMIAL(z, 1, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  return wk_float_from_bits(wk_float_bits(quarters & 1 ? cosine : sine) ^ (quarters & 2) << 30);
}

WK_INLINE float wk_sin_float(float x) {
  float sine = wk_sine_float(wk_reduce_angle(x), 0);
  return x == 0 ? x : sine;
}

WK_INLINE float wk_cos_float(float x) { return wk_sine_float(wk_reduce_angle(x), 1); }
#endif

#define wk_math_sigmoid(x) WK_BY_TYPE(wk_sigmoid, x)(x)
WK_GENERIC(wk_sigmoid, (x), { return 1 / (1 + wk_math_exp(-x)); })

#define wk_math_silu(x) WK_BY_TYPE(wk_silu, x)(x)
WK_GENERIC(wk_silu, (x), { return x / (1 + wk_math_exp(-x)); })

/* log(1 + e^x), without overflow. */
#define wk_math_softplus(x) WK_BY_TYPE(wk_softplus, x)(x)
WK_GENERIC(wk_softplus, (x), { return (x > 0 ? x : 0) + wk_math_log1p(wk_math_exp(-fabs(x))); })

/* The standard normal distribution function. */
#define wk_math_ndtr(x) WK_BY_TYPE(wk_ndtr, x)(x)
WK_GENERIC(wk_ndtr, (x), { return wk_math_erfc(x * (T)-WK_SQRT_HALF) / 2; })

/* As (1 + tanh(u)) / 2 is sigmoid(2u), the approximation is x sigmoid(LINEAR x + CUBIC x^3). */
#define WK_GELU_LINEAR (4 / WK_SQRT_2PI)
#define WK_GELU_CUBIC (0.044715 * WK_GELU_LINEAR)
#define wk_math_gelu_tanh(x) WK_BY_TYPE(wk_gelu_tanh, x)(x)
WK_GENERIC(wk_gelu_tanh, (x), { return x / (1 + wk_math_exp(x * ((T)-WK_GELU_LINEAR - (T)WK_GELU_CUBIC * x * x))); })

#endif
