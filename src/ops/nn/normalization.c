#include "ops/nn/normalization.h"

bool wk_check_channels(const wk_tensor *input) {
  return wk_check_floating(input) && wk_check_ndim(input, 2, WK_MAX_DIMS);
}

bool wk_check_affine(const wk_tensor *parameter, wk_ints shape, const wk_tensor *input) {
  return wk_check_shape(parameter, shape) &&
         (parameter->dtype == wk_dtypes[input->dtype].compute || wk_check_dtype(parameter, input->dtype));
}

wk_standard wk_standardize(wk_tensor *x, wk_ints dims, bool centre, double eps) {
  x = wk_widened(x);
  if (centre) x = wk_sub(x, wk_mean(x, dims, true));
  wk_tensor *rstd = wk_rsqrt(wk_add(wk_mean(wk_square(x), dims, true), eps));
  return (wk_standard){wk_mul(x, rstd), rstd, dims, centre};
}

wk_tensor *wk_standardize_gradient(const wk_standard *standard, wk_tensor *grad) {
  wk_tensor *slope = wk_mean(wk_mul(grad, standard->normal), standard->dims, true);
  if (standard->centre) grad = wk_sub(grad, wk_mean(grad, standard->dims, true));
  return wk_mul(wk_sub(grad, wk_mul(standard->normal, slope)), standard->rstd);
}
