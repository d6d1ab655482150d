/* What the normalisations share. */
#ifndef WK_OPS_NORMALIZATION_H
#define WK_OPS_NORMALIZATION_H

#include "ops/reductions/reduction.h"

/* That an input is floating, with channels as its second dimension. */
bool wk_check_channels(const wk_tensor *input);
/* That a weight, bias or statistic is absent, or has this shape and the input's dtype. Halves may have float32 ones. */
bool wk_check_affine(const wk_tensor *parameter, wk_ints shape, const wk_tensor *input);

/* A vector of channels, in a shape that broadcasts against the input. This is recorded. */
static inline wk_tensor *wk_along_channels(wk_tensor *vector, const wk_tensor *input) {
  return wk_laid_along(vector, 1 - input->ndim);
}

/* Normalisation written in operators, and recorded, for gradients that will be differentiated again. */
typedef struct wk_standard {
  wk_tensor *normal, *rstd; /* (x - mean) * rstd, and 1 / sqrt(variance + eps); unless `centre`, the mean is 0 */
  wk_ints dims;
  bool centre;
} wk_standard;
wk_standard wk_standardize(wk_tensor *x, wk_ints dims, bool centre, double eps);
/* The gradient of x, from that of `normal`. */
wk_tensor *wk_standardize_gradient(const wk_standard *standard, wk_tensor *grad);

#endif
