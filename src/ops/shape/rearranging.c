/* Copies that repeat, reverse or shuffle a tensor's elements. */
#include "core/scalar/places.h"
#include "cpu/kernel.h"
#include "ops/shape/shape.h"

WK_FAMILY(rearranging, "Repeating and rearranging")

/* These operators always give new memory, even where they have nothing to do. */
static wk_tensor *copied_if_same(wk_tensor *result, wk_tensor *self) {
  return result && result->storage == self->storage ? wk_clone(result, WK_CONTIGUOUS_FORMAT) : result;
}

/* Makes a dimension `times` as long, by repeating each position or the whole run of them. */
static wk_tensor *stretched(wk_tensor *tensor, int64_t dim, int64_t times, bool each) {
  if (!tensor || times == 1) return tensor;
  wk_dims shape = wk_dims_of(wk_shape(tensor));
  if (__builtin_mul_overflow(shape.at[dim], times, &shape.at[dim]))
    return wk_fail(WK_VALUE_ERROR, "The repeated size overflows");
  int64_t outer = wk_product(wk_shape(tensor), 0, dim + each);
  int64_t inner = wk_product(wk_shape(tensor), dim + each, tensor->ndim);
  wk_tensor *copies = wk_expand(wk_reshape(tensor, WK_INTS(outer, 1, inner)), WK_INTS(outer, times, inner));
  return wk_view(wk_packed(copies), wk_list(&shape));
}

enum { LONG_ROW = 64 };

/* Rows that are long enough to copy quickly are repeated both ways at once. */
static wk_tensor *tiled_matrices(wk_tensor *tensor, wk_ints times) {
  int64_t count = wk_product(wk_shape(tensor), 0, tensor->ndim - 2), m = wk_size(tensor, -2), n = wk_size(tensor, -1);
  wk_dims shape = wk_dims_of(wk_shape(tensor));
  if (__builtin_mul_overflow(m, times.at[0], &shape.at[shape.count - 2]) ||
      __builtin_mul_overflow(n, times.at[1], &shape.at[shape.count - 1]))
    return wk_fail(WK_VALUE_ERROR, "The repeated size overflows");
  wk_tensor *copies =
      wk_expand(wk_reshape(tensor, WK_INTS(count, 1, m, 1, n)), WK_INTS(count, times.at[0], m, times.at[1], n));
  return wk_view(wk_clone(copies, WK_CONTIGUOUS_FORMAT), wk_list(&shape));
}

static wk_tensor *tile(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *result = self;
  wk_ints times = call->arg[1].ints;
  if (!wk_check_rank(times.count)) return NULL;
  for (int i = 0; i < times.count; i++)
    if (times.at[i] < 0) return wk_fail(WK_VALUE_ERROR, "Expected counts of 0 or more but got %s", wk_ints_text(times));
  while (result && result->ndim < times.count) result = wk_unsqueeze(result, 0);
  if (result && times.count == 2 && wk_size(result, -1) >= LONG_ROW) return tiled_matrices(result, times);
  /* A count of 0 goes first, to spare the others' work. Then the longest copies are the last. */
  for (int pass = 0; pass < 2; pass++)
    for (int i = times.count - 1; result && i >= 0; i--)
      if ((times.at[i] > 0) == pass) result = stretched(result, result->ndim - times.count + i, times.at[i], false);
  return copied_if_same(result, self);
}
WK_OPERATOR(
    tile, "Tensor self, ints... dims", .run = tile,
    .doc = "Repeats the tensor so many times along each of its last dimensions, adding more in front if need be.")

static wk_tensor *repeat(wk_call *call) {
  if (call->arg[1].ints.count < call->arg[0].tensor->ndim)
    return wk_fail_parameter("repeats", WK_SHAPE_ERROR,
                             "Expected a count for each of %d dimensions but got %d" WK_HINT "tile takes fewer",
                             call->arg[0].tensor->ndim, call->arg[1].ints.count);
  return tile(call);
}
WK_OPERATOR(repeat, "Tensor self, ints... repeats", .names = "Tensor.repeat Tensor.repeat_dims", .run = repeat,
            .doc = "Repeats the tensor so many times along each dimension, adding more in front if need be.")

/* Writes each position up to its running total in in[0]. A GPU may get here with totals that it has yet to refuse. */
WK_KERNEL(spread_positions, INTEGER, {
  const int64_t *totals = (const int64_t *)k->in[0].data, room = k->out[0].sizes[0];
  const int64_t first = item > 0 && totals[item - 1] > 0 ? totals[item - 1] : 0;
  const int64_t end = totals[item] < room ? totals[item] : room;
  T *out = (T *)k->out[0].data;
  WK_EACH_LANE (i, end > first ? end - first : 0) out[first + i] = item + 1;
})

