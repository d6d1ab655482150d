/* Gather and scatter, in which every element has a position of its own along one dimension. */
#include "core/scalar/fold.h"
#include "ops/indexing/selection.h"
#include "ops/pointwise.h"

WK_FAMILY(scatter, "Gathering and scattering")

/* The index must lie within `tensor`, in every dimension but `free_dim`. */
static bool check_index_fits(const wk_tensor *index, const wk_tensor *tensor, const char *name, int64_t free_dim) {
  if (index->numel == 0) return true;
  if ((index->ndim ? index->ndim : 1) != (tensor->ndim ? tensor->ndim : 1))
    return wk_fail_tensor(index, WK_SHAPE_ERROR, "Expected an index with the %d dimensions of %s but got shape %s",
                          tensor->ndim, name, wk_shape_text(index));
  for (int d = 0; d < index->ndim; d++)
    if (d != free_dim && index->sizes[d] > tensor->sizes[d])
      return wk_fail_tensor(index, WK_SHAPE_ERROR,
                            "An index of shape %s is larger in dimension %d than %s, of shape %s", wk_shape_text(index),
                            d + 1, name, wk_shape_text(tensor));
  return true;
}

static wk_selection selection_in(const wk_call *call) {
  return (wk_selection){.dim = call->arg[1].integer, .positions = {&call->arg[2].tensor, 1}, .per_element = true};
}

static wk_tensor *gather(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (!check_index_fits(call->arg[2].tensor, self, "self", call->arg[1].integer)) return NULL;
  return wk_read_selected(call, self, selection_in(call));
}
static wk_tensor *gather_back(wk_backward *b, int argument) {
  return WK_CALL_INPLACE(scatter_add, wk_zeros_shaped(b->arg[argument].tensor), b->arg[1], b->arg[2], b->grad[0]);
}
WK_OPERATOR(gather, "Tensor self, dim dim, Positions index, *, bool sparse_grad=false", .run = gather,
            .derivative = gather_back, .saves = "index",
            .doc = "For each element of index, the element at that position along a dimension.")

/* A position from the end as one from the front, where a is one more than the size. */
WK_MAP(count_from_front, INTEGER, x<0 && x + a> 0 ? x + a : x)

static wk_tensor *take_along_dim(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *indices = call->arg[1].tensor;
  if (!wk_given(call->arg[2])) return WK_CALL(take, self, wk_flatten(indices));
  int64_t dim = call->arg[2].integer;
  if (!wk_check_ndim(indices, self->ndim, self->ndim)) return NULL;
  wk_dims shape = wk_dims_of(wk_shape(self)), other = wk_dims_of(wk_shape(indices));
  shape.at[dim] = other.at[dim] = 1;
  if (!wk_broadcast_into(&shape, wk_list(&other), indices)) return NULL;
  shape.at[dim] = -1;
  indices = wk_map(&count_from_front_kernel, WK_INT64, WK_INT64, WK_TENSORS(indices),
                   WK_REALS((double)self->sizes[dim] + 1), NULL);
  return wk_gather(wk_expand(self, wk_list(&shape)), dim, wk_expand(indices, wk_list(&shape)));
}
WK_OPERATOR(take_along_dim, "Tensor self, Positions indices, dim dim=None", .run = take_along_dim,
            .doc = "As gather, with broadcasting: takes what argmax or argsort found.")

/* The corner of `src` that has the index's shape. */
static wk_tensor *cropped(wk_tensor *src, const wk_tensor *index) {
  if (!src || src->ndim == 0) return src;
  if (index->numel == 0) return wk_view(wk_narrow(src, 0, 0, 0), wk_shape(index));
  if (index->ndim == 0) return wk_select(src, 0, 0);
  for (int d = 0; src && d < index->ndim; d++)
    if (src->sizes[d] != index->sizes[d]) src = wk_narrow(src, d, 0, index->sizes[d]);
  return src;
}

/* Checks a scatter's first four arguments, and gives the values that it will write. */
static wk_tensor *values_to_scatter(const wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *index = call->arg[2].tensor, *src = call->arg[3].tensor;
  if (!check_index_fits(index, self, "self", call->arg[1].integer)) return NULL;
  if (src->ndim > 0 && !check_index_fits(index, src, "src", -1)) return NULL;
  return cropped(wk_storable(src, self), index);
}

