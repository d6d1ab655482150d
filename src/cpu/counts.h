/* Arithmetic on counts, for cutting work into pieces. */
#ifndef WK_CPU_COUNTS_H
#define WK_CPU_COUNTS_H

#include <stdint.h>

static inline int64_t wk_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wk_most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t wk_clamped(int64_t value, int64_t least, int64_t most) {
  return value < least ? least : value > most ? most : value;
}
/* How many pieces of `size` it takes to cover `count`. Either may be as large as a user can make it. */
static inline int64_t wk_pieces(int64_t count, int64_t size) { return count / size + (count % size > 0); }
static inline int64_t wk_round_up(int64_t count, int64_t unit) { return wk_pieces(count, unit) * unit; }

static inline int64_t wk_common_divisor(int64_t x, int64_t y) { return y ? wk_common_divisor(y, x % y) : x; }

#endif
