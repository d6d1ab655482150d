#include "ops/images/window.h"

#include "ops/support.h"

bool wk_read_spatial(const char *parameter, wk_ints given, int dims, int64_t least, int64_t *values) {
  if (given.count != 1 && given.count != dims)
    return wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected one number%s but got %s",
                             dims > 1 ? wk_text(" or %d", dims) : "", wk_ints_text(given));
  for (int d = 0; d < dims; d++) {
    values[d] = given.at[given.count == 1 ? 0 : d];
    if (!wk_check_at_least(parameter, values[d], least)) return false;
    if (values[d] > INT32_MAX)
      return wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected less than 2^31 but got %" PRId64, values[d]);
  }
  return true;
}

bool wk_window_read(wk_window *window, wk_window_arguments arguments) {
  int64_t kernel[WK_AXES], stride[WK_AXES], padding[WK_AXES], dilation[WK_AXES];
  int dims = arguments.dims;
  if (!wk_read_spatial("kernel_size", arguments.kernel, dims, 1, kernel) ||
      !wk_read_spatial("stride", arguments.stride.count ? arguments.stride : arguments.kernel, dims, 1, stride) ||
      !wk_read_spatial("padding", arguments.padding, dims, 0, padding) ||
      !wk_read_spatial("dilation", arguments.dilation, dims, 1, dilation))
    return false;
  for (int a = 0, d = dims - WK_AXES; a < WK_AXES; a++, d++)
    window->axis[a] =
        d < 0 ? (wk_axis){1, 1, 1, 1, 0, 1} : (wk_axis){1, 1, kernel[d], stride[d], padding[d], dilation[d]};
  return true;
}

static int64_t reach(const wk_axis *axis) { return axis->dilation * (axis->kernel - 1) + 1; }

int64_t wk_places(const wk_axis *axis, bool overhang) {
  int64_t room = axis->size + 2 * axis->padding - reach(axis) + (overhang ? axis->stride - 1 : 0);
  if (room < 0) return 0;
  int64_t last = room / axis->stride;
  return overhang && last * axis->stride >= axis->size + axis->padding ? last : last + 1;
}

bool wk_window_fit(wk_window *window, wk_ints sizes, bool overhang, const wk_tensor *culprit) {
  wk_axis *axis = wk_first_axis(window, sizes.count);
  for (int d = 0; d < sizes.count; d++, axis++) {
    axis->size = sizes.at[d];
    axis->count = wk_places(axis, overhang);
    if (axis->count < 1)
      return wk_fail_tensor(culprit, WK_SHAPE_ERROR,
                            "A window that spans %" PRId64 " does not fit spatial dimension %d of %s with a padding of "
                            "%" PRId64 WK_HINT "use a larger input, more padding or a smaller kernel",
                            reach(axis), d + 1, wk_ints_text(sizes), axis->padding);
  }
  return true;
}

wk_window wk_window_of(wk_ints ints) {
  wk_window window;
  memcpy(&window, ints.at, sizeof window);
  return window;
}

bool wk_check_image(const wk_tensor *tensor, int dims) {
  static const char *const space[WK_AXES] = {"length", "height, width", "depth, height, width"};
  if (tensor->ndim != dims + 1 && tensor->ndim != dims + 2)
    return wk_fail_tensor(tensor, WK_SHAPE_ERROR,
                          "Expected a shape {batch, channels, %s}, with or without the batch, but got %s",
                          space[dims - 1], wk_shape_text(tensor));
  for (int d = tensor->ndim - dims - 1; d < tensor->ndim; d++)
    if (!tensor->sizes[d])
      return wk_fail_tensor(tensor, WK_SHAPE_ERROR, "Expected no empty dimension but the batch, and got the shape %s",
                            wk_shape_text(tensor));
  return true;
}
