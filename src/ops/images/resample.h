/* Average pooling and interpolation are separable: each is a banded linear map along one dimension after another. */
#ifndef WK_OPS_RESAMPLE_H
#define WK_OPS_RESAMPLE_H

#include "core/scalar/resample.h"
#include "ops/images/window.h"

typedef struct wk_resampling {
  wk_window window; /* of which interpolation needs only the sizes and the counts */
  int dims;
  int rule; /* WK_TAPS_MAXIMUM has no gradient, and is for calls that are not recorded */
  bool align_corners;
  double scales[WK_AXES]; /* for interpolation: the distance between places, in elements */
} wk_resampling;

/* Resamples the last dimensions into a new tensor of the same dtype and format. Bytes are rounded and clamped. */
wk_tensor *wk_resample(wk_tensor *image, const wk_resampling *how);

#endif
