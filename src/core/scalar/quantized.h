/* The layout of quantised weights.

   A weight is a matrix with a row for each output. Every 32 neighbours in a row are a group, with one float16 scale,
   and an element is (code - 2^(bits - 1)) * scale. A block holds one group of each of 16 rows: their scales, then
   `bits` lines of 64 bytes. Four columns of all the rows make a step, which is what one integer dot product reads, and
   each row has 4 bytes of a line.

     8 bits   line s is step s
     4 bits   line s / 2 has step s, in the low half of each byte if s is even
     6 bits   as 4 bits, and then the top two bits of step s are pair s % 4 of line 4 + s / 4 */
#ifndef WK_CORE_SCALAR_QUANTIZED_H
#define WK_CORE_SCALAR_QUANTIZED_H

#ifndef __CUDACC_RTC__
#include "core/scalar/number.h"
#endif

enum { WK_GROUP = 32, WK_BLOCK_ROWS = 16, WK_BLOCK_STEPS = 8, WK_BLOCK_SCALES = 32, WK_BLOCK_LINE = 64 };

WK_INLINE int64_t wk_block_bytes(int64_t bits) { return WK_BLOCK_SCALES + bits * WK_BLOCK_LINE; }
WK_INLINE int wk_block_bits(int64_t bytes) { return (int)((bytes - WK_BLOCK_SCALES) / WK_BLOCK_LINE); }

/* Where a row's bytes of a line start. */
WK_INLINE int64_t wk_block_place(int64_t line, int64_t row) { return WK_BLOCK_SCALES + line * WK_BLOCK_LINE + row * 4; }

WK_INLINE float wk_block_scale(const uint8_t *block, int64_t row) {
  return wk_from_float16((uint16_t)(block[2 * row] | block[2 * row + 1] << 8));
}

/* An element, in units of its scale. */
WK_INLINE int wk_block_level(const uint8_t *block, int bits, int64_t row, int64_t column) {
  const int64_t step = column / 4;
  const uint8_t *bytes = block + column % 4;
  if (bits == 8) return bytes[wk_block_place(step, row)] - 128;
  const int low = bytes[wk_block_place(step / 2, row)] >> (step % 2 * 4) & 15;
  return bits == 4 ? low - 8 : (low | (bytes[wk_block_place(4 + step / 4, row)] >> (step % 4 * 2) & 3) << 4) - 32;
}

WK_INLINE void wk_block_store(uint8_t *block, int bits, int64_t row, uint16_t scale, const uint8_t *codes) {
  uint32_t steps[WK_BLOCK_STEPS], lines[WK_BLOCK_STEPS] = {0};
  memcpy(steps, codes, sizeof steps);
  for (int s = 0; s < WK_BLOCK_STEPS; s++) {
    if (bits == 8) lines[s] = steps[s];
    if (bits < 8) lines[s / 2] |= (steps[s] & 0x0F0F0F0FU) << (s % 2 * 4);
    if (bits == 6) lines[4 + s / 4] |= (steps[s] >> 4 & 0x03030303U) << (s % 4 * 2);
  }
  for (int line = 0; line < bits; line++) memcpy(block + wk_block_place(line, row), lines + line, 4);
  block[2 * row] = (uint8_t)scale;
  block[2 * row + 1] = (uint8_t)(scale >> 8);
}

/* The nearest level, from -half to half - 1. The addition rounds, as a float of that size has no fraction. */
WK_INLINE float wk_nearest_level(float units, float half) {
  const float above = units > -half ? units : -half;
  return ((above < half - 1 ? above : half - 1) + 12582912.0F) - 12582912.0F;
}

/* The sum of 16 values, which it overwrites. */
WK_INLINE float wk_sum_of_16(float *values) {
  for (int i = 0; i < 8; i++) values[i] += values[i + 8];
  for (int i = 0; i < 4; i++) values[i] += values[i + 4];
  return (values[0] + values[2]) + (values[1] + values[3]);
}

/* The scale for a group whose element of the largest size is `extreme`. With few bits it tries several levels for
   that element, fits a scale to each rounding by least squares, and keeps the closest fit. */
WK_INLINE float wk_choose_scale(const float *group, float extreme, int bits) {
  const float half = (float)(1 << (bits - 1));
  if (bits == 8 || fabs(extreme) < 1e-9F) return fabs(extreme) / (half - 1);
  float best = 0, best_scale = 0;
  for (int trial = 0; trial < 8; trial++) {
    const float inverse = (0.25F * (float)(4 - trial) - half) / extreme;
    float products[16], squares[16];
    for (int i = 0; i < 16; i++) {
      const float x = group[i], y = group[i + 16];
      const float p = wk_nearest_level(x * inverse, half), q = wk_nearest_level(y * inverse, half);
      products[i] = p * x + q * y;
      squares[i] = p * p + q * q;
    }
    const float product = wk_sum_of_16(products), scale = product / wk_sum_of_16(squares);
    best_scale = product * scale > best ? scale : best_scale;
    best = product * scale > best ? product * scale : best;
  }
  return best_scale;
}

#endif
