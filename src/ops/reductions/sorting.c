#include "core/routines.h"
#include "ops/reductions/reduction.h"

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

static wk_tensor *return_both(wk_call *call, wk_ranked both) { return wk_return(call, both.values, both.positions); }

static wk_ranked sorted(const wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t dim = call->arg[1].integer;
  return wk_rank(self, dim, self->sizes[dim], 0, call->arg[2].integer);
}

static wk_tensor *sort(wk_call *call) { return return_both(call, sorted(call)); }

static wk_tensor *sort_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[1].integer, true);
}

#define SORTS "Tensor self, dim dim=-1, bool descending=false, bool stable=false"

WK_OPERATOR(sort, SORTS " -> Tensor values, Positions indices", .run = sort, .derivative = sort_derivative,
            .saves = "extras",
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

/* Ranking widens its input, so a large one is ranked in pieces, and then the best of each. Ties keep their order. */
static wk_ranked top_of_pieces(wk_tensor *self, int64_t dim, int64_t k, int64_t length, bool largest) {
  int64_t count = self->sizes[dim] / length;
  wk_tensor **found = wk_scratch((size_t)count, sizeof(wk_tensor *));
  for (int64_t i = 0; found && i < count; i++) {
    wk_scope scope = wk_scope_open();
    wk_tensor *piece = wk_narrow(self, dim, i * length, i + 1 < count ? length : self->sizes[dim] - i * length);
    found[i] = wk_scope_close(scope, piece ? wk_add(wk_rank(piece, dim, k, 0, largest).positions, i * length) : NULL);
    if (!found[i]) found = NULL;
  }
  wk_tensor *positions = found ? wk_cat(((wk_tensors){found, (int)count}), dim) : NULL;
  wk_tensor *candidates = wk_gather(self, dim, positions);
  if (!candidates) return (wk_ranked){NULL, NULL};
  wk_ranked best = wk_rank(candidates, dim, k, 0, largest);
  return (wk_ranked){best.values, wk_gather(positions, dim, best.positions)};
}

static wk_tensor *topk(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t k = call->arg[1].integer, dim = call->arg[2].integer;
  if (!check_rank_within(k, 0, self->sizes[dim])) return NULL;
  enum { PIECE = 1 << 20, LEAST_LENGTH_PER_RESULT = 64 };
  if (self->dtype != wk_dtypes[self->dtype].compute && self->device.type == WK_CPU && self->numel > PIECE && k > 0 &&
      k < self->sizes[dim] / LEAST_LENGTH_PER_RESULT) {
    int64_t length = self->sizes[dim] / wk_pieces(self->numel, PIECE), least = k * LEAST_LENGTH_PER_RESULT;
    return return_both(call, top_of_pieces(self, dim, k, length > least ? length : least, call->arg[3].integer));
  }
  return return_both(call, wk_rank(self, dim, k, 0, call->arg[3].integer));
}

static wk_tensor *topk_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[2].integer, true);
}

WK_OPERATOR(topk,
            "Tensor self, int k, dim dim=-1, bool largest=true, bool sorted=true -> Tensor values, Positions indices",
            .run = topk, .derivative = topk_derivative, .saves = "extras",
            .doc = "The k largest, or smallest, values along a dimension, always in order, and their positions.")

/* Which of the ranked elements is picked. These are also the variants of the medians. */
enum { LAST, LAST_UNLESS_NAN, MIDDLE_OF_NUMBERS };

/* outputs {values, positions}, inputs {in[outer, n, inner], ranked positions[outer, k, inner]}, ints {n, inner, k,
   whether NaN wins, whether it is skipped}, all packed: an item is a column. */
WK_KERNEL(pick_ranked, REAL, {
  const int64_t n = k->ints[0], inner = k->ints[1], outer = item / inner, column = item % inner;
  const T *in = (const T *)k->in[0].data + outer * n * inner + column;
  int64_t nans = 0, first_nan = 0, rank = k->ints[2] - 1;
  for (int64_t i = k->ints[3] || k->ints[4] ? n : 0; i > 0; i--) {
    if (in[(i - 1) * inner] == in[(i - 1) * inner]) continue;
    nans++;
    first_nan = i;
  }
  if (k->ints[4]) rank = (n - nans - 1) / 2;
  int64_t position = ((const int64_t *)k->in[1].data)[(outer * k->ints[2] + rank) * inner + column];
  if (k->ints[3] && nans) position = first_nan;
  ((T *)k->out[0].data)[item] = in[(position - 1) * inner];
  ((int64_t *)k->out[1].data)[item] = position;
})

