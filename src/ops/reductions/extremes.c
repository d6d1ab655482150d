#include "core/routines.h"
#include "cpu/fold.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(extremes, "Maxima and minima")

/* The variant of each operator. */
enum { SMALLEST, LARGEST };

WK_FOLD(highest, ORDERED, WK_EXTREME(x, >, y))
WK_FOLD(lowest, ORDERED, WK_EXTREME(x, <, y))

static wk_tensor *extreme_over(wk_tensor *self, const wk_reduction *r, bool largest) {
  if (!wk_check_real(self) || !wk_check_not_empty(self, r)) return NULL;
  return wk_fold(largest ? &highest_kernel : &lowest_kernel, self, r, self->dtype, self->dtype);
}

static wk_tensor *extreme(wk_call *call) {
  wk_reduction r = wk_reduction_of(call->arg);
  return extreme_over(call->arg[0].tensor, &r, call->op->variant);
}

static wk_tensor *extreme_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = wk_reduction_of(b->arg);
  return wk_shared_gradient(b, &r);
}

WK_OPERATOR(amax, "Tensor self, dims dim=None, bool keepdim=false", .run = extreme, .variant = LARGEST,
            .derivative = extreme_derivative, .saves = "self result",
            .doc = "Largest value over the given dimensions, or over all. Ties share the gradient.")
WK_OPERATOR(amin, "Tensor self, dims dim=None, bool keepdim=false", .run = extreme, .variant = SMALLEST,
            .derivative = extreme_derivative, .saves = "self result",
            .doc = "Smallest value over the given dimensions, or over all. Ties share the gradient.")

static wk_tensor *aminmax(wk_call *call) {
  wk_tensor *low = wk_amin(call->arg[0], call->arg[1], call->arg[2]);
  return low ? wk_return(call, low, wk_amax(call->arg[0], call->arg[1], call->arg[2])) : NULL;
}

WK_OPERATOR(aminmax, "Tensor self, *, dims dim=None, bool keepdim=false -> Tensor min, Tensor max", .run = aminmax,
            .doc = "Smallest and largest values over the given dimensions, or over all.")

/* For the arguments self, dim and keepdim. With no dim, positions are in the flattened tensor. */
static wk_ranked find_extreme(const wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_reduction r = wk_reduction_of(call->arg);
  if (!wk_check_real(self) || !wk_check_not_empty(self, &r)) return (wk_ranked){NULL, NULL};
  wk_dims shape = wk_given(call->arg[1]) ? wk_around(self, call->arg[1].integer) : (wk_dims){{1, self->numel, 1}, 3};
  wk_ints flat = WK_INTS(shape.at[0], shape.at[2]);
  wk_tensor *in = self->contiguous ? wk_packed_as(self, wk_list(&shape)) : wk_reshape(self, wk_list(&shape));
  wk_tensor *values = wk_tensor_new(wk_list(&r.kept), self->dtype, self->device);
  wk_tensor *positions = wk_tensor_new(wk_list(&r.kept), WK_INT64, self->device);
  if (!WK_RUN(.routine = WK_ARG_REDUCE, .dtype = wk_dtypes[self->dtype].compute,
              .outputs = WK_TENSORS(wk_packed_as(values, flat), wk_packed_as(positions, flat)),
              .inputs = WK_TENSORS(in), .ints = WK_INTS(call->op->variant)))
    return (wk_ranked){NULL, NULL};
  return (wk_ranked){wk_finish_reduction(values, &r), wk_finish_reduction(positions, &r)};
}

static wk_tensor *extreme_position(wk_call *call) { return find_extreme(call).positions; }

WK_OPERATOR(argmax, "Tensor self, dim dim=None, bool keepdim=false -> Positions indices", .run = extreme_position,
            .variant = LARGEST, .flags = WK_CONSTANT,
            .doc = "Position of the first largest value along a dimension, or in the flattened tensor.")
WK_OPERATOR(argmin, "Tensor self, dim dim=None, bool keepdim=false -> Positions indices", .run = extreme_position,
            .variant = SMALLEST, .flags = WK_CONSTANT,
            .doc = "Position of the first smallest value along a dimension, or in the flattened tensor.")

static wk_tensor *extreme_of_all(wk_call *call) {
  return call->op->variant == LARGEST ? wk_amax(call->arg[0]) : wk_amin(call->arg[0]);
}

static wk_tensor *extreme_along(wk_call *call) {
  wk_ranked found = find_extreme(call);
  return wk_return(call, found.values, found.positions);
}

static wk_tensor *extreme_along_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[1].integer, b->arg[2].integer);
}

static wk_tensor *extreme_of_two(wk_call *call) {
  return call->op->variant == LARGEST ? wk_maximum(call->arg[0], call->arg[1]) : wk_minimum(call->arg[0], call->arg[1]);
}

#define ALONG "Tensor self, dim dim, bool keepdim=false -> Tensor values, Positions indices"

WK_OPERATOR(max, "Tensor self", .run = extreme_of_all, .variant = LARGEST, .doc = "Largest element. NaN wins.")
WK_OPERATOR(max_dim, ALONG, .names = "max", .run = extreme_along, .variant = LARGEST,
            .derivative = extreme_along_derivative, .saves = "extras",
            .doc = "Largest values along a dimension, and their first positions.")
WK_OPERATOR(max_other, "Tensor self, Tensor other", .names = "max", .run = extreme_of_two, .variant = LARGEST,
            .doc = "The larger of each pair of elements.")
WK_OPERATOR(min, "Tensor self", .run = extreme_of_all, .variant = SMALLEST, .doc = "Smallest element. NaN wins.")
WK_OPERATOR(min_dim, ALONG, .names = "min", .run = extreme_along, .variant = SMALLEST,
            .derivative = extreme_along_derivative, .saves = "extras",
            .doc = "Smallest values along a dimension, and their first positions.")
WK_OPERATOR(min_other, "Tensor self, Tensor other", .names = "min", .run = extreme_of_two, .variant = SMALLEST,
            .doc = "The smaller of each pair of elements.")
