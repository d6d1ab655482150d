/* Noise for training. */
#include "core/scalar/math.h"
#include "ops/pointwise.h"
#include "ops/random/generator.h"

WK_FAMILY(dropout, "Dropout")

/* A variant is how many dimensions of a channel are dropped together, or one of these. */
enum { ELEMENTS = 0, WHOLE_CHANNELS = -1 };

/* `value` for what is kept and 0 for what is dropped, in a shape that broadcasts to the input's. */
static wk_tensor *kept(const wk_call *call, double value) {
  const wk_tensor *input = call->arg[0].tensor;
  int together = call->op->variant;
  if (!wk_check_inexact(input)) return NULL;
  wk_dtype dtype = wk_real_dtype(input->dtype);
  wk_dims shape = wk_dims_of(wk_shape(input));
  /* As in PyTorch, dropout2d takes three dimensions as a batch of rows, and the others as channels with no batch. */
  int leading = together > 0 && together != 2 && input->ndim != together + 2 ? 1 : 2;
  for (int d = leading; d < shape.count; d++) shape.at[d] = 1;
  wk_tensor *out = together == ELEMENTS ? wk_tensor_new_like(input, dtype, WK_PRESERVE_FORMAT)
                                        : wk_tensor_new(wk_list(&shape), dtype, input->device);
  if (together != ELEMENTS && !wk_check_ndim(input, together == 3 ? 1 : 2, WK_MAX_DIMS)) return NULL;
  return wk_draw_coins(NULL, out, 1 - call->arg[1].real, value);
}

static bool check_dropout(const wk_call *call) {
  return wk_check_probability("p", call->arg[1].real) &&
         (call->op->variant != 1 || wk_check_ndim(call->arg[0].tensor, 2, 3));
}

static bool drops_nothing(const wk_call *call) { return !call->arg[2].integer || call->arg[1].real == 0; }

static wk_tensor *dropout(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor;
  double p = call->arg[1].real;
  if (!check_dropout(call)) return NULL;
  return drops_nothing(call) ? input : wk_mul(input, kept(call, p < 1 ? 1 / (1 - p) : 0));
}

#define DROPOUT(training) "Tensor input, float p=0.5, bool training=" #training ", bool inplace=false"

WK_OPERATOR(dropout, DROPOUT(true), .names = "nn.functional.dropout dropout", .run = dropout, .variant = ELEMENTS,
            .doc = "Zeroes each element with probability p, and scales the rest to keep the mean.")
WK_OPERATOR(dropout1d, DROPOUT(true), .names = "nn.functional.dropout1d", .run = dropout, .variant = 1,
            .doc = "Dropout of whole one-dimensional channels.")
WK_OPERATOR(dropout2d, DROPOUT(true), .names = "nn.functional.dropout2d", .run = dropout, .variant = 2,
            .doc = "Dropout of whole two-dimensional channels.")
WK_OPERATOR(dropout3d, DROPOUT(true), .names = "nn.functional.dropout3d", .run = dropout, .variant = 3,
            .doc = "Dropout of whole three-dimensional channels.")

/* What is dropped takes SELU's lowest value, and an affine map then restores the mean and the variance. */
static wk_tensor *alpha_dropout(wk_call *call) {
  const double depth = 1.7580993408473766;
  wk_tensor *input = call->arg[0].tensor;
  double p = call->arg[1].real;
  if (!check_dropout(call)) return NULL;
  if (drops_nothing(call)) return input;
  double scale = p < 1 ? 1 / sqrt((depth * depth * p + 1) * (1 - p)) : 0;
  wk_tensor *gains = kept(call, scale);
  return WK_CALL(addcmul, wk_add(depth * scale * (p - 1), gains, depth), input, gains);
}
WK_OPERATOR(alpha_dropout, DROPOUT(false), .names = "nn.functional.alpha_dropout alpha_dropout", .run = alpha_dropout,
            .variant = ELEMENTS, .doc = "Dropout that keeps the mean and the variance of SELU's outputs.")
WK_OPERATOR(feature_alpha_dropout, DROPOUT(false), .names = "nn.functional.feature_alpha_dropout", .run = alpha_dropout,
            .variant = WHOLE_CHANNELS, .doc = "Alpha dropout of whole channels.")

WK_MAP(gumbel, FLOAT, -wk_math_log(-wk_math_log(x)))

static wk_tensor *gumbel_softmax(wk_call *call) {
  wk_tensor *logits = call->arg[0].tensor;
  int64_t dim = call->arg[4].integer;
  wk_tensor *units = wk_check_floating(logits) ? wk_draw_units(NULL, logits) : NULL;
  if (!units) return NULL;
  wk_tensor *noise = wk_map(&gumbel_kernel, units->dtype, logits->dtype, WK_TENSORS(units), WK_NO_CONSTANTS, NULL);
  wk_tensor *soft = wk_softmax(wk_div(wk_add(logits, noise), call->arg[1].real), dim);
  if (!call->arg[2].integer) return soft;
  wk_tensor *hard = wk_scatter(wk_zeros_like(soft), dim, wk_argmax(soft, dim, true), wk_ones_like(soft));
  return wk_add(hard, wk_sub(soft, wk_detach(soft)));
}
WK_OPERATOR(gumbel_softmax, "Tensor logits, float tau=1, bool hard=false, float eps=1e-10, dim dim=-1",
            .names = "nn.functional.gumbel_softmax", .run = gumbel_softmax,
            .doc = "A differentiable draw of a category. If `hard` it is one-hot, with the soft draw's gradient.")
