/* Copies of many short rows, for which a loop over each row's elements would take longer to start than to run. */
#ifndef WK_CPU_SHORT_ROWS_H
#define WK_CPU_SHORT_ROWS_H

#include <stdint.h>

enum { WK_SHORTEST_ROW_BYTES = 4, WK_SHORT_ROW_BYTES = 256, WK_WIDEST_REPEATED = 8 };

/* All but `rows` count bytes. */
typedef struct wk_short_rows {
  char *to;
  const char *from;
  int64_t to_stride, from_stride, rows, bytes;
  int64_t repeated; /* if not 0, each row is one element of this size, over and over */
} wk_short_rows;

void wk_cpu_copy_short_rows(const wk_short_rows *copy);

#endif