static wk_tensor *repeated_positions(wk_tensor *repeats, wk_value output_size) {
  if (!repeats || !wk_check_ndim(repeats, 1, 1)) return NULL;
  if (!wk_is_integral(repeats->dtype))
    return wk_fail_tensor(repeats, WK_TYPE_ERROR, "Expected integer counts but got %s", wk_dtypes[repeats->dtype].name);
  wk_tensor *totals = wk_packed(wk_cumsum(repeats, 0)), *total = wk_sum(repeats);
  if (!wk_require_all(wk_ge(wk_minimum(repeats, totals), 0), WK_VALUE_ERROR,
                      "Expected counts of 0 or more, whose sum does not overflow"))
    return NULL;
  if (wk_given(output_size)
          ? !wk_require_all(wk_eq(total, output_size), WK_SHAPE_ERROR, "The counts do not add up to output_size")
          : !wk_read_item(total, &output_size))
    return NULL;
  int64_t count = output_size.integer;
  return WK_RUN_ITEMS(spread_positions, .dtype = WK_INT64, .inputs = WK_TENSORS(totals), .items = repeats->numel,
                      .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(count), WK_INT64, repeats->device)),
                      .lanes = count / (repeats->numel + 1) + 1);
}

static wk_tensor *repeat_interleave(wk_call *call) {
  wk_tensor *self = wk_given(call->arg[2]) ? call->arg[0].tensor : wk_flatten(call->arg[0].tensor);
  wk_tensor *repeats = call->arg[1].tensor;
  int64_t dim = call->arg[2].integer;
  wk_value output_size = call->arg[3];
  if (!self || !wk_check_ndim(self, 1, WK_MAX_DIMS) || !wk_check_ndim(repeats, 0, 1)) return NULL;
  if (repeats->is_number && repeats->dtype == WK_INT64) {
    int64_t times = *(int64_t *)wk_data(repeats);
    if (!wk_check_at_least("repeats", times, 0)) return NULL;
    if (wk_given(output_size) && output_size.integer != times * self->sizes[dim])
      return wk_fail_parameter("output_size", WK_SHAPE_ERROR, "The counts do not add up to output_size");
    return copied_if_same(stretched(self, dim, times, true), self);
  }
  if (repeats->numel != 1 && !wk_check_shape(repeats, WK_INTS(self->sizes[dim]))) return NULL;
  repeats = wk_expand(wk_on_device(repeats, self->device), WK_INTS(self->sizes[dim]));
  return wk_index_select(self, dim, repeated_positions(repeats, output_size));
}
WK_OPERATOR(repeat_interleave, "Tensor self, Operand repeats, dim dim=None, *, int output_size=None",
            .run = repeat_interleave, .doc = "Repeats each position of a dimension, or each element, in its place.")

static wk_tensor *repeat_positions(wk_call *call) {
  wk_tensor *repeats = call->arg[0].tensor, *positions = repeated_positions(repeats, call->arg[1]);
  return repeats->dtype == WK_INT32 ? wk_cast(positions, WK_INT32) : positions;
}
WK_OPERATOR(repeat_positions, "Tensor repeats, *, int output_size=None -> Positions positions",
            .names = "repeat_interleave", .run = repeat_positions, .flags = WK_CONSTANT,
            .doc = "Each position of `repeats`, as many times as it says there.")

/* An item is some rows of one matrix, or a stretch of one long row.
   ints {a bit for each reversed dimension, rows, columns, items down a matrix, items across it} */
WK_KERNEL(mirror, BITS, {
  const wk_array *in = &k->in[0];
  const int64_t last = in->ndim - 1, height = in->sizes[last - 1], width = in->sizes[last];
  const int64_t band = item / k->ints[4], matrix = band / k->ints[3];
  const int64_t top = band % k->ints[3] * k->ints[1], left = item % k->ints[4] * k->ints[2];
  const int64_t bottom = top + k->ints[1] < height ? top + k->ints[1] : height;
  const int64_t count = width - left < k->ints[2] ? width - left : k->ints[2];
  const bool upwards = k->ints[0] >> (last - 1) & 1, backwards = k->ints[0] >> last & 1;
  const int64_t step = backwards ? -in->strides[last] : in->strides[last];
  const T *column = (const T *)in->data + (backwards ? width - 1 - left : left) * in->strides[last];
  for (int64_t d = last - 2, rest = matrix; d >= 0; rest /= in->sizes[d--])
    column += (k->ints[0] >> d & 1 ? in->sizes[d] - 1 - rest % in->sizes[d] : rest % in->sizes[d]) * in->strides[d];
  for (int64_t row = top; row < bottom; row++) {
    const T *from = column + (upwards ? height - 1 - row : row) * in->strides[last - 1];
    T *to = (T *)k->out[0].data + (matrix * height + row) * width + left;
    if (step == 1) {
      WK_COPY_LANES(to, from, count);
    } else if (step == -1) {
      WK_EACH_VECTOR_LANE (i, count) to[i] = from[-i];
    } else {
      WK_EACH_LANE (i, count) to[i] = from[i * step];
    }
  }
})

