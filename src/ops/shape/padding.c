/* Padding. Amounts come in pairs, before and after, from the last dimension backwards. A negative one crops. */
#include "core/scalar/places.h"
#include "cpu/kernel.h"
#include "ops/indexing/selection.h"

WK_FAMILY(padding, "Padding")

static int64_t added(int64_t amount) { return amount > 0 ? amount : 0; }
static int64_t removed(int64_t amount) { return amount < 0 ? -amount : 0; }

static bool padded_shape(const wk_tensor *self, wk_ints pad, wk_dims *shape) {
  if (pad.count % 2 != 0 || pad.count > 2 * self->ndim)
    return wk_fail_parameter("pad", WK_VALUE_ERROR,
                             "Expected a pair of amounts for each of up to %d dimensions but got %s", self->ndim,
                             wk_ints_text(pad));
  *shape = wk_dims_of(wk_shape(self));
  for (int i = 0; i < pad.count; i++) {
    int64_t *size = &shape->at[self->ndim - 1 - i / 2];
    if (pad.at[i] < INT64_MIN / 4 || pad.at[i] > INT64_MAX / 4 || *size > INT64_MAX / 2)
      return wk_fail_parameter("pad", WK_VALUE_ERROR, "The padded size overflows");
    *size += pad.at[i];
    if (i % 2 == 1 && *size < 0)
      return wk_fail_parameter("pad", WK_SHAPE_ERROR, "Padding of %s crops more than there is of shape %s",
                               wk_ints_text(pad), wk_shape_text(self));
  }
  return true;
}

static wk_tensor *constant_pad(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *value = call->arg[2].tensor;
  wk_ints pad = call->arg[1].ints;
  wk_dims shape;
  if (!padded_shape(self, pad, &shape) || !wk_check_fill_value(value, self->dtype)) return NULL;
  wk_tensor *result = wk_new_image(wk_list(&shape), self->dtype, self->device, wk_image_format(self)), *inner = result;
  for (int d = self->ndim - pad.count / 2; inner && self && d < self->ndim; d++) {
    const int64_t *pair = pad.at + 2 * (int64_t)(self->ndim - 1 - d);
    int64_t kept = self->sizes[d] - removed(pair[0]) - removed(pair[1]);
    if (kept <= 0) return wk_assign(result, value);
    if (pair[0] > 0 && !wk_assign(wk_window(inner, d, 0, pair[0]), value)) return NULL;
    if (pair[1] > 0 && !wk_assign(wk_window(inner, d, shape.at[d] - pair[1], pair[1]), value)) return NULL;
    inner = wk_window(inner, d, added(pair[0]), kept);
    self = wk_window(self, d, removed(pair[0]), kept);
  }
  return wk_assign(inner, self) ? result : NULL;
}
static wk_tensor *constant_pad_back(wk_backward *b, int argument) {
  if (argument > 0) return WK_NONE;
  wk_ints pad = b->arg[1].ints;
  int64_t opposite[2 * WK_MAX_DIMS];
  for (int i = 0; i < pad.count; i++) opposite[i] = -pad.at[i];
  return WK_CALL(constant_pad_nd, b->grad[0], ((wk_ints){opposite, pad.count}));
}
WK_OPERATOR(constant_pad_nd, "Tensor input, ints pad, Operand value=0", .run = constant_pad,
            .derivative = constant_pad_back, .doc = "Pads with one value; see nn.functional.pad.")

enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };

/* An item is some rows of one matrix of the result.
   ints {mode, rows in an item, the amount before each dimension...} */
WK_KERNEL(extend_edges, BITS, {
  const wk_array *in = &k->in[0], *out = &k->out[0];
  const int64_t last = in->ndim - 1, mode = k->ints[0], rows = k->ints[1], *before = k->ints + 2;
  const int64_t size = in->sizes[last], length = out->sizes[last], left = before[last], step = in->strides[last];
  const int64_t lines = in->sizes[last - 1], height = out->sizes[last - 1], above = before[last - 1];
  const int64_t bands = (height + rows - 1) / rows, matrix = item / bands, top = (item - matrix * bands) * rows;
  const T *corner = (const T *)in->data;
  for (int64_t d = last - 2, rest = matrix; d >= 0; rest /= out->sizes[d--]) {
    const int64_t after = out->sizes[d] - in->sizes[d] - before[d];
    corner +=
        wk_padding_source(mode, rest % out->sizes[d] - before[d], in->sizes[d], before[d], after) * in->strides[d];
  }
  const int64_t first = left > 0 ? left : 0, end = left + size < length ? left + size : length;
  const int64_t packed = step == 1 && end > first ? end - first : 0;
  const int64_t down = in->strides[last - 1], bottom = top + rows < height ? top + rows : height;
  T *to = (T *)out->data + (matrix * height + top) * length;
  for (int64_t row = top; row < bottom; row++, to += length) {
    const T *from = corner + wk_padding_source(mode, row - above, lines, above, height - lines - above) * down;
    if (packed > 0) WK_COPY_LANES(to + first, from + first - left, packed);
    WK_EACH_LANE (i, length - packed) {
      const int64_t at = i < first ? i : i + packed;
      to[at] = from[wk_padding_source(mode, at - left, size, left, length - size - left) * step];
    }
  }
})

