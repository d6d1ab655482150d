/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Its output is a function of a seed and a counter, so any thread
   of any device can compute any element of a draw. */
#ifndef WK_CORE_SCALAR_PHILOX_H
#define WK_CORE_SCALAR_PHILOX_H

#ifndef __CUDACC_RTC__
#include "core/scalar/number.h"
#endif

/* A generator's state, laid out as the two int64 of its tensor. */
typedef struct wk_random_state {
  uint64_t seed, draws;
} wk_random_state;

typedef struct wk_words {
  uint32_t a, b, c, d;
} wk_words;

/* Between rounds a word is the low half of 64 bits, which spares vectors the widening before each product. */
typedef struct wk_wide_words {
  uint64_t a, b, c, d;
} wk_wide_words;

WK_INLINE wk_wide_words wk_philox_round(wk_wide_words x, uint64_t seed, uint64_t round) {
  uint64_t first = (x.a & 0xFFFFFFFFU) * 0xD2511F53U, second = (x.c & 0xFFFFFFFFU) * 0xCD9E8D57U;
  wk_wide_words y = {second >> 32 ^ x.b ^ (seed + round * 0x9E3779B9U), second,
                     first >> 32 ^ x.d ^ ((seed >> 32) + round * 0xBB67AE85U), first};
  return y;
}

WK_INLINE wk_wide_words wk_philox_rounds(wk_wide_words x, uint64_t seed, uint64_t first) {
  x = wk_philox_round(wk_philox_round(x, seed, first), seed, first + 1);
  return wk_philox_round(wk_philox_round(wk_philox_round(x, seed, first + 2), seed, first + 3), seed, first + 4);
}

/* The 128 bits at one place of the state's draw. Each place has 2^16 turns, for a sampler that needs more. */
WK_INLINE wk_words wk_philox(wk_random_state state, int64_t place, uint64_t turn) {
  wk_wide_words counter = {(uint64_t)place, (uint64_t)place >> 32 | turn << 16, state.draws, state.draws >> 32};
  wk_wide_words x = wk_philox_rounds(wk_philox_rounds(counter, state.seed, 0), state.seed, 5);
  wk_words words = {(uint32_t)x.a, (uint32_t)x.b, (uint32_t)x.c, (uint32_t)x.d};
  return words;
}

/* Uniform in [0, 1), with all the bits of the type. */
WK_INLINE float wk_unit_float(uint32_t word) { return (float)(int32_t)(word >> 8) * (1.0F / 16777216); }
WK_INLINE double wk_unit_double(uint32_t high, uint32_t low) {
  return ((double)(int32_t)(high >> 6) + (double)(int32_t)(low >> 5) * (1.0 / 134217728)) * (1.0 / 67108864);
}
#define WK_UNIT(T, high, low) (sizeof(T) == 4 ? (T)wk_unit_float(high) : (T)wk_unit_double(high, low))
/* With probability p, a unit stretched over an interval and kept from rounding past its top; else 0. */
#define WK_SPREAD(unit, from, width, top, p)                                                                           \
  ((unit) >= (p) ? 0 : (from) + (width) * (unit) < (top) ? (from) + (width) * (unit) : (top))

/* Uniform in [0, range), where a range of 0 stands for 2^64: the top half of the words' product with it. */
WK_INLINE uint64_t wk_below(uint64_t range, uint32_t high, uint32_t low) {
  uint64_t range_high = range >> 32, range_low = (uint32_t)range;
  uint64_t middle = high * range_low + (low * range_low >> 32), carried = low * range_high + (uint32_t)middle;
  return range ? high * range_high + (middle >> 32) + (carried >> 32) : (uint64_t)high << 32 | low;
}

/* A kernel's item is a block of four rows, and each lane draws one column of it, so that stores are consecutive. */
enum { WK_RANDOM_LANES = 32, WK_RANDOM_BLOCK = 4 * WK_RANDOM_LANES };

#define WK_STORE_COLUMN(block, count, lane, first, second, third, fourth)                                              \
  if ((lane) < (count)) (block)[lane] = (first);                                                                       \
  if ((lane) + WK_RANDOM_LANES < (count)) (block)[(lane) + WK_RANDOM_LANES] = (second);                                \
  if ((lane) + 2 * WK_RANDOM_LANES < (count)) (block)[(lane) + 2 * WK_RANDOM_LANES] = (third);                         \
  if ((lane) + 3 * WK_RANDOM_LANES < (count)) (block)[(lane) + 3 * WK_RANDOM_LANES] = (fourth)

WK_INLINE int wk_block_count(int64_t total, int64_t block) {
  int64_t left = total - block * WK_RANDOM_BLOCK;
  return left < WK_RANDOM_BLOCK ? (int)left : (int)WK_RANDOM_BLOCK;
}

/* The log of the Poisson probability of n, by Stirling's series where lgamma would cancel and write to signgam. */
WK_FUNCTION double wk_log_poisson(double n, double rate) {
  if (n < 10) {
    double factorial = 1;
    for (int i = 2; i <= n; i++) factorial *= i;
    return n * log(rate) - rate - log(factorial);
  }
  double series = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * n * n)) / (n * n)) / n;
  return n - rate - n * log1p((n - rate) / rate) - 0.5 * log(6.283185307179586 * n) - series;
}

/* By inversion for a small rate, else by transformed rejection (Hoermann, 1993). */
WK_FUNCTION double wk_poisson(wk_random_state state, int64_t place, double rate) {
  if (rate < 10) {
    wk_words bits = wk_philox(state, place, 0);
    double left = wk_unit_double(bits.a, bits.b), mass = exp(-rate), n = 0;
    while (left >= mass && mass > 1e-17) {
      left -= mass;
      mass *= rate / ++n;
    }
    return n;
  }
  if (rate - rate != 0) return rate; /* an infinity or NaN */
  double b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
  double scale = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
  /* Over two in three turns succeed, so these are never all used. */
  for (uint32_t turn = 0; turn < 64; turn++) {
    wk_words bits = wk_philox(state, place, turn);
    double u = wk_unit_double(bits.a, bits.b) - 0.5, v = wk_unit_double(bits.c, bits.d), edge = 0.5 - fabs(u);
    double n = floor((2 * a / edge + b) * u + rate + 0.43);
    if (edge >= 0.07 && v <= squeeze) return n;
    if (n < 0 || (edge < 0.013 && v > edge)) continue;
    if (log(v * scale / (a / (edge * edge) + b)) <= wk_log_poisson(n, rate)) return n;
  }
  return rate;
}

#endif
