/* Compiles the matrix kernels for each element type and instruction set. */
#include "cpu/gemm_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/scalar/math.h"
#include "cpu/kernel.h"

#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int64_t i = 0; i < (count); i++)
/* n is count / 2, count / 4 and so on to 1. */
#define HALVING(n, count) _Pragma("GCC unroll 4") for (int n = (count) / 2; n > 0; n /= 2)

#define ZIP_2(lanes, i) (i), (i) + (lanes)
#define ZIP_4(lanes, i) ZIP_2(lanes, i), ZIP_2(lanes, (i) + 1)
#define ZIP_8(lanes, i) ZIP_4(lanes, i), ZIP_4(lanes, (i) + 2)
#define ZIP_16(lanes, i) ZIP_8(lanes, i), ZIP_8(lanes, (i) + 4)
#define ZIP_OF(lanes, i) ZIP_##lanes(lanes, i)
#define ZIP(lanes, i) ZIP_OF(lanes, i)
#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (NAME(lane_numbers)){__VA_ARGS__})
#endif

enum { SWEEP_DEPTH = 8, MOST_STREAMS = 8, HELD_VECTORS = 8, CACHED_BYTES = 96 * 1024 };

/* A tile of one vector's width needs this many sums to hide the latency of the arithmetic. */
enum { TALL_ROWS = 8 };

/* Whether all but the main tiles share one loop to store their sums. */
#ifdef WK_SLIM
#define SAVES_SPACE true
#else
#define SAVES_SPACE false
#endif

typedef struct tile_shape {
  int rows, vectors;
  bool tabled;
} tile_shape;

/* Keeps the compiler from making an address again inside a loop, which takes more registers than there are. */
WK_INLINE const void *opaque(const void *address) {
  __asm__("" : "+r"(address));
  return address;
}

/* Some steps along k, each of which prefetches `address` and moves it on by `pace`. */
typedef struct stretch {
  int64_t steps, pace;
  const char *address;
} stretch;

/* With nothing left to fetch it names `idle`, which is in the cache, so that the inner loop needs no test. */
WK_INLINE stretch next_stretch(wk_lookahead *ahead, int64_t most, const void *idle) {
  if (ahead->runs == 0) return (stretch){most, 0, idle};
  stretch next = {wk_least(most, ahead->steps - ahead->taken), ahead->pace, ahead->run + ahead->taken * ahead->pace};
  ahead->taken += next.steps;
  if (ahead->taken == ahead->steps) {
    ahead->run += ahead->stride;
    ahead->taken = 0;
    ahead->runs--;
  }
  return next;
}

/* A tile's sums, a row of b and an element of a fill 16 registers at a width of 2 vectors, and 32 at a width of 4. */
#ifdef __aarch64__
#define BASELINE_VECTORS 4
#else
#define BASELINE_VECTORS 2
#endif

#define NAME(x) x##_float_baseline
#define TARGET
#define T float
#define LANES 4
#define VECTORS BASELINE_VECTORS
#define HALVES
#include "cpu/gemm_kernels.inc"

#define NAME(x) x##_double_baseline
#define TARGET
#define T double
#define LANES 2
#define VECTORS BASELINE_VECTORS
#include "cpu/gemm_kernels.inc"

#define NAME(x) x##_int64_baseline
#define TARGET
#define T int64_t
#define LANES 2
#define VECTORS 2
#include "cpu/gemm_kernels.inc"

