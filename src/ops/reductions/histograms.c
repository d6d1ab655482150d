#include "ops/reductions/reduction.h"

WK_FAMILY(histograms, "Histograms")

/* outputs {totals}, inputs {bins, weights}: an item is a sample, which has no bin if its position is 0. Weights may be
   absent. */
WK_KERNEL(tally, DOUBLE, {
  const int64_t bin = ((const int64_t *)k->in[0].data)[item];
  if (bin > 0) wk_atomic_add((T *)k->out[0].data + bin - 1, k->in[1].data ? ((const T *)k->in[1].data)[item] : 1.0);
})

static wk_tensor *tally(wk_tensor *bins, wk_tensor *weights, wk_ints shape) {
  if (!bins) return NULL;
  return WK_RUN_ITEMS(tally, .dtype = WK_FLOAT64, .outputs = WK_TENSORS(wk_new_zeroed(shape, WK_FLOAT64, bins->device)),
                      .inputs = WK_TENSORS(wk_packed(bins), wk_packed(wk_cast(weights, WK_FLOAT64))),
                      .items = bins->numel, .ordered = true);
}

static wk_tensor *bincount(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *weights = call->arg[1].tensor;
  int64_t length = call->arg[2].integer;
  if (!wk_check_ndim(self, 1, 1) || !wk_check_shape(weights, wk_shape(self)) || !wk_check_real(weights) ||
      !wk_check_at_least("minlength", length, 0))
    return NULL;
  if (self->numel) {
    wk_tensor *bounds = wk_to_host(wk_stack(WK_TENSORS(wk_amin(self), wk_amax(self))), WK_INT64);
    if (!bounds) return NULL;
    const int64_t *at = wk_data(bounds);
    if (at[0] < 1)
      return wk_fail_tensor(
          self, WK_INDEX_ERROR,
          "Expected positions but got %" PRId64 WK_HINT "positions start at 1, so add 1 to values from 0", at[0]);
    if (at[1] > length) length = at[1];
  }
  wk_dtype dtype = weights == WK_NONE ? WK_INT64 : weights->dtype == WK_FLOAT32 ? WK_FLOAT32 : WK_FLOAT64;
  return wk_cast(tally(self, weights, WK_INTS(length)), dtype);
}

WK_OPERATOR(bincount, "Positions self, Tensor weights=None, int minlength=0", .run = bincount, .flags = WK_CONSTANT,
            .doc = "How often each position, from 1, occurs; or the sum of its weights.")

/* outputs {bins}, inputs {samples, edges, earlier bins}, ints {count of bins, stride of the samples}: an item is a
   sample. Its bin is counted from 1 within that of the earlier coordinates, if any, and is 0 if it has none. The last
   bin includes its upper edge. Edges are float64, and usually even, so a guess mostly saves the search. */
WK_KERNEL(find_bin, FLOAT, {
  const int64_t count = k->ints[0], earlier = k->in[2].data ? ((const int64_t *)k->in[2].data)[item] : 1;
  const double x = ((const T *)k->in[0].data)[item * k->ints[1]], *edges = (const double *)k->in[1].data;
  int64_t found = 0;
  if (earlier && x >= edges[0] && x <= edges[count]) {
    double guess = (x - edges[0]) * (double)count / (edges[count] - edges[0]);
    int64_t low = guess < (double)count ? (int64_t)guess : count - 1;
    if (!(edges[low] <= x && x < edges[low + 1])) {
      low = 0;
      for (int64_t left = count - 1; left > 0; left /= 2)
        low += (int64_t)(edges[low + 1 + left / 2] <= x) * ((left + 1) / 2);
    }
    found = (earlier - 1) * count + low + 1;
  }
  ((int64_t *)k->out[0].data)[item] = found;
})