/* Takes the dimensions in the order that the result has them in memory. Neighbours that are packed, and both reversed
   or both not, act as one. */
static wk_tensor *merged_for_mirror(const wk_tensor *self, const wk_tensor *result, wk_ints dims, int64_t *reversed) {
  bool chosen[WK_MAX_DIMS] = {false};
  for (int i = 0; i < dims.count; i++) chosen[dims.at[i]] = true;
  wk_dims shape = {.count = 0}, strides = {.count = 0};
  *reversed = 0;
  for (int64_t left = result->numel, d = 0; left > 1; left /= self->sizes[d]) {
    for (d = 0; self->sizes[d] == 1 || self->sizes[d] * result->strides[d] != left;) d++;
    int last = shape.count - 1;
    if (last < 0 || (*reversed >> last & 1) != chosen[d] || strides.at[last] != self->sizes[d] * self->strides[d]) {
      last = shape.count++;
      shape.at[last] = 1;
      *reversed |= (int64_t)chosen[d] << last;
    }
    shape.at[last] *= self->sizes[d];
    strides.at[last] = self->strides[d];
  }
  for (strides.count = shape.count; shape.count < 2; *reversed <<= 1) {
    wk_splice(&shape, 0, 0, WK_INTS(1));
    wk_splice(&strides, 0, 0, WK_INTS(0));
  }
  return wk_restrided(self, wk_list(&shape), wk_list(&strides), 0);
}

static wk_tensor *flip(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *result = wk_tensor_new_like(self, self->dtype, WK_PRESERVE_FORMAT);
  if (!result || self->numel == 0) return result;
  int64_t reversed;
  wk_tensor *source = merged_for_mirror(self, result, call->arg[1].ints, &reversed);
  if (!source) return NULL;
  int64_t height = wk_size(source, -2), width = wk_size(source, -1), columns = wk_clamped(width, 1, WK_STRETCH);
  int64_t rows = wk_rows_per_item(height, width, self->device);
  int64_t down = wk_pieces(height, rows), across = wk_pieces(width, columns);
  return WK_RUN_ITEMS(mirror, .dtype = self->dtype, .outputs = WK_TENSORS(result), .inputs = WK_TENSORS(source),
                      .ints = WK_INTS(reversed, rows, columns, down, across),
                      .items = self->numel / height / width * down * across, .lanes = columns, .cost = rows * columns);
}
static wk_tensor *flip_back(wk_backward *b, int argument) { return wk_invoke_again(b, b->grad[argument]); }
WK_OPERATOR(flip, "Tensor self, dims... dims", .run = flip, .derivative = flip_back,
            .doc = "Reverses the given dimensions.")

static wk_tensor *flip_one(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_check_ndim(self, call->op->variant + 1, WK_MAX_DIMS) ? wk_flip(self, WK_INTS(call->op->variant)) : NULL;
}
WK_OPERATOR(flipud, "Tensor self", .run = flip_one, .variant = 0, .doc = "Reverses the first dimension.")
WK_OPERATOR(fliplr, "Tensor self", .run = flip_one, .variant = 1, .doc = "Reverses the second dimension.")

static wk_tensor *rot90(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_ints plane = wk_given(call->arg[2]) ? call->arg[2].ints : WK_INTS(0, 1);
  if (!wk_check_ndim(self, 2, WK_MAX_DIMS)) return NULL;
  if (plane.count != 2)
    return wk_fail_parameter("dims", WK_VALUE_ERROR, "Expected two dimensions but got %d", plane.count);
  int64_t turns = call->arg[1].integer & 3;
  if (turns == 0) return wk_clone(self, WK_CONTIGUOUS_FORMAT);
  if (turns == 2) return wk_flip(self, plane);
  return wk_transpose(wk_flip(self, WK_INTS(plane.at[turns == 1])), plane.at[0], plane.at[1]);
}
WK_OPERATOR(rot90, "Tensor self, int k=1, dims dims=None", .run = rot90,
            .doc = "Makes k quarter turns from one dimension towards another, by default the first and second.")

static wk_tensor *rolled(wk_tensor *tensor, int64_t dim, int64_t shift) {
  if (!tensor || tensor->numel == 0) return tensor;
  int64_t size = tensor->sizes[dim], wrapped = shift % size + (shift % size < 0 ? size : 0);
  if (wrapped == 0) return tensor;
  return wk_cat(WK_TENSORS(wk_narrow(tensor, dim, -wrapped, wrapped), wk_narrow(tensor, dim, 0, size - wrapped)), dim);
}

