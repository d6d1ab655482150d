/* For kernels that move rows of elements about. */
#ifndef WK_CORE_SCALAR_PLACES_H
#define WK_CORE_SCALAR_PLACES_H

#ifndef __CUDACC_RTC__
#include <string.h>

#include "core/scalar/frame.h"
/* Copies packed elements, a lane to each. */
#define WK_COPY_LANES(to, from, count) memcpy(to, from, (size_t)(count) * sizeof *(to))
#define WK_PREFETCH(address) __builtin_prefetch(address)
#else
#define WK_COPY_LANES(to, from, count)                                                                                 \
  WK_EACH_LANE (lane_, count) (to)[lane_] = (from)[lane_]
#define WK_PREFETCH(address) (void)(address)
#endif

/* The kernels of ops/indexing/selection.c walk three arrays of one shape, with at least two dimensions: out[0] to
   write, in[0] to read and in[1] of positions. An item is a tile of the last two. These are their `ints`. */
enum {
  WK_TILE_ROWS,
  WK_TILE_COLUMNS,
  WK_TILES_DOWN,
  WK_TILES_ACROSS,
  WK_POSITION_COUNT,
  WK_POSITIONS_FROM_END,
  WK_TO_JUMP, /* how far one position moves in the array written */
  WK_FROM_JUMP
};

/* One array's part in a tile, in elements. */
typedef struct wk_side {
  int64_t start, across, down;
} wk_side;

typedef struct wk_selected_tile {
  int64_t rows, columns;
  wk_side to, from, positions;
} wk_selected_tile;

WK_INLINE wk_side wk_side_of(const wk_array *array, int64_t plane, int64_t row, int64_t column) {
  wk_side side;
  side.across = array->strides[array->ndim - 1];
  side.down = array->strides[array->ndim - 2];
  side.start = wk_offset(array, array->ndim - 2, plane) + row * side.down + column * side.across;
  return side;
}

WK_INLINE wk_selected_tile wk_selected_tile_of(const wk_frame *k, int64_t item) {
  const int64_t band = item / k->ints[WK_TILES_ACROSS], plane = band / k->ints[WK_TILES_DOWN];
  const int64_t column = item % k->ints[WK_TILES_ACROSS] * k->ints[WK_TILE_COLUMNS];
  const int64_t row = band % k->ints[WK_TILES_DOWN] * k->ints[WK_TILE_ROWS];
  const int64_t *sizes = k->out[0].sizes + k->out[0].ndim - 2;
  wk_selected_tile tile;
  tile.rows = sizes[0] - row < k->ints[WK_TILE_ROWS] ? sizes[0] - row : k->ints[WK_TILE_ROWS];
  tile.columns = sizes[1] - column < k->ints[WK_TILE_COLUMNS] ? sizes[1] - column : k->ints[WK_TILE_COLUMNS];
  tile.to = wk_side_of(&k->out[0], plane, row, column);
  tile.from = wk_side_of(&k->in[0], plane, row, column);
  tile.positions = wk_side_of(&k->in[1], plane, row, column);
  return tile;
}

/* Whether packed values go to their positions in a packed row. */
WK_INLINE bool wk_is_plain_scatter(const wk_selected_tile *tile, int64_t to_jump) {
  return tile->positions.across == 1 && tile->from.across == 1 && tile->to.across == 0 && to_jump == 1;
}

/* As wk_position, with one comparison for the usual case. */
WK_INLINE int64_t wk_selected_position(const wk_frame *k, int64_t position, int64_t size) {
  if ((uint64_t)position - 1 < (uint64_t)size) return position - 1;
  return wk_position(k, position, size, k->ints[WK_POSITIONS_FROM_END] != 0);
}

/* The offset that stands in for x in a dimension of `size` that is padded by `before` and `after`. The mode is 1 to
   reflect, 2 to replicate, and 3 to go round what cropping leaves. */
WK_INLINE int64_t wk_padding_source(int64_t mode, int64_t x, int64_t size, int64_t before, int64_t after) {
  const int64_t first = mode == 3 && before < 0 ? -before : 0, last = size - 1 + (mode == 3 && after < 0 ? after : 0);
  if (x < first) return mode == 1 ? -x : mode == 2 ? 0 : x + (last - first + 1);
  if (x > last) return mode == 1 ? 2 * last - x : mode == 2 ? last : x - (last - first + 1);
  return x;
}

#endif
