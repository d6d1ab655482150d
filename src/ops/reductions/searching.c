#include "ops/indexing/selection.h"
#include "ops/reductions/reduction.h"

WK_FAMILY(searching, "Searching and sets")

/* outputs {positions}, inputs {sorted, values}, ints {n, values for each row or 0 if there is one row, right}, all
   packed: an item is a value. NaN is the largest, as in sort. */
WK_KERNEL(insertion_point, REAL, {
  const int64_t n = k->ints[0], right = k->ints[2];
  const T *row = (const T *)k->in[0].data + (k->ints[1] ? item / k->ints[1] * n : 0);
  const T x = ((const T *)k->in[1].data)[item];
  int64_t low = x != x ? n : 0;
  for (int64_t left = n - low; left > 0; left /= 2) {
    const T middle = row[low + left / 2];
    low += (int64_t)(right ? middle <= x : middle < x) * ((left + 1) / 2);
  }
  ((int64_t *)k->out[0].data)[item] = low + 1;
})

static wk_tensor *search(wk_tensor *sorted, wk_tensor *values, bool right, bool narrow) {
  if (!wk_check_real(sorted) || !wk_check_real(values)) return NULL;
  wk_dtype dtype = wk_result_type(WK_TENSORS(sorted, values)), wide = wk_dtypes[dtype].compute;
  int64_t n = wk_size(sorted, -1);
  if (narrow && n >= INT32_MAX)
    return wk_fail_parameter("out_int32", WK_VALUE_ERROR, "Expected positions that int32 can hold");
  if (wk_is_half(dtype)) values = wk_cast(values, dtype);
  values = wk_packed(wk_on_device(wk_cast(values, wide), sorted->device));
  if (!values) return NULL;
  wk_tensor *positions = WK_RUN_ITEMS(
      insertion_point, .dtype = wide, .outputs = WK_TENSORS(wk_tensor_new(wk_shape(values), WK_INT64, sorted->device)),
      .inputs = WK_TENSORS(wk_packed(wk_cast(sorted, wide)), values),
      .ints = WK_INTS(n, sorted->ndim > 1 ? wk_size(values, -1) : 0, right), .items = values->numel, .cost = 32);
  return narrow ? wk_cast(positions, WK_INT32) : positions;
}

static wk_tensor *searchsorted(wk_call *call) {
  wk_tensor *sorted = call->arg[0].tensor, *values = call->arg[1].tensor, *sorter = call->arg[5].tensor;
  bool right = call->arg[3].integer;
  if (!wk_check_ndim(sorted, 1, WK_MAX_DIMS) || !wk_check_shape(sorter, wk_shape(sorted))) return NULL;
  if (right && wk_given(call->arg[4]) && !call->arg[4].integer)
    return wk_fail_parameter("side", WK_VALUE_ERROR, "Expected \"right\", to agree with right = true");
  wk_ints rows = {sorted->sizes, sorted->ndim - 1};
  if (rows.count && (values->ndim != sorted->ndim || !wk_ints_equal(rows, (wk_ints){values->sizes, rows.count})))
    return wk_fail_tensor(values, WK_SHAPE_ERROR,
                          "Expected a row of values for each of the sequences %s but got shape %s",
                          wk_shape_text(sorted), wk_shape_text(values));
  if (sorter != WK_NONE) sorted = wk_gather(sorted, -1, sorter);
  return search(sorted, values, right || call->arg[4].integer, call->arg[2].integer);
}

WK_OPERATOR(searchsorted,
            "Tensor sorted_sequence, Operand input, *, bool out_int32=false, bool right=false, {left|right} side=None, "
            "Positions sorter=None -> Positions indices",
            .run = searchsorted, .flags = WK_CONSTANT,
            .doc = "Where table.insert would put each value to keep the last dimension sorted: from 1 to n + 1.")

static wk_tensor *bucketize(wk_call *call) {
  wk_tensor *boundaries = call->arg[1].tensor;
  return wk_check_ndim(boundaries, 1, 1)
             ? search(boundaries, call->arg[0].tensor, call->arg[3].integer, call->arg[2].integer)
             : NULL;
}

WK_OPERATOR(bucketize,
            "Operand input, Tensor boundaries, *, bool out_int32=false, bool right=false -> Positions indices",
            .run = bucketize, .flags = WK_CONSTANT,
            .doc = "The bucket, from 1 to n + 1, into which n sorted boundaries put each value.")

static wk_tensor *isin(wk_call *call) {
  wk_tensor *elements = call->arg[0].tensor, *tests = call->arg[1].tensor;
  bool invert = call->arg[3].integer;
  if (!wk_check_real(elements) || !wk_check_real(tests)) return NULL;
  wk_device device = elements->device.type == WK_CPU ? tests->device : elements->device;
  if (tests->numel == 0) return wk_assign(wk_tensor_new(wk_shape(elements), WK_BOOL, device), wk_boolean(invert));
  wk_dtype dtype = wk_result_type(WK_TENSORS(elements, tests));
  if (!wk_is_floating(dtype)) dtype = WK_INT64;
  elements = wk_cast(elements, dtype);
  wk_tensor *sorted =
      wk_rank(wk_flatten(wk_on_device(wk_cast(tests, dtype), device)), 0, tests->numel, 0, false).values;
  /* Leaving the last out of the search keeps every position in range. */
  wk_tensor *nearest = WK_CALL(take, sorted, search(wk_narrow(sorted, 0, 0, tests->numel - 1), elements, false, false));
  return invert ? wk_ne(nearest, elements) : wk_eq(nearest, elements);
}

