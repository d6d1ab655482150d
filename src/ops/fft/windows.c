#include "core/scalar/trigonometry.h"
#include "ops/pointwise.h"
#include "ops/shape/shape.h"

WK_FAMILY(window_functions, "Window functions")

/* x / y runs from -1 to 1 across a window. */
WK_MAP(cosine_window, WIDE, a - c + wk_modest_cos(x / y * WK_PI) * (b + 2 * c * wk_modest_cos(x / y * WK_PI)))
WK_MAP(triangle_window, WIDE, 1 - fabs(x / y))

/* Fills `out` from x and y. */
typedef wk_tensor *profile(wk_tensor *out, wk_tensors ratio, const wk_value *parameters);

static wk_tensor *fill(wk_tensor *out, const wk_kernel *kernel, wk_tensors ratio, wk_reals constants) {
  return WK_RUN(WK_MAP_ELEMENTS, kernel, WK_FLOAT64, WK_TENSORS(out), ratio, .reals = constants);
}

static wk_tensor *hann(wk_tensor *out, wk_tensors ratio, WK_UNUSED const wk_value *parameters) {
  return fill(out, &cosine_window_kernel, ratio, WK_REALS(0.5, 0.5, 0));
}
static wk_tensor *hamming(wk_tensor *out, wk_tensors ratio, const wk_value *parameters) {
  return fill(out, &cosine_window_kernel, ratio, WK_REALS(parameters[0].real, parameters[1].real, 0));
}
static wk_tensor *blackman(wk_tensor *out, wk_tensors ratio, WK_UNUSED const wk_value *parameters) {
  return fill(out, &cosine_window_kernel, ratio, WK_REALS(0.42, 0.5, 0.08));
}
static wk_tensor *bartlett(wk_tensor *out, wk_tensors ratio, WK_UNUSED const wk_value *parameters) {
  return fill(out, &triangle_window_kernel, ratio, WK_NO_CONSTANTS);
}

static wk_tensor *kaiser(wk_tensor *out, wk_tensors ratio, const wk_value *parameters) {
  wk_tensor *x = wk_div(wk_cast(ratio.at[0], WK_FLOAT64), ratio.at[1]);
  wk_tensor *beta = wk_full(WK_NO_INTS, fabs(parameters[0].real), WK_FLOAT64, out->device);
  wk_tensor *at = wk_mul(wk_sqrt(wk_sub(1, wk_square(x))), beta);
  return wk_assign(out, wk_mul(wk_div(WK_CALL(i0e, at), WK_CALL(i0e, beta)), wk_exp(wk_sub(at, beta))));
}

/* A periodic window is a symmetric one of one more point, without its last. */
static wk_tensor *window(const wk_call *call, profile *shape, int parameters) {
  int64_t length = call->arg[0].integer;
  wk_options options = wk_merge_options(wk_default_options(wk_default_dtype()), &call->arg[2 + parameters]);
  if (!wk_check_at_least("window_length", length, 0)) return NULL;
  if (!wk_is_floating(options.dtype))
    return wk_fail_parameter("dtype", WK_TYPE_ERROR, "Expected a floating dtype but got %s",
                             wk_dtypes[options.dtype].name);
  wk_tensor *result = wk_new(WK_INTS(length), options);
  if (!result || length <= 1) return wk_assign(result, wk_integer(1));
  int64_t span = length - !call->arg[1].integer;
  return shape(result, WK_TENSORS(wk_counting(-span, 2, length, options.device), wk_integer(span)), &call->arg[2]);
}

#define WINDOW(name, parameters, count, text)                                                                          \
  static wk_tensor *name##_window(wk_call *call) { return window(call, name, count); }                                 \
  WK_OPERATOR(name##_window, "int window_length, bool periodic=true, " parameters "*, " WK_OPTIONS,                    \
              .run = name##_window, .doc = text)

WINDOW(hann, "", 0, "A raised cosine that starts from 0.")
WINDOW(hamming, "float alpha=0.54, float beta=0.46, ", 2, "A raised cosine that starts from alpha - beta.")
WINDOW(blackman, "", 0, "Blackman's sum of two cosines.")
WINDOW(bartlett, "", 0, "A triangle that starts from 0.")
WINDOW(kaiser, "float beta=12, ", 1, "Kaiser's window, which narrows as beta grows.")
