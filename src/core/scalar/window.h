/* The geometry of a window that moves over one to three dimensions. */
#ifndef WK_CORE_SCALAR_WINDOW_H
#define WK_CORE_SCALAR_WINDOW_H

#ifndef __CUDACC_RTC__
#include "core/scalar/number.h"
#endif

/* Along one dimension of `size` elements the window has `count` places. At place j its tap t is on element
   j * stride + t * dilation - padding. A stride of 0 makes it adaptive: its places share out the elements. */
typedef struct wk_axis {
  int64_t size, count, kernel, stride, padding, dilation;
} wk_axis;

/* Depth, height and width, of which fewer dimensions take the last. A launch carries it as its first ints. */
enum { WK_AXES = 3 };
typedef struct wk_window {
  wk_axis axis[WK_AXES];
} wk_window;

typedef struct wk_span {
  int64_t first, count;
} wk_span;

/* Those of 0 to count - 1 for which start + i * step is from 0 to size - 1. */
WK_INLINE wk_span wk_span_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  int64_t first = start < 0 ? (step - 1 - start) / step : 0;
  int64_t end = start + (count - 1) * step < size ? count : (size - start + step - 1) / step;
  wk_span span = {first < end ? first : 0, first < end ? end - first : 0};
  return span;
}

/* The elements under the window at one place, which are `dilation` apart. */
WK_INLINE wk_span wk_span_at(const wk_axis *axis, int64_t place) {
  wk_span span;
  if (axis->stride) {
    int64_t start = place * axis->stride - axis->padding;
    span = wk_span_inside(start, axis->dilation, axis->kernel, axis->size);
    span.first = span.count ? start + span.first * axis->dilation : 0;
  } else {
    span.first = place * axis->size / axis->count;
    span.count = ((place + 1) * axis->size + axis->count - 1) / axis->count - span.first;
  }
  return span;
}

/* The same, unless there is a table of where the windows start, with this axis's from starts[row] on. */
WK_INLINE wk_span wk_pooled_span(const wk_axis *axis, int64_t place, const int64_t *starts, int64_t row) {
  if (!starts) return wk_span_at(axis, place);
  wk_span span = {starts[row + place], axis->kernel};
  return span;
}

/* Planes or rows that share one walk over their taps, so that they fill a vector. Of `count`, as many as can go in
   whole bundles do, and each of the rest is a bundle of copies of itself, with a step of 0. */
enum { WK_BUNDLE = 8 };
typedef struct wk_bundle {
  int64_t first, step;
} wk_bundle;

#ifdef __CUDACC_RTC__
#define WK_EACH_MEMBER(member) for (int member = 0; member < WK_BUNDLE; member++)
#else
#define WK_EACH_MEMBER(member) _Pragma("omp simd") for (int member = 0; member < WK_BUNDLE; member++)
#endif

WK_INLINE int64_t wk_bundles(int64_t count) { return count / WK_BUNDLE + count % WK_BUNDLE; }

WK_INLINE wk_bundle wk_bundle_at(int64_t index, int64_t count) {
  const int64_t whole = count / WK_BUNDLE;
  wk_bundle bundle = {index < whole ? index * WK_BUNDLE : index + whole * (WK_BUNDLE - 1), index < whole};
  return bundle;
}

#endif