/* The variant says whether to add. */
static wk_tensor *scatter(wk_call *call) {
  return wk_write_selected(call, call->arg[0].tensor, selection_in(call), values_to_scatter(call), call->op->variant);
}
static wk_tensor *scatter_back(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *index = b->arg[2].tensor, *src = b->arg[3].tensor;
  if (argument == 0) return b->op->variant ? grad : wk_scatter(grad, b->arg[1], index, 0);
  wk_tensor *gathered = wk_gather(grad, b->arg[1], index);
  if (src->ndim == 0 || wk_ints_equal(wk_shape(src), wk_shape(index))) return gathered;
  wk_tensor *whole = wk_zeros_shaped(src);
  return wk_copy_(cropped(whole, index), gathered) ? whole : NULL;
}

#define SCATTERS "Tensor self, dim dim, Positions index, "
WK_OPERATOR(scatter, SCATTERS "Operand src", .run = scatter, .derivative = scatter_back, .saves = "index",
            .flags = WK_INPLACE,
            .doc = "Stores each element of src at the position that index gives along a dimension.")
WK_OPERATOR(scatter_value, SCATTERS "Operand value", .names = "scatter", .run = scatter, .derivative = scatter_back,
            .saves = "index", .flags = WK_INPLACE, .doc = "Stores one value at the positions that index gives.")
WK_OPERATOR(scatter_add, SCATTERS "Operand src", .run = scatter, .variant = true, .derivative = scatter_back,
            .saves = "index", .flags = WK_INPLACE, .autocast = WK_WIDEST,
            .doc = "Adds each element of src at the position that index gives along a dimension.")

enum { SUM, PROD, MEAN, AMAX, AMIN };

/* out[..., size, lane] takes in[..., count, lane] at the positions in[1]. A lane belongs to one thread throughout,
   which is what spares these operations from having to be atomic. ints {multiplies, takes_larger} */
WK_KERNEL(combine_scattered, REAL, {
  const wk_array *out = &k->out[0], *src = &k->in[0], *index = &k->in[1];
  const int64_t along = out->ndim - 2, lane = along + 1;
  T *to = (T *)out->data + wk_offset(out, along, item);
  const T *from = (const T *)src->data + wk_offset(src, along, item);
  const int64_t *positions = (const int64_t *)index->data + wk_offset(index, along, item);
  for (int64_t j = 0; j < index->sizes[along]; j++) {
    if (index->strides[lane] == 0 && out->strides[lane] == 1 && src->strides[lane] == 1) {
      const int64_t at = wk_position(k, positions[j * index->strides[along]], out->sizes[along], false);
      if (at < 0) continue;
      const int64_t count = index->sizes[lane];
      const T *values = from + j * src->strides[along];
      T *row = to + at * out->strides[along];
      if (k->ints[0]) {
        WK_EACH_VECTOR_LANE (i, count) row[i] *= values[i];
      } else if (k->ints[1]) {
        WK_EACH_VECTOR_LANE (i, count) row[i] = WK_EXTREME(values[i], >, row[i]);
      } else {
        WK_EACH_VECTOR_LANE (i, count) row[i] = WK_EXTREME(values[i], <, row[i]);
      }
      continue;
    }
    WK_EACH_LANE (i, index->sizes[lane]) {
      const int64_t position = positions[j * index->strides[along] + i * index->strides[lane]];
      const int64_t at = wk_position(k, position, out->sizes[along], false);
      if (at < 0) continue;
      T *place = to + at * out->strides[along] + i * out->strides[lane];
      const T old = *place, value = from[j * src->strides[along] + i * src->strides[lane]];
      const T extreme = k->ints[1] ? (value > old ? value : old) : (value < old ? value : old);
      *place = k->ints[0] ? old * value : value != value ? value : extreme;
    }
  }
})

