/* The three faces of one trilinear form, sum(convolution(input, weight) * output). Each gives the form's gradient in
   one operand from the other two, so the gradient of any face is another face. */
#ifndef WK_OPS_CONVOLVE_H
#define WK_OPS_CONVOLVE_H

#include "ops/images/window.h"

/* A convolution's whole geometry. The window's padding is what goes before; its sizes and counts decide the rest. */
typedef struct wk_convolution {
  wk_window window;
  int64_t groups;
} wk_convolution;

/* Operands are checked, real and batched, with one dtype. Bias may be WK_NONE. */
wk_tensor *wk_convolve(wk_tensor *input, wk_tensor *weight, wk_tensor *bias, const wk_convolution *plan);
wk_tensor *wk_convolve_transposed(wk_tensor *output, wk_tensor *weight, wk_tensor *bias, const wk_convolution *plan);
/* With one group, by the blocks of a weight of this shape. */
wk_tensor *wk_convolve_quantized(wk_tensor *input, wk_tensor *blocks, wk_ints shape, wk_tensor *bias,
                                 const wk_convolution *plan);

#endif