static wk_tensor *roll(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *result = self;
  wk_ints shifts = call->arg[1].ints, dims = call->arg[2].ints;
  if (shifts.count != (dims.count ? dims.count : 1))
    return wk_fail_parameter("shifts", WK_VALUE_ERROR, "Expected a shift for each of %d dimensions but got %d",
                             dims.count ? dims.count : 1, shifts.count);
  if (dims.count == 0) result = wk_reshape(rolled(wk_flatten(self), 0, shifts.at[0]), wk_shape(self));
  for (int i = 0; i < dims.count; i++) {
    int64_t dim = dims.at[i];
    if (!wk_wrap_dim("dims", &dim, self->ndim)) return NULL;
    result = rolled(result, dim, shifts.at[i]);
  }
  return copied_if_same(result, self);
}
WK_OPERATOR(roll, "Tensor self, ints shifts, positions dims=None", .run = roll,
            .doc = "Shifts elements along dimensions, or through the whole tensor, bringing round those that fall off.")

/* Reads self in the shape `parts`, puts those in `order`, and gives the copy the shape `shape`. */
static wk_tensor *shuffled(wk_tensor *self, wk_ints parts, wk_ints order, wk_ints shape) {
  return wk_view(wk_clone(wk_permute(wk_reshape(self, parts), order), WK_CONTIGUOUS_FORMAT), shape);
}

static bool check_divides(const wk_tensor *self, int64_t dim, int64_t divisor) {
  return wk_size(self, dim) % divisor == 0 ||
         wk_fail_tensor(self, WK_SHAPE_ERROR, "Expected the size %" PRId64 " in shape %s to be a multiple of %" PRId64,
                        wk_size(self, dim), wk_shape_text(self), divisor);
}

/* The variant says whether to move pixels into channels. */
static wk_tensor *pixel_shuffle(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t r = call->arg[1].integer, area;
  bool undoes = call->op->variant;
  if (!wk_check_ndim(self, 3, WK_MAX_DIMS) || !wk_check_at_least(undoes ? "downscale_factor" : "upscale_factor", r, 1))
    return NULL;
  if (__builtin_mul_overflow(r, r, &area)) return wk_fail(WK_VALUE_ERROR, "The square of the factor overflows");
  wk_dims shape = wk_dims_of(wk_shape(self));
  int at = self->ndim - 3;
  int64_t n = wk_product(wk_shape(self), 0, at), c = shape.at[at], h = shape.at[at + 1], w = shape.at[at + 2];
  if (undoes) {
    if (!check_divides(self, -2, r) || !check_divides(self, -1, r)) return NULL;
    wk_splice(&shape, at, 3, WK_INTS(c * area, h / r, w / r));
    return shuffled(self, WK_INTS(n * c, h / r, r, w / r, r), WK_INTS(0, 2, 4, 1, 3), wk_list(&shape));
  }
  if (!check_divides(self, -3, area)) return NULL;
  wk_splice(&shape, at, 3, WK_INTS(c / area, h * r, w * r));
  return shuffled(self, WK_INTS(n * (c / area), r, r, h, w), WK_INTS(0, 3, 1, 4, 2), wk_list(&shape));
}
WK_OPERATOR(pixel_shuffle, "Tensor input, int upscale_factor", .names = "pixel_shuffle nn.functional.pixel_shuffle",
            .run = pixel_shuffle, .doc = "Turns shape {..., C * r * r, H, W} into {..., C, H * r, W * r}.")
WK_OPERATOR(pixel_unshuffle, "Tensor input, int downscale_factor",
            .names = "pixel_unshuffle nn.functional.pixel_unshuffle", .run = pixel_shuffle, .variant = true,
            .doc = "Turns shape {..., C, H * r, W * r} into {..., C * r * r, H, W}.")

static wk_tensor *channel_shuffle(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  int64_t groups = call->arg[1].integer;
  if (!wk_check_ndim(self, 3, WK_MAX_DIMS) || !wk_check_at_least("groups", groups, 1) ||
      !check_divides(self, 1, groups))
    return NULL;
  wk_ints parts = WK_INTS(self->sizes[0], groups, self->sizes[1] / groups, wk_product(wk_shape(self), 2, self->ndim));
  return shuffled(self, parts, WK_INTS(0, 2, 1, 3), wk_shape(self));
}
WK_OPERATOR(channel_shuffle, "Tensor input, int groups", .names = "channel_shuffle nn.functional.channel_shuffle",
            .run = channel_shuffle, .doc = "Interleaves groups of channels.")
