/* The rules by which each element along a dimension is made from a run of the elements that were there. */
#ifndef WK_CORE_SCALAR_RESAMPLE_H
#define WK_CORE_SCALAR_RESAMPLE_H

#ifndef __CUDACC_RTC__
#include "core/scalar/window.h"
#endif

/* Those before WK_TAPS_LINEAR give all of a place's taps one weight. */
enum {
  WK_TAPS_MAXIMUM,
  WK_TAPS_SUM,
  WK_TAPS_MEAN,
  WK_TAPS_PADDED_MEAN,
  WK_TAPS_NEAREST,
  WK_TAPS_NEAREST_EXACT,
  WK_TAPS_LINEAR,
  WK_TAPS_CUBIC,
  WK_TAPS_SMOOTH_LINEAR,
  WK_TAPS_SMOOTH_CUBIC
};

/* NaN is larger than any number. */
#define WK_BEATS(a, b) (((a) > (b)) | ((a) != (a)))
#define WK_LARGER(a, b) (WK_BEATS(b, a) ? (b) : (a))

WK_INLINE int64_t wk_clamp_index(int64_t index, int64_t last) { return index < 0 ? 0 : index > last ? last : index; }

/* Keys's cubic filter, or its derivative of some order, at a distance from 0 to 2. */
WK_INLINE double wk_cubic_filter(double distance, bool outer, double a, int64_t order) {
  double c3 = outer ? a : a + 2, c2 = outer ? -5 * a : -a - 3, c1 = outer ? 8 * a : 0, c0 = outer ? -4 * a : 1;
  if (order == 0) return ((c3 * distance + c2) * distance + c1) * distance + c0;
  if (order == 1) return (3 * c3 * distance + 2 * c2) * distance + c1;
  return order == 2 ? 6 * c3 * distance + 2 * c2 : order == 3 ? 6 * c3 : 0;
}

/* The weight of one of the 2 or 4 taps around a point that is `fraction` past an element, or its derivative. */
WK_INLINE double wk_tap_weight(int64_t taps, int64_t tap, double fraction, int64_t order) {
  double sign = tap >= taps / 2 && order % 2 ? -1 : 1;
  if (taps == 2) return order == 0 ? (tap ? fraction : 1 - fraction) : order == 1 ? -sign : 0;
  return sign * wk_cubic_filter(fabs(fraction + 1 - (double)tap), tap == 0 || tap == 3, -0.75, order);
}

/* The filters of antialiasing, which are Pillow's. */
WK_INLINE double wk_smooth_filter(bool cubic, double offset) {
  double distance = fabs(offset);
  if (!cubic) return distance < 1 ? 1 - distance : 0;
  return distance < 2 ? wk_cubic_filter(distance, distance >= 1, -0.5, 0) : 0;
}

/* How far on each side of its centre a smoothing filter reaches. */
WK_INLINE double wk_smooth_support(int64_t rule, double scale) {
  return (rule == WK_TAPS_SMOOTH_CUBIC ? 2 : 1) * (scale > 1 ? scale : 1);
}

#endif
