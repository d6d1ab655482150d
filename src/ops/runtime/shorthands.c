/* Names that PyTorch keeps for a special case of another operator. */
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(shorthands, "Shorthands")

static wk_tensor *narrow_copy(wk_call *call) {
  const wk_value *arg = call->arg;
  return wk_clone(wk_narrow(arg[0].tensor, arg[1].integer, arg[2].integer, arg[3].integer), WK_CONTIGUOUS_FORMAT);
}
WK_OPERATOR(narrow_copy, "Tensor self, dim dim, position start, int length", .run = narrow_copy,
            .doc = "As narrow, but a copy.")

static wk_tensor *scalar_tensor(wk_call *call) {
  wk_tensor *value = call->arg[0].tensor;
  if (!wk_check_ndim(value, 0, 0)) return NULL;
  return wk_assign(wk_new(WK_NO_INTS, wk_merge_options(wk_default_options(wk_default_dtype()), call->arg + 1)), value);
}
WK_OPERATOR(scalar_tensor, "Operand s, *, " WK_OPTIONS, .run = scalar_tensor, .flags = WK_CONSTANT,
            .doc = "A 0-dim tensor that holds a number.")

static wk_tensor *upsample(wk_call *call) {
  const wk_value *arg = call->arg;
  if (!call->op->variant) return WK_CALL(interpolate, arg[0], arg[1], arg[2], "nearest");
  return WK_CALL(interpolate, arg[0], arg[1], arg[2], "bilinear", wk_box_bool(true));
}

#define UPSAMPLE "Tensor input, ints size=None, floats scale_factor=None"
WK_OPERATOR(upsample_nearest, UPSAMPLE, .names = "nn.functional.upsample_nearest", .run = upsample,
            .doc = "As interpolate in the mode nearest.")
WK_OPERATOR(upsample_bilinear, UPSAMPLE, .names = "nn.functional.upsample_bilinear", .run = upsample, .variant = 1,
            .doc = "As interpolate in the mode bilinear, with the corners aligned.")

static wk_tensor *vander(wk_call *call) {
  wk_tensor *x = call->arg[0].tensor;
  if (!wk_check_ndim(x, 1, 1)) return NULL;
  int64_t columns = wk_given(call->arg[1]) ? call->arg[1].integer : x->numel;
  if (!wk_check_at_least("N", columns, 0)) return NULL;
  wk_tensor *rising = wk_narrow(WK_CALL(linalg_vander, x, columns < 2 ? 2 : columns), 1, 0, columns);
  return call->arg[2].integer ? rising : wk_flip(rising, 1);
}
WK_OPERATOR(vander, "Tensor x, int N=None, bool increasing=false", .run = vander,
            .doc = "A matrix whose N columns are powers of a vector, falling to the power 0 unless `increasing`.")

static wk_tensor *to_dense(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_given(call->arg[1]) ? wk_cast(self, call->arg[1].dtype) : self;
}
WK_OPERATOR(to_dense, "Tensor self, dtype dtype=None", .names = "Tensor.to_dense", .run = to_dense,
            .doc = "The tensor itself, as none is sparse.")
