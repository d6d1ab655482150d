/* From a grid's coordinates, which run from -1 to 1 across an image, to its elements. */
#ifndef WK_CORE_SCALAR_GRID_H
#define WK_CORE_SCALAR_GRID_H

#ifndef __CUDACC_RTC__
#include "core/scalar/resample.h"
#endif

enum { WK_PAD_ZEROS, WK_PAD_BORDER, WK_PAD_REFLECTION };

/* A place along one dimension, in elements, and its derivative in the grid's coordinate. */
typedef struct wk_coordinate {
  double at, slope;
} wk_coordinate;

/* Brings a place from outside the image into it, unless the outside is zeros. */
WK_INLINE wk_coordinate wk_pad_coordinate(wk_coordinate c, int64_t size, int64_t padding, bool align_corners) {
  const double last = (double)(size - 1);
  if (padding == WK_PAD_ZEROS || (c.at > 0 && c.at < last)) return c;
  const double edge = align_corners ? 0 : -0.5, period = 2 * (last - 2 * edge);
  if (padding == WK_PAD_REFLECTION && period > 0) {
    const double phase = fmod(fabs(c.at - edge), period);
    if ((c.at < edge) != (phase >= period / 2)) c.slope = -c.slope;
    c.at = edge + (phase >= period / 2 ? period - phase : phase);
  }
  if (!(c.at > 0 && c.at < last)) c.slope = 0;
  c.at = c.at > last ? last : c.at > 0 ? c.at : 0;
  return c;
}

/* The 1, 2 or 4 elements that a coordinate falls among, each -1 if it is outside, with their weights. */
typedef struct wk_neighbours {
  int64_t at[4];
  double weight[4];
} wk_neighbours;

/* An `order` above 0 gives the weights' derivatives in the coordinate. A cubic pads each tap, not the coordinate. */
WK_INLINE void wk_find_neighbours(wk_neighbours *found, wk_coordinate c, int64_t size, int64_t taps, int64_t padding,
                                  bool align_corners, int64_t order) {
  if (taps < 4) c = wk_pad_coordinate(c, size, padding, align_corners);
  const double base = taps == 1 ? rint(c.at) : floor(c.at);
  double chain = 1;
  for (int64_t i = 0; i < order; i++) chain *= c.slope;
  for (int64_t t = 0; t < taps; t++) {
    wk_coordinate tap = {base + (double)(taps == 4 ? t - 1 : t), 0};
    if (taps == 4) tap = wk_pad_coordinate(tap, size, padding, align_corners);
    found->at[t] = (int64_t)((tap.at >= 0) & (tap.at < (double)size) ? tap.at : -1);
    found->weight[t] = taps == 1 ? order == 0 : chain * wk_tap_weight(taps, t, c.at - base, order);
  }
}

#endif
