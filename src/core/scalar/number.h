/* The number formats that C and CUDA do not share: the two halves and complex, and conversion to integers.
   Expressions call the C library's maths by its plain names (sqrt, fabs, floor), which follow the argument's type. */
#ifndef WK_CORE_SCALAR_NUMBER_H
#define WK_CORE_SCALAR_NUMBER_H

#ifndef __CUDACC_RTC__
#include <string.h>
#include <tgmath.h>
#undef I
#undef complex

#include "core/scalar/frame.h"
#endif

typedef struct wk_complex {
  double re, im;
} wk_complex;

typedef struct wk_complex64 {
  float re, im;
} wk_complex64;

WK_INLINE wk_complex wk_complex_of(double re, double im) {
  wk_complex z = {re, im};
  return z;
}

WK_INLINE uint32_t wk_float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

WK_INLINE float wk_float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

WK_INLINE float wk_from_bfloat16(uint16_t half) { return wk_float_from_bits((uint32_t)half << 16); }

/* Adding just under half a unit, plus the lowest kept bit, rounds to the nearest with ties to even. */
WK_INLINE uint16_t wk_to_bfloat16(float value) {
  uint32_t bits = wk_float_bits(value);
  return value != value ? (uint16_t)0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* The exponents' biases differ by 112. A subnormal is its fraction times 2^-24. */
WK_INLINE float wk_from_float16(uint16_t half) {
  uint32_t magnitude = half & 0x7FFFU, sign = (uint32_t)(half & 0x8000U) << 16;
  uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224U << 23 : 112U << 23);
  uint32_t subnormal = wk_float_bits((float)(int32_t)magnitude * 5.9604644775390625e-8F);
  return wk_float_from_bits(sign | (magnitude < 0x400 ? subnormal : normal));
}

/* Beside 0.5 a float's unit is 2^-24, so that addition rounds a subnormal result and leaves it in the low bits. */
WK_INLINE uint16_t wk_to_float16(float value) {
  uint32_t bits = wk_float_bits(value), magnitude = bits & 0x7FFFFFFFU;
  uint32_t normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  uint32_t subnormal = wk_float_bits(wk_float_from_bits(magnitude) + 0.5F) - wk_float_bits(0.5F);
  uint32_t finite = magnitude < 113U << 23 ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
  return (uint16_t)((bits >> 16 & 0x8000) | (magnitude > 0x7F800000U ? 0x7E00 : finite));
}

/* C leaves this undefined out of range. Here that, and NaN, give the lowest int64 on every device. */
WK_INLINE int64_t wk_to_int64(double value) {
  return (int64_t)(fabs(value) < 9223372036854775808.0 ? value : -9223372036854775808.0);
}

#endif
