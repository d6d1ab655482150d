#include "core/routines.h"
#include "ops/reduction.h"

WK_FAMILY(sorting, "Sorting")

/* Puts the last dimension of a result back where it came from. */
static wk_tensor *restored(wk_tensor *rows, int64_t dim) {
  return !rows || dim + 1 >= rows->ndim ? rows : wk_tensor_alias(wk_packed(wk_transpose(rows, dim, -1)));
}

wk_ranked wk_rank(wk_tensor *self, int64_t dim, int64_t k, int64_t unordered, bool descending) {
  const wk_ranked failed = {NULL, NULL};
  if (!wk_check_real(self)) return failed;
  wk_dtype wide = wk_dtypes[self->dtype].compute;
  wk_tensor *in = wk_cast(dim + 1 < self->ndim ? wk_transpose(self, dim, -1) : self, wide);
  if (!in) return failed;
  wk_dims shape = wk_dims_of(wk_shape(in));
  if (shape.count) shape.at[shape.count - 1] = k;
  int64_t rows = wk_product(wk_shape(in), 0, in->ndim - 1), n = self->sizes[dim];
  wk_tensor *values = wk_tensor_new(wk_list(&shape), wide, self->device);
  wk_tensor *positions = wk_tensor_new(wk_list(&shape), WK_INT64, self->device);
  wk_ints flat = WK_INTS(rows, shape.count ? k : 1);
  if (!WK_RUN(.routine = WK_SORT, .dtype = wide,
              .outputs = WK_TENSORS(wk_packed_as(values, flat), wk_packed_as(positions, flat)),
              .inputs = WK_TENSORS(wk_packed_as(in, WK_INTS(rows, n))), .ints = WK_INTS(descending, unordered)))
    return failed;
  return (wk_ranked){restored(wk_cast(values, self->dtype), dim), restored(positions, dim)};
}

static wk_ranked sorted(const wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer;
  return wk_rank(self, dim, self->sizes[dim], 0, call->arg[2].integer);
}

static wk_tensor *sort(wk_call *call) {
  wk_ranked ranked = sorted(call);
  return wk_return(call, ranked.values, ranked.positions);
}

static wk_tensor *sort_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[1].integer, true);
}

#define SORTS "Tensor self, dim dim=-1, bool descending=false, bool stable=false"

WK_OPERATOR(sort, SORTS " -> Tensor values, Positions indices", .run = sort, .derivative = sort_derivative,
            .saves = "result",
            .doc = "Values in order along a dimension, and where each came from. It is always stable; NaN is largest.")

static wk_tensor *argsort(wk_call *call) { return sorted(call).positions; }

WK_OPERATOR(argsort, SORTS " -> Positions indices", .run = argsort, .flags = WK_CONSTANT,
            .doc = "The positions that would put the values in order along a dimension.")

static wk_tensor *msort(wk_call *call) { return WK_CALL_ALL(sort, call->arg[0], 0).at[0].tensor; }

WK_OPERATOR(msort, "Tensor self", .run = msort, .doc = "Values in order along the first dimension.")

static bool check_rank_within(int64_t k, int64_t least, int64_t n) {
  return (k >= least && k <= n) ||
         wk_fail_parameter("k", WK_VALUE_ERROR,
                           "Expected a count from %" PRId64 " to the dimension's size, %" PRId64 ", but got %" PRId64,
                           least, n, k);
}

static wk_tensor *topk(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t k = call->arg[1].integer, dim = call->arg[2].integer;
  if (!check_rank_within(k, 0, self->sizes[dim])) return NULL;
  wk_ranked ranked = wk_rank(self, dim, k, 0, call->arg[3].integer);
  return wk_return(call, ranked.values, ranked.positions);
}

static wk_tensor *topk_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[2].integer, true);
}

WK_OPERATOR(topk,
            "Tensor self, int k, dim dim=-1, bool largest=true, bool sorted=true -> Tensor values, Positions indices",
            .run = topk, .derivative = topk_derivative, .saves = "result",
            .doc = "The k largest, or smallest, values along a dimension, always in order, and their positions.")

/* The position of the kth smallest, from 1, with the dimension kept. */
static wk_tensor *kth_position(wk_tensor *self, int64_t dim, int64_t k) {
  wk_tensor *positions = wk_rank(self, dim, k, k - 1, false).positions;
  return self->ndim ? wk_narrow(positions, dim, k - 1, 1) : positions;
}

/* Returns the values at these positions, which have the reduction's kept shape, and the positions. */
static wk_tensor *return_picked(wk_call *call, wk_tensor *positions, int64_t dim, const wk_reduction *r) {
  wk_tensor *values = wk_gather(call->arg[0], dim, positions);
  return wk_return(
      call, wk_finish_reduction(values, r),
      wk_finish_reduction(wk_assign(wk_tensor_new_like(positions, WK_INT64, WK_CONTIGUOUS_FORMAT), positions), r));
}

static wk_tensor *kthvalue(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t k = call->arg[1].integer, dim = call->arg[2].integer;
  wk_reduction r = wk_reduction_over(self, WK_INTS(dim), call->arg[3].integer);
  if (!wk_check_not_empty(self, &r) || !check_rank_within(k, 1, r.count)) return NULL;
  return return_picked(call, kth_position(self, dim, k), dim, &r);
}

