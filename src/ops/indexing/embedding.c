/* Looking up rows of a table. Gradients are dense whatever `sparse` says. */
#include "core/scalar/places.h"
#include "cpu/kernel.h"
#include "ops/indexing/selection.h"

WK_FAMILY(embedding, "Embeddings")

/* The position of the padding row, counting from 1; or 0 for none. */
static bool padding_position(wk_value padding_idx, const wk_tensor *weight, int64_t *position) {
  *position = padding_idx.integer;
  if (wk_given(padding_idx) && !wk_wrap_position("padding_idx", position, weight->sizes[0])) return false;
  *position += wk_given(padding_idx);
  return true;
}

/* Shrinks, in place and unrecorded, the rows in use whose norm is over max_norm. */
static bool limit_norms(wk_tensor *weight, wk_tensor *ids, wk_value max_norm, wk_value norm_type) {
  if (!wk_given(max_norm)) return true;
  weight = wk_detach(weight);
  ids = wk_flatten(ids);
  wk_tensor *rows = WK_CALL(renorm, wk_index_select(weight, 0, ids), norm_type, 0, max_norm);
  return WK_CALL_INPLACE(index_copy, weight, 0, ids, rows);
}

/* `grad` has a row for each of the ids. */
static wk_tensor *table_gradient(const wk_tensor *weight, wk_tensor *ids, wk_tensor *grad, int64_t padding,
                                 bool by_frequency) {
  wk_tensor *sums = wk_put_at_(wk_zeros_shaped(weight), 0, WK_TENSORS(ids), false, grad, true);
  if (padding > 0 && !wk_zero_(wk_select(sums, 0, padding - 1))) return NULL;
  if (!by_frequency) return sums;
  wk_tensor *uses = wk_new_zeroed(WK_INTS(weight->sizes[0], 1), WK_INT64, weight->device);
  return wk_div(sums, wk_clamp(wk_put_at_(uses, 0, WK_TENSORS(ids), false, 1, true), 1));
}

static wk_tensor *embedding(wk_call *call) {
  wk_tensor *ids = call->arg[0].tensor, *weight = call->arg[1].tensor;
  int64_t padding;
  if (!wk_check_ndim(weight, 2, 2) || !padding_position(call->arg[2], weight, &padding)) return NULL;
  if (!limit_norms(weight, ids, call->arg[3], call->arg[4])) return NULL;
  return wk_read_selected(call, weight, (wk_selection){.positions = WK_TENSORS(ids)});
}
static wk_tensor *embedding_back(wk_backward *b, int argument) {
  wk_tensor *weight = b->arg[argument].tensor;
  int64_t padding;
  if (!padding_position(b->arg[2], weight, &padding)) return NULL;
  return table_gradient(weight, b->arg[0].tensor, b->grad[0], padding, b->arg[5].integer);
}
WK_OPERATOR(embedding,
            "Positions input, Tensor weight, position padding_idx=None, float max_norm=None, float norm_type=2, "
            "bool scale_grad_by_freq=false, bool sparse=false",
            .names = "nn.functional.embedding", .run = embedding, .derivative = embedding_back, .saves = "input",
            .doc = "The row of weight at each position. The row padding_idx gets no gradient.")

/* out[bag] sums rows of in[0], at the ids in[1] from bounds in[2] to the next, times in[3] if given. ints {padding} */
WK_KERNEL(sum_bags, VECTOR, {
  const int64_t width = k->out[0].sizes[1], *ids = (const int64_t *)k->in[1].data;
  const int64_t *bounds = (const int64_t *)k->in[2].data + item, count = k->in[1].sizes[0];
  const int64_t first = wk_position(k, bounds[0], count + 1, false), end = wk_position(k, bounds[1], count + 1, false);
  const T *scales = (const T *)k->in[3].data;
  T *out = (T *)k->out[0].data + item * width;
  WK_EACH_VECTOR_LANE (i, width) out[i] = 0;
  for (int64_t j = first; first >= 0 && j < end; j++) {
    const uint64_t ahead = j + 4 < count ? (uint64_t)ids[j + 4] - 1 : 0;
    for (int64_t i = 0; ahead < (uint64_t)k->in[0].sizes[0] && i < width && i < 128; i += 64 / (int64_t)sizeof(T))
      WK_PREFETCH((const T *)k->in[0].data + (int64_t)ahead * width + i);
    const int64_t at = wk_position(k, ids[j], k->in[0].sizes[0], false);
    if (at < 0 || at + 1 == k->ints[0]) continue;
    const T *row = (const T *)k->in[0].data + at * width, scale = scales ? scales[j] : (T)1;
    WK_EACH_VECTOR_LANE (i, width) out[i] += scale * row[i];
  }
})

