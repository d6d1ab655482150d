/* Division, powers and the floating-point grid, where C's operators are not enough. No integer argument traps. */
#ifndef WK_CORE_SCALAR_ARITHMETIC_H
#define WK_CORE_SCALAR_ARITHMETIC_H

#ifndef __CUDACC_RTC__
#include "core/scalar/math.h"
#endif

/* For any real type. NaN stays NaN, and `high` wins if the bounds cross. */
#define WK_RAISED(x, low) ((x) < (low) ? (low) : (x))
#define WK_CLAMPED(x, low, high) (WK_RAISED(x, low) > (high) ? (high) : WK_RAISED(x, low))

WK_INLINE int64_t wk_integer_negated(int64_t x) { return (int64_t)(0 - (uint64_t)x); }

/* Operators refuse a zero divisor, but a GPU has gone on by the time that is reported. */
WK_INLINE int64_t wk_integer_quotient(int64_t x, int64_t y) {
  if (y == 0) return 0;
  return y == -1 ? wk_integer_negated(x) : x / y;
}

WK_INLINE int64_t wk_integer_fmod(int64_t x, int64_t y) { return y == 0 || y == -1 ? 0 : x % y; }

/* Whether `rest`, left by division that rounds toward zero, shows that the quotient was rounded up. */
#define WK_ROUNDED_UP(rest, y) (((rest) != 0) & (((rest) < 0) != ((y) < 0)))

WK_INLINE int64_t wk_integer_floor_quotient(int64_t x, int64_t y) {
  return wk_integer_quotient(x, y) - WK_ROUNDED_UP(wk_integer_fmod(x, y), y);
}

WK_INLINE int64_t wk_integer_remainder(int64_t x, int64_t y) {
  int64_t rest = wk_integer_fmod(x, y);
  return WK_ROUNDED_UP(rest, y) ? rest + y : rest;
}

/* These two are given fmod(x, y) as `rest`. Flooring x / y would be one too many where that rounds up to a whole. */
#define wk_math_remainder(y, rest) WK_BY_TYPE(wk_remainder, y)(y, rest)
WK_GENERIC(wk_remainder, (y, rest), { return WK_ROUNDED_UP(rest, y) ? rest + y : rest; })

#define wk_math_floor_quotient(x, y, rest) WK_BY_TYPE(wk_floor_quotient, x)(x, y, rest)
WK_GENERIC(wk_floor_quotient, (x, y, rest), {
  T plain = x / y, whole = rint((x - rest) / y) - (WK_ROUNDED_UP(rest, y) ? (T)1 : 0);
  return y == 0 ? plain : copysign(whole, plain);
})

WK_FUNCTION int64_t wk_integer_pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1, square = (uint64_t)base;
  for (uint64_t bits = (uint64_t)(exponent < 0 ? exponent & 1 : exponent); bits; bits >>= 1, square *= square) {
    if (bits & 1) power *= square;
  }
  return (int64_t)power;
}

WK_INLINE int64_t wk_integer_abs(int64_t x) { return x < 0 ? wk_integer_negated(x) : x; }

#ifdef __CUDACC_RTC__
#define wk_trailing_zeros(bits) (__ffsll((int64_t)(bits)) - 1)
#else
#define wk_trailing_zeros(bits) __builtin_ctzll(bits)
#endif

/* Stein's method, which needs no division. Its end cannot be predicted, so it takes steps by fours, with no branch;
   a step changes nothing once the two are equal. */
WK_FUNCTION int64_t wk_integer_gcd(int64_t x, int64_t y) {
  uint64_t first = (uint64_t)wk_integer_abs(x), second = (uint64_t)wk_integer_abs(y), both = first | second;
  if (both == 0) return 0;
  first = first ? first : both;
  second = second ? second : both;
  int64_t odd = (int64_t)(first >> wk_trailing_zeros(first)), other = (int64_t)(second >> wk_trailing_zeros(second));
  do {
    WK_UNROLLED
    for (int step = 0; step < 4; step++) {
      int64_t gap = other - odd, sign = gap >> 63;
      odd += gap & sign;
      other = (((gap ^ sign) - sign) >> wk_trailing_zeros(gap | INT64_MIN)) + (odd & -(int64_t)(gap == 0));
    }
  } while (odd != other);
  return (int64_t)((uint64_t)odd << wk_trailing_zeros(both));
}

