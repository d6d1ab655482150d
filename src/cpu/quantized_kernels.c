/* Rounds activations, and compiles the quantised product for each instruction set. */
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "cpu/isa.h"
#include "cpu/quantized.h"

#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int64_t i = 0; i < (count); i++)

typedef int32_t four_bytes __attribute__((may_alias));

enum { TALL_PACE = 3 * WK_BLOCK_LINE, STREAM_AHEAD = 4096 };

/* NaN and infinity order above every number as integers, so they reach the scale and from there the result. The
   addition rounds, and leaves the level in the low bits. */
WK_CLONED(round_groups, (wk_rounded *restrict to, const float *restrict from, int64_t groups), {
  for (; groups > 0; groups--, to++, from += WK_GROUP) {
    int32_t largest = 0, sum = 0, levels[WK_GROUP];
    for (int i = 0; i < WK_GROUP; i++) {
      const int32_t size = (int32_t)(wk_float_bits(from[i]) & 0x7FFFFFFF);
      largest = size > largest ? size : largest;
    }
    const float size = wk_float_from_bits((uint32_t)largest), inverse = size < 1e-30F ? 0 : 127 / size;
    for (int i = 0; i < WK_GROUP; i++) {
      levels[i] = (int32_t)(wk_float_bits(from[i] * inverse + 0x1.8p23F) - wk_float_bits(0x1.8p23F));
      sum -= levels[i];
    }
    for (int i = 0; i < WK_GROUP; i++) to->levels[i] = (int8_t)levels[i];
    to->scale = size < 1e-30F ? 0 : size * (1.0F / 127);
    to->sum = sum;
  }
})

void wk_round_rows(float *to, int64_t pitch, wk_floats from, int64_t rows, int64_t columns) {
  static void (*const round_groups[])(wk_rounded *, const float *, int64_t) = WK_CLONES(round_groups);
  enum { ROWS = 64 };
  int64_t whole = from.column_stride == 1 ? columns / WK_GROUP : 0;
  for (int64_t row = 0; whole && row < rows; row++)
    round_groups[wk_cpu_isa]((wk_rounded *)(to + row * pitch), from.data + row * from.row_stride, whole);
  float room[ROWS * WK_GROUP];
  for (int64_t group = whole; group * WK_GROUP < columns; group++) {
    for (int64_t row = 0; row < rows; row += ROWS) {
      int64_t height = wk_least(ROWS, rows - row), width = wk_least(WK_GROUP, columns - group * WK_GROUP);
      wk_floats part = from;
      part.data += row * from.row_stride + group * WK_GROUP * from.column_stride;
      if (width < WK_GROUP) memset(room, 0, (size_t)height * WK_GROUP * sizeof *room);
      wk_copy_floats((wk_floats){room, WK_GROUP, 1}, part, height, width);
      for (int64_t i = 0; i < height; i++)
        round_groups[wk_cpu_isa]((wk_rounded *)(to + (row + i) * pitch) + group, room + i * WK_GROUP, 1);
    }
  }
}

typedef int32_t four_words __attribute__((vector_size(16)));
typedef int16_t eight_shorts __attribute__((vector_size(16)));
typedef float four_floats __attribute__((vector_size(16)));

/* As in cpu/isa.h, a slim build keeps small what few processors now need. */
#if defined __x86_64__ && defined WK_SLIM
#define BASELINE_STEP static __attribute__((noinline))
#else
#define BASELINE_STEP WK_INLINE
#endif

/* A code times a level fits in 16 bits. */
BASELINE_STEP four_words dot_baseline(four_words codes, four_words x) {
  const four_words even = (four_words)(((eight_shorts)codes & 255) * ((eight_shorts)x << 8 >> 8));
  const four_words odd = (four_words)(((eight_shorts)codes >> 8 & 255) * ((eight_shorts)x >> 8));
  return (even << 16 >> 16) + (even >> 16) + (odd << 16 >> 16) + (odd >> 16);
}

static four_floats scales_baseline(const uint8_t *from) {
  return (four_floats){wk_block_scale(from, 0), wk_block_scale(from, 1), wk_block_scale(from, 2),
                       wk_block_scale(from, 3)};
}

#define NAME(x) x##_baseline
#define TARGET
#define LANES 4
#define TALL 2
#define DOT(sum, codes, x, bits) ((sum) + dot_baseline(codes, x))
#define CENTRES(bits) false
#define SCALES scales_baseline
#include "cpu/quantized_kernels.inc"

#ifdef __x86_64__
/* The instruction saturates the sum of two products, so codes of 8 bits are centred, and their signs moved to x. */
WK_TARGET_AVX2 WK_INLINE __m256i dot_avx2(__m256i sum, __m256i codes, __m256i x, int bits) {
  const __m256i centred = _mm256_xor_si256(codes, _mm256_set1_epi8(-128));
  const __m256i pairs = bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8(x, centred))
                                  : _mm256_maddubs_epi16(codes, x);
  sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  __asm__("" : "+x"(sum)); /* or GCC reorders the additions, and runs out of registers */
  return sum;
}

#define NAME(x) x##_avx2
#define TARGET WK_TARGET_AVX2
#define LANES 8
#define TALL 3
#define DOT(sum, codes, x, bits) dot_avx2((__m256i)(sum), (__m256i)(codes), (__m256i)(x), bits)
#define CENTRES(bits) ((bits) == 8)
#define SCALES(from) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from)))
#include "cpu/quantized_kernels.inc"

#define NAME(x) x##_vnni
#define TARGET __attribute__((target("avx512vnni,avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,f16c,bmi2")))
#define LANES 16
#define TALL 6
#define DOT(sum, codes, x, bits) _mm512_dpbusd_epi32((__m512i)(sum), (__m512i)(codes), (__m512i)(x))
#define CENTRES(bits) false
#define SCALES(from) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(from)))
#include "cpu/quantized_kernels.inc"
#endif

void wk_multiply_quantized(const wk_quantized_product *product) {
  void (*multiply)(const wk_quantized_product *) = multiply_baseline;
#ifdef __x86_64__
  if (wk_cpu_isa >= WK_AVX2) multiply = multiply_avx2;
  if (wk_cpu_isa == WK_AVX512 && __builtin_cpu_supports("avx512vnni")) multiply = multiply_vnni;
#endif
  multiply(product);
}