static wk_tensor *bag_sums(wk_call *call) {
  wk_tensor *weight = call->arg[0].tensor, *ids = call->arg[1].tensor, *bounds = call->arg[2].tensor;
  int64_t bags = bounds->numel - 1, width = weight->sizes[1], padding = call->arg[4].integer;
  /* The kernel needs a copy of such a table, so it gets only the rows that are used, and one for the padding. */
  if ((wk_is_half(weight->dtype) || !weight->contiguous) && ids->numel < weight->sizes[0] / 2) {
    int64_t count = ids->numel;
    weight = wk_index_select(weight, 0, WK_CALL(constant_pad_nd, ids, WK_INTS(0, 1), 1));
    ids = wk_masked_fill(wk_counting(1, 1, count, ids->device), wk_eq(ids, padding), count + 1);
    padding = count + 1;
    if (!weight || !ids) return NULL;
  }
  return WK_RUN_ITEMS(
      sum_bags, .dtype = weight->dtype,
      .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(bags, width), weight->dtype, weight->device)),
      .inputs = WK_TENSORS(wk_packed(weight), wk_packed(ids), wk_packed(bounds), wk_packed(call->arg[3].tensor)),
      .ints = WK_INTS(padding), .items = bags, .lanes = width, .cost = width * (ids->numel / (bags + 1) + 1));
}

static wk_tensor *differences(wk_tensor *vector) { return wk_sub(wk_slice(vector, 0, 1), wk_slice(vector, 0, 0, -2)); }

/* The bag of each id. Padding, and ids after the last bound, go in one extra bag. */
static wk_tensor *bag_of_each(wk_tensor *ids, wk_tensor *bounds, int64_t padding) {
  wk_tensor *lengths = differences(WK_CALL(constant_pad_nd, bounds, WK_INTS(0, 1), ids->numel + 1));
  wk_tensor *bags = WK_CALL(repeat_positions, lengths, ids->numel);
  return padding > 0 ? wk_masked_fill(bags, wk_eq(ids, padding), bounds->numel) : bags;
}

static wk_tensor *bag_sums_back(wk_backward *b, int argument) {
  wk_tensor *weight = b->arg[0].tensor, *ids = b->arg[1].tensor, *scales = b->arg[3].tensor;
  wk_tensor *bags = bag_of_each(ids, b->arg[2].tensor, b->arg[4].integer);
  wk_tensor *grad = wk_index_select(WK_CALL(constant_pad_nd, b->grad[0], WK_INTS(0, 0, 0, 1)), 0, bags);
  if (argument > 0) return wk_sum(wk_mul(grad, wk_index_select(weight, 0, ids)), WK_INTS(1));
  if (scales != WK_NONE) grad = wk_mul(grad, wk_unsqueeze(scales, 1));
  return table_gradient(weight, ids, grad, 0, b->arg[5].integer);
}
WK_OPERATOR(bag_sums,
            "Tensor weight, Tensor ids, Tensor bounds, Tensor scales=None, int padding=0, bool by_frequency=false",
            .names = "", .run = bag_sums, .derivative = bag_sums_back,
            .saves = "weight: ids bounds scales; scales: ids bounds weight",
            .doc = "The sums of embedding_bag. Bounds are each bag's first position and one past the last bag's end.")

static wk_tensor *bounds_of(const wk_tensor *input, wk_tensor *offsets, bool includes_last) {
  if (input->ndim == 2) {
    if (offsets == WK_NONE) return wk_counting(1, input->sizes[1], input->sizes[0] + 1, input->device);
    return wk_fail_tensor(offsets, WK_VALUE_ERROR, "Expected no offsets, as each row of a 2-D input is a bag");
  }
  if (offsets == WK_NONE) return wk_fail_parameter("offsets", WK_VALUE_ERROR, "Expected offsets for a 1-D input");
  if (!wk_check_ndim(offsets, 1, 1)) return NULL;
  if (includes_last && offsets->numel == 0)
    return wk_fail_tensor(offsets, WK_VALUE_ERROR, "Expected at least one offset, to include the last");
  wk_tensor *closed = WK_CALL(constant_pad_nd, offsets, WK_INTS(0, 1), input->numel + 1);
  bool ok = wk_require_all(wk_eq(wk_slice(offsets, 0, 0, 0), 1), WK_INDEX_ERROR,
                           "Expected the first offset to be 1" WK_HINT "offsets are positions, which start at 1") &&
            wk_require_all(wk_ge(differences(closed), 0), WK_INDEX_ERROR,
                           "Expected offsets that never fall, and go at most one past the input's end");
  return !ok ? NULL : includes_last ? offsets : closed;
}