WK_FUNCTION int64_t wk_integer_lcm(int64_t x, int64_t y) {
  return wk_integer_abs((int64_t)((uint64_t)wk_integer_quotient(x, wk_integer_gcd(x, y)) * (uint64_t)y));
}

#ifdef __CUDACC_RTC__
#define wk_math_exp2(x) exp2(x)
#define wk_math_log2(x) log2(x)
#define wk_math_log10(x) log10(x)
#define wk_math_pow(x, y) pow(x, y)
#else
#define wk_math_exp2(x) WK_BY_TYPE(wk_exp2, x)(x)
#define wk_math_log2(x) WK_BY_TYPE(wk_log_in_base, x)(x, 1, 1 / WK_LN2)
#define wk_math_log10(x) WK_BY_TYPE(wk_log10, x)(x)
#define wk_math_pow(x, y) WK_BY_TYPE(wk_pow, x)(x, y)

/* Exact for whole numbers, which give the scales alone. */
WK_GENERIC(wk_exp2, (x), {
  const T limit = sizeof(T) == sizeof(float) ? 151 : 1076;
  const T rounder = sizeof(T) == sizeof(float) ? WK_ROUNDER_FLOAT : WK_ROUNDER_DOUBLE;
  T rounded = x + rounder;
  __auto_type parts = WK_BY_TYPE(wk_exp_parts_of, x)(rounded, (x - (rounded - rounder)) * (T)WK_LN2);
  T power = (parts.excess * parts.scale + parts.scale) * parts.rescale;
  power = x > limit ? WK_INFINITY : power;
  return x < -limit ? 0 : power;
})

/* fmod, where the quotient is small enough to be exact, or one too many if it was rounded up. */
#define wk_is_modest_quotient(x, y) ((fabs((x) / (y)) < 0x1p22F) & (fabs(y) < WK_INFINITY))
#define wk_modest_fmod(x, y) WK_BY_TYPE(wk_modest_fmod, x)(x, y)
WK_GENERIC(wk_modest_fmod, (x, y), {
  T rest = fma(-trunc(fabs(x / y)), fabs(y), fabs(x));
  return copysign(rest < 0 ? rest + fabs(y) : rest, x);
})

/* log10(2) comes in two pieces, the first with an exact product, so that a power of ten gives a whole number. */
WK_GENERIC(wk_log10, (x), {
  bool tiny = x < (T)0x1p-126;
  __auto_type parts = WK_BY_TYPE(wk_split_log, x)(x * (tiny ? (T)0x1p54 : 1));
  T octaves = parts.octaves - (tiny ? (T)54 : 0);
  T small = octaves * (T)4.6050389811952137389e-6 + parts.rest * (T)(1 / WK_LN10);
  return WK_BY_TYPE(wk_log_limits, x)(x, octaves * (T)0x1.344p-2 + small);
})

/* The logarithm's error is multiplied by y, so it is found to more than the result's precision. */
WK_INLINE float wk_positive_pow_float(float x, float y) { return (float)wk_exp_double(y * wk_log_double(x)); }

/* log(1 + f) is 2 atanh(f / (2 + f)), taken as 2 (atanh(s) + atanh(d)) with an s so short that its cube is exact. */
WK_INLINE double wk_positive_pow_double(double x, double y) {
  bool tiny = x < 0x1p-126;
  wk_log_parts_double parts = wk_split_octaves(x * (tiny ? 0x1p54 : 1));
  double octaves = parts.octaves - (tiny ? 54 : 0), f = parts.rest, f_head = wk_head(f, 26);
  double s = wk_head(f / (2 + f), 17), z = s * s, cube = s * z, third = wk_head(cube * (1. / 3), 26);
  double d = (f - 2 * s - s * f_head - s * (f - f_head)) / (2 + f - f * s);
  double series =
      WK_POLYNOMIAL(z, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13, 1. / 15, 1. / 17, 1. / 19, 1. / 21, 1. / 23);
  double rest = octaves * WK_LN2_TAIL + 2 * (d + (cube - 3 * third + d * d * d) * (1. / 3) + cube * z * series);
  double head = wk_head(octaves * WK_LN2_HEAD + 2 * (s + third) + rest, 26), y_head = wk_head(y, 26);
  double tail = octaves * WK_LN2_HEAD - head + 2 * s + 2 * third + rest;
  double power = wk_exp_of_sum(y_head * head, (y - y_head) * head + y * tail),
         rough = y * wk_log_limits_double(x, head);
  power = rough < 800 ? power : rough * WK_INFINITY;
  return rough < -800 ? 0 : power;
}