static wk_ranked pick(wk_tensor *self, int64_t dim, const wk_reduction *r, wk_tensor *ranked, int which) {
  if (!ranked) return (wk_ranked){NULL, NULL};
  wk_dims around = wk_around(self, dim);
  wk_tensor *values = wk_tensor_new(wk_list(&r->kept), self->dtype, self->device);
  wk_tensor *positions = wk_tensor_new(wk_list(&r->kept), WK_INT64, self->device);
  values = WK_RUN_ITEMS(
      pick_ranked, .dtype = self->dtype, .outputs = WK_TENSORS(values, positions),
      .inputs = WK_TENSORS(wk_packed(self), ranked),
      .ints = WK_INTS(r->count, around.at[2], ranked->sizes[dim], which == LAST_UNLESS_NAN, which == MIDDLE_OF_NUMBERS),
      .items = around.at[0] * around.at[2], .cost = which == LAST ? 1 : r->count);
  return (wk_ranked){wk_finish_reduction(values, r), wk_finish_reduction(positions, r)};
}

static wk_tensor *kthvalue(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t k = call->arg[1].integer, dim = call->arg[2].integer;
  wk_reduction r = wk_reduction_over(self, WK_INTS(dim), call->arg[3].integer);
  if (!wk_check_not_empty(self, &r) || !check_rank_within(k, 1, r.count)) return NULL;
  return return_both(call, pick(self, dim, &r, wk_rank(self, dim, k, k - 1, false).positions, LAST));
}

static wk_tensor *kthvalue_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[2].integer, b->arg[3].integer);
}

WK_OPERATOR(kthvalue, "Tensor self, int k, dim dim=-1, bool keepdim=false -> Tensor values, Positions indices",
            .run = kthvalue, .derivative = kthvalue_derivative, .saves = "extras",
            .doc = "The kth smallest value along a dimension, and its position.")

static wk_ranked median(wk_tensor *self, int64_t dim, const wk_reduction *r, int which) {
  int64_t k = (r->count + 1) / 2;
  if (!wk_is_floating(self->dtype)) which = LAST;
  return pick(self, dim, r, wk_rank(self, dim, k, k - 1, false).positions, which);
}

static wk_tensor *median_of_all(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (self->numel == 0) return wk_assign(wk_tensor_new(WK_NO_INTS, self->dtype, self->device), wk_number(NAN));
  wk_tensor *flat = wk_check_real(self) ? wk_packed_as(self, WK_INTS(self->numel)) : NULL;
  if (!flat) return NULL;
  wk_reduction r = wk_reduction_over(flat, WK_NO_INTS, false);
  return median(flat, 0, &r, call->op->variant).values;
}

static wk_tensor *median_of_all_derivative(wk_backward *b, WK_UNUSED int argument) {
  wk_reduction r = wk_reduction_over(b->arg[0].tensor, WK_NO_INTS, false);
  return wk_shared_gradient(b, &r);
}

static wk_tensor *median_along(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_reduction r = wk_reduction_of(call->arg);
  if (!wk_check_not_empty(self, &r)) return NULL;
  return return_both(call, median(self, call->arg[1].integer, &r, call->op->variant));
}

static wk_tensor *along_derivative(wk_backward *b, WK_UNUSED int argument) {
  return wk_picked_gradient(b, b->arg[1].integer, b->arg[2].integer);
}

#define ALONG(dim) "Tensor self, " dim ", bool keepdim=false -> Tensor values, Positions indices"

WK_OPERATOR(median, "Tensor self", .run = median_of_all, .variant = LAST_UNLESS_NAN,
            .derivative = median_of_all_derivative, .saves = "self result",
            .doc = "The middle element, or the lower of the two middle ones.")
WK_OPERATOR(median_dim, ALONG("dim dim"), .names = "median", .run = median_along, .variant = LAST_UNLESS_NAN,
            .derivative = along_derivative, .saves = "extras",
            .doc = "The lower median along a dimension, and its position.")
WK_OPERATOR(nanmedian, "Tensor self", .run = median_of_all, .variant = MIDDLE_OF_NUMBERS,
            .derivative = median_of_all_derivative, .saves = "self result",
            .doc = "The lower median of the elements that are not NaN.")
WK_OPERATOR(nanmedian_dim, ALONG("dim dim"), .names = "nanmedian", .run = median_along, .variant = MIDDLE_OF_NUMBERS,
            .derivative = along_derivative, .saves = "extras",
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
  return return_both(call, pick(self, dim, &r, positions, LAST));
}

WK_OPERATOR(mode, ALONG("dim dim=-1"), .run = mode, .derivative = along_derivative, .saves = "extras",
            .doc = "The commonest value along a dimension, the smallest if several tie, and its last position.")
