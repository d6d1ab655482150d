/* Whole slices of a tensor, or single elements of it, chosen by a list of positions. */
#include "ops/indexing/selection.h"

WK_FAMILY(indexing, "Selecting by position")

static wk_selection selection_in(const wk_value *arg) {
  return (wk_selection){.dim = arg[1].integer, .positions = arg[2].tensors, .from_end = arg[3].integer};
}

static wk_tensor *take_at(wk_call *call) {
  return wk_read_selected(call, call->arg[0].tensor, selection_in(call->arg));
}
static wk_tensor *take_at_back(wk_backward *b, int argument) {
  return wk_put_at_(wk_zeros_shaped(b->arg[argument].tensor), b->arg[1], b->arg[2], b->arg[3], b->grad[0], true);
}
WK_OPERATOR(take_at, "Tensor self, dim dim, Tensors positions, bool from_end", .names = "", .run = take_at,
            .derivative = take_at_back, .saves = "positions", .doc = "See ops/indexing/selection.h.")

static wk_tensor *put_at(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_write_selected(call, self, selection_in(call->arg), wk_storable(call->arg[4].tensor, self),
                           call->arg[5].integer);
}
static wk_tensor *put_at_back(wk_backward *b, int argument) {
  if (argument > 0) return wk_take_at(b->grad[0], b->arg[1], b->arg[2], b->arg[3]);
  return b->arg[5].integer ? b->grad[0] : WK_CALL(put_at, b->grad[0], b->arg[1], b->arg[2], b->arg[3], 0, false);
}
WK_OPERATOR(put_at, "Tensor self, dim dim, Tensors positions, bool from_end, Operand values, bool adds", .names = "",
            .run = put_at, .derivative = put_at_back, .saves = "positions", .flags = WK_INPLACE,
            .doc = "See ops/indexing/selection.h.")

/* The index as a vector; or, for a tensor with no dimensions, as one position. */
static wk_tensor *index_for(const wk_tensor *self, wk_tensor *index) {
  if (!wk_check_ndim(index, 0, 1)) return NULL;
  if (self->ndim > 0) return index->ndim == 1 ? index : wk_view(index, WK_INTS(1));
  if (index->numel != 1)
    return wk_fail_tensor(index, WK_SHAPE_ERROR, "Expected one position for a 0-dim tensor but got %" PRId64,
                          index->numel);
  return wk_view(index, WK_NO_INTS);
}

static wk_tensor *index_select(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *index = index_for(self, call->arg[2].tensor);
  if (!index) return NULL;
  return wk_read_selected(call, self, (wk_selection){.dim = call->arg[1].integer, .positions = WK_TENSORS(index)});
}
static wk_tensor *index_select_back(wk_backward *b, int argument) {
  return WK_CALL_INPLACE(index_add, wk_zeros_shaped(b->arg[argument].tensor), b->arg[1], b->arg[2], b->grad[0]);
}
WK_OPERATOR(index_select, "Tensor self, dim dim, Positions index", .run = index_select, .derivative = index_select_back,
            .saves = "index", .doc = "The slices at the given positions of a dimension.")

/* Checks that `source` has a slice for each position, and gives it as many dimensions as self. */
static wk_tensor *slices_for(const wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *index = index_for(self, call->arg[2].tensor), *source = call->arg[3].tensor;
  if (!index || !wk_check_dtype(source, self->dtype)) return NULL;
  wk_dims shape = wk_dims_of(wk_shape(self));
  shape.at[call->arg[1].integer] = index->numel;
  if (self->ndim + source->ndim == 1 && source->numel == 1)
    source = wk_view(source, self->ndim ? WK_INTS(1) : WK_NO_INTS);
  return source && wk_check_shape(source, wk_list(&shape)) ? source : NULL;
}

