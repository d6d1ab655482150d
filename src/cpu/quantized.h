/* Products of quantised weights (core/scalar/quantized.h) and activations that are rounded to int8 as they come. */
#ifndef WK_CPU_QUANTIZED_H
#define WK_CPU_QUANTIZED_H

#include "core/scalar/quantized.h"
#include "cpu/conv.h"

/* A group of activations. All zero bytes stand for zeros. */
typedef struct __attribute__((may_alias)) wk_rounded {
  int8_t levels[WK_GROUP];
  float scale;
  int32_t sum; /* of the levels, negated: what takes the offset of the weights' codes out of a dot product */
} wk_rounded;

enum { WK_ROUNDED_FLOATS = sizeof(wk_rounded) / sizeof(float) };

/* Writes each row of `from` as whole groups, `pitch` floats after the last. */
void wk_round_rows(float *to, int64_t pitch, wk_floats from, int64_t rows, int64_t columns);

/* out[m, n] = gains[n] * a[m, groups] blocks[n, groups]' + addend[m, n] */
typedef struct wk_quantized_product {
  int64_t m, n, groups;
  int bits;
  wk_floats a; /* rows of wk_rounded */
  const uint8_t *blocks;
  wk_floats out;      /* its columns are adjacent */
  wk_floats addend;   /* its columns are adjacent or all the same. Its data may be NULL */
  const float *gains; /* or NULL */
} wk_quantized_product;

/* On one thread. */
void wk_multiply_quantized(const wk_quantized_product *product);

#endif