WK_OPERATOR(isin, "Operand elements, Operand test_elements, *, bool assume_unique=false, bool invert=false",
            .run = isin, .flags = WK_CONSTANT, .doc = "Whether each element is among the test elements.")

/* Puts a vector in order, or the slices along the first dimension in dictionary order: by a stable sort on each of
   their elements, from the last. */
static wk_ranked in_order(wk_tensor *slices) {
  int64_t n = slices->sizes[0];
  if (slices->ndim == 1) return wk_rank(slices, 0, n, 0, false);
  wk_tensor *rows = wk_reshape(slices, WK_INTS(n, -1));
  wk_tensor *order = rows ? wk_counting(1, 1, n, slices->device) : NULL;
  for (int64_t column = slices->numel / n - 1; order && column >= 0; column--) {
    wk_scope scope = wk_scope_open();
    wk_tensor *keys = wk_index_select(wk_select(rows, 1, column), 0, order);
    if (!wk_assign(order, wk_index_select(order, 0, wk_rank(keys, 0, n, 0, false).positions))) order = NULL;
    wk_scope_close(scope, NULL);
  }
  return (wk_ranked){wk_index_select(slices, 0, order), order};
}

/* Whether each of n slices differs from the one before it. */
static wk_tensor *starts_run(wk_tensor *slices, int64_t n) {
  wk_tensor *changes = wk_ne(wk_narrow(slices, 0, 1, n - 1), wk_narrow(slices, 0, 0, n - 1));
  if (!changes) return NULL;
  wk_tensor *first = wk_ones(WK_INTS(1), WK_BOOL, changes->device);
  return wk_cat(WK_TENSORS(first, changes->ndim > 1 ? wk_any(wk_flatten(changes, 1), WK_INTS(1)) : changes), 0);
}

/* For the arguments return_inverse, return_counts and dim. */
static wk_tensor *distinct(wk_call *call, const wk_value *options, bool sorts) {
  wk_tensor *self = call->arg[0].tensor;
  bool whole = !wk_given(options[2]);
  if (!whole && !wk_check_ndim(self, 1, WK_MAX_DIMS)) return NULL;
  int64_t dim = options[2].integer, n = whole ? self->numel : self->sizes[dim];
  if (n && self->numel == 0)
    return wk_fail_tensor(self, WK_SHAPE_ERROR, "Expected slices with elements but got shape %s", wk_shape_text(self));
  wk_ranked slices = {whole ? wk_packed_as(self, WK_INTS(n)) : wk_movedim(self, WK_INTS(dim), WK_INTS(0)), WK_NONE};
  if (slices.values && sorts && n) slices = in_order(slices.values);
  wk_tensor *starts = n ? starts_run(slices.values, n) : wk_tensor_new(WK_INTS(0), WK_BOOL, self->device);
  wk_tensor *firsts = whole && !options[1].integer ? WK_NONE : wk_nonzero_positions(starts);
  wk_tensor *values = firsts == WK_NONE ? wk_flagged(slices.values, starts) : wk_index_select(slices.values, 0, firsts);
  if (!values) return NULL;
  wk_value results[3] = {wk_box_tensor(dim ? wk_packed(wk_movedim(values, WK_INTS(0), WK_INTS(dim))) : values)};
  int count = 1;
  if (options[0].integer) {
    wk_tensor *runs = wk_cumsum(starts, 0);
    if (slices.positions != WK_NONE) runs = wk_scatter(runs, 0, slices.positions, runs);
    results[count++] = wk_box_tensor(whole ? wk_packed_as(runs, wk_shape(self)) : runs);
  }
  if (options[1].integer)
    results[count++] = wk_box_tensor(WK_CALL(diff, firsts, 1, 0, WK_NONE, wk_counting(n + 1, 1, 1, self->device)));
  return wk_return_values(call, (wk_values){results, count});
}

static wk_tensor *unique(wk_call *call) { return distinct(call, call->arg + 2, true); }
static wk_tensor *unique_consecutive(wk_call *call) { return distinct(call, call->arg + 1, false); }

#define DISTINCT                                                                                                       \
  "bool return_inverse=false, bool return_counts=false, dim dim=None -> Tensor values, Positions inverse, Tensor "     \
  "counts"

WK_OPERATOR(
    unique, "Tensor self, bool sorted=true, " DISTINCT, .run = unique, .flags = WK_CONSTANT,
    .doc = "The distinct elements, or slices along dim, in order; on request, where each went and their counts.")
WK_OPERATOR(
    unique_consecutive, "Tensor self, " DISTINCT, .run = unique_consecutive, .flags = WK_CONSTANT,
    .doc = "One of each run of equal elements, or slices along dim; on request, where each went and their counts.")