static wk_tensor *put_slices(wk_call *call, bool from_end, wk_tensor *values, bool adds) {
  if (!values) return NULL;
  wk_tensor *index = index_for(call->arg[0].tensor, call->arg[2].tensor);
  return index ? WK_FORWARD(call, put_at, call->arg[1], WK_TENSORS(index), from_end, values, adds) : NULL;
}

static wk_tensor *index_add(wk_call *call) {
  wk_tensor *source = slices_for(call);
  if (source && wk_given(call->arg[4])) source = wk_mul(source, wk_storable(call->arg[4].tensor, source));
  return put_slices(call, false, source, true);
}
WK_OPERATOR(index_add, "Tensor self, dim dim, Positions index, Tensor source, *, Operand alpha=None", .run = index_add,
            .flags = WK_INPLACE, .doc = "Adds the slices of source, times alpha, to those at the given positions.")

static wk_tensor *index_copy(wk_call *call) { return put_slices(call, false, slices_for(call), false); }
WK_OPERATOR(index_copy, "Tensor self, dim dim, Positions index, Tensor source", .run = index_copy, .flags = WK_INPLACE,
            .autocast = WK_WIDEST, .doc = "Replaces the slices at the given positions by those of source.")

static wk_tensor *index_fill(wk_call *call) {
  wk_tensor *value = call->arg[3].tensor;
  return put_slices(call, true, wk_check_fill_value(value, call->arg[0].tensor->dtype) ? value : NULL, false);
}
WK_OPERATOR(index_fill, "Tensor self, dim dim, Positions index, Operand value", .run = index_fill, .flags = WK_INPLACE,
            .doc = "Fills the slices at the given positions with one value.")

static wk_tensor *index_reduce(wk_call *call) {
  wk_tensor *source = slices_for(call);
  if (!source) return NULL;
  wk_dims upright = {.count = source->ndim};
  for (int d = 0; d < upright.count; d++) upright.at[d] = d == call->arg[1].integer ? source->sizes[d] : 1;
  wk_tensor *index = wk_expand(wk_view(call->arg[2].tensor, wk_list(&upright)), wk_shape(source));
  /* scatter_reduce lists sum, and then the same four. */
  return WK_FORWARD(call, scatter_reduce, call->arg[1], index, source, call->arg[4].integer + 1, call->arg[5]);
}
WK_OPERATOR(index_reduce,
            "Tensor self, dim dim, Positions index, Tensor source, {prod|mean|amax|amin} reduce, *, "
            "bool include_self=true",
            .run = index_reduce, .flags = WK_INPLACE,
            .doc = "Combines the slices of source with those at the given positions.")

static wk_tensor *take(wk_call *call) {
  return wk_take_at(wk_flatten(call->arg[0].tensor), 0, WK_TENSORS(call->arg[1].tensor), true);
}
WK_OPERATOR(take, "Tensor self, Positions index", .run = take,
            .doc = "The elements at the given positions, counting through the tensor in row-major order.")

static wk_tensor *put(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *index = call->arg[1].tensor, *source = call->arg[2].tensor;
  if (!wk_check_dtype(source, self->dtype)) return NULL;
  if (source->numel != index->numel)
    return wk_fail_tensor(source, WK_SHAPE_ERROR, "Expected a value for each of %" PRId64 " positions but got %" PRId64,
                          index->numel, source->numel);
  wk_values arguments =
      WK_VALUES(wk_flatten(self), 0, WK_TENSORS(index), true, wk_reshape(source, wk_shape(index)), call->arg[3]);
  if (call->destination == self && self->contiguous) return wk_invoke_inplace(&wk_op_put_at, arguments) ? self : NULL;
  return wk_view(wk_invoke(&wk_op_put_at, arguments), wk_shape(self));
}
WK_OPERATOR(put, "Tensor self, Positions index, Tensor source, bool accumulate=false", .run = put, .flags = WK_INPLACE,
            .doc = "Stores or adds values at the given positions, counting through the tensor in row-major order.")