/* Counts the rows of samples[n, coordinates] in the bins that each coordinate's edges make, as float64. */
static wk_tensor *count_in_bins(wk_tensor *samples, wk_tensors edges, wk_tensor *weights) {
  wk_dims shape = {.count = edges.count};
  wk_tensor *bins = WK_NONE;
  for (int d = 0; d < edges.count; d++) {
    wk_tensor *column = wk_select(wk_widened(samples), 1, d);
    if (!column || !edges.at[d]) return NULL;
    shape.at[d] = edges.at[d]->numel - 1;
    bins = WK_RUN_ITEMS(find_bin, .dtype = column->dtype,
                        .outputs = WK_TENSORS(wk_tensor_new(wk_shape(column), WK_INT64, column->device)),
                        .inputs = WK_TENSORS(column, wk_packed(wk_cast(edges.at[d], WK_FLOAT64)), bins),
                        .ints = WK_INTS(shape.at[d], column->strides[0]), .items = column->numel, .cost = 8);
  }
  return tally(bins, weights, wk_list(&shape));
}

/* Even edges, as float64, over `range` or, if that is NULL, the samples' own. A range of one value is widened. */
static wk_tensor *even_edges(wk_tensor *samples, int64_t bins, const double *range, double widening) {
  if (!samples || !wk_check_at_least("bins", bins, 1)) return NULL;
  static const double unit[] = {0, 1};
  if (!range && samples->numel == 0) range = unit;
  if (range && !(range[0] <= range[1] && isfinite(range[0]) && isfinite(range[1])))
    return wk_fail(WK_VALUE_ERROR, "Expected a finite range, lowest first, but got %s to %s", wk_number_text(range[0]),
                   wk_number_text(range[1]));
  wk_tensor *ends = range ? wk_from_host(range, WK_INTS(2), WK_FLOAT64, samples->device)
                          : wk_cast(wk_stack(WK_TENSORS(wk_amin(samples), wk_amax(samples))), WK_FLOAT64);
  if (!range && !wk_require_all(WK_CALL(isfinite, ends), WK_VALUE_ERROR,
                                "Expected finite samples to take the bins' range from" WK_HINT "give the range"))
    return NULL;
  wk_tensor *low = wk_select(ends, 0, 0), *high = wk_select(ends, 0, 1);
  wk_tensor *margin = wk_mul(wk_eq(low, high), widening);
  low = wk_sub(low, margin);
  high = wk_add(high, margin);
  wk_tensor *steps = wk_arange(0, bins, 1, WK_FLOAT64, samples->device);
  wk_tensor *lower_edges = wk_add(wk_div(wk_mul(steps, wk_sub(high, low)), bins), low);
  return wk_cat(WK_TENSORS(lower_edges, wk_unsqueeze(high, 0)), 0);
}

static wk_tensor *histc(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  const double range[] = {call->arg[2].real, call->arg[3].real};
  if (!wk_check_real(self)) return NULL;
  wk_tensor *samples =
      wk_reshape(wk_is_floating(self->dtype) ? self : wk_cast(self, WK_FLOAT64), WK_INTS(self->numel, 1));
  wk_tensor *edges = even_edges(samples, call->arg[1].integer, range[0] == range[1] ? NULL : range, 1);
  return wk_cast(count_in_bins(samples, WK_TENSORS(edges), WK_NONE), self->dtype);
}

WK_OPERATOR(histc, "Tensor self, int bins=100, float min=0, float max=0", .run = histc, .flags = WK_CONSTANT,
            .doc = "Counts in even bins from min to max, or if those are equal, over the elements' own range.")

enum { SELF, BINS, RANGE, WEIGHT, DENSITY };

static wk_tensor *edges_of(const wk_value *arg, wk_tensor *samples, int d) {
  wk_value bins = arg[BINS];
  if (bins.type == WK_TENSOR_VALUE || bins.type == WK_TENSORS_VALUE) {
    wk_tensor *edges = bins.type == WK_TENSOR_VALUE ? bins.tensor : bins.tensors.at[d];
    if (!wk_check_ndim(edges, 1, 1) || !wk_check_dtype(edges, samples->dtype)) return NULL;
    return edges->numel > 1 ? wk_clone(edges) : wk_fail_tensor(edges, WK_SHAPE_ERROR, "Expected at least two edges");
  }
  int64_t count = bins.type == WK_INTS_VALUE ? bins.ints.at[d] : bins.integer;
  const double *range = wk_given(arg[RANGE]) ? arg[RANGE].reals.at + 2 * (ptrdiff_t)d : NULL;
  return wk_cast(even_edges(wk_select(samples, 1, d), count, range, 0.5), samples->dtype);
}

