/* Loops that convert between dtypes. Every pair has a compute type on one side, which keeps them few. */
#include "cpu/cpu.h"
#include "cpu/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* How each sort of element is read, as a real and an imaginary part, and made from them. */
#define REAL_truth(v) (uint8_t)((v) != 0)
#define REAL_integer(v) (v)
#define REAL_float16(v) wk_from_float16(v)
#define REAL_bfloat16(v) wk_from_bfloat16(v)
#define REAL_floating(v) (v)
#define REAL_pair(v) (v).re

#define IMAG_truth(v) 0
#define IMAG_integer(v) 0
#define IMAG_float16(v) 0
#define IMAG_bfloat16(v) 0
#define IMAG_floating(v) 0
#define IMAG_pair(v) (v).im

#define MAKE_truth(T, re, im) (T)((re) != 0 || (im) != 0)
#define MAKE_integer(T, re, im) (T) _Generic((re), float : wk_to_int64(re), double : wk_to_int64(re), default : (re))
#define MAKE_float16(T, re, im) wk_to_float16((float)(re))
#define MAKE_bfloat16(T, re, im) wk_to_bfloat16((float)(re))
#define MAKE_floating(T, re, im) (T)(re)
#define MAKE_pair(T, re, im) ((T){re, im})

#define PARAMETERS (int64_t n, void *to, int64_t to_stride, const void *from, int64_t from_stride)

#define DEFINE(define, list, to_dtype, To, to_sort, from_dtype, From, from_sort)                                       \
  WK_INLINE To to_dtype##_of_##from_dtype(From v) {                                                                    \
    return MAKE_##to_sort(To, REAL_##from_sort(v), IMAG_##from_sort(v));                                               \
  }                                                                                                                    \
  define(to_dtype##_from_##from_dtype, PARAMETERS, {                                                                   \
    typedef To Out;                                                                                                    \
    Out *out = to;                                                                                                     \
    const From *in = from;                                                                                             \
    if (to_stride == 1 && from_stride == 0) {                                                                          \
      const To value = to_dtype##_of_##from_dtype(*in);                                                                \
      WK_SIMD                                                                                                          \
      for (int64_t i = 0; i < n; i++) out[i] = value;                                                                  \
    } else if (to_stride == 1 && from_stride == 1) {                                                                   \
      WK_SIMD                                                                                                          \
      for (int64_t i = 0; i < n; i++) out[i] = to_dtype##_of_##from_dtype(in[i]);                                      \
    } else {                                                                                                           \
      for (int64_t i = 0; i < n; i++) out[i * to_stride] = to_dtype##_of_##from_dtype(in[i * from_stride]);            \
    }                                                                                                                  \
  })

