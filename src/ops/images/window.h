/* What convolution, pooling and resampling share: reading a window's arguments, and the layout of images. */
#ifndef WK_OPS_WINDOW_H
#define WK_OPS_WINDOW_H

#include "core/scalar/window.h"
#include "ops/operator.h"

/* A window's arguments, each with one number or one for every dimension. An empty stride is the kernel's size. */
typedef struct wk_window_arguments {
  int dims;
  wk_ints kernel, stride, padding, dilation;
} wk_window_arguments;

/* Gives a parameter's number for each of `dims` dimensions, from `least` up to 2^31 - 1. */
bool wk_read_spatial(const char *parameter, wk_ints given, int dims, int64_t least, int64_t *values);

/* Checks the arguments and sets all but the sizes and the counts. */
bool wk_window_read(wk_window *window, wk_window_arguments arguments);

/* The axis of the first of `dims` spatial dimensions. */
static inline wk_axis *wk_first_axis(wk_window *window, int dims) { return window->axis + WK_AXES - dims; }

/* How many places fit. With `overhang` the last may pass the padding, so long as it starts on an element. */
int64_t wk_places(const wk_axis *axis, bool overhang);

/* Sets the sizes, and counts the places. If none fits, the ShapeError blames `culprit`. */
bool wk_window_fit(wk_window *window, wk_ints sizes, bool overhang, const wk_tensor *culprit);

static inline wk_ints wk_window_ints(const wk_window *window) {
  return (wk_ints){(const int64_t *)window, sizeof *window / sizeof(int64_t)};
}
wk_window wk_window_of(wk_ints ints);

static inline wk_ints wk_last_sizes(const wk_tensor *tensor, int dims) {
  return (wk_ints){tensor->sizes + tensor->ndim - dims, dims};
}

/* That a tensor is [channels, space...] or [batch, channels, space...], with only its batch allowed to be empty. */
bool wk_check_image(const wk_tensor *tensor, int dims);

/* The elements under each tap at each place, as [batch, channels * taps, places], from [batch, channels, space...];
   and the adjoint, which sums them back into `dims` spatial dimensions. Both are recorded. */
wk_tensor *wk_to_patches(wk_tensor *image, const wk_window *window);
wk_tensor *wk_from_patches(wk_tensor *patches, const wk_window *window, int dims);

#endif