/* A view of an image's channels as its last dimension, or of a vector as a row. */
static wk_tensor *as_rows(wk_tensor *tensor, bool channels_last) {
  return channels_last ? wk_movedim(tensor, 1, -1) : tensor->ndim == 1 ? wk_unsqueeze(tensor, 0) : tensor;
}

static bool check_edge(const wk_tensor *self, int d, const int64_t pair[2], int64_t mode) {
  int64_t size = self->sizes[d];
  int64_t most = mode == REPLICATE ? INT64_MAX
                 : mode == REFLECT ? size - 1
                                   : size - removed(pair[0]) - removed(pair[1]);
  if (size == 0)
    return wk_fail_tensor(self, WK_SHAPE_ERROR, "Dimension %d of shape %s has nothing to pad with", d + 1,
                          wk_shape_text(self));
  if (pair[0] > most || pair[1] > most)
    return wk_fail_parameter("pad", WK_SHAPE_ERROR, "This mode can pad dimension %d of shape %s by at most %" PRId64,
                             d + 1, wk_shape_text(self), added(most));
  return true;
}

static wk_tensor *edge_pad(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints pad = call->arg[1].ints;
  int64_t ints[2 + WK_MAX_DIMS] = {call->arg[2].integer};
  wk_dims shape;
  if (!padded_shape(self, pad, &shape)) return NULL;
  bool keeps_format = ints[0] != CIRCULAR && pad.count / 2 <= self->ndim - 2;
  wk_memory_format format = keeps_format ? wk_image_format(self) : WK_CONTIGUOUS_FORMAT;
  bool channels_last = format != WK_CONTIGUOUS_FORMAT;
  for (int i = 0, d = self->ndim - 1; i < pad.count; i += 2, d--) {
    if (!check_edge(self, d, pad.at + i, ints[0])) return NULL;
    ints[2 + d - channels_last + (self->ndim == 1)] = pad.at[i];
  }
  wk_tensor *result = wk_new_image(wk_list(&shape), self->dtype, self->device, format);
  if (!result || !result->numel) return result;
  wk_tensor *rows = as_rows(result, channels_last);
  if (!rows) return NULL;
  int64_t height = wk_size(rows, -2), length = wk_size(rows, -1);
  ints[1] = wk_rows_per_item(height, length, self->device);
  return WK_RUN_ITEMS(extend_edges, .dtype = self->dtype, .outputs = WK_TENSORS(rows),
                      .inputs = WK_TENSORS(as_rows(self, channels_last)), .ints = {ints, 2 + rows->ndim},
                      .items = rows->numel / (height * length) * wk_pieces(height, ints[1]), .lanes = length,
                      .cost = ints[1] * (length + 16))
             ? result
             : NULL;
}

/* Padding the positions of one plane shows where each element came from. */
static wk_tensor *edge_pad_back(wk_backward *b, int argument) {
  wk_tensor *self = b->arg[argument].tensor, *sums = wk_zeros_shaped(self);
  int first = self->ndim - b->arg[1].ints.count / 2;
  wk_ints plane = {self->sizes + first, self->ndim - first};
  wk_tensor *sources =
      wk_invoke_again(b, wk_view(wk_counting(1, 1, wk_product(plane, 0, plane.count), self->device), plane));
  if (!sources) return NULL;
  wk_tensor *planes = wk_put_at_(wk_flatten(sums, first), first, WK_TENSORS(sources), false,
                                 wk_contiguous(b->grad[0], WK_CONTIGUOUS_FORMAT), true);
  return planes ? sums : NULL;
}
WK_OPERATOR(edge_pad, "Tensor input, ints pad, int mode", .names = "", .run = edge_pad, .derivative = edge_pad_back,
            .doc = "The modes of nn.functional.pad that repeat the input's own elements, for at least one dimension.")

static wk_tensor *pad(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *value = call->arg[3].tensor;
  if (call->arg[2].integer == CONSTANT || call->arg[1].ints.count == 0)
    return WK_CALL(constant_pad_nd, self, call->arg[1], call->arg[3]);
  wk_value is_set = wk_box_bool(false);
  if (value != WK_NONE && !wk_read_item(wk_any(value), &is_set)) return NULL;
  if (is_set.integer) return wk_fail_parameter("value", WK_VALUE_ERROR, "Only the constant mode takes a value");
  return WK_CALL(edge_pad, self, call->arg[1], call->arg[2]);
}
WK_OPERATOR(pad, "Tensor input, ints pad, {constant|reflect|replicate|circular} mode=constant, Operand value=None",
            .names = "nn.functional.pad", .run = pad,
            .doc = "Pads by pairs of amounts, before and after, from the last dimension backwards. Negative ones crop.")