static wk_tensor *as_density(wk_tensor *counts, wk_tensors edges) {
  counts = wk_div(counts, wk_sum(counts));
  for (int d = 0; d < edges.count; d++) {
    wk_tensor *widths = WK_CALL(diff, wk_cast(edges.at[d], WK_FLOAT64));
    counts = wk_transpose(wk_div(wk_transpose(counts, d, -1), widths), d, -1);
  }
  return wk_packed(counts);
}

/* The variant says whether the last dimension holds a sample's coordinates. */
static wk_tensor *histogram(wk_call *call) {
  const wk_value *arg = call->arg;
  wk_tensor *self = arg[SELF].tensor, *weights = arg[WEIGHT].tensor;
  bool joint = call->op->variant;
  int64_t coordinates = joint ? wk_size(self, -1) : 1;
  wk_ints each_sample = {self->sizes, self->ndim - joint};
  if (!wk_check_floating(self) || !wk_check_ndim(self, joint ? 2 : 0, WK_MAX_DIMS) || !wk_check_rank(coordinates) ||
      !wk_check_shape(weights, each_sample) || !wk_check_dtype(weights, self->dtype))
    return NULL;
  int64_t given = arg[BINS].type == WK_TENSORS_VALUE ? arg[BINS].tensors.count
                  : arg[BINS].type == WK_INTS_VALUE  ? arg[BINS].ints.count
                                                     : coordinates;
  if (given != coordinates || coordinates == 0)
    return wk_fail_parameter("bins", WK_SHAPE_ERROR,
                             "Expected bins for each of %" PRId64 " coordinates but got %" PRId64, coordinates, given);
  if (wk_given(arg[RANGE]) && arg[RANGE].reals.count != 2 * coordinates)
    return wk_fail_parameter("range", WK_VALUE_ERROR, "Expected %" PRId64 " numbers but got %d", 2 * coordinates,
                             arg[RANGE].reals.count);
  wk_tensor *samples = wk_reshape(self, WK_INTS(self->numel / coordinates, coordinates));
  wk_tensor **list = wk_scratch((size_t)coordinates, sizeof(wk_tensor *));
  if (!samples || !list) return NULL;
  wk_tensors edges = {list, (int)coordinates};
  for (int d = 0; d < edges.count; d++)
    if (!(list[d] = edges_of(arg, samples, d))) return NULL;
  wk_tensor *counts = count_in_bins(samples, edges, weights);
  counts = wk_cast(arg[DENSITY].integer ? as_density(counts, edges) : counts, self->dtype);
  return joint ? wk_return(call, counts, edges) : wk_return(call, counts, list[0]);
}

#define HISTOGRAM(name, bins, edges, ...)                                                                              \
  WK_OPERATOR(name,                                                                                                    \
              "Tensor self, " bins                                                                                     \
              ", *, floats range=None, Tensor weight=None, bool density=false -> Tensor hist, " edges " bin_edges",    \
              .run = histogram, .flags = WK_CONSTANT, __VA_ARGS__)

HISTOGRAM(histogram_edges, "Tensor bins", "Tensor", .names = "histogram",
          .doc = "Counts, or summed weights, between the given edges; and those edges.")
HISTOGRAM(histogram, "int bins=100", "Tensor", .doc = "Counts, or summed weights, in even bins; and their edges.")
HISTOGRAM(histogramdd, "int bins", "Tensors", .variant = true,
          .doc = "Histogram of points whose coordinates are the last dimension, with as many bins along each.")
HISTOGRAM(histogramdd_edges, "Tensors bins", "Tensors", .names = "histogramdd", .variant = true,
          .doc = "Histogram of points, with the given edges along each coordinate.")
HISTOGRAM(histogramdd_counts, "ints bins", "Tensors", .names = "histogramdd", .variant = true,
          .doc = "Histogram of points, with the given number of even bins along each coordinate.")