/* Views the tensor as [others..., dim, lane], with the index's sizes in all but dim. */
static wk_tensor *in_lanes(wk_tensor *tensor, const wk_tensor *index, int64_t dim) {
  if (!tensor) return NULL;
  wk_dims shape = wk_dims_of(wk_shape(index)), strides = wk_dims_of(wk_strides(tensor));
  int64_t size = tensor->sizes[dim], stride = tensor->strides[dim];
  if (dim == shape.count - 1) {
    if (!wk_splice(&shape, dim, 1, WK_INTS(size, 1)) || !wk_splice(&strides, dim, 1, WK_INTS(stride, 0))) return NULL;
  } else {
    wk_splice(&shape, dim, 1, WK_NO_INTS);
    wk_splice(&strides, dim, 1, WK_NO_INTS);
    wk_splice(&shape, shape.count - 1, 0, WK_INTS(size));
    wk_splice(&strides, strides.count - 1, 0, WK_INTS(stride));
  }
  return wk_restrided(tensor, wk_list(&shape), wk_list(&strides), 0);
}

static wk_tensor *scatter_combine(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *index = call->arg[2].tensor;
  int64_t dim = call->arg[1].integer, how = call->arg[4].integer;
  wk_dtype dtype = wk_dtypes[self->dtype].compute;
  wk_tensor *result = wk_assign(wk_tensor_new(wk_shape(self), dtype, self->device), self);
  if (index->numel == 0) return wk_cast(result, self->dtype);
  if (self->numel == 0)
    return wk_fail_tensor(index, WK_INDEX_ERROR, "A dimension of size 0 has no positions to select");
  int64_t lanes = dim == index->ndim - 1 ? 1 : wk_size(index, -1), cost = lanes * index->sizes[dim];
  wk_tensor *src = wk_cast(call->arg[3].tensor, dtype);
  bool ok = WK_RUN_ITEMS(combine_scattered, .dtype = dtype, .outputs = WK_TENSORS(in_lanes(result, index, dim)),
                         .inputs = WK_TENSORS(in_lanes(src, index, dim), in_lanes(index, index, dim)),
                         .ints = WK_INTS(how == PROD, how == AMAX), .items = index->numel / cost, .lanes = lanes,
                         .cost = cost);
  return ok ? wk_cast(result, self->dtype) : NULL;
}

/* Elements that tie for the extreme share its gradient. */
static wk_tensor *extreme_back(wk_backward *b, int argument) {
  wk_tensor *self = b->arg[0].tensor, *index = b->arg[2].tensor, *result = b->result[0];
  wk_tensor *self_wins = wk_cast(wk_eq(self, result), self->dtype);
  wk_tensor *src_wins = wk_cast(wk_eq(b->arg[3].tensor, wk_gather(result, b->arg[1], index)), self->dtype);
  wk_tensor *share = wk_div(b->grad[0], wk_scatter_add(self_wins, b->arg[1], index, src_wins));
  return argument == 0 ? wk_mul(self_wins, share) : wk_mul(src_wins, wk_gather(share, b->arg[1], index));
}

/* The product of the other factors is the whole product over this one, once the zeros are set apart and counted. */
static wk_tensor *product_back(wk_backward *b, int argument) {
  wk_tensor *self = b->arg[0].tensor, *index = b->arg[2].tensor, *src = b->arg[3].tensor;
  wk_tensor *self_zero = wk_cast(wk_eq(self, 0), self->dtype), *src_zero = wk_cast(wk_eq(src, 0), self->dtype);
  wk_tensor *self_factor = wk_add(self, self_zero), *src_factor = wk_add(src, src_zero);
  wk_tensor *zeros = wk_scatter_add(self_zero, b->arg[1], index, src_zero);
  wk_tensor *scaled = wk_mul(b->grad[0], WK_CALL(scatter_combine, self_factor, b->arg[1], index, src_factor, PROD));
  if (argument == 0) return wk_where(wk_eq(zeros, self_zero), wk_div(scaled, self_factor), 0);
  return wk_where(wk_eq(wk_gather(zeros, b->arg[1], index), src_zero),
                  wk_div(wk_gather(scaled, b->arg[1], index), src_factor), 0);
}

static wk_tensor *scatter_combine_back(wk_backward *b, int argument) {
  return b->arg[4].integer == PROD ? product_back(b, argument) : extreme_back(b, argument);
}
WK_OPERATOR(scatter_combine, SCATTERS "Tensor src, int how", .names = "", .run = scatter_combine,
            .derivative = scatter_combine_back, .saves = "self index src result",
            .doc = "The products and extremes of scatter_reduce, for a src of the index's shape.")

