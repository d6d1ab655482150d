/* Resizing images. */
#include "ops/functions.h"
#include "ops/images/resample.h"
#include "ops/support.h"

WK_FAMILY(interpolate, "Resizing")

#define MODES "{nearest|nearest-exact|area|linear|bilinear|trilinear|bicubic}"

static const struct mode {
  const char *name;
  int dims; /* 0 for any number */
  int rule, antialiased;
} modes[] = {
    {"nearest", 0, WK_TAPS_NEAREST, 0},
    {"nearest-exact", 0, WK_TAPS_NEAREST_EXACT, 0},
    {"area", 0, WK_TAPS_MEAN, 0},
    {"linear", 1, WK_TAPS_LINEAR, 0},
    {"bilinear", 2, WK_TAPS_LINEAR, WK_TAPS_SMOOTH_LINEAR},
    {"trilinear", 3, WK_TAPS_LINEAR, 0},
    {"bicubic", 2, WK_TAPS_CUBIC, WK_TAPS_SMOOTH_CUBIC},
};

enum { INPUT, SIZE, SCALE_FACTOR, MODE, ALIGN_CORNERS, RECOMPUTE, ANTIALIAS };

static bool check_mode(const wk_value *arg, const struct mode *mode, int dims) {
  const wk_tensor *input = arg[INPUT].tensor;
  if (mode->dims && mode->dims != dims)
    return wk_fail_parameter("mode", WK_VALUE_ERROR,
                             "Mode \"%s\" is for an input of %d dimensions, and this has the shape %s" WK_HINT
                             "the batch and the channels come first",
                             mode->name, mode->dims + 2, wk_shape_text(input));
  if (!mode->dims && wk_given(arg[ALIGN_CORNERS]))
    return wk_fail_parameter("align_corners", WK_VALUE_ERROR, "Mode \"%s\" has no corners to align", mode->name);
  if (!mode->antialiased && arg[ANTIALIAS].integer)
    return wk_fail_parameter("antialias", WK_VALUE_ERROR, "Only the modes \"bilinear\" and \"bicubic\" antialias");
  return (input->dtype == WK_UINT8 && mode->rule != WK_TAPS_MEAN) || wk_check_floating(input);
}

static bool read_sizes(const wk_value *arg, int dims, int64_t *sizes) {
  wk_reals factors = arg[SCALE_FACTOR].reals;
  if (wk_given(arg[SIZE]) == wk_given(arg[SCALE_FACTOR]))
    return wk_fail(WK_VALUE_ERROR, "Expected either a size or a scale_factor");
  if (wk_given(arg[SIZE]) && arg[RECOMPUTE].integer)
    return wk_fail_parameter("recompute_scale_factor", WK_VALUE_ERROR, "There is no scale_factor to recompute");
  if (wk_given(arg[SIZE])) return wk_read_spatial("size", arg[SIZE].ints, dims, 1, sizes);
  if (factors.count != 1 && factors.count != dims)
    return wk_fail_parameter("scale_factor", WK_VALUE_ERROR, "Expected one factor or %d but got %d", dims,
                             factors.count);
  for (int d = 0; d < dims; d++) {
    double factor = factors.at[factors.count > 1 ? d : 0], size = (double)arg[INPUT].tensor->sizes[2 + d] * factor;
    if (!(size >= 1 && size <= INT32_MAX))
      return wk_fail_parameter("scale_factor", WK_VALUE_ERROR, "A factor of %s gives a size that is not from 1 to 2^31",
                               wk_number_text(factor));
    sizes[d] = (int64_t)size;
  }
  return true;
}

static wk_tensor *interpolate(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *input = arg[INPUT].tensor;
  const struct mode *mode = &modes[arg[MODE].integer];
  int dims = input->ndim - 2;
  int64_t sizes[WK_AXES];
  if (!wk_check_ndim(input, 3, 2 + WK_AXES) || !wk_check_image(input, dims) || !check_mode(arg, mode, dims) ||
      !read_sizes(arg, dims, sizes))
    return NULL;
  wk_resampling how = {.dims = dims,
                       .rule = arg[ANTIALIAS].integer ? mode->antialiased : mode->rule,
                       .align_corners = arg[ALIGN_CORNERS].integer};
  wk_reals factors = arg[SCALE_FACTOR].reals;
  for (int d = 0, a = WK_AXES - dims; d < dims; d++, a++) {
    double size = (double)input->sizes[2 + d], count = (double)sizes[d];
    how.window.axis[a] = (wk_axis){.size = input->sizes[2 + d], .count = sizes[d], .kernel = 1, .dilation = 1};
    if (how.align_corners)
      how.scales[a] = count > 1 ? (size - 1) / (count - 1) : 0;
    else
      how.scales[a] =
          factors.count && !arg[RECOMPUTE].integer ? 1 / factors.at[factors.count > 1 ? d : 0] : size / count;
  }
  return wk_resample(input, &how);
}

WK_OPERATOR(interpolate,
            "Tensor input, ints size=None, floats scale_factor=None, " MODES " mode=nearest, bool align_corners=None, "
            "bool recompute_scale_factor=None, bool antialias=false",
            .names = "nn.functional.interpolate nn.functional.upsample", .run = interpolate,
            .doc = "Resizes the dimensions after the batch and the channels, to a size or by a factor.")
