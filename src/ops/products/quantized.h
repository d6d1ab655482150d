/* Weights that are stored as blocks of small integers, as core/scalar/quantized.h describes. */
#ifndef WK_OPS_QUANTIZED_H
#define WK_OPS_QUANTIZED_H

#include "ops/operator.h"

/* That these are the blocks of a weight of this shape: [outputs, inputs, taps...]. */
bool wk_check_blocks(const wk_tensor *blocks, wk_ints shape);

#endif