#define LIST(define, list, to_dtype, To, to_sort, from_dtype, From, from_sort)                                         \
  [to_dtype][from_dtype] = list(to_dtype##_from_##from_dtype),

/* Only the conversions that models make often are compiled for each instruction set. */
#define HOT(X, ...) X(WK_CLONED, WK_CLONES, __VA_ARGS__)
#define COLD(X, ...) X(WK_UNCLONED, WK_BASELINE_ONLY, __VA_ARGS__)
#define BOTH_WAYS(X, heat, a, A, a_sort, b, B, b_sort)                                                                 \
  heat(X, a, A, a_sort, b, B, b_sort) heat(X, b, B, b_sort, a, A, a_sort)

#define WITH_COMPUTE_TYPES(X, float_heat, integer_heat, double_heat, ...)                                              \
  BOTH_WAYS(X, float_heat, WK_FLOAT32, float, floating, __VA_ARGS__)                                                   \
  BOTH_WAYS(X, integer_heat, WK_INT64, int64_t, integer, __VA_ARGS__)                                                  \
  BOTH_WAYS(X, double_heat, WK_FLOAT64, double, floating, __VA_ARGS__)

// clang-format off
#define CONVERSIONS(X)                                                                                                 \
  WITH_COMPUTE_TYPES(X, HOT, HOT, HOT, WK_BOOL, uint8_t, truth)                                                        \
  WITH_COMPUTE_TYPES(X, HOT, HOT, COLD, WK_UINT8, uint8_t, integer)                                                    \
  WITH_COMPUTE_TYPES(X, COLD, COLD, COLD, WK_INT8, int8_t, integer)                                                    \
  WITH_COMPUTE_TYPES(X, COLD, COLD, COLD, WK_INT16, int16_t, integer)                                                  \
  WITH_COMPUTE_TYPES(X, HOT, HOT, COLD, WK_INT32, int32_t, integer)                                                    \
  WITH_COMPUTE_TYPES(X, COLD, HOT, COLD, WK_FLOAT16, uint16_t, float16)                                                \
  WITH_COMPUTE_TYPES(X, HOT, COLD, COLD, WK_BFLOAT16, uint16_t, bfloat16)                                              \
  WITH_COMPUTE_TYPES(X, COLD, COLD, COLD, WK_COMPLEX64, wk_complex64, pair)                                            \
  WITH_COMPUTE_TYPES(X, COLD, COLD, COLD, WK_COMPLEX128, wk_complex, pair)                                             \
  BOTH_WAYS(X, HOT, WK_FLOAT32, float, floating, WK_FLOAT64, double, floating)                                         \
  BOTH_WAYS(X, HOT, WK_FLOAT32, float, floating, WK_INT64, int64_t, integer)                                           \
  BOTH_WAYS(X, HOT, WK_FLOAT64, double, floating, WK_INT64, int64_t, integer)                                          \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_COMPLEX64, wk_complex64, pair)                          \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_BOOL, uint8_t, truth)                                       \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_UINT8, uint8_t, integer)                                   \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_INT8, int8_t, integer)                                     \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_INT16, int16_t, integer)                                   \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_INT32, int32_t, integer)                                   \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_FLOAT16, uint16_t, float16)                                \
  BOTH_WAYS(X, COLD, WK_COMPLEX128, wk_complex, pair, WK_BFLOAT16, uint16_t, bfloat16)                              \
  HOT(X, WK_UINT8, uint8_t, integer, WK_UINT8, uint8_t, integer)                                                       \
  HOT(X, WK_INT16, int16_t, integer, WK_INT16, int16_t, integer)                                                       \
  HOT(X, WK_INT32, int32_t, integer, WK_INT32, int32_t, integer)                                                       \
  HOT(X, WK_INT64, int64_t, integer, WK_INT64, int64_t, integer)                                                       \
  COLD(X, WK_COMPLEX128, wk_complex, pair, WK_COMPLEX128, wk_complex, pair)
// clang-format on

CONVERSIONS(DEFINE)

static wk_convert_loop *const loops[WK_DTYPE_COUNT][WK_DTYPE_COUNT][WK_ISA_COUNT] = {CONVERSIONS(LIST)};

#ifdef __x86_64__
/* The compiler does not find the instructions for float16 by itself. */
WK_TARGET_AVX2 static void widen_float16 PARAMETERS {
  int64_t i = 0;
  for (; to_stride == 1 && from_stride == 1 && i + 8 <= n; i += 8)
    _mm256_storeu_ps((float *)to + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const uint16_t *)from + i))));
  if (i < n)
    WK_FLOAT32_from_WK_FLOAT16_baseline(n - i, (float *)to + i, to_stride, (const uint16_t *)from + i, from_stride);
}

WK_TARGET_AVX2 static void narrow_to_float16 PARAMETERS {
  int64_t i = 0;
  for (; to_stride == 1 && from_stride == 1 && i + 8 <= n; i += 8)
    _mm_storeu_si128((void *)((uint16_t *)to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps((const float *)from + i), _MM_FROUND_TO_NEAREST_INT));
  if (i < n)
    WK_FLOAT16_from_WK_FLOAT32_baseline(n - i, (uint16_t *)to + i, to_stride, (const float *)from + i, from_stride);
}
#endif

wk_convert_loop *wk_cpu_converter(wk_dtype to, wk_dtype from) {
#ifdef __x86_64__
  if (to == WK_FLOAT32 && from == WK_FLOAT16 && wk_cpu_isa != WK_BASELINE) return widen_float16;
  if (to == WK_FLOAT16 && from == WK_FLOAT32 && wk_cpu_isa != WK_BASELINE) return narrow_to_float16;
#endif
  if (to == from) to = from = wk_bits_dtype(to);
  return loops[to][from][wk_cpu_isa];
}