#ifdef __x86_64__
#define FIRST_WORDS(count)                                                                                             \
  _mm256_cmpgt_epi32(_mm256_set1_epi32((int)(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define FIRST_BITS(count) ((1U << (count)) - 1)

#define NAME(x) x##_float_avx2
#define TARGET WK_TARGET_AVX2
#define T float
#define LANES 8
#define VECTORS 2
#define HALVES
#define LOAD_PART(from, count) _mm256_maskload_ps(from, FIRST_WORDS(count))
#define STORE_PART(to, count, v) _mm256_maskstore_ps(to, FIRST_WORDS(count), v)
#define FROM_FLOAT16(from) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from)))
#include "cpu/gemm_kernels.inc"

#define NAME(x) x##_double_avx2
#define TARGET WK_TARGET_AVX2
#define T double
#define LANES 4
#define VECTORS 2
#define LOAD_PART(from, count) _mm256_maskload_pd(from, FIRST_WORDS(2 * (count)))
#define STORE_PART(to, count, v) _mm256_maskstore_pd(to, FIRST_WORDS(2 * (count)), v)
#include "cpu/gemm_kernels.inc"

#define NAME(x) x##_float_avx512
#define TARGET WK_TARGET_AVX512
#define T float
#define LANES 16
#define VECTORS 4
#define HALVES
#define LOAD_PART(from, count) _mm512_maskz_loadu_ps(FIRST_BITS(count), from)
#define STORE_PART(to, count, v) _mm512_mask_storeu_ps(to, FIRST_BITS(count), v)
#define FROM_FLOAT16(from) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(from)))
#include "cpu/gemm_kernels.inc"

#define NAME(x) x##_pairs_avx512
#define TARGET __attribute__((target("avx512bf16,avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,f16c,bmi2")))
#define T float
#define LANES 16
#define VECTORS 4
#define LOAD_PART(from, count) _mm512_maskz_loadu_ps(FIRST_BITS(count), from)
#define STORE_PART(to, count, v) _mm512_mask_storeu_ps(to, FIRST_BITS(count), v)
#define MULTIPLY_ADD(sum, x, v) _mm512_dpbf16_ps(sum, (__m512bh)_mm512_set1_ps(x), (__m512bh)(v))
#include "cpu/gemm_kernels.inc"

static const wk_gemm_kernels kernels_pairs_avx512 = {.lanes = 16,
                                                     .panel = 64,
                                                     .multiply = multiply_pairs_avx512,
                                                     .multiply_by_tables = multiply_by_tables_pairs_avx512,
                                                     .pack = pack_float_avx512};

#ifdef WK_SLIM
#define kernels_double_avx512 kernels_double_avx2
#define kernels_int64_avx512 kernels_int64_baseline
#else
#define NAME(x) x##_double_avx512
#define TARGET WK_TARGET_AVX512
#define T double
#define LANES 8
#define VECTORS 4
#define LOAD_PART(from, count) _mm512_maskz_loadu_pd(FIRST_BITS(count), from)
#define STORE_PART(to, count, v) _mm512_mask_storeu_pd(to, FIRST_BITS(count), v)
#include "cpu/gemm_kernels.inc"

#define NAME(x) x##_int64_avx512
#define TARGET WK_TARGET_AVX512
#define T int64_t
#define LANES 8
#define VECTORS 2
#define LOAD_PART(from, count) _mm512_maskz_loadu_epi64(FIRST_BITS(count), from)
#define STORE_PART(to, count, v) _mm512_mask_storeu_epi64(to, FIRST_BITS(count), (__m512i)(v))
#include "cpu/gemm_kernels.inc"
#endif
#endif

bool wk_gemm_takes_pairs(void) {
#ifdef __x86_64__
  return wk_cpu_isa == WK_AVX512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

const wk_gemm_kernels *wk_gemm_kernels_for(wk_dtype dtype) {
  static const wk_gemm_kernels *const kernels[WK_ISA_COUNT][WK_DTYPE_COUNT] = {
      {[WK_FLOAT32] = &kernels_float_baseline,
       [WK_FLOAT64] = &kernels_double_baseline,
       [WK_INT64] = &kernels_int64_baseline},
#ifdef __x86_64__
      {[WK_FLOAT32] = &kernels_float_avx2, [WK_FLOAT64] = &kernels_double_avx2, [WK_INT64] = &kernels_int64_baseline},
      {[WK_BFLOAT16] = &kernels_pairs_avx512,
       [WK_FLOAT32] = &kernels_float_avx512,
       [WK_FLOAT64] = &kernels_double_avx512,
       [WK_INT64] = &kernels_int64_avx512},
#endif
  };
  return kernels[wk_cpu_isa][dtype];
}

#define EACH(expression)                                                                                               \
  WK_SIMD                                                                                                              \
  for (int64_t i = 0; i < n; i++) x[i] = (expression);                                                                 \
  break
#define ACTIVATE                                                                                                       \
  {                                                                                                                    \
    switch (activation) {                                                                                              \
      case WK_RELU: EACH(x[i] < 0 ? 0 : x[i]);                                                                         \
      case WK_GELU: EACH(wk_math_gelu(x[i]));                                                                          \
      case WK_GELU_TANH: EACH(wk_math_gelu_tanh(x[i]));                                                                \
      case WK_SILU: EACH(wk_math_silu(x[i]));                                                                          \
      case WK_TANH: EACH(wk_math_tanh(x[i]));                                                                          \
      case WK_NO_ACTIVATION: break;                                                                                    \
    }                                                                                                                  \
  }

WK_CLONED(activate_floats, (wk_activation activation, float *x, int64_t n), ACTIVATE)
static void activate_doubles(wk_activation activation, double *x, int64_t n) ACTIVATE

    void wk_activate(wk_activation activation, wk_dtype dtype, void *values, int64_t n) {
  static void (*const activate_floats[])(wk_activation, float *, int64_t) = WK_CLONES(activate_floats);
  if (dtype == WK_FLOAT32)
    activate_floats[wk_cpu_isa](activation, values, n);
  else
    activate_doubles(activation, values, n);
}