static wk_tensor *kthvalue_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[2].integer, b->arg[3].integer);
}

WK_OPERATOR(kthvalue, "Tensor self, int k, dim dim=-1, bool keepdim=false -> Tensor values, Positions indices",
            .run = kthvalue, .derivative = kthvalue_derivative, .saves = "result",
            .doc = "The kth smallest value along a dimension, and its position.")

/* The variant of each median. */
enum { NAN_WINS, NAN_IGNORED };

static wk_tensor *median_position(wk_tensor *self, int64_t dim, int variant) {
  int64_t k = (self->sizes[dim] + 1) / 2;
  if (!wk_is_floating(self->dtype)) return kth_position(self, dim, k);
  if (variant == NAN_WINS) {
    wk_results top = WK_CALL_ALL(max_dim, self, dim, true);
    return wk_where(wk_isnan(top.at[0].tensor), top.at[1].tensor, kth_position(self, dim, k));
  }
  wk_tensor *present = wk_clamp(wk_sum(wk_eq(self, self), WK_INTS(dim), true), 1);
  return wk_gather(wk_rank(self, dim, k, 0, false).positions, dim, WK_CALL(floor_divide, wk_add(present, 1), 2));
}

static wk_tensor *median_of_all(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (self->numel == 0) return wk_assign(wk_tensor_new(WK_NO_INTS, self->dtype, self->device), wk_number(NAN));
  wk_tensor *flat = wk_reshape(self, WK_INTS(-1));
  if (!wk_check_real(self) || !flat) return NULL;
  return wk_packed_as(wk_gather(flat, 0, median_position(flat, 0, call->op->variant)), WK_NO_INTS);
}

static wk_tensor *median_of_all_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = wk_reduction_over(b->arg[0].tensor, WK_NO_INTS, false);
  return wk_shared_gradient(b, &r);
}

static wk_tensor *median_along(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_reduction r = wk_reduction_of(call->arg);
  if (!wk_check_not_empty(self, &r)) return NULL;
  return return_picked(call, median_position(self, call->arg[1].integer, call->op->variant), call->arg[1].integer, &r);
}

static wk_tensor *along_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[1].integer, b->arg[2].integer);
}

#define ALONG(dim) "Tensor self, " dim ", bool keepdim=false -> Tensor values, Positions indices"

WK_OPERATOR(median, "Tensor self", .run = median_of_all, .variant = NAN_WINS, .derivative = median_of_all_derivative,
            .saves = "self result", .doc = "The middle element, or the lower of the two middle ones.")
WK_OPERATOR(median_dim, ALONG("dim dim"), .names = "median", .run = median_along, .variant = NAN_WINS,
            .derivative = along_derivative, .saves = "result",
            .doc = "The lower median along a dimension, and its position.")
WK_OPERATOR(nanmedian, "Tensor self", .run = median_of_all, .variant = NAN_IGNORED,
            .derivative = median_of_all_derivative, .saves = "self result",
            .doc = "The lower median of the elements that are not NaN.")
WK_OPERATOR(nanmedian_dim, ALONG("dim dim"), .names = "nanmedian", .run = median_along, .variant = NAN_IGNORED,
            .derivative = along_derivative, .saves = "result",
            .doc = "The lower median along a dimension, ignoring NaN, and its position.")

/* outputs {found}, inputs {values, positions}, ints {n, inner}, all packed: an item is a sorted column, and finds the
   position that ends its first longest run. */
WK_KERNEL(longest_run, REAL, {
  const int64_t n = k->ints[0], inner = k->ints[1], base = item / inner * n * inner + item % inner;
  const T *values = (const T *)k->in[0].data + base;
  int64_t end = 0;
  for (int64_t i = 1, length = 1, longest = 1; i < n; i++) {
    length = values[i * inner] == values[(i - 1) * inner] ? length + 1 : 1;
    if (length > longest) {
      longest = length;
      end = i;
    }
  }
  ((int64_t *)k->out[0].data)[item] = ((const int64_t *)k->in[1].data)[base + end * inner];
})

static wk_tensor *mode(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer;
  wk_reduction r = wk_reduction_of(call->arg);
  if (!wk_check_not_empty(self, &r)) return NULL;
  wk_ranked ranked = wk_rank(self, dim, r.count, 0, false);
  wk_dims around = wk_around(self, dim);
  wk_tensor *positions = WK_RUN_ITEMS(
      longest_run, .dtype = self->dtype, .outputs = WK_TENSORS(wk_tensor_new(wk_list(&r.kept), WK_INT64, self->device)),
      .inputs = WK_TENSORS(ranked.values, ranked.positions), .ints = WK_INTS(r.count, around.at[2]),
      .items = around.at[0] * around.at[2], .cost = r.count);
  return return_picked(call, positions, dim, &r);
}

WK_OPERATOR(mode, ALONG("dim dim=-1"), .run = mode, .derivative = along_derivative, .saves = "result",
            .doc = "The commonest value along a dimension, the smallest if several tie, and its last position.")
