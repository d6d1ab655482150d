/* Copies of a tensor in which one of its views has new values. */
#include "ops/shape/shape.h"

WK_FAMILY(replacing, "Replacing part of a tensor")

static wk_tensor *patched(wk_tensor *copy, wk_tensor *view, wk_tensor *src) {
  return view && wk_check_shape(src, wk_shape(view)) && wk_copy_(view, src) ? copy : NULL;
}

static wk_tensor *select_scatter(wk_call *call) {
  wk_tensor *copy = wk_clone(call->arg[0].tensor);
  return patched(copy, wk_select(copy, call->arg[2], call->arg[3]), call->arg[1].tensor);
}
WK_OPERATOR(select_scatter, "Tensor self, Tensor src, dim dim, position index", .run = select_scatter,
            .doc = "A copy with src in place of what select views.")

static wk_tensor *slice_scatter(wk_call *call) {
  wk_tensor *copy = wk_clone(call->arg[0].tensor);
  return patched(copy, wk_slice(copy, call->arg[2], call->arg[3], call->arg[4], call->arg[5]), call->arg[1].tensor);
}
WK_OPERATOR(slice_scatter, "Tensor self, Tensor src, dim dim=1, position start=1, position end_=-1, int step=1",
            .run = slice_scatter, .doc = "A copy with src in place of what slice views.")

static wk_tensor *diagonal_scatter(wk_call *call) {
  wk_tensor *copy = wk_clone(call->arg[0].tensor);
  return patched(copy, wk_diagonal(copy, call->arg[2], call->arg[3], call->arg[4]), call->arg[1].tensor);
}
WK_OPERATOR(diagonal_scatter, "Tensor self, Tensor src, int offset=0, dim dim1=1, dim dim2=2", .run = diagonal_scatter,
            .doc = "A copy with src in place of what diagonal views.")

/* The strides and the offset refer to the storage, so it is the storage that is copied. */
static wk_tensor *as_strided_scatter(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_tensor *storage =
      wk_clone(wk_as_strided(self, WK_INTS(self->storage->bytes / wk_element_size(self)), WK_INTS(1), 0));
  wk_value offset = wk_given(call->arg[4]) ? call->arg[4] : wk_box_integer(self->offset);
  storage = patched(storage, wk_as_strided(storage, call->arg[2], call->arg[3], offset), call->arg[1].tensor);
  return wk_as_strided(storage, wk_shape(self), wk_strides(self), self->offset);
}
WK_OPERATOR(as_strided_scatter, "Tensor self, Tensor src, ints size, ints stride, int storage_offset=None",
            .run = as_strided_scatter, .doc = "A copy with src in place of what as_strided views.")
