/* Loops for item kernels over packed [outer, channels, inner], with ints {outer, channels, inner, channels in an item,
   slabs}. Where inner is 1 an item may have several channels, vectorised side by side; otherwise it has one. It has one
   of the slabs into which `outer` is cut. In the code given to a loop, `c` is the channel within the item and
   `base + i` is the element's offset. */
#ifndef WK_CORE_SCALAR_CHANNELS_H
#define WK_CORE_SCALAR_CHANNELS_H

#ifndef __CUDACC_RTC__
#include "core/scalar/fold.h"
#endif

enum { WK_MOST_CHANNELS = WK_SIDE_BY_SIDE(64), WK_CHANNEL_BLOCK_ROWS = 64, WK_CHANNEL_BLOCK_ELEMENTS = 4096 };

typedef struct wk_channels {
  int64_t all, inner, slabs;
  int64_t first, count;   /* the item's channels */
  int64_t slab, row, end; /* its part of `outer` */
  double n;               /* the elements of a whole channel */
} wk_channels;

WK_INLINE wk_channels wk_channels_of(const wk_frame *k, int64_t item) {
  int64_t outer = k->ints[0], width = k->ints[3], slabs = k->ints[4], groups = (k->ints[1] + width - 1) / width;
  int64_t first = item % groups * width, left = k->ints[1] - first, slab = item / groups;
  wk_channels group = {k->ints[1],
                       k->ints[2],
                       slabs,
                       first,
                       left < width ? left : width,
                       slab,
                       outer * slab / slabs,
                       outer * (slab + 1) / slabs,
                       (double)(outer * k->ints[2])};
  return group;
}

/* The item's rows from `row` on that make a block: few enough to stay in the first cache, and to add up in T. */
WK_INLINE wk_channels wk_channel_block(wk_channels group, int64_t row) {
  int64_t rows =
      group.inner < WK_CHANNEL_BLOCK_ROWS ? WK_CHANNEL_BLOCK_ROWS : WK_CHANNEL_BLOCK_ELEMENTS / group.inner + 1;
  group.row = row;
  if (row + rows < group.end) group.end = row + rows;
  return group;
}

/* Two sums for each of an item's channels. */
typedef struct wk_channel_sums {
  double first[WK_MOST_CHANNELS], second[WK_MOST_CHANNELS];
} wk_channel_sums;

/* Channels in several slabs take two launches. The first stores each slab's sums in [slabs, channels, 2]... */
WK_INLINE void wk_store_slab_sums(const wk_channel_sums *sums, wk_channels group, double *to) {
  WK_EACH_LANE (c, group.count) {
    to[2 * (group.slab * group.all + group.first + c)] = sums->first[c];
    to[2 * (group.slab * group.all + group.first + c) + 1] = sums->second[c];
  }
}

/* ...and the second starts from their totals. With nothing stored, it starts from 0. */
WK_INLINE void wk_load_slab_sums(wk_channel_sums *sums, wk_channels group, const double *from) {
  for (int64_t c = 0; c < group.count; c++) sums->first[c] = sums->second[c] = 0;
  for (int64_t slab = 0; from && slab < group.slabs; slab++)
    for (int64_t c = 0; c < group.count; c++) {
      sums->first[c] += from[2 * (slab * group.all + group.first + c)];
      sums->second[c] += from[2 * (slab * group.all + group.first + c) + 1];
    }
}

#define WK_CHANNEL_ROWS(group, columns, plane)                                                                         \
  do {                                                                                                                 \
    const int64_t channels_ = (group).count, inner_ = (group).inner, stride_ = (group).all * inner_;                   \
    const int64_t end_ = (group).end * stride_;                                                                        \
    for (int64_t base = (group).row * stride_ + (group).first * inner_; base < end_; base += stride_) {                \
      if (inner_ == 1) {                                                                                               \
        WK_EACH_VECTOR_LANE (i, channels_) {                                                                           \
          const int64_t c = i;                                                                                         \
          columns;                                                                                                     \
        }                                                                                                              \
      } else {                                                                                                         \
        const int64_t c = 0;                                                                                           \
        plane;                                                                                                         \
      }                                                                                                                \
    }                                                                                                                  \
  } while (0)

/* Sets sums[c] to the sum of `term`. */
#define WK_CHANNEL_SUMS(sums, group, term)                                                                             \
  for (int64_t c = 0; c < (group).count; c++) (sums)[c] = 0;                                                           \
  WK_CHANNEL_ROWS(group, (sums)[c] += (term), T plane_ = 0; WK_SUM_OVER(plane_, i, inner_, term); (sums)[c] += plane_)

/* Sets each of the item's elements of `out` to `value`. */
#define WK_CHANNEL_FILL(out, group, value)                                                                             \
  WK_CHANNEL_ROWS(group, (out)[base + i] = (value), WK_EACH_VECTOR_LANE (i, inner_)(out)[base + i] = (value))

#endif