enum { SUM, MEAN, MAX };

static wk_tensor *bag_maxima(wk_tensor *weight, wk_tensor *ids, wk_tensor *bounds, int64_t padding) {
  wk_tensor *empty = wk_new_zeroed(WK_INTS(bounds->numel, weight->sizes[1]), weight->dtype, weight->device);
  wk_tensor *maxima = WK_CALL(index_reduce, empty, 0, bag_of_each(ids, bounds, padding),
                              wk_index_select(weight, 0, ids), "amax", false);
  return wk_narrow(maxima, 0, 0, bounds->numel - 1);
}

static wk_tensor *bag_sizes(wk_tensor *ids, wk_tensor *bounds, int64_t padding) {
  if (padding == 0) return differences(bounds);
  wk_tensor *before = WK_CALL(constant_pad_nd, wk_cumsum(wk_ne(ids, padding), 0), WK_INTS(1, 0));
  return differences(wk_index_select(before, 0, bounds));
}

static wk_tensor *embedding_bag(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *weight = call->arg[1].tensor, *scales = call->arg[8].tensor;
  int64_t mode = call->arg[6].integer, padding;
  if (!wk_check_ndim(input, 1, 2) || !wk_check_ndim(weight, 2, 2) || !wk_check_floating(weight) ||
      !wk_check_shape(scales, wk_shape(input)) || !wk_check_dtype(scales, weight->dtype) ||
      !padding_position(call->arg[10], weight, &padding))
    return NULL;
  if (scales != WK_NONE && mode != SUM)
    return wk_fail_tensor(scales, WK_VALUE_ERROR, "Only the mode \"sum\" takes per_sample_weights");
  if (call->arg[5].integer && mode == MAX)
    return wk_fail_parameter("scale_grad_by_freq", WK_VALUE_ERROR, "The mode \"max\" cannot scale by frequency");
  wk_tensor *bounds = bounds_of(input, call->arg[2].tensor, call->arg[9].integer);
  wk_tensor *ids = bounds ? wk_flatten(input) : NULL;
  if (!ids || !limit_norms(weight, ids, call->arg[3], call->arg[4])) return NULL;
  if (mode == MAX) return bag_maxima(weight, ids, bounds, padding);
  if (scales != WK_NONE) scales = wk_flatten(scales);
  wk_tensor *sums = WK_CALL(bag_sums, weight, ids, bounds, scales, padding, call->arg[5]);
  return mode == SUM ? sums : wk_div(sums, wk_unsqueeze(wk_clamp(bag_sizes(ids, bounds, padding), 1), 1));
}
WK_OPERATOR(
    embedding_bag,
    "Positions input, Tensor weight, Positions offsets=None, float max_norm=None, float norm_type=2, "
    "bool scale_grad_by_freq=false, {sum|mean|max} mode=mean, bool sparse=false, "
    "Tensor per_sample_weights=None, bool include_last_offset=false, position padding_idx=None",
    .names = "nn.functional.embedding_bag", .run = embedding_bag,
    .doc = "The sum, mean or maximum of each bag of rows: a row of input, or the run from one offset to the next.")

static wk_tensor *one_hot(wk_call *call) {
  wk_tensor *classes = call->arg[0].tensor;
  int64_t count = call->arg[1].integer;
  if (count == -1) {
    if (classes->numel == 0)
      return wk_fail_tensor(classes, WK_VALUE_ERROR, "An empty tensor has no highest class" WK_HINT "give num_classes");
    wk_value highest;
    if (!wk_read_item(wk_amax(classes), &highest)) return NULL;
    count = wk_clamped(highest.integer, 1, INT64_MAX);
  }
  wk_dims shape = wk_dims_of(wk_shape(classes));
  if (!wk_check_at_least("num_classes", count, 1) || !wk_splice(&shape, shape.count, 0, WK_INTS(count))) return NULL;
  wk_tensor *zeros = wk_new_zeroed(wk_list(&shape), WK_INT64, classes->device);
  return WK_CALL_INPLACE(scatter, zeros, -1, wk_unsqueeze(classes, -1), 1);
}
WK_OPERATOR(one_hot, "Positions tensor, int num_classes=-1", .names = "nn.functional.one_hot", .run = one_hot,
            .flags = WK_CONSTANT, .doc = "A new last dimension of zeros, with a 1 at each class's position.")
