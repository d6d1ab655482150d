/* Transposing copies, a square at a time in registers. */
#ifndef WK_CPU_TRANSPOSE_H
#define WK_CPU_TRANSPOSE_H

#include <stdint.h>

enum { WK_TRANSPOSED_SIDE = 8, WK_WIDEST_TRANSPOSED = 8 };

/* to[row * to_stride + column] = from[column * from_stride + row], for a side or more each way. */
typedef struct wk_transposition {
  void *to;
  const void *from;
  int64_t to_stride, from_stride, rows, columns;
  int64_t size; /* of an element, up to WK_WIDEST_TRANSPOSED */
} wk_transposition;

void wk_cpu_transpose(const wk_transposition *t);

/* A ragged edge is covered by a last step that overlaps the one before. */
static inline int64_t wk_step_back(int64_t at, int64_t count) {
  return at + WK_TRANSPOSED_SIDE > count ? count - WK_TRANSPOSED_SIDE : at;
}

#endif