WK_GENERIC(wk_pow, (x, y), {
  T size = fabs(x), power = WK_BY_TYPE(wk_positive_pow, x)(size, y);
  power = (y == 0) | (x == 1) | ((size == 1) & (fabs(y) == WK_INFINITY)) ? 1 : power;
  bool whole = rint(y) == y, odd = whole & (2 * rint(y / 2) != y);
  power = odd ? copysign(power, x) : power;
  return (x < 0) & (size < WK_INFINITY) & !whole ? WK_NAN : power;
})
#endif

/* x 2^y, in two steps, as 2^y may be out of range where the product is not. */
#define wk_math_ldexp(x, y) WK_BY_TYPE(wk_ldexp, x)(x, y)
WK_GENERIC(wk_ldexp, (x, y), {
  T half = fabs(y) < 4096 ? rint(y / 2) : 0;
  return x * wk_math_exp2(half) * wk_math_exp2(y - half);
})

/* log(e^x + e^y). Equal infinities have no difference to take. */
#define wk_math_logaddexp(x, y) WK_BY_TYPE(wk_logaddexp, x)(x, y)
WK_GENERIC(wk_logaddexp, (x, y), {
  T gap = x == y ? 0 : fabs(x - y);
  return (x > y ? x : y) + wk_math_log1p(wk_math_exp(-gap));
})

#define wk_math_logaddexp2(x, y) WK_BY_TYPE(wk_logaddexp2, x)(x, y)
WK_GENERIC(wk_logaddexp2, (x, y), {
  T gap = x == y ? 0 : fabs(x - y);
  return (x > y ? x : y) + wk_math_log1p(wk_math_exp2(-gap)) * (T)(1 / WK_LN2);
})

/* x times a logarithm of y, taken as 0 where x is, unless y is NaN. */
#define wk_math_xlogy(x, y, logarithm) WK_BY_TYPE(wk_xlogy, x)(x, y, logarithm)
WK_GENERIC(wk_xlogy, (x, y, logarithm), { return (x == 0) & (y == y) ? 0 : x * logarithm; })

/* The greatest power of two that is at most a positive, normal x. */
WK_GENERIC(wk_power_below, (x), {
  return sizeof(T) == sizeof(float) ? (T)wk_float_from_bits(wk_float_bits((float)x) >> 23 << 23)
                                    : (T)wk_double_of_bits(wk_bits_of_double(x) >> 52 << 52);
})

/* The exponent that frexp gives. */
WK_INLINE int32_t wk_binary_exponent(double x) {
  bool tiny = fabs(x) < 1e-300;
  int32_t biased = (int32_t)(wk_bits_of_double(fabs(x) * (tiny ? 18446744073709551616.0 : 1)) >> 52);
  return (x != 0) & (fabs(x) < WK_INFINITY) ? biased - 1022 - (tiny ? 64 : 0) : 0;
}

/* The neighbour of x toward y, in a format with these traits (core/dtype.h). Below a power of two the spacing is half
   what it is above, so a step toward zero takes the spacing from just inside. */
#define wk_math_next_after(x, ...) WK_BY_TYPE(wk_next_after, x)(x, __VA_ARGS__)
WK_GENERIC(wk_next_after, (x, y, epsilon, tiny, highest), {
  T direction = x == 0 ? y : x, size = fabs(x);
  bool outward = (x < y) == (direction > 0);
  T inside = outward ? size : size * (1 - epsilon / 2);
  T spacing = WK_BY_TYPE(wk_power_below, x)(inside > tiny ? inside : tiny) * epsilon;
  T next = outward ? size + spacing : size > highest ? highest : size - spacing;
  return x == y ? y : (x != x) | (y != y) ? x + y : copysign(next, direction);
})

#endif
