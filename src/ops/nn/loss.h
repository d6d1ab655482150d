/* What the losses share: the reduction argument, and the last step that applies it. */
#ifndef WK_OPS_LOSS_H
#define WK_OPS_LOSS_H

#include "ops/functions.h"
#include "ops/support.h"

typedef enum wk_loss_reduction { WK_LOSS_NONE, WK_LOSS_MEAN, WK_LOSS_SUM } wk_loss_reduction;

/* Pieces of signatures. PyTorch's older spelling of the reduction still holds two places among the arguments. */
#define WK_REDUCTION "{none|mean|sum} reduction=mean"
#define WK_REDUCTIONS "bool size_average=None, bool reduce=None, " WK_REDUCTION

/* Reads the three, which some signatures do not keep together. */
static inline wk_loss_reduction wk_chosen_reduction(wk_value size_average, wk_value reduce, wk_value reduction) {
  if (wk_given(reduce) && !reduce.integer) return WK_LOSS_NONE;
  if (wk_given(size_average) && !size_average.integer) return WK_LOSS_SUM;
  return wk_given(size_average) || wk_given(reduce) ? WK_LOSS_MEAN : (wk_loss_reduction)reduction.integer;
}

/* `arguments` points at those of WK_REDUCTIONS. */
static inline wk_loss_reduction wk_reduction_at(const wk_value *arguments) {
  return wk_chosen_reduction(arguments[0], arguments[1], arguments[2]);
}

/* Losses are computed widened, and rounded to `dtype` once, after the reduction. */
static inline wk_tensor *wk_reduce_losses(wk_tensor *losses, wk_loss_reduction reduction, wk_dtype dtype) {
  if (reduction != WK_LOSS_NONE) losses = reduction == WK_LOSS_MEAN ? wk_mean(losses) : wk_sum(losses);
  return wk_cast(losses, wk_inexact_dtype(dtype));
}

static inline wk_tensor *wk_weighted(wk_tensor *losses, wk_tensor *weight) {
  return weight == WK_NONE ? losses : wk_mul(losses, weight);
}

#define WK_LOSS(name, signature, text)                                                                                 \
  WK_OPERATOR(name, signature, .names = "nn.functional." #name, .run = name, .autocast = WK_FULL, .doc = text)

#endif