static wk_tensor *identity_of(int64_t how, wk_dtype dtype) {
  if (how != AMAX && how != AMIN) return wk_integer(how == PROD);
  if (wk_is_floating(dtype)) return wk_number(how == AMAX ? -INFINITY : INFINITY);
  if (dtype == WK_INT64) return wk_integer(how == AMAX ? INT64_MIN : INT64_MAX);
  return wk_integer((int64_t)(how == AMAX ? wk_dtypes[dtype].lowest : wk_dtypes[dtype].highest));
}

/* Reduces among the selected elements alone, where equal positions share the place of the first, and stores those. */
static wk_tensor *reduce_few_in_place(wk_call *call, wk_tensor *src, int64_t how, bool include_self) {
  wk_value dim = call->arg[1];
  wk_tensor *index = WK_CALL(atleast_1d, call->arg[2]), *before = wk_gather(call->arg[0], dim, index);
  wk_tensor *rows = WK_CALL(transpose, index, dim, -1), *order = before ? WK_CALL(argsort, rows, -1) : NULL;
  wk_tensor *firsts = wk_gather(order, -1, WK_CALL(searchsorted, wk_gather(rows, -1, order), rows));
  firsts = WK_CALL(transpose, firsts, dim, -1);
  wk_tensor *after = WK_CALL(scatter_reduce, before, dim, firsts, src, how, include_self);
  return WK_FORWARD(call, scatter, dim, index, wk_gather(after, dim, firsts));
}

static wk_tensor *reduce_into(wk_call *call, int64_t how, bool include_self) {
  wk_tensor *self = call->arg[0].tensor, *index = call->arg[2].tensor, *src = values_to_scatter(call);
  wk_value dim = call->arg[1];
  if (!src || (how != SUM && how != MEAN && !wk_check_real(self))) return NULL;
  if (how == SUM && include_self) return WK_FORWARD(call, scatter_add, dim, index, src);
  enum { COST_OF_SORTING = 32 };
  if (call->destination == self && index->numel > 0 && index->numel < self->numel / COST_OF_SORTING)
    return reduce_few_in_place(call, src, how, include_self);
  wk_tensor *start = include_self ? self : wk_scatter(self, dim, index, identity_of(how, self->dtype));
  if (how == SUM) return wk_scatter_add(start, dim, index, src);
  if (how == MEAN) {
    wk_tensor *counts = wk_full(wk_shape(self), include_self, WK_INT64, self->device);
    counts = wk_clamp(WK_CALL_INPLACE(scatter_add, counts, dim, index, 1), 1);
    wk_tensor *sums = wk_scatter_add(start, dim, index, src);
    return wk_cast(wk_is_inexact(self->dtype) ? wk_div(sums, counts) : WK_CALL(floor_divide, sums, counts),
                   self->dtype);
  }
  index = WK_CALL(atleast_1d, index);
  if (!index) return NULL;
  src = wk_expand(wk_on_device(src, self->device), wk_shape(index));
  wk_tensor *result = WK_CALL(scatter_combine, WK_CALL(atleast_1d, start), dim, index, src, how);
  return self->ndim > 0 ? result : wk_view(result, WK_NO_INTS);
}

static wk_tensor *scatter_reduce(wk_call *call) {
  return reduce_into(call, call->arg[4].integer, call->arg[5].integer);
}
WK_OPERATOR(scatter_reduce, SCATTERS "Tensor src, {sum|prod|mean|amax|amin} reduce, *, bool include_self=true",
            .run = scatter_reduce, .flags = WK_INPLACE,
            .doc = "Combines each element of src with the one at the position that index gives along a dimension.")

static wk_tensor *scatter_reducing(wk_call *call) { return reduce_into(call, call->arg[4].integer, true); }
WK_OPERATOR(scatter_reducing, SCATTERS "Operand src, *, {add|multiply} reduce", .names = "scatter",
            .run = scatter_reducing, .flags = WK_INPLACE, .doc = "Adds or multiplies, as scatter_reduce does.")
